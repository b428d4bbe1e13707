"""The supervisor's inputs that do not come from a launcher, such as `Scale` and `Interrupt`.

A command that has an `id` is answered by a `Reply` to that id.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from gangrun.events import Event
from gangrun.jobs import Node
from gangrun.logscan.evidence import Evidence
from gangrun.spec.model import RoleSpec


class Acquired(NamedTuple):
    """The launcher has obtained the run's nodes."""

    nodes: Sequence[Node]


class Adopted(NamedTuple):
    """A new supervisor goes on from the saved state. No node has answered it yet."""


class Carried(NamedTuple):
    """The node `new` has what it can get of the files that jobs wrote on `old`."""

    old: str
    new: str


class Taken(NamedTuple):
    """By node, the devices that others use. It comes before each command that places jobs."""

    id: int
    forbidden: Mapping[str, Collection[str]]
    contested: Mapping[str, Collection[str]]
    """These are used only if no others will do."""


class Activity(NamedTuple):
    """The jobs that have printed or sent a heartbeat since the last `Activity`."""

    jobs: Mapping[str, Evidence]
    blocked: bool = False
    """Jobs are being held up, because their logs cannot be written."""


class Interrupt(NamedTuple):
    """Stop the run, on request or because of a signal. `hard` skips the grace."""

    reason: str = "it was asked to stop"
    signum: int | None = None
    hard: bool = False


class Admit(NamedTuple):
    """Offer a waiting server, which a trainer has brought up to date."""

    id: int
    role: str
    gang: int
    attempt: int


class AdmitByHand(NamedTuple):
    """Offer the waiting server of a job, or those of a role, whatever weights they have."""

    id: int
    name: str


class Scale(NamedTuple):
    """Give a service this many gangs."""

    id: int
    role: str
    gangs: int


class Join(NamedTuple):
    """Take up these nodes, which the launcher has added."""

    id: int
    nodes: Sequence[Node]


class Expect(NamedTuple):
    """So many more nodes are requested or, below 0, not after all."""

    id: int
    nodes: int
    is_invited: bool
    """They are to stay even if there is no work for them."""


class Drain(NamedTuple):
    """Begin to empty these nodes, and to give them up."""

    id: int
    nodes: Sequence[str]


class Add(NamedTuple):
    """Add a role to the run."""

    id: int
    role: str
    spec: RoleSpec
    owner: str | None = None
    """The job that asks, if one does. The role is removed when that has ended."""


class Nodes(NamedTuple):
    """Reply with the nodes on which roles can be added, each with its busy devices as `taken`."""

    id: int


class Remove(NamedTuple):
    """Stop a role. The reply comes once nothing of it is left."""

    id: int
    role: str
    last: Sequence[str] = ()
    """Jobs that are stopped only when the others have gone."""


class Restart(NamedTuple):
    """Start a role or a job again, or with no target what is held, or else everything."""

    id: int
    target: str | None
    overrides: Sequence[str]
    specs: Mapping[str, RoleSpec] = {}
    """The runtime makes these of the overrides, one for each role that is to restart."""


class Await(NamedTuple):
    """Reply with a role's addresses once it is up, its results once done, or its first failure."""

    id: int
    role: str
    until: Literal["up", "done", "failed"]


class AwaitNode(NamedTuple):
    """Reply once a node has passed its check or is refused, or once it has been given up."""

    id: int
    node: str
    until: Literal["joined", "left"]


class Explain(NamedTuple):
    """Reply with a `Why`: what the run waits for, and who is slow."""

    id: int


class Forget(NamedTuple):
    """Nobody waits any more for the reply to the command that has this id."""

    id: int


Placing = Scale | Add | Restart | Nodes | Drain
_Waiting = Await | AwaitNode | Explain | Forget
Command = Placing | Admit | AdmitByHand | Remove | Taken | Join | Expect | _Waiting
Input = Event | Command | Acquired | Adopted | Carried | Activity | Interrupt | None
"""What `Supervisor.handle` takes. None only lets time pass."""
