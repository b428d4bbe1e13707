"""The agent's side of one job: its keeper, its output and its readiness."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import signal
import time
from collections.abc import Callable

from .. import procs, wire
from ..link.agent_end import AgentEnd
from ..loop import Channel, Loop, read_some
from ..probes import ports
from .imports import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..probes.liveness import Liveness
    from ..probes.load import Load
    from ..probes.readiness import Readiness

_CHUNK = 1 << 16
_F_GETPIPE_SZ = 1032  # fcntl names it from Python 3.10 on.
_TERMINAL_READS = 32  # It holds 64 KB, and gives 4 KB at a time.
_GATHER_TIME = 0.002  # Any longer, and a script that only prints would fill its pipe and wait.
_LONG_PAUSE, _KEEPER_TIMEOUT = 0.1, 2.0
_BIND_FAILED = re.compile(rb"(?i)address already in use|EADDRINUSE")


class Job:
    """One running job. It relays the job's output, probes it, and reports its start and its end."""

    def __init__(
        self,
        loop: Loop,
        uplink: AgentEnd,
        message: wire.Message,
        channel: int,
        output: int,
        reserved: list[int],
        on_end: Callable[[str], None],
    ) -> None:
        self.name: str = message["job"]
        self.grace, self._terminal = message["grace"], message["terminal"]
        self.stop_order, self.stop_delay = message["stop_order"], message["stop_delay"]
        self._measured = time.monotonic(), 0.0
        self._loop, self._uplink, self._reserved = loop, uplink, reserved
        self._probe: wire.Message | None = message["ready"]
        self._readiness: Readiness | None = None
        self._live: wire.Message | None = message["live"]
        self._liveness: Liveness | None = None
        self._metrics: wire.Message | None = message["metrics"]
        self.load: Load | None = None
        self.news: dict[str, wire.Message] = {}
        """The last that each of its Python processes has said unasked."""
        self.imports = Record()
        self._oom_kills = procs.oom_kills()
        self._tail = b""
        self._paused_at = self._long_pause_ended = 0.0
        self._stopping = self._exited = self._ended = self._was_killed = False
        self.keeper, self._output, self._on_end = 0, output, on_end
        self.root = 0
        """The process that all of the job's descend from: its keeper, or its container's."""
        self._channel = Channel(loop, channel, self._on_message, self._end)
        os.set_blocking(self._output, False)
        self._resume()

    @property
    def is_starting(self) -> bool:
        return bool(self._readiness and self._readiness.pending)

    def stop(self, grace: float) -> None:
        self._stop_probing()
        self._channel.send({"op": "stop", "grace": grace})
        self._loop.later(grace + _KEEPER_TIMEOUT, self._kill_frozen_keeper)

    def renew(self, seconds: float) -> None:
        self._channel.send({"op": "renew", "seconds": seconds})

    def on_command(self, message: wire.Message) -> None:
        """Take the launcher's command. All but `stop` and `write` are for the keeper."""
        if message["op"] == "stop":
            self.stop(message["grace"])
        elif message["op"] != "write":
            self._channel.send(message)
        elif self._terminal:
            with contextlib.suppress(OSError):  # As on any terminal, input that backs up is lost.
                os.write(self._output, bytes.fromhex(message["data"]))

    def usage(self) -> tuple[float, int]:
        (then, spent_then), now = self._measured, time.monotonic()
        spent, memory = procs.usage(self.root) if self.root else (0, 0)
        self._measured = now, spent
        return round(max(spent - spent_then, 0) / max(now - then, 0.01), 2), memory

    def _end(self) -> None:
        """Report the job as ended, now that its keeper has closed the channel."""
        if not self._exited:
            self._exit(-signal.SIGKILL, "its keeper process was killed")
        self._drain()
        self._ended = True
        self._loop.forget(self._output)
        os.close(self._output)
        self._on_end(self.name)
        self._report("ended", was_killed=self._was_killed)

    def _kill_frozen_keeper(self) -> None:
        """SIGCONT does not free a keeper from a debugger, so its work is done for it."""
        if self.keeper and not self._ended and _is_frozen(self.keeper):
            procs.signal_descendants(signal.SIGKILL, of=self.keeper)
            procs.signal_if(self.keeper, _is_frozen, signal.SIGKILL)

    def _on_message(self, message: wire.Message) -> None:
        if message["op"] == "exited":
            oom_killed = message["code"] == -signal.SIGKILL and procs.oom_kills() > self._oom_kills
            hint = "likely by the kernel, for lack of memory" if oom_killed else message["hint"]
            self._exit(message["code"], hint)
        elif message["op"] == "killing":
            self._was_killed = True
        elif message["op"] == "uncaught":
            self._report("uncaught", signum=message["signum"])
        else:
            self.keeper = message["keeper"]
            self.root = message.get("root") or self.keeper
            self._started(message["pid"])

    def _started(self, pid: int) -> None:
        self._report("started", pid=pid)
        if self._probe and not self._stopping:
            from ..probes.readiness import Readiness

            self._readiness = Readiness(
                self._loop, self._probe, self._reserved, self.root, self._report_readiness
            )
            self._readiness.saw_output(self._tail)

    def _report_readiness(self, op: str, **fields: object) -> None:
        self._report(op, **fields)
        if self._metrics and self._probe and fields.get("ok"):
            from ..probes.load import Load

            self.load = Load(self._loop, self._probe, self._metrics)
        if self._live and fields.get("ok"):
            from ..probes.liveness import Liveness

            self._liveness = Liveness(self._loop, self._live, self._report, self._blocked_at)

    def _exit(self, code: int, hint: str) -> None:
        self._exited = True
        starting, stopped = self.is_starting, self._stopping
        self._stop_probing()
        self._drain()  # Its last words decide whether it is a cause or a consequence.
        bind_failed = code and _BIND_FAILED.search(self._tail)
        if not stopped and (starting or bind_failed):
            port = ports.taken(self._reserved, self.root)
            if port is None and starting and bind_failed:
                # Connections of its last attempt linger, and it does not set SO_REUSEADDR.
                port = next((p for p in self._reserved if not ports.is_free(p, reuse=False)), None)
            if port is not None:
                self._report("port_taken", port=port)
        self._report("exited", code=code, hint=hint)

    def _stop_probing(self) -> None:
        self._stopping, self.load = True, None
        if self._readiness:
            self._readiness.pending = False
        if self._liveness:
            self._liveness.active = False

    def _blocked_at(self) -> float:
        """When the job may last have been stuck in a write, because the launcher took no output."""
        now = time.monotonic()
        return now if now - (self._paused_at or now) > _LONG_PAUSE else self._long_pause_ended

    def _resume(self) -> None:
        self._long_pause_ended, self._paused_at = self._blocked_at(), 0.0
        if not self._ended:
            self._loop.on_readable(self._output, self._readable)

    def _readable(self) -> None:
        if self._uplink.congested and not (self._readiness and self._readiness.needs_output):
            self._paused_at = time.monotonic()
            self._loop.forget(self._output)
            self._uplink.when_clear(self._resume)
        elif 0 < self._relay(_CHUNK) < _CHUNK // 2 and not self._terminal:
            # A job that prints line by line would otherwise wake us, and the launcher, for each.
            self._loop.forget(self._output)
            self._loop.later(_GATHER_TIME, self._resume)

    def _drain(self) -> None:
        if not self._terminal:
            self._relay(fcntl.fcntl(self._output, _F_GETPIPE_SZ))
        for _ in range(_TERMINAL_READS * self._terminal):
            self._relay(_CHUNK)

    def _relay(self, size: int) -> int:
        data = read_some(self._output, size)
        if not data:
            if data is not None:
                self._loop.forget(self._output)
            return 0
        self._uplink.send("output", data, job=self.name)
        self._tail = (self._tail + data)[-_CHUNK:] if len(data) < _CHUNK else data
        if self._readiness:
            self._readiness.saw_output(data)
        return len(data)

    def _report(self, op: str, **fields: object) -> None:
        self._uplink.send(op, job=self.name, **fields)


def _is_frozen(pid: int) -> bool:
    return procs.state(pid) in ("t", "T")
