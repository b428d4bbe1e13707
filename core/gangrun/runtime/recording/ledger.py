"""The goodput of a live run, kept up from its events."""

import threading
import time
from collections.abc import Mapping
from typing import Any

import attrs

from gangrun.record import goodput
from gangrun.record.reader import read_events
from gangrun.record.spans import Spans
from gangrun.status import RunStatus


class Ledger:
    """Any thread may use it. It never waits for the disk, once it has begun."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self._spans, self._lock = Spans(manifest["created"], manifest["trainers"]), threading.Lock()

    def recall(self, directory: str) -> None:
        """Take the events of the run's earlier supervisors."""
        for event in read_events(directory):
            self.take(event)

    def take(self, event: Mapping[str, Any]) -> None:
        with self._lock:
            self._spans.take(event)

    def added_to(self, status: RunStatus) -> RunStatus:
        with self._lock:
            now = time.time() if status.state.active else self._spans.time
            return attrs.evolve(status, **goodput.account(self._spans, now).as_status())
