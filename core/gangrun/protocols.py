"""The contracts of a backend, a store and an allocation syntax.

`Launcher`, `Transport` and `NameResolver` are base classes. What is abstract must be written, and
all else has a default.
"""

import abc
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar, runtime_checkable

import attrs

from gangrun.errors import Refusal
from gangrun.events import Event, Evicted, NodeLost, Notice, SavePoint
from gangrun.jobs import Holder, Host, Job, JobInfo, JobState, Node, Request
from gangrun.spec.allocation import Component

if TYPE_CHECKING:
    from gangrun.code.send import CodeSync

BUILT_IN_STORE = "builtin://"
"""What `GANGRUN_NAME_RESOLVE` holds when the run names no store."""
Devices = Mapping[str, Collection[str]]
"""By node."""
_NO_NAMES = "this backend takes no hosts by name; if it has a scheduler, ask for a number, as in +2"
_NO_MORE = "this backend cannot ask for more nodes; if it takes hosts, name them to `launch join`"


class Launcher(abc.ABC):
    """Runs jobs on nodes, with no policy of its own.

    Any thread may call any method. Only those that say so may block.
    """

    can_dump = False
    """It has a `dump` that harms no job, and so may be called on a healthy one."""

    @abc.abstractmethod
    def acquire(self, request: Request) -> Sequence[Node]:
        """Wait for the nodes, or raise `Refusal`. `close` interrupts it."""

    @abc.abstractmethod
    def reserve(self, job: str, node: str, blocks: Mapping[str, int]) -> None:
        """Set aside consecutive ports for each name, in place of those that the job had.

        It is answered by `Reserved`. With no `blocks`, it only frees the job's ports.
        """

    @abc.abstractmethod
    def submit(self, job: Job) -> None:
        """Start a job, whose events must carry its `start_id`. `Ended` frees its name."""

    @abc.abstractmethod
    def signal(self, job: str, signum: int) -> None:
        """Send a signal to the job's first process."""

    @abc.abstractmethod
    def write(self, job: str, data: bytes) -> None:
        """Type on the terminal of a job that has one."""

    @abc.abstractmethod
    def measure(self, node: str) -> None:
        """Report the `Usage` of the node's jobs."""

    @abc.abstractmethod
    def stop(self, job: str, grace: float) -> None:
        """SIGTERM all the job's processes, and SIGKILL them after `grace` seconds.

        A second call can only bring the SIGKILL forward.
        """

    @abc.abstractmethod
    def find(self, job: str) -> JobInfo:
        """The latest that is known about a job."""

    @abc.abstractmethod
    def events(self) -> Iterator[Event]:
        """All that happens, for one reader, until `close`. It blocks."""

    @abc.abstractmethod
    def close(self) -> None:
        """End what still runs, and give the nodes up. It blocks."""

    def lease(self, wanted: Devices, among: Devices) -> dict[str, dict[str, Holder]]:
        """Hold just the `wanted` devices that are free, and say who uses any `among` the rest.

        It blocks. A launcher whose nodes no other run can have returns {}.
        """
        raise Refusal(
            "this backend has no `lease`, so it cannot keep other runs off the devices;"
            " to go ahead, set cluster.share_devices=true"
        )

    def queue_for_devices(self, since: float | None) -> None:
        """From the next `lease` on, the run has waited since that time of day, or with None not.

        Later runs are then told that it holds all the free devices `among` which it looks.
        """
        return

    def check(
        self,
        node: str,
        devices: Sequence[str],
        in_use: Sequence[str],
        commands: Sequence[Sequence[str]],
        timeout: float,
    ) -> None:
        """Check a node, and report `Checked`. Jobs still run on the devices that are `in_use`.

        It is called only for a node that `has_driver`, or if the run has `commands`.
        """
        raise Refusal("cluster.checks: this backend cannot run checks; remove them")

    def warn(self, job: str, signum: int) -> None:
        """Signal a job only if it catches the signal, and otherwise report `Uncaught`."""
        self.signal(job, signum)

    def dump(self, job: str) -> None:
        """Report the job's stacks as `Inspected`. Only a launcher that `can_dump` is asked."""
        raise NotImplementedError

    def stand_by(self, job: Job, imports: Mapping[str, Any], *, is_spare: bool) -> None:
        """Make these imports ahead, for a start like this one, and report `Warm`.

        On a spare, any job of the same role may get that standby.
        """
        return

    def stand_down(self, job: str, node: str) -> None:
        """End a job's standby."""
        return

    def pause_output(self, paused: bool) -> bool:
        """Hold back or resume `Output` alone. If it cannot, `events` is read more slowly."""
        return False

    def share(self, view: Mapping[str, str]) -> None:
        """Take the built-in store's entries, with which to answer jobs in an outage."""
        return

    def add_nodes(self, hosts: Sequence[str]) -> Sequence[Node]:
        """Hold these hosts too, with leases on their free devices: all, or none. It blocks."""
        raise Refusal(_NO_NAMES)

    def request_nodes(self, count: int) -> None:
        """Ask for more nodes, each answered by `NodeJoined` or `NodesDenied`. It blocks briefly."""
        raise Refusal(_NO_MORE)

    def join(self, node: str) -> None:
        """The supervisor has taken up a node from `add_nodes`, `NodeJoined` or `NodeGone`."""
        return

    def give_up(self, node: str, *, is_idle: bool) -> None:
        """Let go of an empty node that `can_leave`, and report `NodeLeft`.

        One that only `is_idle` may be taken again by `request_nodes`.
        """
        raise NotImplementedError

    def capture(self, job: Job, timeout: float) -> Callable[[], list[str]]:
        """Run a short command, with no events. The result waits for its last lines."""
        return list

    def missing_files(self, files: Collection[str]) -> dict[str, frozenset[str]]:
        """Those of the files that each node would lack after `renew_code`. It blocks.

        It raises `Refusal` if that could not be done now.
        """
        return {}

    def compare_scripts(self, scripts: Collection[str]) -> dict[str, dict[str, str]]:
        """Each node's `Node.differs`, as it is now. It blocks."""
        return {}

    def renew_code(self) -> Sequence[str]:
        """Bring the nodes' copies of the code up to date, and return any notes. It blocks."""
        return ()

    def carry_outputs(self, old: str, new: str) -> str | None:
        """Give a node's copy of the code what jobs wrote in another's, and say how. It blocks."""
        return None

    def fetch_outputs(self) -> None:
        """Bring what jobs wrote on temporary nodes to the run directory. It blocks."""
        return

    def read_logs(self, node: str, pattern: str) -> Callable[[], dict[str, str]]:
        """The result waits for the ends of the node's files that match, by name."""
        return dict

    def end_leftovers(self, run_id: str, marks: Mapping[str, int], grace: float) -> dict[str, str]:
        """In place of `acquire`: end an earlier run's processes, by its nodes' `mark`s. It blocks.

        Returns the nodes that are now known to be clean, each with anything to tell the user.
        """
        return {}

    def adoption(self, request: Request) -> "Adoption | None":
        """Before `acquire`, for a run that `is_adoptable`. None if its jobs end with us."""
        return None


