"""The engine `ray`: a Ray cluster for this run alone, and the option `--ray`."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence

from gangrun import (
    Engine,
    JobContext,
    KnownError,
    Node,
    Program,
    ReadySpec,
    Role,
    hookimpl,
    inline_python,
)

_PORT_FLAGS = {
    "node_manager": "--node-manager-port",
    "object_manager": "--object-manager-port",
    "runtime_env": "--runtime-env-agent-port",
    "agent_http": "--dashboard-agent-listen-port",
    "agent_grpc": "--dashboard-agent-grpc-port",
    "metrics": "--metrics-export-port",
}
_HEAD_PORT_FLAGS = {
    "main": "--port",
    "dashboard": "--dashboard-port",
    "client": "--ray-client-server-port",
}
_PORT_VARIABLES = {
    "dashboard_metrics": "DASHBOARD_METRIC_PORT",
    "autoscaler_metrics": "AUTOSCALER_METRIC_PORT",
}
_OUR_FLAGS = {
    **dict.fromkeys(
        [*_PORT_FLAGS.values(), *_HEAD_PORT_FLAGS.values()], "gangrun reserves the ports"
    ),
    **dict.fromkeys(("--head", "--address", "--node-ip-address"), "it follows from the placement"),
    **dict.fromkeys(("--min-worker-port", "--max-worker-port"), "write ports: {workers: 500}"),
    "--block": "gangrun adds it",
}
_GPU_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_HELP = """--ray starts a Ray cluster on the run's nodes, and runs the script as its driver.

examples:
  launch --ray train.py
  launch --ray --backend slurm --nnodes 4 -m verl.trainer.main_ppo trainer.nnodes=4

Its other options are those of launch:
"""
_STATISTICS = "RAY_USAGE_STATS_ENABLED"


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"ray": Ray()}


@hookimpl
def gangrun_option(argv: Sequence[str]) -> Sequence[str] | None:
    if argv[0] != "--ray":
        return None
    if {"-h", "--help"} & {*argv[1:2]}:
        print(_HELP)
        return ["--help"]
    return ["--set", "roles.ray.engine=ray", "--set", "roles.trainer.engine=command", *argv[1:]]


@hookimpl
def gangrun_environment(job: JobContext) -> Mapping[str, str] | None:
    if "RAY_ADDRESS" in job.role.cluster_env and job.own.node.address.startswith("127."):
        return {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Or Ray would take a public address.
    return None


class Ray(Engine):
    cluster = collective = multi_device = True
    package = "ray"
    ready = ReadySpec(log="^gangrun: Ray has all ")
    known_errors = (
        KnownError(
            "node running low on memory",
            advice="Ray has killed a worker to save its node; run fewer, or ask for more `mem`",
        ),
        KnownError(["failed to connect to gcs", "because its node has died"], "connection_lost"),
    )

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        if role.spec.command:
            yield "command", "the engine runs `ray start`; give the driver a role of its own"
        if role.replicas > 1 or role.spec.nproc_per_node or role.size:
            yield "", "Ray has one job on each node; shape it with `nodes` and `gpus` alone"
        for flag, reason in _OUR_FLAGS.items():
            if role.has_flag(flag):
                yield "args", f"remove {flag}: {reason}"

    def flag_off(self, flag: str) -> Sequence[str]:
        return [flag, "false"] if flag == "--include-dashboard" else ()  # The rest are switches.

    def ports(self, role: Role) -> Mapping[str, int]:
        names = [*_PORT_FLAGS, *_HEAD_PORT_FLAGS, *_PORT_VARIABLES]
        return {name: 1 for name in names if name != "main"}

    def cluster_env(self, role: str) -> Mapping[str, str]:
        return {
            "RAY_ADDRESS": f"{{{role}.addrs}}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        }

    def own_logs(self, role: Role, node: Node) -> str:
        folder = (
            role.words[role.words.index("--temp-dir") + 1]
            if "--temp-dir" in role.words[:-1]
            else None
        )
        return f"{glob.escape(folder or f'{node.scratch}/{role.name}')}/session_[0-9]*/logs/*"

    def render(self, job: JobContext) -> Program:
        given = {word.partition("=")[0] for word in job.args}
        words = [f"{flag}={value}" for flag, value in _flags(job).items() if flag not in given]
        env: dict[str, str | None] = {v: str(job.own.ports[n]) for n, v in _PORT_VARIABLES.items()}
        start, source = inline_python(os.path.join(os.path.dirname(__file__), "node.py"))
        env |= source
        inherited = job.own.node.env or {}
        # `cpus` is for the whole node, and Ray gives each worker its own number of threads.
        env["OMP_NUM_THREADS"] = inherited.get("OMP_NUM_THREADS")
        defaults = {_STATISTICS: "0", "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0"}
        if (job.role.variable(_STATISTICS) or inherited.get(_STATISTICS)) != "1":
            defaults["RAY_USAGE_STATS_REPORT_URL"] = "off"  # Or it would report that they are off.
        own = [job.python, *start, str(len(job.members)), "--block"]
        own += ["--head"] * (not job.rank)
        return Program([*own, *words, *_args(job)], env, defaults)


def _args(job: JobContext) -> Iterator[str]:
    """The user's words, less those that Ray refuses on any node but the head."""
    words = iter(job.args)
    for word in words:
        if not job.rank or word.partition("=")[0] != "--include-dashboard":
            yield word
        elif "=" not in word:
            next(words, None)


def _flags(job: JobContext) -> dict[str, object]:
    own, node = job.own, job.own.node
    ports = _PORT_FLAGS | ({} if job.rank else _HEAD_PORT_FLAGS)
    first = own.ports.get("workers", 0)  # With 0, the kernel gives each worker a free port.
    return {
        **({"--address": job.members[0].address()} if job.rank else {}),
        "--node-ip-address": node.address,
        **({"--num-cpus": job.role.spec.cpus} if job.role.spec.cpus else {}),
        **({"--num-gpus": len(own.devices)} if node.visibility[0] in _GPU_MASKS else {}),
        **{flag: own.ports[name] for name, flag in ports.items()},
        "--min-worker-port": first,
        "--max-worker-port": first and first + job.role.spec.ports["workers"] - 1,
        "--temp-dir": f"{node.scratch}/{job.role.name}",
    }
