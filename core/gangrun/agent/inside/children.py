"""Standbys for the children that a job starts with `multiprocessing`'s `spawn`, as servers do."""

from __future__ import annotations

import contextlib
import multiprocessing.spawn
import multiprocessing.util
import os
import resource
import signal
import socket
from collections.abc import Sequence
from typing import Any

from . import path_entry
from .inspector import leave_note
from .orders import Orders
from .surroundings import changes, own_sockets

_TRACKER, _PIPE = 254, 255
_RESERVED = range(3, _PIPE + 1)
"""A child must find the descriptors that it is passed under the numbers that its parent has."""
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
_ANSWER_TIMEOUT = 3.0
_UNLIKE = "it has another command, folder or output than its standby"
_Data = dict[str, Any]
_Child = tuple[int, Orders, dict[str, str]]


class Children:
    """In the parent's standby. Each child that the job spawns is the next of these, if it fits."""

    def __init__(self, env: dict[str, str], score: str) -> None:
        self._env, self._score, self._folder = env, score, os.getcwd()
        self._waiting: list[_Child | None] = []
        self._spawn, self._pid = multiprocessing.util.spawnv_passfds, os.getpid()
        self._command = multiprocessing.spawn.get_command_line(
            tracker_fd=_TRACKER, pipe_handle=_PIPE
        )
        self._output = os.fstat(1)

    def make(self, records: Sequence[_Data]) -> str:
        """Start those that are new. Returns what has kept one from some of its imports."""
        why, due = "", list(enumerate(records))[len(self._waiting) :]
        self._waiting += [None] * len(due)
        while due := [(place, record) for place, record in due if record["stages"]]:
            # They import side by side, since a large server has a dozen.
            started, due = [(*own, self._start(own[1])) for own in due], []
            for place, record, child in started:
                if (answer := child[1].receive())["why"]:
                    why = f"in a child, {answer['why']}"
                if answer["op"] == "ready":
                    self._waiting[place] = child
                else:
                    due.append((place, record | {"stages": record["stages"][: answer["stage"]]}))
                    _end(*child[:2])
        return why

    def offer(self) -> None:
        if any(self._waiting):
            multiprocessing.util.spawnv_passfds = self._take  # type: ignore[assignment]

    def _start(self, record: _Data) -> _Child:
        env = {k: v for k, v in {**self._env, **record["changes"]}.items() if v is not None}
        near, far = socket.socketpair()
        path = path_entry.added_to(env.get("PYTHONPATH", ""))
        with far:
            own = env | {"PYTHONPATH": path, "GANGRUN_WARM": "standby"}
            first = [(os.POSIX_SPAWN_DUP2, far.fileno(), 0)]
            pid = os.posix_spawn(self._command[0], self._command, own, file_actions=first)
        own_sockets.add(os.readlink(f"/proc/self/fd/{near.fileno()}"))
        orders = Orders(near.detach())
        orders.send("import", (), **record | {"score": self._score})
        return pid, orders, env

    def _take(self, path: bytes, argv: list[str], fds: Sequence[int]) -> int:
        is_ours = argv[-1] == self._command[-1] and os.getpid() == self._pid
        child = self._waiting.pop(0) if is_ours and self._waiting else None
        if not self._waiting:
            multiprocessing.util.spawnv_passfds = self._spawn
        if child:
            try:
                why = self._hand_over(*child, argv, fds) if self._fits(argv, fds) else _UNLIKE
            except OSError as error:
                why = f"its standby has failed: {error!r}"
            if not why:
                return child[0]
            _end(*child[:2])
            leave_note(path_entry.link, f"{child[0]}.cold", {"why": f"a child starts cold: {why}"})
        return int(self._spawn(path, argv, fds))

    def _fits(self, argv: list[str], fds: Sequence[int]) -> bool:
        is_same = argv[:-2] == self._command[:-2] and os.getcwd() == self._folder
        has_output = all(os.path.samestat(os.fstat(fd), self._output) for fd in (1, 2))
        return is_same and has_output and all(2 < fd < _TRACKER for fd in fds)

    def _hand_over(
        self, pid: int, orders: Orders, env: dict[str, str], argv: list[str], fds: Sequence[int]
    ) -> str:
        """Returns the reason, if it cannot be that child."""
        for kind in _LIMITS:
            resource.prlimit(pid, kind, resource.getrlimit(kind))
        for thread in os.listdir(f"/proc/{pid}/task"):
            os.sched_setaffinity(int(thread), os.sched_getaffinity(0))
        tracker, pipe = (int(word.partition("=")[2].strip(")")) for word in argv[-2].split(","))
        places = [{tracker: _TRACKER, pipe: _PIPE}.get(fd, fd) for fd in fds]
        changed = changes(env, dict(os.environ))
        orders.socket.settimeout(_ANSWER_TIMEOUT)
        orders.send("start", fds, changes=changed, places=places, link=path_entry.link)
        with orders.socket:
            return str(orders.receive().get("why", ""))


def reserve_descriptors() -> None:
    """In a child's standby, before it opens anything."""
    for fd in _RESERVED:
        os.dup2(2, fd, inheritable=False)


def put_in_place(fds: Sequence[int], places: Sequence[int]) -> None:
    os.closerange(_RESERVED.start, _RESERVED.stop)
    for fd, place in zip(fds, places):
        os.dup2(fd, place)
        os.close(fd)


def _end(pid: int, orders: Orders) -> None:
    orders.socket.close()
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
