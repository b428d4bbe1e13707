"""What `deepspeed` assumes, and takes from files that no option names."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gangrun import Refusal, read_text
from gangrun_torch import selection
from gangrun_torch.wrappers import is_local

NO_LOCAL_RANK = "GANGRUN_NO_LOCAL_RANK"
_USUAL_HOSTFILE = "/job/hostfile"
_SCRIPTS_FLAGS = ("--deepspeed", "--deepspeed_config", "--deepspeed-config")
_SETTING = re.compile(r"""([A-Za-z_]\w*) *= *(["']?)(.*)\2""")


def defaults(
    typed: Mapping[str, str], given: Mapping[str, Any], say: Callable[[str], None], *, counted: bool
) -> list[str]:
    """`counted` is whether the command line says how many ranks there are."""
    words, hostfile = ["--set=roles.trainer.engine=deepspeed"], typed.get("--hostfile")
    if "backend" not in given and is_local(given):
        if not hostfile and os.path.isfile(_USUAL_HOSTFILE):
            words.append(f"--hostfile={(hostfile := _USUAL_HOSTFILE)}")
            say(f"as deepspeed would, this takes the hosts in {hostfile}")
        if hostfile and not os.path.isfile(hostfile):
            raise Refusal(
                f"there is no file {hostfile}; check it, or remove --hostfile to run here"
            )
        if hostfile:
            words.append("--backend=ssh")
            given = {**given, "backend": "ssh"}
    if not is_local(given):  # deepspeed does so on the hosts that it reaches.
        words.append("-ePYTHONPATH=.:{env.PYTHONPATH}")
    if typed.keys() & {"--include", "--exclude"}:
        if counted or "--nnodes" in typed:
            raise Refusal("--include and --exclude say how many ranks there are; remove the number")
        words += selection.options(typed, hostfile, given)
    elif not counted:
        words.append("--nproc-per-node=gpu")
    words += [f"-e{NO_LOCAL_RANK}=1"] * ("--no-local-rank" in typed)
    name = os.environ.get("DS_ENV_FILE", ".deepspeed_env")
    paths = (
        os.path.abspath(os.path.join(folder, name)) for folder in (os.path.expanduser("~"), "")
    )
    # On one machine deepspeed reads no such file, so there the shell's own values stay.
    kept = os.environ if is_local(given) and "--force-multi" not in typed else {}
    for path in filter(os.path.isfile, dict.fromkeys(paths)):
        words += (f"-e{key}={value}" for key, value in _variables(path) if key not in kept)
        say(f"the ranks get the variables in {path}")
    return words


def refuse_if_unclear(argv: Sequence[str]) -> None:
    """For a line with no count of ranks, on which deepspeed would start one on each device."""
    if signs := [word for word in argv if word.partition("=")[0] in _SCRIPTS_FLAGS]:
        raise Refusal(
            f"with {signs[0]}, this may be a line of deepspeed's; before the script, add"
            " --num_gpus N to start N ranks on each node as that does, or else --nproc-per-node N"
        )


def _variables(path: str) -> Iterator[tuple[str, str]]:
    try:
        lines = read_text(path).splitlines()
    except ValueError as error:
        raise Refusal(str(error)) from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        found = _SETTING.fullmatch(line)
        # deepspeed has a shell expand the values on each node.
        value = re.sub(r"\$(?:(\w+)|\{(\w+)\})", r"{env.\1\2}", found[3]) if found else ""
        if not found or re.search(r"\$[({]|`", value):
            raise Refusal(f"{path}: line {number}: write NAME=VALUE, which may use only $NAME")
        yield found[1], value
