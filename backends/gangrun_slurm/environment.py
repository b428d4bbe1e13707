"""Which of the launcher's variables reach Slurm's commands, and which reach the jobs."""

import os
import re
from collections.abc import Mapping

_SETTINGS = re.compile(
    r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|NETWORK|SACK_SOCKET)"
    r"|(NVIDIA|MELLANOX)_VISIBLE_DEVICES"  # enroot's hooks read these.
)
# Ours, or an outer job's. SLURM_LABELIO, for one, would corrupt the agent's stream.
_DISTURBING = re.compile(
    r"(SLURM|SLURMD|SRUN|SQUEUE|SINFO|SCANCEL|GANGRUN_SLURM)_.*|.*_VISIBLE_DEVICES"
    r"|GPU_DEVICE_ORDINAL"
)
# These describe the task, the step or the node that `launch` itself runs in.
_MISLEADING = re.compile(
    r"""SLURM_(
        (STEP|SRUN|PTY|LAUNCH_NODE|TOPOLOGY|TASK|NTASKS|PMI|MPI|HET)(ID|[A-Z]*_.*)?
        | PROCID | LOCALID | NODEID | GTIDS | NPROCS | .*_BIND.* | .*_ON_NODE | JOB_GPUS | JWT
    )""",
    re.VERBOSE,
)


def for_commands(env: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {k: v for k, v in env.items() if _SETTINGS.fullmatch(k) or not _DISTURBING.fullmatch(k)}


def for_srun() -> dict[str, str]:
    """From Slurm 26.05 on, srun refuses to start with a token."""
    env = {name: value for name, value in for_commands().items() if name != "SLURM_JWT"}
    # Under OOMKillStep, one job that runs out of memory would take the agent and all others along.
    return env | {"SLURM_OOM_KILL_STEP": "0"}


def for_jobs() -> dict[str, str]:
    """Slurm's variables that srun must not see, but that jobs may need, such as an array's."""
    names = (name for name in os.environ if name.startswith("SLURM_"))
    return {name: os.environ[name] for name in names if not _MISLEADING.fullmatch(name)}
