"""The agent's end of the socket on which jobs send heartbeats and discovery requests.

It is an abstract Unix socket, so that no file is ever left behind. Such sockets have no mode, so
each side checks the other's user instead.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import socket
import struct

from . import wire
from .loop import Channel, Loop
from .uplink import Uplink

_CREDENTIALS = struct.Struct("iII")


def is_own_user(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(credentials)[1] == os.geteuid())


class JobSocket:
    """Relays each job's requests to the launcher, and the answers back."""

    def __init__(self, loop: Loop, uplink: Uplink) -> None:
        self.name = f"gangrun-{os.urandom(8).hex()}"
        self._loop, self._uplink = loop, uplink
        self._callers: dict[int, Channel] = {}
        self._numbers = itertools.count()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.name)
        self._listener.listen(1024)
        self._listener.setblocking(False)
        loop.on_readable(self._listener.fileno(), self._accept)

    def reply(self, caller: int, answer: wire.Message) -> None:
        if caller in self._callers:
            self._callers[caller].send(answer)

    def close(self) -> None:
        self._loop.forget(self._listener.fileno())
        self._listener.close()
        for channel in list(self._callers.values()):
            channel.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
            if is_own_user(connection):
                self._connect(next(self._numbers), connection.detach())

    def _connect(self, caller: int, fd: int) -> None:
        def relay(request: wire.Message | None) -> None:
            self._uplink.send("call", caller=caller, request=request)

        def hung_up() -> None:
            del self._callers[caller]
            relay(None)

        self._callers[caller] = Channel(self._loop, fd, relay, hung_up)
