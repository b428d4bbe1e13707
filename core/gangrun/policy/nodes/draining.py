"""Emptying a node in order, and giving it up. A `Refusal` has changed nothing."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import attrs

from gangrun import events
from gangrun.errors import Refusal
from gangrun.plan.checks import stale_weights
from gangrun.plan.place import place_more
from gangrun.plan.slots import Gang
from gangrun.policy import actions
from gangrun.policy.gangs import resizing, restarting, scaling, starting
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.nodes import free_nodes
from gangrun.policy.nodes.free_nodes import Room
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.nodes.node_table import Departure
from gangrun.policy.outcome import Failure
from gangrun.policy.state import GangEntry, State, Successor
from gangrun.policy.step import Step
from gangrun.wording import listed


@attrs.define
class _Plan:
    """What becomes of each gang on the nodes that are to go."""

    busy: dict[str, set[str]]
    moves: list[tuple[list[GangEntry], str, Room]] = attrs.Factory(list)
    successors: dict[GangEntry, Gang] = attrs.Factory(dict)
    dropped: list[GangEntry] = attrs.Factory(list)
    ceded: list[str] = attrs.Factory(list)
    """The nodes that an elastic trainer leaves to others."""
    size: resizing.Size | None = None


def on_request(step: Step, names: Sequence[str]) -> str:
    state = step.state
    for name in names:
        if (entry := step.node(name)).status is NodeStatus.LEFT:
            raise Refusal(f"the run has given {name} up already")
        if not entry.node.can_leave:
            raise Refusal(f"this backend cannot give up {name} alone; stop the run, and resume it")
    nodes = [name for name in dict.fromkeys(names) if name not in state.departures]
    among = [node.name for node in free_nodes.usable(state) if node.name not in nodes]
    plan = _plan(step, nodes, among, may_drop=True)
    for node in nodes:
        let_go(step, node)
    what = "is drained" + f", with {listed(names[1:])}" * bool(names[1:])
    return _carry_out(step, plan, Failure(node=names[0], what=what, onset=state.now), None)


def on_notice(step: Step, event: events.NodeLeaving) -> bool:
    """Drain a node that is being taken away. False if its going must count as a failure."""
    state, timeout = step.state, step.blueprint.spec.cluster.node_timeout
    if state.investigation or event.spends_budget or not free_nodes.gangs_on(state, event.node):
        return False
    try:  # Servers are not dropped if a node will come for them.
        plan = _plan(
            step, [event.node], free_nodes.spares(state), may_drop=not event.replaced_within
        )
    except Refusal:
        return False
    cause = Failure(node=event.node, what=f"is being taken away: {event.reason}", onset=state.now)
    state.set_timer("wake", timeout, "", None)
    _carry_out(step, plan, cause, state.now + timeout)
    return True


def let_go(step: Step, node: str, *, is_idle: bool = False) -> None:
    """Have the node given up, as soon as nothing of the run's is left on it."""
    state, entry = step.state, step.state.nodes[node]
    here = {job.name for job in state.jobs_on(node)}
    here.update(job for job, where in state.ran_on.items() if where == node)
    here.update(job.name for job in state.all_jobs() if job.slot.node == node)
    state.departures[node] = Departure(sorted(here), is_idle)
    if entry.is_held:
        entry.move(NodeStatus.DRAINING)
    step.record("node_draining", node=node)


def go_on(step: Step) -> None:
    """Stop the servers whose successors serve, and give up the nodes that are empty."""
    state = step.state
    for name, (successor, deadline) in list(state.successors.items()):
        old, new = (job and job.gang for job in map(state.jobs.get, (name, successor)))
        is_coming = new and new.wanted and not (new.held or _serves(new))
        if not (old and _serves(old) and is_coming) or (deadline and state.now >= deadline):
            del state.successors[name]
            if old and new and new.failure and _serves(old) and _is_fit_to_stay(state, old):
                new.removed = True
                _call_off(step, old, f"{name} must stay, since {new.failure}")
            elif old and not old.removed:
                scaling.remove(step, old)
    if state.departures and state.elastic and state.elastic.short_since is not None:
        step.warn_once(f"a drained node is held until {state.elastic.role} has taken its files")
    for node, departure in state.departures.items():
        is_due = not (departure.is_ordered or node in state.unreachable)
        jobs = [*departure.jobs, *([f"{state.elastic.role}/0"] if state.elastic else [])]
        if is_due and not any(_needs(step, job, node) for job in jobs):
            departure.is_ordered = True
            step.do(actions.GiveUp(node, departure.is_idle))


