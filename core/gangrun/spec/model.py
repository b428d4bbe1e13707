"""The run file's keys, as plain data. `docs/run-file.md` explains each."""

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
    tcp: bool = False
    log: str | None = None
    timeout: Duration = 1200.0


@attrs.frozen(kw_only=True)
class LiveSpec:
    """A role's `live`: how to tell that it still answers."""

    http: str | None = None
    tcp: bool = False
    interval: Duration = 10.0
    timeout: Duration = 30.0
    failures: Natural = 3


@attrs.frozen(kw_only=True)
class RestartSpec:
    """A `restart`: how often to start again after a failure, and what."""

    max: Natural | None = None
    scope: Literal["gang", "role", "run"] | None = None
    window: Duration | None = None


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
    command: Command = ()
    args: Args = ()
    function: Function | None = None
    model: str | None = None
    module: str | None = None
    python: str | None = None
    preload: Names = ()
    warm: bool = True
    image: str | None = None
    container: str | None = None
    mounts: Sequence[str] | None = None
    env: Mapping[str, Value] = attrs.field(factory=dict)

    service: bool | None = None
    after: Names | None = None
    ready: ReadySpec | None = None
    ports: Ports = attrs.field(factory=dict)
    grace: Duration | None = None
    drain: Duration = 10.0
    scalable: bool = True
    log_file: str | None = None

    restart: RestartSpec = RestartSpec()
    on_failure: Literal["end", "continue", "hold"] = "end"
    hold_timeout: Duration | None = None
    min_ready: Count | None = None
    admission: Literal["auto", "manual"] | None = None
    live: LiveSpec | None = None
    hang_timeout: Duration | None = None
    inspect: bool = True

    replicas: Count | None = None
    size: Count | None = None
    nproc_per_node: PerNode | None = None
    gpus: Natural | None = None
    cpus: Count | None = None
    mem: Size | None = None
    nodes: Names = ()
    beside: str | None = None
    layout: Sequence[Pin] = ()
    shares_devices: bool = False
    bind: Literal["none", "numa"] = "none"
    per_replica: Sequence[ReplicaSpec] = ()
    colocate: str | None = None
    controller: bool = False
    placeholder: bool = False


@attrs.frozen(kw_only=True)
class ClusterSpec:
    """The `cluster` section."""

    n_nodes: NodeCount | None = None
    n_gpus_per_node: Natural | None = None
    spare_nodes: Natural = 0
    interface: str | None = None
    node_timeout: Duration = 60.0
    reconnect: Duration | None = None
    start_timeout: Duration = 1800.0
    join_timeout: Duration = 600.0
    wait_for_devices: Duration = 0.0
    share_devices: bool = False
    checks: Sequence[Command] = ()
    check_timeout: Duration = 60.0
    config_path: str | None = None
    defaults_from: str | None = None
    """`BACKEND:PATH`, once that cluster file's defaults for that backend are filled in."""
    max_nodes: Count | None = None
    max_gpus_per_node: Natural | None = None
    fileroot: str | None = None
    gpu_type: str | None = None
    gpu_image: str | None = None
    gpu_infer_image: str | None = None
    cpu_image: str | None = None
    default_mount: Sequence[str] = ()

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
    allocation: str | None = None
    model: str | None = None
    cpu: bool = False
    roles: Mapping[str, RoleSpec] = attrs.field(factory=dict)
    env: Mapping[str, Value] = attrs.field(factory=dict)
    restart: RestartSpec = RestartSpec()
    backend: str = "local"
    backend_options: Mapping[str, Any] = attrs.field(factory=dict)
    """Each backend's section, by its name. In a run file these stand at the top level."""
    plugin_options: Mapping[str, Any] = attrs.field(factory=dict)
    """The same for the sections of other plugins."""
    cluster: ClusterSpec = ClusterSpec()
    name_resolve: str | None = attrs.field(default=None, repr=False)
    run_dir: str | None = None
    show: Names | None = None
    attach: str | None = None
    debug: bool = False
    metrics_interval: Duration = 10.0
    snapshot: bool = False
    notify: Sequence[str] = attrs.field(default=(), repr=False)
