"""How much memory is left for standbys, on the machine and within our cgroup's limits."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

_FILES = {
    "": ("memory.max", "memory.high", "memory.current"),
    "memory": ("memory.limit_in_bytes", "memory.limit_in_bytes", "memory.usage_in_bytes"),
}
"""By the controllers of a cgroup's hierarchy, which are none in version 2."""


def spare(share: float) -> float:
    """The bytes that can be taken, with this share of each limit left free."""
    info = _read("/proc/meminfo")
    total, free = (_figure(info, f"{name}:") * 1024 for name in ("MemTotal", "MemAvailable"))
    return min(left - share * limit for limit, left in [(total, free), *_cgroups()])


def _cgroups() -> Iterator[tuple[int, int]]:
    """Each limit above us, with what is left of it. The page cache counts as free."""
    for _, controllers, path in re.findall(r"(?m)^(\d+):(.*?):(.*)", _read("/proc/self/cgroup")):
        if controllers in _FILES:
            *limits, usage = _FILES[controllers]
            parts = [part for part in path.split("/") if part]
            for depth in range(len(parts) + 1):  # A container sees its own at the root.
                folder = os.path.join("/sys/fs/cgroup", controllers, *parts[:depth])
                texts = (_read(f"{folder}/{name}").strip() for name in limits)
                if limit := min(map(int, filter(str.isdecimal, texts)), default=0):
                    stat, prefix = _read(f"{folder}/memory.stat"), "total_" * bool(controllers)
                    cache = sum(_figure(stat, f"{prefix}{k}active_file") for k in ("", "in"))
                    yield limit, limit - int(_read(f"{folder}/{usage}") or 0) + cache


def _figure(table: str, name: str) -> int:
    found = re.search(rf"(?m)^{name} +(\d+)", table)
    return int(found[1]) if found else 0


def _read(path: str) -> str:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read()
    return ""
