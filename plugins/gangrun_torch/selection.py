"""DeepSpeed's `--include` and `--exclude`, as a `layout`."""

import glob
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from gangrun import Refusal, read_text
from gangrun_torch.wrappers import is_local

_Slots = dict[str, list[int]]
_HERE = "localhost"


def options(typed: Mapping[str, str], hostfile: str | None, given: Mapping[str, Any]) -> list[str]:
    flag, *others = sorted(typed.keys() & {"--include", "--exclude"})
    if others:
        raise Refusal("--include and --exclude cannot be combined; remove one")
    if not (hostfile or is_local(given)):
        remedy = "name them with --hostfile, or remove it and give the ranks with --num_gpus N"
        raise Refusal(f"{flag} chooses among known hosts; {remedy}")
    named = _parse(flag, typed[flag])
    if hostfile:
        known = _read(hostfile)
    elif other := min(named.keys() - {_HERE}, default=None):
        raise Refusal(f"{flag}: there is no host {other}; write {_HERE}, or add a --hostfile")
    else:  # The plan checks those that are named.
        known = {_HERE: (flag == "--include" and named.get(_HERE)) or _local_devices(flag, given)}
    for host, slots in named.items():
        if host not in known:
            raise Refusal(f"{flag}: there is no host {host}; choose from {', '.join(known)}")
        if absent := set(slots) - set(known[host]):
            raise Refusal(f"{flag}: {host} has no slot {min(absent)}; check the numbers")
    ranks = [
        {"node": host, "devices": [str(slot)]}
        for host, slots in known.items()
        for slot in slots
        if (host in named and slot in (named[host] or slots)) == (flag == "--include")
    ]
    if not ranks:
        raise Refusal(f"{flag} leaves no device; check it")
    unused = [host for host in known if all(rank["node"] != host for rank in ranks)]
    words = [f"--set=roles.trainer.layout={json.dumps(ranks)}"]
    return words + [f"--set=ssh.exclude={json.dumps(unused)}"] * bool(unused)


def _parse(flag: str, text: str) -> _Slots:
    found: _Slots = {}
    for entry in text.split("@"):
        if not (parts := re.fullmatch(r"([^:\s]+)(?::([0-9]+(?:,[0-9]+)*))?", entry)):
            raise Refusal(f"{flag} {text}: write hosts and slots as in gpu1:0,1@gpu2")
        slots = map(int, parts[2].split(",")) if parts[2] else ()
        found[parts[1]] = sorted({*found.get(parts[1], ()), *slots})
    return found


def _read(hostfile: str) -> _Slots:
    try:
        lines = [line.partition("#")[0].strip() for line in read_text(hostfile).splitlines()]
    except ValueError as error:
        raise Refusal(str(error)) from None
    found: _Slots = {}
    for line in filter(None, lines):
        if not (entry := re.fullmatch(r"(\S+)\s+slots *= *([0-9]{1,4})", line)):
            raise Refusal(f"{hostfile}: write '{line}' as HOST slots=N, as DeepSpeed needs it")
        found[entry[1]] = list(range(int(entry[2])))
    return found


def _local_devices(flag: str, given: Mapping[str, Any]) -> list[int]:
    cluster = given["cluster"] if isinstance(given.get("cluster"), Mapping) else {}
    if (declared := str(cluster.get("n_gpus_per_node"))).isdecimal():
        return list(range(int(declared)))
    if re.fullmatch(r"[0-9]+(,[0-9]+)*", mask := os.getenv("CUDA_VISIBLE_DEVICES", "")):
        return sorted(map(int, mask.split(",")))
    if not (count := len(glob.glob("/dev/nvidia[0-9]*"))):
        raise Refusal(f"{flag}: name the devices to use, as in --include localhost:0,1")
    return list(range(count))
