"""The status of a run and its jobs, as `Run.status` and `run.json` give it."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from gangrun.errors import RunError
from gangrun.jobs import JobState

PARTS = ("queued", "starting", "training", "stalled", "restarting", "held", "stopping")
"""What a run's time is divided into."""


class RunState(enum.Enum):
    """Where a run stands."""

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
    """Its supervisor went away without recording an outcome."""
    UNSUPERVISED = enum.auto()
    """Its supervisor went away, and its jobs run on for the time of `cluster.reconnect`."""

    @property
    def active(self) -> bool:
        return self in (
            RunState.PENDING,
            RunState.RUNNING,
            RunState.STOPPING,
            RunState.UNSUPERVISED,
        )


@attrs.frozen(kw_only=True)
class JobStatus:
    """One job at one moment."""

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
    removed: bool = False
    """It was scaled away."""
    waits_for_admission: bool = False
    warm: bool = False
    """A standby has made its imports for its next start."""
    cpu: float | None = None
    """Cores in use, since the previous measurement."""
    memory: int | None = None
    device_utilization: float | None = None
    """The share of the time that its devices are busy, whoever else uses them."""
    device_memory: int | None = None
    metrics_path: str | None = None
    """Where it serves metrics for Prometheus, at its `address`."""
    running_requests: int | None = None
    waiting_requests: int | None = None
    tokens_per_second: float | None = None


@attrs.frozen(kw_only=True)
class Cause:
    """A failure of a job or a node."""

    job: str | None
    """None if a node failed."""
    node: str
    what: str
    """What happened to it, as in "exited with code 1"."""
    exit_code: int
    lines: Sequence[str] = ()
    """Its error, or else its last lines."""
    advice: str | None = None
    doubt: str | None = None
    """If the evidence is weak: who the other suspect is."""


@attrs.frozen(kw_only=True)
class Cost:
    """What a failure, a stall or a restart has cost."""

    time: float
    what: str
    seconds: float
    """Until all that it hit was at work again."""
    device_hours: float


class JobFailed(RunError):
    """A job, or its node, has failed and is not restarted. `cause` says which, and how."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        cause = self.cause
        who = f"{cause.job} on {cause.node}" if cause.job else cause.node
        return "\n  | ".join([f"{who} {cause.what}", *cause.lines])


@attrs.frozen(kw_only=True)
class RunStatus:
    """A run at one moment."""

    state: RunState
    exit_code: int | None = None
    report: str = ""
    """How the run ended, or what it waits for, as the console showed it."""
    jobs: Sequence[JobStatus] = ()
    cause: Cause | None = None
    """The failure that ended the run, or for which it now holds."""
    failures: Sequence[Cause] = ()
    """Those after which it went on without a gang, or held one."""
    unreachable: Mapping[str, float] = attrs.field(factory=dict, hash=False)
    """The nodes that no supervisor hears, each with the seconds for which its jobs run on."""
    nodes: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    """Each node's status: healthy, spare, suspect, quarantined, draining, lost or left."""
    goodput: Mapping[str, float] = attrs.field(factory=dict, eq=False)
    """The seconds in each of `PARTS`. They add up to the run's length."""
    device_hours: Mapping[str, float] = attrs.field(factory=dict, eq=False)
    costs: Sequence[Cost] = attrs.field(default=(), eq=False)
    """The dearest incidents."""

    def as_data(self) -> dict[str, Any]:
        """As `run.json` and `status --json` have it."""
        keys = attrs.fields_dict(JobStatus)  # `asdict` is slow, and there may be 100,000 jobs.
        jobs = [{k: getattr(job, k) for k in keys} | {"state": job.state.name} for job in self.jobs]
        parts = {
            "state": self.state.name,
            "jobs": jobs,
            "cause": self.cause and attrs.asdict(self.cause),
            "failures": list(map(attrs.asdict, self.failures)),
            "costs": list(map(attrs.asdict, self.costs)),
        }
        return attrs.asdict(self, recurse=False) | parts