class Adoption(abc.ABC):
    """What a launcher does, so that its jobs can pass from one supervisor to the next.

    Commands are held until `commit`. So no node acts on a state that has not been saved.
    """

    @property
    @abc.abstractmethod
    def local_to(self) -> str | None:
        """The machine from which alone the jobs can be reached, if there is one."""

    @property
    @abc.abstractmethod
    def holds_commands(self) -> bool:
        """Some commands wait for the next save."""

    @abc.abstractmethod
    def mark_save_point(self) -> None:
        """Report a `SavePoint`, behind all events so far."""

    @abc.abstractmethod
    def saved(self, point: SavePoint) -> dict[str, Any]:
        """What `adopt` needs, for a supervisor that has just handled `point`."""

    @abc.abstractmethod
    def commit(self, saved: Mapping[str, Any], path: str) -> None:
        """Send the commands that were saved in `path`, and let the nodes forget what was."""

    @abc.abstractmethod
    def release_unsaved(self) -> None:
        """Send the held commands, since the disk has stalled; but none that moves a job."""

    @abc.abstractmethod
    def adopt(self, saved: Mapping[str, Any]) -> None:
        """In place of `acquire`: take commands for another supervisor's jobs."""

    @abc.abstractmethod
    def reconnect(self) -> None:
        """Begin to reach the adopted nodes, and report `NodeReconnected` for each."""

    @abc.abstractmethod
    def let_go(self) -> None:
        """In place of `close`: leave the jobs to another supervisor."""


