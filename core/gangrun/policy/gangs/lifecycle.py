"""The phases of a gang, and the one table of the transitions between them."""

import enum


class Phase(enum.Enum):
    """Where a gang stands in its life."""

    RESERVING = enum.auto()
    """It waits for its ports. Every start, the first or a later one, begins here."""
    RESTING = enum.auto()
    """It has failed repeatedly, and waits for its back-off to end."""
    WAITING = enum.auto()
    """It waits for the roles that come before it."""
    STARTING = enum.auto()
    """Its jobs were submitted, but have not all started, or its probe has not passed."""
    UP = enum.auto()
    DRAINING = enum.auto()
    """It was scaled away, and finishes the requests that it has."""
    STOPPING = enum.auto()
    """It was told to stop, or waits for its turn to be told."""
    ENDED = enum.auto()
    """None of its processes is left."""

    __hash__ = object.__hash__  # Enum's own is slow, and every event looks phases up.

    def to(self, following: "Phase") -> "Phase":
        """Return `following`, or raise `RuntimeError` if the table has no such transition."""
        if following not in TRANSITIONS[self]:
            raise RuntimeError(f"a gang cannot go from {self.name} to {following.name}")
        return following


TRANSITIONS = {
    Phase.RESERVING: {Phase.RESERVING, Phase.RESTING, Phase.WAITING, Phase.ENDED},
    Phase.RESTING: {Phase.RESERVING, Phase.WAITING, Phase.ENDED},
    Phase.WAITING: {Phase.RESERVING, Phase.STARTING, Phase.ENDED},
    Phase.STARTING: {Phase.UP, Phase.DRAINING, Phase.STOPPING, Phase.ENDED},
    Phase.UP: {Phase.DRAINING, Phase.STOPPING, Phase.ENDED},
    Phase.DRAINING: {Phase.STOPPING, Phase.ENDED},
    Phase.STOPPING: {Phase.RESERVING, Phase.ENDED},
    Phase.ENDED: {Phase.RESERVING},
}
IDLE = (Phase.RESERVING, Phase.RESTING, Phase.WAITING)
LIVE = (Phase.STARTING, Phase.UP)