def on_left(step: Step, event: events.NodeLeft) -> None:
    state, node, entry = step.state, event.node, step.state.nodes[event.node]
    if departure := state.departures.pop(node, None):
        entry.move(NodeStatus.LEFT)
        entry.is_checking, entry.why_held = False, event.why_held
        state.set_silence(node, None)
        for job in [job for job, asked in state.reserving.items() if asked == node]:
            starting.on_reserved(step, job, None)
        step.record("node_left", node=node)
        why = ", since the run has no work for it" * departure.is_idle
        step.say(event.why_held or f"{node} is given up{why}")


def _is_fit_to_stay(state: State, gang: GangEntry) -> bool:
    return all(state.nodes[slot.node].is_held for slot in gang.plan.slots)


def _call_off(step: Step, gang: GangEntry, why: str) -> None:
    for node in sorted({slot.node for slot in gang.plan.slots} & step.state.departures.keys()):
        del step.state.departures[node]
        step.state.nodes[node].move(NodeStatus.HEALTHY)
        step.state.nodes[node].why_held = text = f"the drain of {node} is called off: {why}"
        step.record("node_kept", node=node)
        step.say(text)


def _serves(gang: GangEntry) -> bool:
    return gang.phase is Phase.UP and gang.published and not gang.unadmitted


def _needs(step: Step, name: str, node: str) -> bool:
    """Whether a job has a process on the node, or files that its next start must get."""
    state = step.state
    if not (job := state.jobs.get(name)):
        return False
    if job.start_id and state.leases[job.start_id].node == node:
        return True
    if not job.gang.wanted or job.gang.role.server or not state.nodes[node].is_held:
        return False
    if job.gang.held and job.gang.phase is Phase.RESTING:  # Its start may be far off.
        starting.has_its_files(step, job.gang)
    is_vacated = state.elastic and node in state.elastic.vacated
    return state.ran_on.get(name) == node or bool(is_vacated and job.gang is state.trainer())


def _plan(step: Step, nodes: Sequence[str], among: Sequence[str], *, may_drop: bool) -> _Plan:
    """Gangs that must move choose first, then the servers, and an elastic trainer has the rest."""
    state, trainer = step.state, step.state.trainer()
    plan = _Plan(free_nodes.busy_devices(state))
    jobs = Counter(job.slot.node for job in state.all_jobs() if job.gang.wanted)
    among = sorted((n for n in among if n not in state.unreachable), key=jobs.__getitem__)
    gangs = {node: free_nodes.gangs_on(state, node) for node in nodes}
    groups = [(g, n) for n in nodes for g in _groups([g for g in gangs[n] if g is not trainer], n)]
    for group, node in sorted(groups, key=lambda pair: _is_one_of_many(pair[0])):
        gang, is_optional = group[0], _is_one_of_many(group)
        if gang in plan.successors or gang in plan.dropped:  # It spans several of the nodes.
            continue
        if is_optional and _plan_successor(step, plan, gang, among):
            continue
        theirs = {room.node for moved, _, room in plan.moves if not {*moved}.isdisjoint(group)}
        free = (name for name in among if name not in theirs)
        if room := free_nodes.find_room(state, group, node, free, plan.busy):
            plan.busy[room.node].update(room.twins.values())
            plan.moves.append((group, node, room))
        elif is_optional and may_drop and _can_do_without(state, [*plan.dropped, gang]):
            plan.dropped.append(gang)
        elif room := resizing.room_for_others(state, group, node, [*nodes, *plan.ceded]):
            plan.ceded.append(room.node)
            plan.moves.append((group, node, room))
        else:
            there = [job.name for own in group for job in own.jobs if job.slot.node == node]
            raise Refusal(f"no other node has room for {listed(there)}; {_remedy(state)}")
    if trainer and (plan.ceded or any(trainer in own for own in gangs.values())):
        plan.size = resizing.plan(step, trainer, among, plan.busy, leaving=nodes, ceded=plan.ceded)
        if not plan.size.is_enough:
            raise Refusal(f"too few nodes would be left for {trainer.role.name}; {_remedy(state)}")
    return plan


