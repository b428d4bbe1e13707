"""For the tests of plugins and frameworks. The two suites need pytest: `gangrun[testing]`."""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gangrun.testing.backends import BackendConformance
    from gangrun.testing.fake import FakeLauncher
    from gangrun.testing.harness import Site
    from gangrun.testing.resolvers import ResolverConformance
    from gangrun.testing.workers import Worker, Workers

__all__ = ["BackendConformance", "FakeLauncher", "ResolverConformance", "Site", "Worker", "Workers"]

_EXPORTS = {"BackendConformance": "backends", "ResolverConformance": "resolvers", "Site": "harness"}
_EXPORTS |= {"FakeLauncher": "fake", "Worker": "workers", "Workers": "workers"}

if pytest := sys.modules.get("pytest"):
    pytest.register_assert_rewrite(
        *(f"{__name__}.{m}" for m in ("backends", "resolvers", "harness"))
    )


def _resolve(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_EXPORTS[name]}"), name)


if not TYPE_CHECKING:  # A type checker would accept any name at all.
    __getattr__ = _resolve
