"""From an AReaL config to the keys of an ordinary run."""

import getpass
import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import gangrun
from gangrun import Allocation, Refusal
from gangrun_areal import RECOVER_MODE, mode, servers, workers
from gangrun_areal.allocation import allocation_of, has_backend_strings
from gangrun_areal.config import Config
from gangrun_areal.resources import FOR_ALL, Resources, slurm_section

_RECOVER_MODES = ("disabled", "off", "on", "auto", "fault", "resume")
_DEVICE_SIGNS = ("CUDA_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES")
_CONTROLLER_MEMORY = "8G"
_Keys = dict[str, Any]


def run_for(
    config: Config, argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
) -> _Keys:
    if given.get("name_resolve"):
        raise config.refusal("cluster.name_resolve", "the script reads this; drop --name-resolve")
    if given.get("model"):
        raise Refusal("the script and its servers load what the config names; drop --model")
    names = [_name(config, key) for key in ("experiment_name", "trial_name")]
    trial, reason = "/".join([getpass.getuser(), *names]), mode.why_controller(config, argv, given)
    keys = (_with_controller if reason else _in_every_rank)(config, argv, given, trial)
    logs, recover = os.path.join(keys["cluster"]["fileroot"], "logs", trial), _recover_mode(config)
    if str(config.get("post_exit_hook", "")).strip():
        raise config.refusal(
            "post_exit_hook",
            "launch runs no command after a run; add the override 'post_exit_hook=', and run it"
            f" yourself after `launch` or `launch wait`, with LOG_DIR={logs}",
        )
    for role in keys["roles"].values():
        if "env" in role:
            role["log_file"] = os.path.join(logs, role["log_file"])
            env = {**FOR_ALL, RECOVER_MODE: recover, **role["env"]}
            # -e beats all of these, as it does a default.
            role["env"] = {k: v for k, v in env.items() if k not in given.get("env", {})}
    what = f"its single controller, for {reason}" if reason else keys["allocation"]
    say(f"{config.path} is an AReaL config: running {what}, with AReaL's logs in {logs}")
    restarts = 0 if recover in ("disabled", "off") else config.count("recover.retries", 3)
    return {"name": "-".join(names), "restart": {"max": restarts}, **keys}


def _in_every_rank(
    config: Config, argv: Sequence[str], given: Mapping[str, Any], trial: str
) -> _Keys:
    allocation = allocation_of(config, given.get("allocation"))
    backend, cluster = _cluster(config, given, allocation.world_size)
    roles, needs, trainer = {}, [], ""
    for part in allocation.components:
        needs.append(need := Resources.of(config, server=part.inference))
        if part.inference:
            role = servers.keys_of(config, part, cpu=bool(given.get("cpu")))
            role |= {"scalable": not has_backend_strings(config), "log_file": "llm_server.log"}
            env = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"} if part.engine == "vllm" else {}
            devices = min(part.tp * part.pp, cluster.get("n_gpus_per_node") or 8)
        else:
            role = {"engine": "areal-trainer", "command": _command(argv), "log_file": "trainer.log"}
            env, devices, trainer = _trainer_variables(config, allocation), 1, part.name or ""
        role |= need.on_a_cluster(devices) if backend != "local" else {}
        roles[part.name] = {**role, "env": {**env, **need.variables()}}
    return {
        "allocation": str(allocation),
        "roles": roles,
        "cluster": cluster,
        "name_resolve": _store(config, trial=trial, trainer=trainer),
        **({"slurm": slurm_section(config, needs)} if backend == "slurm" else {}),
    }


def _with_controller(
    config: Config, argv: Sequence[str], given: Mapping[str, Any], trial: str
) -> _Keys:
    if given.get("allocation"):
        raise Refusal(
            "the single controller reads actor.backend and rollout.backend; drop --allocation"
        )
    if config.get("server_only"):
        raise config.refusal("server_only", "remove it, or put --set areal.mode=spmd first")
    implied = list(workers.implied_by(config, proxies=mode.uses_proxies(config, argv)))
    devices = sum(each.replicas * each.gpus for each in implied if not each.target)
    backend, cluster = _cluster(config, given, devices)
    # AReaL wants some type, and refuses proxy workers under `ray`.
    more = ["++scheduler.type=local"] * (config.get("scheduler.type") != "local")
    controller: _Keys = {
        "engine": "areal-controller",
        "controller": True,
        "log_file": "controller.log",
    }
    controller |= {"command": _command([*argv, *more]), "env": {"AREAL_SPMD_MODE": "0"}}
    roles, needs = {each.role: each.keys() for each in implied}, []
    for each in implied if backend != "local" else ():
        needs.append(each.needs)
        roles[each.role] |= each.needs.on_a_cluster(each.width)
    # All run AReaL, so those that name no image take that of the engines.
    image = next(
        ({k: r[k] for k in ("image", "mounts")} for r in roles.values() if "mounts" in r), {}
    )
    roles = {name: image | role for name, role in {"controller": controller, **roles}.items()}
    roles["controller"] |= {"mem": _CONTROLLER_MEMORY} if backend != "local" else {}
    return {
        "roles": roles,
        "cluster": cluster,
        "name_resolve": _store(config, trial=trial, servers="none"),
        **({"slurm": slurm_section(config, needs)} if backend == "slurm" else {}),
    }


