"""The jobs' use of cores and memory, which is measured only when somebody asks."""

import threading
from collections.abc import Sequence

import attrs

from gangrun.events import Usage
from gangrun.jobs import JobState
from gangrun.protocols import Launcher
from gangrun.status import RunStatus

_ANSWER_TIMEOUT = 0.1


class Meter:
    """Asks the nodes what their jobs use, and adds that to a status."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._latest: dict[str, Sequence[float]] = {}
        self._awaited: set[str] = set()
        self._arrived = threading.Condition()

    def take(self, usage: Usage) -> None:
        with self._arrived:
            self._latest.update(usage.jobs)
            self._awaited.discard(usage.node)
            self._arrived.notify_all()

    def measured(self, status: RunStatus) -> RunStatus:
        """The status with each job's use. A slow node shows its previous figures."""
        with self._arrived:
            self._awaited = {job.node for job in status.jobs if job.state is JobState.RUNNING}
            for node in self._awaited:
                self._launcher.measure(node)
            self._arrived.wait_for(lambda: not self._awaited, _ANSWER_TIMEOUT)
        figures = (self._latest.get(job.name) if job.state.active else None for job in status.jobs)
        jobs = [
            attrs.evolve(job, cpu=used[0], memory=int(used[1])) if used else job
            for job, used in zip(status.jobs, figures, strict=True)
        ]
        return attrs.evolve(status, jobs=jobs)
