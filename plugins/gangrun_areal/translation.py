"""From an AReaL config to the keys of an ordinary run."""

import getpass
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import gangrun
from gangrun import Allocation
from gangrun_areal import RECOVER_MODE, servers
from gangrun_areal.allocation import allocation_of, has_backend_strings
from gangrun_areal.config import Config
from gangrun_areal.resources import Resources, slurm_section

_RECOVER_MODES = ("disabled", "off", "on", "auto", "fault", "resume")
_FOR_ALL = {"TOKENIZERS_PARALLELISM": "true", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
_ONLY_WITH_A_CONTROLLER = {
    "LoRA works": ("actor.use_lora", "rollout.use_lora"),
    "proxy workflows work": ("rollout.openai", "rollout.agent"),
}
_DEVICE_SIGNS = ("CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")


def run_for(
    config: Config, argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
) -> dict[str, Any]:
    if given.get("name_resolve"):
        raise config.refusal("cluster.name_resolve", "the script reads this; drop --name-resolve")
    allocation = allocation_of(config, given.get("allocation"))
    names = [_name(config, key) for key in ("experiment_name", "trial_name")]
    trial = "/".join([getpass.getuser(), *names])
    backend, cluster = _cluster(config, given, allocation)
    logs = os.path.join(cluster["fileroot"], "logs", trial)
    mode = _recover_mode(config)
    roles, needs = {}, []
    for part in allocation.components:
        need = Resources.of(config, server=part.inference)
        needs.append(need)
        if part.inference:
            role = servers.keys_of(config, part.engine, cpu=bool(given.get("cpu")))
            role["scalable"] = not has_backend_strings(config)
            env = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"} if part.engine == "vllm" else {}
            devices = min(part.tp * part.pp, cluster.get("n_gpus_per_node") or 8)
        else:
            role = {"command": ["python", *({"text": word} for word in argv)]}
            env, devices = _trainer_variables(config, allocation), 1
        roles[part.name] = {
            **role,
            **(need.on_a_cluster(devices) if backend != "local" else {}),
            "env": {**_FOR_ALL, RECOVER_MODE: mode, **env, **need.variables()},
            "log_file": os.path.join(logs, "llm_server.log" if part.inference else "trainer.log"),
        }
        for name in given.get("env", {}):  # -e beats all of these, as it does a default.
            roles[part.name]["env"].pop(name, None)
    say(f"{config.path} is an AReaL config: running {allocation}, with AReaL's logs in {logs}")
    for text in _warnings(config):
        say(text)
    return {
        "name": "-".join(names),
        "allocation": str(allocation),
        "roles": roles,
        "cluster": cluster,
        "restart": {
            "max": 0 if mode in ("disabled", "off") else config.count("recover.retries", 3)
        },
        "name_resolve": _store(config, trial),
        **({"slurm": slurm_section(needs)} if backend == "slurm" else {}),
    }


def _name(config: Config, key: str) -> str:
    name = str(config.get(key, ""))
    if name in ("", ".", "..") or "/" in name:
        raise config.refusal(key, "it names a folder, so give one word, with no '/'")
    return name


def _cluster(
    config: Config, given: Mapping[str, Any], allocation: Allocation
) -> tuple[str, dict[str, Any]]:
    """The backend, and the section `cluster`. A cluster file beats the config's own keys."""
    path = given.get("cluster", {}).get("config_path") or config.get("cluster.config_path")
    # AReaL's local launcher looks at the machine, and ignores what the config says of a cluster.
    has_devices = any(map(os.environ.get, _DEVICE_SIGNS)) or os.path.exists("/dev/nvidiactl")
    if path := path or os.environ.get("CLUSTER_SPEC_PATH"):
        site = gangrun.load({"cluster": {"config_path": path}})
        backend = given.get("backend") or site.backend
        cluster = {"config_path": path, "fileroot": site.cluster.fileroot}
        if backend == "local" and not has_devices and site.cluster.n_gpus_per_node is None:
            cluster["n_gpus_per_node"] = 8
        return backend, cluster
    backend = given.get("backend") or "local"
    cluster = {"fileroot": str(config.get("cluster.fileroot", "/tmp/areal"))}
    per_node = config.count("cluster.n_gpus_per_node", 8)
    if backend != "local" or not has_devices:
        cluster["n_gpus_per_node"] = per_node
    if backend != "local" or (allocation.world_size > per_node and not has_devices):
        cluster["n_nodes"] = config.get("cluster.n_nodes")
    return backend, cluster


def _recover_mode(config: Config) -> str:
    mode = config.get("recover.mode", "disabled")
    mode = ("on" if mode else "off") if isinstance(mode, bool) else mode
    if mode not in _RECOVER_MODES:
        raise config.refusal("recover.mode", f"choose from {', '.join(_RECOVER_MODES)}")
    return str(mode)


def _trainer_variables(config: Config, allocation: Allocation) -> dict[str, str]:
    gen = allocation.gen
    env = {"AREAL_SPMD_MODE": "1", "AREAL_LLM_SERVER_ADDRS": f"{{{gen.name}.addrs}}" if gen else ""}
    if gen and gen.engine == "sglang":  # Its weight-update group fails with either.
        env |= {"NCCL_CUMEM_ENABLE": "0", "NCCL_NVLS_ENABLE": "0"}
    if config.get("enable_offload"):
        saver = importlib.util.find_spec("torch_memory_saver")
        if not saver or not saver.origin:
            raise config.refusal("enable_offload", "install torch_memory_saver beside gangrun")
        folder = os.path.dirname(os.path.dirname(saver.origin))
        library = os.path.join(folder, "torch_memory_saver_hook_mode_preload.abi3.so")
        env["LD_PRELOAD"] = f"{library}:{{env.LD_PRELOAD}}"
        env |= {"TMS_INIT_ENABLE": "1", "TMS_INIT_ENABLE_CPU_BACKUP": "1"}
    return env


def _store(config: Config, trial: str) -> str:
    key, query = "cluster.name_resolve", urlencode({"trial": trial}, safe="/")
    match config.get(f"{key}.type", "nfs"):
        case "nfs":
            root = str(config.get(f"{key}.nfs_record_root", "/tmp/areal/name_resolve"))
            return f"areal+nfs://{quote(os.path.abspath(root))}?{query}"
        case "etcd3":
            return f"areal+etcd://{config.get(f'{key}.etcd3_addr', 'localhost:2379')}?{query}"
    raise config.refusal(f"{key}.type", "choose nfs or etcd3")


def _warnings(config: Config) -> list[str]:
    if not has_backend_strings(config):
        return []
    found = [
        f"warning: in AReaL v1.0, {what} only under its single controller, which is not used here"
        for what, keys in _ONLY_WITH_A_CONTROLLER.items()
        if any(map(config.get, keys))
    ]
    return found + ["scheduler.type is ignored"] * bool(config.get("scheduler.type"))
