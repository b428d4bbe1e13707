"""`launch train.py --config X.yaml`, in place of AReaL's launchers from v0.3 to v1.0."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gangrun import JobContext, NameResolver, Refusal, hookimpl

RECOVER_MODE = "AREAL_RECOVER_MODE"


@hookimpl
def gangrun_config(
    argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
) -> Mapping[str, Any] | None:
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
def gangrun_restart(whole_run: bool, store: NameResolver) -> None:
    from gangrun_areal.store import TrialStore

    if whole_run and isinstance(store, TrialStore):
        store.clear()


@hookimpl
def gangrun_name_resolvers() -> Mapping[str, Callable[[str], NameResolver]]:
    return {"areal+nfs": _open, "areal+etcd": _open}


def _open(url: str) -> NameResolver:
    from gangrun_areal.store import TrialStore

    return TrialStore(url)
