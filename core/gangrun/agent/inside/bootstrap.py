"""What a job's Python does before it runs its program."""

import os
import sys

from . import inspector, path_entry

_WARM = "GANGRUN_WARM"
"""With it, a Python is to `record` its imports, or only if it is a `child`, or be a `standby`."""
HAS_BOOTSTRAP = 77
"""The exit code with which it answers a `probe`."""


def start(link: str) -> None:
    """`link` is the job's entry in PYTHONPATH, which ends with its name."""
    mode, hidden = os.environ.pop(_WARM, ""), None
    if mode == "probe":
        os._exit(HAS_BOOTSTRAP)
    is_child = sys.argv[-1:] == ["--multiprocessing-fork"]
    path_entry.hide(link)
    if mode == "standby":
        try:
            first_modules = set(sys.modules)
            from . import standby

            link, hidden = standby.wait(link, first_modules, is_child=is_child)
            path_entry.hide(link)
        except BaseException:  # Python would go on to the program, which is not yet due.
            os._exit(1)
    try:
        thread = inspector.start(link)
        if mode and (is_child or mode != "child"):
            from . import imports

            thread.recorder = imports.Recorder(thread.watcher, hidden, is_child=is_child)
            os.putenv(_WARM, "" if is_child else "child")
    except Exception:  # The job matters more than our view of it.
        if hidden:
            hidden.reveal_all()
