"""The `Engine` base class, the `Role` and `JobContext` that it is given, and its `Program`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Literal, get_args

import attrs

from gangrun.jobs import Metrics, Node, address_of
from gangrun.spec.constraint import Constraint
from gangrun.spec.model import LiveSpec, ReadySpec, RestartSpec, RoleSpec, Value, Word

MAIN_PORT = "main"


@attrs.frozen(kw_only=True)
class Role:
    """A role, with what the allocation, the engine and the defaults add to its spec."""

    name: str
    spec: RoleSpec
    engine: "Engine"
    engine_name: str
    args: Sequence[Word]
    env: Mapping[str, Value]
    model: str | None
    image: str | None
    mounts: Sequence[str]
    server: bool
    """Each gang is one server, with one job on every node that it spans."""
    service: bool
    ready: ReadySpec | None
    live: LiveSpec | None
    live_is_vital: bool
    """Whether a failed `live` probe fails the gang. If not, it only leaves discovery meanwhile."""
    restart: RestartSpec
    replicas: int
    size: int | None
    """Jobs per gang; None where that depends on the nodes."""
    devices: int | None
    """Per gang; None where that depends on the nodes."""
    tp: int = 1
    pp: int = 1
    model_size: int = 1
    """The ranks of a trainer that hold one copy of the model."""
    server_number: int = 0
    """0 for the run's first role of inference servers, and higher for each further one."""
    after: Sequence[str] = ()
    cluster_env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    """The `cluster_env` of its own engine, or of the cluster that it drives."""
    references: frozenset[str] = frozenset()
    """The roles whose addresses stand in its command, arguments or environment."""

    @property
    def ports(self) -> dict[str, int]:
        return {MAIN_PORT: 1, **self.engine.ports(self), **self.spec.ports}

    @property
    def where(self) -> Constraint:
        return Constraint.of(self.spec)

    @property
    def grace(self) -> float:
        return self.spec.grace or 0.0

    @property
    def takes_the_rest(self) -> bool:
        """It gets those devices of its nodes that no other role has."""
        return self.devices is None and self.spec.gpus is None

    @property
    def runs_python(self) -> bool:
        """Its command starts with the word that stands for the role's interpreter."""
        return list(self.spec.command[:1]) == ["python"]

    def has_flag(self, *flags: str) -> bool:
        """The user gave one of these in `args`. A server's may have underscores for dashes."""
        given = {word.partition("=")[0] for word in self.words}
        dashed = {name.replace("_", "-") for name in given} if self.engine.server else set()
        return not (given | dashed).isdisjoint(flags)

    @property
    def words(self) -> list[str]:
        """`args` as typed."""
        return list(map(str, self.args))

    def variable(self, name: str) -> str | None:
        """A value of `env`, as typed."""
        value = self.env.get(name)
        return None if value is None else str(value)


@attrs.frozen
class Member:
    """Where one job of a gang runs."""

    node: Node
    devices: Sequence[str]
    ports: Mapping[str, int]
    visible: Sequence[str] = ()
    """The devices that it sees, in the order of their numbers there."""

    def address(self, port: str = MAIN_PORT) -> str:
        return address_of(self.node.address, self.ports[port])


@attrs.frozen(kw_only=True)
class JobContext:
    """All that is known about a job at its start. References are already filled in."""

    run_id: str
    role: Role
    cpu: bool
    gang: int
    attempt: int
    members: Sequence[Member]
    rank: int
    local_rank: int
    local_size: int
    node_rank: int
    n_nodes: int
    python: str
    model: str | None
    command: Sequence[str]
    args: Sequence[str]

    @property
    def own(self) -> Member:
        return self.members[self.rank]


@attrs.frozen
class Program:
    """The command and the variables that an engine gives a job."""

    argv: Sequence[str]
    env: Mapping[str, str | None] = attrs.field(factory=dict)
    """Replaces what the node has, or with None removes it. The user's `env` still wins."""
    defaults: Mapping[str, str] = attrs.field(factory=dict)
    """Used only where neither the node nor the user has a value."""
    stops_its_children: bool = False
    """On SIGTERM it drains and shuts down in order, which a SIGTERM to its children would spoil."""


Meaning = Literal[
    "own",
    "harmless",
    "wrapper",
    "collective_timeout",
    "rank_gone",
    "connection_lost",
    "connection_refused",
    "bad_response",
]


def _lower_case(phrases: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(map(str.lower, [phrases] if isinstance(phrases, str) else phrases))


@attrs.frozen
class KnownError:
    """What an error means, if its message has one of these phrases, in upper or lower case."""

    phrases: tuple[str, ...] = attrs.field(converter=_lower_case)
    means: Meaning = "own"
    """`own` is a job's own fault, and a `wrapper` only points to another error in the same log.
    The last five are complaints about another job."""
    fatal: bool = False
    """The process that prints it does not survive it."""
    advice: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.means not in get_args(Meaning):
            raise ValueError(f"'means' must be in {get_args(Meaning)}, not {self.means!r}")


class Engine:
    """Turns a placed job into a program. This base class is the engine `command`."""

    server: ClassVar[bool] = False
    """Its roles are inference servers, and its flags are spelt with dashes."""
    router: ClassVar[bool] = False
    """Its roles are services that by default come `after` all inference servers."""
    cluster: ClassVar[bool] = False
    """Its roles are services to which a driver sends work. A driver runs with the first job."""
    collective: ClassVar[bool] = False
    """A gang's jobs on a node see each other's devices, and by default take all there are."""
    divides_evenly: ClassVar[bool] = False
    """When its ranks take all of a node's devices, each gets an equal run of neighbours."""
    multi_device: ClassVar[bool] = False
    """A job makes use of all the devices that it is given."""
    aliases: Sequence[str] = ()
    """Further names for it in an allocation, as `fsdp` is one for `torch`."""
    package: ClassVar[str | None] = None
    """The distribution that a role's interpreter needs, for `launch doctor`."""
    ready: ClassVar[ReadySpec | None] = None
    live: ClassVar[LiveSpec | None] = None
    """The probes, unless the role has its own."""
    memory_flags: ClassVar[Sequence[str]] = ()
    """A server's flags for its share of a device's memory. One is needed if it shares devices."""
    known_errors: ClassVar[Sequence[KnownError]] = ()
    """What its errors mean. The first that fits counts, and these come before gangrun's own."""

    def check(self, role: Role) -> Iterable[tuple[str, str]]:
        """The role's mistakes, each as its key and what to do about it."""
        if not role.spec.command:
            yield "command", "say what to run, as in [python, train.py]"

    def flag_off(self, flag: str) -> Sequence[str] | None:
        """The words for a flag that `args` sets to false. With None, that is refused."""
        return None

    def ports(self, role: Role) -> Mapping[str, int]:
        """Blocks of consecutive ports to reserve for each job, besides its main port."""
        return {}

    def for_trainers(self, role: Role) -> Mapping[str, str]:
        """Default variables for the run's trainers, which must agree with those of this role."""
        return {}

    def cluster_env(self, role: str) -> Mapping[str, str]:
        """Variables, with references, for a `cluster` and its drivers. It is asked once a run."""
        return {}

    def metrics(self, role: Role) -> Metrics | None:
        """What a server has at its main port. `status` shows its load from that."""
        return None

    def own_logs(self, role: Role, node: Node) -> str | None:
        """A pattern for the log files that it writes on a node. A run that fails keeps them."""
        return None

    def render(self, job: JobContext) -> Program:
        return Program([*job.command, *job.args])
