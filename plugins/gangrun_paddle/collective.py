"""Collective mode: one gang of ranks."""

import argparse
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from gangrun import Refusal, read_text
from gangrun_paddle.hosts import Hosts

_Rank = tuple[str, Sequence[str] | None]
"""Its address, and its devices if they were named."""


def run_for(flags: argparse.Namespace, given: Mapping[str, Any]) -> dict[str, Any]:
    role: dict[str, Any] = {"engine": "paddle", "log_file": f"{flags.log_dir}/workerlog.{{index}}"}
    shares, ranks = _shares(flags), _from_files(flags)
    hosts = Hosts([address for address, _ in ranks] or flags.ips or (), given)
    if ranks:
        role["env"] = _mapping_variables(flags)
    elif shares and (flags.ips or hosts.is_local):
        nodes = dict.fromkeys(map(hosts.node, flags.ips or [""]))
        ranks = [(node, share) for node in nodes for share in shares]
    if ranks:
        role["layout"] = [{"node": hosts.node(address), "devices": own} for address, own in ranks]
    elif shares:  # A scheduler chooses the nodes, and the devices with them.
        role |= {"nproc_per_node": len(shares), "gpus": len(shares[0])}
    else:
        role["nproc_per_node"] = flags.nproc_per_node or "auto"
        role["nodes"] = list(dict.fromkeys(map(hosts.node, flags.ips or ())))
    return {**hosts.keys(), "roles": {"trainer": role}}


def _shares(flags: argparse.Namespace) -> list[Sequence[str]]:
    """The devices of each of a node's ranks."""
    devices: list[str] = flags.devices
    if len(set(devices)) < len(devices):
        raise Refusal("paddle: a device is named twice; name each once")
    if not devices:
        return []
    each, odd = divmod(len(devices), flags.nproc_per_node or len(devices))
    if odd:
        raise Refusal(
            f"paddle: {len(devices)} devices do not divide among {flags.nproc_per_node} processes;"
            " change --nproc_per_node"
        )
    return [devices[start : start + each] for start in range(0, len(devices), each)]


def _from_files(flags: argparse.Namespace) -> list[_Rank]:
    path = flags.rank_mapping_path or flags.cluster_topo_path
    form = '[{"addr": IP, "ranks": {"0": [DEVICE]}}, ...]'
    if not path:
        return []
    if flags.rank_mapping_path and flags.devices:
        raise Refusal(f"paddle: {path} names each rank's devices; remove --gpus or --xpus")
    try:
        content = json.loads(read_text(path))
        if flags.rank_mapping_path:
            ranks = sorted(
                (int(rank), str(node["addr"]), list(map(str, devices)))
                for node in content
                for rank, devices in node["ranks"].items()
            )
            if [rank for rank, *_ in ranks] != list(range(len(ranks))):
                raise Refusal(f"paddle: {path} must have each rank from 0 on once")
            found: list[_Rank] = [(address, devices) for _, address, devices in ranks]
        else:
            form = '{"machines": [{"addr": IP}, ...]}'
            found = [
                (str(machine["addr"]), flags.devices or None) for machine in content["machines"]
            ]
    except ValueError as error:
        raise Refusal(f"paddle: {path}: {error}") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        found = []
    if not found:
        raise Refusal(f"paddle: {path} must have the form {form}")
    return found


def _mapping_variables(flags: argparse.Namespace) -> dict[str, object]:
    env = {
        "PADDLE_CLUSTER_TOPO_PATH": flags.cluster_topo_path,
        "PADDLE_RANK_MAPPING_PATH": flags.rank_mapping_path or "auto_parallel_rank_mapping.json",
        "PADDLE_ENABLE_AUTO_MAPPING": flags.enable_auto_mapping,
        "PADDLE_NEED_RANK_MAPPING": str(not flags.rank_mapping_path),
        "FLAGS_START_PORT": os.environ.get("PADDLE_PORT"),
    }
    return {name: {"text": value} for name, value in env.items() if value}
