"""The agent's end of the link: what it sends when, and when it gives up. It does no I/O."""

from __future__ import annotations

import math
from collections.abc import Callable

from .. import wire
from .protocol import WINDOW, Link, Phase, Write

Callback = Callable[[], object]
_QUIET_AFTER = 3.0


class AgentEnd:
    """Limits how much output is under way, and carries out each command once.

    Commands that follow from the supervisor's saved state have an `order`, since a new supervisor
    sends them again. Once it is `closed`, it takes no command, but still sends what jobs print.
    """

    def __init__(
        self,
        now: Callable[[], float],
        write: Write,
        on_message: Callable[[wire.Message], object],
        on_close: Callback,
    ) -> None:
        self._now, self._link, self._on_message, self._on_close = (
            now,
            Link(write),
            on_message,
            on_close,
        )
        self.on_quiet: Callback = lambda: None
        self.on_new_supervisor: Callback = lambda: None
        self.keep: wire.Message | None = None
        """The launcher's order to outlive the stream, with the `seconds` for which to do so."""
        self._credit = WINDOW
        self._waiting: list[Callback] = []
        self._order = self._supervisor = self._inherited = 0
        self._is_behind = self._is_leaving = False
        self._heard_at = self._echo = now()
        self._period, self._patience = 1.0, math.inf

    @property
    def closed(self) -> bool:
        return self._link.phase is Phase.CLOSED

    @property
    def is_quiet(self) -> bool:
        """No supervisor is heard, and the jobs run on without one."""
        is_silent = self._now() - self._heard_at > _QUIET_AFTER
        return bool(self.keep) and (self._link.phase is not Phase.OPEN or is_silent)

    @property
    def congested(self) -> bool:
        is_busy = self._credit <= 0 or self._is_behind
        return not self.closed and (self._link.spool.is_full or (is_busy and not self.is_quiet))

    @property
    def deadline(self) -> float:
        """When the jobs are ended. It counts from our last beat that the launcher has echoed.

        So the launcher, which knows when it last heard us, also knows when this has passed.
        """
        patience = self.keep["seconds"] if self.keep else self._patience
        return float(self._echo + patience + 2 * self._period)

    def begin(self, hello: wire.Message, scratch: str) -> None:
        self._link.spool.folder, self._supervisor = scratch, hello["supervisor"]
        self._period, self._patience = hello["period"], hello["patience"] or math.inf

    def beat(self) -> None:
        """It is to be called once in each period."""
        if self._now() > self.deadline:
            self.close()
        elif not self.closed:
            self._link.send({"op": "beat", "at": self._now(), "confirms": self._link.received})
            self._note_if_quiet()

    def send(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        self._link.send({"op": op, "at": self._now(), **fields}, payload)
        self._write_queued()

    def report_signal(self, name: str) -> None:
        self.send("signalled", name=name)
        self._is_leaving |= name == "SIGTERM"
        self._note_if_quiet()

    def when_clear(self, callback: Callback) -> None:
        self._waiting.append(callback)

    def receive(self, message: wire.Message) -> None:
        self._heard_at = self._now()
        self._link.receive(message)
        if message["op"] == "beat":
            self._echo = max(self._echo, message["echo"])
        elif message["op"] == "credit":
            self._credit = min(self._credit + message["size"], WINDOW)
        elif message["op"] == "keep":
            self.keep = message
        elif message["op"] == "goodbye":
            self.send("goodbye")
            self._on_message(message)
        elif (order := message.pop("order", None)) is None or order > self._order:
            self._order = order or self._order
            self._on_message(message)
        self._write_queued()
        if not self.congested:
            self._wake()

    def on_stream_end(self) -> None:
        if not self.keep:
            self.close()
        elif self._link.phase is Phase.OPEN:
            self._link.break_off()
            self._note_if_quiet()

    def obeys(self, supervisor: int | None) -> bool:
        return supervisor is None or supervisor >= self._supervisor

    def verdict(self, request: wire.Message) -> str:
        """Whether a new stream may be `attached`, or else why not."""
        if not self.obeys(request["supervisor"]):
            return "superseded"
        # The supervisor before has acted on more than it could save, since its disk had stalled.
        is_ahead = request["order"] < self._order or request["position"] < self._link.spool.first
        return "outdated" if is_ahead or not self.keep else "attached"

    def attach(self, request: wire.Message, write: Write) -> None:
        link, is_new = self._link, request["supervisor"] > self._supervisor
        if is_new:
            self._supervisor, self._inherited, link.received = (
                request["supervisor"],
                link.spool.end,
                0,
            )
        link.resume(write, request["position"])
        self._credit, self._is_behind = WINDOW, True
        where = {"position": link.received, "end": link.spool.end, "inherited": self._inherited}
        link.send(
            {
                "op": "hello",
                "version": wire.VERSION,
                "result": "attached",
                "at": self._now(),
                **where,
            }
        )
        if is_new:
            self.on_new_supervisor()
        self._write_queued()

    def close(self) -> None:
        if not self.closed:
            self._link.close()
            self._wake()
            self._on_close()

    def _write_queued(self) -> None:
        """What has piled up is sent only as fast as the launcher takes it."""
        while not (self._is_behind and self._credit <= 0):
            if not (frame := self._link.write_next()):
                self._is_behind &= self.is_quiet
                return
            self._credit -= wire.payload_size(frame)

    def _note_if_quiet(self) -> None:
        if self.is_quiet and self._is_leaving:  # Nobody else would give the jobs their grace.
            self.close()
        elif self.is_quiet:
            self._is_behind = True
            self._wake()
            self.on_quiet()

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for callback in waiting:
            callback()
