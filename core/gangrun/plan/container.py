"""Choosing the container runtime for a role that has an image."""

from gangrun.containers import ContainerRuntime
from gangrun.engine import Role
from gangrun.jobs import Node
from gangrun.registry import Registry


def candidates(role: Role, plugins: Registry) -> list[ContainerRuntime]:
    runtimes = plugins.container_runtimes.items() if role.image else ()
    if name := role.spec.container:
        return [runtime for own, runtime in runtimes if own == name]
    return [runtime for _, runtime in runtimes if runtime.takes(role.image or "")]


def files(role: Role, plugins: Registry) -> list[str]:
    """What to look for on the nodes."""
    return [file for own in candidates(role, plugins) for file in (*own.programs, *own.files)]


def on_node(role: Role, node: Node, plugins: Registry) -> tuple[ContainerRuntime, str] | None:
    """The first that the node has and that can run the role, if any can; with its program."""
    known = ((own, program) for own in candidates(role, plugins) for program in own.programs)
    found = (pair for pair in known if pair[1] not in node.missing)
    return min(found, key=lambda pair: bool(pair[0].problem(role, node)), default=None)
