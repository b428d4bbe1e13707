"""Reading a log's lines into errors: tracebacks, C++ aborts, crash dumps and logged messages."""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

import attrs

from gangrun.engine import KnownError
from gangrun.errors import counted
from gangrun.policy.evidence import SAME_FAILURE, SAME_MOMENT, Error, Evidence, Form
from gangrun.policy.known_errors import DEAD_WORKER, look_up

ERROR_MARKS = (b"most recent call", b"terminate called", b"Fatal Python", b"GroupNCCL.cpp")
"""Every error but a logged message has one of these near its start."""
_MOST_ERRORS, _MOST_STREAMS, _MOST_LINKS, _MOST_FRAMES, _MOST_MESSAGE_LINES = 24, 64, 5, 5, 12
_HALF_LINE, _LINES_OF_PROGRESS, _MOST_LAST_LINES = 500, 20, 24
_ONE_BURST = 0.3
"""Lines that arrive within so many seconds may have been printed at once."""

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STAMP = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?|\b\d{1,9}\.\d{1,9}")
_SOURCE = re.compile(r"pid=\d+|\[(?:rank|default) ?\d+\]|\b[DT]P\d+|Process \S+:$|in thread \S+")
_FRAME = re.compile(r'[ >] (File "[^"]{1,400}", line \d+(,? in \S+)?)')
_RAY_TASK = re.compile(r"ray::\S{1,200} \(pid=\d+, ip=[^,)]+")
_LIBRARY = re.compile(r'-packages/|/lib/python3|"<')
_OWN_WORKERS = re.compile(r"multiprocessing/(?:queues|pool|managers)\.py")
_EXCEPTION = re.compile(r"((?:[\w<>]+\.)+\w+|_?[A-Z](?=\w*[a-z])\w+)(?:\([\w.]+\))?(?::(?: |$)|$)")
_BARE_EXCEPTION = re.compile(r"(?:^|[\])|]:? )([\w.]{0,80}(?:Error|Exception)): ")
_CRASH = re.compile(r"terminate called |Fatal Python error")
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct")
_INTRODUCTION = re.compile(r"Exception in thread |(?:^|[\])]:? )Process \S+:$|future: <Task fin")
_AT_EXIT = re.compile(r"Exception ignored |Error in atexit|--- Logging error")
_UNCAUGHT = re.compile(r"\[rank\d+\]: (?: +\+ Exception Group )?Traceback")  # torch's excepthook
_NATIVE_FRAME = re.compile(r"\s*(?:frame )?#\d+:? |Exception raised from |C\+\+ CapturedTraceback")
_LOGGED_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL)\b|(?:^|[\s\[])[EF](?:\d{3,4})? [^\]]{1,120}:\d+\]"
    r"|(?:^|[:\]] )(?i:error|fatal):|Assertion .{1,200} failed|\bKilled\b"
    r"|Segmentation fault|Bus error|double free|invalid pointer"
)
_LOG_RECORD = re.compile(r"[\[(]?(?:\d\d+[-/:.]|[IEF]\d{4} |INFO|DEBUG|ERROR|rank\d|\S+ pid=)")
_ROUTINE = re.compile(
    r"^\W*$|^wandb:|NCCL INFO|Extension modules:|Ignore import error"
    r"|\"GET /(?:health|ready|model_info|ping|metrics| )"
)
_WARNING = re.compile(r"WARN|\bW\d{4} |\[W\d* |Warning\b|^\W*warn|warnings\.warn|Ignor(?:e|ing) ")
_SHUTDOWN = re.compile(
    r"(?i)shut|clean|terminat|kill|signal|exit|abort|destroy|stopp|clos|dump|finished server"
)
_STEP = re.compile(r"(?i)\b(?:step|iter|iteration|epoch|batch|loss)\W{1,9}[\d.]{0,20}\d")
_NUMBER = re.compile(r" *\d+")

_T = TypeVar("_T")


def split_lines(data: bytes) -> list[bytes]:
    """Progress bars end their lines with a carriage return."""
    return data.replace(b"\r", b"\n").split(b"\n")


def shortened(line: bytes) -> bytes:
    is_long = len(line) > 2 * _HALF_LINE + 5
    return line[:_HALF_LINE] + b" ... " + line[-_HALF_LINE:] if is_long else line


def clean(line: bytes) -> str:
    """A line as text, without colours and without the middle of a very long one."""
    return _CONTROL.sub("", shortened(line).decode(errors="replace")).rstrip()


def is_routine(line: str) -> bool:
    """Whether a line says nothing about the job, as the log of a health probe does."""
    return bool(_ROUTINE.search(line))


