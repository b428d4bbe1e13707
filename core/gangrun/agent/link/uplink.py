"""The agent's end of the link, on real descriptors and a real clock."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence

from .. import wire
from ..loop import Callback, Channel, Loop, OnMessage, Sender
from .agent_end import AgentEnd

_MOST_UNSENT, _FLUSH_TIMEOUT, _SAVE_MARGIN = 16 << 20, 2.0, 3.0


class Uplink(AgentEnd):
    """Reads and writes the present stream, and takes new ones if the agent can outlive it."""

    def __init__(
        self, loop: Loop, on_message: OnMessage, on_close: Callback, hold: int | None
    ) -> None:
        """The process that the transport has started ends when `hold` is closed."""
        super().__init__(loop.now, self._write, on_message, on_close)
        self._loop, self._hold, self._parent = loop, hold, os.getppid()
        self._stop_listening: Callback = lambda: None
        self._channel: Channel | None = None
        os.write(1, wire.GREETING)
        # Moved out of the way, so that no job inherits the stream and no stray print corrupts it.
        self._use(os.dup(0), os.dup(1))
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)

    def begin(self, hello: wire.Message, scratch: str) -> None:
        super().begin(hello, scratch)
        if self._hold is not None:
            from . import handover

            self._stop_listening = handover.Listener(
                self._loop, hello["mark"], self._on_request
            ).close
        self._beat(watches_parent=not hello["patience"])

    def flush(self) -> None:
        """Send what is left, unless nobody takes it."""
        deadline = self._loop.now() + _FLUSH_TIMEOUT
        self._loop.later(_FLUSH_TIMEOUT, lambda: None)
        self._loop.run_until(lambda: not self._sender.unsent or self._loop.now() >= deadline)
        # The saved state holds secrets, and is of no use once its time is up.
        if self.keep and (path := self.keep["path"]):
            with contextlib.suppress(OSError):
                if time.time() - os.stat(path).st_mtime > self.keep["seconds"] - _SAVE_MARGIN:
                    os.unlink(path)

    def close(self) -> None:
        if not self.closed:
            self._stop_listening()
            self._stop_reading()
            super().close()

    def _use(self, input: int, output: int) -> None:
        self._channel = Channel(self._loop, input, self.receive, self._on_end_of_input)
        self._sender = Sender(self._loop, output)

    def _write(self, frame: bytes) -> None:
        if not self.closed or len(self._sender.unsent) < _MOST_UNSENT:
            self._sender.write(frame)

    def _beat(self, watches_parent: bool) -> None:
        """If the launcher is our parent, a fork of it may hold the stream open after it."""
        if watches_parent and os.getppid() != self._parent:
            self.close()
        self.beat()
        self._loop.later(self._period, lambda: self._beat(watches_parent))

    def _stop_reading(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _on_end_of_input(self) -> None:
        if self._channel:
            self._channel = None
            if self.keep:
                self._let_go()
            self.on_stream_end()

    def _let_go(self) -> None:
        if self._hold is not None:
            self._sender.close()
            os.close(self._hold)
        self._hold = None

    def _on_request(self, request: wire.Message, fds: Sequence[int]) -> None:
        from . import handover

        if request["op"] == "end":
            self.close() if self.obeys(request["supervisor"]) else os.write(
                fds[-1], handover.REFUSED
            )
        elif (verdict := self.verdict(request)) != "attached":
            handover.answer(fds[1], verdict)
        else:
            input, output, errors, hold = fds
            self._stop_reading()
            self._let_go()
            os.dup2(errors, 2)
            self._hold, fds = hold, [errors]
            self._use(input, output)
            self.attach(request, self._write)
        for fd in fds:
            os.close(fd)
