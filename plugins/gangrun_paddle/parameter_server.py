"""Parameter-server mode: a role for the servers, the workers, the coordinators and each stage."""

import argparse
import itertools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from gangrun import Refusal
from gangrun_paddle.engines import LAST_START_PORT, OWN_LIST
from gangrun_paddle.hosts import Hosts

_LOGS = {"server": "serverlog", "worker": "workerlog", "coordinator": "coordinator"}
_ENDPOINT = re.compile(r"[\w.-]+(?::([0-9]{1,5}))?")


@attrs.frozen
class _Group:
    """The jobs of one `TRAINING_ROLE` or stage, which become one role."""

    role: str
    kind: str
    count: int
    listed: Sequence[str]
    device: str = "cpu"

    @property
    def addresses(self) -> list[str]:
        return [endpoint.partition(":")[0] for endpoint in self.listed]

    @property
    def endpoints(self) -> str:
        """As in Paddle, ports count only where all are given."""
        if self.listed and all(":" in endpoint for endpoint in self.listed):
            return ",".join(self.listed)
        return f"{{{self.role}.addrs}}" if self.count else ""


def run_for(flags: argparse.Namespace, given: Mapping[str, Any]) -> dict[str, Any]:
    servers = _group("server", "PSERVER", flags.server_num, flags.servers)
    workers = _group("worker", "TRAINER", flags.worker_num, flags.workers)
    coordinators = _group("coordinator", "COORDINATOR", flags.coordinator_num, flags.coordinators)
    if not (servers.count and workers.count):
        raise Refusal("paddle: give --server_num or --servers, and --worker_num or --workers")
    here = given.get("backend") in (None, "local")
    servers, workers, coordinators, *stages = _with_ports(
        [servers, workers, coordinators, *_stages(flags)], here=here
    )
    groups = [group for group in (servers, workers, coordinators, *stages) if group.count]
    hosts = Hosts((address for group in groups for address in group.addresses), given)
    gloo_port = flags.http_port or "{server.port.gloo}"
    common = {
        **{OWN_LIST[group.kind]: group.endpoints for group in (servers, workers, coordinators)},
        "PADDLE_TRAINERS_NUM": workers.count,
        "PADDLE_GLOO_HTTP_ENDPOINT": f"{{server.host}}:{gloo_port}",
    }
    roles: dict[str, dict[str, Any]] = {}
    logged: Counter[str] = Counter()
    for group in groups:
        log = _LOGS.get(group.role, "heterlog")
        has_device = group.device != "cpu" if stages else group is workers
        roles[group.role] = {
            "engine": "paddle-ps",
            "replicas": group.count,
            "service": group is not workers,  # The run ends when the workers do.
            "scalable": False,
            "log_file": f"{flags.log_dir}/{log}.{{index+{logged[log]}}}",
            "env": {**common, "TRAINING_ROLE": group.kind},
            **_places(group, hosts, flags.devices, has_device),
        }
        logged[log] += group.count
    roles["server"]["ports"] = ["gloo"]
    if coordinators.count:
        roles["coordinator"]["env"]["PADDLE_COORDINATOR_NUM"] = coordinators.count
    if stages:
        _chain([workers, *stages], roles)
    return {**hosts.keys(), "roles": roles}


def _group(
    role: str, kind: str, count: int | None, listed: Sequence[str] | None, device: str = "cpu"
) -> _Group:
    listed = listed or []
    if odd := [endpoint for endpoint in listed if not _is_endpoint(endpoint)]:
        raise Refusal(f"paddle: '{odd[0]}' is no endpoint; write IP or IP:PORT")
    if count and listed and count != len(listed):
        raise Refusal(f"paddle: the count for {role} is {count}, but its list has {len(listed)}")
    return _Group(role, kind, count or len(listed), listed, device)


def _is_endpoint(text: str) -> bool:
    return bool((found := _ENDPOINT.fullmatch(text)) and 0 < int(found[1] or 1) < 65536)


def _with_ports(groups: list[_Group], *, here: bool) -> list[_Group]:
    """FLAGS_START_PORT numbers the jobs that have no port, where their hosts are known."""
    if first := os.environ.get("FLAGS_START_PORT"):
        if not (first.isdecimal() and 0 < int(first) <= LAST_START_PORT):
            raise Refusal(f"paddle: FLAGS_START_PORT is a port from 1 to {LAST_START_PORT}")
        ports = itertools.count(int(first))
        for at, group in enumerate(groups):
            if "{" in group.endpoints:
                hosts = group.addresses or ["127.0.0.1"] * group.count * here
                groups[at] = attrs.evolve(group, listed=[f"{h}:{next(ports)}" for h in hosts])
    uses = Counter(endpoint for group in groups for endpoint in group.listed if ":" in endpoint)
    if twice := [endpoint for endpoint in uses if uses[endpoint] > 1]:
        raise Refusal(f"paddle: {twice[0]} is named twice; give each job its own port")
    return groups


def _stages(flags: argparse.Namespace) -> list[_Group]:
    given = [flags.heter_worker_num or [], flags.heter_workers or [], flags.heter_devices or []]
    if not any(given):
        return []
    if not (given[2] and any(given[:2])) or len({len(parts) for parts in given if parts}) > 1:
        raise Refusal(
            "paddle: give --heter_devices, and --heter_worker_num or --heter_workers,"
            " each with one part for every stage, as in 'gpu;cpu'"
        )
    if odd := [device for device in given[2] if device.strip() not in ("cpu", "gpu", "xpu")]:
        raise Refusal(f"paddle: '{odd[0]}' is no kind of device; choose from cpu, gpu, xpu")
    return [
        _group(f"heter{stage}", "HETER_TRAINER", count, listed, device.strip())
        for stage, (count, listed, device) in enumerate(itertools.zip_longest(*given), 2)
    ]


def _places(group: _Group, hosts: Hosts, named: Sequence[str], has_device: bool) -> dict[str, Any]:
    nodes = list(map(hosts.node, group.addresses or [""] * group.count * hosts.is_local))
    turns = {node: itertools.cycle(named) for node in nodes}
    pinned = has_device and named and nodes
    return {
        "layout": [{"node": n, "devices": [next(turns[n])] if pinned else None} for n in nodes],
        "shares_devices": has_device and not pinned,
    }


def _chain(stages: Sequence[_Group], roles: Mapping[str, dict[str, Any]]) -> None:
    everyone = ",".join(stage.endpoints for stage in stages[1:])
    for name in roles.keys() - {"coordinator"}:
        roles[name]["env"]["PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST"] = everyone
    lists = ["", *(stage.endpoints for stage in stages), ""]
    for number, stage in enumerate(stages, 1):
        env = roles[stage.role]["env"]
        env |= {
            "STAGE_ID": number,
            "STAGE_NUM": len(stages),
            "HETER_DEVICE_TYPE": stage.device,
            "PADDLE_STAGE_TRAINERS_NUM": str([stage.count for stage in stages]),
            "PADDLE_PREVIOUS_HETER_TRAINER_IP_PORT_LIST": lists[number - 1],
            "PADDLE_NEXT_HETER_TRAINER_IP_PORT_LIST": lists[number + 1],
        }
        if number > 1:
            del env[OWN_LIST["COORDINATOR"]]
            env[OWN_LIST["HETER_TRAINER"]] = stage.endpoints
