"""The frames that one end of a link has sent, kept until the other confirms them."""

from __future__ import annotations

import bisect
import collections
import contextlib
import marshal
import os

LIMIT = 1 << 30
_PART, _MOST_IN_MEMORY = 4 << 20, 16 << 20

_Part = collections.namedtuple("_Part", "first end fd size")


class Spool:
    """A queue of frames, numbered from 0. The newest are in memory, the rest in unnamed files."""

    def __init__(self) -> None:
        self.first = self.end = 0
        self.folder = ""
        self._parts: list[_Part] = []
        self._newest: list[bytes] = []
        self._in_memory = self._on_disk = 0
        self._loaded: tuple[int, list[bytes]] = -1, []

    @property
    def is_full(self) -> bool:
        return self._in_memory > _MOST_IN_MEMORY or self._on_disk >= LIMIT

    def append(self, frame: bytes) -> None:
        self._newest.append(frame)
        self.end += 1
        self._in_memory += len(frame)
        if self._in_memory > _PART and self.folder:
            with contextlib.suppress(OSError):  # With a full disk, the spool is soon full too.
                self._write_part()

    def __getitem__(self, number: int) -> bytes:
        if number >= self.end - len(self._newest):
            return self._newest[number - self.end]
        part = self._parts[bisect.bisect(self._parts, (number + 1,)) - 1]
        if self._loaded[0] != part.first:
            self._loaded = part.first, marshal.loads(os.pread(part.fd, part.size, 0))
        return self._loaded[1][int(number - part.first)]

    def drop_before(self, number: int) -> None:
        self.first = max(self.first, number)
        while self._parts and self._parts[0].end <= number:
            part, self._loaded = self._parts.pop(0), (-1, [])
            self._on_disk -= part.size
            os.close(part.fd)
        count = max(len(self._newest) - (self.end - number), 0)
        self._in_memory -= sum(map(len, self._newest[:count]))
        del self._newest[:count]

    def _write_part(self) -> None:
        with open(path := f"{self.folder}/spool", "xb+") as file:
            os.unlink(path)
            size = file.write(marshal.dumps(self._newest))
            file.flush()
            first = self.end - len(self._newest)
            self._parts.append(_Part(first, self.end, os.dup(file.fileno()), size))
        self._newest, self._in_memory, self._on_disk = [], 0, self._on_disk + size
