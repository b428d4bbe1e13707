"""A `Launcher` with no process behind it."""

import fnmatch
import itertools
import queue
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs

from gangrun import events
from gangrun.events import Event
from gangrun.jobs import Holder, Job, JobInfo, JobState, Node, Request
from gangrun.launcher.starts import Start
from gangrun.protocols import Devices, Launcher

_Exits = Mapping[str, Sequence[int | None]]


class FakeLauncher(Launcher):
    """A `Launcher` whose jobs start and pass their probes at once, and run until they are ended.

    `exits` has patterns of job names, each with the exit code of such a job's first start, its
    second, and so on. None lets that start run, and so does the end of the list.
    """

    def __init__(self, nodes: int = 1, gpus_per_node: int = 8, exits: _Exits | None = None) -> None:
        devices = tuple(map(str, range(gpus_per_node)))
        names = (f"node{number}" for number in range(nodes))
        self._model = Node(name="", address="", devices=devices, env={}, can_leave=True)
        self._nodes = list(map(self._node, names))
        self._exits = exits or {}
        self.jobs: dict[str, Job] = {}
        """The latest start of each job, with its command and its variables."""
        self.signals: list[tuple[str, int]] = []
        self._latest: dict[str, Start] = {}
        self._starts: Counter[str] = Counter()
        self._ports: Counter[str] = Counter()
        self._lost: set[str] = set()
        self._pids = itertools.count(1 << 22)  # No real process has such an id.
        self._events: queue.SimpleQueue[events.Event | None] = queue.SimpleQueue()
        self._lock = threading.RLock()

    def exit(self, job: str, code: int = 0, output: str = "") -> None:
        """Have a running job print `output` and end. A negative code is a signal."""
        with self._lock:
            if not self.find(job).state.active:
                raise LookupError(f"{job} is not running; wait for its role first")
            if output:
                self._report(job, events.Output, output.encode())
            self._end(job, code, stopped=False)

    def lose(self, node: str) -> None:
        if node not in (known.name for known in self._nodes):
            raise LookupError(f"there is no {node}; they are named node0, node1 and so on")
        with self._lock:
            self._lost.add(node)
            for start in (start for start in self._latest.values() if start.job.node == node):
                start.lose()
            self._events.put(events.NodeLost(node, "the test said so"))

    def acquire(self, request: Request) -> Sequence[Node]:
        return list(self._nodes)

    def add_nodes(self, hosts: Sequence[str]) -> Sequence[Node]:
        self._nodes += (added := list(map(self._node, hosts)))
        return added

    def request_nodes(self, count: int) -> None:
        first = len(self._nodes)
        for node in self.add_nodes([f"node{first + number}" for number in range(count)]):
            self._events.put(events.NodeJoined(node))

    def give_up(self, node: str, *, is_idle: bool) -> None:
        self._events.put(events.NodeLeft(node))

    def lease(self, wanted: Devices, among: Devices) -> dict[str, dict[str, Holder]]:
        return {}

    def reserve(self, job: str, node: str, blocks: Mapping[str, int]) -> None:
        with self._lock:
            ports = {}
            for name, size in blocks.items():
                ports[name] = 10_000 + self._ports[node]
                self._ports[node] += size
            if node not in self._lost:
                self._events.put(events.Reserved(job, ports))

    def submit(self, job: Job) -> None:
        with self._lock:
            name = job.name
            self.jobs[name], self._latest[name] = job, Start.of(job)
            if job.node in self._lost:
                self._latest[name].lose()
                return
            self._report(name, events.Started, next(self._pids))
            codes = next((c for p, c in self._exits.items() if fnmatch.fnmatchcase(name, p)), ())
            code = codes[self._starts[name]] if self._starts[name] < len(codes) else None
            self._starts[name] += 1
            if code is not None:
                self._end(name, code, stopped=False)
            elif job.ready:
                self._report(name, events.Probed, True)

    def signal(self, job: str, signum: int) -> None:
        self.signals.append((job, signum))

    def write(self, job: str, data: bytes) -> None:
        self._report(job, events.Output, data)

    def measure(self, node: str) -> None:
        self._events.put(events.Usage(node, {}))

    def stop(self, job: str, grace: float) -> None:
        with self._lock:
            if self.find(job).state.active:
                self._end(job, -(signal.SIGTERM if grace else signal.SIGKILL), stopped=True)

    def find(self, job: str) -> JobInfo:
        return self._latest[job].info if job in self._latest else JobInfo(job, JobState.NOT_FOUND)

    def events(self) -> Iterator[events.Event]:
        return iter(self._events.get, None)

    def close(self) -> None:
        for job in list(self._latest):
            self.stop(job, 0)
        self._events.put(None)

    def _node(self, name: str) -> Node:
        return attrs.evolve(self._model, name=name, address=f"{name}.invalid")

    def _end(self, job: str, code: int, *, stopped: bool) -> None:
        self._latest[job].stopped = stopped
        self._report(job, events.Exited, code)
        self._report(job, events.Ended)

    def _report(self, job: str, kind: Callable[..., Event], *fields: object) -> None:
        if start := self._latest.get(job):
            start.update(event := kind(job, *fields, start_id=start.job.start_id))
            self._events.put(event)
