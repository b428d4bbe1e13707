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
        os.write(1, wire.GREETING)
        # Moved out of the way, so that no job inherits the stream and no stray print corrupts it.
        self._channel = Channel(loop, os.dup(0), self._receive, self._closed)
        self._sender = Sender(loop, os.dup(1))
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)

    @property
    def closed(self) -> bool:
        return self._channel.closed

    @property
    def congested(self) -> bool:
        return self._credit <= 0 and not self.closed

    def send(self, op: str, payload: bytes = b"", /, **fields: object) -> None:
        self._credit -= len(payload)
        if not self.closed or len(self._sender.unsent) < _MOST_UNSENT:
            self._sender.send({"op": op, **fields}, payload)

    def flush(self) -> None:
        """Send what is left, unless nobody takes it."""
        deadline = self._loop.now() + _FLUSH_TIMEOUT
        self._loop.later(_FLUSH_TIMEOUT, lambda: None)
        self._loop.run_until(lambda: not self._sender.unsent or self._loop.now() >= deadline)

    def when_clear(self, callback: Callback) -> None:
        self._waiting.append(callback)

    def beat(self, period: float, limit: int | None) -> None:
        """Give signs of life, and hang up after `limit` beats with none from the launcher.

        With no limit, the launcher is our parent. A fork of it may hold the stream open after it.
        """
        self._silent_beats += 1
        if os.getppid() != self._parent if limit is None else self._silent_beats > limit:
            self.close()
        else:
            self.send("beat")
            self._loop.later(period, lambda: self.beat(period, limit))

    def close(self) -> None:
        self._channel.close()

    def _receive(self, message: wire.Message) -> None:
        self._silent_beats = 0
        if message["op"] == "credit":
            self._credit += message["size"]
            self._wake()
        elif message["op"] != "beat":
            self._on_message(message)

    def _closed(self) -> None:
        self._wake()
        self._on_close()

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, []
        for callback in waiting:
            callback()
