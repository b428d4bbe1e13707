"""A `Launcher` made of a `Transport` and one agent on each node."""

import contextlib
import os
import queue
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.errors import Refusal
from gangrun.events import Event
from gangrun.jobs import Holder, Host, Job, JobInfo, JobState, Node, Request
from gangrun.launcher import membership, sweeping
from gangrun.launcher.agents import Agents
from gangrun.launcher.link.connection import Connection
from gangrun.launcher.scripts import differences, to_compare
from gangrun.launcher.starts import Start
from gangrun.protocols import Adoption, Devices, Launcher, Transport, checked
from gangrun.threads import in_background, in_parallel
from gangrun.wording import listed

_EVENTS: Mapping[str, Callable[..., Event]] = {
    "output": events.Output,
    "started": events.Started,
    "probed": events.Probed,
    "port_taken": events.PortTaken,
    "inspected": events.Inspected,
    "waiting": events.RankWaits,
    "stepped": events.Stepped,
    "imported": events.Imported,
    "uncaught": events.Uncaught,
    "exited": events.Exited,
    "ended": events.Ended,
}
_CREDIT_BATCH = 1 << 16


class _Credit(NamedTuple):
    """Permission for a node to send more output. One follows each `Output` in the queue."""

    connection: Connection
    size: int


