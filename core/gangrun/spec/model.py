"""The run file's keys, as plain data. Their docstrings go into the schema and the reference."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

import attrs

Count = Annotated[int, "a whole number, 1 or more"]
Natural = Annotated[int, "a whole number, 0 or more"]
Duration = Annotated[float, "seconds, or a number with a unit, such as 90s, 5m or 2h"]
Size = Annotated[int, "a number with a unit, such as 512M or 32G"]
NodeCount = Annotated[int | str, "a whole number, or the least and the most, as in 2:8"]
PerNode = Annotated[int | str, "a whole number, gpu, cpu or auto"]


@attrs.frozen
class Text:
    """A word of a command in which no reference is filled in."""

    text: str

    def __str__(self) -> str:
        return self.text


@attrs.frozen
class Each:
    """Words of a command that are repeated for every gang of the role `each`."""

    each: str
    args: Sequence[str]


Word = str | Text | Each
Value = Annotated[str | Text, "text"]
Command = Annotated[Sequence[Word], "a list of words, or one string"]
Args = Annotated[Mapping[str, Any] | Sequence[Word], "flags and their values, or a list of words"]
Names = Annotated[Sequence[str], "a list of names, or names with commas and ranges"]
Function = Annotated[Callable[[], object], "a Python function"]
Ports = Annotated[Mapping[str, int], "a list of names, or names with their numbers of ports"]


@attrs.frozen(kw_only=True)
class ReadySpec:
    """A role's `ready`: how to tell that it has started."""

    http: str | None = None
    """A path that must answer with 2xx."""
    tcp: bool = False
    """Its port must be open."""
    log: str | None = None
    """A regular expression that a line of its output must match."""
    timeout: Duration = 1200.0
    """How long a gang may take."""


@attrs.frozen(kw_only=True)
class LiveSpec:
    """A role's `live`: how to tell that it still answers."""

    http: str | None = None
    """A path that must answer with any status below 500."""
    tcp: bool = False
    """Its port must be open."""
    interval: Duration = 10.0
    """The time between probes."""
    timeout: Duration = 30.0
    """How long to wait for an answer."""
    failures: Natural = 3
    """So many misses in a row are a failure of the gang. 0 turns the probe off."""


@attrs.frozen(kw_only=True)
class RestartSpec:
    """A `restart`: how often to start again after a failure, and what."""

    max: Natural | None = None
    """The budget: how many restarts there may be. By default, none."""
    scope: Literal["gang", "role", "run"] | None = None
    """What starts again: the failed `gang`, all gangs of its `role`, or by default the whole
    `run`."""
    window: Duration | None = None
    """Only restarts within this much time count. By default, all do."""


@attrs.frozen(kw_only=True)
class Pin:
    """Where one job is to run."""

    node: str
    devices: Names | None = None


@attrs.frozen(kw_only=True)
class ReplicaSpec:
    """One entry of a role's `per_replica`: the keys in which a gang differs from the role."""

    command: Command = ()
    args: Args = ()
    env: Mapping[str, Value] = attrs.field(factory=dict)
    gpus: Natural | None = None
    cpus: Count | None = None
    mem: Size | None = None


