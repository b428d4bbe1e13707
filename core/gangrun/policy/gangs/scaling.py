"""Changing what a run consists of: its first placement, `scale`, `add` and `remove`.

A function that raises `Refusal` has changed nothing.
"""

import bisect
import contextlib
import itertools
from collections.abc import Collection, Iterable, Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.jobs import JobState, Node
from gangrun.plan import capacity, elastic, notes
from gangrun.plan.checks import MOST_JOBS
from gangrun.plan.place import place, place_more
from gangrun.plan.slots import Gang
from gangrun.policy import actions
from gangrun.policy.gangs import admission, health, standbys, starting, stopping
from gangrun.policy.gangs.lifecycle import IDLE, LIVE, Phase
from gangrun.policy.nodes import free_nodes, node_checks
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.nodes.node_table import NodeEntry
from gangrun.policy.state import Elastic, GangEntry, Owner, State
from gangrun.policy.step import Step
from gangrun.spec.model import RoleSpec
from gangrun.wording import counted, did_you_mean, listed


class Shortage(Refusal):
    """A service would fit on so many more `nodes`, like those that the run has."""

    nodes = 0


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
    if trainer := step.blueprint.elastic:
        slots = state.gangs[trainer.name][0].plan.slots
        state.elastic = Elastic(trainer.name, elastic.ranks_per_node(slots))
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
    plans = _place(step, role, range(role.replicas))
    capacity.check_variables(
        role, state.roles | {name: role}, [state.nodes[s.node].node for p in plans for s in p.slots]
    )
    state.roles[name] = role
    if asker and asker.start_id:
        state.owners[name], asker.worker_failure = Owner(asker.name, asker.start_id), None
    step.record("role_added", role=name)
    step.do(actions.Announce("services", state.services()))
    for plan in plans:
        free_nodes.put_to_use(state, plan.slots)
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
    state.growing.pop(name, None)
    named = {*state.removed_last.get(name, ()), *(own[job].name for job in last)}
    state.removed_last[name] = sorted(named)
    for gang in state.gangs[name]:
        remove(step, gang, waits=gang.name in last)


def finish_removals(step: Step) -> None:
    """Remove the roles whose owner has ended, and forget those that have no process left."""
    state = step.state
    for name in (name for name in state.orphans() if name not in state.removing):
        state.removing[name] = []
        for gang in state.gangs[name]:
            remove(step, gang)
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
    role, gangs = state.roles[name], _present(state, name)
    if why := why_fixed(role):
        raise Refusal(f"the size of {name} is fixed by {why}; start a run of another size")
    if count - sum(bool(gang.failure) for gang in gangs[:count]) < (role.spec.min_ready or 0):
        raise Refusal(f"{name} would have fewer gangs than its `min_ready`; ask for more")
    more = count - len(gangs)
    if more > 0:
        admission.check_choice(state, role, "is added")
        if any(gang.removed and gang.phase is not Phase.ENDED for gang in state.gangs[name]):
            raise Refusal(f"servers of {name} are still draining; try again when they are gone")
        _check_room(step, role, more)
    state.growing[name] = count
    grow(step, name)
    for gang in gangs[count:]:
        remove(step, gang)
    _set_aside(state, {slot.node for gang in gangs[count:] for slot in gang.plan.slots})
    step.record("scaled", role=name, count=count)
    done = f"{name} goes from {len(gangs)} to {count}"
    done += ", as nodes come for it" * (name in state.growing)
    if told := [role.name for role in state.roles.values() if name in role.references]:
        done += f"; {listed(told)} will have the old addresses until restarted"
    step.say(done)
    return done


def why_fixed(role: Role) -> str:
    """What keeps a service from having another number of gangs, if anything does."""
    fixed = role.where.key_among("layout", "colocate", "per_replica")
    unscalable = "`scalable: false`, for its clients' sake" * (not role.spec.scalable)
    return f"its `{fixed}`" if fixed else unscalable


def grow(step: Step, name: str, among: Sequence[Node] | None = None) -> None:
    """Add as many as fit of the gangs that a service still lacks."""
    state, role = step.state, step.state.roles[name]
    indexes = free_indexes(state, name, state.growing[name] - len(_present(state, name)))

    def is_too_many(count: int) -> bool:
        with contextlib.suppress(Refusal):
            return not _place(step, role, indexes[: count + 1], among)
        return True

    fitting = len(indexes)
    if fitting and is_too_many(fitting - 1):
        fitting = bisect.bisect_left(range(fitting), True, key=is_too_many)
    if fitting:
        for plan in _place(step, role, indexes[:fitting], among):
            add(step, plan)
    if fitting == len(indexes):
        del state.growing[name]


