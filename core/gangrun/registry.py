"""Loading the installed plugins, and calling their hooks. A broken one costs a warning."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import pluggy

from gangrun.containers import ContainerRuntime
from gangrun.engine import Engine
from gangrun.entry_points import EntryPoint, entry_points
from gangrun.errors import Refusal
from gangrun.hooks import Hooks
from gangrun.protocols import AllocationMode, Backend, NameResolver, checked
from gangrun.spec.allocation import Allocation
from gangrun.spec.model import RunSpec
from gangrun.wording import did_you_mean

Warn = Callable[[str], None]


@attrs.frozen(eq=False)
class Implementation:
    """One plugin's function for one hook. pluggy's own call would end at the first that raises."""

    _hook: pluggy.HookImpl

    @property
    def plugin(self) -> str:
        return self._hook.plugin_name

    def __call__(self, warn: Warn, *may_raise: type[BaseException], **arguments: object) -> Any:
        """Call the hook. If it raises what it may not, warn and return None."""
        function = self._hook.function
        try:
            result = function(*(arguments[name] for name in self._hook.argnames))
            return list(result) if isinstance(result, Iterator) else result
        except may_raise:
            raise
        except (Exception, SystemExit) as error:
            warn(f"the plugin {self.plugin} failed in {function.__name__}: {error!r}")
        return None


class Registry:
    """The loaded plugins, with the backends, engines, stores and commands that they offer."""

    def __init__(self, entries: Iterable[EntryPoint]) -> None:
        self.warnings: list[str] = []
        self._offers: list[tuple[str, str, str]] = []
        self._entries: dict[str, EntryPoint] = {}
        self._manager = pluggy.PluginManager("gangrun")
        self._manager.add_hookspecs(Hooks)
        # Ours come first, so that no installed package can take over a name that users rely on.
        for entry in sorted(entries, key=lambda entry: entry.package.split()[:1] != ["gangrun"]):
            self._register(entry)
        self.backends: dict[str, type[Backend]] = self._collect("backends", {})
        self.engines: dict[str, Engine] = self._collect("engines", {"command": Engine()})
        self.container_runtimes: dict[str, ContainerRuntime]
        self.container_runtimes = self._collect("container_runtimes", {})
        self.sections: dict[str, type] = self._collect("sections", {})
        self.resolvers: dict[str, Callable[[str], NameResolver]]
        self.resolvers = self._collect("name_resolvers", {})
        self.commands: dict[str, Callable[[Sequence[str]], int]] = self._collect("commands", {})

    @functools.cached_property
    def allocatable(self) -> dict[str, tuple[str, Engine]]:
        """For each name that an allocation may use, the engine and its own name."""
        own = {n: (n, e) for n, e in self.engines.items() if not (e.router or e.cluster)}
        return {alias: pair for pair in reversed(own.values()) for alias in pair[1].aliases} | own

    @property
    def origins(self) -> list[tuple[str, str, str]]:
        """The kind, the name and the package of all that is on offer."""
        found = [("engine", "command", "gangrun")]
        for kind, name, plugin in self._offers:
            origin = self._entries[plugin].package
            found.append(
                (
                    kind.removeprefix("name_").removesuffix("_runtimes").removesuffix("s"),
                    name,
                    origin,
                )
            )
        return sorted(found)

    @property
    def version(self) -> str:
        """gangrun's own, without the slow import of `importlib.metadata`."""
        packages = (entry.package.partition(" ") for entry in self._entries.values())
        return next((version for name, _, version in packages if name == "gangrun"), "")

    def implementations(self, hook: str) -> list[Implementation]:
        """In the order of calling: `tryfirst`, then ours, then other plugins', then `trylast`."""
        found = getattr(self._manager.hook, f"gangrun_{hook}").get_hookimpls()
        return list(map(Implementation, sorted(found, key=lambda f: f.trylast - f.tryfirst)))

    def ask(
        self, hook: str, warn: Warn, /, *may_raise: type[BaseException], **arguments: object
    ) -> Iterator[Any]:
        """The answers of those plugins that have one. They may refuse."""
        hooks = self.implementations(hook)
        answers = (ask(warn, Refusal, *may_raise, **arguments) for ask in hooks)
        return (answer for answer in answers if answer is not None)

    def allocation(self, text: str, warn: Warn) -> AllocationMode:
        """Raises `Refusal`."""
        return next(self.ask("allocation", warn, text=text), None) or Allocation.from_str(text)

    def resolver(self, url: str) -> NameResolver:
        """The store at `url`, not yet contacted. Raises `ValueError`."""
        scheme, separator, _ = url.partition("://")
        if not separator:
            raise ValueError("expected a URL, such as etcd://host:2379 or file:///shared/names")
        if scheme not in self.resolvers:
            raise ValueError(f"unknown scheme '{scheme}'; {did_you_mean(scheme, self.resolvers)}")
        return checked(self.resolvers[scheme](url), NameResolver, f"the store for {scheme}://")

    def _register(self, entry: EntryPoint) -> None:
        name = f"{entry.name} ({entry.value})"
        try:
            self._manager.register(entry.load(), name)
            self._manager.check_pending()  # A misspelt hook would never be called.
            self._entries[name] = entry
        except (Exception, SystemExit) as error:
            if name not in self._entries and self._manager.has_plugin(name):
                self._manager.unregister(name=name)
            self.warnings.append(f"the plugin {entry.name} did not load: {error!r}")

    def _collect(self, kind: str, found: dict[str, Any]) -> dict[str, Any]:
        ranks = list(self._entries)  # Not even `tryfirst` takes over a name.
        for hook in sorted(self.implementations(kind), key=lambda hook: ranks.index(hook.plugin)):
            offered = hook(self.warnings.append) or {}
            if not isinstance(offered, Mapping):
                self.warnings.append(f"the plugin {hook.plugin} must give its {kind} by name")
                continue
            for name, offer in offered.items():
                problem = "is a name in use" if name in found else _problem_with(kind, name, offer)
                if problem:
                    self.warnings.append(f"'{name}' of the plugin {hook.plugin} {problem}")
                else:
                    found[name] = offer
                    self._offers.append((kind, name, hook.plugin))
        return found


def _problem_with(kind: str, name: str, offer: object) -> str:
    if own := {"engines": Engine, "container_runtimes": ContainerRuntime}.get(kind):
        return "" if isinstance(offer, own) else f"must be an instance of gangrun.{own.__name__}"
    if kind not in ("backends", "sections"):
        return "" if callable(offer) else "must be a function"
    base = Backend if kind == "backends" else object
    if not (isinstance(offer, type) and issubclass(offer, base) and attrs.has(offer)):
        return "must be an attrs class" + " that subclasses gangrun.Backend" * (base is Backend)
    return "is a key of the run file" if name in attrs.fields_dict(RunSpec) else ""


@functools.cache
def installed() -> Registry:
    return Registry(entry_points("gangrun"))


def name_resolver(url: str) -> NameResolver:
    """The store at `url`, not yet contacted. Raises `ValueError`."""
    return installed().resolver(url)
