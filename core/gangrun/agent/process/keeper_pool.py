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
        self._in_containers: dict[int, keeper.JobSpec] = {}
        self._of_killed_keepers: list[int] = []
        self._removals = 0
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
                    keeper.run(spec, fds, table_size, spec.container and _for_container())
                self._channels[pid] = fds.channel
                if spec.container:
                    self._in_containers[pid] = spec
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

    def _remove_container(self, spec: keeper.JobSpec, channel: int) -> None:
        """It ends by itself. Its runtime's helpers are killed only once they have removed it."""
        from .command import Command
        from .container import TIME_TO_ANSWER, removal

        def on_end(*_: object) -> None:
            self._removals -= 1
            self._of_killed_keepers.append(channel)
            self._reap()

        self._removals += 1
        Command(self._loop, self, removal(spec), dict(os.environ), TIME_TO_ANSWER, on_end)

    def _reap(self) -> None:
        self._resume_stopped()
        for pid, code in procs.reap()[0].items():
            if (spec := self._in_containers.pop(pid, None)) and code:
                self._remove_container(spec, self._channels.pop(pid))
            elif pid in self._channels:
                (self._of_killed_keepers.append if code else os.close)(self._channels.pop(pid))
        if self._removals or not self._of_killed_keepers:
            return
        if procs.signal_descendants(signal.SIGKILL, but=[*self._channels, *self._older]):
            self._loop.later(0.02, self._reap)
        else:
            while self._of_killed_keepers:
                os.close(self._of_killed_keepers.pop())


def _for_container() -> type[keeper.Keeper]:
    from .container import ContainerKeeper

    return ContainerKeeper
