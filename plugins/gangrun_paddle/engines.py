"""The variables that Paddle reads."""

from collections.abc import Iterator, Mapping

from gangrun import Engine, JobContext, Program, Role

OWN_LIST = {
    "PSERVER": "PADDLE_PSERVERS_IP_PORT_LIST",
    "TRAINER": "PADDLE_TRAINER_ENDPOINTS",
    "COORDINATOR": "PADDLE_COORDINATOR_ENDPOINTS",
    "HETER_TRAINER": "PADDLE_STAGE_ENDPOINTS",
}
"""For each `TRAINING_ROLE`, the variable that lists its jobs."""


class Collective(Engine):
    collective = divides_evenly = True
    package = "paddlepaddle"

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        yield from super().check(role)
        if not (role.variable("FLAGS_START_PORT") or "0").isdecimal():
            yield "env.FLAGS_START_PORT", "expected the first of a node's consecutive ports"

    def render(self, job: JobContext) -> Program:
        endpoints = _endpoints(job)
        numbers = [[str(m.visible.index(device)) for device in m.devices] for m in job.members]
        own = ",".join(numbers[job.rank])
        on_xpu = job.own.node.visibility[0].startswith("XPU") or (
            job.role.variable("PADDLE_DISTRI_BACKEND") == "bkcl"
        )
        env = {
            "PADDLE_TRAINER_ID": job.rank,
            "PADDLE_TRAINERS_NUM": len(job.members),
            "PADDLE_CURRENT_ENDPOINT": endpoints[job.rank],
            "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
            "PADDLE_RANK_IN_NODE": job.local_rank,
            "PADDLE_LOCAL_DEVICE_IDS": own,
            "PADDLE_WORLD_DEVICE_IDS": ",".join(map(":".join, numbers)),
            "PADDLE_DISTRI_BACKEND": ("bkcl" if on_xpu else "nccl") if own else "gloo",
        }
        if own:
            env["FLAGS_selected_accelerators"] = own
            env["FLAGS_selected_xpus" if on_xpu else "FLAGS_selected_gpus"] = own
        return _program(job, env)


class ParameterServer(Engine):
    """One job of any `TRAINING_ROLE`. Its role's `env` has that, and the lists of endpoints."""

    package = "paddlepaddle"

    def render(self, job: JobContext) -> Program:
        env: dict[str, object] = {"PADDLE_PORT": job.own.ports["main"]}
        kind = job.role.variable("TRAINING_ROLE") or ""
        listed = job.role.variable(OWN_LIST.get(kind, "")) or "{"
        if "{" not in listed:  # The user has chosen the ports.
            env["POD_IP"], _, env["PADDLE_PORT"] = listed.split(",")[job.gang].rpartition(":")
        if kind in ("TRAINER", "COORDINATOR"):
            env["PADDLE_TRAINER_ID"] = job.gang
        if kind != "PSERVER":  # It sees one device at most.
            env["FLAGS_selected_gpus"] = env["FLAGS_selected_xpus"] = 0
        return _program(job, env)


def _endpoints(job: JobContext) -> list[str]:
    first = job.role.variable("FLAGS_START_PORT")
    if not first:
        return [member.address() for member in job.members]
    ports: dict[str, int] = {}
    endpoints = []
    for node in (member.node for member in job.members):
        ports[node.name] = ports.get(node.name, int(first) - 1) + 1
        endpoints.append(f"{node.address}:{ports[node.name]}")
    return endpoints


def _program(job: JobContext, variables: Mapping[str, object]) -> Program:
    argv, node = [*job.command, *job.args], job.own.node
    if job.role.runs_python:
        covered = (
            job.role.variable("WITH_COVERAGE") or (node.env or {}).get("WITH_COVERAGE")
        ) == "ON"
        argv[1:1] = ["-u", *(["-m", "coverage", "run", "--branch", "-p"] if covered else [])]
    env: dict[str, str | None] = {
        "POD_IP": node.address,
        "PADDLE_GLOO_RENDEZVOUS": "3",
        "PADDLE_GLOO_FS_PATH": node.scratch,
        "http_proxy": None,  # Paddle's own launcher removes these too.
        "https_proxy": None,
        **{name: str(value) for name, value in variables.items()},
    }
    return Program(argv, env, {"PADDLE_WITH_GLOO": "0"})
