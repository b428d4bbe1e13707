"""The engine `vllm`: vLLM's OpenAI server, on one node or across several."""

from collections.abc import Iterator, Mapping, Sequence

import attrs

from gangrun import Engine, JobContext, KnownError, LiveSpec, Metrics, Program, Role, hookimpl
from gangrun_serving import FROM_PLACEMENT, FROM_PORTS, FROM_SHAPE, InferenceEngine, without

_OUR_FLAGS = {
    **dict.fromkeys(("--tensor-parallel-size", "-tp"), FROM_SHAPE),
    **dict.fromkeys(("--pipeline-parallel-size", "-pp"), FROM_SHAPE),
    **dict.fromkeys(("--prefill-context-parallel-size", "-pcp"), "it needs more devices"),
    **dict.fromkeys(("-n", "-r"), FROM_PLACEMENT),
    **dict.fromkeys(("--nnodes", "--node-rank", "--master-addr", "--headless"), FROM_PLACEMENT),
    **dict.fromkeys(("--port", "--master-port"), FROM_PORTS),
}
_PLAIN_SWITCHES = ("--disable-log-stats", "--aggregate-engine-logging", "--headless", "--grpc")
"""Those that have no `--no-` form."""
_INTERNAL_PORTS = 32
_METRICS = Metrics(
    running="vllm:num_requests_running",
    waiting="vllm:num_requests_waiting",
    tokens="vllm:generation_tokens_total",
)
_KNOWN_ERRORS = (
    KnownError(
        "less than desired GPU memory utilization",
        advice="something else holds device memory; end it, or lower --gpu-memory-utilization",
    ),
    KnownError(
        ["No available memory for the cache blocks", "larger than the available KV cache",
         "that can be stored in KV cache"],
        advice="the cache does not fit; lower --max-model-len, or raise --gpu-memory-utilization",
    ),
    KnownError(
        ["EngineCore failed to start", "WorkerProc failed to start", "encountered a fatal error"],
        means="wrapper",
        fatal=True,
    ),
    KnownError(
        ["See root cause above", "See stack trace", "stack trace above for the root cause",
         "died unexpectedly, shutting down", "EngineDeadError", "RuntimeError: cancelled"],
        means="wrapper",
    ),
)  # fmt: skip


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"vllm": Vllm()}


class Vllm(InferenceEngine):
    """The engine `vllm`. A server's first node answers requests, and the others are headless."""

    package = "vllm"
    live = LiveSpec(http="/health")  # It fails only for a dead engine, not for a paused one.
    known_errors = _KNOWN_ERRORS
    memory_flags = ("--gpu-memory-utilization", "--kv-cache-memory-bytes")
    model_flags, seed_flag, our_flags = ("--model",), "--seed", _OUR_FLAGS

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        yield from super().check(role)
        if role.spec.command or (size := _data_parallel_size(role)) == 1:
            return
        if not role.has_flag("--enable-expert-parallel", "-ep"):
            yield "args", "--data-parallel-size needs --enable-expert-parallel; or run more servers"
        elif not size or role.tp % size:
            yield "args", f"--data-parallel-size must divide the server's {role.tp} devices"

    def flag_off(self, flag: str) -> Sequence[str]:
        return () if flag in _PLAIN_SWITCHES else [f"--no-{flag.lstrip('-')}"]

    def metrics(self, role: Role) -> Metrics | None:
        return None if role.has_flag("--disable-log-stats", "--ssl-certfile") else _METRICS

    def ports(self, role: Role) -> Mapping[str, int]:
        transfers = {"nixl": 1} if role.has_flag("--kv-transfer-config") else {}
        ranks = {"dp": 1} if _data_parallel_size(role) != 1 else {}
        return {"master": 1, "internal": _INTERNAL_PORTS, **transfers, **ranks}

    def render(self, job: JobContext) -> Program:
        if job.rank and not job.command:  # A headless node refuses this flag.
            job = attrs.evolve(job, args=without(job.args, "--api-server-count")[0])
        return super().render(job)

    def program(self, job: JobContext) -> Program:
        node, module = job.own.node, job.role.spec.module
        env = {"VLLM_HOST_IP": node.address, "VLLM_PORT": str(job.own.ports["internal"])}
        if "nixl" in job.own.ports:
            env["VLLM_NIXL_SIDE_CHANNEL_PORT"] = str(job.own.ports["nixl"])
        # Servers that compile into one folder at the same time corrupt it.
        defaults = {"VLLM_CACHE_ROOT": f"{node.cache}/vllm/{job.role.name}.{job.gang}"}
        if job.cpu:
            defaults["VLLM_TARGET_DEVICE"] = "cpu"
        model = [job.model] if job.model and not job.role.has_flag("--model") else []
        if module and job.rank == 0:  # Only `vllm serve` knows what to do on the other nodes.
            argv = ["-m", module, *(["--model", *model] if model else [])]
        else:
            argv = ["-m", "vllm.entrypoints.cli.main", "serve", *model]
        return Program([job.python, *argv], env, defaults)

    def flags(self, job: JobContext) -> Mapping[str, object]:
        leader = job.members[0]
        across_nodes = {
            "--distributed-executor-backend": "mp",
            "--nnodes": len(job.members),
            "--node-rank": job.rank,
            "--master-addr": leader.node.address,
            "--master-port": leader.ports["master"],
        }
        serving = {"--host": job.own.node.address, "--port": job.own.ports["main"]}
        return {
            **({"--headless": True} if job.rank else serving),
            "--tensor-parallel-size": job.role.tp // _data_parallel_size(job.role),
            "--pipeline-parallel-size": job.role.pp,
            **(across_nodes if len(job.members) > 1 else {}),
            **({"--data-parallel-address": leader.node.address} if "dp" in leader.ports else {}),
            **({"--data-parallel-rpc-port": leader.ports["dp"]} if "dp" in leader.ports else {}),
        }


def _data_parallel_size(role: Role) -> int:
    """Into how many groups for attention a server's devices are split. 0 if that is no number."""
    given = (without(role.words, flag)[1] for flag in ("--data-parallel-size", "-dp"))
    text = next(filter(None, given), "1")
    return int(text) if text.isdecimal() else 0
