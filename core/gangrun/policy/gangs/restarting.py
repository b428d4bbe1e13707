"""Starting gangs again, after a failure or on request: which go together, and in what order."""

from collections.abc import Collection, Mapping

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.policy import actions
from gangrun.policy.gangs import admission, standbys, starting, stopping
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.nodes import free_nodes, node_checks
from gangrun.policy.state import GangEntry, Restart, State
from gangrun.policy.step import Step
from gangrun.spec.model import RoleSpec
from gangrun.wording import did_you_mean, listed

Delays = dict[GangEntry, float]
"""The gangs that are to start again, each with its back-off."""


def chosen(state: State, target: str | None) -> list[GangEntry]:
    """The gangs that a role or a job stands for. Raises `Refusal`.

    With no target, they are those that are held, or else all that have not ended.
    """
    if target is None:
        wanted = [gang for gang in state.all_gangs() if gang.wanted]
        gangs = [gang for gang in wanted if gang.held] or wanted
    elif target in state.roles:
        gangs = state.gangs[target]
    elif target in state.jobs:
        gangs = [state.jobs[target].gang]
    else:
        remedy = did_you_mean(target, state.roles) if "/" not in target else "see launch status"
        raise Refusal(f"the run has no role or job '{target}'; {remedy}")
    if not (gangs := [gang for gang in gangs if not gang.removed]):
        raise Refusal(f"nothing of {target or 'the run'} is left to restart; see launch status")
    _check_places(state, [gang for gang in gangs if not gang.wanted])
    return gangs


def on_request(step: Step, target: str | None, specs: Mapping[str, RoleSpec]) -> str:
    """Restart with these new specs, at no cost to any budget. A `Refusal` has changed nothing."""
    state, gangs = step.state, chosen(step.state, target)
    for name in roles_of(state, gangs):
        admission.check_choice(state, state.roles[name], "restarts", set(gangs))
    roles = [step.blueprint.changed(step.role(n), spec, state.roles) for n, spec in specs.items()]
    altered = [role.name for role in roles if _program(role) != _program(state.roles[role.name])]
    for role in roles:
        is_new = role.env != state.roles[role.name].env  # A library may read any of them in C.
        for job in (job for gang in state.gangs[role.name] for job in gang.jobs if is_new):
            standbys.drop(step, job.name)
        _replace_role(state, role)
    again = dict.fromkeys(gangs, 0.0)
    for gang in gangs:
        state.reopen(gang)
        gang.not_before = 0
        for job in gang.jobs:
            job.needs_ports |= gang.role.ports != gang.port_blocks
    admission.change_addresses(gangs)
    for gang in [gang for gang in gangs if gang.jobs[0].needs_ports]:
        again |= dict.fromkeys(users_of_address(state, gang), 0.0)
    what = describe(state, again)
    step.record(
        "restart", cause="it was asked for", job=None, node=None, roles=roles_of(state, again)
    )
    step.say(f"restarting {what}, as asked")
    begin(step, again, new_attempt=True)
    notes = [f"restarting {what}"]
    if others := [g.name for name in altered for g in state.gangs[name] if g not in again]:
        notes.append(f"the changes hold for {listed(others)} too, once restarted")
    before = {name for gang in gangs for name in gang.role.after}
    if held := [g.name for n in sorted(before) for g in state.gangs.get(n, ()) if g.held]:
        notes.append(f"it may wait for {listed(held)}, which is held")
    return "; ".join(notes)


def begin(step: Step, again: Delays, *, new_attempt: bool) -> None:
    """Stop these gangs. None starts again until all of them are gone."""
    state, roles = step.state, roles_of(step.state, again)
    state.restart_count += new_attempt
    if state.elastic and state.elastic.role in roles:
        state.elastic.doubt = None
    key = state.new_id()
    for gang, delay in again.items():
        gang.restart = key
        if new_attempt and gang.attempt == gang.started_as:  # Otherwise it has yet to start.
            gang.attempt += 1
        gang.not_before = max(gang.not_before, state.now + delay)
        if gang.phase in LIVE:
            (stopping.stop_in_turn if len(roles) > 1 else stopping.stop_now)(step, gang)
        elif gang.phase is not Phase.STOPPING:
            starting.prepare(step, gang)
    whole_run = new_attempt and _is_whole_run(state, again)
    where = sorted({slot.node for gang in again for slot in gang.plan.slots})
    names = [gang.name for gang in again]
    state.restarts[key] = Restart(roles, names, where, new_attempt, whole_run)


def finish(step: Step) -> None:
    """Let the gangs of a restart start, once its old jobs are gone."""
    state = step.state
    for key, restart in list(state.restarts.items()):
        while restart.stopping and not _is_stopping(state, restart.stopping[-1]):
            restart.stopping.pop()
        if restart.stopping:
            continue
        del state.restarts[key]
        if restart.new_attempt:
            step.do(actions.NotifyRestart(restart.roles, restart.whole_run))
            node_checks.request(step, restart.nodes)
        if restart.whole_run:
            state.whole_restart_count += 1
            step.do(actions.Announce("restarts", state.whole_restart_count))


def users_of_address(state: State, gang: GangEntry, by_variable: bool = False) -> list[GangEntry]:
    """The running gangs that were told the address which `gang` is about to lose."""
    roles = state.roles.values()
    told = (r for r in roles if gang.role.name in r.references or (by_variable and not r.service))
    return [user for role in told for user in state.gangs_in(role.name, *LIVE) if user.wanted]


def roles_of(state: State, gangs: Collection[GangEntry]) -> list[str]:
    return list(filter({gang.role.name for gang in gangs}.__contains__, state.roles))


def describe(state: State, gangs: Collection[GangEntry]) -> str:
    roles = roles_of(state, gangs)
    if len(gangs) == 1 and len(state.gangs[roles[0]]) > 1:
        return next(iter(gangs)).name
    return "the run" if len(roles) > 1 and _is_whole_run(state, gangs) else " and ".join(roles)


def _is_whole_run(state: State, gangs: Collection[GangEntry]) -> bool:
    return all(gang in gangs for gang in state.all_gangs() if gang.wanted)


def _is_stopping(state: State, gang: str) -> bool:
    return gang in state.jobs and state.jobs[gang].gang.phase is Phase.STOPPING


def _check_places(state: State, ended: Collection[GangEntry]) -> None:
    """A gang that had ended for good has given its place up."""
    # Those that were placed on its devices from the start are meant to share them.
    first = (gang for gang in state.all_gangs() if gang.has_first_place)
    busy = free_nodes.busy_devices(
        state, but={job.name for g in (*ended, *first) for job in g.jobs}
    )
    for slot in (slot for gang in ended for slot in gang.plan.slots):
        entry = state.nodes[slot.node]
        if not entry.is_fit:
            raise Refusal(f"{slot.job} ran on {slot.node}, which is {entry.status.value}")
        if used := sorted({*busy[slot.node], *entry.node.taken}.intersection(slot.devices)):
            raise Refusal(f"others now use the devices of {slot.job}: {listed(used)}")


def _program(role: Role) -> tuple[object, ...]:
    return role.spec.command, role.args, role.env


def _replace_role(state: State, role: Role) -> None:
    state.roles[role.name], state.renderer = role, None
    state.inspected.discard(role.name)
    for gang in state.gangs[role.name]:
        gang.role = role
