"""A gang that will not be restarted: holding it for a mend, or going on without it."""

from collections.abc import Iterable, Sequence

from gangrun.policy.gangs import health, starting, stopping
from gangrun.policy.gangs.lifecycle import IDLE, LIVE, Phase
from gangrun.policy.outcome import Failure, Hold, Outcome
from gangrun.policy.state import GangEntry, State
from gangrun.policy.step import Step
from gangrun.status import RunState
from gangrun.wording import listed

_HOLD_TIMEOUT = 1800.0


def apply(step: Step, gang: GangEntry, failure: Failure) -> bool:
    """Follow the role's `min_ready` and `on_failure`. False if the run must end."""
    spec = gang.role.spec
    if dispensable(step.state, [gang]):
        go_without(step, [gang], failure)
    elif spec.on_failure == "hold":
        _hold(step, gang, failure, spec.hold_timeout or _HOLD_TIMEOUT)
    else:
        return False
    return True


def dispensable(
    state: State, gangs: Iterable[GangEntry], *, or_added: bool = False
) -> list[GangEntry]:
    """Those of these gangs that the run can do without, all at once.

    With `or_added`, a service that has been scaled up may also go back to its first size.
    """
    left: dict[str, int] = {}
    found: list[GangEntry] = []
    for gang in gangs:
        name, spec = gang.role.name, gang.role.spec
        least = spec.min_ready or gang.role.replicas * or_added
        if least and name not in left:
            others = (other for other in state.gangs[name] if other.name not in state.successors)
            left[name] = sum(other.wanted and not other.held for other in others)
        if least:
            left[name] -= not gang.held
        may_go = spec.on_failure == "continue" and not _is_awaited(state, gang, found)
        if may_go or (least and left[name] >= least):
            found.append(gang)
    return found


def go_without(step: Step, gangs: Sequence[GangEntry], failure: Failure) -> None:
    for gang in gangs:
        step.state.give_up(gang, failure)
        health.leave_outages(step, gang, recovered=False)
        step.record("given_up", role=gang.role.name, gang=gang.plan.index, cause=str(failure))
        if gang.phase in LIVE:
            stopping.stop_now(step, gang)
        elif gang.phase in IDLE:
            stopping.cancel(step, gang)
    if gangs:
        heading = f"{failure}; the run goes on without {listed([gang.name for gang in gangs])}"
        step.say("\n".join([heading, *failure.explained(brief=True)]))


def end_hold(step: Step, hold: Hold, why: str) -> None:
    stopping.stop_run(step, Outcome(RunState.FAILED, hold.cause.exit_code, why, hold.cause))


def _is_awaited(state: State, gang: GangEntry, leaving: Sequence[GangEntry]) -> bool:
    """It is the last of its role, and a role that comes after that has yet to start."""
    name = gang.role.name
    later = (other for other, role in state.roles.items() if name in role.after)
    if not any(g.wanted and g.started_as is None for other in later for g in state.gangs[other]):
        return False
    return all(g.failure or g.removed or g is gang or g in leaving for g in state.gangs[name])


def _hold(step: Step, gang: GangEntry, failure: Failure, seconds: float) -> None:
    state = step.state
    hold = gang.held = Hold(state.new_id(), failure, seconds)
    health.leave_outages(step, gang, recovered=False)
    state.set_timer("hold", seconds, gang.name, hold.id)
    if gang.phase in LIVE:
        stopping.stop_now(step, gang)
    elif gang.phase is not Phase.STOPPING:
        starting.prepare(step, gang)
    step.record("held", cause=str(failure), **failure.as_data(), seconds=seconds)
    step.say(hold.report(state.run_id))
