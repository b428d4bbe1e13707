"""Checks for plugin authors. They need pytest: install `gangrun[testing]`."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.backends", f"{__name__}.resolvers", f"{__name__}.stage")

from gangrun.testing.backends import BackendConformance  # noqa: E402
from gangrun.testing.resolvers import ResolverConformance  # noqa: E402
from gangrun.testing.stage import Site, Stage  # noqa: E402

__all__ = ["BackendConformance", "ResolverConformance", "Site", "Stage"]