class Stream(Protocol):
    """The standard input and output of a process on a host. One thread reads and one writes."""

    def read(self) -> bytes:
        """Wait for some bytes. Empty means that the stream has ended."""

    def write(self, data: bytes) -> None:
        """Write all of `data`, or raise `OSError`."""

    def close(self, patience: float) -> str:
        """Close the input, wait up to `patience` seconds for the far side to finish, and let go.

        Returns the end of what it wrote to standard error. It may be called more than once.
        """


class Transport(abc.ABC):
    """All that `AgentLauncher` needs from a backend. Its methods may block."""

    code: "CodeSync | None" = None
    """What makes its hosts' copies of the code. Jobs' files then follow a gang that moves."""

    @abc.abstractmethod
    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        """Get the hosts, or raise `Refusal`. `notify` takes events, now and until `close`.

        It is called once, before all else. Hosts beyond `request.n_nodes` are left unused, and
        with `request.adopted` all of them are.
        With `request.min_nodes`, it need wait for no more than those, and may add others later.
        """

    @abc.abstractmethod
    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        """Run Python with these arguments on `host`, or raise `Refusal`.

        It is called for all hosts at once, and again for a host whose stream has ended.
        """

    def explain(self, host: Host) -> Evicted | NodeLost | Notice | None:
        """The host's agent is gone, silent, or got SIGTERM. What does the scheduler say?

        `Evicted` ends the run. `NodeLeaving` says that this host alone is being taken away, and
        `NodeGone` that its jobs have ended too. A `Notice` gives a reason to sit the silence out.
        """
        return None

    def hosts_named(self, names: Sequence[str]) -> Sequence[Host]:
        """The hosts that a user means in `launch join`, or else raise `Refusal`."""
        raise Refusal(_NO_NAMES)

    def request_hosts(self, count: int) -> None:
        """Ask the scheduler for more hosts, or raise `Refusal`. It does not wait in a queue.

        Each host is announced by `HostAdded`, or else by `NodesDenied`.
        """
        raise Refusal(_NO_MORE)

    def give_up(self, host: Host) -> bool:
        """Let go of a host that `can_leave`, whose agent has ended. True if `open` still works.

        If the scheduler must keep it for the run, raise `Refusal` with the reason.
        """
        return True

    def copy_code(self, hosts: Sequence[Host]) -> Sequence[str] | None:
        """Bring these hosts' copies of the code up to date, and return any notes on that."""
        if not self.code:
            raise Refusal("this backend cannot renew its copies of the code; start a new run")
        return self.code.renew(host.name for host in hosts)

    def release(self, run_id: str) -> None:
        """In place of `obtain`: give up a lost run's hosts, and wait until nothing runs on them.

        Without it, gangrun opens a stream to each host, and ends what it finds.
        """
        raise NotImplementedError

    def detach(self) -> None:
        """In place of `close`: end its own threads and connections, but keep the hosts."""
        return

    def close(self) -> None:
        """Give the hosts up, and interrupt `obtain` and `open`. It is called once, last."""
        return


