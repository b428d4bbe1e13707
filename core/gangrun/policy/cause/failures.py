"""Making a `Failure` of one job's evidence: which of its errors to show, and with what advice."""

import enum
import math
import re
import signal
from collections.abc import Sequence

import attrs

from gangrun.engine import KnownError
from gangrun.events import Exited
from gangrun.jobs import exit_code
from gangrun.logscan import known_errors
from gangrun.logscan.evidence import CHILDREN, LONGEST_SHUTDOWN, SAME_FAILURE, SAME_MOMENT, Error
from gangrun.logscan.log_lines import (
    clean,
    folded,
    is_routine,
    is_troubled,
    is_warning,
    split_lines,
)
from gangrun.policy.outcome import COLLECTIVE, COMPLAINTS, Failure
from gangrun.policy.state import JobEntry, State

_CRASHES = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_LAST_LINES, _LAST_WARNINGS = 10, 3
_MOST_CLUES, _SAME_END = 4, 60
_HARDWARE = ("CUDA error", "ECC", "Xid", "NCCL", "NVLink", "Input/output error")


def of_job(state: State, job: JobEntry, what: str, advice: str | None = None) -> Failure:
    """The failure of a job that has not exited, such as one that no longer answers."""
    error = open_error(job)
    if error and (error.fatal or not job.evidence.went_on):
        found = of_error(job, what, error)
        return attrs.evolve(found, onset=state.now, means="own", advice=advice or found.advice)
    return _without_error(state, job, what, advice)


def of_exit(state: State, job: JobEntry, event: Exited, known: Sequence[KnownError]) -> Failure:
    if event.code < 0:
        what = f"was killed by {signal_name(-event.code)}"
    else:
        what = f"exited with code {event.code}" + ("" if event.code else " while it was needed")
    what += f" ({event.hint})" if event.hint else ""
    code = exit_code(event.code)
    crashed = code - 128 in _CRASHES  # A shell passes on its child's signal in this way too.
    is_signal = crashed or code == 128 + signal.SIGTERM
    found = _of_signal(state, job, what) if is_signal else _of_code(state, job, what, code, known)
    advice = known_errors.look_up(event.hint).advice or found.advice
    troubled = (line for line in found.lines if is_troubled(line) and not is_warning(line))
    has_reason = found.error or any(known_errors.look_up(n).means != "harmless" for n in troubled)
    if code == 128 + signal.SIGKILL and not has_reason:
        advice = advice or known_errors.WHY_SIGKILL
    onset = min(found.onset, job.exited_at)
    return attrs.evolve(found, exit_code=code or 1, crashed=crashed, advice=advice, onset=onset)


def of_error(job: JobEntry, what: str, error: Error) -> Failure:
    clues = _clues(job, error)
    is_ordinary = error.kind and not any(word in error.message for word in _HARDWARE)
    return Failure(
        node=job.slot.node,
        job=job.name,
        what=what,
        onset=error.time,
        lines=(*clues, *error.lines),
        error=error.message,
        means=error.means if error.means in COMPLAINTS else "own",
        # What came before a complaint may be its reason, so advice on the network would mislead.
        advice=None if clues and error.means in ("rank_gone", "connection_lost") else error.advice,
        rank=error.rank,
        exception=error.kind if is_ordinary else None,
    )


def _clues(job: JobEntry, error: Error) -> list[str]:
    """The telling line may be outside the error: before it, or in another that came with it."""
    errors = [e for e in job.evidence.errors if not _is_thread_at_exit(error, e)]
    near = [e for e in errors if not e.handled and abs(e.time - error.time) < LONGEST_SHUTDOWN]
    before = (line for other in near if other.time <= error.time for line in other.clues)
    own = (e.message for e in near if e.means == "own" and (e.time >= error.time or e.fatal))
    later = (e.said[e.means == "wrapper" :] for e in near if e.time >= error.time)
    after = (line for said in later for line in said if is_troubled(line))
    # An error that only says that the process ends has its reason just before it, in any words.
    last = error.last_lines if error.means == "wrapper" or error.form == "dump" else ()
    return _telling([*before, *own, *last, *after], error.lines)


