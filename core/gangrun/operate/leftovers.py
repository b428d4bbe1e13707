"""Ending the processes that a run has left behind, when all of gangrun's own were killed."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from gangrun.operate.recorded_backend import recorded_backend


def end(manifest: Mapping[str, Any]) -> Iterator[str]:
    """Go to each of the run's nodes again. Gives what the user should be told."""
    left = manifest.get("leftovers") or {"marks": {}, "grace": 0}  # It may have had no node yet.
    with contextlib.suppress(OSError):  # A hostfile's path may be relative.
        os.chdir(manifest["folder"])
    backend = recorded_backend(manifest)
    if backend is None or backend.batch():  # A scheduler ends a job's processes with the job.
        return
    with contextlib.closing(backend.launcher()) as launcher:
        if hasattr(launcher, "end_leftovers"):
            yield from launcher.end_leftovers(manifest["id"], left["marks"], left["grace"])
