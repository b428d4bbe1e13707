"""An elastic trainer's next places, and its change to them once none of its jobs is left."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gangrun.plan import elastic
from gangrun.plan.slots import Slot
from gangrun.policy import actions
from gangrun.policy.gangs import starting, stopping
from gangrun.policy.gangs.lifecycle import IDLE
from gangrun.policy.nodes import free_nodes
from gangrun.policy.nodes.free_nodes import Room
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.outcome import Outcome
from gangrun.policy.state import GangEntry, State
from gangrun.policy.step import Step
from gangrun.status import RunState
from gangrun.wording import counted, span


class Size(NamedTuple):
    """The trainer's places. If they are too few, it only keeps them while it waits."""

    slots: tuple[Slot, ...]
    is_enough: bool


def plan(
    step: Step,
    gang: GangEntry,
    leased: Collection[str],
    busy: Mapping[str, Collection[str]],
    *,
    leaving: Collection[str] = (),
    ceded: Collection[str] = (),
) -> Size:
    """It keeps what it has, but on nodes that are unfit, `leaving` or `ceded` to other roles.

    It takes further devices only on nodes whose free ones are `leased`.
    """
    state, own = step.state, step.state.elastic
    assert own
    least, most = step.blueprint.spec.cluster.node_range
    fit = {name: e for name, e in state.nodes.items() if e.is_fit and name not in leaving}
    had, like = elastic.by_node(state.next_slots(gang)), gang.plan.slots[0]
    ranks = {node: slots for node, slots in had.items() if node in fit and node not in ceded}
    others = (g for g in state.all_gangs() if g.wanted and g is not gang)
    in_use = {*ranks, *(s.node for g in others for s in g.plan.slots), *filter(busy.get, fit)}
    in_use &= fit.keys()
    for name in sorted(fit, key=lambda name: fit[name].status is NodeStatus.SUSPECT):
        entry, limit = fit[name], least if fit[name].status is NodeStatus.SUSPECT else most
        is_ready = name not in state.arrivals and name not in state.unreachable
        is_open = (name in leased or not like.devices) and name not in had and is_ready
        if is_open and (name in in_use or len(in_use) < limit):
            taken, count = busy.get(name, ()), own.ranks_per_node
            if new := elastic.ranks_on(step.blueprint, gang.role, entry.node, taken, count, like):
                ranks[name] = new
                in_use.add(name)
    whole = elastic.rounded_down(ranks, gang.role)
    is_enough = bool(whole) and len(in_use) >= least
    before = list(elastic.by_node(gang.plan.slots))
    return Size(elastic.numbered(whole if is_enough else ranks, before), is_enough)


def on_spares(step: Step, gang: GangEntry) -> Size:
    state = step.state
    return plan(step, gang, free_nodes.spares(state), free_nodes.busy_devices(state))


def room_for_others(
    state: State, gangs: Sequence[GangEntry], node: str, but: Collection[str]
) -> Room | None:
    """One of the trainer's nodes, the last first. These gangs can have the devices that it has."""
    trainer, unfree = state.trainer(), dict[str, set[str]]()
    for slot in state.next_slots(trainer) if trainer else ():
        if (entry := state.nodes[slot.node]).is_fit and slot.node not in (node, *but):
            unfree.setdefault(slot.node, {*(entry.node.devices or ())}).difference_update(
                slot.devices
            )
    return free_nodes.find_room(state, gangs, node, reversed(unfree), unfree)


def choose(step: Step, gang: GangEntry, size: Size) -> None:
    """The gang must restart, or be about to start."""
    state, own, cluster = step.state, step.state.elastic, step.blueprint.spec.cluster
    assert own
    own.slots, gang.jobs[0].needs_ports = size.slots, True
    free_nodes.put_to_use(state, size.slots)
    if size.is_enough:
        own.short_since = None
    elif own.short_since is None:
        own.short_since = state.now
        state.set_timer("too_few", cluster.join_timeout, "", None)
        step.say(
            f"too few nodes are left for {own.role}; it waits {span(cluster.join_timeout)} for"
            f" one to come, as with `launch join {state.run_id}`"
        )


def on_too_few(step: Step) -> None:
    state, own, limit = step.state, step.state.elastic, step.blueprint.spec.cluster.join_timeout
    if own and own.short_since is not None and state.now >= own.short_since + limit:
        why = f"too few nodes were left for {own.role}, and none came within {span(limit)}"
        stopping.stop_run(step, Outcome(RunState.FAILED, 1, f"{why}; see cluster.join_timeout"))


def apply(step: Step) -> None:
    """All changes up to now become one."""
    state, own = step.state, step.state.elastic
    gang = state.trainer() if own and own.slots and own.short_since is None else None
    if not (own and own.slots and gang and gang.phase in IDLE):
        return
    if own.joined and (size := on_spares(step, gang)).is_enough:
        choose(step, gang, size)
    old, slots, own.slots = gang.plan.slots, own.slots, None
    for slot in old:
        is_kept = slot.index < len(slots) and slots[slot.index].node == slot.node
        if not is_kept and state.nodes[slot.node].is_fit:
            step.do(actions.Release(slot.job, slot.node))
    # A new rank may be the one on its node that reads the checkpoint.
    for slot in slots[len(old) :] if gang.name in state.ran_on else ():
        state.ran_on[slot.job] = state.ran_on[gang.name]
    nodes = list(elastic.by_node(slots))
    dropped = {state.ran_on.pop(slot.job, nodes[0]) for slot in old[len(slots) :]}
    own.vacated = sorted(dropped.union(own.vacated).difference(nodes))
    state.resize(gang, slots)
    for node in sorted({slot.node for slot in old}.difference(nodes)):
        if state.nodes[node].status is NodeStatus.HEALTHY and not free_nodes.gangs_on(state, node):
            state.nodes[node].move(NodeStatus.SPARE)
    step.record("resized", role=own.role, size=len(slots), nodes=nodes)
    step.say(f"{own.role} has {counted(len(slots), 'rank')} on {counted(len(nodes), 'node')}")
    starting.prepare(step, gang)
