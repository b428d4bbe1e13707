"""Making a `Failure` of one job's evidence: which of its errors to show, and with what advice."""

import signal
from collections.abc import Sequence

import attrs

from gangrun.events import Exited
from gangrun.jobs import exit_code
from gangrun.policy import known_errors
from gangrun.policy.evidence import LONGEST_SHUTDOWN, SAME_FAILURE, SAME_MOMENT, Error
from gangrun.policy.log_reader import LAST_LINES, clean, folded, is_noise, split_lines
from gangrun.policy.outcome import COMPLAINTS, Failure
from gangrun.policy.state import JobEntry, State

_CRASHES = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_HARDWARE = ("CUDA error", "ECC", "Xid", "NCCL", "NVLink", "Input/output error")


def of_job(state: State, job: JobEntry, what: str, advice: str | None = None) -> Failure:
    """The failure of a job that has not exited, such as one that no longer answers."""
    error = open_error(job)
    if error and (error.fatal or not job.evidence.went_on):
        found = of_error(job, what, error)
        return attrs.evolve(found, onset=state.now, means="own", advice=advice or found.advice)
    return _without_error(state, job, what, advice)


def of_exit(state: State, job: JobEntry, event: Exited) -> Failure:
    if event.code < 0:
        what = f"was killed by {signal_name(-event.code)}"
    else:
        what = f"exited with code {event.code}" + ("" if event.code else " while it was needed")
    what += f" ({event.hint})" if event.hint else ""
    code = exit_code(event.code)
    crashed = code - 128 in _CRASHES  # A shell passes on its child's signal in this way too.
    found = (_of_signal if crashed or code == 128 + signal.SIGTERM else _of_code)(state, job, what)
    advice = known_errors.look_up(event.hint).advice or found.advice
    if code == 128 + signal.SIGKILL and not found.error:
        advice = advice or known_errors.WHY_SIGKILL
    return attrs.evolve(found, exit_code=code or 1, crashed=crashed, advice=advice)


def of_error(job: JobEntry, what: str, error: Error) -> Failure:
    is_ordinary = error.kind and not any(word in error.message for word in _HARDWARE)
    return Failure(
        node=job.slot.node,
        job=job.name,
        what=what,
        onset=error.time,
        lines=error.lines,
        error=error.message,
        means=error.means if error.means in COMPLAINTS else "own",
        advice=error.advice,
        exception=error.kind if is_ordinary else None,
    )


def open_error(job: JobEntry) -> Error | None:
    """The error that the job's output ends with, unless the job has since shown that it is well."""
    error = first_real_error(job.evidence.errors)
    if not error or error.fatal:
        return None if not error or error.handled else error
    last = [error for error in job.evidence.errors if error.means != "harmless"][-1]
    well_at = max(job.gang.ready_at, job.evidence.heartbeat_at - SAME_MOMENT)
    return None if last.handled or last.time < well_at else error


def first_real_error(errors: Sequence[Error]) -> Error | None:
    """Of the errors that end a log, the one from which the others followed."""
    best: Error | None = None
    follows, later = True, 0.0
    for error in reversed(errors):
        is_linked = not error.handled and (follows or error.fatal)
        is_pointed_to = best and best.means == "wrapper" and later - error.time < LONGEST_SHUTDOWN
        if best and not (is_linked or is_pointed_to):
            break
        if error.means != "harmless" and (not best or _is_better(error, best)):
            best = error
        follows, later = error.follows, error.time
    return best


def last_lines(job: JobEntry) -> tuple[str, ...]:
    unread = (clean(line) for line in split_lines(job.evidence.unread))
    lines = [*job.evidence.last_lines, *(line for line in unread if not is_noise(line))]
    return tuple(folded(lines[-LAST_LINES:]))


def signal_name(signum: int) -> str:
    return signal.Signals(signum).name if signum in set(signal.Signals) else f"signal {signum}"


def _is_better(earlier: Error, later: Error) -> bool:
    is_same_program = earlier.source == later.source and earlier.form == later.form == "traceback"
    was_caught = is_same_program and not earlier.fatal and later.means != "wrapper"
    if was_caught or (earlier.handled and later.means != "wrapper"):
        return False
    return _vagueness(earlier) <= _vagueness(later)


def _vagueness(error: Error) -> tuple[int, bool]:
    is_logged = error.form == "line"
    if error.means == "own":
        return (2 if is_logged and not (error.fatal or error.advice) else 0), is_logged
    return (1 if error.means in COMPLAINTS else 3), is_logged


def _of_signal(state: State, job: JobEntry, what: str) -> Failure:
    """A signal has a reason of its own, unless the job had said that it was about to end."""
    error = open_error(job)
    if error and error.fatal:
        return of_error(job, what, error)
    found = _without_error(state, job, what)
    if error and not job.evidence.went_on and error.time > state.now - SAME_FAILURE:
        return attrs.evolve(found, lines=error.lines)
    return found


def _of_code(state: State, job: JobEntry, what: str) -> Failure:
    error, lines = open_error(job), last_lines(job)
    if error and error.form == "line" and (error.fatal or error.message in lines[-3:]):
        return attrs.evolve(of_error(job, what, error), lines=_including(error, lines))
    if error and error.form != "line" and not _went_on(job, error):
        found = of_error(job, what, error)
        is_unsure = lines and job.evidence.went_on and not error.fatal
        after = ("its last line:", lines[-1]) if is_unsure else ()
        return attrs.evolve(found, lines=(*_before(job, error), *found.lines, *after))
    known = known_errors.look_up("".join(lines[-1:]))
    found = _without_error(state, job, what, known.advice)
    means = known.means if known.means in COMPLAINTS else "own"
    return attrs.evolve(found, lines=_including(error, lines), means=means)


def _including(error: Error | None, lines: tuple[str, ...]) -> tuple[str, ...]:
    if not error or any(line.startswith(error.message) for line in lines):
        return lines
    return (error.message, "...", *lines[-3:]) if lines else (error.message,)


def _went_on(job: JobEntry, error: Error) -> bool:
    latest = job.evidence.errors[-1].time
    return not error.fatal and job.evidence.worked_at - latest > SAME_FAILURE


def _before(job: JobEntry, error: Error) -> tuple[str, ...]:
    """An exception that was caught just before a complaint may still be what brought it about."""
    errors = job.evidence.errors
    earlier = first_real_error(errors[: errors.index(error)]) if error.follows else None
    if earlier and earlier.form == "traceback" and earlier.means == "own" != error.means:
        return earlier.message, "and just after that:"
    return ()


def _without_error(state: State, job: JobEntry, what: str, advice: str | None = None) -> Failure:
    node, lines = job.slot.node, last_lines(job)
    return Failure(node=node, job=job.name, what=what, onset=state.now, lines=lines, advice=advice)