def free_indexes(state: State, role: str, count: int, but: Collection[int] = ()) -> list[int]:
    gangs = state.gangs[role]
    gone = (gang.plan.index for gang in gangs if gang.removed and gang.phase is Phase.ENDED)
    free = (n for n in itertools.chain(gone, itertools.count(len(gangs))) if n not in but)
    return list(itertools.islice(free, max(count, 0)))


def add(step: Step, plan: Gang) -> GangEntry:
    """Start one more gang of a service."""
    state = step.state
    if not plan.slots[0].on_loopback and any(
        g.plan.slots[0].on_loopback for g in state.gangs[plan.role]
    ):
        for text in notes.about_access(
            state.roles, [(plan.role, state.nodes[plan.slots[0].node].node)]
        ):
            step.warn_once(text)
    free_nodes.put_to_use(state, plan.slots)
    starting.prepare(step, gang := state.add_gang(plan, added=True))
    return gang


def placed(state: State) -> list[Gang]:
    return [gang.plan for gang in state.all_gangs() if not gang.removed]


def _present(state: State, role: str) -> list[GangEntry]:
    return [g for g in state.gangs[role] if not (g.removed or g.name in state.successors)]


def _set_aside(state: State, nodes: Iterable[str]) -> None:
    """Those that have no more work become spares, and are given up if nobody needs them."""
    for node in sorted(nodes):
        if state.nodes[node].status is NodeStatus.HEALTHY and not free_nodes.gangs_on(state, node):
            state.nodes[node].move(NodeStatus.SPARE)
            state.arrivals[node] = 0


def _check_room(step: Step, role: Role, more: int) -> None:
    """Refuse gangs that would not fit, even on the nodes that are coming."""
    state, indexes = step.state, free_indexes(step.state, role.name, more)
    try:
        _place(step, role, indexes)
        return
    except Refusal as refusal:
        shortage = Shortage(f"for {more} more, {refusal}")
    usable, busy = free_nodes.usable(state), free_nodes.busy_devices(state)
    like = max((e.node for e in state.nodes.values()), key=lambda node: len(node.devices or ()))

    def fits_with(count: int) -> bool:
        new = [attrs.evolve(like, name=f"<{n}>", taken=()) for n in range(count)]
        with contextlib.suppress(Refusal):
            return bool(
                place_more(step.blueprint, [*usable, *new], placed(state), busy, role, indexes)
            )
        return False

    plenty = more * len(state.gangs[role.name][0].jobs)
    if (needed := bisect.bisect_left(range(plenty + 1), True, lo=1, key=fits_with)) > plenty:
        raise Refusal(*shortage.problems)
    shortage.nodes = needed - state.nodes_coming - len(state.arrivals)
    if shortage.nodes > 0:
        raise shortage


def _skip(step: Step, gang: GangEntry) -> None:
    """A gang that has finished never starts again."""
    step.state.complete(gang)
    step.state.set_phase(gang, Phase.ENDED)
    for job in gang.jobs:
        job.state, job.exit_code = JobState.COMPLETED, 0


def _place(
    step: Step, role: Role, indexes: Sequence[int], among: Sequence[Node] | None = None
) -> list[Gang]:
    """The spares that the run was started with are used last."""
    state = step.state
    if among is None and (reserve := step.blueprint.spec.cluster.spare_nodes):
        with contextlib.suppress(Refusal):
            return _place(step, role, indexes, free_nodes.usable(state, reserve))
    if not (usable := free_nodes.usable(state) if among is None else among):
        raise Refusal("all the run's nodes have been lost; start another run")
    others_placed = placed(state)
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
            return place_more(step.blueprint, usable, others_placed, unfree, role, indexes)
    try:
        return place_more(step.blueprint, usable, others_placed, busy, role, indexes)
    except Refusal as refusal:
        if where := [node.name for node in usable if node.taken]:
            raise Refusal(
                f"{refusal}; other runs or faults keep it from devices on {listed(where)}"
            ) from None
        raise


def remove(step: Step, gang: GangEntry, *, waits: bool = False) -> None:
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
