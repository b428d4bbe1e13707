"""Choosing the devices that a run leases, on nodes where other runs hold some."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.place import place
from gangrun.plan.roles import variants
from gangrun.plan.slots import Placement

Devices = Mapping[str, Collection[str]]
"""By node."""


def asks_for_devices(blueprint: Blueprint) -> bool:
    """Whether it names a number of devices, unlike a bare script, which takes what it finds."""
    roles = (one for role in blueprint.roles.values() for one in variants(role))
    return any(one.spec.gpus or one.devices or one.engine.multi_device for one in roles)


def choose(
    blueprint: Blueprint, found: Sequence[Node], avoided: set[tuple[str, str]]
) -> tuple[list[Node], set[tuple[str, str]]] | None:
    """The nodes, and the devices to lease, if the run fits without those that are `avoided`."""
    taken = by_node(avoided)
    nodes = [attrs.evolve(node, taken=tuple(taken.get(node.name, ()))) for node in found]
    try:
        placement = place(blueprint, nodes)
        scripts = _ranks_of_scripts(blueprint, placement)
        if avoided and scripts and scripts != _ranks_of_scripts(blueprint, place(blueprint, found)):
            return None  # It would have fewer ranks, or ranks with no device.
    except Refusal:
        return None
    wanted = pairs({spare.name: spare.free_devices for spare in placement.spares})
    for slot in (slot for gang in placement.gangs for slot in gang.slots):
        role = blueprint.roles[slot.role]
        own = pairs({slot.node: slot.devices[:1] if _is_script(role) else slot.devices})
        if own & avoided and not role.where.takes_turns:
            return None
        wanted |= own
    return nodes, wanted


def _is_script(role: Role) -> bool:
    return role.takes_the_rest and not role.engine.multi_device


def _ranks_of_scripts(blueprint: Blueprint, placement: Placement) -> list[tuple[str, bool]]:
    """Each rank that takes the devices which it finds, and whether it has one."""
    gangs = (gang for gang in placement.gangs if _is_script(blueprint.roles[gang.role]))
    return [(slot.job, bool(slot.devices)) for gang in gangs for slot in gang.slots]


def pairs(devices: Devices) -> set[tuple[str, str]]:
    return {(node, device) for node, own in devices.items() for device in own}


def by_node(devices: set[tuple[str, str]]) -> Devices:
    found = defaultdict(list)
    for node, device in sorted(devices):
        found[node].append(device)
    return dict(found)
