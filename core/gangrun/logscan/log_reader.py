"""Reading a log's lines into errors: tracebacks, C++ aborts, crash dumps and logged messages."""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from gangrun.engine import KnownError
from gangrun.logscan.evidence import (
    LONGEST_SHUTDOWN,
    SAME_FAILURE,
    SAME_MOMENT,
    Error,
    Evidence,
    Form,
)
from gangrun.logscan.known_errors import look_up
from gangrun.logscan.layers import Boxes, body
from gangrun.logscan.log_lines import clean, is_routine, is_troubled, is_warning
from gangrun.logscan.tracebacks import (
    AT_EXIT,
    NATIVE_FRAME,
    ONE_BURST,
    RAY_TASK,
    STEP,
    PartialError,
)

ERROR_MARKS = (b"most recent call", b"terminate called", b"Fatal Python", b"GroupNCCL.cpp")
"""Every error but a logged message has one of these near its start."""
_MOST_ERRORS, _MOST_STREAMS, _LINES_OF_PROGRESS, _MOST_LAST_LINES = 24, 64, 20, 24

_MOST_CLUES = 12

_STAMP = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?|\b\d{1,9}\.\d{1,9}")
_SOURCE = re.compile(r"pid=\d+|\[(?:rank|default) ?\d+\]|\b[DT]P\d+")
_CHILD = re.compile(r"Process(?= \S+:$)|(?<=Exception in )thread")
_FRAME = re.compile(r'[ >] (File "[^"]{1,400}", line \d+(,? in \S+)?)')
_BARE_EXCEPTION = re.compile(r"(?:^|[\])|]:? )([\w.]{0,80}(?:Error|Exception)): ")
_NESTED = re.compile(r"Traceback \(most recent call last\): \(RANK (\d+)\)")
_PYTHON_WARNING = re.compile(r":\d+: \w*Warning: ")
_CRASH = re.compile(r"terminate called |Fatal Python error")
_INTRODUCTION = re.compile(r"Exception in thread |(?:^|[\])]:? )Process \S+:$|future: <Task fin")
_LOGGED_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL)\b|(?:^|[\s\[])[EF](?:\d{3,4})? [^\]]{1,120}:\d+\]"
    r"| [EFC] \d+ \d+\] "
    r"|(?:^|[:\]] )(?i:error|fatal):|Assertion .{1,200} failed|\bKilled\b"
    r"|Segmentation fault|Bus error|double free|invalid pointer"
)
_SHUTDOWN = re.compile(
    r"(?i)shut|clean|terminat|kill|signal|exit|abort|destroy|stopp|clos|dump|finished server"
)
_TRAINING = re.compile(r"(?i)\b(?:(?:global_)?step|iter|iteration|loss)\b['\"]?[ :=]{1,8}\d")
_NUMBER = re.compile(r" *\d+")

_T = TypeVar("_T")


