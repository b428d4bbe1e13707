"""A run at one moment."""

import enum
from collections.abc import Sequence

import attrs

from gangrun.jobs import JobState


class RunState(enum.Enum):
    PENDING = enum.auto()
    """It has no nodes yet."""
    RUNNING = enum.auto()
    STOPPING = enum.auto()
    COMPLETED = enum.auto()
    FAILED = enum.auto()
    CANCELLED = enum.auto()
    REFUSED = enum.auto()
    """Nothing was started."""
    LOST = enum.auto()
    """Its supervisor went away without a last word."""

    @property
    def active(self) -> bool:
        return self in (RunState.PENDING, RunState.RUNNING, RunState.STOPPING)


@attrs.frozen(kw_only=True)
class JobStatus:
    name: str
    role: str
    state: JobState
    ready: bool
    node: str
    devices: Sequence[str]
    pid: int | None
    attempt: int
    address: str | None
    exit_code: int | None
    cpu: float | None = None
    """Cores in use, since the previous measurement."""
    memory: int | None = None


@attrs.frozen(kw_only=True)
class RunStatus:
    state: RunState
    exit_code: int | None = None
    report: str = ""
    """How the run ended, as the console showed it."""
    jobs: Sequence[JobStatus] = ()
