"""Handing a new stream to an agent that is already running.

The process that a transport starts only passes its standard streams to the agent, and then waits.
So the agent outlives it.
"""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Callable, Sequence

from .. import wire
from ..loop import Loop
from .peer import is_own_user

_TIMEOUT = 5.0
REFUSED = b"!"
OnRequest = Callable[[wire.Message, Sequence[int]], object]


def attach() -> None:
    """Pass our stream to the agent that the launcher asks for, or say that it is gone."""
    os.write(1, wire.GREETING)
    decoder = wire.Decoder()
    while data := os.read(0, 1 << 12):
        for request, _ in decoder.feed(data):
            if _ask(request, (0, 1, 2)) is None:
                answer(1, "gone", hostname=os.uname().nodename)
            return


def tell_to_end(mark: int, supervisor: int | None) -> bool:
    """Have an agent that waits for a supervisor end its jobs. False if a newer one has it."""
    return _ask({"op": "end", "mark": mark, "supervisor": supervisor}, ()) != REFUSED


def answer(fd: int, result: str, **fields: object) -> None:
    hello = {"op": "hello", "version": wire.VERSION, "result": result, **fields}
    with contextlib.suppress(OSError):
        os.write(fd, wire.encode(hello))


class Listener:
    """The socket on which an agent takes new streams, from its own user alone."""

    def __init__(self, loop: Loop, mark: int, on_request: OnRequest) -> None:
        """`on_request` owns the descriptors. The sender waits until the last of them is closed."""
        self._loop, self._on_request = loop, on_request
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(_address(mark))
        self._socket.listen()
        self._socket.setblocking(False)
        loop.on_readable(self._socket.fileno(), self._accept)

    def close(self) -> None:
        self._loop.forget(self._socket.fileno())
        self._socket.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._socket.accept()[0] as sender:
            if is_own_user(sender):
                sender.settimeout(_TIMEOUT)
                data, fds, *_ = socket.recv_fds(sender, 1 << 12, 3)
                for request, _ in wire.Decoder().feed(data):
                    self._on_request(request, [*fds, sender.detach()])


def _ask(request: wire.Message, fds: Sequence[int]) -> bytes | None:
    """Wait until the agent has let go of the request. None if there is no such agent."""
    with socket.socket(socket.AF_UNIX) as agent:
        agent.settimeout(None if fds else _TIMEOUT)  # A frozen agent is ended by its mark.
        if agent.connect_ex(_address(request["mark"])) or not is_own_user(agent):
            return None
        with contextlib.suppress(OSError):
            socket.send_fds(agent, [wire.encode(request)], fds)
            return agent.recv(1)
        return b""


def _address(mark: int) -> str:
    return f"\0gangrun-agent-{mark}"
