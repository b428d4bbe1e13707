"""A `Launcher` made of a `Transport` and one agent on each node."""

import contextlib
import itertools
import math
import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.errors import Refusal, listed
from gangrun.events import Event
from gangrun.jobs import Holder, Job, JobInfo, JobState, Node, Request, exit_code
from gangrun.launcher import addresses, leftovers
from gangrun.launcher.bundle import PYTHON_ARGS
from gangrun.launcher.connection import CLOSED, Connection
from gangrun.protocols import Host, Transport
from gangrun.threads import in_background, in_parallel, start_thread

_Devices = Mapping[str, Collection[str]]

_EVENTS: Mapping[str, Callable[..., Event]] = {
    "output": events.Output,
    "started": events.Started,
    "probed": events.Probed,
    "port_taken": events.PortTaken,
    "stack": events.Stack,
    "uncaught": events.Uncaught,
    "exited": events.Exited,
    "ended": events.Ended,
}
_SLOW_START = 10.0
_SCOPE = "GANGRUN_LEASE_SCOPE"
_CREDIT_BATCH = 1 << 16
_KILL_TIMEOUT = 5.0
_OWN_SIGNAL_DELAY = 0.5
"""A signal to every process reaches the launcher too, and is then the reason for what follows."""


@attrs.define
class _Submitted:
    """One start of a job, and what is known about it."""

    info: JobInfo
    connection: Connection
    job: Job
    stopped: bool = False
    ended: bool = False

    def update(self, event: Event) -> None:
        match event:
            case events.Started(_, pid):
                now = time.time()
                self.info = attrs.evolve(self.info, state=JobState.RUNNING, pid=pid, start_time=now)
            case events.Exited(_, code):
                state = JobState.of_exit(failed=bool(code), stopped=self.stopped)
                self.info = attrs.evolve(self.info, state=state, exit_code=exit_code(code))
            case events.Ended():
                self.ended = True


class _Credit(NamedTuple):
    """It follows each `Output` in the queue: once that is dealt with, the node may send more."""

    connection: Connection
    size: int


