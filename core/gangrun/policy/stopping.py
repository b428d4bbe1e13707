"""Stopping gangs in order, ending the run, and knowing when nothing of a job is left."""

from collections.abc import Iterator, Mapping

from gangrun.engine import Role
from gangrun.jobs import JobState
from gangrun.policy import actions, starting
from gangrun.policy.lifecycle import IDLE, LIVE, Phase
from gangrun.policy.outcome import Failure, Outcome
from gangrun.policy.state import GangEntry, JobEntry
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


def fail_run(step: Step, cause: Failure, why: str = "") -> None:
    step.say(f"{cause}; stopping the run")
    end_run(step, Outcome(RunState.FAILED, cause.exit_code, why, cause))


def cancel(step: Step, gang: GangEntry) -> None:
    """End a gang that has no process."""
    step.move(gang, Phase.ENDED)
    for job in gang.jobs:
        job.state = JobState.CANCELLED if job.state.active else job.state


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
    for wave in _waves(state.roles) if state.stop_queue else ():
        for role in wave:
            for job in filter(None, map(state.jobs.get, state.stop_queue.pop(role, ()))):
                if job.gang.phase is Phase.STOPPING:
                    _send_stop(step, job.gang)
        if any(role in state.by_phase[Phase.STOPPING] for role in wave):
            return


def kill_all(step: Step) -> None:
    state = step.state
    state.killing, state.stop_queue = True, {}
    for role in state.gangs:
        for gang in state.gangs_in(role, Phase.STOPPING):
            _send_stop(step, gang)


def fence(step: Step, job: JobEntry) -> None:
    """Wait until a job must have ended, since the loss of its node does not prove that it has."""
    job.state, job.fenced = JobState.LOST if job.state.active else job.state, True
    step.withdraw(job.gang)
    wait = step.blueprint.spec.cluster.node_timeout + _FENCE_MARGIN + job.gang.role.spec.grace
    is_replaced = not (step.state.outcome or job.gang.is_fork_server)
    step.state.set_timer("fence", wait if is_replaced else 0, job.name, job.start_id)


def expect_end(step: Step, gang: GangEntry, grace: float) -> None:
    """Set the timer after which a gang's remaining processes count as unkillable."""
    time_to_be_lost = step.blueprint.spec.cluster.node_timeout + _FENCE_MARGIN
    step.set_gang_timer("stop", grace + max(KILL_TIMEOUT, time_to_be_lost), gang)


def on_ended(step: Step, job: JobEntry, *, keep_lease: bool = False) -> None:
    """Wait no longer for a job. Once the last of its gang has ended, the gang moves on."""
    gang, state = job.gang, step.state
    if job.start_id and not keep_lease:
        del state.leases[job.start_id]
    job.start_id, job.fenced = None, False
    gang.alive -= 1
    if gang.alive:
        return
    if gang.phase is Phase.STOPPING and gang.wanted and not state.outcome:
        starting.prepare(step, gang)
    else:
        step.move(gang, Phase.ENDED)


def _send_stop(step: Step, gang: GangEntry) -> None:
    grace = 0 if step.state.killing else gang.role.spec.grace
    step.withdraw(gang)
    for job in gang.jobs:
        if job.start_id and not job.fenced:
            job.stopped = True
            step.do(actions.Stop(job.name, grace))
    expect_end(step, gang, grace)


def _waves(roles: Mapping[str, Role]) -> Iterator[list[str]]:
    """The order of stopping: roles that finish, then each service after all that wait for it."""
    yield [name for name, role in roles.items() if not role.service]
    rest = [role for role in roles.values() if role.service]
    while rest:
        needed = {name for role in rest for name in role.after}
        yield [role.name for role in rest if role.name not in needed]
        rest = [role for role in rest if role.name in needed]
