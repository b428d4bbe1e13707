"""What a launcher reports.

For each submitted job the order is `Started`, `Exited`, `Ended`, with its `Output` before `Ended`.
`Started` is missing if the program could not be run. `NodeLost` replaces all that is still due.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from gangrun.jobs import Host, Node


class Event:
    """Anything that a launcher reports."""

    __slots__ = ()


@attrs.frozen
class JobEvent(Event):
    """Something that happened to one start of a job."""

    job: str
    start_id: int = attrs.field(default=0, kw_only=True)
    """That of the submitted `Job`, which tells this start from earlier ones."""
    age: float = attrs.field(default=0.0, kw_only=True)
    """For how many seconds a broken stream has delayed it."""


@attrs.frozen
class Reserved(Event):
    """The answer to `Launcher.reserve`: the first port of each block. Answers keep their order."""

    job: str
    ports: Mapping[str, int]


@attrs.frozen
class Started(JobEvent):
    """The job's first process is running."""

    pid: int


@attrs.frozen
class Output(JobEvent):
    """The job has written to its standard output or error."""

    data: bytes


@attrs.frozen
class Probed(JobEvent):
    """Readiness passed or has a new reason to fail; later, liveness failed or passes again."""

    ok: bool
    detail: str = ""


@attrs.frozen
class PortTaken(JobEvent):
    """A process that is not the job's holds one of the job's ports."""

    port: int


@attrs.frozen
class Inspected(JobEvent):
    """The answer to `Launcher.dump`."""

    processes: Sequence[Mapping[str, Any]]
    """Each has a `pid`, a `name` and its `state` in /proc. A Python has `threads`, the main one
    first, each a list of file, line and function from the innermost on; and what its watcher says.
    """
    clock: float = 0.0
    """What to add to a time on its node, so that it can be compared with those on others."""


@attrs.frozen
class RankWaits(JobEvent):
    """A process has waited for its peers for some seconds, or has `waited` and now goes on."""

    process: Mapping[str, Any]


@attrs.frozen
class Stepped(JobEvent):
    """A rank took its first training step so many seconds ago, as its collectives show."""

    seconds: float


@attrs.frozen
class Imported(JobEvent):
    """A job that may get a standby has settled. The record is for `Launcher.stand_by`."""

    imports: Mapping[str, Any] = attrs.field(repr=False)


@attrs.frozen
class Warm(Event):
    """Whether a node has a standby ready for a job, and what keeps it from that or from more."""

    node: str
    job: str
    is_warm: bool
    why: str = ""
    is_final: bool = False
    """An import cannot be made ahead."""


@attrs.frozen
class Uncaught(JobEvent):
    """The answer to `Launcher.warn` if no process of the job catches the signal."""

    signum: int


@attrs.frozen
class Exited(JobEvent):
    """The job's first process is gone. `code` is negative for a signal."""

    code: int
    hint: str = ""
    """What the node knows about the reason."""


@attrs.frozen
class Ended(JobEvent):
    """All the job's descendants are gone, and all its output was reported."""

    was_killed: bool = False
    """One of them outlasted the grace, and got SIGKILL."""


@attrs.frozen
class NodeLost(Event):
    """The launcher has lost a node for good. Its jobs may still run for a while."""

    node: str
    reason: str
    stops_within: float | None = attrs.field(default=None, kw_only=True)
    """In how many seconds it begins to stop its jobs by itself. None is `cluster.node_timeout`."""
    replaced_within: float = attrs.field(default=0.0, kw_only=True)
    """If no spare can take its gangs, they wait for so many seconds for a node to join."""
    spends_budget: bool = attrs.field(default=False, kw_only=True)
    """Its jobs have brought that about, so that wait counts as a restart."""


@attrs.frozen
class NodeLeaving(NodeLost):
    """A node is being shut down. Its jobs' events still come, unless a plain `NodeLost` follows."""


@attrs.frozen
class NodeGone(NodeLost):
    """A node is lost, with proof that none of its jobs is left. It may follow `NodeLost`."""

    successor: Node | None = None
    """The same host with a new agent, if it is back."""


@attrs.frozen
class HostAdded(Event):
    """A transport has one more host for the run. A name that the run holds is passed over."""

    host: Host


@attrs.frozen
class NodesDenied(Event):
    """So many of the nodes that were requested will not come."""

    count: int
    reason: str


@attrs.frozen
class NodeJoined(Event):
    """The launcher holds one more node. It becomes a spare."""

    node: Node


@attrs.frozen
class NodeLeft(Event):
    """The answer to `Launcher.give_up`."""

    node: str
    why_held: str = ""
    """If it is empty, but the backend must keep it."""


@attrs.frozen
class NodeUnreachable(Event):
    """A node's stream has broken. Its jobs run on meanwhile."""

    node: str
    reason: str
    silent_for: float = 0.0


@attrs.frozen
class NodeReconnected(Event):
    """An unreachable node answers again, and all that happened there meanwhile was reported."""

    node: str


@attrs.frozen
class SavePoint(Event):
    """How many frames of each agent, by its mark, the events before this one stand for."""

    positions: Mapping[int, int]


@attrs.frozen
class Superseded(Event):
    """A newer supervisor has adopted the run."""


@attrs.frozen
class Suspended(Event):
    """The scheduler has suspended all jobs or, with False, resumed them."""

    is_suspended: bool


@attrs.frozen
class Call(Event):
    """A job sends the supervisor a request. `request` is None when it has disconnected."""

    caller: str
    request: Mapping[str, Any] | None
    reply: Callable[[Mapping[str, Any]], None]


@attrs.frozen
class Heartbeat(Event):
    """A job has called `gangrun.heartbeat`."""

    job: str


@attrs.frozen
class Notice(Event):
    """Something for the user to read, such as why the run still waits in a queue."""

    text: str


@attrs.frozen
class Waiting(Notice):
    """Why `acquire` may take long. `status` shows it too, and `--detach` waits no longer."""


@attrs.frozen
class Warned(Event):
    """The nodes will soon be taken away, and trainers should get this signal."""

    reason: str
    signum: int
    then: "Evicted | None" = None
    """What a failure amounts to from now on."""


@attrs.frozen
class Evicted(Event):
    """The scheduler is ending the run. This outranks any failure that it causes."""

    reason: str
    cancelled: bool = False
    """Somebody asked for it."""
    ahead: bool = False
    """The scheduler has not yet signalled any job, so one that has exited with 0 is done."""
    requeued: bool = False
    """The supervisor will be started again, in the same run directory."""


@attrs.frozen
class Usage(Event):
    """The answer to `Launcher.measure`: each job's cores since the last time, and its bytes."""

    node: str
    jobs: Mapping[str, Sequence[float]]
    devices: Mapping[str, Mapping[str, float]] = attrs.Factory(dict)
    """Any of `utilization` from 0 to 1, `memory` in bytes, `power` in W and `temperature` in °C."""
    load: Mapping[str, Mapping[str, float]] = attrs.Factory(dict)
    """For servers: any of `running_requests`, `waiting_requests` and `tokens_per_second`."""


@attrs.frozen
class Checked(Event):
    """The answer to `Launcher.check`. A node with no `problem` has passed."""

    node: str
    problem: str = ""
    lines: Sequence[str] = ()
    """The end of what a failed command printed."""
    notice: str = ""
