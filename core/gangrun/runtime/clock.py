"""The supervisor's clock."""

import threading
import time

START = 1.0
TICK = 1.0
"""The supervisor reads the clock at least this often."""


class Clock:
    """Counts seconds, but not while this process or its jobs are suspended."""

    def __init__(self, now: float = START) -> None:
        self._now, self._read_at = now, time.monotonic()
        self._lock = threading.Lock()
        self.is_paused = False

    def __call__(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            if (passed := self._read_at - before) < 3 * TICK and not self.is_paused:
                self._now += passed
            return self._now
