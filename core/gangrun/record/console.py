"""The console: jobs' lines on standard output, and gangrun's messages on standard error."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Collection

from gangrun.jobs import role_of
from gangrun.record.console_stream import ConsoleStream

_LONGEST_LINE = 1 << 20
_BAR_INTERVAL = 5.0
_REDRAWN = re.compile(rb"(?<![^\r\n])([^\r]+)\r[^\r]*\r?\Z")
_OVERWRITTEN = re.compile(rb"(?m)^.*\r(?=[^\r\n])")


class Console:
    """Shows jobs' output, each line with its job's name, and gangrun's messages.

    One thread calls `show` and `end`. Any thread may call `say`.
    """

    def __init__(self, show: Collection[str] | None = None, attached: str | None = None) -> None:
        """`show` has jobs and roles. The output of `attached` passes as it is."""
        self._show, self.attached = show, attached
        self._out = ConsoleStream(1)
        self._err = self._out if _same_file(1, 2) else ConsoleStream(2)
        self._unfinished: dict[str, bytes] = {}
        self._bar_due: dict[str, float] = {}
        self._skipped = 0

    def show(self, job: str, data: bytes) -> None:
        if job == self.attached:
            self._offer(data)
            return
        if self._show is not None and job not in self._show and role_of(job) not in self._show:
            return
        data = self._unfinished.pop(job, b"") + data
        if b"\r" in data:
            data = self._without_redraws(job, data)
        lines, newline, rest = data.rpartition(b"\n")
        if newline:
            self._print(job, lines)
        if len(rest) > _LONGEST_LINE:
            self._print(job, rest)
        elif rest:
            self._unfinished[job] = rest

    def end(self, job: str) -> None:
        if job in self._unfinished:
            self.show(job, b"\n")

    def say(self, text: str) -> None:
        self._err.offer(f"gangrun: {text}\n".encode(errors="backslashreplace"), urgent=True)

    def close(self, report: str, hurried: Callable[[], bool]) -> None:
        """Show the report last. Once `hurried`, a slow reader is no longer waited for."""
        for job in list(self._unfinished):
            self.end(job)
        if not self._out.drain(hurried) or self._skipped:
            self.say("the console could not keep up; the logs have every line")
        self.say(report)
        self._err.drain(hurried)
        self._out.queue.close()
        self._err.queue.close()

    def _without_redraws(self, job: str, data: bytes) -> bytes:
        """Reduce a progress bar to its last state, and to one state now and then on the way."""
        bar = _REDRAWN.search(data, data.rfind(b"\n") + 1)
        tidy = _OVERWRITTEN.sub(b"", data).replace(b"\r\n", b"\n")
        now = time.monotonic()
        if not bar or now < self._bar_due.setdefault(job, now + _BAR_INTERVAL):
            return tidy
        self._bar_due[job] = now + _BAR_INTERVAL
        lines, newline, rest = tidy.rpartition(b"\n")
        return lines + newline + bar[1] + b"\n" + rest

    def _print(self, job: str, lines: bytes) -> None:
        prefix = f"[{job}] ".encode()
        self._offer(prefix + lines.replace(b"\n", b"\n" + prefix) + b"\n")

    def _offer(self, text: bytes) -> None:
        if not self._out.offer(text):
            self._skipped += text.count(b"\n") or 1
        elif self._skipped:
            self.say(f"the console is slow, and skipped {self._skipped} lines; the logs have them")
            self._skipped = 0


def _same_file(one: int, other: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(one, other)
    return False
