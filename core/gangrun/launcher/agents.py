"""Starting an agent on each host, and keeping in touch with it."""

import contextlib
import itertools
import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.errors import Refusal
from gangrun.jobs import Node, Request
from gangrun.launcher import addresses, leftovers, scripts
from gangrun.launcher.bundle import PYTHON_ARGS
from gangrun.launcher.connection import Connection, Handlers
from gangrun.launcher.node_losses import NodeLosses
from gangrun.protocols import Host, Transport
from gangrun.threads import in_background, in_parallel, start_thread
from gangrun.wording import listed

_SLOW_START = 10.0
_SCOPE = "GANGRUN_LEASE_SCOPE"


class Agents:
    """The connections of one run. It opens and closes them, and sends their beats."""

    _python_args: Sequence[str] = PYTHON_ARGS

    def __init__(
        self,
        transport: Transport,
        request: Request,
        emit: Callable[[events.Event], None],
        on_message: Callable[[Connection, wire.Message, bytes], None],
    ) -> None:
        self._transport, self._request, self._emit = transport, request, emit
        self._closed, self._lock = threading.Event(), threading.RLock()
        self._losses = NodeLosses(transport, emit, self._closed)
        self._handlers = Handlers(on_message, self._on_lost, self._losses.on_signal)
        self.by_node: dict[str, Connection] = {}
        self.by_job: dict[str, Connection] = {}
        """Where each job was last submitted."""
        self.leasable: dict[str, list[str]] = {}
        """Each node's devices, once the run has asked for a lease there."""
        self._all: list[Connection] = []
        self._names: set[str] = set()
        self._interfaces: dict[str, str | None] = {}
        self._joining: dict[str, Connection] = {}
        self._starting: set[str] = set()
        self._silent: set[Connection] = set()
        self._period = min(1.0, request.node_timeout / 20)
        self._limit = self._beats_in(request.node_timeout)

    def acquire(self) -> Sequence[Node]:
        hosts = self._transport.obtain(self._request, self._notify)
        if not hosts:
            raise Refusal("the backend has obtained no host; check its section of the run file")
        if twice := [name for name, uses in Counter(h.name for h in hosts).items() if uses > 1]:
            raise Refusal(f"the host {twice[0]} is named twice; remove one")
        facts: dict[str, wire.Message] = {}
        self._starting = {host.name for host in hosts}
        self._names |= self._starting

        def start(host: Host) -> None:
            try:
                self.by_node[host.name], facts[host.name] = self._start_agent(host)
            except Refusal:
                loss = None if self._closed.is_set() else self._transport.explain(host)
                if isinstance(loss, events.NodeLost):
                    what = f"{host.name} was lost before the run began: {loss.reason}"
                    raise Refusal(f"{what}; start it again") from None
                raise
            self._starting.discard(host.name)

        start_thread("watchdog", self._send_beats)
        in_parallel(start, hosts)
        for host in hosts:
            for note in facts[host.name]["notes"]:
                self._emit(events.Notice(f"{host.name}: {note}"))
        request, answers = self._request, {host.name: facts[host.name] for host in hosts}
        asked = {
            h.name: scripts.to_compare(h, request.scripts, bool(request.snapshot)) for h in hosts
        }
        for name, differs in scripts.differences(asked, answers).items():
            facts[name]["differs"] = differs
        nodes = addresses.nodes({host: facts[host.name] for host in hosts}, self._request.interface)
        self._interfaces |= {node.name: node.interface for node in nodes}
        return nodes

    def join(self, node: str) -> None:
        """Send the node's commands to the agent that `NodeJoined` or `NodeGone` has announced."""
        self.by_node = self.by_node | {node: self._joining.pop(node)}  # Others may be reading it.

    def is_heard(self, connection: Connection) -> bool:
        limit = min(self._limit, self._beats_in(_SLOW_START))
        return connection.closed_because is None and connection.silent_beats <= limit

    def fetch_outputs(self) -> None:
        """Fetch from each temporary host, for as long as its agent is heard. Raises `Refusal`."""

        def fetch(connection: Connection) -> None:
            done: Future[str] = Future()
            in_background(lambda: done.set_result(self._losses.fetch_outputs(connection)))
            while self.is_heard(connection) and not wait([done], 0.1).done:
                pass
            if problem := done.result() if done.done() else f"{connection.host.name} is silent":
                raise Refusal(problem)

        live = (c for c in self.by_node.values() if c.closed_because is None)
        if temporary := [connection for connection in live if connection.host.is_temporary]:
            from concurrent.futures import Future, wait

            in_parallel(fetch, temporary)

    def close(self) -> None:
        """Have the agents end their jobs, and wait for that."""
        with self._lock:
            self._closed.set()
        longest = max((connection.starts.time_to_stop() for connection in self._all), default=0)
        timeout = 0 if self._losses.is_suspended else longest

        def disconnect(connection: Connection) -> None:
            was_lost = connection.closed_because is not None and connection.greeted
            errors = connection.close(0 if connection in self._silent else timeout)
            if was_lost and errors and not self._losses.is_taken_away(connection):
                self._emit(events.Notice(f"last words from {connection.host.name}: {errors}"))

        in_parallel(disconnect, self._all)
        self._losses.await_sweeps(timeout + leftovers.TIMEOUT)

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
            copy_of=os.getcwd() if host.has_code or request.snapshot else None,
            import_path=scripts.import_path(),
            files=sorted(request.files),
            scripts=scripts.to_compare(host, request.scripts, bool(request.snapshot)),
            if_abandoned=host.if_abandoned,
            period=self._period,
            limit=None if host.local and not request.reconnect else self._limit,
        )
        return connection, facts | {"mark": connection.mark, "is_copy": bool(request.snapshot)}

    def _start_spare(self, host: Host) -> Node:
        """Start an agent in mid-run. Like any spare, it holds all the devices that are free."""
        new, facts = self._start_agent(host)
        with contextlib.ExitStack() as undo:
            undo.callback(new.close, 0)
            interface = self._interfaces.get(host.name, self._request.interface)
            [node] = addresses.nodes({host: facts}, interface)
            devices = self.leasable.get(host.name, facts["devices"] if self.leasable else [])
            if not (answer := new.ask("lease", wanted=devices, among=devices)()):
                raise Refusal(f"{host.name} was lost again")
            undo.pop_all()
        self._joining[host.name], self._interfaces[host.name] = new, node.interface
        taken = (device for device, (_, kind) in answer["holders"].items() if kind == "lease")
        return attrs.evolve(node, taken=tuple(taken))

    def _notify(self, event: events.Event) -> None:
        if not isinstance(event, events.HostAdded):
            self._emit(event)
        elif event.host.name not in self._names:
            self._names.add(event.host.name)
            in_background(self._add, event.host)

    def _add(self, host: Host) -> None:
        """Try until the host has an agent, or is taken away, or the run has ended."""
        for tries in itertools.count():
            try:
                node = self._start_spare(host)
                break
            except (Refusal, OSError) as error:
                if isinstance(self._transport.explain(host), events.NodeLost):
                    return
                if self._closed.wait(5 * self._period):
                    return
                if not tries:
                    self._emit(events.Notice(f"still trying to add a node: {error}"))
        connection = self._joining[host.name]
        self._emit(events.NodeJoined(node))
        if reason := connection.closed_because:  # The supervisor has passed that news over.
            self._emit(events.NodeLost(host.name, reason))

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
                self._losses.release_if_leaving(connection)

    def _judge_silence(self, connection: Connection) -> None:
        if connection.silent_beats == self._limit + 1:
            reason = f"it was silent for {self._period * (self._limit - 1):.3g} s"
            # The transport may be slow to answer, and the other nodes need their beats.
            in_background(self._on_silence, connection, reason)

    def _on_silence(self, connection: Connection, reason: str) -> None:
        if isinstance(self._losses.explain(connection), events.Notice):
            connection.silent_beats = 0
        elif connection.silent_beats:
            self._silent.add(connection)
            connection.report_lost(reason)

    def _on_lost(self, connection: Connection, reason: str) -> None:
        self._losses.on_lost(connection, reason)
