"""The command and the rules of a fork server, which imports a role's `preload` on one node."""

import re
from collections.abc import Sequence

import attrs

from gangrun.agent.wire import READY_TO_FORK
from gangrun.engine import Role
from gangrun.jobs import Job, Probe
from gangrun.spec.model import ReadySpec, RestartSpec, RoleSpec

# The agent sends the rest. Under a launcher that has none, this exits with 0.
_RECEIVER = (
    "import marshal,sys;sys.stdin.buffer.peek() or sys.exit();b=marshal.load(sys.stdin.buffer);"
    "sys.path[:]=filter(None,sys.path);g={};exec(b['boot'][0],g);g['boot'](b,'warm.fork_server')"
)
_SWITCHES = re.compile(r"-[bBdEIOPqsSuv]+|-[WX].+")
_MARGIN = 1.0
SUFFIX = ".preload"
"""The fork servers of the role `t` are the jobs `t.preload/0`, `t.preload/1` and so on."""


def fork_server_role(role: Role) -> Role:
    """The rules for a role's fork servers: ready after their imports, and never restarted."""
    spec, never = RoleSpec(grace=role.grace + _MARGIN), RestartSpec(max=0, scope="gang")
    ready = ReadySpec(log=READY_TO_FORK, timeout=(role.ready or ReadySpec()).timeout)
    name = role.name + SUFFIX
    return attrs.evolve(role, name=name, spec=spec, service=False, ready=ready, restart=never)


def program_start(words: Sequence[str], python: int = 0) -> int | None:
    """Where the script, `-m` or `-c` stands, after the interpreter and its options."""
    at = python + 1
    while at < len(words) and words[at].startswith("-"):
        if words[at] in ("-m", "-c"):
            return at if at + 1 < len(words) else None
        if words[at] not in ("-W", "-X") and not _SWITCHES.fullmatch(words[at]):
            return None
        at += 2 if words[at] in ("-W", "-X") else 1
    return at if at < len(words) else None


def fork_server(name: str, role: Role, python: str, jobs: Sequence[Job]) -> Job | None:
    """The fork server for these jobs of one node. It has the variables on which they all agree."""
    first = jobs[0]
    at = program_start(first.argv, first.argv.index(python)) if python in first.argv else None
    if at is None:
        return None
    env = {k: v for k, v in first.env.items() if all(job.env.get(k, "") == v for job in jobs)}
    modules, folders = ",".join(role.spec.preload), getattr(role.spec.function, "path", ())
    words = first.argv[at:] if all(job.argv == first.argv for job in jobs) else [first.argv[at]]
    return attrs.evolve(
        first,
        name=name,
        argv=(*first.argv[:at], "-c", _RECEIVER, modules, ":".join(folders), str(at), *words),
        # With this, torch.cuda.is_available() leaves CUDA uninitialised.
        env={"PYTORCH_NVML_BASED_CUDA_CHECK": "1", **env},
        grace=first.grace + _MARGIN,
        stops_its_children=True,
        terminal=False,
        inspect=False,
        ready=Probe(host="", port=0, log=READY_TO_FORK),
        live=None,
        forks=True,
    )