def _telling(lines: Sequence[str], shown: Sequence[str]) -> list[str]:
    """Those that say something new, and do more than point to another error."""
    found: dict[str, str] = {}
    text = _shape("\n".join(shown))
    for line in lines:
        end = _shape(line)[-_SAME_END:]
        if end not in text and known_errors.look_up(line).means == "own":
            found.setdefault(end, line)
    return list(found.values())[:_MOST_CLUES]


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def open_error(job: JobEntry, leeway: float = SAME_MOMENT) -> Error | None:
    """The error that the job's output ends with, unless the job has since shown that it is well.

    Its gang's progress shows that too, if it came over `leeway` seconds later.
    """
    errors = [error for error in job.evidence.errors if error.means != "harmless"]
    if not errors or errors[-1].handled:
        return None
    error = first_real_error(errors)
    own_beat = job.evidence.heartbeat_at - SAME_MOMENT
    # Only a gang's first job is probed, and it may have passed just before it printed the error.
    has_just_exited = not job.state.active and job.exited_at - errors[-1].time < SAME_MOMENT
    ready_at = job.gang.ready_at - leeway * (has_just_exited or job is not job.gang.jobs[0])
    # After an outage, progress that came after its exit is known before that is.
    exited_at = math.inf if job.exit_code is None else job.exited_at
    well_at = max(ready_at, own_beat, min(job.gang.progressed_at, exited_at) - leeway)
    return error if error.fatal or errors[-1].time >= well_at else None


def first_real_error(errors: Sequence[Error]) -> Error:
    """Of the errors that end a log, the one from which the others followed."""
    best = later = errors[-1]
    for error in reversed(errors[:-1]):
        is_linked = not error.handled and (later.follows or error.fatal)
        # A wrapper may come from a parent that first let its other children work on.
        is_pointed_to = best.means == "wrapper" and (
            error.fatal or not _may_be_one(error, best) or not error.handled
        )
        is_pointed_to = is_pointed_to and later.time - error.time < LONGEST_SHUTDOWN
        is_aside = best.form == "line" and not best.advice
        # Its peers may take as long as their time-out to notice that it, or a part of it, is gone.
        is_gone = not error.handled and (error.reaches_top or not _may_be_one(error, best))
        is_gone = is_gone and (best.means in COLLECTIVE or (error.reaches_top and is_aside))
        if not (is_linked or is_pointed_to or is_gone):
            break
        if not _was_caught(error, best) and _detail_of(error) >= _detail_of(best):
            best = error
        later = error
    return best


def last_lines(job: JobEntry, warnings: int = _LAST_WARNINGS) -> tuple[str, ...]:
    """The end of the job's output, with no warnings but a few at its very end."""
    unread = (clean(line) for line in split_lines(job.evidence.unread))
    lines = [*job.evidence.last_lines, *(line for line in unread if not is_routine(line))]
    end = len(lines) - warnings
    kept = [line for n, line in enumerate(lines) if n >= end or not is_warning(line)]
    return tuple(folded(kept[-_LAST_LINES:]))


def signal_name(signum: int) -> str:
    return signal.Signals(signum).name if signum in set(signal.Signals) else f"signal {signum}"


class _Detail(enum.IntEnum):
    """How much an error tells about a failure, the least first."""

    NOTHING = enum.auto()
    WHERE_TO_LOOK = enum.auto()
    SOMETHING_IS_WRONG = enum.auto()
    WHOM_IT_LOST = enum.auto()
    WHAT_IS_WRONG = enum.auto()


def _detail_of(error: Error) -> tuple[_Detail, bool]:
    has_frames = error.form != "line"
    if error.means == "own":
        is_clear = has_frames or error.fatal or error.advice
        return _Detail.WHAT_IS_WRONG if is_clear else _Detail.SOMETHING_IS_WRONG, has_frames
    other = _Detail.WHERE_TO_LOOK if error.means == "wrapper" else _Detail.NOTHING
    return _Detail.WHOM_IT_LOST if error.means in COMPLAINTS else other, has_frames


