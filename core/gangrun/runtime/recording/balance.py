"""Whether a trainer mostly waits for its servers, or they for it."""

from collections.abc import Collection, Sequence

from gangrun.status import JobStatus
from gangrun.wording import listed

_FEWEST_SAMPLES, _IDLE = 6, 0.1


class Balance:
    """Counts the samples in which only one side had work."""

    def __init__(self, trainers: Collection[str]) -> None:
        self._trainers, self._servers = trainers, set[str]()
        self._samples = self._servers_idle = self._trainer_idle = self._running = self._waiting = 0
        self._has_stepped = False

    def note_step(self) -> None:
        """The samples from before the run's first step are of the trainer's start."""
        if not self._has_stepped:
            self._samples = self._servers_idle = self._trainer_idle = 0
            self._running, self._waiting, self._has_stepped = 0, 0, True

    def add(self, jobs: Sequence[JobStatus]) -> None:
        servers = [job for job in jobs if job.running_requests is not None]
        ranks = [job for job in jobs if job.role in self._trainers]
        if not (servers and ranks and all(job.ready and job.cpu is not None for job in ranks)):
            return
        self._servers.update(job.role for job in servers)
        running = sum(job.running_requests or 0 for job in servers)
        waiting = sum(job.waiting_requests or 0 for job in servers)
        # One idle rank is enough, since those that wait for it in a collective look busy.
        is_idle = any(_use(job) < _IDLE for job in ranks)
        self._samples += 1
        # Short requests may come and go between two samples.
        has_work = running or waiting or any(job.tokens_per_second for job in servers)
        self._servers_idle += not (has_work or is_idle)
        if is_idle and has_work:
            self._trainer_idle += 1
            self._running, self._waiting = self._running + running, self._waiting + waiting

    def verdict(self) -> str:
        if self._samples < _FEWEST_SAMPLES:
            return ""
        trainer, servers = listed(sorted(self._trainers)), listed(sorted(self._servers))
        if 2 * (idle := self._trainer_idle) > self._samples:
            return (
                f"{trainer} has waited for {servers} {idle / self._samples:.0%} of the time, with"
                f" {self._running / idle:.0f} requests running and {self._waiting / idle:.0f}"
                " queued on average"
            )
        if 2 * self._servers_idle > self._samples:
            share = self._servers_idle / self._samples
            return f"{servers} has waited for {trainer} {share:.0%} of the time, with no request"
        return ""


def _use(job: JobStatus) -> float:
    return job.cpu or 0 if job.device_utilization is None else job.device_utilization
