"""Building the flags of salloc, sbatch and srun from the run's needs and the user's options."""

import contextlib
import math
import os
import re
import shlex
import signal
from collections.abc import Mapping, Sequence

from gangrun import Refusal, Request, Shape, seconds
from gangrun_slurm import commands, offer
from gangrun_slurm.commands import JobId
from gangrun_slurm.options import Options

Flags = dict[str, object]
"""By their long names. True is a flag with no value; None leaves it out."""

_USUAL_NODE = 8
_SLURM_TIME = re.compile(r"([0-9]+-)?[0-9]+(:[0-9]+){0,2}|(?i:unlimited|infinite)")
_SHORT = {"A": "account", "C": "constraint", "c": "cpus-per-task", "G": "gpus", "J": "job-name"}
_SHORT |= {"M": "clusters", "a": "array"}
_SHORT |= {"N": "nodes", "p": "partition", "q": "qos", "t": "time", "w": "nodelist", "x": "exclude"}
_WORDS = {"true": True, "false": None, "null": None, "~": None, "": None}
_KEYS = ("partition", "account", "qos", "constraint", "reservation")
_INHERITED = ("partition", "constraint", "clusters", "gpus", "gpus-per-node", "gpus-per-task")
# Slurm refuses each of ours beside any of these.
_CONFLICTS = {
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "cpus-per-task": ("cpus-per-gpu",),
    "gres": ("gpus", "gpus-per-node", "gpus-per-task"),
}


def chosen(options: Options, *, detached: bool) -> Flags:
    """The user's flags for the allocation: from variables, then from keys, then from `args`."""
    prefix = "SBATCH_" if detached else "SALLOC_"
    inherited = {
        name: os.environ.get(prefix + name.upper().replace("-", "_")) for name in _INHERITED
    }
    keys = {name: getattr(options, name) for name in _KEYS}
    keys |= {"nodelist": ",".join(options.nodelist), "exclude": ",".join(options.exclude)}
    given: Flags = {"clusters": os.environ.get("SLURM_CLUSTERS")}
    given |= {k: v for flags in (inherited, keys) for k, v in flags.items() if v}
    return given | changes(options.args)


def chooses_gpus(given: Flags) -> bool:
    return any(map(given.get, ("gres", *_CONFLICTS["gres"])))


def has_container(options: Options) -> bool:
    """Whether steps run under Pyxis."""
    names = changes(options.srun_args).keys() & {"container-image", "container-name"}
    return bool(names or os.environ.get("PYXIS_CONTAINER_IMAGE"))


def shape_of(options: Options, request: Request, *, ask_slurm: bool = True) -> Shape:
    assert request.shape
    size = request.gpus_per_node
    if size is None and ask_slurm:
        offered = offer.kinds(chosen(options, detached=request.detached))
        size = offer.gpus_per_node(offered, request.gpu_type)
    try:
        return request.shape(_USUAL_NODE if size is None else size)
    except Refusal:
        if size == 0 and request.gpus_per_node is None and (hint := where_gpus_are()):
            raise Refusal(hint) from None
        raise


def where_gpus_are() -> str | None:
    """What to say to a run whose nodes have no GPUs, if others have."""
    others = " or ".join(offer.partitions_with_gpus())
    return (
        f"these nodes have no GPUs; set slurm.partition to {others}, or pass --cpu"
        if others
        else None
    )


def refusal(options: Options, request: Request, shape: Shape, said: Sequence[str]) -> Refusal:
    """Slurm's own words, with the numbers if the nodes have too few cores."""
    asked = changes(allocation(options, request, shape)).get("cpus-per-task")
    offered = offer.kinds(chosen(options, detached=request.detached))
    able = (kind for kind in offered if commands.count_gpus(kind.gres) >= shape.gpus_per_node)
    most = max((kind.cores for kind in able), default=0)
    advice = "--dry-run shows the request; slurm.args changes or drops any flag"
    if most and str(asked).isdecimal() and int(str(asked)) > most:
        advice = (
            f"The run needs {asked} cores on a node, and the largest has {most};"
            f" lower slurm.cpus_per_gpu ({options.cpus_per_gpu}) or the roles' `cpus`"
        )
    return Refusal("\n".join([f"Slurm gave no nodes. {advice}", *(f"  | {s}" for s in said[-8:])]))


