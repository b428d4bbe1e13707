"""The `sglang` and `vllm` sections, as a server's keys."""

import glob
import importlib.util
import json
import os
from collections.abc import Sequence
from typing import Any

from gangrun import Component
from gangrun_areal.allocation import has_backend_strings
from gangrun_areal.config import Config

# Those of AReaL's defaults that are not the engine's own.
_SGLANG = {
    "random_seed": 1,
    "dtype": "bfloat16",
    "disable_radix_cache": True,
    "chunked_prefill_size": -1,
    "context_length": 32768,
    "mem_fraction_static": 0.9,
    "max_prefill_tokens": 32768,
    "schedule_policy": "lpm",
    "log_level": "warning",
    "log_level_http": "warning",
    "enable_metrics": True,
    "decode_log_interval": 1,
}
_VLLM = {
    "seed": 1,
    "dtype": "bfloat16",
    "distributed_executor_backend": "mp",
    "max_num_seqs": 256,
    "block_size": 16,
    "disable_sliding_window": True,
    "max_model_len": 32768,
    "no_enable_prefix_caching": True,
    "gpu_memory_utilization": 0.9,
    "uvicorn_log_level": "warning",
}
_OFF_IN_VLLM = (
    *("no_", "disable_", "skip_", "trust_"),
    *("enforce_eager", "enable_sleep_mode", "enable_lora"),
)
"""How the names start of those switches that are off when left out, as all of SGLang's are."""
_VLLM_PACKAGES = ("areal.engine.vllm_ext", "areal.thirdparty.vllm")
_SGLANG_PACKAGES = (
    "areal.experimental.inference_service.sglang",
    "areal.v2.inference_service.sglang",
)


def keys_of(config: Config, part: Component, *, cpu: bool) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    engine, is_v1 = part.engine, has_backend_strings(config)
    if engine == "vllm":
        if config.get("rollout.return_routed_experts"):
            raise config.refusal("rollout.return_routed_experts", "AReaL has that only for sglang")
        package, model_key = _installed(_VLLM_PACKAGES[:: 1 if is_v1 else -1]), "model"
        extension = f"{package}.vllm_worker_extension.VLLMWorkerExtension"
        flags = {**_VLLM, "worker_extension_cls": extension, **config.section(engine)}
        for key in (key for key, value in flags.items() if value is False):
            if not (key.startswith(_OFF_IN_VLLM) or flags.get(f"no_{key}")):
                raise config.refusal(
                    f"vllm.{key}",
                    "false gives no flag, and vLLM may have this on; remove it, and put"
                    f" --set roles.{part.name}.args.no_{key}=true before the script",
                )
        keys["module"] = f"{package}.areal_vllm_server"  # Stock vLLM takes no weight updates.
    else:
        model_key = "model_path"
        flags = {**_SGLANG, "attention_backend": None if cpu else "fa3", **config.section(engine)}
        if flags.pop("enable_multithread_load", None):
            flags["model_loader_extra_config"] = json.dumps({"enable_multithread_load": True})
        if config.get("rollout.return_routed_experts"):
            flags["enable_return_routed_experts"] = True
        if is_v1 and part.pp > 1:  # Stock SGLang cannot update the weights of a pipeline's stages.
            keys["module"] = f"{_installed(_SGLANG_PACKAGES)}.launch_server"
    if not (model := flags.pop(model_key, None)):
        raise config.refusal(f"{engine}.{model_key}", "say what the servers load")
    flags = {"trust_remote_code": True, **flags}
    # AReaL leaves these out too.
    args = {k: v for k, v in flags.items() if v is not False and v not in (None, "", [], {})}
    return {**keys, "model": model, "args": args}


def _installed(packages: Sequence[str]) -> str:
    """The one that the AReaL installed here has, or else the first."""
    spec = importlib.util.find_spec("areal")
    for folder in (spec and spec.submodule_search_locations) or ():
        for package in packages:
            if glob.glob("*_server.py", root_dir=os.path.join(folder, *package.split(".")[1:])):
                return package
    return packages[0]
