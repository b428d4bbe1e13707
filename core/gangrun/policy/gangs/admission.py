"""Keeping servers that have missed an update of their weights away from the trainers."""

from collections.abc import Collection

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.plan.checks import stale_weights
from gangrun.policy import actions
from gangrun.policy.commands import Admit
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.state import GangEntry, State
from gangrun.policy.step import LONG_WAIT, Step
from gangrun.wording import listed, span


def check_choice(
    state: State, role: Role, event: str, restarting: Collection[GangEntry] = ()
) -> None:
    """Refuse to bring up a server beside a running trainer, unless its `admission` is given."""
    if problem := stale_weights(role, event):
        trainers = (name for name, other in state.roles.items() if not other.service)
        if any(g not in restarting for name in trainers for g in state.gangs_in(name, *LIVE)):
            raise Refusal(f"{problem}; that takes a new run")


def is_needed(state: State, role: Role) -> bool:
    """Whether a server that has been out of reach must wait, since it may have missed an update."""
    has_trainer = not all(other.service for other in state.roles.values())
    return role.spec.admission == "manual" or (has_trainer and bool(stale_weights(role, "")))


def change_addresses(gangs: Collection[GangEntry]) -> None:
    """Give new ports to those that will wait, since a trainer may still hold the old ones."""
    for gang in gangs:
        if gang.role.spec.admission == "manual" and gang.attempt == gang.started_as:
            for job in gang.jobs:
                job.needs_ports = True


def on_up(step: Step, gang: GangEntry) -> None:
    spec = gang.role.spec
    # The trainers have not waited for it, so it may have missed an update.
    is_extra = spec.min_ready and step.state.count(gang.role.name, Phase.UP) > spec.min_ready
    gang.unadmitted |= bool(is_extra) and spec.admission == "manual"


def remind(step: Step, gang: GangEntry) -> None:
    if gang.waits_for_admission:
        step.say(
            f"{gang.name} has waited {span(LONG_WAIT)} for admission, and gets no work; a trainer"
            f" must update its weights and admit it, or run `launch admit {step.state.run_id}"
            f" {gang.name}`"
        )


def admit(step: Step, command: Admit) -> bool:
    """Offer a waiting server. False if that attempt is gone, and its update with it."""
    gangs = step.state.gangs.get(command.role, [])
    gang = gangs[command.gang] if 0 <= command.gang < len(gangs) else None
    if not (gang and gang.attempt == command.attempt and gang.phase is Phase.UP and gang.published):
        return False
    if gang.unadmitted:
        _offer(step, gang)
    return True


def admit_by_hand(step: Step, name: str) -> str:
    """Offer the waiting server of a job, or all those of a role. Raises `Refusal`."""
    waiting = [gang for gang in step.state.all_gangs() if gang.waits_for_admission]
    chosen = [g for g in waiting if name in (g.role.name, *(job.name for job in g.jobs))]
    if not chosen:
        others = listed([gang.name for gang in waiting]) or "no server"
        raise Refusal(f"'{name}' does not wait for admission; {others} does")
    for gang in chosen:
        _offer(step, gang)
    step.say(done := f"admitted {listed([gang.name for gang in chosen])}, as asked")
    return done


def _offer(step: Step, gang: GangEntry) -> None:
    gang.unadmitted = False
    step.record("admitted", role=gang.role.name, gang=gang.plan.index, attempt=gang.attempt)
    step.publish(gang)
    step.do(actions.Withdraw(gang.role.name, gang.plan.index, waiting=True))
