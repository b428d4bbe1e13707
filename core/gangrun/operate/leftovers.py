"""Ending the processes that a run has left behind, or else knowing until when they may run."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from gangrun.operate.recorded_backend import recorded_backend

_MARGIN = 20.0
"""For the age of the record, the wait before servers are stopped, and SIGKILL."""


def deadlines(manifest: Mapping[str, Any], last_seen: float) -> dict[str, float]:
    """The time until which each node of a lost run may have jobs."""
    left = manifest.get("leftovers") or {}
    if "until" in left:
        return dict(left["until"])
    patience = left.get("patience", 60 + left.get("grace", 0))
    return dict.fromkeys(left.get("marks", ()), last_seen + patience + _MARGIN)


def end(
    manifest: Mapping[str, Any], until: Mapping[str, float], say: Callable[[str], None]
) -> dict[str, float]:
    """Go to each of the run's nodes again. Returns those of `until` that may still have jobs."""
    left = manifest.get("leftovers") or {}  # It may have had no node yet.
    with contextlib.suppress(OSError):  # A hostfile's path may be relative.
        os.chdir(manifest["folder"])
    clean: dict[str, str] = {}
    if backend := recorded_backend(manifest):
        with contextlib.closing(backend.launcher()) as launcher:
            clean = launcher.end_leftovers(
                manifest["id"], left.get("marks", {}), left.get("grace", 0)
            )
    for text in sorted(filter(None, clean.values())):
        say(text)
    return {node: at for node, at in until.items() if node not in clean and at > time.time()}


def main() -> None:
    """The program of a killed supervisor's guardian."""
    end(json.load(sys.stdin), {}, print)
