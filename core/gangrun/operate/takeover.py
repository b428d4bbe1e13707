"""Claiming a run's directory for a new supervisor, and finding out how far the run has come."""

import contextlib
import itertools
import os
import socket
import time
from collections.abc import Mapping
from typing import Any

from gangrun.errors import Refusal
from gangrun.jobs import JobState
from gangrun.operate.run_client import RunClient
from gangrun.record import directory, process
from gangrun.record.files import private
from gangrun.record.reader import read_manifest
from gangrun.record.writer import RunWriter
from gangrun.spec.model import RunSpec

_CLAIM_TIME = 60.0
_OF_THE_LOGIN = ("SSH_", "KRB5", "XDG_RUNTIME", "DBUS_", "DISPLAY", "TERM")


def claim(run: RunClient, spec: RunSpec | None, number: int | None = None) -> RunWriter:
    """Record the run as pending under its next supervisor, or just under the one of this `number`.

    An older supervisor that still lives sees the claim, and ends.
    """
    known = run.manifest.get("resumes", 0)
    number = number or next(n for n in itertools.count(known + 1) if not _is_abandoned(run, n))
    try:
        if read_manifest(run.path).get("resumes", 0) != known:
            raise FileExistsError
        os.close(private(directory.claim_path(run.path, number), os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        raise Refusal("another command has just taken the run over; see launch status") from None
    except OSError as error:
        raise Refusal(f"cannot write to {run.path}: {error.strerror}") from None
    kept = {key: value for key, value in run.manifest.items() if key != "detached"}
    writer = RunWriter(run.path, kept | {"resumes": number}, spec)
    # Should this process end before a supervisor has begun, that shows at once.
    where = {"host": socket.gethostname(), "pid": os.getpid(), "socket": ""}
    writer.begin(supervisor=where | process.identity())
    return writer


def _is_abandoned(run: RunClient, number: int) -> bool:
    """A command that was killed just after its claim has never put that into the record."""
    with contextlib.suppress(OSError):
        return time.time() > os.stat(directory.claim_path(run.path, number)).st_mtime + _CLAIM_TIME
    return False


def progress(run: RunClient) -> dict[str, Any]:
    """The attempt that comes next, and the jobs that need none, by the run's events."""
    attempts, finished = [run.manifest.get("first_attempt", 0) - 1], set()
    for event in run.events():
        attempts += [event["attempt"]] if event["event"] == "gang" else []
        if event["event"] == "exited" and event["state"] == JobState.COMPLETED.name:
            finished.add(event["job"])
        elif event["event"] == "started":
            finished.discard(event["job"])
    return {
        "first_attempt": max(attempts) + 1,
        "finished": sorted(finished),
        "ran_on": run.ran_on(),
    }


def enter(run: RunClient, environment: Mapping[str, str]) -> None:
    """Take on the first supervisor's folder and variables, but for those of its login."""
    try:
        os.chdir(run.manifest["folder"])
    except OSError as error:
        problem = f"cannot enter its folder {error.filename}: {error.strerror}"
        raise Refusal(f"{problem}; run this on a machine that sees it") from None
    own = {name: value for name, value in os.environ.items() if name.startswith(_OF_THE_LOGIN)}
    os.environ.clear()
    os.environ.update(
        {k: v for k, v in environment.items() if not k.startswith(_OF_THE_LOGIN)} | own
    )
