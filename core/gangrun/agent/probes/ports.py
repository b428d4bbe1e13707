"""Reserving ports so that no other run gets them, and finding who listens on one."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
from collections.abc import Iterable, Mapping

from .. import procs

_LISTEN = "0A"
_ENOUGH_PORTS = 4000


def candidates(ephemeral: range) -> list[range]:
    """Ports that the kernel will not hand to an outgoing connection, if there are such."""
    below, above = ephemeral.start, max(ephemeral.stop, 1024)
    for choice in (
        [range(10000, below)],  # Lower ones are the defaults of many servers.
        [range(1024, below), range(above, 65536)],
    ):
        if sum(map(len, choice)) >= _ENOUGH_PORTS:
            return [span for span in choice if span]
    return [range(1024, 65536)]


class Ports:
    """The ports that this agent has reserved for its jobs.

    A reservation is an abstract Unix socket that is named after the port. Like ports, those belong
    to a network namespace, are shared by all users, and are freed by the kernel.
    """

    def __init__(self) -> None:
        self._held: dict[str, dict[int, socket.socket]] = {}
        self._spans = candidates(_ephemeral_range())
        self._total = sum(map(len, self._spans))
        self._cursor = int.from_bytes(os.urandom(4), "big")

    def reserve(self, job: str, blocks: Mapping[str, int]) -> dict[str, int]:
        locks: dict[int, socket.socket] = {}
        first = {name: self._claim(size, locks) for name, size in blocks.items()}
        for lock in self._held.get(job, {}).values():
            lock.close()
        self._held[job] = locks
        return first

    def of(self, job: str) -> list[int]:
        return list(self._held.get(job, ()))

    def _claim(self, size: int, locks: dict[int, socket.socket]) -> int:
        for _ in range(self._total):
            self._cursor += 1
            block = self._block_at(self._cursor % self._total, size)
            claimed = _lock_all(block) if len(block) == size else None
            if claimed:
                locks.update(claimed)
                self._cursor += size - 1
                return block.start
        raise OSError(errno.EADDRINUSE, f"no {size} consecutive ports are free")

    def _block_at(self, offset: int, size: int) -> range:
        for span in self._spans:
            if offset < len(span):
                break
            offset -= len(span)
        return span[offset : offset + size]


def is_free(port: int, *, reuse: bool = True) -> bool:
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            with socket.socket(family) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, reuse)
                trial.bind(("", port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
    return True


def listeners() -> dict[int, set[str]]:
    """For each port, its listening sockets, as /proc/PID/fd names them."""
    found: dict[int, set[str]] = {}
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            next(rows)
            for fields in map(str.split, rows):
                if fields[3] != _LISTEN:
                    break  # Listeners come first, and the rest can be long.
                port = int(fields[1].rpartition(":")[2], 16)
                found.setdefault(port, set()).add(f"socket:[{fields[9]}]")
    return found


def taken(ports: Iterable[int], keeper: int) -> int | None:
    """One of `ports` on which a process outside the keeper's tree listens."""
    listening = listeners()
    suspects = {name: port for port in ports for name in listening.get(port, ())}
    # Look twice, since the job may fork, or close a socket, under our eyes.
    for _ in range(2):
        if not suspects:
            return None
        try:
            own = _open_files(keeper)
        except PermissionError:  # A setuid program: give it the benefit of the doubt.
            return None
        suspects = {name: port for name, port in suspects.items() if name not in own}
    still = listeners() if suspects else {}
    return next((port for name, port in suspects.items() if name in still.get(port, ())), None)


def _open_files(keeper: int) -> set[str]:
    files = set()
    for pid in procs.descendants(keeper):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(FileNotFoundError):
                    files.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return files


def _lock_all(block: range) -> dict[int, socket.socket] | None:
    locks = {}
    with contextlib.ExitStack() as undo:
        for port in block:
            lock = locks[port] = undo.enter_context(socket.socket(socket.AF_UNIX))
            try:
                lock.bind(f"\0gangrun-port-{port}")
            except OSError:
                return None
            if not is_free(port):
                return None
        undo.pop_all()
    return locks


def _ephemeral_range() -> range:
    try:
        with open("/proc/sys/net/ipv4/ip_local_port_range") as setting:
            low, high = map(int, setting.read().split())
    except OSError:
        low, high = 32768, 60999
    return range(low, high + 1)
