"""Telling the user unasked when ranks have waited for too long, and when they move again.

A waiting rank speaks up by itself, so a healthy run is never asked anything.
"""

from gangrun import events
from gangrun.policy.cause import failures
from gangrun.policy.gangs.lifecycle import LIVE
from gangrun.policy.stalls import survey
from gangrun.policy.stalls.verdict import Verdict
from gangrun.policy.state import GangEntry, JobEntry, State
from gangrun.policy.step import Step
from gangrun.wording import span

LONG_WAIT, _TIMES_THE_LONGEST = 30.0, 5
_GATHER_TIME = 1.5
"""Ranks that began to wait together have all said so by then."""


def is_watched(gang: GangEntry) -> bool:
    """An idle server's ranks wait for each other for as long as no request comes."""
    return not gang.role.service or gang.role.engine.cluster


def on_rank_waits(step: Step, job: JobEntry, event: events.RankWaits) -> None:
    watch, process = job.gang.watch, event.process
    if not is_watched(job.gang):
        return
    key = f"{job.name} {process.get('world')} {process.get('rank')}"
    watch.waits.pop(key, None)
    watch.waited = max(watch.waited, process.get("waited", 0))
    if process.get("wait") and "waited" not in process:
        watch.waits[key] = {**process, "since": step.state.now - event.age - process["idle"]}
    _check_in(step, job.gang, _GATHER_TIME)


def check(step: Step, gang: GangEntry) -> None:
    """Judge by what ranks have said. The whole gang is asked only if a notice seems due."""
    state, watch = step.state, gang.watch
    if gang.phase not in LIVE or not 0 < watch.check_at <= state.now:
        return
    watch.check_at = 0.0
    if state.investigation or (watch.waited and any(map(failures.open_error, gang.jobs))):
        _check_in(step, gang, LONG_WAIT)  # A wait that ends in an error has not moved.
        return
    said: dict[str, list[dict[str, object]]] = {}
    for key, process in watch.waits.items():
        said.setdefault(key.split()[0], []).append(
            {**process, "idle": state.now - process["since"]}
        )
    found = survey.verdict(gang, said)  # type: ignore[arg-type]
    if watch.waited and not (found and found.seconds >= watch.waited):
        _on_moved(step, gang)
    watch.verdict = found
    if found and not watch.notice:
        left = 0 if found.is_deadlock else _patience(state, gang) - found.seconds
        if left <= 0:
            survey.begin(step, gang)
        _check_in(step, gang, left if left > 0 else LONG_WAIT)


def on_surveyed(step: Step, gang: GangEntry, found: Verdict | None) -> None:
    state, watch = step.state, gang.watch
    if not (found and watch.waits) or watch.notice or state.silent_nodes_of(gang):
        return
    if found.is_deadlock or found.seconds >= _patience(state, gang) - _GATHER_TIME:
        watch.notice = f"{gang.role.name} is stalled: {found.what}"
        step.say(f"{watch.notice}; see `launch why {state.run_id}`")
        fields = {
            "culprits": found.culprits,
            "what": found.what,
            "seconds": round(found.seconds, 1),
        }
        step.record("stalled", role=gang.role.name, gang=gang.plan.index, **fields)


def _on_moved(step: Step, gang: GangEntry) -> None:
    longest, watch, role = step.state.longest_waits, gang.watch, gang.role.name
    longest[role] = max(longest.get(role, 0), watch.waited)
    if watch.notice:
        step.say(f"{role} moves again, after {span(watch.waited)}")
        step.record("moving", role=role, gang=gang.plan.index, seconds=round(watch.waited, 1))
    watch.notice, watch.waited = "", 0.0


def _patience(state: State, gang: GangEntry) -> float:
    return max(LONG_WAIT, _TIMES_THE_LONGEST * state.longest_waits.get(gang.role.name, 0))


def _check_in(step: Step, gang: GangEntry, delay: float) -> None:
    if not 0 < gang.watch.check_at <= step.state.now + delay:
        gang.watch.check_at = step.state.now + delay
        step.state.set_timer("stall", delay, gang.name, None)
