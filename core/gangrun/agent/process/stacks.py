"""Getting the stack of a hung Python job, with py-spy or Python's fault handler."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import signal
from collections.abc import Mapping

from .. import procs

_SPY_TIMEOUT = 10
_BY_SPY = r"(?m)^ +(?P<name>\S+) \((?P<file>.+):(?P<line>\d+)\)$"
_BY_HANDLER = r'(?m)^ +File "(?P<file>.+)", line (?P<line>\d+) in (?P<name>.+)$'


def take(env: Mapping[str, str]) -> tuple[str, bool]:
    """In a keeper: return the job's stack, and whether the job will now print it and die."""
    pid = next(filter(_is_python, procs.descendants(os.getpid())), None)
    if pid is None:
        return "", False
    note = "stopped by a signal\n" if procs.state(pid) == "T" else ""
    if dump := _spy(pid, env):
        return note + dump, False
    if not env.get("PYTHONFAULTHANDLER"):
        return note, False
    with contextlib.suppress(OSError):
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))  # A trainer's core fills a disk.
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGABRT)
        os.kill(pid, signal.SIGCONT)
    return note, True


def main_frames(dump: str) -> list[str]:
    """The main thread's frames, innermost first. The fault handler lists that thread last."""
    threads = re.split(r"^(?=(?:Current t|T)hread )", dump, flags=re.MULTILINE)[1:] or [""]
    main = next((thread for thread in threads if '"MainThread"' in thread), None)
    main = main or threads[0 if re.search(_BY_SPY, dump) else -1]
    frames = [*re.finditer(_BY_SPY, main), *re.finditer(_BY_HANDLER, main)]
    found = [f"{os.path.basename(f['file'])}:{f['line']} in {f['name']}" for f in frames]
    return [dump.partition("\n")[0], *found] if dump.startswith("stopped") else found


def _is_python(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith(("python", "pypy"))
    return False


def _spy(pid: int, env: Mapping[str, str]) -> str:
    import shutil
    import subprocess

    with (
        contextlib.suppress(OSError, subprocess.SubprocessError),
        open(f"/proc/{pid}/cmdline", "rb") as file,
    ):
        beside_python = os.path.dirname(os.fsdecode(file.read().partition(b"\0")[0]))
        folders = filter(None, [*os.get_exec_path(env), beside_python])
        if spy := shutil.which("py-spy", path=":".join(folders)):
            command = [spy, "dump", "--nonblocking", "--pid", str(pid)]
            answer = subprocess.run(command, capture_output=True, timeout=_SPY_TIMEOUT, check=True)
            # Its heading has the command line, which may hold a secret.
            _, *threads = answer.stdout.decode(errors="replace").partition("\nThread ")
            return "".join(threads).strip()
    return ""
