"""The end of each job's output, and what it says about a failure or a hang."""

import math
import re
from collections.abc import Iterable, Sequence

_KEPT = 32 << 10
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_LAST_LINES, _MOST_LINES, _LONGEST_LINE = 20, 120, 1000
_MOST_MESSAGE_LINES = 10
"""An exception's message, and the warnings at exit. After more, the job has clearly carried on."""
_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SOURCE_LINE = re.compile(r"(\[\w+\]: )?\s|$")


class Tails:
    """One thread feeds it while another reads."""

    def __init__(self) -> None:
        self._text: dict[str, bytes] = {}
        self._raised: dict[str, float] = {}
        self._spoke: dict[str, float] = {}
        self._beat: dict[str, float] = {}

    def feed(self, job: str, data: bytes, now: float) -> None:
        text = self._text.get(job, b"") + data
        if text.find(_TRACEBACK.encode(), -(len(data) + len(_TRACEBACK) - 1)) >= 0:
            self._raised[job] = now
        self._text[job], self._spoke[job] = text[-_KEPT:], now

    def beat(self, job: str, now: float) -> None:
        self._beat[job] = now

    def forget(self, job: str) -> None:
        for table in (self._text, self._raised, self._spoke, self._beat):
            table.pop(job, None)

    def progress(self, jobs: Iterable[str]) -> tuple[float, bool]:
        """When one of them last showed any, and whether they show it by heartbeats."""
        jobs = list(jobs)
        beats = [self._beat[job] for job in jobs if job in self._beat]
        return max(beats or (self._spoke.get(job, -math.inf) for job in jobs)), bool(beats)

    def raisers(self) -> list[str]:
        """The jobs that have printed a traceback."""
        return list(self._raised)

    def raised_at(self, job: str, since: float) -> float | None:
        """When the traceback that ends its output arrived; by our clock, since nodes' disagree."""
        raised = self._raised.get(job)
        if raised is None or raised < since or _final_traceback(self._lines(job)) is None:
            return None
        return raised

    def last_words(self, job: str) -> list[str]:
        """Its last lines, reaching back to the start of the tracebacks that end them."""
        lines = self._lines(job)
        start = max(0, len(lines) - _LAST_LINES)
        for heading in reversed(_headings(lines) if _final_traceback(lines) is not None else []):
            start = min(start, heading)
            if not any(phrase in lines[max(heading - 2, 0)] for phrase in _CHAINED):
                break
        return lines[start:] if any(lines) else []

    def _lines(self, job: str) -> list[str]:
        text = self._text.get(job, b"").decode(errors="replace")
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
        return [_NOISE.sub("", line)[:_LONGEST_LINE] for line in lines[-_MOST_LINES:]]


def complaint(last_words: Sequence[str]) -> str:
    """The final error's own text, without source code, which may name errors that it handles."""
    heading = _final_traceback(last_words)
    return "\n".join(_messages(last_words[-5:] if heading is None else last_words[heading:]))


def _final_traceback(lines: Sequence[str]) -> int | None:
    last = _headings(lines)[-1:]
    return last[0] if last and len(_messages(lines[last[0] + 1 :])) <= _MOST_MESSAGE_LINES else None


def _headings(lines: Sequence[str]) -> list[int]:
    return [index for index, line in enumerate(lines) if _TRACEBACK in line]


def _messages(lines: Sequence[str]) -> list[str]:
    # torch follows an error with its C++ stack, which is not indented.
    return [line for line in lines if not _SOURCE_LINE.match(line) and "frame #" not in line]
