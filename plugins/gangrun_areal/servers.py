"""The `sglang` and `vllm` sections, as a server's keys."""

import importlib.util
import json
import os
from typing import Any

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
_VLLM_PACKAGES = ("areal.engine.vllm_ext", "areal.thirdparty.vllm")


def keys_of(config: Config, engine: str, *, cpu: bool) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if engine == "vllm":
        package, model_key = _vllm_package(config), "model"
        extension = f"{package}.vllm_worker_extension.VLLMWorkerExtension"
        flags = {**_VLLM, "worker_extension_cls": extension, **config.section(engine)}
        keys["module"] = f"{package}.areal_vllm_server"  # Stock vLLM takes no weight updates.
    else:
        model_key = "model_path"
        flags = {**_SGLANG, "attention_backend": None if cpu else "fa3", **config.section(engine)}
        if flags.pop("enable_multithread_load", None):
            flags["model_loader_extra_config"] = json.dumps({"enable_multithread_load": True})
        if flags.get("dp_size") == 1:
            del flags["dp_size"]
    if not (model := flags.pop(model_key, None)):
        raise config.refusal(f"{engine}.{model_key}", "say what the servers load")
    args = {k: v for k, v in flags.items() if v is not False and v not in (None, "", [], {})}
    return {**keys, "model": model, "args": {"trust_remote_code": True, **args}}


def _vllm_package(config: Config) -> str:
    """That of the AReaL installed here, or else that of the config's generation."""
    spec = importlib.util.find_spec("areal")
    for folder in (spec and spec.submodule_search_locations) or ():
        for package in _VLLM_PACKAGES:
            if os.path.isfile(
                os.path.join(folder, *package.split(".")[1:], "areal_vllm_server.py")
            ):
                return package
    return _VLLM_PACKAGES[not has_backend_strings(config)]
