"""The queues between a run and its disks, and the limits on what may wait in them."""

import functools
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gangrun.policy.outcome import Failure
from gangrun.protocols import Launcher
from gangrun.record import directory
from gangrun.record.reader import log_tail
from gangrun.record.writer import RunWriter, event_line
from gangrun.runtime.recording.ledger import Ledger
from gangrun.runtime.recording.plugin_events import PluginEvents
from gangrun.runtime.replies import Replies
from gangrun.status import Cause, RunStatus
from gangrun.threads import WorkQueue

if TYPE_CHECKING:
    from concurrent.futures import Future

_PAUSE_AT, _DROP_AT = 16 << 20, 256 << 20
"""Bytes in a queue. At the first, jobs' output is held back on the nodes; at the second, lost."""
_STALL, _BATCH_LINES = 1.0, 100


class Recorder:
    """Queues every write, so that a stalled disk holds up no caller.

    The run directory has one queue, so that an event is written after the output before it.
    `log_file`s have another, since they may be on another disk.
    """

    def __init__(
        self, writer: RunWriter, launcher: Launcher, plugins: PluginEvents, replies: Replies
    ) -> None:
        self._writer, self._plugins, self._replies = writer, plugins, replies
        self._launcher, self._can_pause, self.clean = launcher, True, writer.secrets.clean
        self.ledger = Ledger(writer.manifest)
        self._paused_at: float | None = None
        self._lock = threading.Lock()
        self._copy_paths: dict[str, str] = {}
        self.already_written: dict[str, int] = {}
        """For each job, the bytes of its coming output that an earlier supervisor has logged."""
        self._changed_logs: set[str] = set()
        self._new_logs: set[str] = set()
        self._refreshing = False
        self._batch: list[str] = []
        """The events at the queue's end, which further ones join. A write for each is slow."""
        self.queue = WorkQueue("record", self._pause_or_resume)
        self._copies = WorkQueue("log-files", self._pause_or_resume)

    @property
    def is_blocking_jobs(self) -> bool:
        """Output has been paused for so long that jobs may be stuck in a write."""
        return time.monotonic() - (self._paused_at or time.monotonic()) > _STALL

    @property
    def is_idle(self) -> bool:
        return not (self.queue.backlog or self._copies.backlog)

    def event(self, name: str, fields: Mapping[str, object]) -> None:
        """Write a line of `events.jsonl`, and pass it to the plugins."""
        fields = self._writer.secrets.clean(fields)
        self.ledger.take({"time": time.time(), "event": name, **fields})
        self._plugins.send(line := event_line(name, fields))
        with self._lock:
            if not 0 < len(self._batch) < _BATCH_LINES:
                self._batch = []
                size = _BATCH_LINES * len(line)
                if not self._put(self.queue, size, self._write_events, self._batch):
                    return
            self._batch.append(line)

    def begin_log(self, job: str, attempt: int, log_file: str | None) -> None:
        self.already_written.pop(job, None)
        self._new_logs.add(job)
        self.begin_copy(job, log_file)
        self._put(self.queue, 1, self._writer.begin_log, job, attempt)

    def begin_copy(self, job: str, log_file: str | None) -> None:
        self.copy(job, None)  # If its node was lost, its last start has not said that it ended.
        self._copy_paths.pop(job, None)
        if log_file:
            self._copy_paths[job] = directory.copy_path(log_file, job)
            self._put(self._copies, 1, self._writer.copies.append, self._copy_paths[job], b"")

    def take_new_logs(self) -> set[str]:
        jobs, self._new_logs = self._new_logs, set()
        return jobs

    def take_changed_logs(self) -> set[str]:
        jobs, self._changed_logs = self._changed_logs, set()
        return jobs

    def after_writes(self, work: Callable[[], object]) -> None:
        """Do something after all the writes so far, and before any later one."""
        self._end_batch()
        self.queue.put(work)

    def output(self, job: str, data: bytes) -> None:
        self._changed_logs.add(job)
        if ahead := self.already_written.get(job):
            data, self.already_written[job] = data[ahead:], max(ahead - len(data), 0)
        self._put(self.queue, len(data), self._writer.log, job, data)
        self._end_batch()
        self.copy(job, data)
        self._pause_or_resume()
        for queue in () if self._can_pause else (self.queue, self._copies):
            queue.wait(_STALL, lambda _: False, _PAUSE_AT)  # Only this slows such a launcher down.

    def read_log(self, job: str, lines: int) -> "Future[Any]":
        """The end of a log, once all that the job has printed so far is in it."""
        return self._replies.compute(
            self.queue.put, lambda: log_tail(self._writer.path, job, lines)
        )

    def masked(self, failure: Failure) -> Cause:
        return Cause(**self._writer.secrets.clean(failure.as_data()))

    def stack(self, job: str, text: str) -> None:
        self._put(self.queue, len(text), self._writer.save_stack, job, text)

    def sample(self, line: str) -> None:
        self._put(self.queue, len(line), self._writer.sample, line)

    def debug(self, line: str) -> None:
        self._put(self.queue, len(line), self._writer.append, directory.DEBUG, line)

    def refresh(self, status: Callable[[], RunStatus]) -> None:
        """Bring `run.json` up to date, unless that is under way."""

        def write() -> None:
            self._refreshing = False
            self._writer.refresh(status(), self.ledger.added_to)

        if not self._refreshing:
            self._refreshing = True
            self.queue.put(write)
        if self._copy_paths and not self._copies.backlog:
            self._copies.put(self._writer.copies.close_removed)

    def flush(self, stall: float, give_up: Callable[[float], bool] = lambda _: False) -> bool:
        """Wait for all writes, unless a disk makes no progress for `stall` seconds from now."""
        for job in list(self._copy_paths):
            self.copy(job, None)
        self.queue.progressed_at = self._copies.progressed_at = time.monotonic()
        return all([queue.wait(stall, give_up) for queue in (self.queue, self._copies)])  # noqa: C419

    def close(self) -> None:
        for queue, files in ((self.queue, self._writer.files), (self._copies, self._writer.copies)):
            queue.put(files.close, 0)
            queue.close()

    def _write_events(self, batch: list[str]) -> None:
        self._end_batch()
        self._writer.append(directory.EVENTS, "".join(batch))
        self._replies.on_event_written()

    def _end_batch(self) -> None:
        with self._lock:
            self._batch = []

    def copy(self, job: str, data: bytes | None) -> None:
        """Add to the job's `log_file`, if it has one. None marks the job's end."""
        if path := self._copy_paths.get(job):
            append = self._writer.copies.append_lines
            self._put(self._copies, len(data or b""), append, path, job, data)

    def _put(self, queue: WorkQueue, size: int, write: Callable[..., None], *args: object) -> bool:
        if has_room := queue.backlog < _DROP_AT:
            queue.put(functools.partial(write, *args), size + 1)
        else:
            self._writer.warn_once("stall", "a disk has stalled; the logs will have gaps")
        return has_room

    def _pause_or_resume(self) -> None:
        with self._lock:
            pause = max(self.queue.backlog, self._copies.backlog) > _PAUSE_AT
            if pause != bool(self._paused_at):
                self._paused_at = time.monotonic() if pause else None
                self._can_pause = self._launcher.pause_output(pause) is not False
