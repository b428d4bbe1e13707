"""Changing what a run consists of: its first placement, `scale`, `add` and `remove`.

A function that raises `Refusal` has changed nothing.
"""

import contextlib
from collections.abc import Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.jobs import JobState, Node
from gangrun.plan import capacity
from gangrun.plan.checks import MOST_JOBS
from gangrun.plan.place import Gang, place, place_more
from gangrun.policy import actions
from gangrun.policy.gangs import admission, health, standbys, starting, stopping
from gangrun.policy.gangs.lifecycle import IDLE, LIVE, Phase
from gangrun.policy.nodes import free_nodes, node_checks
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.state import GangEntry, NodeEntry, Owner
from gangrun.policy.step import Step
from gangrun.spec.model import RoleSpec
from gangrun.wording import counted, did_you_mean, listed


def place_run(step: Step, found: Sequence[Node]) -> None:
    """Fill the node table, and begin to start the run's first roles."""
    state, placement = step.state, place(step.blueprint, found)
    state.nodes = {node.name: NodeEntry(node, NodeStatus.HEALTHY) for node in placement.nodes}
    state.nodes |= {node.name: NodeEntry(node, NodeStatus.SPARE) for node in placement.spares}
    state.roles.update(step.blueprint.first_roles)
    state.began = state.now
    gangs = [state.add_gang(plan) for plan in placement.gangs if plan.role in state.roles]
    for slot in (s for plan in placement.gangs for s in plan.slots if s.role not in state.roles):
        state.placeholder_devices.setdefault(slot.role, {}).setdefault(slot.node, []).extend(
            slot.devices
        )
    size = f"{counted(len(state.jobs), 'job')} on {counted(len(found), 'node')}"
    for text in (f"run {state.run_id}: {size}, logs in {state.directory}", *placement.notes):
        step.say(text)
    finished = set(state.finished_before)
    for gang in gangs:
        gang.attempt, gang.has_first_place = state.first_attempt, True
        if not gang.role.service and all(job.name in finished for job in gang.jobs):
            _skip(step, gang)
        else:
            starting.prepare(step, gang)
    node_checks.request(step, state.nodes)


def add_role(step: Step, name: str, spec: RoleSpec, owner: str | None) -> None:
    state = step.state
    asker = state.jobs.get(owner or "")
    if owner and not (asker and asker.start_id):
        raise Refusal(f"{owner} has ended")
    if name in state.roles:
        raise Refusal(f"the run has a role '{name}' already; choose another name")
    role = step.blueprint.role(name, spec, state.roles)
    if leaving := sorted(state.removing.keys() & {*role.references, *(role.spec.after or ())}):
        raise Refusal(f"'{name}' names {listed(leaving)}, which is being removed")
    role = attrs.evolve(role, after=[other for other in role.after if other not in state.removing])
    plans = _place(step, role, first=0)
    capacity.check_variables(
        role, state.roles | {name: role}, [state.nodes[s.node].node for p in plans for s in p.slots]
    )
    state.roles[name] = role
    if asker and asker.start_id:
        state.owners[name], asker.worker_failure = Owner(asker.name, asker.start_id), None
    step.record("role_added", role=name)
    step.do(actions.Announce("services", state.services()))
    for plan in plans:
        starting.prepare(step, state.add_gang(plan))


def remove_role(step: Step, name: str, command_id: int, last: Sequence[str]) -> None:
    state = step.state
    step.role(name)
    others = (role for role in state.roles.values() if role.name != name)
    users = [role.name for role in others if name in {*role.references, *(role.spec.after or ())}]
    if users:
        raise Refusal(f"'{name}' is named by {listed(users)}; remove that first")
    own = {job.name: gang for gang in state.gangs[name] for job in gang.jobs}
    if unknown := [job for job in last if job not in own]:
        raise Refusal(f"last: '{name}' has no job {listed(unknown)}; name them as in {name}/0")
    if split := [job for job in last if any(mate.name not in last for mate in own[job].jobs)]:
        raise Refusal(f"last: {split[0]} stops with its gang; give the role `replicas` instead")
    state.removing.setdefault(name, []).append(command_id)
    named = {*state.removed_last.get(name, ()), *(own[job].name for job in last)}
    state.removed_last[name] = sorted(named)
    for gang in state.gangs[name]:
        _remove(step, gang, waits=gang.name in last)


