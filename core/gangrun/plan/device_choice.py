"""Choosing the devices that a run leases, on nodes where other runs hold some."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import attrs

from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.place import place
from gangrun.plan.roles import variants

Devices = Mapping[str, Collection[str]]
"""By node."""


def choose(
    blueprint: Blueprint, found: Sequence[Node], avoided: set[tuple[str, str]]
) -> tuple[list[Node], set[tuple[str, str]]] | None:
    """The nodes, and the devices to lease, if the run fits without those that are `avoided`."""
    roles = blueprint.roles
    # A script that has not asked for a number of devices sees them all.
    has_number = any(
        one.spec.gpus or one.devices or one.engine.multi_device
        for role in roles.values()
        for one in variants(role)
    )
    taken = by_node(avoided) if has_number else {}
    nodes = [attrs.evolve(node, taken=tuple(taken.get(node.name, ()))) for node in found]
    try:
        placement = place(blueprint, nodes)
    except Refusal:
        return None
    wanted = pairs({spare.name: spare.free_devices for spare in placement.spares})
    for slot in (slot for gang in placement.gangs for slot in gang.slots):
        role = roles[slot.role]
        is_script = role.takes_the_rest and not role.engine.multi_device
        own = pairs({slot.node: slot.devices[:1] if is_script else slot.devices})
        only_warns = is_script and not blueprint.spec.cluster.wait_for_devices
        if own & avoided and not (only_warns or role.spec.shares_devices):
            return None
        wanted |= own
    return nodes, wanted


def pairs(devices: Devices) -> set[tuple[str, str]]:
    return {(node, device) for node, own in devices.items() for device in own}


def by_node(devices: set[tuple[str, str]]) -> Devices:
    found = defaultdict(list)
    for node, device in sorted(devices):
        found[node].append(device)
    return dict(found)
