"""What a run was started from: its folder, its commit, and the versions of its programs."""

import contextlib
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gangrun.registry import installed

_GIT_TIMEOUT = 30.0
_MARKER = "gangrun-versions:"
# A package may be published under another name for each kind of device.
ASK_VERSIONS = f"""
import os; os.nice(19)
import importlib.metadata as m, json, sys
ends = "", "-gpu", "-cpu", "-rocm", "-xpu", "-npu"
names = [name + end for name in sys.argv[1:] for end in ends]
found = [one.version for name in names for one in m.distributions(name=name)]
print("{_MARKER}" + json.dumps([sys.executable, sys.version.split()[0], (found or [None])[0]]))
"""


def at_start(run_file: str | None) -> dict[str, str | None]:
    return {"folder": os.getcwd(), "run_file": run_file, "version": installed().version}


def git_state(folder: str) -> dict[str, object] | None:
    """The commit, and whether a tracked file differs from it. None outside a repository."""
    if not any((above / ".git").exists() for above in (Path(folder), *Path(folder).parents)):
        return None
    ask = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    with contextlib.suppress(OSError, subprocess.SubprocessError, IndexError):
        answer = subprocess.run(ask, cwd=folder, capture_output=True, timeout=_GIT_TIMEOUT)
        lines = answer.stdout.splitlines()
        commit = lines[0].split()[-1].decode()
        is_dirty = not lines[-1].startswith(b"#")
        return {"commit": None if commit == "(initial)" else commit, "dirty": is_dirty}
    return None


def versions_in(lines: Sequence[str]) -> dict[str, Any]:
    """What `ASK_VERSIONS` has printed. All are None if it could not be run."""
    answer = next((line for line in lines if line.startswith(_MARKER)), "[null, null, null]")
    values = json.loads(answer.removeprefix(_MARKER))
    return dict(zip(("python", "python_version", "engine_version"), values, strict=True))
