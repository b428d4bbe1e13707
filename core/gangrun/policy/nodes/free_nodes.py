"""Finding free nodes and devices, and choosing the spare that takes over from a node."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from gangrun.jobs import Node
from gangrun.plan.slots import Slot
from gangrun.policy.commands import Taken
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.state import GangEntry, Lease, State
from gangrun.policy.step import Step


class Room(NamedTuple):
    """A node that can take what some gangs have on another, with the device for each of theirs."""

    node: str
    twins: Mapping[str, str]


def spares(state: State) -> list[str]:
    """Those that are ready for work."""
    found = (name for name, entry in state.nodes.items() if entry.status is NodeStatus.SPARE)
    return [name for name in found if name not in state.arrivals and name not in state.unreachable]


def usable(state: State, reserve: int = 0) -> list[Node]:
    """The nodes on which new gangs may be placed, but for a `reserve` of spares."""
    free = set(spares(state)[reserve:])
    in_use = (NodeStatus.HEALTHY, NodeStatus.SUSPECT)
    return [e.node for name, e in state.nodes.items() if e.status in in_use or name in free]


def put_to_use(state: State, slots: Iterable[Slot]) -> None:
    for entry in (state.nodes[slot.node] for slot in slots):
        if entry.status is NodeStatus.SPARE:
            entry.move(NodeStatus.HEALTHY)


def with_free_devices(state: State, reserve: int) -> list[Node]:
    """The usable nodes, with all devices that a new role could not have as `taken`."""
    busy = busy_devices(state)
    nodes = usable(state, reserve)
    taken = ((node, tuple(sorted(busy[node.name].union(node.taken)))) for node in nodes)
    return [attrs.evolve(node, taken=devices, env=None) for node, devices in taken]


def gangs_on(state: State, node: str) -> list[GangEntry]:
    """Those that will need the node for their next start."""
    staying = (g for g in state.all_gangs() if g.wanted and g.name not in state.successors)
    return [gang for gang in staying if any(slot.node == node for slot in state.next_slots(gang))]


def belong_together(one: GangEntry, other: GangEntry, node: str) -> bool:
    """They share devices there, or one is placed by the other, or reaches it only on loopback."""
    is_private = any(gang.plan.slots[0].on_loopback for gang in (one, other))
    pairs = ((one.role, other.role), (other.role, one.role))
    is_tied = any(own.where.neighbour == theirs.name for own, theirs in pairs)
    mine, theirs = one.devices_on(node), other.devices_on(node)
    return is_private or (bool(mine & theirs) if mine and theirs else is_tied)


def busy_devices(state: State, but: Collection[str] = ()) -> dict[str, set[str]]:
    """Each node's devices that a start has leased or a gang will use, except for the jobs `but`."""
    holders: list[Slot | Lease] = list(state.leases.values())
    holders += (
        slot for gang in state.all_gangs() if gang.wanted for slot in state.next_slots(gang)
    )
    busy: dict[str, set[str]] = defaultdict(set)
    for holder in holders:
        if holder.job not in but:
            busy[holder.node].update(holder.devices)
    return busy


def set_taken(state: State, taken: Taken) -> None:
    for name, entry in (pair for pair in state.nodes.items() if pair[0] not in state.arrivals):
        entry.node = attrs.evolve(entry.node, taken=tuple(taken.forbidden.get(name, ())))
        entry.contested = tuple(taken.contested.get(name, ()))


def needed_devices(state: State) -> dict[str, set[str]]:
    """Each node's devices that are busy, or are held back for a placeholder or on a spare."""
    needed = busy_devices(state)
    for name, entry in state.nodes.items():
        needed[name].update(*(own.get(name, ()) for own in state.placeholder_devices.values()))
        if entry.status in (NodeStatus.SPARE, NodeStatus.SUSPECT):
            needed[name].update(entry.node.free_devices)
    return needed


def move_to_spare(step: Step, gangs: Sequence[GangEntry], node: str, *kinds: NodeStatus) -> bool:
    """Place what these gangs have on `node` on one spare, for their next start.

    That node has one of the `kinds`, in order of preference. It may be `node` itself, if that has
    come back empty. False if none will do.
    """
    state = step.state
    own = {job.name for gang in gangs for job in gang.jobs if job.slot.node == node}
    names = [name for kind in kinds for name, e in state.nodes.items() if e.status is kind]
    names.sort(key=lambda name: (name != node, name in state.unreachable))
    if room := find_room(state, gangs, node, names, busy_devices(state, but=own)):
        move(step, gangs, node, room)
        if room.node != node:
            step.say(f"the spare {room.node} takes over from {node}")
    return bool(room)


def find_room(
    state: State,
    gangs: Sequence[GangEntry],
    node: str,
    among: Iterable[str],
    busy: Mapping[str, Collection[str]],
) -> Room | None:
    """The first of these nodes that can take what the gangs have on `node`."""
    slots = (slot for gang in gangs for slot in gang.plan.slots if slot.node == node)
    held = list(dict.fromkeys(device for slot in slots for device in slot.devices))
    for name in among:
        is_back = name == node and all(job.fenced for job in state.jobs_on(node))
        free = [d for d in state.nodes[name].node.free_devices if d not in busy.get(name, ())]
        free = held if is_back and set(held) <= set(free) else free
        is_free = is_back or not any(gang.is_on(name) for gang in gangs)
        if len(free) >= len(held) and is_free and all(g.role.where.allows(name) for g in gangs):
            return Room(name, dict(zip(held, free, strict=False)))
    return None


def move(step: Step, gangs: Sequence[GangEntry], node: str, room: Room) -> None:
    """It takes effect at the gangs' next start."""
    if (entry := step.state.nodes[room.node]).status is not NodeStatus.HEALTHY:
        entry.move(NodeStatus.HEALTHY)
    for job in (job for gang in gangs for job in gang.jobs if job.slot.node == node):
        job.slot.node, job.slot.devices = room.node, tuple(room.twins[d] for d in job.slot.devices)
        job.needs_ports, job.gang.recent_failures, job.gang.has_first_place = True, [], False
    step.state.renderer = None
    step.record("moved", node=node, spare=room.node)