def finish_removals(step: Step) -> None:
    """Remove the roles whose owner has ended, and forget those that have no process left."""
    state = step.state
    for name in (name for name in state.orphans() if name not in state.removing):
        state.removing[name] = []
        for gang in state.gangs[name]:
            _remove(step, gang)
    for name in list(state.removing):
        last = [state.jobs[gang].gang for gang in state.removed_last.get(name, ())]
        waiting = [gang for gang in last if gang.phase is Phase.DRAINING]
        if len(waiting) + state.count(name, Phase.ENDED) == len(state.gangs[name]):
            state.removed_last.pop(name, None)
            for gang in waiting:
                stopping.stop_now(step, gang)
        if state.all_in(name, Phase.ENDED):
            slots = (slot for gang in state.gangs[name] for slot in gang.plan.slots)
            for slot in slots:
                standbys.drop(step, slot.job)
                step.do(actions.Release(slot.job, slot.node))
            state.remove_role(name)
            step.record("role_removed", role=name)
            step.do(actions.Announce("services", state.services()))
            step.actions += map(actions.Reply, state.removing.pop(name))


def scale(step: Step, name: str, count: int) -> str:
    """Give a service `count` gangs, and return what was done in words."""
    state, services = step.state, step.state.services()
    if name not in services:
        raise Refusal(f"'{name}' is no service of this run; {did_you_mean(name, services)}")
    if not 1 <= count <= MOST_JOBS:
        raise Refusal(f"a service has from 1 to {MOST_JOBS:,} servers")
    role, gangs = state.roles[name], state.gangs[name]
    fixed = [key for key in ("layout", "colocate", "per_replica") if getattr(role.spec, key)]
    if fixed or not role.spec.scalable:
        why = f"its `{fixed[0]}`" if fixed else "`scalable: false`, for its clients' sake"
        raise Refusal(f"the size of {name} is fixed by {why}; start a run of another size")
    if count - sum(bool(gang.failure) for gang in gangs[:count]) < (role.spec.min_ready or 0):
        raise Refusal(f"{name} would have fewer gangs than its `min_ready`; ask for more")
    present = sum(not gang.removed for gang in gangs)
    if count > present:
        admission.check_choice(state, role, "is added")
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


def _skip(step: Step, gang: GangEntry) -> None:
    """A gang that has finished never starts again."""
    step.state.complete(gang)
    step.state.set_phase(gang, Phase.ENDED)
    for job in gang.jobs:
        job.state, job.exit_code = JobState.COMPLETED, 0


def _place(step: Step, role: Role, first: int) -> list[Gang]:
    state = step.state
    if not (usable := free_nodes.usable(state)):
        raise Refusal("all the run's nodes have been lost; start another run")
    placed = [gang.plan for gang in state.all_gangs() if not gang.removed]
    busy = free_nodes.busy_devices(state)
    avoided = {name: busy[name].union(entry.contested) for name, entry in state.nodes.items()}
    own = state.placeholder_devices.get(role.name, {})
    kept = {
        n.name: {d for k in state.placeholder_devices.values() for d in k.get(n.name, ())}
        for n in usable
    }
    # First its placeholder's devices alone, and then any that no placeholder has.
    others = {n.name: set(n.devices or ()).difference(own.get(n.name, ())) for n in usable}
    for spared in [others, kept] if own else [kept]:
        with contextlib.suppress(Refusal):
            unfree = {name: avoided[name].union(spared[name]) for name in kept}
            return place_more(step.blueprint, usable, placed, unfree, role, first)
    try:
        return place_more(step.blueprint, usable, placed, busy, role, first)
    except Refusal as refusal:
        if where := [node.name for node in usable if node.taken]:
            raise Refusal(
                f"{refusal}; other runs or faults keep it from devices on {listed(where)}"
            ) from None
        raise


def _remove(step: Step, gang: GangEntry, *, waits: bool = False) -> None:
    gang.removed, step.state.renderer = True, None
    health.leave_outages(step, gang)
    if gang.phase in IDLE:
        stopping.cancel(step, gang)
    elif gang.phase in LIVE:
        drain = gang.role.spec.drain if gang.published else 0
        step.withdraw(gang)
        step.move(gang, Phase.DRAINING)
        if not waits:
            step.set_gang_timer("drain", drain, gang)