def is_warning(line: str) -> bool:
    return bool(_WARNING.search(line))


def folded(lines: Iterable[str]) -> list[str]:
    """The lines, with each run of equal ones given once."""
    runs = ((line, len(list(run))) for line, run in itertools.groupby(lines))
    return [line + f"  [{times} times]" * (times > 1) for line, times in runs]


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
        self._drafts: list[_Draft] = []
        self._by_prefix: dict[str, _Draft] = {}
        self._headings: dict[str, _Draft] = {}
        """The tracebacks that have no frame yet, by their first line."""
        self._introductions: dict[str, tuple[float, str]] = {}
        """For each source, the line that may say what its next traceback is."""
        self._by_shape: dict[str, str] = {}
        """The latest ordinary lines, by their text without its numbers."""
        self._previous = ""
        self._ordinary_lines = 0

    def go_on_from(self, earlier: Evidence) -> None:
        self.last_lines.extend(earlier.last_lines)
        self.last_line_at, self.progressed_at = earlier.last_line_at, earlier.progressed_at
        self.went_on = earlier.went_on

    def read(self, lines: Iterable[bytes], now: float) -> None:
        for line in filter(None, map(clean, lines)):
            self._read(line, now)
            self._previous = line
        self._publish()

    def skip(self, now: float) -> None:
        """Take note of output that there was too much of to read."""
        self.last_lines.clear()
        self._note_progress(now)
        self._publish()

    def _publish(self) -> None:
        complete = (draft for draft in self._drafts if draft.links[0].message)
        self.errors = tuple(draft.error(self._known) for draft in complete)

    def _read(self, line: str, now: float) -> None:
        # A prefix is the same on each line, but for the time in it.
        unstamped = _STAMP.sub(lambda stamp: "0" * len(stamp[0]), line)
        prefix = max(filter(f"{unstamped} ".startswith, self._by_prefix), key=len, default=None)
        if "call last):\\n" in line:  # A logger has put a whole traceback on one line.
            for part in line.replace('\\"', '"').split("\\n"):
                self._read(part, now)
        elif frame := _FRAME.search(line):
            self._read_frame(frame, unstamped[: frame.start()], now)
        elif "Traceback (most recent call last)" in line:
            _put(self._headings, unstamped, self._begin("traceback", line, now))
        elif crash := _CRASH.search(line):
            draft = self._begin("abort" if "terminate" in crash[0] else "dump", line, now)
            self._add(draft, unstamped[: crash.start()], line[crash.start() :])
        elif _AT_EXIT.search(line) or _INTRODUCTION.search(line):
            _put(self._introductions, _source(line), (now, line))
        elif "Warning: " in self._previous and line.startswith("  "):
            pass  # Python shows the code that a warning is about.
        elif prefix is None or not self._by_prefix[prefix].take(line[len(prefix) :], now):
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
        elif not frame[2] and not (draft and draft.takes_frames):  # A syntax error has no heading.
            self._add(draft := self._begin("traceback", frame.string, now), prefix)
        elif draft:
            draft.enter_remote_task()
        if draft and draft.takes_frames:
            draft.add_frame(frame[1])

    def _read_other(self, line: str, unstamped: str, now: float) -> None:
        if is_routine(line) or _NATIVE_FRAME.match(line):
            return
        if is_warning(line):
            self.last_lines.append(line)
            return
        bare, lowered = _BARE_EXCEPTION.search(line), line.lower()
        last = _EXCEPTION.match(line) if self._previous.startswith("╰") else bare
        if last and self._headings and "│" not in line:  # Its frames had a form of their own.
            start = last.start(1)
            self._add(self._headings.popitem()[1], unstamped[:start], line[start:])
            return
        is_error = bare or _LOGGED_ERROR.search(line) or any(p in lowered for p in self._fatal)
        if is_error and look_up(line, self._known).means == "harmless":
            return
        self.last_lines.append(line)
        self.last_line_at = now
        if is_error:
            _put(self._introductions, _source(line), (now, line))
            self._add(_Draft("line", now, _source(line)), None, line)
        elif _STEP.search(line) or not _SHUTDOWN.search(line):
            self._read_ordinary(line, unstamped, now)

    def _read_ordinary(self, line: str, unstamped: str, now: float) -> None:
        """Progress is a step, a line that recurs with other numbers, or any 20 lines."""
        if not line.startswith((" ", "\t")):
            self._worked_at, self.went_on = now, True
        self._ordinary_lines += 1
        shape, steps = _NUMBER.sub("", line), "".join(_STEP.findall(line))
        is_new = self._by_shape.get(shape, "" if steps else unstamped) != (steps or unstamped)
        _put(self._by_shape, shape, steps or unstamped)
        if is_new or self._ordinary_lines % _LINES_OF_PROGRESS == 0:
            self._note_progress(now)

    def _note_progress(self, now: float) -> None:
        """One burst of progress may be a program's last act. Two show that it has gone on."""
        before = self.progressed_at
        if now - before < _ONE_BURST:
            return
        self.progressed_at = now
        for draft in self._drafts:
            is_twice, is_late = before > draft.time + _ONE_BURST, now > draft.time + SAME_FAILURE
            if (is_twice and is_late) if draft.error(self._known).fatal else (is_twice or is_late):
                draft.mark_handled()
        self._headings = {k: d for k, d in self._headings.items() if now - d.time < SAME_MOMENT}

    def _begin(self, form: Form, line: str, now: float) -> "_Draft":
        source = _source(line)
        at, before = self._introductions.pop(
            source if source in self._introductions else "", (0, "")
        )
        before = before if now - at < SAME_MOMENT else ""
        return _Draft(form, now, source or _source(before), f"{before}\n{line}")

    def _add(self, draft: "_Draft", prefix: str | None, message: str = "") -> None:
        drafts = self._drafts
        if prefix is not None:
            _put(self._by_prefix, prefix, draft)
        draft.links[0].message += [message] if message else []
        if draft.is_harmless:
            return
        if drafts and not drafts[-1].handled:
            at = drafts[-1].time
            draft.follows = draft.time - at < SAME_FAILURE and self._worked_at - at < SAME_MOMENT
        self.went_on = False
        if draft.form != "line":
            self.last_lines.clear()
        if len(drafts) == _MOST_ERRORS:  # The first and the last of a failure matter most.
            middle = drafts[_MOST_ERRORS // 2]
            handled = (old for old in drafts[:-4] if old.handled)
            logged = (old for old in drafts[1:-4] if old.form == "line")
            drafts.remove(next(itertools.chain(handled, logged), middle))
        drafts.append(draft)


@attrs.define
class _Link:
    """One exception of a chain: its innermost frames, each with its code, and its message."""

    frames: collections.deque[list[str]] = attrs.Factory(
        lambda: collections.deque(maxlen=_MOST_FRAMES)
    )
    depth: int = 0
    own_frame: list[str] | None = None
    """The innermost one that is not in a library."""
    message: list[str] = attrs.Factory(list)
    message_at: float = 0.0
    native_frames: int = 0
    reads_from_workers: bool = False
    task: str = ""
    """The remote task that raised it, if one did."""

    @property
    def summary(self) -> str:
        """The message's lines that surely belong to it. Those after might be other output."""
        first = "".join(self.message[:1])
        goes_on = first.endswith((":", "'")) or "NCCL" in first
        return "\n".join(self.message) if goes_on else first

    def meaning(self, known: Sequence[KnownError]) -> KnownError:
        found = look_up(self.summary, known)
        return DEAD_WORKER if self.reads_from_workers and "connection" in found.means else found

    def shown_frames(self, most: int) -> list[str]:
        frames = list(self.frames)[-most:]
        own = [self.own_frame] if self.own_frame and self.own_frame not in frames else []
        hidden = self.depth - len(frames) - len(own)
        gap = [[f"[{counted(hidden, 'more frame')}]"]] if hidden else []
        texts = ("\n".join(frame) for frame in (*own, *gap, *frames))
        lines = [f"  {line}" for text in folded(texts) for line in text.split("\n")]
        return [self.task, *lines] if self.task else lines

    def shown_message(self) -> list[str]:
        native = [f"[{counted(self.native_frames, 'C++ frame')}]"] if self.native_frames else []
        return [*folded(self.message), *native]


@attrs.define(eq=False)
class _Draft:
    """An error whose lines may still be coming."""

    form: Form
    time: float
    source: str
    heading: str = ""
    """Its first line, after the one that introduces it."""
    links: list[_Link] = attrs.Factory(lambda: [_Link()])
    follows: bool = False
    handled: bool = False
    _in_other_thread: bool = False
    _error: Error | None = None

    @property
    def is_harmless(self) -> bool:
        """Python has ignored it, or it is part of a warning."""
        found = _AT_EXIT.search(self.heading) or _WARNING.search(self.heading)
        return self.form == "traceback" and bool(found)

    @property
    def is_chained(self) -> bool:
        return len(self.links) > 1 and not (self.links[-1].depth or self.links[-1].message)

    @property
    def is_group(self) -> bool:
        return "Exception Group" in self.heading or any(
            "ExceptionGroup" in link.summary for link in self.links
        )

    @property
    def takes_frames(self) -> bool:
        return not self._in_other_thread if self.form == "dump" else not self.links[-1].message

    def mark_handled(self) -> None:
        if not self.handled:
            self.handled, self._error = True, None

    def begin_link(self) -> "_Draft":
        if not self.is_chained:
            self.links[_MOST_LINKS - 1 :] = []
            self.links.append(_Link())
        return self

    def enter_remote_task(self) -> None:
        """Ray's message goes on with the traceback of the task that raised."""
        link = self.links[-1]
        if task := _RAY_TASK.search("".join(link.message[:1])):
            self.links[-1], self._error = _Link(task=f"in {task[0]})"), None

    def add_frame(self, text: str) -> None:
        link, frame, self._error = self.links[-1], [text], None
        link.depth += 1
        link.reads_from_workers |= bool(_OWN_WORKERS.search(text))
        if self.form != "dump":
            link.frames.append(frame)
        elif link.depth <= _MOST_FRAMES:  # A dump has its innermost frame first.
            link.frames.appendleft(frame)
        if not (_LIBRARY.search(text) or (self.form == "dump" and link.own_frame)):
            link.own_frame = frame

    def take(self, text: str, now: float) -> bool:
        """Add a line, without its prefix, if it belongs to this error."""
        link = self.links[-1]
        if self.handled or not text:
            return not text
        if self.form == "dump":
            return self._take_thread(text)
        if _CHAINED.match(text):
            self.begin_link()
        elif link.message:
            return self._take_more(text, now)
        elif text.startswith(" "):
            if link.frames and len(link.frames[-1]) == 1 and text.strip(" ^~"):
                link.frames[-1].append(f"  {text.strip()}")
        elif _EXCEPTION.match(text) and not _WARNING.match(text):
            link.message, link.message_at, self._error = [text], now, None
        else:
            return False
        return True

    def _take_thread(self, text: str) -> bool:
        """Keep the frames of the thread that crashed, or else those of the first."""
        if "most recent call first" not in text:
            return False
        if "Current thread" in text:
            self.links[0] = _Link(message=self.links[0].message)
        self._in_other_thread = self.links[0].depth > 0
        return True

    def _take_more(self, text: str, now: float) -> bool:
        link = self.links[-1]
        if self.is_harmless or now - (link.message_at or self.time) > _ONE_BURST:
            return False
        if _NATIVE_FRAME.match(text):
            link.native_frames += "#" in text
        elif "what():" not in text and (link.native_frames or _is_other_output(text)):
            return False
        elif len(link.message) < _MOST_MESSAGE_LINES:
            link.message.append(text)
        self._error = None
        return True

    def error(self, known: Sequence[KnownError]) -> Error:
        self._error = self._error or self._to_error(known)
        return self._error

    def _to_error(self, known: Sequence[KnownError]) -> Error:
        links = [(link, link.meaning(known)) for link in self.links if link.message]
        links = links or [(self.links[0], KnownError(()))]
        fatal = self.form in ("abort", "dump") or bool(_UNCAUGHT.search(self.heading))
        fatal |= look_up(self.heading, known).fatal or any(found.fatal for _, found in links)
        links = [entry for entry in links if entry[1].means != "wrapper"] or links[:1]
        (first, found), last = links[0], links[-1][0]
        lines = first.shown_frames(_MOST_FRAMES) + first.shown_message()
        if last.summary != first.summary:
            lines += ["which led to:", *last.shown_frames(2), *last.shown_message()]
        what = [line.partition("what():")[2].strip() for line in first.message[1:2]]
        message = "".join(what) or "".join(first.message[:1])
        kind = _EXCEPTION.match(message) if self.form == "traceback" else None
        advice = [known.advice for _, known in links if known.advice and known.means == "own"]
        return Error(
            self.time,
            self.form,
            kind[1] if kind else "",
            message,
            first.frames[-1][0] if first.frames else "",
            tuple(lines),
            self.source,
            found.means,
            advice[-1] if advice else found.advice,
            fatal,
            self.follows,
            self.handled,
        )


def _is_other_output(line: str) -> bool:
    """Whether a line just after an error's message is unlikely to be part of it."""
    is_step = _STEP.search(line) and not line[0].isspace()
    return bool(is_step or _LOG_RECORD.match(line)) or is_routine(line) or is_warning(line)


def _source(line: str) -> str:
    return " ".join(_SOURCE.findall(line))


def _put(table: dict[str, _T], key: str, value: _T) -> None:
    """Make this the newest entry, and drop the oldest if there are too many."""
    table.pop(key, None)
    table[key] = value
    if len(table) > _MOST_STREAMS:
        del table[next(iter(table))]
