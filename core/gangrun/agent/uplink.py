"""The agent's end of the stream to the launcher."""

from __future__ import annotations

import os

from . import wire
from .loop import Callback, Channel, Loop, OnMessage, Sender

WINDOW = 1 << 19
"""Output that may be on its way at once, and so the most that a control message waits behind."""
_MOST_UNSENT, _FLUSH_TIMEOUT = 16 << 20, 2.0


class Uplink:
    """Exchanges frames and beats with the launcher, and limits how much output is under way.

    Once it is `closed`, it takes no more commands. It still sends what jobs print in their grace.
    """

    def __init__(self, loop: Loop, on_message: OnMessage, on_close: Callback) -> None:
        self._loop, self._on_message, self._on_close = loop, on_message, on_close
        self._credit = WINDOW
        self._waiting: list[Callback] = []
        self._silent_beats = 0
        self._parent = os.getppid()
        self.closed = False
        self.on_quiet: Callback = lambda: None
        self.on_new_supervisor: Callback = lambda: None
        os.write(1, wire.GREETING)
        # Moved out of the way, so that no job inherits the stream and no stray print corrupts it.
        self._use(os.dup(0), os.dup(1))
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)

    @property
    def is_quiet(self) -> bool:
        """No supervisor is heard, and the jobs run on without one."""
        return False

    @property
    def congested(self) -> bool:
        return self._credit <= 0 and not self.closed

    def begin(self, hello: wire.Message, scratch: str) -> None:
        self._beat(hello["period"], hello["limit"])

    def send(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        self._credit -= len(payload)
        if not self.closed or len(self._sender.unsent) < _MOST_UNSENT:
            self._sender.send({"op": op, **fields}, payload)

    def report_signal(self, name: str) -> None:
        self.send("signalled", name=name)

    def flush(self) -> None:
        """Send what is left, unless nobody takes it."""
        deadline = self._loop.now() + _FLUSH_TIMEOUT
        self._loop.later(_FLUSH_TIMEOUT, lambda: None)
        self._loop.run_until(lambda: not self._sender.unsent or self._loop.now() >= deadline)

    def when_clear(self, callback: Callback) -> None:
        self._waiting.append(callback)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._channel.close()
            self._wake()
            self._on_close()

    def _use(self, input: int, output: int) -> None:
        self._channel = Channel(self._loop, input, self._receive, self._on_stream_end)
        self._sender = Sender(self._loop, output)

    def _beat(self, period: float, limit: int | None) -> None:
        """Give signs of life, and hang up after `limit` beats with none from the launcher.

        With no limit, the launcher is our parent. A fork of it may hold the stream open after it.
        """
        self._silent_beats += 1
        if os.getppid() != self._parent if limit is None else self._silent_beats > limit:
            self.close()
        else:
            self.send("beat")
            self._loop.later(period, lambda: self._beat(period, limit))

    def _receive(self, message: wire.Message) -> None:
        self._silent_beats = 0
        if message["op"] == "credit":
            self._credit = min(self._credit + message["size"], WINDOW)
            self._wake()
        elif message["op"] != "beat":
            self._on_message(message)

    def _on_stream_end(self) -> None:
        self.close()

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for callback in waiting:
            callback()
