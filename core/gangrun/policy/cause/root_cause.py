"""Telling the failure that was the cause from those that were its consequences.

The first job to exit need not be the first that went wrong. So the first failure opens an
`Investigation`, which collects further failures until it is conclusive or its time is up.
"""

import math

import attrs

from gangrun.logscan.evidence import SAME_FAILURE, Evidence
from gangrun.policy.cause import suspects
from gangrun.policy.gangs.lifecycle import LIVE
from gangrun.policy.outcome import COLLECTIVE, COMPLAINTS, Failure
from gangrun.policy.state import Investigation, JobEntry, State
from gangrun.wording import listed

INVESTIGATION_TIMEOUT = 5.0
"""How long a job that may be the cause gets to finish dying, before we stop it."""
_CATCH_UP_TIMEOUT = 10.0
_CONTROLLER_SHUTDOWN = 120.0
"""For so long after a worker's failure, that of its controller follows from it."""


def report(state: State, failed: Failure) -> None:
    """Add a failure to the investigation, which the first one opens."""
    if not (case := state.investigation):
        case = _open(state, failed, INVESTIGATION_TIMEOUT)
        case.dying = _dying(state, failed)
        if failed.job and suspects.was_communicating(failed):  # Word of a crash may yet come.
            case.not_before = state.now + suspects.SKEW
            state.set_timer("wake", suspects.SKEW, "", None)
        return
    case.failures.append(failed)
    is_mute = failed.job and not (failed.error or failed.crashed)
    seen = state.jobs[failed.job or ""].evidence if is_mute else Evidence()
    printed_at = seen.clue_at if seen.clues else seen.last_line_at
    # One that still printed after the complaint about it, and had no error, only followed suit.
    if not (case.leading.secondary and printed_at >= case.leading.onset + suspects.SKEW / 2):
        case.leading = min(case.leading, failed, key=_cause_order)


def report_hang(state: State, hang: Failure) -> None:
    """Open an investigation that is conclusive at once."""
    _open(state, suspects.cause_of_hang(state, hang) or hang, 0).is_hang = True


def begin_anew(state: State, case: Investigation) -> None:
    """Give an investigation its time again, since no supervisor has gathered evidence for it."""
    case.deadline = state.now + INVESTIGATION_TIMEOUT
    state.set_timer("wake", INVESTIGATION_TIMEOUT, "", None)


def on_exit(state: State, job: JobEntry) -> None:
    """Stop waiting for a job that has exited."""
    if state.investigation:
        state.investigation.dying.pop(job.name, None)


def is_conclusive(state: State, node_timeout: float) -> bool:
    """Whether an investigation is open, and waiting longer would not change its cause."""
    if not (case := state.investigation):
        return False
    if state.now < case.deadline + _time_to_catch_up(state, case, node_timeout):
        return False
    if state.now >= case.deadline or not any(state.count(role, *LIVE) for role in state.roles):
        return True
    leads = all(_cause_order(case.leading) < (0, onset) for onset in case.dying.values())
    is_due = state.now >= case.not_before or case.leading.crashed
    return leads and is_due and not case.leading.secondary


def _time_to_catch_up(state: State, case: Investigation, node_timeout: float) -> float:
    """How much longer to wait, if the cause may be among what a silent node has yet to report."""
    if not (state.unreachable and case.leading.job):
        return -math.inf
    gang = state.jobs[case.leading.job].gang
    if not (case.leading.secondary or state.silent_nodes_of(gang)):
        return -math.inf
    # If the failure would end the run, waiting holds nobody up, and a spare may yet save it.
    is_last = (
        case.leading.secondary and not gang.role.restart.max and gang.role.spec.on_failure == "end"
    )
    return max(node_timeout * is_last, _CATCH_UP_TIMEOUT)


def cause(state: State, case: Investigation) -> Failure:
    if case.is_hang:
        return case.leading
    first = case.leading
    if first.means == "bad_response":  # Whatever its server has died of, that came first.
        servers = (f for f in case.failures if f.job and state.jobs[f.job].gang.role.service)
        first = min([*servers, first], key=lambda failure: failure.onset)
    found = suspects.cause_of(state, first)
    if found.secondary and (silent := listed(sorted(state.unreachable))):
        return attrs.evolve(found, doubt=f"{silent} cannot be reached, which may be the cause")
    return found


def in_view_of_outages(state: State, cause: Failure) -> Failure:
    """An earlier failure is the cause of a complaint, unless the run had recovered from it."""
    worker = state.jobs[cause.job].worker_failure if cause.job and not cause.crashed else None
    if worker:
        is_named = any((worker.job or worker.node) in line for line in cause.lines)
        if is_named or cause.onset < worker.onset + _CONTROLLER_SHUTDOWN:
            return worker
    earlier = state.latest_cause
    if cause.job and cause.secondary and earlier:
        is_open = bool(state.outages) or cause.onset < state.recovered_at + suspects.SKEW
        if is_open and state.jobs[cause.job].gang.ready_at < earlier.onset:
            return earlier
    state.latest_cause = cause
    return cause


def _open(state: State, first: Failure, timeout: float) -> Investigation:
    state.investigation = Investigation(state.now + timeout, first, [first])
    state.set_timer("wake", timeout, "", None)
    return state.investigation


def _dying(state: State, first: Failure) -> dict[str, float]:
    """The jobs that have just printed an error of their own, and so may be about to exit."""
    return {
        job.name: error.time
        for job, error in suspects.of(state, first)
        if error.time > state.now - SAME_FAILURE
        and error.means not in COMPLAINTS
        and (error.fatal or error.form != "line")
    }


def _cause_order(failure: Failure) -> tuple[int, float]:
    """The lowest is the cause. A rank that has lost a server in turn fails the ranks around it."""
    distance = 2 if failure.means in COLLECTIVE else int(failure.secondary)
    return distance, failure.onset - suspects.SKEW * failure.crashed
