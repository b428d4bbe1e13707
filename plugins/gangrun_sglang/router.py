"""The engine `sglang-router`: one address in front of a run's inference servers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gangrun import Engine, JobContext, LiveSpec, Program, ReadySpec, Role, inline_python
from gangrun_serving import FROM_PORTS, without

_FROM_DISCOVERY = "its workers are the roles in `after`"
_OUR_FLAGS = {
    **dict.fromkeys(("--worker-urls", "--prefill", "--decode"), _FROM_DISCOVERY),
    **dict.fromkeys(("--service-discovery", "--mini-lb"), _FROM_DISCOVERY),
    **dict.fromkeys(("--host", "--port", "--prometheus-port"), FROM_PORTS),
    "--tls-cert-path": "gangrun speaks no TLS to the router",
}


class Router(Engine):
    router = True
    package = "sglang-router"
    # Its own /health passes with no worker, and /readiness with the first of many.
    ready = ReadySpec(log="^gangrun: the router has all ")
    live = LiveSpec(http="/health")

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        if not role.after:
            yield "after", "the run has no inference server; name the services to route to"
        if role.size != 1:
            yield "size", "a router is one job; use `replicas` for several"
        for flag, reason in _OUR_FLAGS.items():
            if role.has_flag(flag):
                yield "args", f"remove {flag}: {reason}"

    def flag_off(self, flag: str) -> Sequence[str]:
        return ()

    def ports(self, role: Role) -> Mapping[str, int]:
        return {"metrics": 1}

    def render(self, job: JobContext) -> Program:
        host = job.own.node.address
        flags = {
            "--host": host,
            "--port": job.own.ports["main"],
            "--prometheus-host": host,
            "--prometheus-port": job.own.ports["metrics"],
            "--log-level": "warn",  # Or it would log each of our questions.
        }
        given = {word.partition("=")[0] for word in job.args}
        words = [str(word) for pair in flags.items() if pair[0] not in given for word in pair]
        command = job.command or [job.python, "-m", "sglang_router.launch_router"]
        start, source = inline_python(Path(__file__).with_name("router_workers.py"))
        env = {
            **source,
            "GANGRUN_ROUTER_ADDRESS": job.own.address(),
            "GANGRUN_ROUTER_ROLES": ",".join(job.role.after),
            "GANGRUN_ROUTER_API_KEY": without(job.args, "--api-key")[1],
        }
        return Program([job.python, *start, *command, *words, *job.args], env)