@attrs.frozen(kw_only=True)
class RoleSpec:
    """One entry of `roles`."""

    engine: str | None = None
    """What builds each job's command and variables. By default, the allocation's, or `command`."""
    command: Command = ()
    """A list of words, or a string that is split as by a shell. No shell runs it, so write `[sh,
    -c, '...']` for `&&`, `|`, `>`, `$NAME` or `~/`."""
    args: Args = ()
    """More words after the command: a list, or flags with their values."""
    function: Function | None = None
    model: str | None = None
    """What an inference server loads. By default, the run's."""
    module: str | None = None
    """The Python module that an inference server runs, in place of its engine's."""
    python: str | None = None
    """The interpreter for the engine, and for a command that begins with `python`. Its folder comes
    first on the job's `PATH`. By default, that of `launch`."""
    preload: Names = ()
    """Installed modules to import ahead of the first start, while servers load."""
    warm: bool = True
    """Jobs that can restart get a standby."""
    image: str | None = None
    """The jobs run in a container of this image. `none` overrides the cluster's."""
    container: str | None = None
    """`apptainer`, `docker` or `podman`, if the image does not make that plain."""
    mounts: Sequence[str] | None = None
    """Folders for the container, each as `PATH`, `PATH:PATH` or `PATH:PATH:ro`."""
    env: Mapping[str, Value] = attrs.field(factory=dict)
    """Variables for its jobs, on top of the run's."""

    service: bool | None = None
    """It runs until all other roles have finished, as inference servers do by default."""
    after: Names | None = None
    """The roles to wait for: a service until it is ready, and any other until it has succeeded or
    passed its `ready`. By default, a role that is no service waits for all services."""
    ready: ReadySpec | None = None
    """How to tell that a gang is ready, by its first job. By default, as its engine does, or else
    once it has started."""
    ports: Ports = attrs.field(factory=dict)
    """Further ports for each job: names, or names with the sizes of consecutive blocks."""
    grace: Duration | None = None
    """The time from SIGTERM to SIGKILL. By default 30 s, and 10 s for a service."""
    drain: Duration = 10.0
    """How long a server that is being removed may answer its last requests."""
    scalable: bool = True
    """`launch scale` may change it."""
    log_file: str | None = None
    """A further file for its output, on the machine of `launch`. With `{index}` or `{index+N}` in
    the name, each job has its own."""

    restart: RestartSpec = RestartSpec()
    """Its own rule for restarts, over the run's."""
    on_failure: Literal["end", "continue", "hold"] = "end"
    """What follows once its budget is spent: `end`, `hold` or `continue`."""
    hold_timeout: Duration | None = None
    """How long a hold waits for you. By default, 30 minutes."""
    min_ready: Count | None = None
    """How many of a service's gangs the run needs. By default, all."""
    admission: Literal["auto", "manual"] | None = None
    """With `manual`, a server that restarts waits for the trainer. With `auto`, it does not."""
    live: LiveSpec | None = None
    """How to tell that a service still works. By default, as its engine does."""
    hang_timeout: Duration | None = None
    """A gang that shows no progress for so long has failed."""
    inspect: bool = True
    """With false, nothing of gangrun's runs inside its jobs."""

    replicas: Count | None = None
    """The number of gangs. By default, 1."""
    size: Count | None = None
    """The jobs in each gang; for a server, its nodes. By default 1, and for `torch` one on each
    node."""
    nproc_per_node: PerNode | None = None
    """The jobs on each node, or `gpu`, `cpu` or `auto` as in torchrun. Beside a `size` or an
    allocation, it is a limit."""
    gpus: Natural | None = None
    """The devices for each job. By default 1 for an inference server, all of its nodes' for a
    `torch` role with no allocation, and otherwise 0."""
    cpus: Count | None = None
    """The cores for each job. They are planned and requested, but not enforced. `OMP_NUM_THREADS`
    follows this."""
    mem: Size | None = None
    """The same for memory."""
    nodes: Names = ()
    """Use only these nodes."""
    beside: str | None = None
    """Use only the nodes of that role."""
    layout: Sequence[Pin] = ()
    """Each job's place, as in `[{node: gpu1, devices: [0, 1]}, {node: gpu2}]`. Jobs that name the
    same device share it."""
    shares_devices: bool = False
    """Give each job the next device of its node in turn, even if another job has it."""
    bind: Literal["none", "numa"] = "none"
    """With `numa`, each job runs on the cores next to its devices, and has its memory there."""
    per_replica: Sequence[ReplicaSpec] = ()
    """An entry for each gang, with its own `command`, `args`, `env`, `gpus`, `cpus` or `mem`."""
    colocate: str | None = None
    """Its jobs get the nodes and devices of that role's jobs, in order, and divide them equally if
    their numbers differ. If it names one job, all get that job's."""
    controller: bool = False
    """Its jobs may add and remove roles, through `gangrun.current_run()`."""
    placeholder: bool = False
    """It is planned and has its devices, but starts only when a controller adds it."""


