"""Whether the nodes have the devices and programs that a run needs, and the messages if not."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.jobs import MISSING, Node
from gangrun.plan import container, environment
from gangrun.plan.blueprint import Blueprint, beside_python
from gangrun.plan.checks import MOST_JOBS
from gangrun.plan.pool import Piece, Pool
from gangrun.plan.roles import repeats, texts, variants, waits_only_for_services
from gangrun.wording import counted, did_you_mean, listed


def usable(blueprint: Blueprint, found: Sequence[Node]) -> tuple[list[Node], list[Node]]:
    """The nodes and the spares, each with the devices that the run may use. Refuses too few."""
    spec = blueprint.spec
    nodes = [with_usable_devices(blueprint, node) for node in found]
    least, most = spec.cluster.node_range
    working = min(len(nodes), most) if blueprint.elastic else len(nodes) - spec.cluster.spare_nodes
    if len(nodes) < least:
        raise Refusal(
            f"cluster.n_nodes is {spec.cluster.n_nodes}, but the backend has given"
            f" {listed([node.name for node in nodes])}; name more hosts, or ask for fewer"
        )
    if working < 1:
        raise Refusal(
            f"cluster.spare_nodes is {spec.cluster.spare_nodes}, which leaves none of"
            f" {counted(len(nodes), 'node')} for the run; add nodes, or keep fewer spare"
        )
    problems = [*unknown_nodes(blueprint.roles.values(), nodes)]
    if not (blueprint.elastic and any(node.devices for node in nodes)):  # It would be smaller.
        problems += _too_few_devices(blueprint, nodes[:working])
    if problems:
        raise Refusal(*problems)
    return nodes[:working], nodes[working:]


def demand(blueprint: Blueprint) -> int:
    if blueprint.spec.cpu:
        return 0
    return sum(_demand_of(role) for role, *_ in blueprint.groups)


def _demand_of(role: Role) -> int:
    return sum(one.replicas * (one.devices or 0) for one in variants(role))


def with_usable_devices(blueprint: Blueprint, node: Node) -> Node:
    declared = blueprint.spec.cluster.n_gpus_per_node
    return attrs.evolve(node, devices=() if blueprint.spec.cpu else _devices(node, declared))


def per_node(role: Role, node: Node) -> int:
    wanted = role.spec.nproc_per_node or 1
    if isinstance(wanted, int):
        if wanted > MOST_JOBS:
            raise Refusal(f"roles.{role.name}.nproc_per_node: at most {MOST_JOBS:,} jobs are run")
        return wanted
    devices = len(node.devices or ()) // (role.spec.gpus or 1)
    if wanted == "gpu" and not devices:
        raise Refusal(f"roles.{role.name}.nproc_per_node: {node.name} has no device; give a number")
    return devices if devices and wanted != "cpu" else len(node.cpus) or 1


def failovers(blueprint: Blueprint, spares: Sequence[Node]) -> Iterator[tuple[str, str]]:
    """Each role with each spare that it might move to."""
    for role in blueprint.roles.values():
        able = (n.name for n in spares if n.devices or blueprint.spec.cpu or not role.devices)
        yield from ((role.name, name) for name in able if role.where.allows(name))


def check_needs(
    blueprint: Blueprint, nodes: Sequence[Node], used: Iterable[tuple[str, str]]
) -> None:
    """Refuse now, and not after the servers have loaded, if a node lacks what its role needs."""
    by_name = {node.name: node for node in nodes}
    lacking: dict[tuple[str, str], list[str]] = {}
    files = {name: set(blueprint.files(role)) for name, role in blueprint.roles.items()}
    for role, node in (used := sorted(used)):
        if (contained := blueprint.roles[role]).image:
            if not (chosen := container.on_node(contained, by_name[node], blueprint.plugins)):
                runtimes = container.candidates(contained, blueprint.plugins)
                programs = " or ".join(name for runtime in runtimes for name in runtime.programs)
                lacking.setdefault((role, programs or "container runtime"), []).append(node)
            elif problem := chosen[0].problem(contained, by_name[node]):
                raise Refusal(f"roles.{role}: {problem}")
        for file in by_name[node].missing.intersection(files[role]):
            if beside_python(blueprint.roles[role], file) in by_name[node].missing:
                lacking.setdefault((role, file), []).append(node)
    problems = []
    for (role, file), where in lacking.items():
        remedy = "check the path" if "/" in file else "install it, or put it on PATH"
        if (folder := by_name[where[0]].folder) and "/" in file[1:] and file[0] != "/":
            remedy = f"jobs there run in {folder}; check the path, or {_how_to_copy(blueprint)}"
        problems.append(f"roles.{role}: there is no {file} on {listed(where)}; {remedy}")
    if problems:
        raise Refusal(*problems)
    for name, own in itertools.groupby(used, key=lambda pair: pair[0]):
        its_nodes = [by_name[node] for _, node in own]
        check_variables(blueprint.roles[name], blueprint.roles, its_nodes)
        _check_scripts(blueprint, blueprint.roles[name], its_nodes)


def _check_scripts(blueprint: Blueprint, role: Role, nodes: Sequence[Node]) -> None:
    for script in blueprint.scripts(role) if any(node.differs for node in nodes) else ():
        odd = [node for node in nodes if script in node.differs]
        if not waits_only_for_services(role, blueprint.roles):  # An earlier role may bring it.
            odd = [node for node in odd if not node.differs[script].endswith(MISSING)]
        if odd:
            raise Refusal(
                f"roles.{role.name}: on {listed([node.name for node in odd])},"
                f" {odd[0].differs[script]}; make them the same, or {_how_to_copy(blueprint)}"
            )


def _how_to_copy(blueprint: Blueprint) -> str:
    if "sync" in attrs.fields_dict(type(blueprint.backend)):  # type: ignore[arg-type]
        return f"have the code copied there with {blueprint.spec.backend}.sync=true"
    return "start from a folder that the nodes share"


def check_variables(role: Role, roles: Mapping[str, Role], nodes: Sequence[Node]) -> None:
    """Refuse a role whose `{env.NAME}` would stand for nothing on one of these nodes."""
    needed: dict[str, str] = {}
    for one in variants(role):
        typed = [(key, text) for key, text in texts(one) if not key.startswith("env.")]
        typed += [(key, text) for key, repeat in repeats(one) for text in repeat.args]
        typed += [(f"env.{name}", f"{{env.{name}}}") for name in one.env]
        for key, text in typed:
            needed |= dict.fromkeys(environment.needed_from_node(text, one.env), key)
    services = {environment.addresses_variable(n) for n, other in roles.items() if other.service}
    for name in sorted(needed.keys() - environment.IDENTITY - services):
        start = f"roles.{role.name}.{needed[name]}: {{env.{name}}}"
        if environment.is_for_one_job(name):
            raise Refusal(f"{start} is not known ahead; have the job read it, or use {{index}}")
        unset = (node.name for node in nodes if node.env is not None and name not in node.env)
        if where := listed(list(dict.fromkeys(unset))):
            remedy = f"set it there, or give it with -e {name}=VALUE"
            raise Refusal(f"{start} is not set on {where}; {remedy}")


def shortage(
    group: Sequence[Role], piece: Piece, count: int, pool: Pool, nodes: Sequence[str]
) -> str:
    who = " | ".join(f"roles.{role.name}" for role in group)
    if not piece.devices:
        where, remedy = counted(len(nodes), "node"), "raise it, or add nodes"
        return f"{who} has more jobs than `nproc_per_node` allows on {where}; {remedy}"
    limit = "" if piece.most_per_node == math.inf else f" (at most {piece.most_per_node:g} a node)"
    free = listed([f"{len(pool.free[node])} on {node}" for node in nodes])
    return (
        f"{who} needs {count} x {piece.devices} = {counted(count * piece.devices, 'device')}, each"
        f" {piece.devices} on one node{limit}, but free are {free}; add nodes, or change the sizes"
    )


def _devices(node: Node, declared: int | None) -> tuple[str, ...]:
    found = node.devices or ()
    if node.slots is not None and declared != 0:  # In an MPI hostfile they count cores.
        return found[: node.slots] or tuple(map(str, range(node.slots)))
    if declared is None or declared <= len(found):
        return found[:declared]
    if found and node.visibility[0] in (node.env or {}):
        raise Refusal(
            f"cluster.n_gpus_per_node is {declared}, but {node.visibility[0]} on {node.name} allows"
            f" only {len(found)} ({','.join(found)}); lower the one, or widen the other"
        )
    return tuple(map(str, range(declared)))


def unknown_nodes(roles: Iterable[Role], nodes: Sequence[Node]) -> Iterator[str]:
    names = {node.name for node in nodes}
    for role in roles:
        for name in role.where.nodes:
            if name not in names:
                key = role.where.key_among("layout", "nodes")
                yield f"roles.{role.name}.{key}: there is no '{name}'; {did_you_mean(name, names)}"


def _too_few_devices(blueprint: Blueprint, nodes: Sequence[Node]) -> Iterator[str]:
    need, have = demand(blueprint), sum(len(node.devices or ()) for node in nodes)
    if need <= have:
        return
    terms = " + ".join(
        f"{'|'.join(role.name for role in group)} {_demand_of(group[0])}"
        for group in blueprint.groups
        if _demand_of(group[0])
    )
    needs = f"the run needs {counted(need, 'device')} ({terms})"
    if have:
        where = listed([f"{len(node.devices or ())} on {node.name}" for node in nodes])
        yield f"{needs}, but has {have} ({where}); add nodes, or ask for fewer"
    else:
        yield (
            f"{needs}, but none was found on {listed([node.name for node in nodes])};"
            " pass --cpu to run without, or declare them with --gpus-per-node"
        )
