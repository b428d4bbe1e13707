"""The nodes that a request can get, as sinfo lists them."""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gangrun import Refusal, expand_hosts
from gangrun_slurm import commands

_SCOPE = {"partition": "partition", "nodelist": "nodes", "clusters": "clusters"}


class NodeKind(NamedTuple):
    """The equal nodes of one partition."""

    partition: str
    names: Sequence[str]
    gres: str
    cores: int
    features: Sequence[str]


def kinds(flags: Mapping[str, object]) -> list[NodeKind]:
    """The nodes that an allocation with these flags may get. With no flags, every partition's."""
    scope = [f"--{ours}={flags[name]}" for name, ours in _SCOPE.items() if flags.get(name)]
    answer = commands.run("sinfo", "--noheader", "--exact", "--format=%P|%N|%G|%c|%f", *scope)
    found = list(filter(None, map(_parse, answer.stdout.splitlines()))) if answer else []
    if flags and not flags.get("partition"):
        found = [kind for kind in found if kind.partition.endswith("*")] or found
    excluded = set(_names(str(flags.get("exclude") or "")))
    constraint = str(flags.get("constraint") or "")
    allowed = (k._replace(names=[n for n in k.names if n not in excluded]) for k in found)
    return [kind for kind in allowed if kind.names and _satisfies(kind.features, constraint)]


def gpus_per_node(offered: Sequence[NodeKind], gpu_type: str | None = None) -> int | None:
    """The most common number of GPUs among the nodes that have any."""
    sizes: Counter[int] = Counter()
    for kind in offered:
        sizes[commands.count_gpus(kind.gres, gpu_type)] += len(kind.names)
    if gpu_type and sizes and not any(sizes):
        there_are = ", ".join(sorted({kind.gres for kind in offered}))
        raise Refusal(
            f"cluster.gpu_type: no node has GPUs of type '{gpu_type}'; there are {there_are}"
        )
    return max(sizes, key=lambda size: (size > 0, sizes[size], size), default=None)


def partitions_with_gpus() -> list[str]:
    having = (kind.partition for kind in kinds({}) if commands.count_gpus(kind.gres))
    return sorted({partition.rstrip("*") for partition in having})


def _parse(line: str) -> NodeKind | None:
    match line.split("|"):
        case [partition, names, gres, cores, features] if cores.rstrip("+").isdecimal():
            return NodeKind(
                partition, _names(names), gres, int(cores.rstrip("+")), features.split(",")
            )
    return None


def _names(text: str) -> Sequence[str]:
    with contextlib.suppress(ValueError):  # Slurm also takes the path of a file.
        return expand_hosts(text)
    return ()


def _satisfies(features: Sequence[str], constraint: str) -> bool:
    """A constraint with counts or brackets is left to Slurm."""
    if not re.fullmatch(r"[\w.&,|-]+", constraint):
        return True
    return any({*re.split("[&,]", all_of)} <= {*features} for all_of in constraint.split("|"))
