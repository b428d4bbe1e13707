"""The socket on which a standby gets its orders, in the frames of `wire`, and answers them."""

from __future__ import annotations

import json
import socket
import struct
from collections.abc import Sequence
from typing import Any

_LENGTHS, _MOST_FILES = struct.Struct("!II"), 200


class Orders:
    """Both calls block, and raise `OSError` once the other end has gone."""

    def __init__(self, fd: int) -> None:
        self.socket = socket.socket(fileno=fd)
        self.socket.setblocking(True)

    def send(self, op: str, fds: Sequence[int] = (), **fields: object) -> None:
        head = json.dumps({"op": op, **fields}).encode()
        socket.send_fds(self.socket, [_LENGTHS.pack(len(head), 0)], fds)
        self.socket.sendall(head)

    def receive(self) -> dict[str, Any]:
        """Any descriptors that came with it are its `fds`."""
        lengths, fds, *_ = socket.recv_fds(self.socket, _LENGTHS.size, _MOST_FILES)
        if not lengths:
            raise ConnectionResetError
        size, head = _LENGTHS.unpack(lengths)[0], b""
        while len(head) < size and (more := self.socket.recv(size - len(head))):
            head += more
        return {**json.loads(head), "fds": fds}
