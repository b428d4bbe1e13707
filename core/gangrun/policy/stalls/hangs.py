"""A role's `hang_timeout`: failing a gang that shows no progress, with the verdict as the cause."""

from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.outcome import Failure
from gangrun.policy.stalls import stacks, survey
from gangrun.policy.stalls.verdict import Process, Verdict
from gangrun.policy.state import GangEntry, State
from gangrun.policy.step import Step
from gangrun.why import distinct
from gangrun.wording import listed, span

_MOST_LINES = 20


def check(step: Step, gang: GangEntry) -> None:
    """Ask a gang that has been silent for its `hang_timeout`, and in any case check again."""
    if (wait := _time_left(step.state, gang)) <= 0 and not step.state.investigation:
        survey.begin(step, gang)
    step.set_gang_timer("hang", wait if wait > 0 else 1, gang)


def on_surveyed(
    step: Step, gang: GangEntry, answers: dict[str, list[Process]], found: Verdict | None
) -> None:
    state, limit = step.state, gang.role.spec.hang_timeout or 0
    gang.watch.moved_at = max(gang.watch.moved_at, survey.progressed_at(state, answers))
    running = [job.name for job in gang.jobs if job.state is JobState.RUNNING]
    if _time_left(state, gang) > 0 or state.investigation or not running:
        return
    step.actions += (actions.SaveStack(j, stacks.text(p, whole=True)) for j, p in answers.items())
    has_beats = any(job.evidence.heartbeat_at for job in gang.jobs)
    what = f"hung: no {'heartbeat' if has_beats else 'output'} for {span(limit)}"
    if found:
        culprits, what = found.culprits, f"{what}; {found.what}"
    elif gang.watch.moved_at:
        culprits = [job for job in running if stacks.is_stopped(answers.get(job, ()))]
        what += "; no rank waits for another"
    elif culprits := stacks.unlike_the_rest({j: answers.get(j, []) for j in running}, surely=False):
        what += f"; unlike the rest: {listed(culprits)}"
    job = state.jobs[(culprits or running)[0]]
    texts = {
        name: stacks.text(answers[name]) for name in (*culprits, *running) if answers.get(name)
    }
    hang = Failure(
        node=job.slot.node,
        job=job.name,
        what=what,
        onset=state.now - limit,
        lines=(*failures.last_lines(job)[-3:], *distinct(texts, _MOST_LINES)),
        means="own" if culprits or len(running) == 1 else "collective_timeout",
        advice="each job's whole stack is saved beside its log" if texts else None,
    )
    root_cause.report_hang(state, hang)


def _time_left(state: State, gang: GangEntry) -> float:
    beats = [job.evidence.heartbeat_at for job in gang.jobs if job.evidence.heartbeat_at]
    signs = beats or [gang.watch.moved_at, *(job.evidence.printed_at for job in gang.jobs)]
    latest = max(*signs, gang.watch.up_at, state.output_blocked_at)
    return latest + (gang.role.spec.hang_timeout or 0) - state.now
