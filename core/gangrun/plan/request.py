"""Working out the `Request` for a backend: how many nodes a run needs, and of what size."""

import bisect
import contextlib
import functools
import math

from gangrun.errors import Refusal
from gangrun.jobs import Demand, Node, Request, Shape
from gangrun.plan import capacity, container
from gangrun.plan.blueprint import Blueprint, beside_python
from gangrun.plan.place import place
from gangrun.plan.roles import TRAINER_GRACE, replica, stop_waves
from gangrun.plan.slots import Placement
from gangrun.spec.hosts import MOST_HOSTS


def request_for(blueprint: Blueprint, run_id: str, *, detached: bool = False) -> Request:
    spec, roles = blueprint.spec, blueprint.roles.values()
    named = ((role, file) for role in roles for file in blueprint.files(role))
    files = {path for role, file in named for path in (file, beside_python(role, file))}
    sizes = (0 if spec.cpu else None, spec.cluster.n_gpus_per_node, spec.cluster.max_gpus_per_node)
    least, most = spec.cluster.node_range

    def longest_grace(names: list[str]) -> float:
        return max((blueprint.roles[name].grace for name in names), default=0)

    return Request(
        run_id=run_id,
        name=spec.name,
        detached=detached,
        n_nodes=most + spec.cluster.spare_nodes if most else None,
        min_nodes=least if least < most else None,
        gpus_per_node=next((size for size in sizes if size is not None), None),
        gpu_type=spec.cluster.gpu_type,
        shape=functools.partial(_shape, blueprint),
        grace=max((role.grace for role in roles), default=TRAINER_GRACE),
        total_grace=max(sum(map(longest_grace, stop_waves(blueprint.roles))), TRAINER_GRACE),
        interface=spec.cluster.interface,
        node_timeout=spec.cluster.node_timeout,
        start_timeout=spec.cluster.start_timeout,
        scripts=frozenset(script for role in roles for script in blueprint.scripts(role)),
        files=frozenset(files.union(*(container.files(r, blueprint.plugins) for r in roles))),
    )


def _shape(blueprint: Blueprint, node_size: int) -> Shape:
    roles = blueprint.roles.values()
    named = list(dict.fromkeys(node for role in roles for node in role.where.nodes))
    cluster, demand = blueprint.spec.cluster, capacity.demand(blueprint)
    asked = cluster.node_range[1]
    if not blueprint.roles:  # Roles will be added, and may need all that a node has.
        whole = [Demand(node_size, None, None)]
        return Shape(node_size, [whole] * ((asked or 1) + cluster.spare_nodes))

    def on(count: int, size: int) -> Placement:
        total = count + cluster.spare_nodes
        names = [*named, *map("<{}>".format, range(total))][:total]
        return place(blueprint, [Node(name=name, address="", slots=size) for name in names])

    def fits(count: int, size: int = node_size, jobs: int = 0) -> bool:
        with contextlib.suppress(Refusal):
            return _jobs_in(on(count, size)) >= jobs
        return False

    count = asked or max(1, len(named), math.ceil(demand / (node_size or 1)))
    if not asked and node_size and not fits(count):
        jobs = sum(role.replicas * (role.size or 1) for role in blueprint.roles.values())
        plenty = min(max(demand, jobs, count), MOST_HOSTS)
        count = bisect.bisect_left(range(plenty), True, lo=count, key=fits)
    if count > (cluster.max_nodes or count):
        remedy = "make it smaller, or raise cluster.max_nodes"
        raise Refusal(
            f"the run needs {count} nodes, but the cluster has {cluster.max_nodes}; {remedy}"
        )
    least = _least_devices(blueprint, full := on(count, node_size), node_size)
    jobs = _jobs_in(full) if blueprint.elastic else 0  # It would fit anywhere, by shrinking.
    size = next(n for n in range(least, node_size + 1) if n == node_size or fits(count, n, jobs))
    placement = on(count, size)
    demands: dict[str, list[Demand]] = {n.name: [] for n in (*placement.nodes, *placement.spares)}
    for gang in placement.gangs:
        role = replica(blueprint.roles[gang.role], gang.index)
        for slot in gang.slots:
            devices = 0 if role.where.devices_of else len(slot.devices)
            demands[slot.node].append(Demand(devices, role.spec.cpus, role.spec.mem))
    return Shape(size, list(demands.values()), named)


def _jobs_in(placement: Placement) -> int:
    return sum(len(gang.slots) for gang in placement.gangs)


def _least_devices(blueprint: Blueprint, placement: Placement, node_size: int) -> int:
    """The fewest devices per node that split nothing which the full size keeps together."""
    least = 0
    for gang in placement.gangs:
        role = replica(blueprint.roles[gang.role], gang.index)
        wanted = role.spec.nproc_per_node
        if role.where.needs_whole_nodes:
            least = node_size
        elif role.devices is None and (role.spec.gpus is None or isinstance(wanted, str)):
            sized = isinstance(wanted, int) and blueprint.spec.cluster.n_gpus_per_node is None
            least = max(least, int(wanted or 0) if sized else node_size)
        elif role.devices:
            together = role.devices if role.replicas > 1 and not role.server else role.tp
            least = max(least, len(gang.slots[0].devices), together if together <= node_size else 0)
    return min(least, node_size)
