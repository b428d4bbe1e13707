"""When a node is checked. No job starts there while a check is under way."""

from collections.abc import Iterable

from gangrun.policy import actions
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.step import Step


def request(step: Step, names: Iterable[str]) -> None:
    """Check each of these nodes on which there is anything to check."""
    state, cluster = step.state, step.blueprint.spec.cluster
    entries = (state.nodes[name] for name in sorted(set(names)))
    due = [
        entry
        for entry in entries
        if (cluster.checks or entry.node.has_driver) and entry.is_fit and not entry.is_checking
    ]
    planned: dict[str, set[str]] = {entry.node.name: set() for entry in due}
    in_use: dict[str, set[str]] = {name: set() for name in planned}
    for job in state.all_jobs() if due else ():
        planned.get(job.slot.node, set()).update(job.slot.devices if job.gang.wanted else ())
    for name, own in planned.items():
        own.update(*(kept.get(name, ()) for kept in state.placeholder_devices.values()))
    for lease in state.leases.values() if due else ():
        in_use.get(lease.node, set()).update(lease.devices)
    for node, status in ((entry.node, entry.status) for entry in due):
        held_back = set(node.devices or ()) - set(node.taken) if status is NodeStatus.SPARE else ()
        if (devices := sorted({*planned[node.name], *held_back})) or cluster.checks:
            state.nodes[node.name].is_checking = True
            step.do(actions.Check(node.name, devices, sorted(in_use[node.name])))
