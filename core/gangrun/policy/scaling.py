"""Changing what a run consists of: its first placement, `scale`, `add` and `remove`.

A function that raises `Refusal` has changed nothing.
"""

import contextlib
from collections.abc import Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal, counted, did_you_mean, listed
from gangrun.jobs import Node
from gangrun.plan import preload
from gangrun.plan.checks import MOST_JOBS
from gangrun.plan.place import Gang, place, place_more
from gangrun.policy import actions, health, node_checks, nodes, starting, stopping
from gangrun.policy.lifecycle import IDLE, LIVE, Phase
from gangrun.policy.state import GangEntry, NodeEntry, NodeStatus, State
from gangrun.policy.step import Step
from gangrun.spec.model import RoleSpec


def place_run(step: Step, found: Sequence[Node]) -> None:
    """Fill the node table, and begin to start the run's first roles."""
    state, placement = step.state, place(step.blueprint, found)
    state.nodes = {node.name: NodeEntry(node, NodeStatus.HEALTHY) for node in placement.nodes}
    state.nodes |= {node.name: NodeEntry(node, NodeStatus.SPARE) for node in placement.spares}
    state.roles.update(step.blueprint.roles)
    state.began = state.now
    gangs = [state.add_gang(plan) for plan in placement.gangs]
    size = f"{counted(len(state.jobs), 'job')} on {counted(len(found), 'node')}"
    for text in (f"run {state.run_id}: {size}, logs in {state.directory}", *placement.notes):
        step.say(text)
    for gang in gangs:
        gang.attempt, gang.has_first_place = state.first_attempt, True
        starting.prepare(step, gang)
    node_checks.request(step, state.nodes)


def add_role(step: Step, name: str, spec: RoleSpec) -> None:
    state = step.state
    if name in state.roles:
        raise Refusal(f"the run has a role '{name}' already; choose another name")
    role = step.blueprint.role(name, spec, state.roles)
    if leaving := sorted(state.removing.keys() & {*role.references, *(role.spec.after or ())}):
        raise Refusal(f"'{name}' names {listed(leaving)}, which is being removed")
    role = attrs.evolve(role, after=[other for other in role.after if other not in state.removing])
    plans = _place(step, role, first=0)
    state.roles[name] = role
    step.record("role_added", role=name)
    step.do(actions.Announce("services", _services(state)))
    for plan in plans:
        starting.prepare(step, state.add_gang(plan))


def remove_role(step: Step, name: str, command_id: int) -> None:
    state = step.state
    step.role(name)
    others = (role for role in state.roles.values() if role.name != name)
    users = [role.name for role in others if name in {*role.references, *(role.spec.after or ())}]
    if users:
        raise Refusal(f"'{name}' is named by {listed(users)}; remove that first")
    state.removing.setdefault(name, []).append(command_id)
    for gang in state.gangs[name]:
        _remove(step, gang)


def finish_removals(step: Step) -> None:
    """Forget each role that is being removed and has no process left."""
    state = step.state
    for name in list(state.removing):
        if state.all_in(name, Phase.ENDED) and state.all_in(name + preload.SUFFIX, Phase.ENDED):
            slots = (slot for gang in state.gangs[name] for slot in gang.plan.slots)
            step.actions += (actions.Release(slot.job, slot.node) for slot in slots)
            state.remove_role(name)
            step.record("role_removed", role=name)
            step.do(actions.Announce("services", _services(state)))
            step.actions += map(actions.Reply, state.removing.pop(name))


def scale(step: Step, name: str, count: int) -> str:
    """Give a service `count` gangs, and return what was done in words."""
    state, services = step.state, _services(step.state)
    if name not in services:
        raise Refusal(f"'{name}' is no service of this run; {did_you_mean(name, services)}")
    if not 1 <= count <= MOST_JOBS:
        raise Refusal(f"a service has from 1 to {MOST_JOBS:,} servers")
    role, gangs = state.roles[name], state.gangs[name]
    if role.spec.layout or not role.spec.scalable:
        why = "its `layout`" if role.spec.layout else "`scalable: false`, for its clients' sake"
        raise Refusal(f"the size of {name} is fixed by {why}; start a run of another size")
    if count - sum(bool(gang.failure) for gang in gangs[:count]) < (role.spec.min_ready or 0):
        raise Refusal(f"{name} would have fewer gangs than its `min_ready`; ask for more")
    present = sum(not gang.removed for gang in gangs)
    if count > present:
        if any(gang.phase is not Phase.ENDED for gang in gangs[present:]):
            raise Refusal(f"servers of {name} are still draining; try again when they are gone")
        try:
            plans = _place(step, attrs.evolve(role, replicas=count), first=present)
        except Refusal as refusal:
            raise Refusal(f"for {count - present} more, {refusal}") from None
        for plan in plans:
            starting.prepare(step, state.add_gang(plan, added=True))
    for gang in gangs[count:]:
        _remove(step, gang)
    step.record("scaled", role=name, count=count)
    done = f"{name} goes from {present} to {count}"
    if told := [role.name for role in state.roles.values() if name in role.references]:
        done += f"; {listed(told)} will have the old addresses until restarted"
    step.say(done)
    return done


def _services(state: State) -> list[str]:
    return [n for n, role in state.roles.items() if role.service and n not in state.removing]


def _place(step: Step, role: Role, first: int) -> list[Gang]:
    state = step.state
    if not (usable := nodes.usable(state)):
        raise Refusal("all the run's nodes have been lost; start another run")
    placed = [gang.plan for gang in state.all_gangs() if not gang.removed]
    busy = nodes.busy_devices(state)
    avoided = {name: busy[name].union(entry.contested) for name, entry in state.nodes.items()}
    with contextlib.suppress(Refusal):
        return place_more(step.blueprint, usable, placed, avoided, role, first)
    try:
        return place_more(step.blueprint, usable, placed, busy, role, first)
    except Refusal as refusal:
        if where := [node.name for node in usable if node.taken]:
            raise Refusal(
                f"{refusal}; other runs or faults keep it from devices on {listed(where)}"
            ) from None
        raise


def _remove(step: Step, gang: GangEntry) -> None:
    gang.removed, step.state.renderer = True, None
    health.leave_outages(step, gang)
    if gang.phase in IDLE:
        stopping.cancel(step, gang)
    elif gang.phase in LIVE:
        drain = gang.role.spec.drain if gang.published else 0
        step.withdraw(gang)
        step.move(gang, Phase.DRAINING)
        step.set_gang_timer("drain", drain, gang)
