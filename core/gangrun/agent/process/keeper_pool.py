"""The keepers that an agent has forked."""

from __future__ import annotations

import contextlib
import os
import signal

from .. import procs, wire
from ..loop import Loop
from . import keeper

_BATCH = 16  # Each job that waits holds four more descriptors.


class KeeperPool:
    """Forks keepers, and ends the job of a keeper that is killed.

    It holds each keeper's channel open until nothing of that job is left. Its process must be a
    subreaper, so that a killed keeper's processes become its children.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._older = procs.descendants(os.getpid())
        self._channels: dict[int, int] = {}
        self._of_killed_keepers: list[int] = []
        self._due: list[tuple[keeper.JobSpec, keeper.Descriptors]] = []
        loop.on_signal(signal.SIGCHLD, self._reap)

    def fork(self, spec: keeper.JobSpec, fds: keeper.Descriptors) -> None:
        """Fork a keeper for a job, once the commands at hand are read. It takes over `fds`."""
        if not self._due:
            self._loop.later(0, self._fork_due)
        self._due.append((spec, fds))
        if len(self._due) == _BATCH:
            self._fork_due()

    def _fork_due(self) -> None:
        """Each page that we write between two forks is copied, so we do nothing else there."""
        due, self._due, table_size = self._due, [], procs.descriptor_table_size()
        for spec, fds in due:
            try:
                if not (pid := os.fork()):
                    keeper.run(spec, fds, table_size)
                self._channels[pid] = fds.channel
            except OSError as error:
                hint = f"it could not be started: {error.strerror}"
                os.write(fds.channel, wire.encode({"op": "exited", "code": 126, "hint": hint}))
                os.close(fds.channel)
            for fd in fds[1:]:
                os.close(fd)

    def _resume_stopped(self) -> None:
        """A stopped keeper would neither report its job's exit nor end it."""
        with contextlib.suppress(ChildProcessError):
            while stopped := os.waitid(os.P_ALL, 0, os.WSTOPPED | os.WNOHANG):
                if stopped.si_pid in self._channels:
                    os.kill(stopped.si_pid, signal.SIGCONT)

    def _reap(self) -> None:
        self._resume_stopped()
        for pid, code in procs.reap()[0].items():
            if pid in self._channels:
                (self._of_killed_keepers.append if code else os.close)(self._channels.pop(pid))
        if not self._of_killed_keepers:
            return
        if procs.signal_descendants(signal.SIGKILL, but=[*self._channels, *self._older]):
            self._loop.later(0.02, self._reap)
        else:
            while self._of_killed_keepers:
                os.close(self._of_killed_keepers.pop())
