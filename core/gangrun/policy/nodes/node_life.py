"""What a node may be used for, and the one table of the transitions between those uses."""

import enum


class NodeStatus(enum.Enum):
    """Where a node stands in its life. In any of these it may be silent for a while."""

    HEALTHY = "healthy"
    """It is in use."""
    SPARE = "spare"
    """Its free devices are held back, to take over from another node."""
    SUSPECT = "suspect"
    """A gang left it after repeated failures. It serves as a spare if no other is left."""
    QUARANTINED = "quarantined"
    """It failed a check, or a process outlasted SIGKILL. Nothing new is placed there."""
    DRAINING = "draining"
    """It is being emptied, and will then be given up."""
    LOST = "lost"
    """Its agent is heard no more, or the scheduler is taking it away."""
    LEFT = "left"
    """The run has given it up. If it joins again, that is a new life."""

    def to(self, following: "NodeStatus") -> "NodeStatus":
        """Return `following`, or raise `RuntimeError` if the table has no such transition."""
        if following not in TRANSITIONS[self]:
            raise RuntimeError(f"a node cannot go from {self.name} to {following.name}")
        return following


_UNFIT = {NodeStatus.QUARANTINED, NodeStatus.DRAINING, NodeStatus.LOST}
TRANSITIONS = {
    NodeStatus.HEALTHY: {NodeStatus.SPARE, NodeStatus.SUSPECT, *_UNFIT},
    NodeStatus.SPARE: {NodeStatus.HEALTHY, NodeStatus.SUSPECT, *_UNFIT},
    NodeStatus.SUSPECT: {NodeStatus.HEALTHY, NodeStatus.SPARE, *_UNFIT},
    NodeStatus.QUARANTINED: {NodeStatus.DRAINING, NodeStatus.LOST},
    NodeStatus.DRAINING: {NodeStatus.HEALTHY, NodeStatus.LOST, NodeStatus.LEFT},
    NodeStatus.LOST: {NodeStatus.SPARE, NodeStatus.LEFT},
    NodeStatus.LEFT: set(),
}
