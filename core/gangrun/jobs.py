"""What the supervisor and a launcher talk about: nodes, jobs and their states."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import attrs

_MEMORY_PER_GPU, _MEMORY_PER_JOB = 32 << 30, 2 << 30


class JobState(enum.Enum):
    """Where a job stands."""

    NOT_FOUND = enum.auto()
    PENDING = enum.auto()
    RUNNING = enum.auto()
    COMPLETED = enum.auto()
    FAILED = enum.auto()
    CANCELLED = enum.auto()
    """Stopped on request. What we stopped did not fail, whatever its exit code."""
    LOST = enum.auto()
    """Its node went away, so how it ended is unknown."""

    @classmethod
    def of_exit(cls, *, failed: bool, stopped: bool) -> "JobState":
        return cls.CANCELLED if stopped else cls.FAILED if failed else cls.COMPLETED

    @property
    def active(self) -> bool:
        return self in (JobState.PENDING, JobState.RUNNING)


@attrs.frozen
class JobInfo:
    """What is known about a job. Times are seconds since the epoch, on the launcher's clock."""

    name: str
    state: JobState
    host: str | None = None
    submit_time: float | None = None
    start_time: float | None = None
    pid: int | None = None
    exit_code: int | None = None


class JobException(Exception):
    """A job reached a state that its caller cannot go on from."""

    def __init__(self, run_name: str, worker_type: str, host: str | None, reason: JobState) -> None:
        super().__init__(run_name, worker_type, host, reason)
        self.run_name = run_name
        self.worker_type = worker_type
        self.host = host
        self.reason = reason

    def __str__(self) -> str:
        return f"job {self.worker_type} of {self.run_name} is {self.reason.name} on {self.host}"


@attrs.frozen
class Demand:
    """What one job asks of its node."""

    gpus: int
    cpus: int | None
    memory: int | None


@attrs.frozen
class Shape:
    """The fewest equal nodes that hold a run, with no more devices each than it needs."""

    gpus_per_node: int
    nodes: Sequence[Sequence[Demand]]
    named: Sequence[str] = ()
    """The hosts that roles ask for by name."""

    def cores(self, per_gpu: int) -> int:
        """What the fullest node needs. A job with no `cpus` counts `per_gpu`, or else one."""

        def on(jobs: Sequence[Demand]) -> int:
            # Roles that share devices count each of them once.
            unsized = min(self.gpus_per_node, sum(job.gpus for job in jobs if not job.cpus))
            helpers = sum(not (job.cpus or job.gpus) for job in jobs)
            # One driver or router shares the GPUs' cores, which may be all that the node has.
            helpers -= bool(helpers and unsized)
            return sum(job.cpus or 0 for job in jobs) + helpers + unsized * per_gpu

        return max(1, *map(on, self.nodes))

    def memory(self, per_gpu: int | None) -> int | None:
        """The same in bytes. It is None if neither a job nor `per_gpu` states any."""

        def on(jobs: Sequence[Demand]) -> int:
            unsized = min(self.gpus_per_node, sum(job.gpus for job in jobs if not job.memory))
            sized = sum(job.memory or (0 if job.gpus else _MEMORY_PER_JOB) for job in jobs)
            return sized + unsized * (per_gpu or _MEMORY_PER_GPU)

        is_stated = per_gpu or any(job.memory for jobs in self.nodes for job in jobs)
        return max(map(on, self.nodes)) if is_stated else None


