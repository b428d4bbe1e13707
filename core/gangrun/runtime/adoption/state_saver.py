"""Saving the supervisor's state before the nodes act on it, so that it can be adopted.

A save begins with a `SavePoint`, which travels behind the launcher's events. Once the supervisor
has it, the state, the logs and the agents' positions all stand for the same events.
"""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from gangrun import events
from gangrun.protocols import Adoption
from gangrun.record import directory, saved_state
from gangrun.record.writer import RunWriter
from gangrun.runtime.recording.recorder import Recorder
from gangrun.stores.builtin import BuiltInStore

_INTERVAL = 2.0
_DISK_TIMEOUT = 2.0
"""How long commands wait for a save. Then all but those that bring a job to a new place are sent
unsaved, and their nodes cannot be adopted until the next save."""
_UNTIL_SAVED = "until the run's state is saved, jobs restart only where they were"
_DECISIONS = (directory.EVENTS, directory.ATTEMPTS)


class StateSaver:
    """Saves when commands wait or the store has changed, and every few seconds, one at a time."""

    def __init__(
        self,
        adoption: Adoption,
        writer: RunWriter,
        recorder: Recorder,
        store: BuiltInStore,
        tell_driver: Callable[[events.Event | None], None],
    ) -> None:
        self._adoption, self._writer, self._recorder = adoption, writer, recorder
        self._store, self._tell_driver = store, tell_driver
        self._log_sizes: dict[str, int] = {}
        self._is_marked = False
        self._is_outdated = False
        """The last save could be neither replaced nor removed, and may still be adopted."""
        self._writing_since: float | None = None
        self._saved_at = self._pause = 0.0
        self._changes = 0

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Bring the record back to the save, since the agents will repeat all that came later."""
        for name, size in saved["sizes"].items():
            with contextlib.suppress(OSError):
                is_ahead = os.path.getsize(path := f"{self._writer.path}/{name}") > size
                if is_ahead and not self._writer.is_superseded:  # Or that is a newer one's work.
                    os.truncate(path, size)
        self._log_sizes = saved["logs"]
        for job, size in self._log_sizes.items():
            with contextlib.suppress(OSError):
                ahead = os.path.getsize(directory.log_path(self._writer.path, job)) - size
                self._recorder.already_written[job] = max(ahead, 0)

    def poll(self) -> None:
        """Begin a save if one is due."""
        if (since := self._writing_since) is not None:
            if time.monotonic() > since + _DISK_TIMEOUT:
                self._adoption.release_unsaved()
            if time.monotonic() > since + 5 * _DISK_TIMEOUT and self._adoption.holds_commands:
                self._writer.warn_once("unsaved", f"a disk has stalled; {_UNTIL_SAVED}")
            return
        if self._is_outdated:
            self._adoption.release_unsaved()
        is_awaited = self._adoption.holds_commands and not self._is_outdated
        if not self._is_marked and (is_awaited or self._is_due()):
            self._is_marked = True
            self._adoption.mark_save_point()

    def note_logs(self) -> None:
        """Measure the logs, after the output that came before the save point."""
        ahead = dict(self._recorder.already_written)
        self._measure(self._recorder.take_changed_logs(), ahead)

    def save(self, point: events.SavePoint, describe: Callable[[], dict[str, Any]] | None) -> None:
        """Queue the write. With no `describe`, the state is not fit to be saved just now."""
        self._is_marked = False
        if describe:
            began = time.monotonic()
            fields = describe() | {"time": time.time(), "agents": self._adoption.saved(point)}
            self._changes = self._store.changes
            self._measure(self._recorder.take_new_logs(), {})
            self._writing_since = now = time.monotonic()
            self._saved_at, self._pause = now, 10 * (now - began)
            self._recorder.after_writes(lambda: self._write(fields))

    def _is_due(self) -> bool:
        interval = _INTERVAL if self._store.changes == self._changes else 0
        return time.monotonic() >= self._saved_at + max(interval, self._pause)

    def _measure(self, jobs: set[str], ahead: Mapping[str, int]) -> None:
        def measure() -> None:
            for job in jobs:
                size = self._synced_size(directory.log_path(self._writer.path, job))
                self._log_sizes[job] = size - ahead.get(job, 0)

        self._recorder.after_writes(measure)

    def _write(self, fields: Mapping[str, Any]) -> None:
        path = self._writer.path
        if self._writer.manifest.get("local_to") != self._adoption.local_to:
            self._writer.note(local_to=self._adoption.local_to)
        sizes = {name: self._synced_size(f"{path}/{name}") for name in _DECISIONS}
        try:
            whole = {**fields, "logs": self._log_sizes, "sizes": sizes}
            saved_state.write(path, whole, lambda: self._writer.is_superseded)
            self._is_outdated = False
        except OSError as error:
            if not self._writer.is_superseded:
                saved_state.remove(path)
            self._is_outdated = saved_state.time_left(path, self._writer.manifest) > 0
            self._writer.warn_once("save", f"cannot save the state in {path}: {error.strerror}")
        # Asked again, since a supervisor that has just claimed the run may have read an older save.
        if self._writer.is_superseded:
            self._tell_driver(events.Superseded())
            return
        if not self._is_outdated:
            self._adoption.commit(fields["agents"], f"{path}/{directory.STATE}")
        elif self._adoption.holds_commands:
            self._writer.warn_once("unsaved", f"a disk is read-only; {_UNTIL_SAVED}")
        self._writing_since = None
        self._tell_driver(None)

    @staticmethod
    def _synced_size(path: str) -> int:
        with contextlib.suppress(OSError):
            return saved_state.sync(path)
        return 0
