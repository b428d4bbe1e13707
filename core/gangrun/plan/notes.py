"""What the user should know about a placement, though the run can go ahead."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gangrun.engine import Role
from gangrun.jobs import Node
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.pool import Pool
from gangrun.plan.roles import texts
from gangrun.spec import references
from gangrun.wording import counted, listed


def about(
    blueprint: Blueprint, pool: Pool, slots: Iterable[tuple[Role, str, Sequence[str]]]
) -> Iterator[str]:
    """`slots` has each job's role, node and devices."""
    jobs: dict[str, list[tuple[Node, Sequence[str]]]] = {name: [] for name in blueprint.roles}
    for role, node, devices in slots:
        jobs[role.name].append((pool.nodes[node], devices))
    for name, own in jobs.items():
        yield from _about_role(blueprint.roles[name], own)
    for group in blueprint.groups if not blueprint.spec.cpu else ():
        yield from _about_shared_memory(group)
    yield from _about_nodes(pool, [] if blueprint.elastic else list(blueprint.roles.values()))


def about_access(roles: Mapping[str, Role], listeners: Iterable[tuple[str, Node]]) -> Iterator[str]:
    """`listeners` has the role and the node of each job that listens at its node's address."""
    remote = (role for role, node in listeners if not node.address.startswith(("127.", "::1")))
    exposed = (roles[name] for name in dict.fromkeys(remote))
    if names := [role.name for role in exposed if role.server and not role.has_flag("--api-key")]:
        yield (
            f"anyone on the network can reach {listed(names)} and replace its weights; set"
            f" roles.{names[0]}.args.api_key, or name a private network in cluster.interface"
        )


def _about_role(role: Role, jobs: Sequence[tuple[Node, Sequence[str]]]) -> Iterator[str]:
    slips = (slip for _, text in texts(role) for slip in references.near_misses(text))
    for typed, meant in dict(slips).items():
        yield f"{role.name} gets {{{typed}}} as it stands; did you mean {{{meant}}}?"
    devices = sum(len(own) for _, own in jobs)
    if role.engine.collective and role.spec.gpus is None and not role.engine.multi_device:
        if any(node.devices and not own for node, own in jobs):
            yield f"not every rank of {role.name} has a device of its own"
        if (
            role.takes_the_rest
            and not (role.spec.nproc_per_node or role.size)
            and devices > len(jobs)
        ):
            yield (
                f"{role.name} has {counted(len(jobs), 'rank')} for {devices} devices, and the rest"
                " stay unused unless a rank takes several; --nproc-per-node gpu runs one on each"
            )
    if role.spec.bind == "numa" and not all(node.cores_near(own) for node, own in jobs):
        yield f"not every job of {role.name} is bound, since no driver says which cores are near it"


def _about_shared_memory(group: Sequence[Role]) -> Iterator[str]:
    for role in group if len(group) > 1 else ():
        flags = role.engine.memory_flags
        if flags and not role.spec.command and not role.has_flag(*flags):
            key = f"roles.{role.name}.args.{flags[0].lstrip('-').replace('-', '_')}"
            yield (
                f"{role.name} shares its devices, and by default takes most of their memory;"
                f" give it a part, as in {key}={0.9 / len(group):.2f}"
            )


def _about_nodes(pool: Pool, roles: Sequence[Role]) -> Iterator[str]:
    idle = sum(map(len, pool.free.values()))
    total = sum(len(node.free_devices) for node in pool.nodes.values())
    if idle and roles and not any(role.where.takes_turns for role in roles):
        yield f"{idle} of {total} devices will stay idle"
    if lacking := [name for name, node in pool.nodes.items() if node.absent_devices]:
        yield f"on {listed(lacking)}, the plan uses declared devices that no GPU driver shows"
    if moved := [node for node in pool.nodes.values() if node.folder]:
        several = "folders such as " * (len({node.folder for node in moved}) > 1)
        yield f"on {listed([node.name for node in moved])}, jobs run in {several}{moved[0].folder}"
    for what, left in (("cpus", pool.cpus), ("mem", pool.memory)):
        if short := [node for node, amount in left.items() if amount < 0]:
            yield f"the jobs on {listed(short)} ask for more `{what}` than there is"
