"""The engine `sglang`: SGLang's HTTP server, on one node or across several; and its router."""

from collections.abc import Iterator, Mapping, Sequence

from gangrun import Engine, JobContext, KnownError, LiveSpec, Metrics, Program, Role, hookimpl
from gangrun_serving import FROM_PLACEMENT, FROM_PORTS, FROM_SHAPE, InferenceEngine, without
from gangrun_sglang.router import Router

_OUR_FLAGS = {
    **dict.fromkeys(("--tp-size", "--tensor-parallel-size", "--tp"), FROM_SHAPE),
    **dict.fromkeys(("--pp-size", "--pipeline-parallel-size"), FROM_SHAPE),
    **dict.fromkeys(("--nnodes", "--node-rank", "--base-gpu-id", "--gpu-id-step"), FROM_PLACEMENT),
    **dict.fromkeys(("--port", "--nccl-port", "--dist-init-addr", "--nccl-init-addr"), FROM_PORTS),
}
_DEFAULTS = {
    # Or it would wait for its requests without limit, and meet SIGKILL with its memory held.
    "SGL_FORCE_SHUTDOWN": "1",
    "SGLANG_FORCE_SHUTDOWN": "1",
    # Or it would look alive for another minute after one of its schedulers has crashed.
    "SGLANG_CUDA_COREDUMP_BEFORE_CRASH": "0",
}
_METRICS = Metrics(
    running='sglang:num_running_reqs{priority=""}',
    waiting='sglang:num_queue_reqs{priority=""}',
    # The second counts only finished requests, but old versions have no other.
    tokens='sglang:realtime_tokens_total{mode="decode"} sglang:generation_tokens_total',
)
_DP_REMEDY = "run more servers, or write --attn-dp-size (before 1.0, add --enable-dp-attention)"
_CPU_FLAGS = {
    "--device": "cpu",
    "--attention-backend": "torch_native",
    "--dtype": "float32",
    "--sleep-on-idle": True,  # Or an idle server would keep a core busy.
    "--max-total-tokens": "8192",  # Or the cache of each server would take most of the memory.
}
# A feature's flag, and the flag for the port that would otherwise be the same in every server.
_FEATURE_PORTS = {
    "bootstrap": ("--disaggregation-mode", "--disaggregation-bootstrap-port"),
    "encoder": ("--language-only", "--encoder-bootstrap-port"),
    "engine_info": (
        "--remote-instance-weight-loader-start-seed-via-transfer-engine",
        "--engine-info-bootstrap-port",
    ),
}
_KNOWN_ERRORS = (
    KnownError(
        ["Prefill out of memory", "Decode out of memory"],
        advice="SGLang's cache is full; lower --max-running-requests or --chunked-prefill-size",
    ),
    KnownError(
        "memory capacity is unbalanced",
        advice="something else holds memory on one of its devices; end that",
    ),
    KnownError(
        "Not enough memory. Please try to increase",
        advice="SGLang has too little device memory; free some, or raise --mem-fraction-static",
    ),
    KnownError(["hit an exception", "Received sigquit", "SIGQUIT received"], "wrapper", fatal=True),
    KnownError(["Initialization failed. Please see", "crashed with exit code"], "wrapper"),
    KnownError(["scheduler died during init", "scheduler is dead"], "wrapper"),
    KnownError("self.soft=True", "harmless"),
    KnownError(
        "watchdog timeout (self.",
        fatal=True,
        advice="a step took longer than SGLang's --watchdog-timeout; the log has its stack",
    ),
)


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"sglang": SGLang(), "sglang-router": Router()}


