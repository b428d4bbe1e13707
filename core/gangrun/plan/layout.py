"""Placing the jobs of roles that have a `layout`, `colocate` or `shares_devices`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.plan.pool import Pool
from gangrun.wording import counted, listed

Spot = tuple[str, Sequence[str]]


def laid_out(role: Role, pool: Pool, *, cpu: bool) -> Iterator[Spot]:
    """The node and the devices of each job of a role that has a `layout`."""
    for pin in role.where.pins:
        present, free = pool.nodes[pin.node].devices or (), pool.free[pin.node]
        wanted = 0 if role.where.takes_turns else role.spec.gpus or 0
        if cpu:
            yield pin.node, ()
        elif pin.devices is None and wanted <= len(free):
            yield pin.node, pool.take(pin.node, wanted)
        elif pin.devices is None:
            raise Refusal(
                f"roles.{role.name}.layout: a job needs {counted(wanted, 'device')} on {pin.node},"
                f" which has {len(free)} free; move it, or pass --cpu"
            )
        elif absent := [device for device in pin.devices if device not in present]:
            raise Refusal(
                f"roles.{role.name}.layout: {pin.node} has no device {absent[0]}, but"
                f" {listed(present) or 'none'}; choose from those, or pass --cpu"
            )
        else:
            pool.claim(pin.node, pin.devices)
            yield pin.node, pin.devices


def colocated(role: Role, theirs: Mapping[str, Spot], pool: Pool) -> Sequence[Spot]:
    """The places of a role's jobs, given those of its target's, by job."""
    key, target = f"roles.{role.name}.colocate", role.where.devices_of
    jobs = role.replicas * (role.size or 1)
    if "/" in target and target not in theirs:
        raise Refusal(f"{key}: there is no job {target}; choose from {listed(list(theirs))}")
    spots = [theirs[target]] * jobs if "/" in target else _divided([*theirs.values()], jobs)
    if not spots:
        raise Refusal(
            f"{key}: {target} has {counted(len(theirs), 'job')}, and this role {jobs}; make them"
            " equal, or such that each job gets an equal part of the devices, on one node"
        )
    if gone := sorted({node for node, _ in spots} - pool.nodes.keys()):
        raise Refusal(f"{key}: {target} is on {listed(gone)}, which can no longer be used")
    return spots


def _divided(spots: Sequence[Spot], jobs: int) -> Sequence[Spot] | None:
    """Each job gets the devices of several neighbours, or an equal part of one's."""
    if jobs == len(spots) or not (spots and jobs):
        return spots
    if len(spots) % jobs == 0:
        size = len(spots) // jobs
        groups = [spots[first : first + size] for first in range(0, len(spots), size)]
        if all(len({node for node, _ in group}) == 1 for group in groups):
            return [(g[0][0], [*dict.fromkeys(d for _, own in g for d in own)]) for g in groups]
    parts, rest = divmod(jobs, len(spots))
    if rest or any(len(own) % parts for _, own in spots):
        return None
    return [
        (node, own[part * len(own) // parts : (part + 1) * len(own) // parts])
        for node, own in spots
        for part in range(parts)
    ]


def assign_round_robin(spots: Sequence[Spot], pool: Pool) -> Iterator[Spot]:
    """Give each job that has no device the next of its node's, whoever else has that one."""
    turns: Counter[str] = Counter()
    for node, devices in spots:
        if not devices and (present := pool.nodes[node].devices):
            devices = [present[turns[node] % len(present)]]
            turns[node] += 1
        yield node, devices
