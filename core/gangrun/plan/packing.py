"""Fitting gangs onto nodes and devices."""

import bisect
import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.plan import capacity, layout
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.pool import Fit, Piece, Pool
from gangrun.plan.roles import variants
from gangrun.plan.slots import Gang, Slot
from gangrun.wording import counted

_MOST_ORDERS = 120

_Group = Sequence[Role]


class NoRoom(Refusal):
    """The gangs do not fit in this way. The message is for the user."""


def pack(blueprint: Blueprint, nodes: Sequence[Node]) -> "Attempt":
    """Place all roles, within the nodes' cores and memory if that can be done."""
    if any(role.spec.cpus or role.spec.mem for role in blueprint.roles.values()):
        with contextlib.suppress(NoRoom):
            return _tightest(blueprint, nodes, limit_resources=True)
    return _tightest(blueprint, nodes, limit_resources=False)


def _tightest(blueprint: Blueprint, nodes: Sequence[Node], limit_resources: bool) -> "Attempt":
    """The placement that keeps the devices on the fewest nodes."""
    largest_first = sorted(nodes, key=lambda node: -len(node.free_devices))
    fits: dict[int, Attempt] = {}
    failures: dict[int, NoRoom] = {}

    def fits_on(count: int) -> bool:
        preferred = {node.name for node in largest_first[:count]}
        for order in _orders(blueprint):
            try:
                pool = Pool(nodes, limit_resources=limit_resources)
                fits[count] = Attempt(blueprint, pool, preferred, order)
                return True
            except NoRoom as error:
                failures.setdefault(count, error)
        return False

    totals = list(itertools.accumulate(len(node.free_devices) for node in largest_first))
    least = min(bisect.bisect_left(totals, capacity.demand(blueprint)) + 1, len(nodes))
    if not fits_on(least):
        if least == len(nodes) or not fits_on(len(nodes)):
            raise failures[len(nodes)]
        bisect.bisect_left(range(len(nodes)), True, lo=least + 1, key=fits_on)
    return fits[min(fits)]


def _orders(blueprint: Blueprint) -> Iterator[list[_Group]]:
    """The order as written, then the largest pieces first, then others, for the hard cases."""

    def precedence(group: _Group) -> tuple[bool, int, bool, bool]:
        depth, role = 0, max(group, key=lambda role: bool(role.where.neighbour))
        is_last = role.takes_the_rest or all(one.devices == 0 for one in variants(group[0]))
        while name := role.where.neighbour:
            depth, role = depth + 1, blueprint.roles[name]
        fixed = any(role.where.nodes or role.devices is None for role in group)
        return not group[0].where.pins, depth, is_last, not fixed

    packed = [group for group in blueprint.groups if group[0].devices and not blueprint.spec.cpu]
    others = [group for group in blueprint.groups if not group[0].devices or blueprint.spec.cpu]
    by_piece = sorted(packed, key=lambda group: -max(map(_devices_on_one_node, group)))
    shuffles = itertools.islice(itertools.permutations(by_piece), _MOST_ORDERS)
    for order in itertools.chain([packed], shuffles if len(packed) > 1 else []):
        yield sorted([*order, *others], key=precedence)