class LogReader:
    """Reads one start's lines, with bounded memory.

    Several of a job's processes may print at once. Their errors are told apart by the prefix that
    their lines have, whatever it is: what stands before a traceback's first frame.
    """

    def __init__(self, known: Sequence[KnownError]) -> None:
        self.errors: tuple[Error, ...] = ()
        self.last_lines: collections.deque[str] = collections.deque(maxlen=_MOST_LAST_LINES)
        self.last_line_at = self.progressed_at = self._worked_at = 0.0
        self.went_on = False
        self._known = known
        self._fatal = [phrase for error in known if error.fatal for phrase in error.phrases]
        self._drafts: list[PartialError] = []
        self._by_prefix: dict[str, PartialError] = {}
        self._headings: dict[str, PartialError] = {}
        """The tracebacks that have no frame yet, by their first line."""
        self._introductions: dict[str, tuple[float, str]] = {}
        """For each source, the line that may say what its next traceback is."""
        self._by_shape: dict[str, str] = {}
        """The latest ordinary lines, by their text without its numbers."""
        self._previous, self._boxes = "", Boxes()
        self.clues: list[str] = []
        self.clue_at = self._last_clue_at = 0.0
        self._ordinary_lines = 0
        self.stepped_at, self._first_step = 0.0, (0.0, "")

    def go_on_from(self, earlier: Evidence) -> None:
        self.last_lines.extend(earlier.last_lines)
        self.last_line_at, self.progressed_at = earlier.last_line_at, earlier.progressed_at
        self.went_on, self.clues = earlier.went_on, list(earlier.clues)

    def read(self, lines: Iterable[bytes], now: float) -> None:
        for line in filter(None, map(clean, lines)):
            self._read(line, now)
            self._previous = line
        self._publish()

    def skip(self, now: float) -> None:
        """Take note of output that there was too much of to read."""
        self.last_lines.clear()
        self.clues.clear()
        self._note_progress(now)
        self._publish()

    def _publish(self) -> None:
        complete = (draft for draft in self._drafts if draft.links[0].message)
        self.errors = tuple(draft.error(self._known) for draft in complete)

    def _read(self, line: str, now: float) -> None:
        # A prefix is the same on each line, but for the time in it.
        unstamped = _STAMP.sub(lambda stamp: "0" * len(stamp[0]), line)
        if (plain := self._boxes.unboxed(line, unstamped)) is not line:
            if plain:
                self._read(plain, now)
            return
        prefix = max(filter(f"{unstamped} ".startswith, self._by_prefix), key=len, default=None)
        if "call last):\\n" in line:  # A logger has put a whole traceback on one line.
            for part in line.replace('\\"', '"').split("\\n"):
                self._read(part, now)
        elif frame := _FRAME.search(line):
            self._read_frame(frame, unstamped[: frame.start()], now)
        elif (nested := _NESTED.search(line)) and prefix is not None:
            self._by_prefix[prefix].begin_nested(int(nested[1]))
        elif "Traceback (most recent call last)" in line:
            _put(self._headings, unstamped, self._begin("traceback", line, now))
        elif crash := _CRASH.search(line):
            draft = self._begin("abort" if "terminate" in crash[0] else "dump", line, now)
            self._add(draft, unstamped[: crash.start()], line[crash.start() :])
        elif AT_EXIT.search(line) or _INTRODUCTION.search(line):
            _put(self._introductions, _source(line), (now, line))
        elif _PYTHON_WARNING.search(self._previous) and body(line).startswith("  "):
            pass  # Python shows the code that a warning is about.
        elif prefix is None or not self._by_prefix[prefix].take(line[len(prefix) :], now):
            if prefix is not None and self._by_prefix[prefix].is_harmless and "Traceback" in line:
                del self._by_prefix[prefix]  # JAX begins a chain with no frames.
            self._read_other(line, unstamped, now)
        elif not self._by_prefix[prefix].is_harmless and line[len(prefix) :]:
            self.went_on = False

    def _read_frame(self, frame: re.Match[str], prefix: str, now: float) -> None:
        draft = self._by_prefix.get(prefix)
        heading = next((h for h in reversed(self._headings) if h.startswith(prefix)), None)
        if not (heading or (draft and draft.takes_frames)):  # Its logger gave it another prefix.
            heading = next(reversed(self._headings), None)
        if heading:
            begun, last = self._headings.pop(heading), self._drafts[-1:]
            if last and last[0].is_group and prefix.endswith("| "):
                draft = last[0].begin_link()
                _put(self._by_prefix, prefix, draft)
            elif not (draft and draft.is_chained):
                self._add(draft := begun, prefix)
        elif draft and frame[2] and not draft.takes_frames and draft.enter_remote_task():
            pass
        # A syntax error has no heading, and neither has the error of one of Ray's tasks.
        elif not (draft and draft.takes_frames) and (
            not frame[2] or RAY_TASK.search(self._previous)
        ):
            self._add(draft := self._begin("traceback", frame.string, now), prefix)
            draft.name_task(self._previous)
        if draft and draft.takes_frames:
            draft.add_frame(frame[1])

    def _read_other(self, line: str, unstamped: str, now: float) -> None:
        if is_routine(line) or NATIVE_FRAME.match(body(line)):
            return
        if is_warning(line):
            self._note_clue(line, now)
            self.last_lines.append(line)
            return
        bare, lowered = _BARE_EXCEPTION.search(line), line.lower()
        if bare and self._headings:  # Its frames had a form of their own.
            start = bare.start(1)
            self._add(self._headings.popitem()[1], unstamped[:start], line[start:])
            return
        is_error = (
            bare or _LOGGED_ERROR.search(body(line)) or any(p in lowered for p in self._fatal)
        )
        if is_error and look_up(line, self._known).means == "harmless":
            return
        self.last_lines.append(line)
        self.last_line_at = now
        if is_error:
            _put(self._introductions, _source(line), (now, line))
            self._add(PartialError("line", now, _source(line)), None, line)
        elif STEP.search(line) or not _SHUTDOWN.search(line):
            self._read_ordinary(line, unstamped, now)
        self._note_clue(line, now, is_error=bool(is_error))

    def _note_clue(self, line: str, now: float, *, is_error: bool = False) -> None:
        """The first ones matter most, since the rest mostly follow from them."""
        if (is_error or is_troubled(line)) and line not in self.clues:
            if not self.clues or now > self._last_clue_at + LONGEST_SHUTDOWN:
                self.clues, self.clue_at = [], now
            self._last_clue_at = now
            self.clues[_MOST_CLUES - 1 :] = []
            self.clues.append(line)

    def _read_ordinary(self, line: str, unstamped: str, now: float) -> None:
        """Progress is a step, a line that recurs with other numbers, or any 20 lines."""
        if not (body(line).startswith((" ", "\t")) or self._was_held_back(line, now)):
            self._worked_at, self.went_on = now, True
        self._ordinary_lines += 1
        if not self.stepped_at and _TRAINING.search(line):
            self._note_step(line, now)
        shape, steps = _NUMBER.sub("", line), "".join(STEP.findall(line))
        is_new = self._by_shape.get(shape, "" if steps else unstamped) != (steps or unstamped)
        _put(self._by_shape, shape, steps or unstamped)
        if is_new and not is_troubled(line) and now - self._last_clue_at > ONE_BURST:
            self.clues.clear()
        if is_new or self._ordinary_lines % _LINES_OF_PROGRESS == 0:
            self._note_progress(now)

    def _was_held_back(self, line: str, now: float) -> bool:
        """As a driver of Ray's ends, it prints the lines of its workers that it has held back."""
        last = self._drafts[-1] if self._drafts else None
        if not last or last.source or now - last.time > SAME_MOMENT:
            return False
        return "pid=" in _source(line) and any(link.task for link in last.links)

    def _note_step(self, line: str, now: float) -> None:
        """One such line may be a setting, or name a checkpoint. A second like it shows steps."""
        start = re.sub(r"[^a-zA-Z]+", "", line[: next(_TRAINING.finditer(line)).end()])
        if start == self._first_step[1]:
            self.stepped_at = self._first_step[0]
        self._first_step = now, start

    def _note_progress(self, now: float) -> None:
        """One burst of progress may be a program's last act. Two show that it has gone on."""
        before = self.progressed_at
        if now - before < ONE_BURST:
            return
        self.progressed_at = now
        for draft in self._drafts:
            is_twice, is_late = before > draft.time + ONE_BURST, now > draft.time + SAME_FAILURE
            if (is_twice and is_late) if draft.error(self._known).fatal else (is_twice or is_late):
                draft.mark_handled()
        self._headings = {k: d for k, d in self._headings.items() if now - d.time < SAME_MOMENT}

    def _begin(self, form: Form, line: str, now: float) -> PartialError:
        source = _source(line)
        at, before = self._introductions.pop(
            source if source in self._introductions else "", (0, "")
        )
        before = before if now - at < SAME_MOMENT else ""
        source = " ".join([source or _source(before), *_CHILD.findall(before)]).strip()
        return PartialError(form, now, source, f"{before}\n{line}")

    def _add(self, draft: PartialError, prefix: str | None, message: str = "") -> None:
        drafts = self._drafts
        if prefix is not None:
            _put(self._by_prefix, prefix, draft)
        draft.links[0].message += [message] if message else []
        if draft.is_harmless:
            return
        if drafts and not drafts[-1].handled:
            at = drafts[-1].time
            draft.follows = draft.time - at < SAME_FAILURE and self._worked_at - at < SAME_MOMENT
        self.went_on, draft.clues = False, tuple(self.clues)
        if draft.form != "line":
            if draft.time - self.last_line_at < SAME_MOMENT:
                draft.last_lines = tuple(line for line in self.last_lines if not is_warning(line))[
                    -2:
                ]
            self.last_lines.clear()
        if len(drafts) == _MOST_ERRORS:  # The first and the last of a failure matter most.
            middle = drafts[_MOST_ERRORS // 2]
            handled = (old for old in drafts[:-4] if old.handled)
            logged = (old for old in drafts[1:-4] if old.form == "line")
            drafts.remove(next(itertools.chain(handled, logged), middle))
        drafts.append(draft)


def _source(line: str) -> str:
    return " ".join(_SOURCE.findall(line))


def _put(table: dict[str, _T], key: str, value: _T) -> None:
    """Make this the newest entry, and drop the oldest if there are too many."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MOST_STREAMS:
        del table[next(iter(table))]
