"""Reading a job's output: its last lines, the error that ends them, and its latest progress."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_KEPT = 32 << 10
_TRACEBACK = "Traceback (most recent call last)"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_LAST_LINES, _MOST_LINES, _LONGEST_LINE = 20, 120, 1000
_MOST_MESSAGE_LINES = 10
"""An exception's message, and the warnings at exit. After more, the job has clearly carried on."""
_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SOURCE_LINE = re.compile(r"(\[\w+\]: )?\s|$")
_EXCEPTION = re.compile(r"^(?:\[\w+\]: )?([\w.]+)(?::|$)", re.MULTILINE)
_HARDWARE = re.compile(r"CUDA error|\bECC\b|\bXid\b|NCCL|NVLink|Input/output error")


class Evidence(NamedTuple):
    """What one start of a job has shown so far. A time of 0 means never.

    Times are of arrival, on the supervisor's clock, since the nodes' clocks disagree.
    """

    tail: bytes = b""
    printed_at: float = 0.0
    traceback_at: float = 0.0
    heartbeat_at: float = 0.0

    def with_output(self, data: bytes, now: float) -> "Evidence":
        text = self.tail + data
        raised = text.find(_TRACEBACK.encode(), -(len(data) + len(_TRACEBACK) - 1)) >= 0
        return Evidence(text[-_KEPT:], now, now if raised else self.traceback_at, self.heartbeat_at)

    def raised_at(self, since: float) -> float | None:
        """When the traceback that ends the output arrived, if there is one and it is that new."""
        is_recent = self.traceback_at > max(since, 0)
        is_final = is_recent and _final_traceback(self._lines()) is not None
        return self.traceback_at if is_final else None

    def last_words(self) -> tuple[str, ...]:
        """The last lines, reaching back to the start of the tracebacks that end them."""
        lines = self._lines()
        start = max(0, len(lines) - _LAST_LINES)
        for heading in reversed(_headings(lines) if _final_traceback(lines) is not None else []):
            start = min(start, heading)
            if not any(phrase in lines[max(heading - 2, 0)] for phrase in _CHAINED):
                break
        return tuple(lines[start:]) if any(lines) else ()

    def _lines(self) -> list[str]:
        text = self.tail.decode(errors="replace")
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")]
        return [_NOISE.sub("", line)[:_LONGEST_LINE] for line in lines[-_MOST_LINES:]]


def ordinary_exception(last_words: Sequence[str]) -> str | None:
    """The type of the exception that ends these lines, unless it speaks of the hardware."""
    text = complaint(last_words)
    found = _TRACEBACK in text and not _HARDWARE.search(text) and _EXCEPTION.search(text)
    return found[1] if found else None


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
