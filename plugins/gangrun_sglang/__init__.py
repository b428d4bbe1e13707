"""The engine `sglang`: SGLang's HTTP server, on one node or across several."""

from collections.abc import Iterator, Mapping, Sequence

from gangrun import Engine, JobContext, LiveSpec, Program, ReadySpec, Role, hookimpl

_FROM_PLACEMENT = "it follows from the placement"
_FROM_SHAPE = "it follows from the allocation, or from `gpus` and `size`"
_OUR_FLAGS = {
    **dict.fromkeys(("--tp-size", "--tensor-parallel-size", "--tp"), _FROM_SHAPE),
    **dict.fromkeys(("--pp-size", "--pipeline-parallel-size"), _FROM_SHAPE),
    **dict.fromkeys(("--nnodes", "--node-rank", "--base-gpu-id"), _FROM_PLACEMENT),
    **dict.fromkeys(("--port", "--nccl-port", "--dist-init-addr"), "gangrun reserves the ports"),
}
_SEED = "--random-seed"
_CPU_FLAGS = {
    "--device": "cpu",
    "--attention-backend": "torch_native",
    "--dtype": "float32",
    "--max-total-tokens": "8192",  # Or the cache of each server would take most of the memory.
}
# A feature's flag, and the flag for the port that would otherwise be the same in every server.
_FEATURE_PORTS = {
    "bootstrap": ("--disaggregation-mode", "--disaggregation-bootstrap-port"),
    "engine_info": (
        "--remote-instance-weight-loader-start-seed-via-transfer-engine",
        "--engine-info-bootstrap-port",
    ),
}


@hookimpl
def gangrun_engines() -> Mapping[str, Engine]:
    return {"sglang": SGLang()}


class SGLang(Engine):
    server = True
    package = "sglang"
    ready = ReadySpec(http="/health")
    # /health fails while generation is paused for a weight update. A scheduler that hangs behind a
    # live front end is caught by SGLang's own watchdog.
    live = LiveSpec(http="/model_info")

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        if role.spec.command:
            return
        if not role.model and not role.has_flag("--model-path", "--model"):
            yield "model", "say what the servers load, here or with --model"
        for flag, reason in _OUR_FLAGS.items():
            if role.has_flag(flag):
                yield "args", f"remove {flag}: {reason}"
        replicated = role.has_flag("--dp-size", "--data-parallel-size")
        if replicated and not role.has_flag("--enable-dp-attention"):
            yield "args", "without DP attention, --dp-size needs more devices; run more servers"
        seed = _without_seed([str(word) for word in role.args])[1]
        if not seed.isdecimal() and "{" not in seed:
            yield "args", f"{_SEED} takes a whole number, to which each server adds its index"

    def ports(self, role: Role) -> Mapping[str, int]:
        features = (name for name, (flag, _) in _FEATURE_PORTS.items() if role.has_flag(flag))
        # DP attention takes the six ports after dist-init's, and the thirteenth.
        return {"dist": 14, "nccl": 1, "store": 1, **dict.fromkeys(features, 1)}

    def render(self, job: JobContext) -> Program:
        env = {
            "SGLANG_HOST_IP": job.own.node.address,
            "SGLANG_TCP_STORE_PORT": str(job.members[0].ports["store"]),
        }
        defaults = _cpu_environment(job) if job.cpu else {}
        if job.command:
            return Program([*job.command, *job.args], env, defaults)
        args, seed = _without_seed(job.args)
        flags = _flags(job) | {_SEED: int(seed) + job.gang if seed.isdecimal() else seed}
        given = {word.partition("=")[0] for word in args}
        ours = (str(word) for pair in flags.items() if pair[0] not in given for word in pair)
        argv = [job.python, "-m", "sglang.launch_server", *ours, *args]
        return Program(argv, env, defaults, stops_its_children=True)


def _flags(job: JobContext) -> dict[str, object]:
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
        **(_CPU_FLAGS if job.cpu else {}),
    }


def _without_seed(args: Sequence[str]) -> tuple[list[str], str]:
    rest, seed, words = [], "1", iter(args)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag == _SEED:
            seed = value if equals else next(words, "")
        else:
            rest.append(word)
    return rest, seed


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
