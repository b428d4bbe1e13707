"""The installed plugins, and what they offer. A broken one costs a warning."""

import functools
from collections.abc import Callable, Iterable
from importlib import metadata
from typing import Any

import pluggy

from gangrun.engine import Engine
from gangrun.errors import Refusal, did_you_mean
from gangrun.hooks import Hooks
from gangrun.protocols import Backend, NameResolver
from gangrun.spec.model import RunSpec


class Registry:
    def __init__(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        self.warnings: list[str] = []
        self._offers: list[tuple[str, str, str]] = []
        self._packages: dict[str, metadata.Distribution | None] = {}
        self._manager = pluggy.PluginManager("gangrun")
        self._manager.add_hookspecs(Hooks)
        for entry in entry_points:
            try:
                self._manager.register(entry.load(), name := f"{entry.name} ({entry.value})")
                self._packages[name] = entry.dist
            except Exception as error:
                self.warnings.append(f"the plugin {entry.name} did not load: {error!r}")
        self.backends: dict[str, type[Backend]] = self._collect("backends", {})
        self.engines: dict[str, Engine] = self._collect("engines", {"command": Engine()})
        self.resolvers: dict[str, Callable[[str], NameResolver]]
        self.resolvers = self._collect("name_resolvers", {})

    @property
    def origins(self) -> list[tuple[str, str, str]]:
        """The kind, the name and the package of all that is on offer."""
        found = [("engine", "command", "gangrun")]
        for kind, name, plugin in self._offers:
            package = self._packages[plugin]
            origin = f"{package.name} {package.version}" if package else plugin
            found.append((kind.removeprefix("name_").removesuffix("s"), name, origin))
        return sorted(found)

    def resolver(self, url: str) -> NameResolver:
        """The store at `url`, not yet contacted. Raises `ValueError`."""
        scheme, separator, _ = url.partition("://")
        if not separator:
            raise ValueError("expected a URL, such as etcd://host:2379 or file:///shared/names")
        if scheme not in self.resolvers:
            raise ValueError(f"unknown scheme '{scheme}'; {did_you_mean(scheme, self.resolvers)}")
        return self.resolvers[scheme](url)

    def review(self, spec: RunSpec) -> list[str]:
        hints: list[str] = []
        for hook in self._manager.hook.gangrun_review.get_hookimpls():
            try:
                hints += hook.function(spec) or ()  # type: ignore[arg-type]
            except Refusal:
                raise
            except Exception as error:
                hints.append(f"the plugin {hook.plugin_name} failed its review: {error!r}")
        return hints

    def _collect(self, kind: str, found: dict[str, Any]) -> dict[str, Any]:
        # One by one, since pluggy's own call would end at the first plugin that raises.
        for hook in getattr(self._manager.hook, f"gangrun_{kind}").get_hookimpls():
            try:
                offered = dict(hook.function())
            except Exception as error:
                self.warnings.append(f"the plugin {hook.plugin_name} gave no {kind}: {error!r}")
                continue
            for name in offered.keys() & found.keys():
                self.warnings.append(f"'{name}' of the plugin {hook.plugin_name} is a name in use")
            self._offers += (
                (kind, name, hook.plugin_name) for name in offered if name not in found
            )
            found = offered | found
        return found


@functools.cache
def installed() -> Registry:
    return Registry(metadata.entry_points(group="gangrun"))