class AgentLauncher(Launcher):
    """Opens a stream to an agent on each host. Calls become frames, and frames become events."""

    can_dump = True

    def __init__(self, transport: Transport) -> None:
        self._transport = checked(transport, Transport, "a transport")
        self._agents: Agents | None = None
        self._events: queue.SimpleQueue[Event | _Credit | None] = queue.SimpleQueue()
        self._closed = self._paused = self._has_snapshot = False
        self._folder = os.getcwd()
        self._waits_since: float | None = None
        self._lock = threading.Lock()

    def acquire(self, request: Request) -> Sequence[Node]:
        return self._begin(request).acquire()

    def adoption(self, request: Request) -> Adoption:
        from gangrun.launcher.adoption import AgentAdoption

        return AgentAdoption(self._begin(request))

    def _begin(self, request: Request) -> Agents:
        with self._lock:
            if self._closed:
                raise Refusal("the run was stopped")
            if not self._agents:
                self._agents = Agents(self._transport, request, self._events.put, self._receive)
            self._has_snapshot = bool(request.snapshot)
            return self._agents

    def share(self, view: Mapping[str, str]) -> None:
        for connection in self._agents.live() if self._agents else ():
            if connection.is_kept:
                connection.share(view)

    def add_nodes(self, hosts: Sequence[str]) -> Sequence[Node]:
        assert self._agents
        return membership.add_named(self._agents, hosts)

    def request_nodes(self, count: int) -> None:
        assert self._agents
        membership.request(self._agents, count)

    def join(self, node: str) -> None:
        assert self._agents
        self._agents.join(node)

    def give_up(self, node: str, *, is_idle: bool) -> None:
        in_background(membership.give_up, self._agents, node, is_idle)

    def lease(self, wanted: Devices, among: Devices) -> dict[str, dict[str, Holder]]:
        assert self._agents
        self._agents.leasable |= {node: [*own] for node, own in among.items()}
        asked = {
            node: self._connections[node].ask(
                "lease", wanted=[*wanted.get(node, ())], among=[*own], since=self._waits_since
            )
            for node, own in among.items()
        }
        answers = {node: wait() or {"holders": {}} for node, wait in asked.items()}
        return {
            node: {device: Holder(*holder) for device, holder in answer["holders"].items()}
            for node, answer in answers.items()
        }

    def queue_for_devices(self, since: float | None) -> None:
        self._waits_since = since

    def check(
        self,
        node: str,
        devices: Sequence[str],
        in_use: Sequence[str],
        commands: Sequence[Sequence[str]],
        timeout: float,
    ) -> None:
        order = {"devices": devices, "in_use": in_use, "commands": commands, "timeout": timeout}
        self._connections[node].send("check", **order)

    def missing_files(self, files: Collection[str]) -> dict[str, frozenset[str]]:
        if silent := listed([c.host.name for c in self._with_copies if c.is_in_outage]):
            raise Refusal(f"{silent} needs the code, and cannot be reached; try again later")
        code = frozenset(file for file in files if "/" in file and file[0] not in "/~")
        gone = {file for file in code if not os.path.exists(os.path.join(self._folder, file))}
        asked = {name: c.ask("find", files=[*files], scripts=[]) for name, c in self._heard.items()}
        found = {name: frozenset((wait() or {}).get("missing", ())) for name, wait in asked.items()}
        copied = {n for n, c in self._connections.items() if c.host.has_code or self._has_snapshot}
        return {n: own - code | gone if n in copied else own for n, own in found.items()}

    def compare_scripts(self, scripts: Collection[str]) -> dict[str, dict[str, str]]:
        connections = self._heard
        asked = {n: to_compare(c.host, scripts, self._has_snapshot) for n, c in connections.items()}
        waits = {
            n: connections[n].ask("find", files=[], scripts=own) for n, own in asked.items() if own
        }
        return differences(asked, {n: got for n, wait in waits.items() if (got := wait())})

    def renew_code(self) -> Sequence[str]:
        hosts = [connection.host for connection in self._with_copies]
        return (hosts and self._transport.copy_code(hosts)) or ()

    def carry_outputs(self, old: str, new: str) -> str | None:
        assert self._agents
        if not (code := self._transport.code):
            return None
        is_heard = old in self._connections and self._agents.is_heard(self._connections[old])
        return code.carry_outputs(old, new, can_ask_old=is_heard)

    def fetch_outputs(self) -> None:
        if self._agents:
            self._agents.fetch_outputs()

    def read_logs(self, node: str, pattern: str) -> Callable[[], dict[str, str]]:
        wait = self._connections[node].ask("read_logs", pattern=pattern)
        return lambda: dict((wait() or {}).get("logs", {}))

    def capture(self, job: Job, timeout: float) -> Callable[[], list[str]]:
        order = {"argv": job.argv, "env": dict(job.env), "timeout": timeout}
        order["container"] = job.container and attrs.asdict(job.container)
        wait = self._connections[job.node].ask("capture", **order)
        return lambda: list((wait() or {}).get("lines", ()))

    def end_leftovers(self, run_id: str, marks: Mapping[str, int], grace: float) -> dict[str, str]:
        with contextlib.suppress(NotImplementedError):
            self._transport.release(run_id)
            return dict.fromkeys(marks, "")
        clean: dict[str, str] = {}

        def end(node: str) -> None:
            in_order = 2 * grace + sweeping.TIMEOUT  # Trainers go first, and then servers.
            result = sweeping.end(self._transport, Host(node), marks[node], grace, in_order)
            clean.update({node: result.text} if result.is_clean is not None else {})

        in_parallel(end, marks)
        return clean

    def reserve(self, job: str, node: str, blocks: Mapping[str, int]) -> None:
        self._connections[node].send("reserve", job=job, blocks=dict(blocks))

    def submit(self, job: Job) -> None:
        connection = self._connections[job.node]
        connection.send("submit", **connection.starts.add(job))
        assert self._agents
        self._agents.by_job[job.name] = connection
        if connection.closed_because:
            connection.starts.by_name[job.name].lose()

    def signal(self, job: str, signum: int) -> None:
        self._send("signal", job, signum=signum)

    def warn(self, job: str, signum: int) -> None:
        self._send("warn", job, signum=signum)

    def write(self, job: str, data: bytes) -> None:
        self._send("write", job, data=data.hex())

    def measure(self, node: str) -> None:
        if connection := self._connections.get(node):  # It may have yet to `join`.
            connection.send("measure")

    def dump(self, job: str) -> None:
        self._send("inspect", job)

    def stand_by(self, job: Job, imports: Mapping[str, Any], *, is_spare: bool) -> None:
        fields = attrs.asdict(job) | {"imports": imports, "is_spare": is_spare}
        self._connections[job.node].send("stand_by", job=fields.pop("name"), **fields)

    def stand_down(self, job: str, node: str) -> None:
        self._connections[node].send("stand_down", job=job)

    def stop(self, job: str, grace: float) -> None:
        self._send("stop", job, grace=grace)

    def find(self, job: str) -> JobInfo:
        found = self._latest(job)
        return found[1].info if found else JobInfo(job, JobState.NOT_FOUND)

    def events(self) -> Iterator[Event]:
        owed: Counter[Connection] = Counter()
        while (item := self._events.get()) is not None:
            if not isinstance(item, _Credit):
                yield item
                continue
            owed[item.connection] += item.size
            if not self._paused and owed[item.connection] >= _CREDIT_BATCH:
                item.connection.send("credit", size=owed.pop(item.connection))

    def pause_output(self, paused: bool) -> bool:
        self._paused = paused
        for connection in () if paused else list(self._connections.values()):
            self._events.put(_Credit(connection, 0))
        return True

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        with contextlib.ExitStack() as then:
            then.callback(self._events.put, None)
            then.callback(self._transport.close)
            if self._agents:
                self._agents.close()

    @property
    def _connections(self) -> Mapping[str, Connection]:
        return self._agents.by_node if self._agents else {}

    @property
    def _heard(self) -> Mapping[str, Connection]:
        return {name: own for name, own in self._connections.items() if not own.is_in_outage}

    @property
    def _with_copies(self) -> list[Connection]:
        return [c for c in self._connections.values() if c.host.has_code and not c.closed_because]

    def _latest(self, job: str) -> tuple[Connection, Start] | None:
        connection = self._agents.by_job.get(job) if self._agents else None
        return (connection, connection.starts.by_name[job]) if connection else None

    def _send(self, op: str, job: str, **fields: object) -> None:
        if found := self._latest(job):
            found[1].stopped |= op == "stop"
            found[0].send(op, job=job, **fields)

    def _receive(self, connection: Connection, message: wire.Message, payload: bytes) -> None:
        op = message.pop("op")
        event: Event
        if op == "reserved":
            event = events.Reserved(**message)
        elif op == "usage":
            event = events.Usage(connection.host.name, **message)
        elif op == "checked":
            event = events.Checked(connection.host.name, **message)
        elif op == "warm":
            event = events.Warm(connection.host.name, **message)
        elif op == "heartbeat":
            event = events.Heartbeat(str(message["job"]))
        elif op == "call":
            caller = message["caller"]
            event = events.Call(
                f"{connection.host.name}/{caller}",
                message["request"],
                lambda answer: connection.send("reply", caller=caller, answer=answer),
            )
        else:
            job = connection.starts.by_name[message["job"]]
            message |= {"data": payload} if op == "output" else {}
            if op == "inspected":
                message["clock"] += connection.end.clock_lead
            event = _EVENTS[op](**message, start_id=job.job.start_id)
            job.update(event)
        self._events.put(event)
        if payload:
            self._events.put(_Credit(connection, len(payload)))
