"""What the supervisor's state holds about each node."""

import attrs

from gangrun.jobs import Node
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.outcome import Failure


@attrs.define
class Silence:
    """A time in which a node's stream is broken, and its jobs are taken to be running."""

    reason: str
    heard_at: float
    alone_since: float
    """Since when other nodes have answered, so that the fault is not the supervisor's link."""
    announced: bool = False


@attrs.define
class NodeEntry:
    """One row of the node table. All that the supervisor knows about a node is here."""

    node: Node
    status: NodeStatus
    contested: tuple[str, ...] = ()
    """Devices that others use, and that new gangs get only if no others will do."""
    is_checking: bool = False
    silence: Silence | None = None
    reconnected_at: float = 0.0
    returns: int = 0
    """How often it has come back with a new agent."""
    replaced_within: float = 0.0
    spends_budget: bool = False
    """Once it is lost: for how long its gangs may wait for another node to join."""
    vacancy: Failure | None = None
    """Its loss, while they do so."""
    clear_at: float = 0.0
    """When the jobs that it had at its loss must have ended."""
    why_unfit: str = ""
    why_held: str = ""
    """Why its last drain has not given it up, if so."""

    @property
    def is_fit(self) -> bool:
        return self.status in (NodeStatus.HEALTHY, NodeStatus.SPARE, NodeStatus.SUSPECT)

    @property
    def is_held(self) -> bool:
        return self.status not in (NodeStatus.LOST, NodeStatus.LEFT)

    def move(self, status: NodeStatus) -> None:
        self.status = self.status.to(status)


@attrs.define
class Departure:
    """A node that is to be given up, once these jobs and their files have left it."""

    jobs: list[str]
    is_idle: bool = False
    """Nobody has asked for it: the run only has no work for the node."""
    is_ordered: bool = False
