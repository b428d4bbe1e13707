"""The workers that a config implies under the single controller, as placeholder roles."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gangrun import Allocation
from gangrun_areal.config import Config
from gangrun_areal.resources import Resources

RPC_SERVER = "python -m areal.infra.rpc.rpc_server"
WORKER = {
    "service": True,
    "ready": {"http": "/health"},
    "live": {"failures": 0},  # A long step would keep it from answering.
    "restart": {"max": 0, "scope": "gang"},
    "on_failure": "continue",
    "drain": 0,
    "scalable": False,
}
"""A worker has state that only its controller can make again."""
_CLIENT = Resources(cpus=1, megabytes=2048, env={}, site={})


class Workers(NamedTuple):
    """One role of workers."""

    role: str
    needs: Resources
    replicas: int
    width: int
    """How many times those cores and memory each takes."""
    gpus: int
    target: str | None
    command: str

    def keys(self) -> dict[str, Any]:
        place = {"colocate": self.target} if self.target else {"gpus": self.gpus}
        command = ["python", *({"text": word} for word in shlex.split(self.command)[1:])]
        return {
            **WORKER,
            "placeholder": True,
            "replicas": self.replicas,
            "command": command,
            **place,
        }


def shares_through_awex(actor: Mapping[str, Any]) -> bool:
    """With it, v1 hands weights over on each device, whatever the rollout's strategy says."""
    is_apart = (actor.get("scheduling_strategy") or {}).get("type") != "colocation"
    is_v1 = actor.get("_version", "v1") == "v1"
    return actor.get("weight_update_mode") == "awex" and is_v1 and is_apart


def implied_by(config: Config, *, proxies: bool) -> Iterator[Workers]:
    """Those that AReaL's own trainers create, in that order. A script may create others."""
    key = "train_dataset.scheduling_spec"
    if config.get("train_dataset") and not config.is_null(key):
        count = max(config.count("train_dataset.num_dataset_workers", 1), 1)
        command = config.get(f"{key}.cmd", "python -m areal.infra.rpc.guard")
        needs = Resources.at(config, key, cpus=1, gigabytes=10)
        yield Workers("data-data", needs, count, 1, config.count(f"{key}.gpu", 0), None, command)
    parts = ["actor", "critic", *["ref"] * bool(config.get("actor.kl_ctl", 1)), "rollout"]
    parts.append(f"teacher.{config.get('teacher.engine_type', 'rollout')}")
    found = [workers for part in parts if (workers := _of_engine(config, part))]
    yield from found
    for rollout in (workers for workers in found if workers.role == "rollout"):
        is_online = config.get("rollout.agent.mode") == "online"
        clients = ["rollout", *["eval-rollout"] * (config.has("actor") and not is_online)]
        for role in [*clients[1:], *(f"proxy-{client}" for client in clients if proxies)]:
            yield rollout._replace(role=role, needs=_CLIENT, width=1, target="rollout")


def _of_engine(config: Config, key: str) -> Workers | None:
    strategy, spec = config.section(f"{key}.scheduling_strategy"), f"{key}.scheduling_spec.0"
    target = strategy.get("target") if strategy.get("type") == "colocation" else None
    if not config.get(f"{key}.backend") or (target and strategy.get("fork") is False):
        return None
    if key == "rollout" and not target and shares_through_awex(config.section("actor")):
        target = "actor"
    try:
        (part,) = Allocation.from_str(str(config.get(f"{key}.backend"))).components
    except ValueError as error:
        raise config.refusal(
            f"{key}.backend", f"expected one part, as in fsdp:d4: {error}"
        ) from None
    gpus = config.count(f"{spec}.gpu", 0)
    count, width = (part.dp, part.tp * part.pp) if part.inference else (part.world_size, 1)
    gpus = width if part.inference and gpus else gpus
    command = config.get(f"{spec}.cmd", RPC_SERVER)
    return Workers(
        key.partition(".")[0], Resources.at(config, spec), count, width, gpus, target, command
    )
