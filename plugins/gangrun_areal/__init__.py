"""`launch train.py --config X.yaml`, in place of AReaL's launchers and schedulers.

`Scheduler` is for scripts that make their own. It is the only name here that imports AReaL.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs

from gangrun import Engine, JobContext, NameResolver, Refusal, RunSpec, hookimpl
from gangrun_areal.engines import Controller, Trainer

RECOVER_MODE = "AREAL_RECOVER_MODE"
_LAUNCHERS = ("areal.launcher", "areal.infra.launcher")


@attrs.frozen
class Options:
    """The section `areal`."""

    mode: Literal["auto", "spmd", "controller"] = "auto"
    """Whether the script runs in every rank (`spmd`), or as the single `controller`."""


def __getattr__(name: str) -> Any:
    if name != "Scheduler":
        raise AttributeError(f"module 'gangrun_areal' has no attribute '{name}'")
    from gangrun_areal.scheduler import Scheduler

    return Scheduler


@hookimpl
def gangrun_sections() -> Mapping[str, type]:
    return {"areal": Options}


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"areal-controller": Controller(), "areal-trainer": Trainer()}


@hookimpl
def gangrun_config(
    argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
) -> Mapping[str, Any] | None:
    package, _, kind = argv[1].rpartition(".") if argv[0] == "-m" else ("", "", "")
    if package in _LAUNCHERS and kind in ("local", "slurm", "ray"):
        backend = {"slurm": "--backend slurm ", "ray": "--backend ssh --hosts HOSTS "}.get(kind, "")
        line = f"launch {backend}{shlex.join(argv[2:]) or 'train.py --config X.yaml'}"
        raise Refusal(f"launch takes the place of {argv[1]}; write {line}")
    if not any(word.endswith((".yaml", ".yml")) for word in argv):
        return None
    from gangrun_areal import config

    if (found := config.recognise(argv)) is None:
        return None
    from gangrun_areal import translation

    try:
        return translation.run_for(found, argv, given, say)
    except (TypeError, AttributeError) as error:  # Or the script would start with no servers.
        raise Refusal(f"{found.path}: a value has the wrong type: {error}") from None


@hookimpl
def gangrun_review(spec: RunSpec) -> None:
    is_areal = any(RECOVER_MODE in role.env for role in spec.roles.values())
    if spec.plugin_options.get("areal") and not is_areal:
        raise Refusal("areal: this is for `launch SCRIPT --config X.yaml` with a config of AReaL's")


@hookimpl
def gangrun_environment(job: JobContext) -> Mapping[str, str] | None:
    if (mode := job.role.variable(RECOVER_MODE)) is None:
        return None
    cache = job.own.node.cache
    # Told to recover with no checkpoint, a trainer starts afresh. Told not to, it would ignore one.
    recovers = mode in ("on", "auto", "resume") or (mode == "fault" and job.attempt > 0)
    defaults = {"PYTORCH_KERNEL_CACHE_PATH": cache}
    if job.role.engine_name != "vllm":  # That engine has a folder for each server.
        defaults["VLLM_CACHE_ROOT"] = f"{cache}/vllm"
    env = {k: v for k, v in defaults.items() if k not in (job.own.node.env or {})}
    return env if job.role.server else {**env, "AREAL_RECOVER_RUN": str(int(recovers))}


@hookimpl
def gangrun_restart(roles: Sequence[str], whole_run: bool, store: NameResolver) -> None:
    from gangrun_areal.store import TrialStore

    if isinstance(store, TrialStore) and (whole_run or store.trainer in roles):
        store.clear()


@hookimpl
def gangrun_name_resolvers() -> Mapping[str, Callable[[str], NameResolver]]:
    return {"areal+nfs": _open, "areal+etcd": _open}


def _open(url: str) -> NameResolver:
    from gangrun_areal.store import TrialStore

    return TrialStore(url)
