"""Telling whether the process that a record names still lives, though its pid may be reused."""

import contextlib
import os


def pid_namespace() -> int:
    """A pid means nothing outside the namespace that it was noted in."""
    return os.stat("/proc/self/ns/pid").st_ino


def identity() -> dict[str, object]:
    """The fields of a record by which this process is recognised."""
    return {"started": start_time(os.getpid()), "pids": pid_namespace()}


def start_time(pid: int) -> float | None:
    """Seconds from boot, which no change of the clock affects. None if the process has ended."""
    import psutil

    with contextlib.suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time(), 2)
    return None
