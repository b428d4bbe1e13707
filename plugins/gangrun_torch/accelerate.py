"""What `accelerate launch` takes from its saved config, or assumes without one."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from gangrun import Refusal, read_text
from gangrun_torch import wrappers
from gangrun_torch.torchrun import ONE_COMMAND

_OPTIONS = ("num_processes", "num_machines", "mixed_precision", "dynamo_backend", "dynamo_mode")
_SWITCHES = {"--cpu": "use_cpu", "--debug": "debug"}
"""Options that are both ours and accelerate's, each with its key in the config."""
_VARIABLES = {
    "debug": "ACCELERATE_DEBUG_MODE",
    "use_cpu": "ACCELERATE_USE_CPU",
    "enable_cpu_affinity": "ACCELERATE_CPU_AFFINITY",
    "dynamo_use_fullgraph": "ACCELERATE_DYNAMO_USE_FULLGRAPH",
    "dynamo_use_dynamic": "ACCELERATE_DYNAMO_USE_DYNAMIC",
    "dynamo_use_regional_compilation": "ACCELERATE_DYNAMO_USE_REGIONAL_COMPILATION",
}
# The rendezvous is ours to arrange, and the rest is read only on TPUs, which are refused.
_NEEDLESS = (
    *("main_process_", "rdzv_backend", "same_network"),
    *("main_training_function", "downcast_bf16", "tpu_"),
)
_USUAL = {
    "compute_environment": "LOCAL_MACHINE",
    "machine_rank": "0",
    "num_machines": "1",
}
_OF_OTHER_TYPES = ("distributed_type", "deepspeed_config", "fsdp_config", "megatron_lm_config")
_OFF = ("", "no", "false", "null", "~")
_MASKS = ("CUDA", "HIP", "ROCR", "ASCEND_RT", "XPU")
_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/davinci_manager", "/dev/xpuctrl")


def defaults(
    typed: Mapping[str, str], given: Mapping[str, Any], say: Callable[[str], None], *, counted: bool
) -> list[str]:
    """`counted` is whether the command line says how many ranks there are."""
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface")
    home = os.path.expanduser(os.environ.get("HF_HOME", cache))
    path = os.path.join(home, "accelerate", "default_config.yaml")
    is_saved = os.path.isfile(path) and not given.get("cpu")  # accelerate's --cpu passes over it.
    if "--config-file" in typed:
        path, is_saved = typed["--config-file"], True
    try:
        config = _read(path) if is_saved else {}
        config |= {key: "true" for flag, key in _SWITCHES.items() if flag in typed}
        if "--multi-gpu" in typed:  # It replaces the saved kind of run.
            config = {key: config[key] for key in config if key not in _OF_OTHER_TYPES}
        elif is_saved and "distributed_type" not in config:
            config["num_processes"] = "1"  # With `NO`, accelerate starts one process.
        if counted or config.get("num_processes") == "-1":
            config.pop("num_processes", None)
        if (ids := config.pop("gpu_ids", None)) and "--gpu-ids" not in typed:
            _check_devices(ids, given)
        words = [word for key, value in config.items() for word in _options(key, value, typed)]
    except (ValueError, Refusal) as error:
        raise Refusal(f"accelerate's config {path}: {error}") from None
    _check_devices(typed.get("--gpu-ids", "all"), given)
    if is_saved:
        say(f"as accelerate would, this takes its defaults from {path}")
    if not (counted or config.keys() & {"num_processes", "use_cpu"}) and _has_devices(given):
        words.append("--nproc-per-node=gpu")
    return words


def _check_devices(ids: str, given: Mapping[str, Any]) -> None:
    is_local, mask = wrappers.is_local(given), "CUDA_VISIBLE_DEVICES"
    is_ssh = given.get("backend") == "ssh"
    is_passed_on = is_local or (is_ssh and mask in str(given.get("ssh")))
    if ids == "all" or (is_passed_on and ids == os.getenv(mask)):
        return
    remedy = f"put {mask}={ids} before `launch`" + f", and add --set ssh.forward={mask}" * is_ssh
    if not (is_local or is_ssh):
        remedy = "the scheduler chooses the devices, so write `--gpu_ids all`"
    raise Refusal(f"gpu_ids {ids} has no counterpart; {remedy}")


def _read(path: str) -> dict[str, Any]:
    import yaml

    try:
        config = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError:
        config = None
    if not isinstance(config, dict):
        raise ValueError("expected YAML with keys; run `accelerate config`, or remove the file")
    if isinstance(config.get("dynamo_config"), dict):
        dynamo = config.pop("dynamo_config")
        config |= {f"dynamo_{key.removeprefix('dynamo_')}": dynamo[key] for key in dynamo}
    # This is the only key for which false differs from unset.
    return {
        k: v for k, v in config.items() if _is_on(v) or (k, v) == ("dynamo_use_dynamic", "false")
    }


def _is_on(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(_is_on, value.values()))
    return bool(value) and str(value).lower() not in _OFF


def _options(key: str, value: Any, typed: Collection[str]) -> Iterator[str]:
    flag = f"--{key.replace('_', '-')}"
    if key.startswith(_NEEDLESS) or _is_usual(key, str(value)):
        return
    if key in _OPTIONS:
        if flag not in typed:
            yield from wrappers.translate([f"{flag}={value}"]) or ()
    elif key == "machine_rank":
        if flag not in typed:
            raise ValueError(f"machine_rank is {value}; add --machine_rank 0, and {ONE_COMMAND}")
    elif key in _VARIABLES:
        yield f"-e{_VARIABLES[key]}={value}"
        yield from ["--cpu"] * (key == "use_cpu")
    else:
        what = f"{key}: {value}" if isinstance(value, str) else key
        remedy = wrappers.KEEP_IT.format("accelerate launch")
        raise ValueError(f"{what} has no counterpart; {remedy}")


def _is_usual(key: str, value: str) -> bool:
    return _USUAL.get(key) == value or (key == "distributed_type" and value.startswith("MULTI_"))


def _has_devices(given: Mapping[str, Any]) -> bool:
    """With none, accelerate starts one rank, which neither `gpu` nor `auto` would do."""
    cluster = given["cluster"] if isinstance(given.get("cluster"), Mapping) else {}
    if (declared := cluster.get("n_gpus_per_node")) is not None:
        return str(declared) != "0"
    if not wrappers.is_local(given):
        return True
    masks = [mask for kind in _MASKS if (mask := os.getenv(f"{kind}_VISIBLE_DEVICES")) is not None]
    if masks:
        return any(mask not in ("", "-1") for mask in masks)
    return any(map(os.path.exists, _DEVICE_FILES))
