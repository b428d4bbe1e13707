"""The node's own addresses, read from the kernel: no packet leaves to learn them."""

from __future__ import annotations

import contextlib
import fcntl
import socket
import struct
from collections.abc import Iterator

_RTM_NEWADDR, _RTM_GETADDR, _DUMP_REQUEST = 20, 22, 0x301
_IFA_ADDRESS, _IFA_LOCAL = 1, 2
_SIOCGIFFLAGS, _IFF_RUNNING = 0x8913, 0x40
_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_SCOPE_LINK = 253
_HEADER = struct.Struct("IHHII")
_ADDRESS = struct.Struct("BBBBI")


def default_interfaces() -> list[str]:
    with contextlib.suppress(OSError), open("/proc/net/route") as routes:
        return [name for name, target, *_ in map(str.split, routes) if target == "00000000"]
    return []


def addresses() -> list[tuple[str, str]]:
    """Pairs of a running interface and its `address/prefix`, without link-local ones."""
    found = []
    with contextlib.suppress(OSError):
        names = {index: name for index, name in socket.if_nameindex() if _is_running(name)}
        for body in _dump():
            family, prefix, _, scope, index = _ADDRESS.unpack_from(body)
            attributes = dict(_attributes(body[_ADDRESS.size :]))
            if index in names and family in _FAMILIES and scope != _SCOPE_LINK:
                packed = attributes.get(_IFA_LOCAL) or attributes[_IFA_ADDRESS]
                found.append((names[index], f"{socket.inet_ntop(family, packed)}/{prefix}"))
    return found


def _is_running(interface: str) -> bool:
    with socket.socket(socket.AF_UNIX) as handle:
        answer = fcntl.ioctl(handle, _SIOCGIFFLAGS, struct.pack("40s", interface.encode()))
    return bool(struct.unpack_from("16xH", answer)[0] & _IFF_RUNNING)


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
