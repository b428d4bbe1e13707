"""The interfaces that a backend, a store and an allocation syntax implement."""

import abc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Protocol, runtime_checkable

import attrs

from gangrun.events import Event, Evicted, NodeLost, Notice
from gangrun.jobs import Host as Host
from gangrun.jobs import Job, JobInfo, JobState, Node, Request
from gangrun.spec.allocation import Component

BUILT_IN_STORE = "builtin://"
"""What `GANGRUN_NAME_RESOLVE` holds when the run names no store."""


@runtime_checkable
class Launcher(Protocol):
    """Runs jobs on nodes, with no policy of its own.

    Any thread may call any method. Only `acquire`, `events` and `close` may block.

    A launcher may also have `pause_output(paused)`, which holds back or resumes `Output` events
    alone. Without it, output is lost once a stalled disk has left 256 MB unwritten.

    It may also have `warn(job, signum)`, which signals only a job that catches the signal, and
    reports `Uncaught` for any other. Without it, `signal` is used.

    `AgentLauncher` shows more that are optional: `lease`, `check`, `end_leftovers`,
    `missing_files`, `compare_scripts`, `renew_code`, `carry_outputs`, `fetch_outputs`,
    `read_logs`, `capture` and `join`.
    """

    def acquire(self, request: Request) -> Sequence[Node]:
        """Obtain the nodes, or raise `Refusal`. `close` interrupts it."""

    def reserve(self, job: str, node: str, blocks: Mapping[str, int]) -> None:
        """Set aside consecutive ports for each name, in place of those that the job had.

        It is answered by `Reserved`. With no `blocks`, it only frees the job's ports.
        """

    def submit(self, job: Job) -> None:
        """Start a job. Its name may be used again once it has `Ended`."""

    def signal(self, job: str, signum: int) -> None:
        """Send a signal to the job's first process."""

    def write(self, job: str, data: bytes) -> None:
        """Type on the terminal of a job that has one."""

    def measure(self, node: str) -> None:
        """Report the `Usage` of the node's jobs."""

    def dump(self, job: str) -> None:
        """Report the job's `Stack`. Getting it may kill the job."""

    def stop(self, job: str, grace: float) -> None:
        """SIGTERM all the job's processes, and SIGKILL them after `grace` seconds.

        A second call can only bring the SIGKILL forward.
        """

    def find(self, job: str) -> JobInfo:
        """The latest that is known about a job."""

    def events(self) -> Iterator[Event]:
        """All that happens, for one reader, until `close`."""

    def close(self) -> None:
        """End what still runs, and give the nodes up."""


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


@runtime_checkable
class Transport(Protocol):
    """All that `AgentLauncher` needs from a backend.

    If its hosts have `has_code`, it also needs `copy_code(hosts)`, which renews their copies.
    If it has its `CodeSync` as `code`, what jobs write there follows a gang that moves.

    It may have `release(run_id)`, which gives up the hosts of a run whose supervisor is gone, and
    waits until nothing runs on them. It is called in place of `obtain`.

    It may have `detach()`, which ends its own threads and connections but keeps the hosts. It is
    called in place of `close` when the run is left to another supervisor.
    """

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        """Get the hosts, or raise `Refusal`. `notify` takes events, now and until `close`.

        It is called once, before all else. With `request.adopted`, its result is not used.
        """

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

    def close(self) -> None:
        """Give the hosts up, and interrupt `obtain` and `open`. It is called once, last."""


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
        """Run Python beside the supervisor."""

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


@runtime_checkable
class NameResolver(Protocol):
    """A store of strings under keys such as `a/b/c`. Any thread may use it.

    Entries belong to the resolver that put them. They last until it deletes them or closes, and
    expire soon after its process dies. Every method may raise `NameResolveError`.

    It may have `endpoints`, pairs of a host and a port, which `launch doctor` tries from each node.
    It may have `keep_for(seconds)`, after which its entries outlast its process by that long.
    It may have `begin(run_id)`, which is called before a new run's first job, but not on adoption.
    """

    def put(self, key: str, value: str) -> None:
        """Add or replace an entry."""

    def delete(self, key: str) -> None:
        """Remove an entry, if it is there."""

    def subtree(self, root: str) -> dict[str, str]:
        """The entries below `root`, by their whole keys. `a/b` holds `a/b/c`, but not `a/bc`."""

    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> dict[str, str]:
        """The subtree, as soon as it differs from `seen`; or `seen`, after `timeout` seconds.

        It sits out an outage of the store.
        """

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
