"""The hooks that a plugin may implement.

A plugin is a module in the entry-point group `gangrun`, whose functions are marked with
`@gangrun.hookimpl`. It is imported at every start, so it must import its libraries only when used.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import pluggy

from gangrun.engine import Engine
from gangrun.protocols import Backend, NameResolver
from gangrun.spec.model import RunSpec

hookspec = pluggy.HookspecMarker("gangrun")
hookimpl = pluggy.HookimplMarker("gangrun")


class Hooks(Protocol):
    @hookspec
    def gangrun_backends(self) -> Mapping[str, type[Backend]]:
        """Backends, by the name that `backend:` takes. Each owns the section of that name."""

    @hookspec
    def gangrun_engines(self) -> Mapping[str, Engine]:
        """Engines, by the name that a role's `engine:` takes."""

    @hookspec
    def gangrun_name_resolvers(self) -> Mapping[str, Callable[[str], NameResolver]]:
        """For each URL scheme, a function from a URL to a resolver.

        The function contacts nothing, and raises `ValueError` for a URL that it cannot use.
        """

    @hookspec
    def gangrun_review(self, spec: RunSpec) -> Iterable[str]:
        """Hints about a run that is about to start, on any backend. It may raise `Refusal`."""
