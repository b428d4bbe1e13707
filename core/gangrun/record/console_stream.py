"""Writing to a terminal or a pipe that may be slow, stuck or closed."""

import collections
import os
import select
import threading
import time

_MOST_QUEUED = 16 << 20
_STALL = 5.0
_LONGEST_DRAIN = 60.0


class ConsoleStream:
    """Never makes its callers wait. It writes no part of a line alone."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._queue: collections.deque[bytes] = collections.deque()
        self._queued = self._written = 0
        self._changed = threading.Condition()
        self._finishing = self._dead = False
        self._thread = threading.Thread(target=self._work, name="gangrun-console", daemon=True)
        self._thread.start()

    def offer(self, lines: bytes, *, urgent: bool = False) -> bool:
        """False if there was no room."""
        with self._changed:
            if self._queued > _MOST_QUEUED and not urgent:
                return False
            if not self._dead:
                self._queue.append(lines)
                self._queued += len(lines)
                self._changed.notify()
        return True

    def drain(self, hurry: threading.Event) -> bool:
        """Wait while the reader keeps up. False if lines had to be dropped."""
        started = progressed = time.monotonic()
        written = self._written
        with self._changed:
            while self._queued and not self._dead:
                now = time.monotonic()
                if written != self._written:
                    written, progressed = self._written, now
                hurried = hurry.is_set() and now - started > 1
                if hurried or now - progressed > _STALL or now - started > _LONGEST_DRAIN:
                    self._queued -= sum(map(len, self._queue))
                    self._queue.clear()
                    return False
                self._changed.wait(0.1)
        return True

    def close(self) -> None:
        with self._changed:
            self._finishing = True
            self._changed.notify_all()
            idle = not self._queued or self._dead
        if idle:
            self._thread.join()

    def _work(self) -> None:
        while (lines := self._next()) is not None:
            try:
                self._write(lines)
            except OSError:
                self._dead = True
            with self._changed:
                self._queued -= len(lines)
                if self._dead:
                    self._queue.clear()
                    self._queued = 0
                self._changed.notify_all()

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._finishing)
            return self._queue.popleft() if self._queue else None

    def _write(self, lines: bytes) -> None:
        start = 0
        while start < len(lines):
            # A pipe takes this much whole or not at all, whoever else writes to it.
            end = lines.rfind(b"\n", start, start + select.PIPE_BUF) + 1
            end = end or lines.find(b"\n", start) + 1 or len(lines)
            try:
                start += os.write(self._fd, lines[start:end])
            except BlockingIOError:
                select.select([], [self._fd], [])
            self._written += 1
