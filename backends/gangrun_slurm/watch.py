"""Polling a Slurm job: why it waits, when its time runs out, and why it is ending."""

import threading
import time
from collections.abc import Callable

import attrs

from gangrun import JobState
from gangrun.events import Event, Evicted, Notice, Warned
from gangrun_slurm import commands
from gangrun_slurm.commands import JobId, Report

_FIRST_POLL, _SLOWEST_POLL = 0.5, 60.0
_FRESH = 1.0
_MARGIN = 5.0
_AT_THE_LIMIT, _PREEMPTED = "is at its time limit", "was preempted"
# Slurm answers with a SIGTERM to every process of the job, and that includes this scontrol.
_REQUEUE = 'trap "" TERM; exec scontrol "$@"'


class Watch:
    """Polls one job on a thread of its own, and reports its warnings and evictions."""

    def __init__(
        self,
        job: JobId,
        notify: Callable[[Event], None],
        *,
        grace: float,
        warning: tuple[int, float] | None,
        restarts: int | None,
        requeue: bool | None,
    ) -> None:
        """`restarts` is how often the job has been requeued, if it runs our own batch script."""
        self.job, self._notify, self._restarts = job, notify, restarts
        self._grace, self._warning = grace, warning
        self._requeue = requeue if restarts is not None else False
        self._asking = threading.Lock()
        self._latest: tuple[float, Report | None] = (-_FRESH, None)
        self._wake = threading.Event()
        self._closed = False
        self._first_left: float | None = None
        self._out_of_time = False
        self._requeue_for: str | None = None
        """Why the job is ending, if it is up to us to put it back in the queue."""
        self.warned = False
        self._thread = threading.Thread(target=self._poll, name="gangrun-slurm", daemon=True)
        self._thread.start()

    def poll_now(self) -> None:
        self._wake.set()

    @property
    def suspended(self) -> bool:
        """Whether the job was suspended at the latest call of `eviction`."""
        return bool((report := self._latest[1]) and report.is_suspended)

    def eviction(self) -> Evicted | None:
        """What is ending the job, if anything is. Many nodes may ask at once."""
        with self._asking:
            asked, report = self._latest
            if time.monotonic() - asked > _FRESH or not self._interpret(report):
                # Slurm's SIGTERM to a batch job reaches the squeue that we are running, too.
                report = commands.report(self.job) or commands.report(self.job)
                self._latest = time.monotonic(), report
            return self._interpret(report)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join(_MARGIN)
        if self._requeue_for:
            self._requeue_job()

    def _requeue_job(self) -> None:
        argv = ["sh", "-c", _REQUEUE, "sh", *self.job.flags, "requeue", self.job.number]
        for _ in range(2):  # A busy controller may fail once, and that would cost the run.
            if (answer := commands.run(*argv)) and answer.returncode == 0:
                return
        said = answer.stderr.strip() if answer else "no answer"
        reason = f"Slurm job {self.job} {self._requeue_for}, and was not requeued: {said}"
        self._notify(Evicted(reason, ahead=self._requeue_for == _AT_THE_LIMIT))

    def _poll(self) -> None:
        delay = wait = _FIRST_POLL
        told = ""
        while not self._closed and not self._out_of_time:
            if self._wake.wait(wait):
                self._wake.clear()
                delay = wait = _FIRST_POLL
                continue
            report = commands.report(self.job)
            delay = wait = min(delay * 2, _SLOWEST_POLL)
            if report is None or self._closed:
                continue
            if report.state is JobState.PENDING and report.wait not in ("", told):
                self._notify(Notice(f"Slurm job {self.job} {(told := report.wait)}"))
            elif report.word == "RUNNING" and report.end is not None and not report.preempted:
                delay = _SLOWEST_POLL
                wait = min(delay, self._check_time_limit(report.end - time.time()))

    def _check_time_limit(self, left: float) -> float:
        """Warn or evict if that is due, and return the seconds until the next thing is."""
        self._first_left = self._first_left or left
        most = self._first_left / 2  # A short job still gets to do some work.
        stop = min(self._grace + _MARGIN, most)
        limit = attrs.evolve(self._evicted(_AT_THE_LIMIT, requeued=bool(self._requeue)), ahead=True)
        if self._warning and not self.warned:
            signum, lead = self._warning
            if left > (due := max(min(lead, most), stop)):
                return left - due
            self.warned, self._requeue_for = True, _AT_THE_LIMIT if self._requeue else None
            self._notify(Warned(f"Slurm job {self.job} has {left:.0f} s left", signum, limit))
        if left <= stop:
            self._out_of_time, self._requeue_for = True, _AT_THE_LIMIT if self._requeue else None
            self._notify(limit)
        return max(left - stop, _FIRST_POLL)

    def _interpret(self, report: Report | None) -> Evicted | None:
        """The eviction that a report shows, going by its state: a time-out may have exit code 0."""
        if report is None or report.state in (None, JobState.NOT_FOUND):
            return None
        requeued = self._restarts is not None and report.restarts > self._restarts
        if report.word == "TIMEOUT" or report.reason == "TimeLimit":
            return self._evicted(_AT_THE_LIMIT)
        if report.is_suspended:
            return None
        if report.preempted and report.word == "RUNNING":
            return self._in_grace_time()
        if report.word == "PREEMPTED" or (report.preempted and (requeued or not report.restarts)):
            return self._evicted(_PREEMPTED, requeued=requeued)
        if report.word == "NODE_FAIL" or (report.reason == "NodeDown" and report.word != "RUNNING"):
            return self._evicted("lost a node", requeued=requeued)
        if requeued:
            return self._evicted("was stopped", requeued=True)
        if report.word in ("CANCELLED", "COMPLETING"):
            return Evicted(f"Slurm job {self.job} was cancelled", cancelled=True)
        if report.state is not JobState.RUNNING:
            return self._evicted(f"is {report.word}")
        return None

    def _in_grace_time(self) -> Evicted:
        """Before 24.05, Slurm does not requeue a job that ends within its `GraceTime`."""
        for _ in range(2):  # Slurm's SIGTERM may end the first scontrol.
            if self._requeue is None:
                self._requeue = commands.requeues_on_preemption(self.job)
        if self._requeue is None:
            return self._evicted(f"{_PREEMPTED}, and scontrol did not say whether to requeue it")
        self._requeue_for = _PREEMPTED if self._requeue else None
        return self._evicted(_PREEMPTED, requeued=self._requeue)

    def _evicted(self, what: str, *, requeued: bool = False) -> Evicted:
        sequel = ", and is requeued" if requeued else ""
        return Evicted(f"Slurm job {self.job} {what}{sequel}", requeued=requeued)
