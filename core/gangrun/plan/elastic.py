"""Where the ranks of an elastic trainer run, on the nodes of the moment."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.jobs import Node
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.packing import Attempt, NoRoom
from gangrun.plan.pool import Pool
from gangrun.plan.slots import Gang, Slot


def of_size(role: Role, size: int) -> Role:
    """The role with so many ranks, each with the devices that it would have had."""
    assert role.size
    return attrs.evolve(role, size=size, devices=role.devices and role.devices // role.size * size)


def ranks_per_node(slots: Sequence[Slot]) -> int:
    return max(Counter(slot.node for slot in slots).values())


def spread(
    blueprint: Blueprint, role: Role, gangs: Sequence[Gang], nodes: Sequence[Node]
) -> list[Gang]:
    """The first placement's gangs, with the trainer on all the nodes that it can use."""
    [own] = (gang for gang in gangs if gang.role == role.name)
    busy: dict[str, set[str]] = defaultdict(set)
    for slot in (slot for gang in gangs for slot in gang.slots):
        busy[slot.node].update(slot.devices)
    on_one = ranks_per_node(own.slots)
    ranks = by_node(own.slots)
    for node in (node for node in nodes if node.name not in ranks):
        ranks[node.name] = ranks_on(blueprint, role, node, busy[node.name], on_one, own.slots[0])
    slots = numbered(rounded_down(ranks, role), [])
    return [attrs.evolve(gang, slots=slots) if gang is own else gang for gang in gangs]


def by_node(slots: Sequence[Slot]) -> dict[str, Sequence[Slot]]:
    found: dict[str, list[Slot]] = defaultdict(list)
    for slot in slots:
        found[slot.node].append(slot)
    return dict(found)


def ranks_on(
    blueprint: Blueprint, role: Role, node: Node, busy: Collection[str], count: int, like: Slot
) -> Sequence[Slot]:
    """The ranks of one more node, or none if they do not fit. A role with a size has `count`."""
    pool = Pool([node], limit_resources=False)
    pool.claim(node.name, busy)
    role = attrs.evolve(of_size(role, count), tp=1) if role.size else role
    with contextlib.suppress(NoRoom):
        slots = Attempt(blueprint, pool, {node.name}, [[role]]).gangs[role.name][0].slots
        if all(slot.devices or not like.devices for slot in slots):
            return slots
    return ()


def rounded_down(ranks: Mapping[str, Sequence[Slot]], role: Role) -> dict[str, Sequence[Slot]]:
    """Leave out the last nodes, until the role's parallelism divides the ranks."""
    kept = {node: own for node, own in ranks.items() if own}
    size = sum(map(len, kept.values()))
    while size % role.model_size:
        size -= len(kept.popitem()[1])
    return kept


def numbered(ranks: Mapping[str, Sequence[Slot]], before: Sequence[str]) -> tuple[Slot, ...]:
    """Nodes keep their places from `before`, and so their ranks and files, as far as they can."""
    places = before[: len(ranks)]
    staying = set(places)
    others = (node for node in ranks if node not in staying)
    order = [*(node if node in ranks else next(others) for node in places), *others]
    slots = (slot for node in order for slot in ranks[node])
    return tuple(attrs.evolve(slot, index=n, ports={}) for n, slot in enumerate(slots))
