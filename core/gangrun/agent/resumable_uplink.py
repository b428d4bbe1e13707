"""The agent's end of a stream that may break, and be replaced by a new one."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence

from . import handover, wire
from .loop import Callback, Loop, OnMessage
from .spool import Spool
from .uplink import WINDOW, Uplink

_QUIET_AFTER = 3.0


class ResumableUplink(Uplink):
    """Keeps each frame until it is acknowledged, and carries out each command once.

    Commands have a `number`, which begins anew with each supervisor. Those that follow from the
    supervisor's saved state also have an `order`, which does not.
    """

    def __init__(self, loop: Loop, on_message: OnMessage, on_close: Callback, hold: int) -> None:
        super().__init__(loop, on_message, on_close)
        self._hold: int | None = hold
        self._spool = Spool()
        self._listener: handover.Listener | None = None
        self._next = self._number = self._order = self._supervisor = self._inherited = 0
        self._is_behind = self._is_leaving = False
        self._heard_at = loop.now()
        self._keep: wire.Message | None = None

    @property
    def is_quiet(self) -> bool:
        is_silent = self._loop.now() - self._heard_at > _QUIET_AFTER
        return bool(self._keep) and (self._channel.closed or is_silent)

    @property
    def congested(self) -> bool:
        is_busy = self._credit <= 0 or self._is_behind
        return not self.closed and (self._spool.is_full or (is_busy and not self.is_quiet))

    def begin(self, hello: wire.Message, scratch: str) -> None:
        self._spool.folder, self._supervisor = scratch, hello["supervisor"]
        self._listener = handover.Listener(self._loop, hello["mark"], self._on_request)
        super().begin(hello, scratch)

    def send(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        if not self.closed:
            self._spool.append(wire.encode({"op": op, "at": time.monotonic(), **fields}, payload))
            self._send_spooled()
        elif not self._is_behind:
            super().send(op, payload, at=time.monotonic(), **fields)

    def report_signal(self, name: str) -> None:
        super().report_signal(name)
        self._is_leaving |= name == "SIGTERM"
        self._note_if_quiet()

    def close(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
        super().close()

    def flush(self) -> None:
        super().flush()
        # The saved state holds secrets, and is of no use once its time is up.
        if keep := self._keep:
            with contextlib.suppress(OSError):
                if time.time() - os.stat(keep["path"]).st_mtime > keep["seconds"] - _QUIET_AFTER:
                    os.unlink(keep["path"])

    def _beat(self, period: float, limit: int | None) -> None:
        timeout = self._keep["seconds"] if self._keep else period * (limit or 0)
        if self._loop.now() - self._heard_at > timeout:
            self.close()
        elif not self.closed:
            self._sender.send({"op": "beat", "number": self._number})
            self._loop.later(period, lambda: self._beat(period, limit))
            self._note_if_quiet()

    def _receive(self, message: wire.Message) -> None:
        self._heard_at = self._loop.now()
        self._number = message.pop("number", self._number)
        if (order := message.pop("order", None)) is not None:
            if order <= self._order:
                return
            self._order = order
        if message["op"] == "keep":
            self._keep = message
        elif message["op"] == "acknowledge":
            self._spool.drop_before(message["position"])
            self._wake()
        else:
            super()._receive(message)
        if self._is_behind:
            self._send_spooled()

    def _send_spooled(self) -> None:
        """What has piled up is sent only as fast as the launcher takes it."""
        while self._next < self._spool.end:
            if self._channel.closed or (self._is_behind and self._credit <= 0):
                return
            frame = self._spool[self._next]
            self._next, self._credit = self._next + 1, self._credit - wire.payload_size(frame)
            self._sender.write(frame)
        if self._is_behind and not self.is_quiet:
            self._is_behind = False
            self._wake()

    def _note_if_quiet(self) -> None:
        if self.is_quiet and self._is_leaving:  # Nobody else would give the jobs their grace.
            self.close()
        elif self.is_quiet:
            self._is_behind = True
            self._wake()
            self.on_quiet()

    def _on_stream_end(self) -> None:
        if self.closed or not self._keep:
            self.close()
            return
        self._sender.close()
        if self._hold is not None:
            os.close(self._hold)
        self._hold = None
        self._note_if_quiet()

    def _on_request(self, request: wire.Message, fds: Sequence[int]) -> None:
        is_older = request["supervisor"] is not None and request["supervisor"] < self._supervisor
        if request["op"] == "end":
            os.write(fds[-1], handover.REFUSED) if is_older else self.close()
        elif is_older:
            handover.answer(fds[1], "superseded")
        elif not self._keep or self._is_ahead_of(request):
            handover.answer(fds[1], "outdated")
        else:
            self._attach(request, *fds)
            return
        for fd in fds:
            os.close(fd)

    def _is_ahead_of(self, request: wire.Message) -> bool:
        """The supervisor before acted on more than it could save, since its disk had stalled."""
        return bool(request["order"] < self._order or request["position"] < self._spool.first)

    def _attach(
        self, request: wire.Message, input: int, output: int, errors: int, hold: int
    ) -> None:
        self._channel.close()
        os.dup2(errors, 2)
        os.close(errors)
        is_new = request["supervisor"] > self._supervisor
        if is_new:
            self._supervisor, self._inherited = request["supervisor"], self._spool.end
            self._number = 0
        where = {"number": self._number, "end": self._spool.end, "inherited": self._inherited}
        handover.answer(output, "attached", now=time.monotonic(), **where)
        self._use(input, output)
        self._hold, self._next, self._credit = hold, request["position"], WINDOW
        if is_new:
            self.on_new_supervisor()
        self._send_spooled()
