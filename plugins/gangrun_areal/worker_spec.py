"""The role for a set of AReaL's workers, from what the script asks for."""

import getpass
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from gangrun import RoleSpec, RunSpec
from gangrun_areal import RECOVER_MODE
from gangrun_areal.resources import FOR_ALL, thread_variables
from gangrun_areal.workers import RPC_SERVER, WORKER


class Task(NamedTuple):
    """What one worker runs, and what it needs."""

    command: str
    env: Mapping[str, object]
    gpus: int
    ports: int

    @classmethod
    def of(cls, spec: Any, inherited: Mapping[str, object]) -> "Task":
        """From a `SchedulingSpec`."""
        env = {**thread_variables(spec.cpu), **inherited, **spec.env_vars}
        return cls(spec.cmd or RPC_SERVER, env, spec.gpu, spec.port_count)


def role_for(
    name: str, tasks: Sequence[Task], target: str | None, config: Any, run: RunSpec
) -> RoleSpec:
    """It has the keys of its placeholder, or else of its `target`'s, and so the user's settings."""
    base = run.roles.get(name) or run.roles.get(target or "") or RoleSpec()
    replicas = [
        {
            "command": _command(task.command, name, config),
            "env": {**_variables(task.env, config, run), **base.env},
            "gpus": None if target else task.gpus,
        }
        for task in tasks
    ]
    trial = config.experiment_name, config.trial_name
    logs = os.path.join(config.cluster.fileroot, "logs", getpass.getuser(), *trial)
    more_ports = max(task.ports for task in tasks) - 1
    keys: dict[str, Any] = {
        **({} if base.placeholder else WORKER),
        **({"nodes": (), "beside": None, "gpus": None} if target else {}),
        **(replicas[0] if replicas == replicas[:1] * len(tasks) else {"per_replica": replicas}),
        "replicas": len(tasks),
        "colocate": target,
        "placeholder": False,
        "ports": {"more": more_ports} if more_ports else {},
        "python": base.python or (None if base.image else sys.executable),
        "log_file": (name in run.roles and base.log_file) or os.path.join(logs, f"{name}.log"),
    }
    return attrs.evolve(base, **keys)


def _command(line: str, role: str, config: Any) -> list[object]:
    program, *words = shlex.split(line)
    store = config.cluster.name_resolve
    flags = {
        "--experiment-name": config.experiment_name,
        "--trial-name": config.trial_name,
        "--role": role,
        "--name-resolve-type": store.type,
        "--nfs-record-root": store.nfs_record_root,
        "--etcd3-addr": store.etcd3_addr,
        "--fileroot": config.cluster.fileroot,
    }
    words += (str(word) for pair in flags.items() for word in pair)
    is_python = program.startswith("python") or program == sys.executable
    return [
        "python" if is_python else {"text": program},
        *({"text": word} for word in words),
        *("--host", "{host}", "--port", "{port}", "--worker-index", "{index}"),
    ]


def _variables(own: Mapping[str, object], config: Any, run: RunSpec) -> dict[str, object]:
    env = {**FOR_ALL, RECOVER_MODE: config.recover.mode}
    if config.enable_offload:
        from areal.utils.offload import get_tms_env_vars

        env |= get_tms_env_vars()
    env = {name: value for name, value in {**env, **own}.items() if name not in run.env}
    env.setdefault("PYTHONPATH", _own_folders())
    return {name: {"text": str(value)} for name, value in env.items()}


def _own_folders() -> str:
    """Workers import the script's workflows. Each node may have its own copy of this folder."""
    here, libraries = os.getcwd(), (sys.prefix, sys.base_prefix)
    own = (path for path in (here, *sys.path) if path and not path.startswith(libraries))
    relative = (os.path.relpath(p) if f"{p}/".startswith(f"{here}/") else p for p in own)
    return os.pathsep.join(dict.fromkeys(relative))