def allocation(options: Options, request: Request, shape: Shape, **more: object) -> list[str]:
    gpus, memory = shape.gpus_per_node, shape.memory(options.mem_per_gpu)
    if any(map(chosen(options, detached=request.detached).get, _CONFLICTS["gres"])):
        gpus = 0  # A variable such as SALLOC_GPUS asks for them.
    ours: Flags = {
        "job-name": request.name,
        "nodes": f"{request.min_nodes}-" * bool(request.min_nodes) + str(len(shape.nodes)),
        "ntasks-per-node": None if request.min_nodes else 1,  # Slurm would give only the least.
        "cpus-per-task": shape.cores(options.cpus_per_gpu),
        "gres": ":".join(filter(None, ["gpu", request.gpu_type, str(gpus)])) if gpus else None,
        "mem": f"{math.ceil(memory / 2**20)}M" if memory else None,
        "no-kill": True,  # The loss of one node is ours to deal with.
        "wait-all-nodes": 1,  # Or salloc returns before powered-down nodes have booted.
        "time": options.time and time_limit(options.time),
        "nodelist": ",".join([*shape.named, *options.nodelist]) or None,
        "exclude": ",".join(options.exclude) or None,
        **{name: getattr(options, name) for name in _KEYS},
        **{name.replace("_", "-"): value for name, value in more.items()},
    }
    return words(ours, options.args)


def step_name(run_id: str) -> str:
    return f"gangrun.{run_id}" if run_id else "gangrun"


def step(job: JobId, node: str, extra: object = (), share: str = "", run_id: str = "") -> list[str]:
    ours: Flags = {"jobid": job, "nodelist": node, "nodes": 1, "ntasks": 1}
    ours |= changes(share) | changes(job.flags)
    ours |= {"job-name": step_name(run_id), "export": "ALL", "mpi": "none", "cpu-bind": "none"}
    # Without --unbuffered, output would be held back until a newline.
    ours |= dict.fromkeys(("overlap", "unbuffered", "quiet"), True)
    return ["srun", *words(ours, extra)]


def words(ours: Flags, theirs: object) -> list[str]:
    wanted = changes(theirs)
    replaced = {name for name, others in _CONFLICTS.items() if any(map(wanted.get, others))}
    merged = {name: value for name, value in ours.items() if name not in replaced} | wanted
    return [_word(name, value) for name, value in merged.items() if value is not None]


def changes(given: object) -> Flags:
    """Parse the user's flags, from `{mem: 64G, gres: false}` or from a command line's words."""
    if isinstance(given, Mapping):
        if any(isinstance(value, Mapping | list | tuple) for value in given.values()):
            raise ValueError("a flag takes one value; join several with commas")
        return {
            _name(k): _WORDS.get(str(v).lower(), v) if v is not None else None
            for k, v in given.items()
        }
    if not isinstance(given, Sequence):
        raise ValueError("expected flags with their values, as in {exclusive: true, mem: false}")
    found: Flags = {}
    for word in shlex.split(given) if isinstance(given, str) else map(str, given):
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            found[_name(name)] = value if equals else True
        elif word.startswith("-") and len(word) > 1:
            found[_name(word[1])] = word[2:] or True
        elif found and found[last := next(reversed(found))] is True:
            found[last] = word
        else:
            raise ValueError(f"'{word}' follows no flag; write --flag=value")
    return found


def time_limit(text: str) -> str:
    """A time limit as Slurm takes it. Its own forms stay as typed, so a bare number is minutes."""
    if _SLURM_TIME.fullmatch(text):
        return text
    with contextlib.suppress(ValueError):
        return str(max(1, math.ceil(seconds(text) / 60)))
    raise ValueError(f"expected a time such as 12:00:00, 2-00:00:00 or 36h, not '{text}'")


def warning(text: str) -> tuple[int, float]:
    """From `USR1@5m`: the signal, and how long before the time limit it is sent."""
    name, at, lead = text.partition("@")
    with contextlib.suppress(KeyError, ValueError):
        signum = signal.Signals[f"SIG{name.upper().removeprefix('SIG')}"]
        if signum not in (signal.SIGKILL, signal.SIGSTOP):
            return signum, seconds(lead) if at else 60
    raise ValueError(f"expected a signal and its lead, such as USR1@5m, not '{text}'")


def _name(typed: object) -> str:
    name = str(typed).lstrip("-").replace("_", "-")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", name):
        raise ValueError(f"'{typed}' is not the name of a flag")
    return _SHORT.get(name, name)


def _word(name: str, value: object) -> str:
    if len(name) == 1:
        return f"-{name}" if value is True else f"-{name}{value}"
    return f"--{name}" if value is True else f"--{name}={value}"
