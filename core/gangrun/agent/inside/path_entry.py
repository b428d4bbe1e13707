"""Our entry in PYTHONPATH, which the program does not see, and which its children still get."""

import _posixsubprocess
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NAME, _MARK = "PYTHONPATH", "/gangrun-site."
_ENVIRONMENT = 5
"""Its place among the arguments of `fork_exec`, in every version of Python."""
_fork_exec = _posixsubprocess.fork_exec
link = ""


def hide(own: str) -> None:
    """Take it out of `os.environ`, but not out of what a child inherits."""
    global link
    link, entries = own, os.environ.pop(_NAME, "").split(":")
    if value := ":".join(entry for entry in entries if _MARK not in entry):
        os.environ[_NAME] = value
    os.putenv(_NAME, added_to(value))
    _posixsubprocess.fork_exec = _with_entry


def added_to(value: str) -> str:
    return f"{link}:{value}" if value else link


def _with_entry(*arguments: "Any") -> int:
    """A launcher within the job gives its ranks a copy of `os.environ`."""
    words = list(arguments)
    env = dict(entry.split(b"=", 1) for entry in words[_ENVIRONMENT] or ())
    if b"GANGRUN_RUN_ID" in env and _MARK not in (
        value := os.fsdecode(env.get(b"PYTHONPATH", b""))
    ):
        env[b"PYTHONPATH"] = os.fsencode(added_to(value))
        words[_ENVIRONMENT] = list(map(b"=".join, env.items()))
    return _fork_exec(*words)