class Batch(Protocol):
    """A scheduler that can run the supervisor itself, for `--detach`."""

    def submit(
        self, request: Request, argv: Sequence[str], env: Mapping[str, str], directory: str
    ) -> str | None:
        """Queue `argv`, and return a handle; or None, to have it run on this machine."""

    def state(self, handle: str) -> tuple[JobState | None, str]:
        """Its state, which is None if the scheduler does not answer, and any reason for that.

        While it is suspended, its state is `PENDING`.
        """

    def open(self, handle: str, python_args: Sequence[str]) -> Stream:
        """Run Python beside the supervisor. As on a host, its program comes on standard input."""

    def cancel(self, handle: str) -> None:
        """Take it out of the queue or end it, or else raise `Refusal`."""


@attrs.frozen
class Preview:
    """What a backend would do, for a dry run."""

    nodes: Sequence[Node]
    text: str = ""
    """Anything else to show, such as a batch script."""


class Backend(abc.ABC):
    """A way to get nodes. Subclass it with attrs: the fields are its section of the run file."""

    cannot_reconnect: ClassVar[str] = ""
    """Why its jobs cannot outlive their stream, if that is so. It refuses `cluster.reconnect`."""
    default_reconnect: ClassVar[float] = 0.0
    """The `cluster.reconnect` of a run that sets none."""

    @abc.abstractmethod
    def launcher(self) -> Launcher:
        """A fresh launcher, for one run."""

    def check(self) -> Iterable[tuple[str, str]]:
        """The mistakes in the section of the chosen backend, each as its key and its remedy."""
        return ()

    def resolved(self) -> "Backend":
        """A copy with the options filled in that it would otherwise take from its surroundings.

        The run uses and records this one, so later commands get the same. It contacts nothing.
        """
        return self

    def batch(self) -> Batch | None:
        """With None, a detached supervisor stays on the machine where it was started."""
        return None

    def preview(self, request: Request) -> Preview | None:
        """The nodes that the run would get, contacting nothing. With None, a dry run asks them."""
        return None


class NameResolver(abc.ABC):
    """A store of strings under keys such as `a/b/c`. Any thread may use it.

    Entries belong to the resolver that put them. They last until it deletes them or closes, and
    expire soon after its process dies. Every method may raise `NameResolveError`.
    """

    endpoints: Sequence[tuple[str, int]] = ()
    """Its hosts and ports, which `launch doctor` tries from each node."""

    def begin(self, run_id: str) -> None:
        """It is called before a new run's first job, but not on adoption."""
        return

    def keep_for(self, seconds: float) -> None:
        """Have the entries outlast this process by that long."""
        raise NotImplementedError

    @abc.abstractmethod
    def put(self, key: str, value: str) -> None:
        """Add or replace an entry."""

    @abc.abstractmethod
    def delete(self, key: str) -> None:
        """Remove an entry, if it is there."""

    @abc.abstractmethod
    def subtree(self, root: str) -> dict[str, str]:
        """The entries below `root`, by their whole keys. `a/b` holds `a/b/c`, but not `a/bc`."""

    @abc.abstractmethod
    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> dict[str, str]:
        """The subtree, as soon as it differs from `seen`; or `seen`, after `timeout` seconds.

        It sits out an outage of the store.
        """

    @abc.abstractmethod
    def close(self) -> None:
        """Remove this resolver's entries."""


@runtime_checkable
class AllocationMode(Protocol):
    """How a run divides its devices among inference and training."""

    @property
    def components(self) -> Sequence[Component]:
        """All parts, in the order written."""

    @property
    def groups(self) -> Sequence[Sequence[Component]]:
        """The parts, grouped by the devices that they share."""

    @property
    def world_size(self) -> int:
        """The number of devices."""


_Contract = TypeVar("_Contract")


def checked(instance: _Contract, contract: type, what: str) -> _Contract:
    """Refuse a plugin's object that only looks like the contract, and so lacks its defaults."""
    if isinstance(instance, contract):
        return instance
    lacks = sorted(name for name in {*dir(contract)} - {*dir(instance)} if name[0] != "_")
    raise Refusal(
        f"{what} must be an instance of a subclass of gangrun.{contract.__name__}"
        + f", which has defaults for {', '.join(lacks)}" * bool(lacks)
    )
