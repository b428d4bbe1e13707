"""The options of `launch`, and how they become the keys of a run file."""

import argparse
import contextlib
import functools
import os
import shutil
from collections.abc import Mapping, Sequence

from gangrun.cli.parser import Parser, say
from gangrun.errors import Refusal, SpecError
from gangrun.plan.roles import role_names
from gangrun.registry import installed
from gangrun.spec import cluster_file, document
from gangrun.spec.changes import RunFile
from gangrun.spec.document import Document
from gangrun.spec.read import to_document
from gangrun.wording import closest

_USAGE = """launch [OPTIONS] run.yaml [key=value ...]
       launch [OPTIONS] train.py [ARGS ...]
       launch [OPTIONS] -m MODULE [ARGS ...]
       launch [OPTIONS] --no-python PROGRAM [ARGS ...]
       launch ps | status RUN | why RUN | logs RUN [JOB] | wait RUN | stop RUN | timeline RUN
       launch restart RUN [ROLE or JOB] [key=value ...] | scale RUN ROLE N
       launch join RUN HOST... | join RUN +N | drain RUN NODE... | admit RUN JOB
       launch rerun RUN [key=value ...] | resume [--detach] RUN [key=value ...]
       launch doctor [OPTIONS] ... | plugins | schema"""

_RUN_FILES = (".yaml", ".yml", ".json")
_EXAMPLES = (
    "launch --nproc-per-node 8 train.py --lr 1e-6",
    "launch --allocation sglang:d2t2+fsdp:d4 --model Qwen/Qwen3-8B train.py",
    "launch --ray train.py                 # as the driver of a Ray cluster",
    "launch --backend ssh --hosts 'gpu[1-4]' --max-restarts 3 run.yaml",
    "launch --backend slurm --detach run.yaml slurm.time=12:00:00",
    "launch --dry-run run.yaml roles.actor.grace=2m",
    "launch --attach actor/0 run.yaml      # for breakpoint()",
    "launch doctor --backend ssh --hosts 'gpu[1-4]' run.yaml",
)

# Each of these options is short for a key of the run file.
SHORTHANDS = {
    "--backend": ("backend", "NAME", "where to run; local by default"),
    "--allocation": ("allocation", "TEXT", "servers and trainers, as in sglang:d4t2+fsdp:d8"),
    "--model": ("model", "PATH", "what the inference servers load"),
    "--nnodes": ("cluster.n_nodes", "N", "how many nodes to use; MIN:MAX for an elastic run"),
    "--gpus-per-node": ("cluster.n_gpus_per_node", "N", "declare devices, and skip detection"),
    "--name-resolve": (
        "name_resolve",
        "URL",
        "publish servers in this store, as in etcd://head:2379",
    ),
    "--max-restarts": ("restart.max", "N", "how often the whole run may start again"),
    "--name": ("name", "NAME", "the run's name; the file's by default"),
    "--show": ("show", "JOBS", "whose output reaches the console, as in rollout,actor/0; or none"),
    "--attach": ("attach", "JOB", "give one job the terminal"),
    "--run-dir": ("run_dir", "DIR", "where the logs and the record go"),
}


