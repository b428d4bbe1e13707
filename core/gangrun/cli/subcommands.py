"""The names of the built-in subcommands, known without importing their code."""

from collections.abc import Sequence

SUBCOMMANDS = (
    *("ps", "status", "why", "logs", "wait", "stop", "restart", "scale", "admit", "resume"),
    *("join", "drain", "rerun", "timeline", "doctor", "plugins", "schema"),
)


def subcommand(name: str, argv: Sequence[str]) -> int:
    from gangrun.cli import commands

    return int(getattr(commands, name)(argv))
