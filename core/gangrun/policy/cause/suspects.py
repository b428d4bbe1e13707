"""Looking for a failure's cause among the jobs that have not failed themselves."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from gangrun.jobs import JobState
from gangrun.logscan import known_errors
from gangrun.logscan.evidence import CHILDREN, LONGEST_SHUTDOWN, SAME_FAILURE, SAME_MOMENT, Error
from gangrun.logscan.layers import body
from gangrun.logscan.tracebacks import COLLECTIVE_CALL
from gangrun.policy.cause import failures
from gangrun.policy.gangs.lifecycle import Phase
from gangrun.policy.outcome import COLLECTIVE, COMPLAINTS, Failure
from gangrun.policy.stalls.verdict import Verdict
from gangrun.policy.state import JobEntry, State
from gangrun.wording import counted, listed, span

SKEW = 1.0
"""By so many seconds, word from one job may overtake word from another."""
_SLOWEST_ANSWER, _LAST_ANSWER = 30.0, 5.0
"""How long after a server's error its client may fail because of it: the first if the server has
been silent since, and otherwise the second."""
_LONGEST_REQUEST = 600.0
_UNANSWERED = ("connection_lost", "connection_refused", *COLLECTIVE)
_LAST_CALL = 6
_REQUEST = re.compile(r"(?i)rpc\b|zmq|raise_for_status|HTTP(?:Status)?Error|url:? '?http:")
_NO_ANSWER = re.compile(r"(?:Read|Socket|API)Timeout")
_QUOTED = 40
_WORKER_ADDRESS = re.compile(r"(?m)^\s*ip: (\S+)$")


class Suspect(NamedTuple):
    """A running job that printed an error before another job failed."""

    job: JobEntry
    error: Error

    def as_cause(self, failed: Failure) -> Failure:
        lead = failed.onset - self.error.time
        when = span(lead) if lead > SKEW else "just"
        what = f"printed this {when} before {failed.job} failed, though it did not exit"
        found = failures.of_error(self.job, what, self.error)
        return attrs.evolve(found, exit_code=failed.exit_code)


def of(state: State, failed: Failure) -> list[Suspect]:
    """The suspects in its own gang and among the services, the likeliest first."""
    found = _suspects(state, state.jobs[failed.job], failed) if failed.job else ()
    return sorted(found, key=lambda s: (not s.error.fatal, s.error.form == "line", s.error.time))


def cause_of(state: State, failed: Failure) -> Failure:
    """The job that brought this failure about, or else the failure itself."""
    if not failed.job:
        return failed
    job, suspects = state.jobs[failed.job], of(state, failed)
    # A rank that has lost a server, or a file, is still the one that the other ranks wait for.
    victims = COLLECTIVE if failed.means in COLLECTIVE else COMPLAINTS
    # A server whose own ranks have lost each other is still why its client got no answer.
    spared = COLLECTIVE if failed.means == "bad_response" else ()
    own = [s for s in suspects if s.error.means not in victims or s.error.means in spared]
    for suspect in own:
        if _explains(suspect, job, failed):
            is_sure = suspect.error.fatal or failed.means in COLLECTIVE
            cause = suspect.as_cause(failed)
            return _doubted(
                _named_rank(state, cause) or cause, None if is_sure else job, failed.error
            )
    named = _named_rank(state, failed) or _node_of_worker(state, job, failed)
    if named := named or _troubled_server(state, failed):
        return named
    verdict = job.gang.watch.verdict
    if verdict and verdict.culprits and failed.means == "collective_timeout":
        return _by_verdict(state, verdict, failed)
    finished = [mate for mate in job.gang.jobs if mate.state is JobState.COMPLETED]
    early = min(finished, key=lambda m: (not failures.open_error(m), m.exited_at), default=None)
    if early and failed.means in COLLECTIVE:
        if 2 * len(finished) > len(job.gang.jobs) and not failures.open_error(early):
            others = counted(len(finished), "other rank")
            what = f"{failed.what}, in a call that {others} finished without"
            return attrs.evolve(failed, what=what, means="own", advice=known_errors.SAME_CALLS)
        return _left_early(state, early, failed)
    if early and failed.means == "connection_lost":
        return _doubted(attrs.evolve(failed, advice=None), early)
    if failed.means == "collective_timeout":
        return _absent_rank(state, job, failed)
    if failed.means == "rank_gone" and (peer := _troubled_rank(job, failed)):
        found = failures.of_job(state, peer, f"printed this before {job.name} lost a peer")
        return _doubted(attrs.evolve(found, exit_code=failed.exit_code), job, failed.error)
    if failed.means == "rank_gone" and (peer := _named_node(state, job, failed)):
        what = f"is on the node to which {job.name} lost its connection"
        found = failures.of_job(state, peer, what, failed.advice)
        return _doubted(attrs.evolve(found, exit_code=failed.exit_code), job, failed.error)
    is_weak = failed.secondary or not (failed.error or failed.crashed)
    recent = (s for s in own if s.error.fatal or s.error.time > failed.onset - SAME_FAILURE)
    other = next(recent, None)
    if other and (is_weak or (other.error.fatal and not other.job.evidence.went_on)):
        return _doubted(failed, other.job, other.error.message)
    return failed


def was_communicating(failed: Failure) -> bool:
    """An error in such a call may be a complaint, in words that we do not know."""
    return not failed.advice and bool(COLLECTIVE_CALL.search("\n".join(failed.lines[-_LAST_CALL:])))


def _troubled_server(state: State, failed: Failure) -> Failure | None:
    """A server lives on after a request has failed, and may log that with no traceback.

    It is the cause if its client quotes it, got no proper answer, or failed in the same moment.
    Otherwise it is only named.
    """
    text, own = "\n".join(failed.lines[-_LAST_CALL:]), state.jobs[failed.job or ""]
    # After a time-out, the trouble may be as old as the request.
    has_timed_out = bool(_NO_ANSWER.search(text)) and failed.means in _UNANSWERED
    since = failed.onset - (_LONGEST_REQUEST if has_timed_out else _LAST_ANSWER)
    servers = [
        job
        for role in state.services()
        for gang in state.gangs_in(role, Phase.UP)
        for job in gang.jobs
        if gang is not own.gang and job.evidence.clues
        if max(since, gang.ready_at) < job.evidence.clue_at <= failed.onset
    ]
    is_quoted = any(clue[-_QUOTED:] in text for job in servers for clue in job.evidence.clues)
    is_sure = is_quoted or has_timed_out or failed.means == "bad_response"
    if not (servers and (is_sure or _REQUEST.search(text))):
        return None
    first = min(servers, key=lambda job: job.evidence.clue_at)
    if not is_sure and failed.onset - first.evidence.clue_at > SKEW:
        return _doubted(failed, first, first.evidence.clues[0])
    what = f"printed this before {failed.job} failed, though it did not exit"
    found = failures.of_job(state, first, what)
    return _doubted(
        attrs.evolve(found, exit_code=failed.exit_code, onset=failed.onset), own, failed.error
    )


def cause_of_hang(state: State, hang: Failure) -> Failure | None:
    """The job whose error the hung gang has been waiting behind, if there is one."""
    job = state.jobs[hang.job or ""]
    own = [Suspect(job, error)] if (error := failures.open_error(job)) else []
    for other, error in [*own, *of(state, attrs.evolve(hang, onset=state.now))]:
        if error.means in COMPLAINTS:
            continue
        is_near = other.gang is job.gang and error.form != "line"
        if error.fatal or is_near:
            what = f"printed this, and then {job.gang.role.name} {hang.what}"
            return attrs.evolve(failures.of_error(other, what, error), onset=hang.onset)
    return None


def _suspects(state: State, own: JobEntry, failed: Failure) -> Iterator[Suspect]:
    latest = failed.onset + SKEW * failed.secondary
    jobs = filter(None, map(state.jobs.get, state.with_errors))
    near = (job for job in jobs if job.gang is own.gang or job.gang.role.service)
    for job in sorted(near, key=lambda job: job.name):
        if job is own or job.state is not JobState.RUNNING or job.stopped:
            continue
        # Other ranks may take some steps alone, before they next wait for this one.
        is_awaited = failed.means == "collective_timeout"
        error = failures.open_error(job, LONGEST_SHUTDOWN if is_awaited else SAME_MOMENT)
        if (
            failed.means == "bad_response"
            and job.gang.role.service
            and job.evidence.errors
            and not error
        ):
            # A server lives on after it has failed a request.
            error = failures.first_real_error(job.evidence.errors)
            is_new = error.time > max(failed.onset - _LAST_ANSWER, job.gang.ready_at)
            error = error if is_new else None
        # A process may close its connections first, and print its last error only afterwards.
        if error and (error.time < latest or (error.fatal and failed.secondary)):
            yield Suspect(job, error)


def _explains(suspect: Suspect, job: JobEntry, failed: Failure) -> bool:
    (other, error), is_mate = suspect, suspect.job.gang is job.gang
    age = failed.onset - error.time
    if error.fatal:
        is_silent = other.evidence.progressed_at < error.time + SAME_MOMENT
        return failed.secondary or (is_silent and (is_mate or age < SAME_FAILURE))
    is_idle = job.gang.progressed_at < error.time + SAME_MOMENT
    is_last_word = is_idle and not other.evidence.went_on
    if error.form == "line" and not error.advice:
        unanswered = COLLECTIVE if is_mate else _UNANSWERED
        return is_last_word and failed.means in unanswered and age < 2 * LONGEST_SHUTDOWN
    if failed.means == "bad_response":
        return other.gang.role.service and age < _SLOWEST_ANSWER
    if failed.means in COLLECTIVE:
        return is_mate or is_idle
    if not failed.secondary:
        # Whatever its words, it came second: to a rank's last error, or while it talked to others.
        was_talking = was_communicating(failed)
        if is_mate:
            is_dying = is_idle and error.form == "traceback" and age < SAME_MOMENT
            is_explained = is_dying or (is_last_word and (was_talking or error.reaches_top))
            return bool(failed.error) and is_explained and age > 0
        return is_last_word and was_talking and 0 < age < SAME_FAILURE
    # A server catches most exceptions. It may be stuck if one has ended a thread or a process.
    has_lost_part = is_last_word and not CHILDREN.isdisjoint(error.source.split())
    may_be_stuck = is_mate or age < (_LONGEST_REQUEST if has_lost_part else SAME_MOMENT)
    return failed.means == "connection_lost" and is_idle and may_be_stuck


def _named_rank(state: State, failed: Failure) -> Failure | None:
    """An error that names another rank of its gang points there, unless that has complained too."""
    own = state.jobs[failed.job or ""]
    if failed.rank is None or failed.rank >= len(own.gang.jobs) or own.gang.role.server:
        return None
    other = own.gang.jobs[failed.rank]
    error = failures.open_error(other)
    if other is own or (error and error.means in COMPLAINTS and error.rank != failed.rank):
        return None
    what = f"is named by the error with which {own.name} failed"
    lines = (*failures.last_lines(other)[-3:], *failed.lines)
    found = attrs.evolve(failed, job=other.name, node=other.slot.node, what=what, lines=lines)
    if error and error.form != "line":
        found = failures.of_error(other, "printed this, and was named by its peers", error)
    return attrs.evolve(found, exit_code=failed.exit_code, onset=failed.onset, means="own")


def _node_of_worker(state: State, driver: JobEntry, failed: Failure) -> Failure | None:
    """A driver has lost a worker, which ran within a job of its cluster on another node."""
    addresses = _WORKER_ADDRESS.findall("\n".join(failed.lines))
    if failed.means != "connection_lost" or not addresses:
        return None
    for job in (job for job in state.all_jobs() if job.gang.role.engine.cluster):
        node = job.slot.node
        if node != driver.slot.node and state.nodes[node].node.address == addresses[-1]:
            what = f"has lost a worker process, for which {driver.name} failed"
            return attrs.evolve(failed, job=job.name, node=node, what=what, means="own")
    return None


def _troubled_rank(job: JobEntry, failed: Failure) -> JobEntry | None:
    """The first rank to tell of trouble since its gang last moved, if it is still there."""
    since = max(job.gang.progressed_at, failed.onset - LONGEST_SHUTDOWN)
    first = min(
        (mate for mate in job.gang.jobs if mate.evidence.clues and mate.evidence.clue_at > since),
        key=lambda mate: mate.evidence.clue_at,
        default=job,
    )
    is_silent = first.state is JobState.RUNNING and not failures.open_error(first)
    return first if is_silent and first.evidence.clue_at < failed.onset else None


def _named_node(state: State, job: JobEntry, failed: Failure) -> JobEntry | None:
    """The quietest job on another node, whose name or address the complaint has."""
    words = set(re.findall(r"[\w.-]+", "\n".join(failed.lines)))
    nodes = {name for name, entry in state.nodes.items() if words & {name, entry.node.address}}
    near = (other for other in job.gang.jobs if other.slot.node in nodes - {job.slot.node})
    silent = (j for j in near if j.state is JobState.RUNNING and not failures.open_error(j))
    return min(silent, key=lambda other: other.evidence.printed_at, default=None)


def _by_verdict(state: State, verdict: Verdict, failed: Failure) -> Failure:
    """Ranks have timed out, after they had said for whom they were waiting."""
    culprit = state.jobs[verdict.culprits[0]]
    what = f"held the others up until they timed out: {verdict.what}"
    is_there = culprit.state is JobState.RUNNING and not verdict.is_deadlock
    lines = failures.last_lines(culprit) if is_there else ()
    return Failure(
        node=culprit.slot.node,
        job=culprit.name,
        what=what,
        exit_code=failed.exit_code,
        onset=failed.onset,
        lines=lines,
        advice=known_errors.SAME_CALLS if verdict.is_deadlock else known_errors.SEE_THE_STACKS,
    )


def _left_early(state: State, early: JobEntry, failed: Failure) -> Failure:
    what = f"exited with code 0 while {failed.job} still needed it"
    found = failures.of_job(state, early, what)
    advice = found.advice if found.error else known_errors.SAME_CALLS
    return attrs.evolve(found, exit_code=failed.exit_code, onset=early.exited_at, advice=advice)


def _absent_rank(state: State, job: JobEntry, failed: Failure) -> Failure:
    """Ranks that time out were waiting for one that does not, since it never got that far."""
    running = (mate for mate in job.gang.jobs if mate.state is JobState.RUNNING)
    silent = [
        mate
        for mate in running
        if not (error := failures.open_error(mate)) or error.means not in COLLECTIVE
    ]
    if len(silent) == 1 and len(job.gang.jobs) > 2:
        others = listed([mate.name for mate in job.gang.jobs if mate not in silent], 3)
        found = failures.of_job(
            state, silent[0], f"never reached the call in which {others} timed out"
        )
        found = attrs.evolve(found, exit_code=failed.exit_code, onset=failed.onset)
        return _doubted(attrs.evolve(found, advice=known_errors.SEE_THE_STACKS), job, failed.error)
    return _doubted(failed, min(silent, key=lambda m: m.evidence.printed_at, default=None))


def _doubted(cause: Failure, other: JobEntry | None, line: str | None = None) -> Failure:
    if not other:
        return cause
    line = line or "".join(failures.last_lines(other, warnings=0)[-1:])
    said = f"its last line: {body(line)}" if line else "it printed nothing"
    ended = ", which had exited with code 0" if other.state is JobState.COMPLETED else ""
    return attrs.evolve(cause, doubt=f"the other suspect is {other.name}{ended}; {said}")
