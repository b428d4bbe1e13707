"""The second step of planning: placing a run's gangs, and any that are added to it."""

import bisect
import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.plan import capacity, elastic, notes
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.packing import Attempt, NoRoom, pack
from gangrun.plan.pool import Pool
from gangrun.plan.slots import Gang, Placement


def place(blueprint: Blueprint, found: Sequence[Node]) -> Placement:
    """Place all roles, or raise `Refusal` if the nodes will not do."""
    nodes, spares = capacity.usable(blueprint, found)
    trainer = blueprint.elastic
    attempt = _pack_on_fewest(blueprint, trainer, nodes) if trainer else pack(blueprint, nodes)
    gangs = [gang for name in blueprint.roles for gang in attempt.gangs[name]]
    slots = ((blueprint.roles[s.role], s.node, s.devices) for g in gangs for s in g.slots)
    said = list(notes.about(blueprint, attempt.pool, slots))
    if trainer:
        gangs = elastic.spread(blueprint, trainer, gangs, nodes)
        in_use = {slot.node for gang in gangs for slot in gang.slots}
        spares += (node for node in nodes if node.name not in in_use)
        nodes = [node for node in nodes if node.name in in_use]
    used = {(slot.role, slot.node) for gang in gangs for slot in gang.slots}
    used.update(capacity.failovers(blueprint, spares))
    capacity.check_needs(blueprint, [*nodes, *spares], used)
    _check_named_jobs(blueprint, {slot.job for gang in gangs for slot in gang.slots})
    if not (spares or trainer or blueprint.spec.cluster.interface):
        _keep_servers_private(blueprint.roles, gangs)
    by_name = {node.name: node for node in nodes}
    exposed = ((s.role, by_name[s.node]) for g in gangs for s in g.slots if not s.on_loopback)
    said += notes.about_access(blueprint.roles, exposed)
    return Placement(nodes, spares, gangs, said)


def _pack_on_fewest(blueprint: Blueprint, trainer: Role, nodes: Sequence[Node]) -> Attempt:
    """Place an elastic run on its fewest nodes, with a smaller trainer if that must be."""
    named = {name for role in blueprint.roles.values() for name in role.where.nodes}
    least = max(blueprint.spec.cluster.node_range[0], len(named))
    nodes = sorted(nodes, key=lambda node: node.name not in named)[:least]
    if not trainer.size:
        return pack(blueprint, nodes)

    def is_too_large(size: int) -> bool:
        with contextlib.suppress(NoRoom):
            return not pack(blueprint.with_role(elastic.of_size(trainer, size)), nodes)
        return True

    sizes = range(trainer.model_size, trainer.size + 1, trainer.model_size)
    size = sizes[max(bisect.bisect_left(sizes, True, key=is_too_large) - 1, 0)]
    try:
        return pack(blueprint.with_role(elastic.of_size(trainer, size)), nodes)
    except NoRoom as error:
        raise Refusal(f"on the least of cluster.n_nodes, which is {least}, {error}") from None


def _keep_servers_private(roles: Mapping[str, Role], gangs: Sequence[Gang]) -> None:
    """Have servers listen on loopback, if the whole run is on one node and will stay there."""
    slots = [slot for gang in gangs for slot in gang.slots]
    may_grow = any(role.spec.controller or role.spec.placeholder for role in roles.values())
    has_clients = not all(role.service for role in roles.values())  # Or else they are outside.
    if has_clients and not may_grow and len({slot.node for slot in slots}) == 1:
        for slot in slots:
            slot.on_loopback = roles[slot.role].server or roles[slot.role].engine.router


def _check_named_jobs(blueprint: Blueprint, jobs: Collection[str]) -> None:
    spec = blueprint.spec
    for key, job in [*(("show", job) for job in spec.show or ()), ("attach", spec.attach or "")]:
        role, slash, index = job.partition("/")
        if slash and job not in jobs:
            may_grow = blueprint.roles[role].service or blueprint.roles[role] is blueprint.elastic
            if not (key == "show" and may_grow and index.isdecimal()):
                raise Refusal(f"{key}: there is no job {job}; --dry-run lists them")


def place_more(
    blueprint: Blueprint,
    nodes: Sequence[Node],
    placed: Sequence[Gang],
    busy: Mapping[str, Collection[str]],
    role: Role,
    indexes: Sequence[int],
) -> list[Gang]:
    """A role's gangs of these indexes. They avoid each node's `busy` devices."""
    pool, earlier, name = Pool(nodes, limit_resources=False), defaultdict(list), role.name
    if unknown := list(capacity.unknown_nodes([role], nodes)):
        raise Refusal(*unknown)
    for node in pool.nodes:
        pool.claim(node, busy.get(node, ()))
    for gang in placed:
        earlier[gang.role].append(gang)
        for slot in (slot for slot in gang.slots if slot.node in pool.nodes):
            pool.charge(slot.node, None, None)
    role = attrs.evolve(role, replicas=len(indexes))
    for model in earlier.get(name, [])[:1]:  # They take the shape of those before them.
        devices = sum(len(slot.devices) for slot in model.slots)
        role = attrs.evolve(role, size=len(model.slots), devices=devices)
    fresh = Attempt(blueprint, pool, set(pool.nodes), [[role]], earlier).gangs[name]
    private = {slot.node for gang in placed for slot in gang.slots if slot.on_loopback}
    for gang, slot in ((new, slot) for new in fresh for slot in new.slots):
        if private and slot.node not in private and not role.server:
            raise Refusal(
                f"roles.{name} would run on {slot.node}, but the run's servers listen only on"
                f" {min(private)}'s loopback; to open them, start the run with cluster.interface"
            )
        slot.on_loopback = role.server and len(gang.slots) == 1 and slot.node in private
    return [gang.numbered(index) for gang, index in zip(fresh, indexes, strict=True)]