class AgentLauncher:
    """Opens a stream to an agent on each host. Calls become frames, and frames become events."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._connections: dict[str, Connection] = {}
        self._silent: set[Connection] = set()
        self._jobs: dict[str, _Submitted] = {}
        self._starts: dict[tuple[str, str], _Submitted] = {}
        """By node too, since a job that cannot be killed keeps its name on its old node."""
        self._sent: dict[str, Mapping[str, str | None]] = {}
        self._events: queue.SimpleQueue[Event | _Credit | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._evicted = self._paused = self._suspended = False
        self._marks: dict[str, int] = {}
        self._folder, self._with_copy = os.getcwd(), set[str]()
        self._sweeps: list[threading.Thread | None] = []
        self._explanation: Event | None = None
        self._lock = threading.Lock()
        self._watchdog: threading.Thread | None = None

    def acquire(self, request: Request) -> Sequence[Node]:
        hosts = self._transport.obtain(request, self._events.put)
        if not hosts:
            raise Refusal("the backend has obtained no host; check its section of the run file")
        if twice := [name for name, uses in Counter(h.name for h in hosts).items() if uses > 1]:
            raise Refusal(f"the host {twice[0]} is named twice; remove one")
        self._with_copy = {host.name for host in hosts if host.has_code or request.snapshot}
        period = min(1.0, request.node_timeout / 20)
        # One beat more, since a silence may begin just before a beat is due.
        limit = math.ceil(request.node_timeout / period) + 1
        facts: dict[str, wire.Message] = {}

        def start_agent(host: Host) -> None:
            facts[host.name] = self._connect(host).greet(
                request.start_timeout,
                mark=self._marks.setdefault(host.name, leftovers.new_mark()),
                run_id=request.run_id,
                uses_devices=request.gpus_per_node != 0,
                scope={name: os.environ[name] for name in os.environ.keys() & {_SCOPE}},
                folder=None if host.has_code else request.snapshot,
                files=sorted(request.files),
                if_abandoned=host.if_abandoned,
                period=period,
                limit=None if host.local else limit,
            )

        self._watchdog = start_thread("watchdog", self._send_beats, period, limit, hosts, facts)
        in_parallel(start_agent, hosts)
        for host in hosts:
            facts[host.name] |= {"mark": self._marks[host.name], "is_copy": bool(request.snapshot)}
            for note in facts[host.name]["notes"]:
                self._events.put(events.Notice(f"{host.name}: {note}"))
        return addresses.nodes({host: facts[host.name] for host in hosts}, request.interface)

    def lease(self, wanted: _Devices, among: _Devices) -> dict[str, dict[str, Holder]]:
        """Hold just the `wanted` devices that are free, and say who uses any `among` the rest.

        All three are by node. This waits for the nodes' answers.
        """
        asked = {
            node: self._connections[node].ask("lease", wanted=[*wanted.get(node, ())], among=[*own])
            for node, own in among.items()
        }
        answers = {node: wait() or {"holders": {}} for node, wait in asked.items()}
        return {
            node: {device: Holder(*holder) for device, holder in answer["holders"].items()}
            for node, answer in answers.items()
        }

    def check(
        self,
        node: str,
        devices: Sequence[str],
        in_use: Sequence[str],
        commands: Sequence[Sequence[str]],
        timeout: float,
    ) -> None:
        """Report `Checked` once ended jobs' memory is free. Jobs still run on `in_use`."""
        order = {"devices": devices, "in_use": in_use, "commands": commands, "timeout": timeout}
        self._connections[node].send("check", **order)

    def missing_files(self, files: Collection[str]) -> dict[str, frozenset[str]]:
        """Those of the files that each node would lack after `renew_code`."""
        code = frozenset(file for file in files if "/" in file and file[0] not in "/~")
        gone = {file for file in code if not os.path.exists(os.path.join(self._folder, file))}
        asked = {name: c.ask("find", files=[*files]) for name, c in self._connections.items()}
        found = {name: frozenset((wait() or {}).get("missing", ())) for name, wait in asked.items()}
        return {n: own - code | gone if n in self._with_copy else own for n, own in found.items()}

    def renew_code(self) -> None:
        """Bring the transport's copies of the code up to date."""
        live = (c.host for c in self._connections.values() if c.closed_because is None)
        if hosts := [host for host in live if host.has_code]:
            self._transport.copy_code(hosts)  # type: ignore[attr-defined]

    def capture(self, job: Job, timeout: float) -> Callable[[], list[str]]:
        """Run a short command, with no events. The result waits for its last lines."""
        order = {"argv": job.argv, "env": dict(job.env), "timeout": timeout}
        wait = self._connections[job.node].ask("capture", **order)
        return lambda: list((wait() or {}).get("lines", ()))

    def end_leftovers(self, marks: Mapping[str, int], grace: float) -> list[str]:
        """In place of `acquire`: end an earlier run's processes, by its nodes' `mark`s."""
        said: list[str | None] = []

        def end(node: str) -> None:
            said.append(leftovers.end(self._transport, Host(node), marks[node], grace, grace))

        in_parallel(end, marks)
        return sorted(filter(None, said))

    def reserve(self, job: str, node: str, blocks: Mapping[str, int]) -> None:
        self._connections[node].send("reserve", job=job, blocks=dict(blocks))

    def submit(self, job: Job) -> None:
        connection = self._connections[job.node]
        with self._lock:
            state = JobState.PENDING if connection.closed_because is None else JobState.LOST
            info = JobInfo(job.name, state, job.node, submit_time=time.time())
            self._jobs[job.name] = _Submitted(info, connection, job)
            self._starts[job.node, job.name] = self._jobs[job.name]
            # A node's jobs differ in few variables, and those that list all servers are long.
            earlier, self._sent[job.node] = self._sent.get(job.node, {}), dict(job.env)
            order = attrs.asdict(attrs.evolve(job, env=wire.changes(earlier, job.env)))
            connection.send("submit", job=order.pop("name"), **order)

    def signal(self, job: str, signum: int) -> None:
        self._send("signal", job, signum=signum)

    def warn(self, job: str, signum: int) -> None:
        self._send("warn", job, signum=signum)

    def write(self, job: str, data: bytes) -> None:
        self._send("write", job, data=data.hex())

    def measure(self, node: str) -> None:
        self._connections[node].send("measure")

    def dump(self, job: str) -> None:
        self._send("dump", job)

    def stop(self, job: str, grace: float) -> None:
        self._send("stop", job, grace=grace)

    def find(self, job: str) -> JobInfo:
        submitted = self._jobs.get(job)
        return submitted.info if submitted else JobInfo(job, JobState.NOT_FOUND)

    def events(self) -> Iterator[Event]:
        owed: Counter[Connection] = Counter()
        while (item := self._events.get()) is not None:
            if not isinstance(item, _Credit):
                yield item
                continue
            owed[item.connection] += item.size
            if not self._paused and owed[item.connection] >= _CREDIT_BATCH:
                item.connection.send("credit", size=owed.pop(item.connection))

    def pause_output(self, paused: bool) -> None:
        """Have the nodes hold their jobs' output back, or send it again. Other events go on."""
        self._paused = paused
        for connection in () if paused else list(self._connections.values()):
            self._events.put(_Credit(connection, 0))

    def close(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            patience = 0 if self._suspended else _time_to_stop(self._jobs.values())

        def disconnect(connection: Connection) -> None:
            lost = connection.closed_because is not None and not self._evicted
            errors = connection.close(0 if connection in self._silent else patience)
            if lost and errors and connection.greeted:
                self._events.put(events.Notice(f"last words from {connection.host.name}: {errors}"))

        try:
            in_parallel(disconnect, self._connections.values())
            for sweep in filter(None, self._sweeps):
                sweep.join(patience + leftovers.TIMEOUT)
        finally:
            try:
                self._transport.close()
            finally:
                self._events.put(None)
        if self._watchdog:
            self._watchdog.join()

    def _send(self, op: str, job: str, **fields: object) -> None:
        if submitted := self._jobs.get(job):
            submitted.stopped |= op == "stop"
            submitted.connection.send(op, job=job, **fields)

    def _connect(self, host: Host) -> Connection:
        stream = self._transport.open(host, PYTHON_ARGS)
        connection = Connection(host, stream, self._receive, self._on_lost, self._on_signal)
        with self._lock:
            if not self._closed.is_set():
                self._connections[host.name] = connection
                return connection
        connection.close(0)
        raise Refusal("the run was stopped")

    def _send_beats(
        self, period: float, limit: int, hosts: Sequence[Host], greeted: Mapping[str, object]
    ) -> None:
        notice_at = _SLOW_START
        # Beats are counted, not seconds, so that a launcher that was suspended blames no node.
        for beat in itertools.takewhile(lambda _: not self._closed.wait(period), itertools.count()):
            if beat * period >= notice_at and len(greeted) < len(hosts):
                notice_at *= 4
                slow = [host.name for host in hosts if host.name not in greeted]
                self._events.put(events.Notice(f"no agent yet on {listed(slow)}"))
            for name in list(greeted):
                connection = self._connections[name]
                connection.send("beat")
                connection.silent_beats += 1
                if connection.silent_beats == limit + 1 and connection.closed_because is None:
                    reason = f"it was silent for {period * (limit - 1):.3g} s"
                    # The transport may be slow to answer, and the other nodes need their beats.
                    in_background(self._on_silence, connection, reason)

    def _on_silence(self, connection: Connection, reason: str) -> None:
        if isinstance(self._explain(connection), events.Notice):
            connection.silent_beats = 0
        elif connection.silent_beats:
            self._silent.add(connection)
            connection.report_lost(reason)

    def _receive(self, connection: Connection, message: wire.Message, payload: bytes) -> None:
        op = message.pop("op")
        event: Event
        if op == "reserved":
            event = events.Reserved(**message)
        elif op == "usage":
            event = events.Usage(connection.host.name, message["jobs"], message["devices"])
        elif op == "checked":
            event = events.Checked(connection.host.name, **message)
        elif op == "call":
            caller = message["caller"]
            event = events.Call(
                f"{connection.host.name}/{caller}",
                message["request"],
                lambda answer: connection.send("reply", caller=caller, answer=answer),
            )
        else:
            job = self._starts[connection.host.name, message["job"]]
            message |= {"data": payload} if op == "output" else {}
            event = _EVENTS[op](**message, start_id=job.job.start_id)
            job.update(event)
        self._events.put(event)
        if payload:
            self._events.put(_Credit(connection, len(payload)))

    def _on_signal(self, connection: Connection, name: str | None) -> None:
        if name == "SIGCONT":
            self._set_suspended(False)
        elif name == "SIGTSTP":  # Slurm sends this two seconds before SIGSTOP.
            self._set_suspended(
                self._suspended or isinstance(self._explain(connection), events.Notice)
            )
        elif not isinstance(self._explain(connection), events.Evicted) and name:
            self._closed.wait(_OWN_SIGNAL_DELAY)
            self._events.put(events.NodeLeaving(connection.host.name, f"its agent got {name}"))

    def _set_suspended(self, is_suspended: bool) -> None:
        if is_suspended != self._suspended:
            self._suspended = is_suspended
            self._events.put(events.Suspended(is_suspended))

    def _explain(self, connection: Connection) -> Event | None:
        explanation = self._transport.explain(connection.host)
        self._evicted |= isinstance(explanation, events.Evicted)
        if explanation and explanation != self._explanation:
            self._explanation = explanation
            self._events.put(explanation)
        return explanation

    def _on_lost(self, connection: Connection, reason: str) -> None:
        with self._lock:
            jobs = [job for job in self._jobs.values() if job.connection is connection]
            for job in (job for job in jobs if job.info.state.active):
                job.info = attrs.evolve(job.info, state=JobState.LOST)
        if reason == CLOSED and not self._evicted and not all(job.ended for job in jobs):
            with contextlib.suppress(Refusal):
                self._sweeps.append(start_thread("sweep", self._sweep, connection, jobs))
        self._set_suspended(False)
        self._events.put(events.NodeLost(connection.host.name, reason))

    def _sweep(self, lost: Connection, jobs: Sequence[_Submitted]) -> None:
        """Let the keepers end their jobs. If they were killed with the agent, do it for them."""
        deadline = time.monotonic() + _time_to_stop(jobs)
        lost.close(deadline - time.monotonic())
        mark, grace = self._marks[lost.host.name], max(job.job.grace for job in jobs)
        patience = max(deadline - time.monotonic(), 0)
        if text := leftovers.end(self._transport, lost.host, mark, grace, patience):
            self._events.put(events.Notice(text))


def _time_to_stop(submitted: Iterable[_Submitted]) -> float:
    """The longest that an agent takes to end these jobs by itself."""
    jobs = sorted((one.job for one in submitted if not one.ended), key=lambda job: job.grace)
    graces = {job.stop_order: job.grace for job in jobs}
    return max((job.stop_delay for job in jobs), default=0) + sum(graces.values()) + _KILL_TIMEOUT
