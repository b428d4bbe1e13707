"""What jobs and devices use: sampled for `metrics.jsonl`, and measured afresh for a status."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence

import attrs

from gangrun.events import Usage
from gangrun.jobs import JobState
from gangrun.protocols import Launcher
from gangrun.runtime.recording.balance import Balance
from gangrun.status import JobStatus, RunStatus

_ANSWER_TIMEOUT = 0.1


class Meter:
    """Asks the nodes what their jobs and devices use."""

    def __init__(self, launcher: Launcher, write: Callable[[str], None], balance: Balance) -> None:
        self.balance = balance
        self._launcher, self._write = launcher, write
        self._latest: dict[str, Usage] = {}
        self._awaited: set[str] = set()
        self._sampled: dict[str, list[JobStatus]] = {}
        """The nodes whose next answer is a sample, each with its jobs."""
        self._arrived = threading.Condition()
        self._device_samples, self._busy = 0, 0.0

    @property
    def idle_share(self) -> float | None:
        """The share of its devices' time in which they ran no kernel, if that was measured."""
        return 1 - self._busy / self._device_samples if self._device_samples else None

    def sample(self, status: RunStatus) -> None:
        if any(usage.load for usage in list(self._latest.values())):
            self.balance.add(self.with_use(status).jobs)
        by_node: dict[str, list[JobStatus]] = {}
        for job in status.jobs:
            is_over = job.removed or job.state in (JobState.LOST, JobState.COMPLETED)
            if job.state.active or not is_over:
                by_node.setdefault(job.node, []).append(job)
        with self._arrived:
            self._sampled = dict(by_node)
        for node in by_node:
            self._launcher.measure(node)

    def take(self, usage: Usage) -> None:
        with self._arrived:
            self._latest[usage.node] = usage
            self._awaited.discard(usage.node)
            self._arrived.notify_all()
            jobs = self._sampled.pop(usage.node, None)
        if jobs and (usage.jobs or usage.devices):
            self._record(usage, jobs)

    def measured(self, status: RunStatus) -> RunStatus:
        """The status with each job's use. A slow node shows its previous figures."""
        with self._arrived:
            self._awaited = {job.node for job in status.jobs if job.state is JobState.RUNNING}
            for node in sorted(self._awaited):
                self._launcher.measure(node)
            self._arrived.wait_for(lambda: not self._awaited, _ANSWER_TIMEOUT)
        return self.with_use(status)

    def with_use(self, status: RunStatus) -> RunStatus:
        return attrs.evolve(status, jobs=list(map(self._with_use, status.jobs)))

    def _with_use(self, job: JobStatus) -> JobStatus:
        usage = self._latest.get(job.node)
        if not (usage and job.state.active and (used := usage.jobs.get(job.name))):
            return job
        devices = [usage.devices[device] for device in job.devices if device in usage.devices]
        busy, memory = (_each(devices, figure) for figure in ("utilization", "memory"))
        return attrs.evolve(
            job,
            cpu=used[0],
            memory=int(used[1]),
            device_utilization=sum(busy) / len(busy) if busy else None,
            device_memory=int(sum(memory)) if memory else None,
            **usage.load.get(job.name, {}),  # type: ignore[arg-type]
        )

    def _record(self, usage: Usage, jobs: Sequence[JobStatus]) -> None:
        roles: dict[str, dict[str, None]] = {}
        for job in jobs:
            for device in filter(usage.devices.__contains__, job.devices):
                roles.setdefault(device, {})[job.role] = None
        devices = {name: {**usage.devices[name], "roles": list(roles[name])} for name in roles}
        busy = _each([usage.devices[name] for name in roles], "utilization")
        self._device_samples, self._busy = self._device_samples + len(busy), self._busy + sum(busy)
        own = {name: {"cpu": used[0], "memory": used[1]} for name, used in usage.jobs.items()}
        own |= {name: own.get(name, {}) | dict(load) for name, load in usage.load.items()}
        line = {"time": round(time.time(), 3), "node": usage.node, "jobs": own, "devices": devices}
        self._write(json.dumps(line) + "\n")


def _each(devices: Sequence[Mapping[str, float]], figure: str) -> list[float]:
    return [device[figure] for device in devices if figure in device]
