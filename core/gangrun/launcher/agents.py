"""Starting an agent on each host, and keeping in touch with it."""

import contextlib
import itertools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.agent.boot import RESUMABLE
from gangrun.bundle import PYTHON_ARGS
from gangrun.errors import Refusal
from gangrun.jobs import Host, Node, Request
from gangrun.launcher import addresses, scripts, sweeping
from gangrun.launcher.link.connection import Connection, Handlers
from gangrun.launcher.node_losses import NodeLosses
from gangrun.launcher.reconnecting import Reconnector
from gangrun.protocols import Transport
from gangrun.threads import in_background, in_parallel, start_thread
from gangrun.wording import listed, span

_SLOW_START = 10.0
_LONGEST_SILENCE = 10.0
"""After so many seconds a new stream is tried, since TCP retries ever more slowly."""
_SCOPE = "GANGRUN_LEASE_SCOPE"


class Agents:
    """The connections of one run. It opens and closes them, and sends their beats."""

    def __init__(
        self,
        transport: Transport,
        request: Request,
        emit: Callable[[events.Event], None],
        on_message: Callable[[Connection, wire.Message, bytes], None],
    ) -> None:
        self.transport, self.request, self.emit = transport, request, emit
        self.closed, self.lock = threading.Event(), threading.RLock()
        self.connections: list[Connection] = []
        self.losses = losses = NodeLosses(transport, emit, self.closed, self.connections)
        self.reconnector = Reconnector(
            transport, request, emit, losses, self.start_spare, self.closed, self.lock
        )
        self._handlers = Handlers(on_message, self._on_lost, losses.on_signal, self._on_contact)
        self.by_node: dict[str, Connection] = {}
        self.by_job: dict[str, Connection] = {}
        """Where each job was last submitted."""
        self.leasable: dict[str, list[str]] = {}
        """Each node's devices, once the run has asked for a lease there."""
        self.interfaces: dict[str, str | None] = {}
        self.addresses: set[str] = set()
        self.names: set[str] = set()
        """Those of the hosts that the run holds, or is adding."""
        self.idle: list[Host] = []
        """Hosts that were given up for lack of work, and can be had again with no scheduler."""
        self.joining: dict[str, Connection] = {}
        self._starting: set[str] = set()
        self._silent: set[Connection] = set()
        self._period = min(1.0, request.node_timeout / 20)
        self._longest_silence = min(request.node_timeout, _LONGEST_SILENCE)

    def obtain(self, request: Request) -> Sequence[Host]:
        return self.transport.obtain(request, self.on_transport_event)

    def acquire(self) -> Sequence[Node]:
        request = self.request
        if not (hosts := self.obtain(request)[: request.n_nodes]):
            raise Refusal("the backend has obtained no host; check its section of the run file")
        if twice := [name for name, uses in Counter(h.name for h in hosts).items() if uses > 1]:
            raise Refusal(f"the host {twice[0]} is named twice; remove one")
        facts: dict[str, wire.Message] = {host.name: {} for host in hosts}
        self._starting = set(facts)
        self.names |= self._starting

        def start(host: Host) -> None:
            try:
                self.by_node[host.name], facts[host.name] = self._start_agent(host)
            except Refusal:
                loss = None if self.closed.is_set() else self.transport.explain(host)
                if isinstance(loss, events.NodeLost):
                    what = f"{host.name} was lost before the run began: {loss.reason}"
                    raise Refusal(f"{what}; start it again") from None
                raise
            self._starting.discard(host.name)

        self.start_beats()
        try:
            in_parallel(start, hosts)
        except Refusal as refusal:
            if len(self.by_node) < (request.min_nodes or len(hosts)) or self.closed.is_set():
                raise
            self.emit(
                events.Notice(f"going on without {listed(sorted(self._starting))}: {refusal}")
            )
            in_parallel(self.forget, [host for host in hosts if host.name in self._starting])
            hosts, self._starting = [host for host in hosts if host.name in self.by_node], set()
            facts = {host.name: facts[host.name] for host in hosts}
        asked = {
            h.name: scripts.to_compare(h, request.scripts, bool(request.snapshot)) for h in hosts
        }
        for name, differs in scripts.differences(asked, facts).items():
            facts[name]["differs"] = differs
        for name, own in facts.items():
            for note in own["notes"]:
                self.emit(events.Notice(f"{name}: {note}"))
        nodes = addresses.nodes({host: facts[host.name] for host in hosts}, request.interface)
        self.interfaces |= {node.name: node.interface for node in nodes}
        self.addresses = {node.address for node in nodes}
        for node in nodes:
            self._keep(self.by_node[node.name], node)
        return nodes

    def start_beats(self) -> None:
        start_thread("watchdog", self._send_beats)

    def new_connection(self, host: Host, mark: int) -> Connection:
        is_adoptable = self.request.is_adoptable
        new = Connection(host, mark, self._handlers, self.lock, is_adoptable=is_adoptable)
        self.connections.append(new)
        return new

    def greeted(self) -> list[Connection]:
        return [connection for connection in self.connections if connection.greeted]

    def live(self) -> list[Connection]:
        return [connection for connection in self.greeted() if connection.closed_because is None]

    def is_heard(self, connection: Connection) -> bool:
        limit = self._beats_in(self._longest_silence)
        return connection.closed_because is None and connection.silent_beats < limit

    def join(self, node: str) -> None:
        """Send the node's commands to its new agent."""
        self.by_node = self.by_node | {node: self.joining.pop(node)}  # Others may be reading it.
        if reason := self.by_node[node].closed_because:  # The supervisor has passed that over.
            self.emit(events.NodeLost(node, reason))

    def adding(self, hosts: Sequence[Host]) -> contextlib.AbstractContextManager[None]:
        """Within it, these hosts get today's code. The others then get the same."""
        others = [c.host.name for c in self.live() if c.host.has_code and self.is_heard(c)]
        code = self.transport.code
        return code.adding([h.name for h in hosts], others) if code else contextlib.nullcontext()

    def forget(self, host: Host) -> tuple[bool, str]:
        """Hand back a host that has no agent. Returns if it can be had again, and why if held."""
        if self.transport.code:
            self.transport.code.forget(host.name)
        try:
            return host.can_leave and self.transport.give_up(host), ""
        except Refusal as refusal:
            return True, str(refusal)
        finally:
            self.names.discard(host.name)

    def fetch_outputs(self) -> None:
        """Fetch from each temporary host, for as long as its agent is heard. Raises `Refusal`."""

        def fetch(connection: Connection) -> None:
            done: Future[str] = Future()
            in_background(lambda: done.set_result(self.losses.fetch_outputs(connection)))
            while self.is_heard(connection) and not wait([done], 0.1).done:
                pass
            if problem := done.result() if done.done() else f"{connection.host.name} is silent":
                raise Refusal(problem)

        if temporary := [c for c in self.live() if c.host.is_temporary]:
            from concurrent.futures import Future, wait

            in_parallel(fetch, temporary)

    def close(self) -> None:
        """Have the agents end their jobs, and wait for that."""
        with self.lock:
            self.closed.set()
            heard = {c for c in self.live() if self.is_heard(c)}
        longest = max((c.starts.time_to_stop() for c in self.connections), default=0)
        timeout = 0 if self.losses.is_suspended else longest

        def disconnect(connection: Connection) -> None:
            if connection in heard:
                self.reconnector.dismiss(connection, timeout)
                return
            was_lost = connection.closed_because and connection.greeted and not connection.has_left
            errors = connection.close(0 if connection in self._silent else timeout)
            if was_lost and errors and not self.losses.is_taken_away(connection):
                self.emit(events.Notice(f"last words from {connection.host.name}: {errors}"))

        in_parallel(disconnect, self.connections)
        self.losses.await_sweeps(timeout + sweeping.TIMEOUT)

    def _beats_in(self, seconds: float) -> int:
        """One beat more, since a silence may begin just before a beat is due."""
        return math.ceil(seconds / self._period) + 1

    def _patience(self, connection: Connection) -> float:
        """For how long the agent goes on with no word from us."""
        return self.request.reconnect if connection.is_kept else self.request.node_timeout

    def _start_agent(self, host: Host) -> tuple[Connection, wire.Message]:
        request = self.request
        # On our own machine, a stream ends only with us.
        outlives = bool(request.reconnect) and (request.is_adoptable or not host.local)
        stream = self.transport.open(host, (*PYTHON_ARGS, RESUMABLE) if outlives else PYTHON_ARGS)
        connection = self.new_connection(host, sweeping.new_mark())
        connection.open(stream)
        if self.closed.is_set():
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
            watchers=request.watchers,
            if_abandoned=host.if_abandoned,
            period=self._period,
            patience=None if host.local and not outlives else request.node_timeout,
        )
        own = {
            "mark": connection.mark,
            "is_copy": bool(request.snapshot),
            "outlives_link": outlives,
        }
        return connection, facts | own

    def start_spare(self, host: Host) -> Node:
        """Start an agent in mid-run. Like any spare, it holds all the devices that are free."""
        new, facts = self._start_agent(host)
        with contextlib.ExitStack() as undo:
            undo.callback(new.close, 0)
            interface = self.interfaces.get(host.name, self.request.interface)
            asked = scripts.to_compare(host, self.request.scripts, bool(self.request.snapshot))
            differs = scripts.differences({host.name: asked}, {host.name: facts}).get(host.name, {})
            [node] = addresses.nodes(
                {host: facts | {"differs": differs}}, interface, self.addresses
            )
            devices = self.leasable.get(host.name, facts["devices"] if self.leasable else [])
            if not (answer := new.ask("lease", wanted=devices, among=devices)()):
                raise Refusal(f"{host.name} was lost again")
            undo.pop_all()
        self._keep(new, node)
        self.joining[host.name], self.interfaces[host.name] = new, node.interface
        taken = (device for device, (_, kind) in answer["holders"].items() if kind != "process")
        return attrs.evolve(node, taken=tuple(taken))

    def _keep(self, connection: Connection, node: Node) -> None:
        """The agents of a run that can be adopted are told this once its state is saved."""
        if node.outlives_link and not self.request.is_adoptable:
            connection.keep(self.request.reconnect)

    def on_transport_event(self, event: events.Event) -> None:
        if not isinstance(event, events.HostAdded):
            self.emit(event)
        elif event.host.name not in self.names:
            self.names.add(event.host.name)
            in_background(self._add, event.host)

    def _add(self, host: Host) -> None:
        """Try until the host has an agent, or is taken away, or would have counted as lost."""
        deadline = time.monotonic() + max(self.request.node_timeout, self.request.reconnect)
        for tries in itertools.count():
            try:
                with self.adding([host]):
                    node = self.start_spare(host)
                break
            except (Refusal, OSError) as error:
                if self.closed.wait(5 * self._period):
                    return
                is_late = time.monotonic() > deadline and host.can_leave
                if is_late or isinstance(self.transport.explain(host), events.NodeLost):
                    self.forget(host)
                    self.emit(events.NodesDenied(1, str(error)))
                    return
                if not tries:
                    self.emit(events.Notice(f"still trying to add a node: {error}"))
        self.emit(events.NodeJoined(node))

    def _send_beats(self) -> None:
        notice_at, period = _SLOW_START, self._period
        # Beats are counted, not seconds, so that a launcher that was suspended blames no node.
        for beat in itertools.takewhile(lambda _: not self.closed.wait(period), itertools.count()):
            if beat * period >= notice_at and (slow := sorted(self._starting)):
                notice_at *= 4
                self.emit(events.Notice(f"no agent yet on {listed(slow)}"))
            for connection in self.live():
                connection.send("beat")
                connection.silent_beats += 1
                self._judge_silence(connection)
                self.losses.release_if_leaving(connection)

    def _judge_silence(self, connection: Connection) -> None:
        silence, patience = connection.silent_beats, self._patience(connection)
        if silence == self._beats_in(patience) + 1:
            how = "unreachable" if connection.is_kept else "silent"
            # The transport may be slow to answer, and the other nodes need their beats.
            in_background(self._on_silence, connection, f"it was {how} for {span(patience)}")
        elif connection.is_kept and silence == self._beats_in(self._longest_silence):
            connection.break_off(f"it was silent for {span(self._longest_silence)}")

    def _on_silence(self, connection: Connection, reason: str) -> None:
        if isinstance(self.losses.explain(connection), events.Notice):
            connection.silent_beats = 0
        elif connection.silent_beats:
            self._silent.add(connection)
            connection.report_lost(reason)

    def _on_contact(self, connection: Connection, problem: str | None) -> None:
        name, silence = connection.host.name, connection.silent_beats * self._period
        if problem is None:
            self.emit(events.NodeReconnected(name))
        else:
            self.emit(events.NodeUnreachable(name, problem, silence))
            self.reconnector.begin(connection)

    def _on_lost(self, connection: Connection, reason: str) -> None:
        silence = (connection.silent_beats - 1) * self._period
        self.losses.on_lost(connection, reason, max(self._patience(connection) - silence, 0))
        if connection.is_kept:
            self.reconnector.begin(connection)
