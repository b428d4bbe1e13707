"""Failures, the outcome of a run, and the final report with its advice."""

import re
from collections import Counter
from collections.abc import Iterable

import attrs

from gangrun.errors import counted, span
from gangrun.events import Evicted
from gangrun.jobs import JobState
from gangrun.policy.evidence import complaint
from gangrun.status import JobStatus, RunState

_BRIEF = 5.0
_ENDS = {
    JobState.FAILED: "failed as a consequence",
    JobState.LOST: "lost",
    JobState.CANCELLED: "stopped",
}
_ADVICE = {
    r"^hung": "every Python job's stack is saved beside its log",
    r"(CUDA|HIP|NPU)( error:)? out of memory|torch\S*OutOfMemoryError": (
        "a device ran out of memory; lower the batch size, or a server's share of the memory"
    ),
    r"for lack of memory": "the node ran out of memory; ask for more `mem`, or use fewer workers",
    r"address already in use|EADDRINUSE|not its own": (
        "a port is taken; listen on {port} or a named port, which gangrun reserves"
    ),
    r"Argument list too long": "Linux passes no word of over 128 KB; use discovery, or a file",
    r"No module named": "a module is missing; install it on that node, or set the role's `python`",
    r"No space left on device|Disk quota exceeded": "a disk is full; check /dev/shm and /tmp too",
    r"collective operation timeout|timed out waiting": (
        "it timed out waiting for another rank; set `hang_timeout` to see where that one stands"
    ),
    r"connection ?(reset|closed)|ncclRemoteError": (
        "a peer went away first, though no other job failed; check the network"
    ),
}


@attrs.frozen(kw_only=True)
class Failure:
    """Something that went wrong with a job or, if `job` is None, with a node."""

    node: str
    job: str | None = None
    what: str
    exit_code: int = 1
    onset: float
    """When it began to go wrong, which may be before the exit."""
    last_words: tuple[str, ...] = ()
    secondary: bool = False
    """It looks like a result of another failure."""

    def __str__(self) -> str:
        return f"{self.job} on {self.node} {self.what}" if self.job else f"{self.node} {self.what}"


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
    outcome: Outcome, jobs: Iterable[JobStatus], seconds: float, restarts: int, uptime: float | None
) -> str:
    """The run's last message. `uptime` is None for a run with no trainer."""
    cause = outcome.cause
    if outcome.state is RunState.REFUSED:
        return outcome.reason
    summary = span(seconds) + (f" and {counted(restarts, 'restart')}" * bool(restarts))
    if uptime is not None and (restarts or seconds > _BRIEF):
        summary += f", with trainers up {uptime / seconds:.0%} of the time"
    if outcome.state is RunState.COMPLETED:
        return f"the run completed in {summary}"
    if cause is None:
        return f"the run ended after {summary}: {outcome.reason}"
    others = Counter(job.state for job in jobs if job.name != cause.job and job.pid)
    tolls = [f"{counted(others[s], 'other job')} {verb}" for s, verb in _ENDS.items() if others[s]]
    heading = [f"the run failed after {summary}", *tolls, outcome.reason]
    lines = ["; ".join(filter(None, heading)), f"  cause: {cause}"]
    lines += (f"  | {line}" for line in cause.last_words)
    lines += advice(cause)
    return "\n".join(lines)


def advice(cause: Failure) -> list[str]:
    """One line, if the cause is a common one."""
    evidence = f"{cause.what}\n{complaint(cause.last_words)}"
    found = (text for pattern, text in _ADVICE.items() if re.search(pattern, evidence, re.I))
    return [f"  advice: {text}" for text in found][:1]
