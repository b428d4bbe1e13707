"""A short command that the agent runs for its own ends."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence

from .. import wire
from ..loop import Channel, Loop, read_some
from . import keeper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .keeper_pool import KeeperPool

_KEPT = 4096


class Command:
    """One short command. It runs under a keeper, as a job does, so that nothing of it is left.

    `on_end` gets what went wrong, if anything did, and its last lines.
    """

    def __init__(
        self,
        loop: Loop,
        keepers: KeeperPool,
        argv: Sequence[str],
        env: Mapping[str, str],
        timeout: float,
        on_end: Callable[[str, list[str]], None],
        container: wire.Message | None = None,
    ) -> None:
        self._loop, self._name, self._tail = loop, " ".join(argv), b""
        self._on_end: Callable[[str, list[str]], None] | None = on_end
        spec = keeper.JobSpec(argv, env, 0, False, False, "", (), (), container)
        channel, self._output, fds = keeper.open_descriptors(spec)
        self._channel = Channel(loop, channel, self._on_message, self._on_close)
        os.set_blocking(self._output, False)
        loop.on_readable(self._output, self._read)
        loop.later(timeout, lambda: self._finish(f"did not end within {timeout:g} s"))
        keepers.fork(spec, fds)

    def _read(self) -> None:
        data = read_some(self._output, 1 << 16)
        self._tail = (self._tail + (data or b""))[-_KEPT:]
        if data == b"":
            self._loop.forget(self._output)

    def _on_message(self, message: wire.Message) -> None:
        if message["op"] == "exited":
            self._finish(f"exited with code {message['code']}" if message["code"] else "")

    def _on_close(self) -> None:
        self._finish("was killed")
        self._loop.forget(self._output)
        os.close(self._output)

    def _finish(self, what: str) -> None:
        if on_end := self._on_end:
            self._on_end = None
            self._read()
            self._channel.send({"op": "stop", "grace": 0})
            lines = self._tail.decode(errors="replace").splitlines()
            on_end(what and f"`{self._name}` {what}", lines[-5:])