@functools.cache
def parser() -> argparse.ArgumentParser:
    about = "Start servers and trainers, keep them alive, and leave nothing behind."
    parser = Parser("launch", about, *_EXAMPLES, usage=_USAGE)
    add = parser.add_argument
    for flag, (key, metavar, text) in SHORTHANDS.items():
        add(flag, dest=key, metavar=metavar, help=text)
    add("--hosts", metavar="LIST", help="the backend's hosts, as in 'gpu[01-16],user@head:2222'")
    add("--hostfile", metavar="FILE", help="the same, one a line, each with an optional slots=N")
    add("--nproc-per-node", metavar="N", help="trainer ranks on each node; or gpu, cpu or auto")
    add("--preload", metavar="MODULES", help="import these for the trainer while servers load")
    add("--cpu", action="store_true", help="assign no devices, and have engines use the CPU")
    add("-e", dest="env", action="append", default=[], metavar="NAME=VALUE", help="set a variable")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="set any run-file key")
    add("-m", "--module", action="store_true", help="run a Python module")
    add("--no-python", action="store_true", help="run a program as it is")
    add("--detach", action="store_true", help="print the run's id, and let it outlive this command")
    add("--dry-run", action="store_true", help="show the plan, and start nothing")
    add("--debug", action="store_true", help="write gangrun's own log to the run directory")
    add("--version", action="version", version=f"gangrun {installed().version}")
    add("--json", action="store_true", help="print the plan for programs")
    parser.set_defaults(run_file=None)
    return parser


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, Document]:
    flags: dict[str, str] = {}
    words, target, rest = _split(argv, flags)
    options = parser().parse_args(words)
    command: list[object] = []
    if (foreign := _from_plugins(options, target, rest)) is not None:
        keys, options = foreign, _with_defaults(words, flags, [])
    elif target.lower().endswith(_RUN_FILES) and not (options.module or options.no_python):
        options = _with_defaults([*words, *_overrides(rest, flags)], flags, [])
        keys = document.load(target)
        options.run_file = RunFile(os.path.abspath(target), to_document(keys))
    else:
        options = _with_defaults(words, flags, [target, *rest] if target else [])
        keys = {"name": target if options.module else document.stem(target)} if target else {}
        command = _command(options, target, rest)
    apply(options, keys, command)
    section = f"{keys.get('backend')}."
    for word in rest if command else ():
        if word.startswith(section) and (key := word.partition("=")[0]) != word:
            say(f"{key} goes to {target}; if it is meant for gangrun, put --set {key}=... first")
    return options, keys


def parse_rerun(argv: Sequence[str]) -> tuple[argparse.Namespace, str]:
    """The options of `launch rerun`, and the run that it names."""
    words, run, rest = _split(argv, {})
    options = parser().parse_args([*words, *_overrides(rest, {})])
    if options.module or options.no_python or not run:
        raise SpecError("name a run, and no program, as in launch rerun grpo env.SEED=2")
    return options, run


def apply(options: argparse.Namespace, keys: Document, command: Sequence[object] = ()) -> None:
    _apply_plain(options, keys)
    _apply_hosts(options, keys)
    _apply_trainer(options, keys, command)
    if options.json and not options.dry_run:
        raise SpecError("--json prints a plan; add --dry-run")


def _overrides(rest: Sequence[str], flags: dict[str, str]) -> list[str]:
    """After a run or its file, options are still ours, and any other word is an override."""
    words: list[str] = []
    while rest:
        more, override, rest = _split(rest, flags)
        words += [*more, *(["--set", override] if override else [])]
    return words


def _with_defaults(
    words: list[str], flags: dict[str, str], argv: Sequence[str]
) -> argparse.Namespace:
    given: Document = {}
    _apply_plain(parser().parse_args(words), given)
    for more in installed().ask("defaults", say, flags=flags, argv=argv, given=given, say=say):
        words = [*_split(more, {})[0], *words]
    options = parser().parse_args(words)
    if options.module and options.no_python:
        raise SpecError("-m runs Python, and --no-python does not; give one of them")
    return options


def _from_plugins(options: argparse.Namespace, target: str, rest: Sequence[str]) -> Document | None:
    if not target or options.no_python:
        return None
    given: Document = {}
    _apply_plain(options, given)
    argv = [*(["-m"] if options.module else []), target, *rest]
    keys = next(installed().ask("config", say, SystemExit, argv=argv, given=given, say=say), None)
    return None if keys is None else dict(to_document(keys))


