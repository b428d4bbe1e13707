"""The options of `accelerate launch` and `deepspeed`, in terms of torchrun's and our own."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from gangrun import Refusal
from gangrun_torch.torchrun import ONE_COMMAND

KEEP_IT = (
    "keep that launcher, as in `launch --no-python {0} ... train.py`; for several nodes, see"
    " examples/recipes/trl.yaml"
)
_PRECISIONS = ("no", "fp16", "bf16", "fp8")
OF_ACCELERATE = {
    *("--num-processes", "--num-machines", "--machine-rank", "--multi-gpu", "--same-network"),
    *("--main-process-ip", "--main-process-port", "--num-cpu-threads-per-process"),
    *("--mixed-precision", "--dynamo-backend", "--dynamo-mode", "--gradient-accumulation-steps"),
    *("--config-file", "--gpu-ids", "--enable-cpu-affinity", "--dynamo-use-fullgraph"),
    *("--dynamo-use-dynamic", "--dynamo-use-regional-compilation"),
}
OF_DEEPSPEED = {
    *("--num-gpus", "--num-accelerators", "--num-nodes", "-H", "--enable-each-rank-log"),
    *("--no-local-rank", "--force-multi", "--no-ssh-check"),
    *("--include", "--exclude", "--launcher", "--log-level"),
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


def _count(flag: str) -> Callable[[str], Sequence[str]]:
    return lambda value: [flag, value] if value != "-1" else []


def _launcher(name: str) -> Sequence[str]:
    if name.lower() != "pdsh":
        remedy = "write `--backend slurm`" if name.lower() == "slurm" else "remove it"
        raise Refusal(f"--launcher {name}: launch starts the ranks itself; {remedy}")
    return ()


_READ_LATER = ("--include", "--exclude", "--gpu-ids", "--config-file")
"""What these mean depends on the other options."""
_WITH_VALUE: Mapping[str, Callable[[str], Sequence[str]]] = {
    "--num-processes": lambda count: ["--set", f"roles.trainer.size={count}"],
    **dict.fromkeys(("--num-machines", "--num-nodes"), _count("--nnodes")),
    **dict.fromkeys(("--num-gpus", "--num-accelerators"), _count("--nproc-per-node")),
    "--machine-rank": _renamed("--node-rank"),
    "--main-process-ip": _renamed("--master-addr"),
    "--main-process-port": _renamed("--master-port"),
    "--enable-each-rank-log": _renamed("--log-dir"),
    "-H": _renamed("--hostfile"),
    "-i": _renamed("--include"),
    "--launcher": _launcher,
    **dict.fromkeys((*_READ_LATER, "--log-level"), lambda _: ()),
    "--mixed-precision": _variable("ACCELERATE_MIXED_PRECISION", _precision),
    "--dynamo-backend": _variable("ACCELERATE_DYNAMO_BACKEND", str.upper),
    "--dynamo-mode": _variable("ACCELERATE_DYNAMO_MODE"),
    "--gradient-accumulation-steps": _variable("ACCELERATE_GRADIENT_ACCUMULATION_STEPS"),
    "--num-cpu-threads-per-process": _variable("OMP_NUM_THREADS"),
}
_SWITCHES: Mapping[str, Sequence[str]] = {
    "--multi-gpu": ["--set", "roles.trainer.nproc_per_node=gpu"],
    "--enable-cpu-affinity": ["-eACCELERATE_CPU_AFFINITY=1"],
    **{
        f"--dynamo-use-{kind}": [f"-eACCELERATE_DYNAMO_USE_{kind.upper().replace('-', '_')}=True"]
        for kind in ("fullgraph", "dynamic", "regional-compilation")
    },
    **dict.fromkeys(("--quiet", "-q"), ()),  # They hide only the launcher's own traceback.
    **dict.fromkeys(("--same-network", "--no-local-rank", "--force-multi", "--no-ssh-check"), ()),
}
_LACKING = {
    "--bind-cores-to-rank": "write `--numa-binding node`, for the cores next to each rank's device",
    "--launcher-args": "remove it; launch reads ~/.ssh/config, and has the key slurm.srun_args",
    "--no-ssh": f"remove it, and {ONE_COMMAND}",
    "--ssh-port": "remove it, and name the port with each host, as in gpu1:2222 slots=8",
    "--save-pid": "remove it; `launch ps` lists runs, and `launch stop` ends one",
    "--venv-script": "remove it, and name that Python with --set roles.trainer.python=PATH",
    "--elastic-training": "write `--nnodes MIN:MAX`",
    **dict.fromkeys(("--autotuning", "--bind-core-list"), KEEP_IT.format("deepspeed")),
}
_OF_ACCELERATES_PLUGINS = re.compile(
    r"--((use|fsdp|deepspeed|offload|megatron|fp8|parallelism-config|mpirun|aws)-.*|zero.*|tpu.*"
    r"|gradient-clipping|no-tpu-cluster|vm|env|main-training-function|downcast-bf16)"
)
_HOSTS = re.compile(r"[^=]*[a-z:@.-][^=]*")
"""After -e, this is for deepspeed. Ours has NAME=VALUE."""


def refuse_beside_file(typed: Collection[str]) -> None:
    if flag := next((flag for flag in _READ_LATER if flag in typed), None):
        raise Refusal(f"{flag} is for a script's command line; in a run file, see `layout`")


def translate(argv: Sequence[str]) -> Sequence[str] | None:
    name, equals, value = argv[0].partition("=")
    flag, rest = name.replace("_", "-"), list(argv[1:])
    if flag == "-e" and _HOSTS.fullmatch("".join(rest[:1])):
        return ["--exclude", *rest]
    if flag in _SWITCHES:
        return [*_SWITCHES[flag], *rest]
    if flag in _LACKING:
        raise Refusal(f"{name} has no counterpart; {_LACKING[flag]}")
    if flag not in _WITH_VALUE:
        if _OF_ACCELERATES_PLUGINS.fullmatch(flag):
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