@attrs.frozen(kw_only=True)
class Request:
    """What a run needs, before any node exists."""

    run_id: str
    name: str = "run"
    detached: bool = False
    n_nodes: int | None = None
    """How many nodes the user asked for, with the spares; None leaves it to the backend."""
    min_nodes: int | None = None
    """If the run is elastic: it starts with what can be had of `n_nodes`, from so many up."""
    gpus_per_node: int | None = None
    """The declared number of devices on each node; None has them detected."""
    gpu_type: str | None = None
    shape: Callable[[int], Shape] | None = None
    """Given the most devices that a node can have, what to ask a scheduler for."""
    grace: float = 0.0
    """The longest that any job may take to stop."""
    total_grace: float = 0.0
    """The longest that all may take, since servers are stopped only after their clients."""
    interface: str | None = None
    """The interface, or the subnet, whose address each node advertises."""
    node_timeout: float = 60.0
    start_timeout: float = 1800.0
    """How long a node that was obtained may take to answer for the first time."""
    files: frozenset[str] = frozenset()
    """Programs and scripts to look for on each node; see `Node.missing`."""
    scripts: frozenset[str] = frozenset()
    """Those that must be the same on all nodes, with their modules; see `Node.differs`."""
    watchers: Mapping[str, str] = attrs.field(factory=dict, hash=False, repr=False)
    """The sources that `gangrun_watchers` gives, by module."""
    snapshot: str | None = None
    """The folder with the copy of the code that jobs must run in, if the run keeps one."""
    directory: str = ""
    """The run's directory."""
    earlier_id: str = ""
    earlier_directory: str = ""
    """Those of the run that `launch rerun` repeats, whose files this one goes on from."""
    say: Callable[[str], None] = lambda text: None
    """Tells the user something."""
    reconnect: float = 0.0
    """How long jobs run on once their link has broken. With 0, it is not opened again."""
    is_adoptable: bool = False
    """They also wait that long for a new supervisor."""
    takes_hosts_back: bool = False
    """A host whose agent is gone gets a new one, since the run may start its jobs again."""
    supervisor: int = 0
    """How many supervisors the run has had before this one."""
    adopted: Sequence[str] = ()
    """The hosts of a run that this supervisor adopts, lost ones too. No others are wanted."""


@attrs.frozen
class Host:
    """A machine that a transport can open a stream to."""

    name: str
    local: bool = attrs.field(default=False, kw_only=True)
    """It is the launcher's own, so no network can come between them."""
    slots: int | None = attrs.field(default=None, kw_only=True)
    """See `Node.slots`."""
    has_code: bool = attrs.field(default=False, kw_only=True)
    """The transport starts Python in its own copy of the code, as with `CodeSync`."""
    is_temporary: bool = attrs.field(default=False, kw_only=True)
    """Its copy of the code goes with it, so what jobs write there must be fetched."""
    if_abandoned: Sequence[str] = attrs.field(default=(), kw_only=True)
    """A command that the agent runs last, if the launcher went away without a goodbye."""
    can_leave: bool = attrs.field(default=False, kw_only=True)
    """The run can go on without it, after `Transport.give_up`."""


MISSING = "is missing"
"""How a difference in `Node.differs` ends, if the node lacks the file."""


@attrs.frozen(kw_only=True)
class Node:
    """A machine that a launcher holds. The defaults describe one that nobody has seen yet."""

    name: str
    address: str
    """Where the run's other nodes reach this one."""
    interface: str | None = None
    devices: tuple[str, ...] | None = None
    """Tokens for the visibility variable."""
    slots: int | None = None
    """How many devices the user has declared for this node in particular."""
    visibility: tuple[str, ...] = ("CUDA_VISIBLE_DEVICES",)
    """The variable that selects devices, then any others that would filter them again."""
    cpus: tuple[int, ...] = ()
    memory: int | None = None
    python: str = "python"
    folder: str | None = None
    """Where jobs run, if that is not the launcher's own working folder."""
    env: Mapping[str, str] | None = attrs.field(default=None, repr=False)
    """What jobs inherit."""
    cache: str = "<cache>"
    """A node-local folder of this user's, which outlives the run."""
    scratch: str = "<scratch>"
    """A node-local folder that is removed with the run.

    If a job's variable is a path in it that ends in `/`, that folder is made for the job.
    """
    socket: str = "<socket>"
    """The socket on which jobs reach the agent."""
    missing: frozenset[str] = frozenset()
    """Those of `Request.files` that are not there."""
    differs: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    """For each of `Request.scripts` that is not as it was launched, the difference in words."""
    disk: str = ""
    """It is the same for nodes whose jobs see one folder, and empty for shared storage."""
    present: tuple[str, ...] | None = None
    """The devices that a driver or a device file shows, if that is known."""
    taken: tuple[str, ...] = ()
    """The devices that the run must leave to others."""
    has_driver: bool = False
    """The launcher can check and measure its devices."""
    user: tuple[int, ...] | None = None
    """The ids of its user and that one's groups, if the launcher can keep a `Job.container`."""
    limits: Mapping[str, int] = attrs.field(factory=dict, hash=False)
    """The user's `nofile` and `nproc`, and the most `memlock` that root could grant. -1 is any."""
    model: str = ""
    """What the driver calls its first device."""
    near: Mapping[str, Sequence[int]] = attrs.field(factory=dict, hash=False)
    """The cores next to each device."""
    mark: int | None = None
    """The number that the run's processes carry on this node."""
    outlives_link: bool = False
    """Its jobs run on when the connection closes, so somebody must tell it if we are killed."""
    can_leave: bool = False
    """`Launcher.give_up` takes it."""

    @property
    def free_devices(self) -> list[str]:
        return [device for device in self.devices or () if device not in self.taken]

    @property
    def absent_devices(self) -> list[str]:
        """Those that are only declared."""
        return (
            [] if self.present is None else [d for d in self.devices or () if d not in self.present]
        )

    def cores_near(self, devices: Iterable[str]) -> tuple[int, ...]:
        near = {core for device in devices for core in self.near.get(device, ())}
        return tuple(sorted(near.intersection(self.cpus)))


