"""What one start of a job has shown so far: its errors, its last lines and its progress.

Times are of arrival, on the supervisor's clock, since the nodes' clocks disagree. 0 means never.
"""

from typing import Literal, NamedTuple

import attrs

from gangrun.engine import Meaning

SAME_MOMENT = 2.0
"""For so many seconds after an error, further output is no sign that the job has gone on."""
SAME_FAILURE = 10.0
"""Errors that lie further apart have nothing to do with each other, unless more says so."""
CHILDREN = frozenset({"thread", "Process"})
"""Python's words for what an error has ended, where that is not the whole program."""
LONGEST_SHUTDOWN = 60.0
"""For so long, a job's other processes may go on after one of them has died."""

Form = Literal["traceback", "abort", "dump", "line"]


class Error(NamedTuple):
    """One error in a log. A chain of exceptions is one error, and is named after its first."""

    time: float
    form: Form
    kind: str
    """The exception's type, if there is one."""
    message: str
    """The line that says what went wrong."""
    lines: tuple[str, ...]
    """What to show of it."""
    source: str
    """Which of the job's processes printed it, if the log says so, and one of `CHILDREN`."""
    means: Meaning
    advice: str | None
    fatal: bool
    """Its process does not survive it."""
    follows: bool
    """Neither much time nor other work lies between the error before it and this one."""
    handled: bool
    """The job has made progress since."""
    clues: tuple[str, ...] = ()
    """The lines before it that tell of trouble, with no progress in between."""
    last_lines: tuple[str, ...] = ()
    """Those just before it."""
    said: tuple[str, ...] = ()
    """The lines of its messages."""
    rank: int | None = None
    """The rank that it lays the blame on, if it names one."""
    reaches_top: bool = False
    """It has come up to the script's own top level."""


@attrs.frozen
class Evidence:
    """The summary of a job's output and heartbeats that the supervisor gets."""

    printed_at: float = 0.0
    last_line_at: float = 0.0
    """When the last of `last_lines` came that is no warning."""
    went_on: bool = False
    """A line follows its last error that is no warning, and not about shutting down."""
    progressed_at: float = 0.0
    """When it last printed a new step, or the like."""
    heartbeat_at: float = 0.0
    errors: tuple[Error, ...] = attrs.field(default=(), repr=False)
    last_lines: tuple[str, ...] = attrs.field(default=(), repr=False)
    """Those after its last traceback."""
    clues: tuple[str, ...] = attrs.field(default=(), repr=False)
    """The lines that have told of trouble since its last progress."""
    clue_at: float = 0.0
    """When the first of those came."""
    unread: bytes = attrs.field(default=b"", repr=False)
    """The end of what it has printed after those lines."""
    stepped_at: float = 0.0
    """When it printed its first training step."""
