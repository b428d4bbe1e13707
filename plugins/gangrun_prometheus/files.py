"""A run's `.prom` file for node_exporter, and its `.json` file of targets for `file_sd`."""

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from gangrun import RunStatus

_Samples = Iterable[tuple[Mapping[str, str], float]]
_OF_JOBS = {
    "attempt": ("attempt", "How often the job has been started again."),
    "cpu": ("cpu_cores", "Cores that the job uses."),
    "memory": ("memory_bytes", "Resident memory of the job's processes."),
    "device_utilization": ("device_busy_ratio", "Share of the time that its devices are busy."),
    "device_memory": ("device_memory_bytes", "Memory in use on its devices."),
}


def update(stem: str, labels: Mapping[str, str], status: RunStatus) -> None:
    if not status.state.active:
        for path in (f"{stem}.prom", f"{stem}.json"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        return
    (registry := CollectorRegistry()).register(_Run(labels, status))
    _replace(f"{stem}.prom", generate_latest(registry))
    _replace(f"{stem}.json", json.dumps(list(_targets(labels, status))).encode())


def _targets(labels: Mapping[str, str], status: RunStatus) -> Iterator[object]:
    """An `instance` is the job, since its address changes."""
    for job in (job for job in status.jobs if job.ready and job.metrics_path):
        own = {"instance": f"{labels['run']}/{job.name}", "__metrics_path__": job.metrics_path}
        own |= {"role": job.role, "index": job.name.partition("/")[2], "node": job.node}
        yield {"targets": [job.address], "labels": {**labels, **own}}


def _replace(path: str, data: bytes) -> None:
    with open(f"{path}.draft", "wb") as file:
        os.fchmod(file.fileno(), 0o644)  # Its readers run as another user.
        file.write(data)
    os.replace(file.name, path)


class _Run(Collector):
    def __init__(self, labels: Mapping[str, str], status: RunStatus) -> None:
        self._labels, self._status = labels, status

    def collect(self) -> Iterator[Metric]:
        status, jobs = self._status, [job for job in self._status.jobs if not job.removed]
        yield self._gauge(
            "updated_timestamp_seconds", "When this was written.", [({}, time.time())]
        )
        # They are no counters, since a stall that is noticed late is taken out of `training`.
        seconds = (({"part": part}, value) for part, value in status.goodput.items())
        yield self._gauge("goodput_seconds", "The run's time, by what it went to.", seconds)
        seconds = (({"part": part}, 3600 * value) for part, value in status.device_hours.items())
        yield self._gauge("device_seconds", "Its devices' time, by what it went to.", seconds)
        nodes = (({"status": kind}, n) for kind, n in Counter(status.nodes.values()).items())
        yield self._gauge("nodes", "Nodes by status.", nodes)
        yield self._gauge(
            "unreachable_nodes", "Nodes out of contact.", [({}, len(status.unreachable))]
        )
        states = Counter((j.role, "ready" if j.ready else j.state.name.lower()) for j in jobs)
        counts = (({"role": role, "state": state}, n) for (role, state), n in states.items())
        yield self._gauge("jobs", "Jobs by role and state.", counts)
        for field, (name, about) in _OF_JOBS.items():
            yield self._gauge(
                f"job_{name}",
                about,
                (
                    ({"role": job.role, "index": job.name.partition("/")[2]}, value)
                    for job in jobs
                    if (value := getattr(job, field)) is not None
                ),
            )

    def _gauge(self, name: str, about: str, samples: _Samples) -> Metric:
        metric = Metric(f"gangrun_{name}", about, "gauge")
        for labels, value in samples:
            metric.add_sample(metric.name, {**self._labels, **labels}, value)
        return metric
