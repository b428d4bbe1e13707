"""The plugin that registers the built-in subcommands."""

import functools
from collections.abc import Callable, Mapping, Sequence

from gangrun.cli.subcommands import SUBCOMMANDS, subcommand
from gangrun.hooks import hookimpl


@hookimpl
def gangrun_commands() -> Mapping[str, Callable[[Sequence[str]], int]]:
    return {name: functools.partial(subcommand, name) for name in SUBCOMMANDS}
