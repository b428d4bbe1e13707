"""torchrun's options and variables that `launch` lacks, in terms of the options that it has."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gangrun import Refusal, read_text

ONE_COMMAND = "run launch once for all nodes, with --backend ssh --hosts LIST or --backend slurm"
LOCAL_RANK_FLAG = "GANGRUN_LOCAL_RANK_FLAG"
_HERE = ("localhost", "127.0.0.1", "[::1]")
_SAME: Mapping[str, Callable[[str], Sequence[str]]] = {
    "--nproc": lambda count: ["--nproc-per-node", count],
    "--nnode": lambda count: ["--nnodes", count],
    "--master-addr": lambda host: ["-e", f"MASTER_ADDR={host}"],
    "--master-port": lambda port: ["-e", f"MASTER_PORT={port}"] if port != "0" else [],
    "--local-addr": lambda host: [] if host in _HERE else ["--set", f"cluster.interface={host}"],
    "--numa-binding": lambda _: ["--set", "roles.trainer.bind=numa"],
    "--role": lambda name: ["-e", f"ROLE_NAME={name}"],
    "--log-dir": lambda path: ["--set", f"roles.trainer.log_file={path}/trainer.{{index}}.log"],
    "--shutdown-timeout": lambda seconds: ["--set", f"roles.trainer.grace={seconds}"],
    "--local-ranks-filter": lambda ranks: ["--show", "trainer/" + ranks.replace(",", ",trainer/")],
}
_ELSEWHERE = "--rdzv-endpoint-elsewhere"
"""An endpoint on another machine becomes this, to be judged once all options are known."""
_SWITCHES = ("--standalone", "--run-path", "--use-env")
_NEEDLESS = {
    **dict.fromkeys(("--rdzv-backend", "--rdzv-id", "--rdzv-conf"), "ranks need no rendezvous"),
    **dict.fromkeys(("--rdzv-endpoint", "--node-rank"), f"for several nodes, {ONE_COMMAND}"),
    **dict.fromkeys(("--tee", "-t", "--redirects", "-r"), "all output is logged; see --show"),
    **dict.fromkeys(("--monitor-interval", "--start-method"), "exits are seen at once"),
}
_LACKING = {
    "--virtual-local-rank": "remove it, and use LOCAL_RANK as the device's index",
    "--signals-to-handle": "SIGINT, SIGTERM, SIGHUP and SIGQUIT stop the run; remove it",
    **dict.fromkeys(("--logs-specs", "--event-log-handler"), "remove it; see the run's logs"),
    **dict.fromkeys(
        ("--duplicate-stdout-filters", "--duplicate-stderr-filters"),
        "remove it; launch logs has all",
    ),
}
_OURS_TOO = ("--nnodes", "--nproc-per-node", "--max-restarts", "--module", "--no-python")
_VARIABLES = {
    "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "--shutdown-timeout",
    **{
        "PET_" + flag[2:].upper().replace("-", "_"): flag
        for flag in (*_OURS_TOO, *_SAME, *_SWITCHES, *_NEEDLESS, *_LACKING)
        if flag[1] == "-" and flag not in ("--nproc", "--nnode", "--numa-binding", "--logs-specs")
    },
}
_NO_VALUE = (*_SWITCHES, "--module", "--no-python", "--virtual-local-rank")


def refuse_other_endpoint(typed: set[str], given: Mapping[str, Any]) -> None:
    """The line may be one of several, one for each node. An elastic one for a cluster is not."""
    cluster = given.get("cluster")
    is_elastic = isinstance(cluster, Mapping) and ":" in str(cluster.get("n_nodes"))
    if _ELSEWHERE in typed and not (is_elastic and given.get("backend", "local") != "local"):
        raise Refusal(f"--rdzv-endpoint has no meaning here; remove it, and {ONE_COMMAND}")


def defaults(typed: set[str], say: Callable[[str], None]) -> list[str]:
    """The options that torchrun would take from its variables."""
    words: list[str] = []
    found = _from_variables(typed)
    for setting, option in found.items():
        try:
            ours = translate([option], lambda _: None)
            refuse_other_endpoint(set(ours or ()), {})
        except Refusal as refusal:
            raise Refusal(f"{setting}: {refusal}; or else unset that variable") from None
        words += [option] if ours is None else ours
    if (python := os.environ.get("PYTHON_EXEC")) and "--no-python" not in {*typed, *words}:
        words += ["--set", f"roles.trainer.python={python}"]
    if found:
        say(f"as torchrun would, this takes {' '.join(found)} as options")
    return words


def local_rank_flag(typed: set[str], script: str) -> list[str]:
    """A script for `torch.distributed.launch` can learn its device only from an argument."""
    with contextlib.suppress(ValueError):
        text = "" if typed & {"--use-env", "--no-python", "-m", "--module"} else read_text(script)
        found = re.search(r"""(?m)^[^#\n]*add_argument\(\s*["'](--local[-_]rank)["']""", text)
        if found and "LOCAL_RANK" not in text:
            return [f"-e{LOCAL_RANK_FLAG}={found[1]}"]
    return []


def refuse_variables(typed: set[str]) -> None:
    """They are for a script's line. Any other says for itself how it is to run."""
    harmless = r"--(master-|rdzv-|standalone).*|--nnodes=1(:1)?|--node-rank=0"
    found = _from_variables(typed).items()
    if unmet := [
        s for s, option in found if s[:4] == "PET_" and not re.fullmatch(harmless, option)
    ]:
        names = " ".join(setting.partition("=")[0] for setting in unmet)
        raise Refusal(
            f"torchrun's variables apply only to a script's command line, but {' '.join(unmet)} is"
            f" set; run `unset {names}` first, and start one launch for all nodes"
        )


def _from_variables(typed: set[str]) -> dict[str, str]:
    """Each NAME=VALUE with its option, unless that was typed."""
    if "TORCHELASTIC_USE_AGENT_STORE" in os.environ and "GANGRUN_RUN_ID" not in os.environ:
        return {}  # We are a rank of a torchrun, which has used them. Our own jobs inherit none.
    found = {}
    for name, flag in _VARIABLES.items():
        if flag in typed or not (value := os.environ.get(name, "").strip()):
            continue
        if flag in _NO_VALUE and not value.isdecimal():
            raise Refusal(f"{name} is '{value}'; set it to 1 or 0")
        if flag not in _NO_VALUE or int(value):
            found[f"{name}={value}"] = flag if flag in _NO_VALUE else f"{flag}={value}"
    is_standalone = "--standalone" in {*typed, *found.values()}
    return {s: option for s, option in found.items() if not (is_standalone and "PET_RDZV" in s)}


def translate(argv: Sequence[str], say: Callable[[str], None]) -> Sequence[str] | None:
    name, equals, value = re.sub(r"^(-[rt])(?=[0-9])", r"\1=", argv[0]).partition("=")
    flag, rest = name.replace("_", "-"), list(argv[1:])
    if flag in (*_SWITCHES, _ELSEWHERE):
        return rest
    if flag in _LACKING:
        raise Refusal(f"torchrun's {flag} has no counterpart; {_LACKING[flag]}")
    if flag not in (*_SAME, *_NEEDLESS):
        return None
    value = value if equals or not rest else rest.pop(0)
    if not value and flag in ("--master-addr", "--rdzv-endpoint", "--rdzv-conf"):
        return rest  # That is their default.
    if not value:
        raise Refusal(f"{flag} needs a value")
    if flag == "--master-port" and not (value.isdecimal() and int(value) < 65536):
        raise Refusal(f"{flag} takes a port from 0 to 65535, not '{value}'")
    if flag == "--numa-binding" and value != "node":
        remedy = "write `--numa-binding node`, which gives each rank the cores next to its device"
        raise Refusal(f"{flag} {value} has no counterpart; {remedy}")
    if flag in _SAME:
        return [*_SAME[flag](value), *rest]
    if flag == "--node-rank" and value not in ("0", "-1"):
        raise Refusal(f"{flag} has no meaning here; remove it, and {ONE_COMMAND}")
    if flag == "--rdzv-endpoint" and not _is_here(value):
        return [_ELSEWHERE, *rest]
    if flag == "--rdzv-conf" and (wait := re.search(r"\bjoin_timeout=([0-9]+)", value)):
        return ["--set", f"cluster.join_timeout={wait[1]}", *rest]
    say(f"{flag} is ignored: {_NEEDLESS[flag]}")
    return rest


def _is_here(endpoint: str) -> bool:
    host = re.sub(r":[0-9]+$", "", endpoint)
    if host in _HERE or host.partition(".")[0] == os.uname().nodename.partition(".")[0]:
        return True
    import socket

    with contextlib.suppress(OSError, UnicodeError):  # Only an address of ours can be bound.
        family, kind, *_, address = socket.getaddrinfo(
            host.strip("[]"), 0, flags=socket.AI_NUMERICHOST
        )[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
        return True
    return False
