"""Starting an agent on each host, and noticing when one is lost."""

import contextlib
import itertools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from gangrun import events
from gangrun.agent import wire
from gangrun.errors import Refusal, listed
from gangrun.jobs import Node, Request
from gangrun.launcher import addresses, leftovers
from gangrun.launcher.bundle import PYTHON_ARGS
from gangrun.launcher.connection import CLOSED, Connection, Handlers
from gangrun.protocols import Host, Transport
from gangrun.threads import in_background, in_parallel, start_thread

_SLOW_START = 10.0
_SCOPE = "GANGRUN_LEASE_SCOPE"
_OWN_SIGNAL_DELAY = 0.5
"""A signal to every process reaches the launcher too, and is then the reason for what follows."""


class Agents:
    """The connections of one run. It sends their beats, and asks the transport about silences."""

    _python_args: Sequence[str] = PYTHON_ARGS

    def __init__(
        self,
        transport: Transport,
        request: Request,
        emit: Callable[[events.Event], None],
        on_message: Callable[[Connection, wire.Message, bytes], None],
    ) -> None:
        self._transport, self._request, self._emit = transport, request, emit
        self._handlers = Handlers(on_message, self._on_lost, self._on_signal)
        self.by_node: dict[str, Connection] = {}
        self.by_job: dict[str, Connection] = {}
        """Where each job was last submitted."""
        self.leasable: dict[str, list[str]] = {}
        """Each node's devices, once the run has asked for a lease there."""
        self._all: list[Connection] = []
        self._starting: set[str] = set()
        self._silent: set[Connection] = set()
        self._period = min(1.0, request.node_timeout / 20)
        self._limit = self._beats_in(request.node_timeout)
        self._evicted = self._suspended = False
        self._explanation: events.Event | None = None
        self._threads: list[threading.Thread] = []
        self._closed, self._lock = threading.Event(), threading.RLock()

    def acquire(self) -> Sequence[Node]:
        hosts = self._transport.obtain(self._request, self._emit)
        if not hosts:
            raise Refusal("the backend has obtained no host; check its section of the run file")
        if twice := [name for name, uses in Counter(h.name for h in hosts).items() if uses > 1]:
            raise Refusal(f"the host {twice[0]} is named twice; remove one")
        facts: dict[str, wire.Message] = {}
        self._starting = {host.name for host in hosts}

        def start(host: Host) -> None:
            self.by_node[host.name], facts[host.name] = self._start_agent(host)
            self._starting.discard(host.name)

        self._threads.append(start_thread("watchdog", self._send_beats))
        in_parallel(start, hosts)
        for host in hosts:
            for note in facts[host.name]["notes"]:
                self._emit(events.Notice(f"{host.name}: {note}"))
        return addresses.nodes({host: facts[host.name] for host in hosts}, self._request.interface)

    def close(self) -> None:
        """Have the agents end their jobs, and wait for that."""
        with self._lock:
            self._closed.set()
        longest = max((connection.starts.time_to_stop() for connection in self._all), default=0)
        patience = 0 if self._suspended else longest

        def disconnect(connection: Connection) -> None:
            lost = connection.closed_because is not None and not self._evicted
            errors = connection.close(0 if connection in self._silent else patience)
            if lost and errors and connection.greeted:
                self._emit(events.Notice(f"last words from {connection.host.name}: {errors}"))

        in_parallel(disconnect, self._all)
        for thread in self._threads:
            thread.join(patience + leftovers.TIMEOUT)

    def _beats_in(self, seconds: float) -> int:
        """One beat more, since a silence may begin just before a beat is due."""
        return math.ceil(seconds / self._period) + 1

    def _connection(self, host: Host, mark: int) -> Connection:
        return Connection(host, mark, self._handlers)

    def _start_agent(self, host: Host) -> tuple[Connection, wire.Message]:
        request, connection = self._request, self._connection(host, leftovers.new_mark())
        connection.open(self._transport.open(host, self._python_args))
        with self._lock:
            self._all.append(connection)
        if self._closed.is_set():
            connection.close(0)
            raise Refusal("the run was stopped")
        facts = connection.greet(
            request.start_timeout,
            run_id=request.run_id,
            supervisor=request.supervisor,
            uses_devices=request.gpus_per_node != 0,
            scope={name: os.environ[name] for name in os.environ.keys() & {_SCOPE}},
            folder=None if host.has_code else request.snapshot,
            files=sorted(request.files),
            if_abandoned=host.if_abandoned,
            period=self._period,
            limit=None if host.local and not request.reconnect else self._limit,
        )
        return connection, facts | {"mark": connection.mark, "is_copy": bool(request.snapshot)}

    def _send_beats(self) -> None:
        notice_at, period = _SLOW_START, self._period
        # Beats are counted, not seconds, so that a launcher that was suspended blames no node.
        for beat in itertools.takewhile(lambda _: not self._closed.wait(period), itertools.count()):
            if beat * period >= notice_at and (slow := sorted(self._starting)):
                notice_at *= 4
                self._emit(events.Notice(f"no agent yet on {listed(slow)}"))
            for connection in [c for c in self._all if c.greeted and c.closed_because is None]:
                connection.send("beat")
                connection.silent_beats += 1
                self._judge_silence(connection)

    def _judge_silence(self, connection: Connection) -> None:
        if connection.silent_beats == self._limit + 1:
            reason = f"it was silent for {self._period * (self._limit - 1):.3g} s"
            # The transport may be slow to answer, and the other nodes need their beats.
            in_background(self._on_silence, connection, reason)

    def _on_silence(self, connection: Connection, reason: str) -> None:
        if isinstance(self._explain(connection), events.Notice):
            connection.silent_beats = 0
        elif connection.silent_beats:
            self._silent.add(connection)
            connection.report_lost(reason)

    def _on_signal(self, connection: Connection, name: str | None) -> None:
        if name == "SIGCONT":
            self._set_suspended(False)
        elif name == "SIGTSTP":  # Slurm sends this two seconds before SIGSTOP.
            self._set_suspended(
                self._suspended or isinstance(self._explain(connection), events.Notice)
            )
        elif not isinstance(self._explain(connection), events.Evicted) and name:
            self._closed.wait(_OWN_SIGNAL_DELAY)
            self._emit(events.NodeLeaving(connection.host.name, f"its agent got {name}"))

    def _set_suspended(self, is_suspended: bool) -> None:
        if is_suspended != self._suspended:
            self._suspended = is_suspended
            self._emit(events.Suspended(is_suspended))

    def _explain(self, connection: Connection) -> events.Event | None:
        explanation = self._transport.explain(connection.host)
        self._evicted |= isinstance(explanation, events.Evicted)
        if explanation and explanation != self._explanation:
            self._explanation = explanation
            self._emit(explanation)
        return explanation

    def _on_lost(self, connection: Connection, reason: str) -> None:
        for start in list(connection.starts.by_name.values()):
            start.lose()
        if reason == CLOSED and not self._evicted and connection.starts.unended():
            with contextlib.suppress(Refusal):
                self._threads.append(start_thread("sweep", self._sweep, connection))
        self._set_suspended(False)
        self._emit(events.NodeLost(connection.host.name, reason))

    def _sweep(self, lost: Connection) -> None:
        """Let the keepers end their jobs. If they were killed with the agent, do it for them."""
        deadline = time.monotonic() + lost.starts.time_to_stop()
        lost.close(deadline - time.monotonic())
        patience, grace = max(deadline - time.monotonic(), 0), lost.starts.longest_grace()
        if text := leftovers.end(self._transport, lost.host, lost.mark, grace, patience).text:
            self._emit(events.Notice(text))
