"""Writing to a terminal or a pipe that may be slow, stuck or closed."""

import contextlib
import os
import select
import time
from collections.abc import Callable

from gangrun.threads import WorkQueue

_MOST_QUEUED = 16 << 20
_STALL, _LONGEST_DRAIN, _HURRIED = 5.0, 60.0, 1.0


class ConsoleStream:
    """Writes whole lines to a descriptor in the background, so that no caller ever waits."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        # A pipe takes only so much in one piece, whoever else writes to it.
        self._piece = _MOST_QUEUED if os.path.isfile(fd) else select.PIPE_BUF
        self.queue = WorkQueue("console")

    def offer(self, lines: bytes, *, urgent: bool = False) -> bool:
        """Queue some lines. False if there was no room."""
        if has_room := urgent or self.queue.backlog <= _MOST_QUEUED:
            self.queue.put(lambda: self._write(lines), len(lines))
        return has_room

    def drain(self, hurried: Callable[[], bool]) -> bool:
        """Wait while the reader keeps up. False if lines had to be dropped."""
        done = self.queue.wait(_STALL, lambda s: s > (_HURRIED if hurried() else _LONGEST_DRAIN))
        self.queue.drop_waiting()
        return done

    def _write(self, lines: bytes) -> None:
        start = 0
        with contextlib.suppress(OSError):  # The reader has gone.
            while start < len(lines):
                end = lines.rfind(b"\n", start, start + self._piece) + 1
                end = end or lines.find(b"\n", start) + 1 or len(lines)
                try:
                    start += os.write(self._fd, lines[start:end])
                except BlockingIOError:
                    select.select([], [self._fd], [])
                self.queue.progressed_at = time.monotonic()