def _was_caught(earlier: Error, later: Error) -> bool:
    """Whether the program that printed the earlier error went on, and then met the later one."""
    if earlier.fatal or (earlier.reaches_top and later.means in COLLECTIVE):
        return False
    if later.means == "wrapper" or later.form == "line":
        return False
    shutdown = SAME_FAILURE if later.form == "abort" else SAME_MOMENT  # As a destructor's does.
    is_crash_at_exit = later.form != "traceback" and later.time - earlier.time < shutdown
    is_same_program = earlier.form == "traceback" and _may_be_one(earlier, later)
    is_at_exit = is_crash_at_exit or _is_thread_at_exit(earlier, later)
    return earlier.handled or (is_same_program and not is_at_exit)


def _is_thread_at_exit(earlier: Error, later: Error) -> bool:
    """Other threads run on while Python shuts down, and often fail because of that."""
    is_soon_after = 0 <= later.time - earlier.time < SAME_MOMENT
    return earlier.reaches_top and "thread" in later.source and is_soon_after


def _may_be_one(earlier: Error, later: Error) -> bool:
    """Whether one process may have printed both. Only an uncaught error has its rank before it."""
    return set(earlier.source.split()) - CHILDREN <= set(later.source.split())


def _of_signal(state: State, job: JobEntry, what: str) -> Failure:
    """A signal has a reason of its own, unless the job had said that it was about to end."""
    error = open_error(job)
    if error and error.fatal:
        return of_error(job, what, error)
    found = _without_error(state, job, what)
    if error and not job.evidence.went_on and error.time > job.exited_at - SAME_FAILURE:
        return attrs.evolve(found, lines=of_error(job, what, error).lines)
    return found


def _of_code(
    state: State, job: JobEntry, what: str, code: int, table: Sequence[KnownError]
) -> Failure:
    error, lines = open_error(job), last_lines(job, warnings=0)
    has_aborted = error and (error.fatal or job.evidence.errors[-1].fatal)
    if error and error.form == "line" and (has_aborted or error.message in lines[-3:]):
        lines = _including(error, lines)
        return attrs.evolve(of_error(job, what, error), lines=_with_clues(job, lines))
    if error and error.form != "line" and _explains_exit(job, error, code):
        found = of_error(job, what, error)
        is_unsure = lines and job.evidence.went_on and not error.fatal
        after = ("its last line:", lines[-1]) if is_unsure else ()
        # It got over that error at first, so it was not gone for its peers before it exited.
        onset = job.evidence.last_line_at if is_unsure else found.onset
        return attrs.evolve(found, lines=(*_before(job, error), *found.lines, *after), onset=onset)
    known = known_errors.look_up("".join(lines[-1:]), table)
    found = _without_error(state, job, what, known.advice)
    means = known.means if known.means in COMPLAINTS else "own"
    return attrs.evolve(found, lines=_including(error, found.lines), means=means)


def _explains_exit(job: JobEntry, error: Error, code: int) -> bool:
    """An uncaught exception gives the code 1, and only a shutdown is printed after it."""
    printed_for = job.evidence.last_line_at - job.evidence.errors[-1].time
    is_uncaught = code == 1 and not (job.evidence.went_on and printed_for > SAME_FAILURE)
    return error.fatal or is_uncaught or printed_for < SAME_MOMENT


def _including(error: Error | None, lines: tuple[str, ...]) -> tuple[str, ...]:
    if not error or any(line.startswith(error.message) for line in lines):
        return lines
    return (error.message, "...", *lines[-3:]) if lines else (error.message,)


def _before(job: JobEntry, error: Error) -> tuple[str, ...]:
    """An exception that was caught just before a complaint may still be what brought it about."""
    errors = job.evidence.errors[: job.evidence.errors.index(error)]
    earlier = first_real_error(errors) if errors and error.follows else None
    if earlier and earlier.form == "traceback" and earlier.means == "own" and error.means != "own":
        return earlier.message, "and just after that:"
    return ()


def _with_clues(job: JobEntry, lines: tuple[str, ...]) -> tuple[str, ...]:
    clues = _telling(job.evidence.clues, lines)
    return (*clues, "...", *lines) if clues else lines


def _without_error(state: State, job: JobEntry, what: str, advice: str | None = None) -> Failure:
    node, lines = job.slot.node, _with_clues(job, last_lines(job))
    return Failure(node=node, job=job.name, what=what, onset=state.now, lines=lines, advice=advice)