def _split(argv: Sequence[str], flags: dict[str, str]) -> tuple[list[str], str, list[str]]:
    """Our options, the first other word, and all after it. argparse would eat a `--` there.

    Each option is added to `flags`, also a foreign one, with what would be its value.
    """
    known = parser()._option_string_actions
    words: list[str] = []
    rest = list(argv)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        name, equals, value = word.partition("=")
        flags[name.replace("_", "-")] = value if equals else "".join(rest[:1])
        ours = next(installed().ask("option", say, argv=[word, *rest], say=say), None)
        if ours is not None and (list(ours[:1]) != [word] or len(ours) <= len(rest)):
            rest = list(ours)
            continue
        flag, equals, value = word.partition("=") if word[1:2] == "-" else (word[:2], "", word[2:])
        flag = flag.replace("_", "-")
        if flag not in known:
            meant = closest(flag, known)
            remedy = f"did you mean {meant}?" if meant else "a script's own options go after it"
            raise SpecError(f"unknown option {word.partition('=')[0]}; {remedy}")
        if known[flag].nargs is None and rest and not (equals or value):
            equals, value = "=", rest.pop(0)
        words.append(f"{flag}={value}" if equals or value else flag)
    return words, rest[0] if rest else "", rest[1:]


def _command(options: argparse.Namespace, target: str, args: Sequence[str]) -> list[object]:
    if not target:
        if options.module or options.no_python:
            raise SpecError("say what to run, as in launch -m MODULE or launch --no-python PROGRAM")
        return []
    is_program = target.endswith(".sh") or (not os.path.exists(target) and shutil.which(target))
    if is_program and not (options.module or options.no_python):
        raise SpecError(f"{target} is not a Python script; to run it as it is, add --no-python")
    python = [] if options.no_python else ["python", "-m"] if options.module else ["python"]
    return [*python, *({"text": word} for word in [target, *args])]


def _apply_plain(options: argparse.Namespace, keys: Document) -> None:
    for key, *_ in SHORTHANDS.values():
        if (value := getattr(options, key)) is not None:
            document.assign(keys, key.split("."), value)
    keys |= {switch: True for switch in ("cpu", "debug") if getattr(options, switch)}
    for setting in options.env:
        name, equals, value = setting.partition("=")
        if not equals:
            raise SpecError("-e takes NAME=VALUE, but one has no '='")
        document.assign(keys, ["env", name], value)
    for assignment in options.set:
        document.override(keys, assignment)


def _apply_trainer(options: argparse.Namespace, keys: Document, command: Sequence[object]) -> None:
    if command:
        trainer = _trainer(keys, "a script")
        document.assign(keys, ["roles", trainer, "command"], command)
        if trainer not in _trainers_in_allocation(keys):  # That names its engine.
            keys["roles"][trainer].setdefault("engine", "torch")
    for key in ("nproc_per_node", "preload"):
        if (value := getattr(options, key)) is not None:
            trainer = _trainer(keys, f"--{key.replace('_', '-')}")
            document.assign(keys, ["roles", trainer, key], value)


def _apply_hosts(options: argparse.Namespace, keys: Document) -> None:
    given = {key: getattr(options, key) for key in ("hosts", "hostfile")}
    if any(value is not None for value in given.values()):
        backend = str(keys.get("backend") or cluster_file.backend(keys) or "local")
        if backend == "local":
            raise SpecError("the backend local has no other hosts; add --backend ssh")
        for key, value in given.items():  # One of them replaces both of a run file's.
            document.assign(keys, [backend, key], value)
            if value is None:
                del keys[backend][key]


def _trainers_in_allocation(keys: Document) -> list[str]:
    with contextlib.suppress(Refusal):  # It is reported later, with all other mistakes.
        groups = role_names(installed().allocation(str(keys.get("allocation", "")), lambda _: None))
        return [name for group in groups for name, part in group if not part.inference]
    return []


def _trainer(keys: Document, needed_by: str) -> str:
    """The role that a script runs as."""
    names = _trainers_in_allocation(keys)
    if not names and isinstance(roles := keys.get("roles"), Mapping):
        sections = [(name, role) for name, role in roles.items() if isinstance(role, Mapping)]
        names = [name for name, role in sections if role.get("engine") == "torch"]
        if not names and needed_by.startswith("-"):
            names = [name for name, role in sections if "command" in role and "service" not in role]
    if len(names) > 1:
        found, remedy = " and ".join(names), "set each role's keys in a run file"
        raise SpecError(f"{needed_by} needs one trainer, but there are {found}; {remedy}")
    return names[0] if names else "trainer"
