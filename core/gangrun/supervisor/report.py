"""How a run ended, and the words for it."""

from collections import Counter
from collections.abc import Iterable

import attrs

from gangrun.errors import counted
from gangrun.events import Evicted
from gangrun.jobs import JobState
from gangrun.record.directory import log_path
from gangrun.record.status import JobStatus, RunState
from gangrun.supervisor.inquest import Failure


@attrs.frozen
class Outcome:
    state: RunState
    exit_code: int
    reason: str = ""
    cause: Failure | None = None

    def in_view_of(self, eviction: Evicted | None) -> "Outcome":
        """Word of an eviction may come after the failures and signals that it brought about."""
        if eviction is None or self.state is RunState.REFUSED:
            return self
        if eviction.ahead and self.state is RunState.COMPLETED:
            return self
        state = RunState.CANCELLED if eviction.cancelled else RunState.FAILED
        return Outcome(RunState.PENDING if eviction.requeued else state, 1, eviction.reason)


def closing_words(
    outcome: Outcome, jobs: Iterable[JobStatus], seconds: float, directory: str
) -> str:
    cause = outcome.cause
    if outcome.state is RunState.REFUSED:
        return outcome.reason
    if outcome.state is RunState.COMPLETED:
        return f"the run completed in {span(seconds)}"
    if cause is None:
        return f"the run ended after {span(seconds)}: {outcome.reason}"
    others = Counter(job.state for job in jobs if job.name != cause.job and job.pid)
    tolls = [
        f"{counted(others[state], 'other job')} {verb}"
        for state, verb in (
            (JobState.FAILED, "failed as a consequence"),
            (JobState.LOST, "lost"),
            (JobState.CANCELLED, "stopped"),
        )
        if others[state]
    ]
    lines = ["; ".join([f"the run failed after {span(seconds)}", *tolls]), f"  cause: {cause}"]
    lines += (f"  | {line}" for line in cause.last_words)
    if cause.job:
        lines.append(f"  log: {log_path(directory, cause.job)}")
    return "\n".join(lines)


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
