"""Where each attempt begins in a job's log. The log itself holds only the job's own bytes."""

import contextlib
import os
import zlib
from collections.abc import Container

from gangrun.record.directory import ATTEMPTS, log_path
from gangrun.record.reader import parse_events

_CHECKED = 256


def place(log: str, offset: int) -> dict[str, int]:
    """An offset, with a checksum that shows whether the log has since been removed or cut."""
    with open(log, "rb") as file:
        before = os.pread(file.fileno(), min(offset, _CHECKED), max(offset - _CHECKED, 0))
    return {"offset": offset, "checksum": zlib.crc32(before)}


def starts(directory: str, jobs: Container[str]) -> dict[str, list[tuple[int, int]]]:
    """For each of the jobs that has had several attempts: the offset and the number of each."""
    found: dict[str, list[tuple[int, int]]] = {}
    with contextlib.suppress(OSError), open(os.path.join(directory, ATTEMPTS), "rb") as lines:
        for start in (start for start in parse_events(lines) if start["job"] in jobs):
            job, offset, attempt = start["job"], start["offset"], start["attempt"]
            with contextlib.suppress(OSError):
                if place(log_path(directory, job), offset).items() <= start.items():
                    first = [(0, attempt - 1)] if offset else []
                    found.setdefault(job, first).append((offset, attempt))
    return found
