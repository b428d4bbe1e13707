"""Telling the failure that was the cause from those that were its consequences.

The first job to exit need not be the first that went wrong. So the first failure opens an
`Investigation`, which collects further failures until it is conclusive or its time is up.
"""

import re
import signal
from collections.abc import Sequence

import attrs

from gangrun.errors import listed
from gangrun.events import Exited
from gangrun.jobs import JobState, exit_code
from gangrun.policy.evidence import complaint
from gangrun.policy.lifecycle import LIVE
from gangrun.policy.outcome import Failure
from gangrun.policy.state import Investigation, JobEntry, State

INVESTIGATION_TIMEOUT = 5.0
"""How long a job that may be the cause gets to finish dying, before we stop it."""
_STACK_TIMEOUT = 15.0
_MOST_SHOWN = 8
_RECENT = 10.0
"""A job that outlives its traceback by longer has handled the exception."""
_PEER_IS_GONE = re.compile(
    r"connection ?(reset|closed|refused|aborted)|broken ?pipe|remote ?(end closed|disconnected)"
    r"|server ?disconnected|remote process exited|ncclRemoteError|collective operation timeout"
    r"|timed out waiting|DistNetworkError|failed to recv|socket closed|peer closed"
    r"|internal server error|service unavailable",
    re.IGNORECASE,
)
_COLLECTIVE = re.compile(r"c10d|all_reduce|all_gather|barrier|broadcast|_run_backward")
_NEVER_SECONDARY = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


def failure(state: State, job: JobEntry, what: str) -> Failure:
    words = job.evidence.last_words()
    return Failure(node=job.slot.node, job=job.name, what=what, onset=state.now, last_words=words)


def failure_of_exit(state: State, job: JobEntry, event: Exited) -> Failure:
    if event.code < 0:
        what = f"was killed by {signal_name(-event.code)}"
    else:
        what = f"exited with code {event.code}" + ("" if event.code else " while it was needed")
    found = failure(state, job, f"{what} ({event.hint})" if event.hint else what)
    return attrs.evolve(
        found,
        exit_code=exit_code(event.code) or 1,
        onset=job.evidence.raised_at(since=state.now - _RECENT) or state.now,
        secondary=-event.code not in _NEVER_SECONDARY and _blames_a_peer(found.last_words),
    )


def signal_name(signum: int) -> str:
    return signal.Signals(signum).name if signum in set(signal.Signals) else f"signal {signum}"


def report(state: State, failed: Failure) -> None:
    """Add a failure to the investigation, which the first one opens."""
    if not (case := state.investigation):
        _open(state, failed, INVESTIGATION_TIMEOUT).suspects = _suspects(state, failed)
        return
    case.failures.append(failed)
    if failed.job is None:  # A lost node explains a hang, and all that blames a peer.
        case.leading, case.stacks = failed if case.stacks else case.leading, {}
    case.leading = min(case.leading, failed, key=_weight)


def report_hang(state: State, hang: Failure, jobs: Sequence[JobEntry]) -> None:
    """Open an investigation that waits for these jobs' stacks."""
    _open(state, hang, _STACK_TIMEOUT).stacks = dict.fromkeys(job.name for job in jobs)


def add_stack(state: State, job: JobEntry, frames: Sequence[str]) -> None:
    if state.investigation and job.name in state.investigation.stacks:
        state.investigation.stacks[job.name] = tuple(frames)


def on_exit(state: State, job: JobEntry) -> bool:
    """Stop waiting for a job that has exited. True if its gang is the one that hung."""
    if not (case := state.investigation):
        return False
    case.suspects.pop(job.name, None)
    if case.stacks.get(job.name, ()) is None:
        del case.stacks[job.name]
    return job.gang.name in case.stacks


def is_conclusive(state: State) -> bool:
    """Whether an investigation is open, and waiting longer would not change its cause."""
    if not (case := state.investigation):
        return False
    if state.now >= case.deadline or not any(state.count(role, *LIVE) for role in state.roles):
        return True
    leads = all(_weight(case.leading) < _weight(other) for other in case.suspects.values())
    return leads and not case.leading.secondary and None not in case.stacks.values()


def cause(state: State, case: Investigation) -> Failure:
    if any(case.stacks.values()):
        return _odd_one_out(state, case)
    # A job that lives on may have handled its exception, so it is the last resort.
    primary = (suspect for suspect in case.suspects.values() if not suspect.secondary)
    fallback = min(primary, key=_weight, default=case.leading)
    return fallback if case.leading.secondary else case.leading


def _open(state: State, first: Failure, timeout: float) -> Investigation:
    state.investigation = Investigation(state.now + timeout, first, [first])
    state.set_timer("wake", timeout, "", None)
    return state.investigation


def _suspects(state: State, first: Failure) -> dict[str, Failure]:
    """The running jobs of its gang, or of a service, that printed a traceback before it failed."""
    own, suspects = state.jobs.get(first.job or ""), {}
    what = f"raised this before {first.job} failed, though it did not exit"
    for job in filter(None, map(state.jobs.get, sorted(state.with_errors))):
        is_near = own and job is not own and (job.gang is own.gang or job.gang.role.service)
        raised = is_near and job.evidence.raised_at(since=state.now - _RECENT)
        if raised and raised < first.onset and job.state is JobState.RUNNING:
            found = failure(state, job, what)
            secondary = _blames_a_peer(found.last_words)
            suspects[job.name] = attrs.evolve(
                found, exit_code=first.exit_code, onset=raised, secondary=secondary
            )
    return suspects


def _odd_one_out(state: State, case: Investigation) -> Failure:
    """Ranks wait in a collective for the one that is somewhere else."""
    hang, stacks = case.leading, case.stacks
    groups: dict[tuple[str, ...], list[str]] = {}
    for job, stack in stacks.items():
        groups.setdefault(stack or ("it gave no stack",), []).append(job)

    def innocence(frames: tuple[str, ...]) -> tuple[int, bool, bool]:
        has_run = " in " in frames[0]
        return len(groups[frames]), has_run, has_run and any(map(_COLLECTIVE.search, frames))

    ordered = sorted(groups, key=innocence)
    lines = []
    for frames in reversed(ordered[:_MOST_SHOWN]):  # What matters most comes last.
        lines += [f"{listed(groups[frames])}:", *(f"  {f}" for f in reversed(frames[:_MOST_SHOWN]))]
    odd = [job for f in ordered if innocence(f) < innocence(ordered[-1]) for job in groups[f]]
    if not odd:
        return attrs.evolve(hang, last_words=tuple(lines), secondary=len(stacks) > 1)
    what = f"{hang.what}; unlike the rest: {listed(odd)}"
    node = state.jobs[odd[0]].slot.node
    return attrs.evolve(hang, job=odd[0], node=node, what=what, last_words=tuple(lines))


def _weight(failure: Failure) -> tuple[bool, float]:
    return failure.secondary, failure.onset


def _blames_a_peer(last_words: Sequence[str]) -> bool:
    return bool(_PEER_IS_GONE.search(complaint(last_words)))
