"""The variables that Paddle reads."""

from collections.abc import Iterator, Mapping

import attrs

from gangrun import Engine, JobContext, Program, Role

LAST_START_PORT = 65000
OWN_LIST = {
    "PSERVER": "PADDLE_PSERVERS_IP_PORT_LIST",
    "TRAINER": "PADDLE_TRAINER_ENDPOINTS",
    "COORDINATOR": "PADDLE_COORDINATOR_ENDPOINTS",
    "HETER_TRAINER": "PADDLE_STAGE_ENDPOINTS",
}
"""For each `TRAINING_ROLE`, the variable that lists its jobs."""
_THEN_WAIT = ("sh", "-c", '"$@" && exec sleep infinity', "sh")


class _Gang:
    """The lists that are the same for all of a gang's ranks."""

    def __init__(self, job: JobContext) -> None:
        self.members, self.endpoints = job.members, _endpoints(job)
        self.numbers = [[str(m.visible.index(device)) for device in m.devices] for m in job.members]
        self.all_endpoints = ",".join(self.endpoints)
        self.all_numbers = ",".join(map(":".join, self.numbers))


class Collective(Engine):
    """The engine `paddle`: one rank of Paddle's collective mode."""

    collective = divides_evenly = True
    package = "paddlepaddle"
    _latest: _Gang | None = None

    def check(self, role: Role) -> Iterator[tuple[str, str]]:
        yield from super().check(role)
        first = role.variable("FLAGS_START_PORT") or "1"
        if not (first.isdecimal() and 0 < int(first) <= LAST_START_PORT):
            yield "env.FLAGS_START_PORT", f"expected a port from 1 to {LAST_START_PORT}"

    def render(self, job: JobContext) -> Program:
        gang = self._latest
        if gang is None or gang.members is not job.members:  # Once for all of a gang's ranks.
            gang = self._latest = _Gang(job)
        own = ",".join(gang.numbers[job.rank])
        on_xpu = job.own.node.visibility[0].startswith("XPU") or (
            job.role.variable("PADDLE_DISTRI_BACKEND") == "bkcl"
        )
        env = {
            "PADDLE_TRAINER_ID": job.rank,
            "PADDLE_TRAINERS_NUM": len(job.members),
            "PADDLE_CURRENT_ENDPOINT": gang.endpoints[job.rank],
            "PADDLE_TRAINER_ENDPOINTS": gang.all_endpoints,
            "PADDLE_RANK_IN_NODE": job.local_rank,
            "PADDLE_LOCAL_DEVICE_IDS": own,
            "PADDLE_WORLD_DEVICE_IDS": gang.all_numbers,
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
        # Paddle's barriers join the workers, through the first server. Any other would fail in one.
        meets = kind in ("PSERVER", "TRAINER") and job.role.variable("PADDLE_GLOO_HTTP_ENDPOINT")
        program = _program(job, env, barriers=bool(meets))
        if kind in ("COORDINATOR", "HETER_TRAINER"):  # Unlike a server, it may be done early.
            return attrs.evolve(program, argv=[*_THEN_WAIT, *program.argv])
        return program


def _endpoints(job: JobContext) -> list[str]:
    first = job.role.variable("FLAGS_START_PORT")
    if not first:
        return [member.address() for member in job.members]
    ports: dict[str, int] = {}
    endpoints = []
    for member in job.members:
        ports[member.node.name] = port = ports.get(member.node.name, int(first) - 1) + 1
        endpoints.append(f"{member.address().rpartition(':')[0]}:{port}")
    return endpoints


def _program(
    job: JobContext, variables: Mapping[str, object], *, barriers: bool = False
) -> Program:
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
    return Program(argv, env, {"PADDLE_WITH_GLOO": str(int(barriers))})