@attrs.frozen
class Holder:
    """What stands in the way of using a device: another run's lease, a process, or a fault.

    A process that has `filled` it leaves too little memory for a job.
    """

    who: str
    kind: Literal["lease", "filled", "process", "fault"]


@attrs.frozen(kw_only=True)
class Probe:
    """How to tell that a job is well: one of `http`, `tcp` and `log`."""

    host: str
    port: int
    http: str | None = None
    tcp: bool = False
    log: str | None = None
    interval: float = 0.0
    timeout: float = 30.0
    failures: int = 1
    """For liveness: the misses in a row that are reported."""


@attrs.frozen(kw_only=True)
class Metrics:
    """Where a server has metrics in Prometheus's format, and the names of three of them.

    Each may select by one label, as in `tokens{mode="decode"}`. Of several, the first found counts.
    """

    path: str = "/metrics"
    running: str
    waiting: str
    """Gauges of requests."""
    tokens: str
    """A counter of those that it has generated."""


@attrs.frozen(kw_only=True)
class Container:
    """How to run a job in a container whose processes do not descend from the command for it.

    The container must share the node's processes and its scratch folder, run as its user, and have
    the node's `mark` as its limit on file locks.
    """

    start: Sequence[str]
    """It returns once the container runs. The container's name follows these words."""
    shell: Sequence[str]
    """These follow the name, and start the image's `/bin/sh`."""
    remove: Sequence[str]
    """The name follows these too."""
    timeout: float = 1800.0


@attrs.frozen(kw_only=True)
class Job:
    """One process to start, placed and rendered."""

    name: str
    node: str
    argv: tuple[str, ...]
    env: Mapping[str, str | None] = attrs.field(factory=dict, repr=False)
    """Changes to the node's environment; None removes a variable."""
    grace: float = 10.0
    stops_its_children: bool = False
    """SIGTERM goes to the first process alone, and to the others only when that has exited."""
    terminal: bool = False
    """It runs on a pseudo-terminal, and takes input."""
    ready: Probe | None = None
    live: Probe | None = None
    """It takes over once `ready` has passed."""
    metrics: Metrics | None = None
    stop_order: int = 0
    stop_delay: float = 0.0
    """A node that has lost the launcher stops its jobs by their order, the lowest first, and none
    before its delay has passed."""
    ignored_signals: tuple[int, ...] = ()
    cores: tuple[int, ...] = ()
    """The only ones that it may run on, if there are any."""
    inspect: bool = False
    """Its Python processes get the bootstrap, for `Launcher.inspect`."""
    warm: tuple[str, ...] = ()
    """If it may get a standby: the words of `argv` that start its Python. It reports `Imported`."""
    container: Container | None = None
    """`argv` is then a command in there."""
    start_id: int = 0
    """It tells this start from others of the same name. A launcher must put it in its events."""


def outputs_folder(run_directory: str, host: str = "") -> str:
    """Where the files that jobs wrote on a host are kept, once they have been fetched."""
    return f"{run_directory}/outputs/{host.replace('/', '_')}"


def role_of(job: str) -> str:
    """The role in a job's name, such as `actor/0`."""
    return job.partition("/")[0]


def address_of(host: str, port: int) -> str:
    """`host:port`, as a URL would hold it."""
    return f"{in_url(host)}:{port}"


def in_url(host: str) -> str:
    """An IPv6 address needs brackets there."""
    return f"[{host}]" if ":" in host else host


def exit_code(code: int) -> int:
    """The code as a shell reports it: 128+N for signal N."""
    return code if code >= 0 else 128 - code