def _command(argv: Sequence[str]) -> list[object]:
    return ["python", *({"text": word} for word in argv)]


def _name(config: Config, key: str) -> str:
    name = str(config.get(key, ""))
    if name in ("", ".", "..") or "/" in name:
        raise config.refusal(key, "it names a folder, so give one word, with no '/'")
    return name


def _cluster(config: Config, given: Mapping[str, Any], devices: int) -> tuple[str, dict[str, Any]]:
    """The backend, and the section `cluster`. A cluster file beats the config's own keys."""
    path = given.get("cluster", {}).get("config_path") or config.get("cluster.config_path")
    # AReaL's local launcher looks at the machine, and ignores what the config says of a cluster.
    has_devices = any(map(os.environ.get, _DEVICE_SIGNS)) or os.path.exists("/dev/nvidiactl")
    if path := path or os.environ.get("CLUSTER_SPEC_PATH"):
        site = gangrun.load({"cluster": {"config_path": path}})
        backend = _backend(config, given, site.backend)
        cluster = {"config_path": path, "fileroot": site.cluster.fileroot}
        if backend == "local" and not has_devices and site.cluster.n_gpus_per_node is None:
            cluster["n_gpus_per_node"] = 8
        return backend, cluster
    backend = _backend(config, given, "local")
    cluster = {"fileroot": str(config.get("cluster.fileroot", "/tmp/areal"))}
    per_node = config.count("cluster.n_gpus_per_node", 8)
    if backend != "local" or not has_devices:
        cluster["n_gpus_per_node"] = per_node
    if backend != "local" or (devices > per_node and not has_devices):
        cluster["n_nodes"] = config.get("cluster.n_nodes")
    return backend, cluster


def _backend(config: Config, given: Mapping[str, Any], usual: str) -> str:
    kind = config.get("scheduler.type", "local") if has_backend_strings(config) else "local"
    if kind != "local" and usual == "local" and not given.get("backend"):
        option = "--backend slurm" if kind == "slurm" else "--backend ssh --hosts LIST"
        remedy = f"put {option} before the script, or --backend local to run on this machine"
        raise config.refusal("scheduler.type", f"{kind} asks for a cluster; {remedy}")
    return str(given.get("backend") or usual)


def _recover_mode(config: Config) -> str:
    mode = config.get("recover.mode", "disabled")
    mode = ("on" if mode else "off") if isinstance(mode, bool) else mode
    if mode not in _RECOVER_MODES:
        raise config.refusal("recover.mode", f"choose from {', '.join(_RECOVER_MODES)}")
    return str(mode)


def _trainer_variables(config: Config, allocation: Allocation) -> dict[str, str]:
    gen = allocation.gen
    env = {"AREAL_SPMD_MODE": "1", "AREAL_LLM_SERVER_ADDRS": f"{{{gen.name}.addrs}}" if gen else ""}
    if config.get("actor.megatron.use_deterministic_algorithms"):
        env["NVTE_ALLOW_NONDETERMINISTIC_ALGO"] = "0"
    if config.get("enable_offload"):
        saver = importlib.util.find_spec("torch_memory_saver")
        if not saver or not saver.origin:
            raise config.refusal("enable_offload", "install torch_memory_saver beside gangrun")
        folder = os.path.dirname(os.path.dirname(saver.origin))
        library = os.path.join(folder, "torch_memory_saver_hook_mode_preload.abi3.so")
        env["LD_PRELOAD"] = f"{library}:{{env.LD_PRELOAD}}"
        env |= {"TMS_INIT_ENABLE": "1", "TMS_INIT_ENABLE_CPU_BACKUP": "1"}
    return env


def _store(config: Config, **options: str) -> str:
    key, query = "cluster.name_resolve", urlencode(options, safe="/")
    match config.get(f"{key}.type", "nfs"):
        case "nfs":
            root = str(config.get(f"{key}.nfs_record_root", "/tmp/areal/name_resolve"))
            return f"areal+nfs://{quote(os.path.abspath(root))}?{query}"
        case "etcd3":
            return f"areal+etcd://{config.get(f'{key}.etcd3_addr', 'localhost:2379')}?{query}"
    overrides = f"{key}.type=nfs ++{key}.nfs_record_root=SHARED_FOLDER"
    raise config.refusal(f"{key}.type", f"choose nfs or etcd3, as by adding {overrides}")
