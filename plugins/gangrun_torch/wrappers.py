"""The options of `accelerate launch` and `deepspeed`, in terms of torchrun's and our own."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gangrun import Refusal

KEEP_IT = (
    "keep that launcher, as in `launch --no-python {0} ... train.py`; for several nodes, see"
    " examples/recipes/trl.yaml"
)
_PRECISIONS = ("no", "fp16", "bf16", "fp8")
_CHOOSE_DEVICES = (
    "set CUDA_VISIBLE_DEVICES for `launch` itself, give the number of ranks with {0}, and choose"
    " hosts with --hosts"
)
OF_ACCELERATE = {
    *("--num-processes", "--num-machines", "--machine-rank", "--multi-gpu", "--same-network"),
    *("--main-process-ip", "--main-process-port", "--num-cpu-threads-per-process"),
    *("--mixed-precision", "--dynamo-backend", "--dynamo-mode", "--gradient-accumulation-steps"),
}
OF_DEEPSPEED = {
    *("--num-gpus", "--num-accelerators", "--num-nodes", "-H", "--enable-each-rank-log"),
    *("--no-local-rank", "--force-multi", "--no-ssh-check"),
}
"""These tell whose command line it is."""


def _variable(name: str, change: Callable[[str], str] = str) -> Callable[[str], Sequence[str]]:
    return lambda value: ["-e", f"{name}={change(value)}"]


def _precision(value: str) -> str:
    if value.lower() not in _PRECISIONS:
        raise Refusal(f"--mixed_precision: choose from {', '.join(_PRECISIONS)}")
    return value.lower()


def _renamed(flag: str) -> Callable[[str], Sequence[str]]:
    return lambda value: [flag, value]


_WITH_VALUE: Mapping[str, Callable[[str], Sequence[str]]] = {
    "--num-processes": lambda count: ["--set", f"roles.trainer.size={count}"],
    **dict.fromkeys(("--num-machines", "--num-nodes"), _renamed("--nnodes")),
    **dict.fromkeys(("--num-gpus", "--num-accelerators"), _renamed("--nproc-per-node")),
    "--machine-rank": _renamed("--node-rank"),
    "--main-process-ip": _renamed("--master-addr"),
    "--main-process-port": _renamed("--master-port"),
    "--enable-each-rank-log": _renamed("--log-dir"),
    "-H": _renamed("--hostfile"),
    "--mixed-precision": _variable("ACCELERATE_MIXED_PRECISION", _precision),
    "--dynamo-backend": _variable("ACCELERATE_DYNAMO_BACKEND", str.upper),
    "--dynamo-mode": _variable("ACCELERATE_DYNAMO_MODE"),
    "--gradient-accumulation-steps": _variable("ACCELERATE_GRADIENT_ACCUMULATION_STEPS"),
    "--num-cpu-threads-per-process": _variable("OMP_NUM_THREADS"),
}
_SWITCHES: Mapping[str, Sequence[str]] = {
    "--multi-gpu": ["--set", "roles.trainer.nproc_per_node=gpu"],
    **dict.fromkeys(("--quiet", "-q"), ()),  # They hide only the launcher's own traceback.
    **dict.fromkeys(("--same-network", "--no-local-rank", "--force-multi", "--no-ssh-check"), ()),
}
_LACKING = {
    "--gpu-ids": _CHOOSE_DEVICES.format("--num_processes"),
    **dict.fromkeys(("--include", "--exclude", "-i"), _CHOOSE_DEVICES.format("--num_gpus")),
    "--bind-cores-to-rank": "--numa-binding node gives each rank all the cores next to its device",
    **dict.fromkeys(("--launcher", "--launcher-args", "--no-ssh"), "use --backend ssh or slurm"),
    "--ssh-port": "name it with each host, as in --hosts gpu1:2222",
    "--elastic-training": "a run has a fixed number of nodes; see cluster.spare_nodes",
    **dict.fromkeys(("--autotuning", "--bind-core-list"), KEEP_IT.format("deepspeed")),
}
_OF_ACCELERATES_PLUGINS = (
    *("--config-file", "--use-", "--fsdp-", "--deepspeed-", "--zero", "--offload-", "--megatron-"),
    *("--dynamo-", "--fp8-", "--parallelism-config-", "--gradient-clipping", "--tpu", "--mpirun-"),
)


def translate(argv: Sequence[str]) -> Sequence[str] | None:
    name, equals, value = argv[0].partition("=")
    flag, rest = name.replace("_", "-"), list(argv[1:])
    if flag in _SWITCHES:
        return [*_SWITCHES[flag], *rest]
    if flag in _LACKING:
        raise Refusal(f"{name} has no counterpart; {_LACKING[flag]}")
    if flag not in _WITH_VALUE:
        if flag.startswith(_OF_ACCELERATES_PLUGINS):
            raise Refusal(f"{name} has no counterpart; {KEEP_IT.format('accelerate launch')}")
        return None
    if not (value := value if equals or not rest else rest.pop(0)):
        raise Refusal(f"{name} needs a value")
    return [*_WITH_VALUE[flag](value), *rest]


def is_local(given: Mapping[str, Any]) -> bool:
    """Whether the options run on this machine. A cluster file is taken to name another."""
    cluster = given["cluster"] if isinstance(given.get("cluster"), Mapping) else {}
    has_file = cluster.get("config_path") or os.environ.get("CLUSTER_SPEC_PATH")
    return given["backend"] == "local" if "backend" in given else not has_file
