"""The node's own addresses, read from the kernel: no packet leaves to learn them."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Iterator

_RTM_NEWADDR, _RTM_GETADDR, _DUMP_REQUEST = 20, 22, 0x301
_IFA_ADDRESS, _IFA_LOCAL = 1, 2
_SCOPE_LINK = 253
_HEADER = struct.Struct("IHHII")
_ADDRESS = struct.Struct("BBBBI")


def addresses() -> list[tuple[str, str]]:
    """Pairs of an interface and its `address/prefix`, without link-local ones."""
    found = []
    with contextlib.suppress(OSError):
        names = dict(socket.if_nameindex())
        for body in _dump():
            family, prefix, _, scope, index = _ADDRESS.unpack_from(body)
            attributes = dict(_attributes(body[_ADDRESS.size :]))
            if family in (socket.AF_INET, socket.AF_INET6) and scope != _SCOPE_LINK:
                packed = attributes.get(_IFA_LOCAL) or attributes[_IFA_ADDRESS]
                found.append((names.get(index, ""), f"{socket.inet_ntop(family, packed)}/{prefix}"))
    return found


def _dump() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        size = _HEADER.size + _ADDRESS.size
        kernel.send(_HEADER.pack(size, _RTM_GETADDR, _DUMP_REQUEST, 1, 0) + bytes(_ADDRESS.size))
        while data := kernel.recv(1 << 16):
            while data:
                length, kind, *_ = _HEADER.unpack_from(data)
                if kind != _RTM_NEWADDR:
                    return
                yield data[_HEADER.size : length]
                data = data[_aligned(length) :]


def _attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        length, kind = struct.unpack_from("HH", data)
        yield kind, data[4:length]
        data = data[_aligned(length) :]


def _aligned(length: int) -> int:
    return (length + 3) & ~3
