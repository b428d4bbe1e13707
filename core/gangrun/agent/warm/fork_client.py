"""The agent's connection to a fork server, over which it has jobs forked."""

from __future__ import annotations

import collections
import marshal
import os
import socket
import sys
from collections.abc import Mapping, Sequence

from .. import wire
from ..loop import Loop
from ..process import keeper


class ForkClient:
    """Writes to a fork server's standard input: first our own source, then a `JobSpec` per job."""

    def __init__(self, loop: Loop, env: Mapping[str, str]) -> None:
        self._loop, self._env = loop, env
        self._socket, self.far_end = socket.socketpair()
        self._socket.setblocking(False)
        bundle = marshal.dumps(vars(sys.modules[__name__].__loader__)["modules"], wire.MARSHAL)
        self._due: collections.deque[tuple[bytes, Sequence[int]]]
        self._due = collections.deque([(bundle, ())])
        self._send()

    def fork(self, spec: keeper.JobSpec, fds: keeper.Descriptors) -> None:
        """Have the server fork a job. Only changed variables are sent, so that an import's stay."""
        env = wire.changes(self._env, spec.env)
        self._due.append((wire.encode(spec._replace(env=env)._asdict()), fds))
        self._send()

    def close(self) -> None:
        self._drop()
        self._loop.forget(self._socket.fileno())
        self._socket.close()

    def _send(self) -> None:
        try:
            while self._due:
                data, fds = self._due[0]
                rest = data[socket.send_fds(self._socket, [data], fds) :]
                self._drop(1)
                if rest:
                    self._due.appendleft((rest, ()))
        except BlockingIOError:
            pass
        except OSError:
            self._drop()
        self._loop.on_writable(self._socket.fileno(), self._send if self._due else None)

    def _drop(self, count: int | None = None) -> None:
        for _ in range(count or len(self._due)):
            for fd in self._due.popleft()[1]:
                os.close(fd)