def _remedy(state: State) -> str:
    return f"first add one with `launch join {state.run_id}`, and a host or +1"


def _groups(gangs: Sequence[GangEntry], node: str) -> Iterator[list[GangEntry]]:
    """The gangs that must stay on one node with each other."""
    rest = list(gangs)
    while rest:
        group = [rest.pop(0)]
        for member in group:
            group += (tied := [g for g in rest if free_nodes.belong_together(member, g, node)])
            rest = [gang for gang in rest if gang not in tied]
        yield group


def _is_one_of_many(group: Sequence[GangEntry]) -> bool:
    """It is a gang of a service whose clients take whichever they find."""
    role = group[0].role
    is_hub = role.engine.router or role.engine.cluster
    return len(group) == 1 and role.service and not (is_hub or scaling.why_fixed(role))


def _would_be_stale(state: State, gang: GangEntry) -> bool:
    has_trainer = any(state.count(name, *LIVE) for name, r in state.roles.items() if not r.service)
    return has_trainer and bool(stale_weights(gang.role, ""))


def _plan_successor(step: Step, plan: _Plan, gang: GangEntry, among: Sequence[str]) -> bool:
    state, role, others = step.state, gang.role, list(plan.successors.values())
    is_named = any(role.name in other.references for other in state.roles.values())
    if is_named or role.name in state.owners or not _serves(gang) or _would_be_stale(state, gang):
        return False
    indexes = [other.index for other in others if other.role == role.name]
    indexes = scaling.free_indexes(state, role.name, 1, but=indexes)
    nodes, placed = [state.nodes[name].node for name in among], [*scaling.placed(state), *others]
    with contextlib.suppress(Refusal):
        if nodes:
            [new] = place_more(step.blueprint, nodes, placed, plan.busy, role, indexes)
            for slot in new.slots:
                plan.busy[slot.node].update(slot.devices)
            plan.successors[gang] = new
    return gang in plan.successors


def _can_do_without(state: State, dropped: Sequence[GangEntry]) -> bool:
    role = dropped[-1].role
    staying = (g for g in state.gangs[role.name] if g.wanted and g.name not in state.successors)
    return sum(gang not in dropped for gang in staying) >= (role.spec.min_ready or 1)


def _carry_out(step: Step, plan: _Plan, cause: Failure, deadline: float | None) -> str:
    """Returns what is done, in words."""
    state, notes, again = step.state, [], list[GangEntry]()
    for gangs, node, room in plan.moves:
        again += [*gangs, *_who_must_follow(state, gangs)]
        free_nodes.move(step, gangs, node, room)
        notes.append(f"{listed(restarting.roles_of(state, gangs))} will restart on {room.node}")
    for gang, new in plan.successors.items():
        state.successors[gang.name] = Successor(scaling.add(step, new).name, deadline)
        where = f"{new.slots[0].job} on {new.slots[0].node}"
        notes.append(f"{gang.name} leaves once {where} serves")
    for gang in plan.dropped:
        again += restarting.users_of_address(state, gang)
        scaling.remove(step, gang)
        notes.append(f"{gang.name} is removed, for lack of room")
    if plan.size and (trainer := state.trainer()):
        resizing.choose(step, trainer, plan.size)
        again += [trainer, *restarting.users_of_address(state, trainer)]
        notes.append(f"{trainer.role.name} will restart with a size of {len(plan.size.slots)}")
    step.say(done := "; ".join([str(cause), *notes]))
    restarting.restart(step, {g: 0 for g in again if g.wanted}, restarting.Reason.MOVE, cause)
    return done


def _who_must_follow(state: State, gangs: Collection[GangEntry]) -> Iterator[GangEntry]:
    """Those that hold these gangs' addresses, or have added them, or have updated their weights."""
    for gang in gangs:
        is_known = gang.published and not gang.role.spec.admission
        by_variable = is_known or _would_be_stale(state, gang)
        yield from restarting.users_of_address(state, gang, by_variable=by_variable)
        if (owner := state.owners.get(gang.role.name)) and (job := state.jobs.get(owner.job)):
            yield job.gang
