"""Stopping gangs in order, ending the run, and knowing when nothing of a job is left."""

import itertools
import signal

from gangrun.jobs import JobState, exit_code
from gangrun.plan.roles import stop_waves
from gangrun.policy import actions
from gangrun.policy.gangs import starting
from gangrun.policy.gangs.lifecycle import IDLE, LIVE, Phase
from gangrun.policy.outcome import Failure, Outcome, killed_note
from gangrun.policy.state import GangEntry, JobEntry, State
from gangrun.policy.step import Step
from gangrun.status import RunState

KILL_TIMEOUT = 60.0
"""How long a process may outlast SIGKILL, as it does in a hung driver, before we go without it."""
_FENCE_MARGIN = 4.0


def end_run(step: Step, outcome: Outcome) -> None:
    state = step.state
    state.outcome, state.investigation = outcome, None
    step.record("ending", state=outcome.state.name)
    for gang in state.all_gangs():
        if gang.phase in (*LIVE, Phase.DRAINING):
            stop_in_turn(step, gang)
        elif gang.phase in IDLE:
            cancel(step, gang)
    for job in state.all_jobs():
        if job.fenced:  # Nothing will replace it, so it need not be waited for.
            on_ended(step, job)


def stop_run(step: Step, outcome: Outcome) -> None:
    """End the run and say why, unless it is ending already."""
    if not step.state.outcome:
        step.say(f"{outcome.reason}; stopping the run")
        end_run(step, outcome)


def fail_run(step: Step, cause: Failure, why: str = "") -> None:
    step.say(f"{cause}; stopping the run")
    end_run(step, Outcome(RunState.FAILED, cause.exit_code, why, cause))


def cancel(step: Step, gang: GangEntry) -> None:
    """End a gang that has no process."""
    step.move(gang, Phase.ENDED)
    for job in gang.jobs:
        job.end_as(JobState.CANCELLED)


def stop_now(step: Step, gang: GangEntry) -> None:
    """Stop a gang. If the run goes on and still wants it, it then starts again."""
    step.move(gang, Phase.STOPPING)
    _send_stop(step, gang)


def stop_in_turn(step: Step, gang: GangEntry) -> None:
    """As `stop_now`, but only after the stopping gangs that may use this one have gone."""
    step.move(gang, Phase.STOPPING)
    step.state.stop_queue.setdefault(gang.role.name, []).append(gang.name)


def stop_next_wave(step: Step) -> None:
    state = step.state
    for wave in stop_waves(state.roles) if state.stop_queue else ():
        for role in wave:
            for job in filter(None, map(state.jobs.get, state.stop_queue.pop(role, ()))):
                if job.gang.phase is Phase.STOPPING:
                    _send_stop(step, job.gang)
        stopping = [role for role in wave if role in state.by_phase[Phase.STOPPING]]
        if stopping and not (state.unreachable and _only_silence_is_left(state, stopping)):
            return


def _only_silence_is_left(state: State, roles: list[str]) -> bool:
    """Whether their stopping jobs are all on nodes that have been silent for over their grace."""
    gangs = (gang for role in roles for gang in state.gangs_in(role, Phase.STOPPING))
    for job in (job for gang in gangs for job in gang.jobs if job.start_id):
        silence = state.nodes[state.leases[job.start_id or 0].node].silence
        if not silence or state.now < silence.heard_at + job.gang.role.grace:
            return False
    return True


def kill_all(step: Step) -> None:
    state = step.state
    state.killing, state.stop_queue = True, {}
    for role in state.gangs:
        for gang in state.gangs_in(role, Phase.STOPPING):
            _send_stop(step, gang)


def fence(step: Step, job: JobEntry, stops_within: float | None) -> None:
    """Wait until a lost node must have ended a job. With no time given, it is known to have."""
    job.end_as(JobState.LOST)
    job.fenced = True
    step.withdraw(job.gang)
    wait = 0 if stops_within is None else note_time_to_clear(step.state, job, stops_within)
    step.state.set_timer("fence", 0 if step.state.outcome else wait, job.name, job.start_id)


def note_time_to_clear(state: State, job: JobEntry, stops_within: float) -> float:
    """The longest that a node takes to end this job by itself, after the roles that go first."""
    total = stops_within + _FENCE_MARGIN + job.stop_delay + job.gang.role.grace
    node, own = state.leases[job.start_id or 0].node, job.gang.role.name
    for wave in itertools.takewhile(lambda wave: own not in wave, stop_waves(state.roles)):
        here = (name for name in wave if any(gang.is_on(node) for gang in state.gangs[name]))
        total += max((state.roles[name].grace for name in here), default=0)
    state.nodes[node].clear_at = max(state.nodes[node].clear_at, state.now + total)
    return total


def give_up_suspended(step: Step) -> None:
    """A suspended job cannot be stopped. The scheduler ends it once the nodes are given up."""
    for job in step.state.jobs.values():
        if job.start_id:
            job.end_as(JobState.CANCELLED)
            on_ended(step, job)


def expect_end(step: Step, gang: GangEntry, grace: float) -> None:
    """Set the timer after which a gang's remaining processes count as unkillable."""
    time_to_be_lost = step.blueprint.spec.cluster.node_timeout + _FENCE_MARGIN
    step.set_gang_timer("stop", grace + max(KILL_TIMEOUT, time_to_be_lost), gang)


def on_last_process_gone(step: Step, job: JobEntry, *, was_killed: bool) -> None:
    state = step.state
    # Not every launcher says so, but then the exit code of a stopped job does.
    was_killed |= job.state is JobState.CANCELLED and job.exit_code == exit_code(-signal.SIGKILL)
    if was_killed and not state.killing:
        step.record("killed", job=job.name, grace=job.gang.role.grace)
        if job.name not in state.killed:
            state.killed.append(job.name)
        if not state.outcome:  # Otherwise the closing report is about to say so.
            step.say(killed_note([job.name]))
    on_ended(step, job)


def on_ended(step: Step, job: JobEntry, *, keep_lease: bool = False) -> None:
    """Wait no longer for a job. Once the last of its gang has ended, the gang moves on."""
    gang, state = job.gang, step.state
    if job.start_id and not keep_lease:
        del state.leases[job.start_id]
    job.start_id, job.fenced = None, False
    state.with_errors.discard(job.name)
    gang.alive -= 1
    if gang.alive:
        return
    if gang.phase is Phase.STOPPING and gang.wanted and not state.outcome:
        starting.prepare(step, gang)
    else:
        step.move(gang, Phase.ENDED)


def _send_stop(step: Step, gang: GangEntry) -> None:
    grace = 0 if step.state.killing else gang.role.grace
    step.withdraw(gang)
    for job in gang.jobs:
        if job.start_id and not job.fenced:
            job.stopped = True
            step.do(actions.Stop(job.name, grace))
    expect_end(step, gang, grace)
