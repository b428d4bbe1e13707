"""Failures, the outcome of a run, and the final report with its advice."""

from collections import Counter
from collections.abc import Iterable, Sequence

import attrs

from gangrun.engine import Meaning
from gangrun.events import Evicted
from gangrun.jobs import JobState
from gangrun.status import Cause, JobStatus, RunState
from gangrun.wording import counted, listed, span

_MOST_LISTED = 20
_ENDS = {
    JobState.FAILED: "failed as a consequence",
    JobState.LOST: "lost",
    JobState.CANCELLED: "stopped",
}
COLLECTIVE = ("collective_timeout", "rank_gone")
COMPLAINTS = ("connection_lost", "connection_refused", "bad_response", *COLLECTIVE)
"""The meanings of errors that lay the blame on another job."""


@attrs.frozen(kw_only=True)
class Failure:
    """Something that went wrong with a job or, if `job` is None, with a node."""

    node: str
    job: str | None = None
    what: str
    exit_code: int = 1
    onset: float
    """When it began to go wrong, which may be before the exit."""
    lines: tuple[str, ...] = ()
    error: str | None = None
    """The one among them that says what went wrong."""
    exception: str | None = None
    """That error's type, unless it speaks of the hardware."""
    means: Meaning = "own"
    crashed: bool = False
    rank: int | None = None
    """The one that its error lays the blame on, if it names one."""
    advice: str | None = None
    doubt: str | None = None

    @property
    def secondary(self) -> bool:
        """It looks like a result of another failure."""
        return self.means in COMPLAINTS

    def as_data(self) -> dict[str, object]:
        """The fields of a `Cause`."""
        return {name: getattr(self, name) for name in attrs.fields_dict(Cause)}

    def explained(self, *, brief: bool = False) -> list[str]:
        """The lines that stand under it in a message."""
        shown = ([self.error] if self.error else self.lines[-3:]) if brief else self.lines
        notes = {"unsure": self.doubt, "advice": self.advice}
        return [*(f"  | {line}" for line in shown), *(f"  {k}: {v}" for k, v in notes.items() if v)]

    def __str__(self) -> str:
        return f"{self.job} on {self.node} {self.what}" if self.job else f"{self.node} {self.what}"


@attrs.frozen(order=True)
class Hold:
    """A failure for which the run waits to be mended, instead of ending."""

    id: int
    cause: Failure = attrs.field(order=False)
    seconds: float

    def report(self, run_id: str) -> str:
        heading = f"the run holds for up to {span(self.seconds)}; mend it, and then"
        commands = f"`launch restart {run_id}`, or `launch stop` it"
        lines = [f"{heading} {commands}", f"  cause: {self.cause}", *self.cause.explained()]
        return "\n".join(lines)


@attrs.frozen
class Outcome:
    """How a run ended."""

    state: RunState
    exit_code: int
    reason: str = ""
    cause: Failure | None = None

    def in_view_of(self, eviction: Evicted | None) -> "Outcome":
        """Word of an eviction may come after the failures and signals that it brought about."""
        if eviction is None or (self.state is RunState.REFUSED and not eviction.cancelled):
            return self
        if eviction.ahead and self.state is not RunState.FAILED:
            return self
        cause = self.cause if eviction.ahead else None
        state = RunState.CANCELLED if eviction.cancelled else RunState.FAILED
        return Outcome(RunState.PENDING if eviction.requeued else state, 1, eviction.reason, cause)


def final_report(
    outcome: Outcome,
    jobs: Iterable[JobStatus],
    seconds: float,
    restarts: int,
    hours: Sequence[str],
    idle: float | None,
    failures: Sequence[Failure],
    killed: Sequence[str],
) -> str:
    """The run's last message. `hours` says where its time went. With no device, `idle` is None."""
    cause = outcome.cause
    if outcome.state is RunState.REFUSED:
        return outcome.reason
    summary = span(seconds) + (f" and {counted(restarts, 'restart')}" * bool(restarts))
    if idle is not None:
        summary += f", while its devices sat idle {idle:.0%} of the time"
    also = [f"  {line}" for line in hours]
    also += _listed([failure for failure in failures if failure != cause])
    also += [f"  {killed_note(killed)}"] if killed else []
    if outcome.state is RunState.COMPLETED:
        return "\n".join([f"the run completed in {summary}{outcome.reason}", *also])
    if cause is None:
        return "\n".join([f"the run ended after {summary}: {outcome.reason}", *also])
    named = {failure.job for failure in (cause, *failures)}
    others = Counter(job.state for job in jobs if job.name not in named and job.pid)
    tolls = [f"{counted(others[s], 'other job')} {verb}" for s, verb in _ENDS.items() if others[s]]
    heading = [f"the run failed after {summary}", *tolls, outcome.reason]
    lines = ["; ".join(filter(None, heading)), *also, f"  cause: {cause}", *cause.explained()]
    return "\n".join(lines)


def killed_note(jobs: Sequence[str]) -> str:
    risk = "so a file may be half written; to allow more time, raise the role's `grace`"
    return f"{listed(jobs, _MOST_LISTED)} needed SIGKILL, {risk}"


def _listed(failures: Sequence[Failure]) -> Iterable[str]:
    for failure in failures[:_MOST_LISTED]:
        yield f"  failed: {failure}" + (f": {failure.error}" if failure.error else "")
    if more := failures[_MOST_LISTED:]:
        yield f"  and {len(more)} more; see launch status --json"
