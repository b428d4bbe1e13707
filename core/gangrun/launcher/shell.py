"""Starting Python on a far host: in the right folder, with the user's variables and set-up."""

import fnmatch
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import attrs

from gangrun.agent import wire

_FORWARDED = (
    *("NCCL_*", "GLOO_*", "UCX_*", "FI_*", "TORCH_*", "PYTORCH_*", "SGLANG_*", "VLLM_*"),
    *("HF_*", "HUGGING_FACE_*", "TRANSFORMERS_*", "TOKENIZERS_*", "WANDB_*", "MLFLOW_*"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "CUDA_LAUNCH_BLOCKING", "CUDA_DEVICE_MAX_CONNECTIONS"),
    *("PYTHONPATH", "PYTHONUNBUFFERED", "GANGRUN_ETCD_PASSWORD"),
)
_FAIL = 'fail() { printf "gangrun: %s\\n" "$1" >&2; exit 1; }'
_IN_LOGIN_SHELL = (
    """export GANGRUN_PATH="$PATH" GANGRUN_SCRIPT={}; exec bash -lc 'eval "$GANGRUN_SCRIPT"'"""
)
# Each command of a line counts, but not those within a file that it sources.
_STRICT = """trap 'c=$?; [ -n "$BASH_SOURCE" ] || fail "setup line {} gave code $c"' ERR"""
_FIND_PYTHON = """
for python in {candidates}; do
    [ -x "$(command -v "$python")" ] || continue
    [ "${{python#/}}" = "$python" ] || [ "$python" = "$active" ] || PATH=${{python%/*}}:$PATH
    exec "$python" {args} <&3 3<&-
done
fail {complaint}
"""
# `conda activate` needs a function that only an interactive shell would have defined.
_CONDA = '[ "$(type -t conda)" != file ] || eval "$(conda shell.bash hook)"'


def forwarded_variables(more: Iterable[str] = ()) -> dict[str, str]:
    """Our variables that far hosts should get: the usual ones, and those with these patterns."""
    patterns = [*_FORWARDED, *(pattern.strip() for item in more for pattern in item.split(","))]
    return {name: os.environ[name] for p in patterns for name in fnmatch.filter(os.environ, p)}


@attrs.frozen(kw_only=True)
class RemoteShell:
    """A shell script that starts Python on a host.

    Run `COMMAND` on the host, and write `script(...)` to it before anything else. The script
    travels on standard input, so no secret in it shows in `ps`.
    """

    COMMAND: ClassVar[Sequence[str]] = ("sh", "-c", 'IFS= read -r s; eval "$(printf %b "$s")"')

    folder: str | None = None
    """It must exist. By default, the launcher's own is used where it does."""
    python: str | None = None
    """By default: one that `setup` activates, else the launcher's own, else the host's."""
    any_python: bool = False
    """Where `python` is missing, the default will do."""
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    setup: Sequence[str] = ()
    """Lines for a login bash, whose environment Python inherits."""
    keeps_path: bool = False
    """That shell keeps the PATH that the command was given, which its profile would replace."""
    keeps_env: bool = False
    """A variable that the host has already is not replaced by the one in `env`."""

    keeps_folder: bool = False
    """Where the launcher's folder is missing, the one that the command starts in has the code."""

    def script(self, python_args: Sequence[str]) -> bytes:
        body = "\n".join([_FAIL, *self._surroundings(), self._start(python_args)])
        if self.setup:
            path = "PATH=$GANGRUN_PATH; " * self.keeps_path
            body = _IN_LOGIN_SHELL.format(
                shlex.quote(f"{path}unset GANGRUN_SCRIPT GANGRUN_PATH\n{body}")
            )
        # The stream is set aside, so that no set-up line can read from it.
        text = os.fsencode(f"exec 3<&0 </dev/null\n{body}")
        return re.sub(rb"[^ -\[\]-~]", lambda byte: b"\\0%03o" % byte[0][0], text) + b"\n"

    def _surroundings(self) -> list[str]:
        quote = shlex.quote
        if self.folder:
            complaint = quote(f"no such folder: {self.folder}")
            lines = [f"cd {_path(self.folder)} 2>/dev/null || fail {complaint}"]
        else:
            astray = "" if self.keeps_folder else f" || export {wire.ASTRAY}=1"
            lines = [f"cd {quote(os.getcwd())} 2>/dev/null{astray}"]
        names = filter(re.compile(r"[A-Za-z_]\w*", re.ASCII).fullmatch, self.env)
        unless_set = '[ "${{{}+set}}" ] || ' * self.keeps_env
        lines += (
            f"{unless_set.format(name)}export {name}={quote(self.env[name])}" for name in names
        )
        if not self.setup:
            return [*lines, "active="]
        lines.append("usual=$(command -v python3)")
        for number, line in enumerate(self.setup, 1):
            lines += [_CONDA] if "conda" in line else []
            lines += [_STRICT.format(number), f"eval {quote(line)} 2>&1 3<&-", "trap - ERR"]
        return [*lines, 'active=$(command -v python3); [ "$active" != "$usual" ] || active=']

    def _start(self, python_args: Sequence[str]) -> str:
        usual = f'"$active" {shlex.quote(sys.executable)} python3 python'
        named = [_path(self.python)] if self.python else []
        wanted = f"no Python at {self.python}" if self.python else "no Python was found"
        return _FIND_PYTHON.format(
            candidates=" ".join([*named, usual] if self.any_python or not named else named),
            args=shlex.join(python_args),
            complaint=shlex.quote(f"{wanted}; install 3.9 or newer, or name one with `python`"),
        )


def _path(path: str) -> str:
    """Quoted, but with `~` as the home on that host."""
    first, slash, rest = path.partition("/")
    return f'"$HOME"{shlex.quote(slash + rest)}' if first == "~" else shlex.quote(path)
