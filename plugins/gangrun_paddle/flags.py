"""`launch paddle ...`: the command line of Paddle's launcher, as the keys of a run."""

import argparse
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from gangrun import Refusal
from gangrun_paddle import collective, parameter_server

_BACKENDS = ("auto", "nccl", "gloo", "bkcl", "heter", "xccl", "flagcx")
_INHERITED = ("FLAGS_START_PORT", "WITH_COVERAGE", "PADDLE_WITH_GLOO")
_OF_COLLECTIVE = ("ips", "nproc_per_node", "cluster_topo_path", "rank_mapping_path")
_OF_PS = (
    *("servers", "workers", "coordinators", "heter_workers", "heter_devices", "http_port"),
    *("server_num", "worker_num", "coordinator_num", "heter_worker_num"),
)
_FLAG_OF_VARIABLE = {
    **{
        f"PADDLE_{name.upper()}": name
        for name in ("devices", "ips", "log_dir", "nproc_per_node", "run_mode", "server_num")
    },
    "PADDLE_TRAINER_NUM": "worker_num",
    "PADDLE_SERVERS_ENDPOINTS": "servers",
    "PADDLE_TRAINERS_ENDPOINTS": "workers",
    "PADDLE_GLOO_PORT": "http_port",
}
_ONCE = "run launch once for all nodes, and name them with --ips"
_LACKING = {
    "PADDLE_NNODES": (("1",), _ONCE),
    "PADDLE_RANK": (("0", "-1"), _ONCE),
    "PADDLE_MAX_RESTART": (("0",), "put --max-restarts N before `paddle`"),
    "PADDLE_ELASTIC_LEVEL": (("-1",), "put --max-restarts N before `paddle`"),
    "PADDLE_START_PORT": ((), "set FLAGS_START_PORT"),
    "PADDLE_AUTO_PARALLEL_CONFIG": ((), "keep Paddle's launcher, under --no-python"),
}
"""Further variables of Paddle's launcher: the values that ask for nothing, and the remedy."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(
            f"paddle: {message}; see launch paddle --help. launch's own options go before `paddle`"
        )


def run_for(
    argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
) -> dict[str, Any]:
    flags = _parse(argv, _from_variables(say))
    used = [[name for name in mode if getattr(flags, name)] for mode in (_OF_COLLECTIVE, _OF_PS)]
    if all(used):
        raise Refusal(
            f"paddle: --{used[0][0]} is for collective mode, and --{used[1][0]} for parameter"
            " servers; remove one"
        )
    is_ps = used[1] or flags.run_mode in ("ps", "ps-heter")
    if used[1] and flags.run_mode == "collective":
        say(f"paddle: --run_mode collective is ignored, since --{used[1][0]} is given")
    elif not is_ps and (flags.rank_mapping_path or flags.cluster_topo_path):
        for name in (name for name in ("ips", "nproc_per_node") if name in used[0]):
            say(f"paddle: --{name} is ignored, since a file places the ranks")
    keys = (parameter_server if is_ps else collective).run_for(flags, given)
    for role in keys["roles"].values():
        role["command"] = ["python", *({"text": word} for word in flags.script)]
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if flags.backend != "auto":
        env["PADDLE_DISTRI_BACKEND"] = flags.backend
    name = os.path.splitext(os.path.basename(flags.script[0]))[0]
    return {"name": name, "env": env, "cpu": flags.backend == "gloo", **keys}


def _from_variables(say: Callable[[str], None]) -> list[str]:
    for name, (harmless, remedy) in _LACKING.items():
        if os.environ.get(name, "") not in ("", *harmless):
            raise Refusal(f"paddle: {name} has no counterpart; unset it, and {remedy}")
    words = []
    for name, flag in _FLAG_OF_VARIABLE.items():
        if value := os.environ.get(name):
            words.append(f"--{flag}={value}")
            say(f"paddle: {name} gives {words[-1]}")
    return words


def _parse(argv: Sequence[str], more: Sequence[str]) -> argparse.Namespace:
    example = "example: launch paddle --ips 10.0.0.1,10.0.0.2 --gpus 0,1,2,3 train.py"
    parser = _Parser("launch [OPTIONS] paddle", epilog=example, allow_abbrev=False)
    add = parser.add_argument
    add("--backend", choices=_BACKENDS, default="auto")
    add("--run_mode", choices=("collective", "ps", "ps-heter"))
    add("--log_dir", default="log")
    add("--gpus", "--selected_gpus", "--devices", type=_items, metavar="ID,...")
    add("--xpus", "--selected_xpus", type=_items, metavar="ID,...")
    add("--ips", type=_items, metavar="IP,...")
    add("--enable_auto_mapping", metavar="True")
    for name in ("cluster_topo_path", "rank_mapping_path"):
        add(f"--{name}", metavar="FILE")
    for name in ("nproc_per_node", "server_num", "worker_num", "coordinator_num", "http_port"):
        add(f"--{name}", type=_number, metavar="N")
    for name in ("servers", "workers", "coordinators"):
        add(f"--{name}", type=_items, metavar="IP[:PORT],...")
    for name, kind in (
        ("heter_workers", _items),
        ("heter_worker_num", _number),
        ("heter_devices", str),
    ):
        add(f"--{name}", type=_for_each_stage(kind), metavar="A;B")
    words = list(argv)
    end = 0  # Every flag has a value. argparse is kept from the script's words, or would eat `--`.
    while end < len(words) and words[end].startswith("-"):
        end += 1 if "=" in words[end] else 2
    parser.usage = f"{parser.format_usage().removeprefix('usage: ').rstrip()} SCRIPT [ARGS ...]"
    # Under Paddle's launcher, its variables beat its flags.
    flags = parser.parse_args([*words[:end], *more], argparse.Namespace(script=words[end:]))
    if not flags.script:
        raise Refusal("paddle: name the script, as in launch paddle --gpus 0,1 train.py")
    if flags.gpus and flags.xpus:
        raise Refusal("paddle: give --gpus or --xpus, and not both")
    if flags.xpus and flags.backend == "auto":
        flags.backend = "bkcl"
    flags.devices = flags.gpus or flags.xpus or []
    return flags


def _for_each_stage(read: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: list(map(read, text.split(";")))


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _number(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 65536:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to 65535, not '{text}'")
    return int(text)
