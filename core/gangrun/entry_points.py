"""The entry points of installed packages.

importlib.metadata takes 23 ms for them, and this 1 ms. That is a ninth of a start of 0.2 s.
"""

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple


class EntryPoint(NamedTuple):
    """One line of a package's entry_points.txt."""

    name: str
    value: str
    package: str
    """Its name and its version."""

    def load(self) -> object:
        module, _, attributes = self.value.partition("[")[0].partition(":")
        found: object = importlib.import_module(module.strip())
        for attribute in attributes.replace(".", " ").split():
            found = getattr(found, attribute)
        return found


def entry_points(group: str) -> Iterator[EntryPoint]:
    """Of a package that is on the path twice, the first counts."""
    seen: set[str] = set()
    for folder, info in _metadata_folders():
        name, _, version = info.rpartition(".")[0].partition("-")
        if (key := re.sub(r"[_.]+", "_", name).lower()) not in seen:
            seen.add(key)
            for entry, value in _section(os.path.join(folder, info, "entry_points.txt"), group):
                yield EntryPoint(entry, value, f"{name} {version.partition('-')[0]}".strip())


def _metadata_folders() -> Iterator[tuple[str, str]]:
    for folder in sys.path:
        with contextlib.suppress(OSError):
            names = sorted(os.listdir(folder or "."))
            yield from ((folder, n) for n in names if n.endswith((".dist-info", ".egg-info")))


def _section(path: str, group: str) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        for line in file.read().partition(f"[{group}]")[2].partition("\n[")[0].splitlines():
            name, equals, value = map(str.strip, line.partition("="))
            if equals and not name.startswith("#"):
                yield name, value
