"""The variables that every job gets, whatever its engine, and those that it must not inherit."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from gangrun.engine import Role
from gangrun.jobs import Node
from gangrun.spec import references
from gangrun.spec.model import RunSpec, Value

_IDENTITY = "RUN_ID RUN_DIR ROLE INDEX ATTEMPT HOST PORT NAME_RESOLVE SOCKET"
IDENTITY = frozenset(f"GANGRUN_{name}" for name in _IDENTITY.split())

# Libraries take these for their own rank, binding or rendezvous. SLURM_JOB_* and the like stay.
_OUTER = re.compile(
    r"""
    (LOCAL_|GROUP_|ROLE_|NODE_)?(RANK|WORLD_SIZE) | ROLE_NAME | MASTER_(ADDR|PORT)
    | (TORCHELASTIC|PET|PMI|PMIX|OMPI_COMM_WORLD|MV2_COMM_WORLD|PADDLE_TRAINERS?)_.*
    | SLURM_(PROCID|LOCALID|NODEID|GTIDS|NTASKS.*|NPROCS|TASK_PID|STEP_?ID|(CPU|MEM|GPU)_BIND.*)
    | GANGRUN_.*_ADDRS
    """,
    re.VERBOSE,
)
LONGEST_VALUE = 131_000  # With a longer one, Linux would refuse to start the job.
_HERE = "localhost,127.0.0.1"
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_ROCR, _HIP = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


def addresses_variable(role: str) -> str:
    return f"GANGRUN_{role.upper().replace('-', '_')}_ADDRS"


def leaked(node: Node) -> dict[str, None]:
    """What an outer scheduler or launcher left in the node's environment, marked for removal."""
    return dict.fromkeys(filter(_OUTER.fullmatch, node.env or ()))


def is_for_one_job(name: str) -> bool:
    """Whether a job's value of a variable is not the node's, as with its rank or its devices."""
    return bool(_OUTER.fullmatch(name)) or name.endswith("_VISIBLE_DEVICES")


def without(env: Mapping[str, Value], name: str) -> dict[str, Value]:
    return {other: value for other, value in env.items() if other != name}


def needed_from_node(text: str, env: Mapping[str, Value]) -> Iterator[str]:
    """The variables that a node must have for a text's references, in a job that has this `env`."""
    for name in (found.name or "" for found in references.find(text, ()) if found.field == "env"):
        if isinstance(value := env.get(name), str):
            # One that extends a list, as in /opt/lib:{env.LD_LIBRARY_PATH}, does without.
            own = re.escape(f"{{env.{name}}}")
            rest = re.sub(rf"[:, ]{own}(?=[:, ]|$)|^{own}[:, ]", "", value)
            yield from needed_from_node(rest, without(env, name))
        elif value is None:
            yield name


def visibility(run: RunSpec, node: Node, devices: Iterable[str]) -> dict[str, str | None]:
    if not (node.devices or run.cpu or run.cluster.n_gpus_per_node == 0):
        return {}  # It may have devices of a kind that we cannot detect.
    mask, tokens = node.visibility[0], ",".join(devices)
    if mask == _ROCR and all(map(str.isdecimal, node.devices or ())):
        mask = _HIP  # Ray refuses the former, and only UUIDs need it.
    # Slurm sets AMD's variables on NVIDIA's nodes too, and verl refuses to start with both.
    others = [*node.visibility, *(name for name in (_ROCR, _HIP) if name in (node.env or {}))]
    return {mask: tokens, **{name: None for name in others if name != mask}}


def defaults(role: Role, node: Node, *, pinned_interface: bool) -> dict[str, str]:
    found = {
        "PYTHONUNBUFFERED": "1",
        "TRITON_CACHE_DIR": f"{node.cache}/triton",
        "TORCHINDUCTOR_CACHE_DIR": f"{node.cache}/inductor",
    }
    if role.spec.cpus:
        found["OMP_NUM_THREADS"] = str(role.spec.cpus)
    if node.interface:  # Gloo would otherwise trust whatever the host's name resolves to.
        found["GLOO_SOCKET_IFNAME"] = node.interface
    if node.interface and pinned_interface:
        found["NCCL_SOCKET_IFNAME"] = f"={node.interface}"
    return found


def for_devices(node: Node, roles: Iterable[Role]) -> dict[str, str]:
    """NVLink between nodes needs this. All of a group must agree, so one role's own value rules."""
    name, has_fabric = "NCCL_CUMEM_ENABLE", "GB200" in node.model or "GB300" in node.model
    return {name: "1"} if has_fabric and not any(role.variable(name) for role in roles) else {}


def path_with_interpreter(python: str, node: Node) -> dict[str, str]:
    """A PATH that has an interpreter's console scripts first, as activating it would."""
    if "/" not in python:
        return {}
    folder = os.path.normpath(os.path.join(node.folder or os.getcwd(), os.path.dirname(python)))
    rest = f"<PATH on {node.name}>" if node.env is None else node.env.get("PATH", os.defpath)
    return {"PATH": f"{folder}:{rest}"}


def no_proxy_variables(env: Mapping[str, str | None], hosts: str) -> dict[str, str]:
    """The variables that keep traffic within the run away from a proxy, if one is set."""
    if not any(map(env.get, _PROXIES)):
        return {}
    names = ("no_proxy", "NO_PROXY")
    return dict.fromkeys(names, _exempt(*(env.get(name) or "" for name in names), _HERE, hosts))


@functools.lru_cache(maxsize=16)  # Thousands of jobs then share one long text.
def _exempt(*lists: str) -> str:
    entries = dict.fromkeys(filter(None, ",".join(lists).split(",")))
    return "*" if "*" in entries else f"{','.join(entries)},"[:LONGEST_VALUE].rpartition(",")[0]
