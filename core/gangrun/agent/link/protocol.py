"""The link between the launcher and an agent, as both ends see it. It does no I/O.

Each end numbers what it sends, and keeps that until the other confirms it. So a link can go on
over a new stream, with nothing lost or repeated.
"""

from __future__ import annotations

import enum
from collections.abc import Callable

from .. import wire
from .spool import Spool

Write = Callable[[bytes], object]

WINDOW = 1 << 19
"""Output that may be on its way at once, and so the most that a control message waits behind."""
FOR_NOW = frozenset({"hello", "beat", "credit", "measure", "goodbye", "sweep"})
"""The messages that are of no use later. They have no number, and are not sent again."""


class Phase(enum.Enum):
    """Whether a link has a stream, may get another, or is over."""

    OPEN = enum.auto()
    BROKEN = enum.auto()
    CLOSED = enum.auto()


TRANSITIONS = {
    Phase.OPEN: {Phase.OPEN, Phase.BROKEN, Phase.CLOSED},
    Phase.BROKEN: {Phase.OPEN, Phase.CLOSED},
    Phase.CLOSED: {Phase.CLOSED},
}


class Link:
    """One end's numbering. Once it is closed, it still writes last words, but keeps nothing."""

    def __init__(self, write: Write) -> None:
        self.phase, self.spool = Phase.OPEN, Spool()
        self.received = 0
        """How many numbered messages have come from the other end."""
        self._write: Write | None = write
        self._next = 0

    def send(self, message: wire.Message, payload: bytes = b"") -> None:
        """A numbered message only joins the queue, which `write_next` empties."""
        frame = wire.encode(message, payload)
        if message["op"] not in FOR_NOW and self.phase is not Phase.CLOSED:
            self.spool.append(frame)
        elif self._write and (message["op"] in FOR_NOW or self._next == self.spool.end):
            self._write(frame)

    def write_next(self) -> bytes | None:
        """Write the next frame of the queue, and return it. None if there is none, or no stream."""
        if not self._write or self._next == self.spool.end:
            return None
        frame, self._next = self.spool[self._next], self._next + 1
        self._write(frame)
        return frame

    def receive(self, message: wire.Message) -> None:
        self.received += message["op"] not in FOR_NOW
        if "confirms" in message:
            self.spool.drop_before(message.pop("confirms"))

    def break_off(self) -> None:
        self._move(Phase.BROKEN)
        self._write = None

    def resume(self, write: Write, position: int) -> None:
        """Go on over a new stream, from the first message that the other end lacks."""
        self._move(Phase.OPEN)
        self._write, self._next = write, position

    def close(self) -> None:
        self._move(Phase.CLOSED)

    def _move(self, phase: Phase) -> None:
        if phase not in TRANSITIONS[self.phase]:
            raise RuntimeError(f"a link cannot go from {self.phase.name} to {phase.name}")
        self.phase = phase
