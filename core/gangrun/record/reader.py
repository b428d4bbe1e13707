"""Reading a run directory, whether or not its supervisor still lives."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from gangrun.errors import Refusal
from gangrun.record.directory import EVENTS, FORMAT, MANIFEST, log_path

_CHUNK, _LONGEST_TAIL = 1 << 20, 16 << 20


def read_manifest(path: str) -> dict[str, Any]:
    try:
        with open(os.path.join(path, MANIFEST), "rb") as file:
            manifest: dict[str, Any] = json.load(file)
        version = manifest["format"]
    except OSError as error:
        raise Refusal(f"cannot read {error.filename}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError):
        raise Refusal(f"{path} is not a run directory, or its {MANIFEST} is damaged") from None
    if version != FORMAT:
        raise Refusal(f"{path} has format {version}, which is too new; upgrade gangrun")
    return manifest


def parse_events(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Parse the lines of `events.jsonl`, passing over any that a crash or a full disk has torn."""
    for line in lines:
        with contextlib.suppress(ValueError):
            if isinstance(event := json.loads(line.decode()), dict) and event:
                yield event


def read_events(directory: str) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(FileNotFoundError), open(f"{directory}/{EVENTS}", "rb") as lines:
        yield from parse_events(lines)


def start_of_tail(path: str, lines: int) -> int:
    """The offset of a file's last lines."""
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        if not lines:
            return end
        end -= 1  # The last newline ends a line, and starts none.
        while end > 0:
            start = max(0, end - _CHUNK)
            data = os.pread(file.fileno(), end - start, start)
            if (found := data.count(b"\n")) >= lines:
                return start + len(data.rsplit(b"\n", lines)[0]) + 1
            lines, end = lines - found, start
    return 0


def log_tail(directory: str, job: str, lines: int) -> str | Refusal:
    """The last lines of a job's log, or else why they cannot be had."""
    if not (re.fullmatch(r"[\w.-]+/\d+", str(job)) and isinstance(lines, int) and lines >= 0):
        return Refusal('give a job and a number of lines, as in log("actor/0", 100)')
    try:
        with open(path := log_path(directory, job), "rb") as file:
            file.seek(max(start_of_tail(path, lines), os.path.getsize(path) - _LONGEST_TAIL))
            return file.read(_LONGEST_TAIL).decode(errors="replace")
    except OSError as error:
        return Refusal(f"cannot read the log of {job}: {error.strerror}; has that job started?")
