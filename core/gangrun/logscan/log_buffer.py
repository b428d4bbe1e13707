"""Choosing which of a job's output gets read, so that a flood of it costs little time."""

import collections
from collections.abc import Sequence

from gangrun.engine import KnownError
from gangrun.logscan.evidence import SAME_FAILURE, Evidence
from gangrun.logscan.log_lines import shortened, split_lines
from gangrun.logscan.log_reader import ERROR_MARKS, LogReader

_WINDOW = 16 << 10
"""The bytes that are read before and after an error's mark, and at the end of the output."""
_ROUTINE_RATE, _ERROR_RATE = 4 << 10, 256 << 10
"""The bytes that are read in a second: of ordinary output, and around errors."""
_SHORT_LINE = 40
"""A shorter line takes as long to read as one of so many bytes."""
_TAIL, _LONGEST_MARK = 2 << 10, max(map(len, ERROR_MARKS))


class LogBuffer:
    """Takes one start's output in pieces of any size, and keeps its `Evidence` up to date.

    A job that prints little is read whole, at once. Of a flood, only samples are read.
    """

    def __init__(self, known: Sequence[KnownError], earlier: Evidence | None = None) -> None:
        """`earlier` is what another supervisor has read of this start."""
        self._reader = LogReader(known)
        self._unread: collections.deque[tuple[float, bytes]] = collections.deque()
        self._unread_size = self._near_error = 0
        self._tail = self._unfinished = b""
        self._busy_until = {_ROUTINE_RATE: 0.0, _ERROR_RATE: 0.0}
        self._printed_at = self._heartbeat_at = 0.0
        self._earlier_errors = earlier.errors if earlier else ()
        if earlier:
            self._reader.go_on_from(earlier)
            self._heartbeat_at = earlier.heartbeat_at
            self.feed(earlier.unread, earlier.printed_at)

    def feed(self, data: bytes, now: float) -> None:
        seam = self._tail[-_LONGEST_MARK:] + data[:_LONGEST_MARK]
        if any(mark in data or mark in seam for mark in ERROR_MARKS):
            self._near_error = len(data) + _WINDOW
        rate = _ERROR_RATE if self._near_error > 0 else _ROUTINE_RATE
        is_due = self._busy_until[rate] < now + 1
        self._near_error -= len(data)
        self._tail, self._printed_at = (self._tail + data[-_TAIL:])[-_TAIL:], now
        self._unread.append((now, data))
        self._unread_size += len(data)
        if not (is_due and rate == _ERROR_RATE):
            self._skip(self._unread_size - _WINDOW)
        if is_due:
            lines = sum(piece.count(b"\n") + piece.count(b"\r") for _, piece in self._unread)
            cost = max(self._unread_size, lines * _SHORT_LINE) / rate
            self._busy_until[rate] = max(self._busy_until[rate], now) + cost
            self._read()

    def note_heartbeat(self, now: float) -> None:
        self._heartbeat_at = now

    def finish(self) -> None:
        """Read the end of the output, since the job has exited."""
        self._unread.append((self._printed_at, b"\n"))
        self._read()

    def evidence(self) -> Evidence:
        reader, waiting = self._reader, self._unread_size + len(self._unfinished)
        handled_until = reader.progressed_at - SAME_FAILURE
        self._earlier_errors = tuple(e for e in self._earlier_errors if e.time > handled_until)
        return Evidence(
            self._printed_at,
            reader.last_line_at,
            reader.went_on,
            reader.progressed_at,
            self._heartbeat_at,
            self._earlier_errors + reader.errors,
            tuple(reader.last_lines),
            tuple(reader.clues),
            reader.clue_at,
            self._tail[-waiting:] if waiting else b"",
            reader.stepped_at,
        )

    def _skip(self, size: int) -> None:
        while size > 0:
            time, data = self._unread.popleft()
            if rest := data[size:]:
                self._unread.appendleft((time, rest))
            self._unread_size -= len(data) - len(rest)
            size, self._unfinished = size - len(data), b""
            self._reader.skip(time)

    def _read(self) -> None:
        while self._unread:
            time, data = self._unread.popleft()
            *lines, rest = split_lines(self._unfinished + data)
            self._unfinished = shortened(rest)
            self._reader.read(lines, time)
        self._unread_size = 0