class SGLang(InferenceEngine):
    """The engine `sglang`. A server has one `launch_server` on each of its nodes."""

    package = "sglang"
    # /health fails while generation is paused for a weight update. A scheduler that hangs behind a
    # live front end is caught by SGLang's own watchdog.
    live = LiveSpec(http="/model_info")
    known_errors, memory_flags = _KNOWN_ERRORS, ("--mem-fraction-static",)
    model_flags, seed_flag, our_flags = ("--model-path", "--model"), "--random-seed", _OUR_FLAGS

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        yield from super().check(role)
        sizes = (without(role.words, flag)[1] for flag in ("--dp-size", "--data-parallel-size"))
        replicated = any(size not in (None, "1") for size in sizes) and not role.spec.command
        if replicated and not role.has_flag("--enable-dp-attention"):
            yield "args", f"without DP attention, --dp-size needs more devices; {_DP_REMEDY}"

    def flag_off(self, flag: str) -> Sequence[str]:
        return ()  # Its switches are all off unless they are given.

    def metrics(self, role: Role) -> Metrics | None:
        is_off = isinstance(args := role.spec.args, Mapping) and any(
            not args[key] for key in args if key.strip("-").replace("_", "-") == "enable-metrics"
        )
        is_on = "--enable-metrics" in map(str, (*role.spec.command, *role.args))
        return _METRICS if is_on or not (is_off or role.spec.command) else None

    def ports(self, role: Role) -> Mapping[str, int]:
        features = (name for name, (flag, _) in _FEATURE_PORTS.items() if role.has_flag(flag))
        # DP attention takes the six ports after dist-init's, and the thirteenth.
        return {"dist": 14, "nccl": 1, "store": 1, **dict.fromkeys(features, 1)}

    def for_trainers(self, role: Role) -> Mapping[str, str]:
        """A NCCL group with a trainer hangs if these differ.

        What SGLang would choose depends on its version and features, so it is told as well.
        """
        symmetric = role.has_flag("--enable-symm-mem")
        experts = without(role.words, "--moe-a2a-backend")[1] or ""
        needs_cumem = "megamoe" in experts or role.has_flag("--enable-kv-cache-sharding")
        own = {
            "NCCL_CUMEM_ENABLE": symmetric or needs_cumem,
            "NCCL_NVLS_ENABLE": symmetric or role.has_flag("--enable-nccl-nvls"),
        }
        return {name: role.variable(name) or str(int(is_on)) for name, is_on in own.items()}

    def program(self, job: JobContext) -> Program:
        env = {
            "SGLANG_HOST_IP": job.own.node.address,
            "SGLANG_TCP_STORE_PORT": str(job.members[0].ports["store"]),
        }
        argv = [job.python, "-m", job.role.spec.module or "sglang.launch_server"]
        own = _cpu_environment(job) if job.cpu else self.for_trainers(job.role)
        defaults = {**_DEFAULTS, **own}
        if self.metrics(job.role):  # Or their files would be left in /tmp.
            start = f"{job.role.name}.{job.gang}.{job.rank}.{job.attempt}"
            defaults["PROMETHEUS_MULTIPROC_DIR"] = f"{job.own.node.scratch}/metrics.{start}/"
        return Program(argv, env, defaults)

    def flags(self, job: JobContext) -> Mapping[str, object]:
        own, leader = job.own, job.members[0]
        return {
            **({"--model-path": job.model} if job.model else {}),
            "--host": own.node.address,
            "--port": own.ports["main"],
            "--tp-size": job.role.tp,
            "--pp-size": job.role.pp,
            "--nnodes": len(job.members),
            "--node-rank": job.rank,
            "--dist-init-addr": leader.address("dist"),
            "--nccl-port": own.ports["nccl"],
            **{flag: leader.ports[n] for n, (_, flag) in _FEATURE_PORTS.items() if n in own.ports},
            **({"--enable-metrics": True} if self.metrics(job.role) else {}),
            **(_CPU_FLAGS if job.cpu else {}),
        }


def _cpu_environment(job: JobContext) -> dict[str, str]:
    ranks = job.role.tp * job.role.pp
    if ranks == 1:
        return {}
    # Unless told otherwise, SGLang wants a NUMA node for each rank, and loads NCCL.
    cores = job.own.node.cpus or (0,)
    shares = (cores[rank % len(cores) :: ranks] for rank in range(ranks))
    return {
        "SGLANG_CPU_OMP_THREADS_BIND": "|".join(",".join(map(str, share)) for share in shares),
        "SGLANG_NCCL_SO_PATH": "/nonexistent",
    }