@attrs.frozen(kw_only=True)
class ClusterSpec:
    """The `cluster` section."""

    n_nodes: NodeCount | None = None
    """How many nodes to use; `MIN:MAX` makes the run elastic. By default, all SSH hosts, or as few
    of a scheduler's as will do."""
    n_gpus_per_node: Natural | None = None
    """Each node's devices. By default, they are detected."""
    spare_nodes: Natural = 0
    """Further nodes, held back to take over from others."""
    interface: str | None = None
    """The interface or subnet on which jobs reach each other."""
    node_timeout: Duration = 60.0
    """How long a node may be silent before it counts as lost."""
    reconnect: Duration | None = None
    """How long jobs run on once their link to `launch` has broken. The default depends on the
    run."""
    start_timeout: Duration = 1800.0
    """How long a node may take to answer at first, with its `setup`, and an image to be pulled."""
    join_timeout: Duration = 600.0
    """How long an elastic run waits, once it has too few nodes."""
    wait_for_devices: Duration = 0.0
    """How long to wait for devices that other runs hold."""
    share_devices: bool = False
    """Use such devices anyway, if no others are free."""
    checks: Sequence[Command] = ()
    """Commands that must exit with 0 on each node."""
    check_timeout: Duration = 60.0
    """The time for each check, and for devices' memory to become free."""
    config_path: str | None = None
    """The cluster file. By default, that in `CLUSTER_SPEC_PATH`."""
    defaults_from: str | None = None
    """gangrun writes `BACKEND:PATH` here once it has applied a cluster file. Do not set it."""
    max_nodes: Count | None = None
    """The cluster's size, as a limit."""
    max_gpus_per_node: Natural | None = None
    """The same for each node."""
    fileroot: str | None = None
    """Run directories go under `FILEROOT/gangrun-USER`."""
    gpu_type: str | None = None
    """The type of GPU to ask a scheduler for."""
    gpu_image: str | None = None
    """The `image` of roles that have none."""
    gpu_infer_image: str | None = None
    """The same for inference servers."""
    cpu_image: str | None = None
    """The same for roles with no device."""
    default_mount: Sequence[str] = ()
    """The `mounts` of roles that have none."""

    @property
    def node_range(self) -> tuple[int, int]:
        """The least and the most of `n_nodes`. Both are 0 if that is not set."""
        least, _, most = str(self.n_nodes or 0).partition(":")
        return int(least), int(most or least)

    @property
    def check_commands(self) -> list[list[str]]:
        return [list(map(str, words)) for words in self.checks]


@attrs.frozen(kw_only=True)
class RunSpec:
    """A whole run file."""

    name: str = "run"
    """The start of the run's id. By default, the name of its file."""
    allocation: str | None = None
    """The servers and the trainer's ranks, as in `sglang:d4t2+fsdp:d8`."""
    model: str | None = None
    """The model of each inference role that names none."""
    cpu: bool = False
    """Give jobs no devices, and have engines use the CPU."""
    roles: Mapping[str, RoleSpec] = attrs.field(factory=dict)
    env: Mapping[str, Value] = attrs.field(factory=dict)
    """Variables for all jobs."""
    restart: RestartSpec = RestartSpec()
    """The rule for restarts of each role that has none."""
    backend: str = "local"
    """Where the run goes. Each backend has a section of its own name."""
    backend_options: Mapping[str, Any] = attrs.field(factory=dict)
    """Each backend's section, by its name. In a run file these stand at the top level."""
    plugin_options: Mapping[str, Any] = attrs.field(factory=dict)
    """The same for the sections of other plugins."""
    cluster: ClusterSpec = ClusterSpec()
    name_resolve: str | None = attrs.field(default=None, repr=False)
    """The store for discovery, as `etcd://...` or `file://...`. By default, one inside `launch`."""
    run_dir: str | None = None
    """Where the logs and the record go. By default, a new folder under `GANGRUN_HOME`, or else
    under `~/.local/state/gangrun`."""
    show: Names | None = None
    """The roles and jobs whose output reaches the console, or `none`. By default, all."""
    attach: str | None = None
    """The job that gets your terminal."""
    debug: bool = False
    """Write gangrun's own log."""
    metrics_interval: Duration = 10.0
    """The time between samples of what jobs use. 0 turns them off."""
    snapshot: bool = False
    """Keep a copy of the code, and run from it."""
    notify: Sequence[str] = attrs.field(default=(), repr=False)
    """The URLs of webhooks."""
