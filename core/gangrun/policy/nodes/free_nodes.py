"""Finding free nodes and devices, and choosing the spare that takes over from a node."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import attrs

from gangrun.jobs import Node
from gangrun.plan.capacity import named_by
from gangrun.plan.place import Slot
from gangrun.policy.commands import Taken
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.state import GangEntry, Lease, State
from gangrun.policy.step import Step


def usable(state: State) -> list[Node]:
    """The nodes on which new gangs may be placed. A spare counts if it has gangs already."""
    used = {slot.node for gang in state.all_gangs() if gang.wanted for slot in gang.plan.slots}
    return [
        entry.node
        for name, entry in state.nodes.items()
        if entry.status in (NodeStatus.HEALTHY, NodeStatus.SUSPECT)
        or (entry.status is NodeStatus.SPARE and name in used)
    ]


def with_free_devices(state: State) -> list[Node]:
    """The usable nodes, with all devices that a new role could not have as `taken`."""
    busy = busy_devices(state)
    taken = ((node, tuple(sorted(busy[node.name].union(node.taken)))) for node in usable(state))
    return [attrs.evolve(node, taken=devices, env=None) for node, devices in taken]


def gangs_on(state: State, node: str) -> list[GangEntry]:
    return [gang for gang in state.all_gangs() if gang.wanted and gang.is_on(node)]


def busy_devices(state: State, but: Collection[str] = ()) -> dict[str, set[str]]:
    """Each node's devices that a start has leased or a gang will use, except for the jobs `but`."""
    holders: list[Slot | Lease] = list(state.leases.values())
    holders += (slot for gang in state.all_gangs() if gang.wanted for slot in gang.plan.slots)
    busy: dict[str, set[str]] = defaultdict(set)
    for holder in holders:
        if holder.job not in but:
            busy[holder.node].update(holder.devices)
    return busy


def set_taken(state: State, taken: Taken) -> None:
    for name, entry in state.nodes.items():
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
    jobs = [job for gang in gangs for job in gang.jobs if job.slot.node == node]
    held = list(dict.fromkeys(device for job in jobs for device in job.slot.devices))
    busy = busy_devices(state, but={job.name for job in jobs})
    spares = [name for kind in kinds for name, e in state.nodes.items() if e.status is kind]
    for name in sorted(spares, key=lambda name: (name != node, name in state.unreachable)):
        spare = state.nodes[name]
        is_back = name == node and all(job.fenced for job in state.jobs_on(node))
        free = [device for device in spare.node.free_devices if device not in busy[name]]
        free = held if is_back and set(held) <= set(free) else free
        is_free = is_back or not any(gang.is_on(name) for gang in gangs)
        allowed = (name in (named_by(gang.role) or [name]) for gang in gangs)
        if len(free) >= len(held) and is_free and all(allowed):
            break
    else:
        return False
    spare.move(NodeStatus.HEALTHY)
    twin = dict(zip(held, free, strict=False))
    for job in jobs:
        job.slot.node, job.slot.devices = name, tuple(twin[device] for device in job.slot.devices)
        job.needs_ports, job.gang.recent_failures, job.gang.has_first_place = True, [], False
    state.renderer = None
    if name != node:
        step.say(f"the spare {name} takes over from {node}")
    step.record("moved", node=node, spare=name)
    return True