def _devices_on_one_node(role: Role) -> int:
    """The devices that belong on one node, if one is large enough."""
    assert role.devices
    if role.server or role.replicas > 1:
        return role.devices // (role.size or 1) if role.server else role.devices
    return math.lcm(role.devices // (role.size or 1), role.tp)


class Attempt:
    """One try at a placement. It places every group in turn, or raises `NoRoom`."""

    def __init__(
        self,
        blueprint: Blueprint,
        pool: Pool,
        preferred: set[str],
        order: Sequence[_Group],
        earlier: Mapping[str, list[Gang]] | None = None,
    ) -> None:
        self.pool, self._cpu = pool, blueprint.spec.cpu
        self._declared = blueprint.spec.cluster.n_gpus_per_node
        self._preferred = preferred
        self.gangs = dict(earlier or {})
        for group in order:
            self._place(group)
        for role, *_ in order:
            if role.takes_the_rest:
                self._share_remaining(role)
            if role.where.devices_of:  # Its target may only now have its devices.
                spots = self._colocated_spots(role)
                for own, (_, devices) in zip(self._slots(role.name), spots, strict=True):
                    own.devices = tuple(devices)

    def _place(self, group: _Group) -> None:
        first = group[0]
        if first.where.pins:
            self._add(first, list(layout.laid_out(first, self.pool, cpu=self._cpu)))
        elif first.where.devices_of:
            self._add(first, self._colocated_spots(first))
        elif first.spec.per_replica:
            slots = []
            for one in variants(first):
                self._place([one])
                slots += self._slots(first.name)
            self._form_gangs(first, [attrs.evolve(slot, index=i) for i, slot in enumerate(slots)])
        elif first.devices and not self._cpu:
            self._pack(group)
        else:
            for role in group:
                self._spread(role)

    def _colocated_spots(self, role: Role) -> Sequence[layout.Spot]:
        theirs = {s.job: (s.node, s.devices) for s in self._slots(role.where.neighbour)}
        return layout.colocated(role, theirs, self.pool)

    def _slots(self, role: str) -> list[Slot]:
        return [slot for gang in self.gangs.get(role, ()) for slot in gang.slots]

    def _allowed(self, group: _Group) -> list[str]:
        allowed = set(self.pool.nodes)
        for where in (role.where for role in group):
            allowed &= set(where.nodes or allowed)
            if where.neighbour in self.gangs:
                allowed &= {slot.node for slot in self._slots(where.neighbour)}
        if not allowed:
            raise NoRoom(f"roles.{group[0].name}: `nodes` and `beside` leave it no node; drop one")
        return self.pool.in_order(allowed)

    def _pack(self, group: _Group) -> None:
        nodes = self._allowed(group)
        sizes = sorted((len(self.pool.nodes[node].devices or ()) for node in nodes), reverse=True)
        total = group[0].replicas * (group[0].devices or 0)
        width, spans = _width(group, total, sizes)
        per_job = [width if role in spans else _per_job(role) for role in group]
        jobs = [(role, width // gpus) for role, gpus in zip(group, per_job, strict=True)]
        largest = max(map(self.pool.nodes.__getitem__, nodes), key=lambda n: len(n.devices or ()))
        caps = [capacity.per_node(role, largest) // n for role, n in jobs if _capped(role)]
        cpus = sum(n * (role.spec.cpus or 0) for role, n in jobs)
        memory = sum(n * (role.spec.mem or 0) for role, n in jobs)
        piece = Piece(width, cpus, memory, 1 if spans else min(caps, default=math.inf))
        whole_gangs = all(role.replicas > 1 for role in group)
        fit = Fit.APART if spans else Fit.SNUG if whole_gangs else Fit.TOGETHER
        if len(nodes) == len(self.pool.nodes):
            nodes = [node for node in nodes if node in self._preferred]
        chosen = self.pool.pack(piece, total // width, nodes, fit)
        if chosen is None:
            raise NoRoom(capacity.shortage(group, piece, total // width, self.pool, nodes))
        pieces = [(node, self.pool.take(node, width)) for node in chosen]
        for role, gpus in zip(group, per_job, strict=True):
            starts = range(0, width, gpus)
            self._add(role, [(n, taken[i : i + gpus]) for n, taken in pieces for i in starts])

    def _spread(self, role: Role) -> None:
        nodes = self._allowed([role])
        size = role.size
        if role.server and not size:  # Without devices, a declared shape still sets the span.
            wide = self._declared and role.devices and role.devices > self._declared
            size = (role.devices or 1) // _shares([role], self._declared or 1)[0] if wide else 1
        if size is None:
            self._on_every_node(role, nodes)
            return
        jobs = role.tp if not role.server and size % role.tp == 0 else 1
        cap = capacity.per_node(role, self.pool.nodes[nodes[0]]) if _capped(role) else math.inf
        jobs = jobs if jobs <= cap else 1
        cpus, memory = jobs * (role.spec.cpus or 0), jobs * (role.spec.mem or 0)
        piece = Piece(0, cpus, memory, most_per_node=cap // jobs if _capped(role) else cap)
        per_gang = size // jobs
        count = role.replicas * per_gang
        chosen = self.pool.spread(piece, count, nodes)
        if chosen is None:
            raise NoRoom(capacity.shortage([role], piece, count, self.pool, nodes))
        gangs = (chosen[start : start + per_gang] for start in range(0, len(chosen), per_gang))
        spots = [(n, ()) for g in gangs for n in self.pool.in_order(g) for _ in range(jobs)]
        self._add(role, spots)

    def _on_every_node(self, role: Role, nodes: Sequence[str]) -> None:
        gpus = 0 if self._cpu else role.spec.gpus or 0
        spots = []
        for _, node in itertools.product(range(role.replicas), nodes):
            jobs = capacity.per_node(role, self.pool.nodes[node])
            if jobs * gpus > len(self.pool.free[node]):
                raise NoRoom(
                    f"roles.{role.name} needs {jobs} x {gpus} = {counted(jobs * gpus, 'device')} on"
                    f" {node}, which has {len(self.pool.free[node])} free; lower `nproc_per_node`"
                    " or `gpus`, or pass --cpu"
                )
            spots += [(node, self.pool.take(node, gpus)) for _ in range(jobs)]
        self._add(role, spots)

    def _share_remaining(self, role: Role) -> None:
        """Deal each node's free devices out to the role's jobs there, until none is left."""
        jobs = Counter(slot.node for slot in self._slots(role.name))
        rest = {node: self.pool.take(node, len(self.pool.free[node])) for node in jobs}
        if not any(rest.values()) and any(self.pool.nodes[node].devices for node in jobs):
            raise NoRoom(f"roles.{role.name}: other roles hold all devices; give each role `gpus`")
        turns = {node: itertools.count() for node in jobs}

        for slot in self._slots(role.name):
            devices, turn, count = rest[slot.node], next(turns[slot.node]), jobs[slot.node]
            each, odd = divmod(len(devices), count)
            if odd and role.engine.divides_evenly:
                raise NoRoom(
                    f"roles.{role.name}: the {len(devices)} devices of {slot.node} do not divide"
                    f" among {count} jobs; change `nproc_per_node`, or give each its `gpus`"
                )
            neighbours = devices[turn * each : (turn + 1) * each]
            slot.devices = tuple(neighbours if role.engine.divides_evenly else devices[turn::count])

    def _add(self, role: Role, spots: Sequence[layout.Spot]) -> None:
        if role.where.takes_turns:
            spots = list(layout.assign_round_robin(spots, self.pool))
        slots = [Slot(role.name, i, node, tuple(taken)) for i, (node, taken) in enumerate(spots)]
        for slot in slots:
            self.pool.charge(slot.node, role.spec.cpus, role.spec.mem)
        self._form_gangs(role, slots)

    def _form_gangs(self, role: Role, slots: Sequence[Slot]) -> None:
        size = len(slots) // role.replicas
        self.gangs[role.name] = [
            Gang(role.name, index, tuple(slots[index * size : (index + 1) * size]))
            for index in range(role.replicas)
        ]


def _capped(role: Role) -> bool:
    return role.spec.nproc_per_node is not None


def _per_job(role: Role) -> int:
    return (role.devices or 0) // (role.size or 1)


def _width(group: _Group, total: int, sizes: Sequence[int]) -> tuple[int, list[Role]]:
    """The devices in each piece of a group, and those of its servers that span nodes."""
    spans = [
        r for r in group if r.server and (_devices_on_one_node(r) > sizes[0] or (r.size or 1) > 1)
    ]
    width = math.lcm(*(_unsplit_width(role, sizes[0]) for role in group if role not in spans))
    if not spans:
        return width, spans
    shares = [share for share in _shares(spans, sizes[0]) if share % width == 0]
    if not shares:
        names = " and ".join(role.name for role in group)
        raise NoRoom(
            f"{names} cannot be split evenly over nodes of {counted(sizes[0], 'device')};"
            " change the sizes, or use nodes with more devices"
        )
    enough = (s for s in shares if total // s <= len(sizes) and sizes[total // s - 1] >= s)
    return next(enough, shares[0]), spans


def _unsplit_width(role: Role, node_size: int) -> int:
    group = math.lcm(_per_job(role), role.tp)
    return next((n for n in (_devices_on_one_node(role), group) if n <= node_size), _per_job(role))


def _shares(servers: Sequence[Role], node_size: int) -> list[int]:
    """The equal shares that these servers can be cut into, the largest first."""

    def suits(role: Role, share: int) -> bool:
        if role.size:
            return share == _per_job(role)
        whole_groups = share % role.tp == 0 if role.tp <= node_size else role.tp % share == 0
        return whole_groups and (role.devices or 0) % share == 0

    return [n for n in range(node_size, 0, -1) if all(suits(role, n) for role in servers)]
