"""`metrics.jsonl`: reading it, and thinning its older samples so that it stays small."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

from gangrun.record.directory import METRICS
from gangrun.record.files import private
from gangrun.record.reader import parse_events

LIMIT = 60_000_000
"""With the thinned copy that is made beside it, that stays under 100 MB."""
_START = re.compile(rb'\{"time": ([0-9.]+), "node": ("(?:[^"\\]|\\.)*")')


def samples(directory: str) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(FileNotFoundError), open(f"{directory}/{METRICS}", "rb") as lines:
        yield from parse_events(lines)


def thin(path: str) -> None:
    """Keep the newest sixth whole, and of the rest about half as much, evenly spaced in time."""
    recent = os.path.getsize(path) * 5 // 6
    with open(path, "rb") as file:
        old = [(float(found[1]), found[2]) for _, found in _lines(file, recent)]
        rounds = len(old) / max(len({node for _, node in old}), 1)
        spacing = 2 * (old[-1][0] - old[0][0]) / rounds if old else 0
        seen: set[tuple[bytes, float]] = set()
        file.seek(0)
        with open(f"{path}.draft", "wb", opener=private) as draft:
            for line, found in _lines(file, recent):
                if (slot := (found[2], float(found[1]) // (spacing or 1))) not in seen:
                    seen.add(slot)
                    draft.write(line)
            draft.writelines(file)
    os.replace(f"{path}.draft", path)


def _lines(file: Any, end: int) -> Iterator[tuple[bytes, re.Match[bytes]]]:
    while file.tell() < end and (line := file.readline()):
        if found := _START.match(line):
            yield line, found
