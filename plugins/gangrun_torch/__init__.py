"""The engines `torch` and `deepspeed`, and the command lines of the launchers that they replace."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gangrun import Engine, JobContext, Program, Role, hookimpl
from gangrun_torch import accelerate, deepspeed, torchrun, wrappers


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    torch = Torch()
    torch.aliases = ("fsdp", "megatron", "archon")  # Not on the class, which others inherit from.
    return {"torch": torch, "deepspeed": DeepSpeed()}


@hookimpl
def gangrun_watchers() -> Mapping[str, str]:
    return {"torch": Path(__file__).with_name("watcher.py").read_text()}


@hookimpl
def gangrun_option(argv: Sequence[str], say: Callable[[str], None]) -> Sequence[str] | None:
    ours = torchrun.translate(argv, say)
    return wrappers.translate(argv) if ours is None else ours


@hookimpl
def gangrun_defaults(
    flags: Mapping[str, str],
    argv: Sequence[str],
    given: Mapping[str, Any],
    say: Callable[[str], None],
) -> Sequence[str] | None:
    torchrun.refuse_other_endpoint(typed := set(flags), given)
    if _sets(given, "nproc_per_node") and "--multi-gpu" not in typed:  # That sets only a limit.
        typed.add("--nproc-per-node")
    if not argv:
        wrappers.refuse_beside_file(typed)
        torchrun.refuse_variables(typed)
        return None
    counted = "--nproc-per-node" in typed or "allocation" in given or _sets(given, "size")
    has_only_hosts = "--hostfile" in typed and "backend" not in given and not counted
    if typed & wrappers.OF_DEEPSPEED or (has_only_hosts and wrappers.is_local(given)):
        return deepspeed.defaults(flags, given, say, counted=counted)
    if typed & wrappers.OF_ACCELERATE:
        return accelerate.defaults(flags, given, say, counted=counted)
    if not (counted or "--no-python" in typed or os.environ.get("PET_NPROC_PER_NODE")):
        deepspeed.refuse_if_unclear(argv)
    old_style = torchrun.local_rank_flag(typed, argv[0]) if counted else []
    return [*torchrun.defaults(typed, say), *old_style]


def _sets(given: Mapping[str, Any], key: str) -> bool:
    """Whether the options set this key of a role. They have not been checked yet."""
    sections = roles.values() if isinstance(roles := given.get("roles"), Mapping) else ()
    return any(isinstance(role, Mapping) and key in role for role in sections)


class Torch(Engine):
    collective = True
    package = "torch"

    def local_rank_flag(self, role: Role) -> str | None:
        return role.variable(torchrun.LOCAL_RANK_FLAG)

    def ports(self, role: Role) -> Mapping[str, int]:
        return {"master": 1}

    def render(self, job: JobContext) -> Program:
        master, size = job.members[0], len(job.members)
        errors = f"{job.own.node.scratch}/{job.role.name}.{job.gang}.{job.rank}.{job.attempt}.json"
        env = {
            "RANK": job.rank,
            # It is the device's index, and on MIG a rank sees only its own instance.
            "LOCAL_RANK": 0 if "".join(job.own.visible).startswith("MIG-") else job.local_rank,
            "GROUP_RANK": job.node_rank,
            "ROLE_RANK": job.rank,
            "ROLE_NAME": job.role.name,
            "WORLD_SIZE": size,
            "LOCAL_WORLD_SIZE": job.local_size,
            "GROUP_WORLD_SIZE": job.n_nodes,
            "ROLE_WORLD_SIZE": size,
            "MASTER_ADDR": master.node.address,
            "MASTER_PORT": master.ports["master"],
            "TORCHELASTIC_RUN_ID": job.run_id,
            "TORCHELASTIC_RESTART_COUNT": job.attempt,
            "TORCHELASTIC_MAX_RESTARTS": job.role.restart.max,
            "TORCHELASTIC_ERROR_FILE": errors,
            # Otherwise every rank would wait for a store that torchrun's agent hosts.
            "TORCHELASTIC_USE_AGENT_STORE": False,
        }
        defaults = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}
        if job.local_size > 1:  # As in torchrun, a rank that has a node to itself keeps its cores.
            defaults["OMP_NUM_THREADS"] = "1"
        argv = [*job.command, *job.args]
        if flag := self.local_rank_flag(job.role):
            at = int(job.role.runs_python)
            while at < len(argv) and argv[at].startswith("-"):  # The interpreter's options.
                at += 2 if argv[at] in ("-W", "-X") else 1
            argv.insert(at + 1, f"{flag}={env['LOCAL_RANK']}")
        return Program(argv, {k: str(v) for k, v in env.items()}, defaults)


class DeepSpeed(Torch):
    """Ranks as `deepspeed` starts them: with three more variables, and with `--local_rank=N`."""

    def local_rank_flag(self, role: Role) -> str | None:
        return None if role.variable(deepspeed.NO_LOCAL_RANK) else "--local_rank"

    def render(self, job: JobContext) -> Program:
        program = super().render(job)
        more = {
            "LOCAL_SIZE": job.local_size,
            "CROSS_RANK": job.node_rank,
            "CROSS_SIZE": job.n_nodes,
        }
        return Program(
            program.argv, {**program.env, **{k: str(v) for k, v in more.items()}}, program.defaults
        )
