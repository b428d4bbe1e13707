"""Putting one error together from its lines: its chained exceptions, frames and messages."""

import collections
import re
from collections.abc import Sequence

import attrs

from gangrun.engine import KnownError
from gangrun.logscan.evidence import Error, Form
from gangrun.logscan.known_errors import DEAD_WORKER, look_up
from gangrun.logscan.log_lines import WARNING, folded, is_routine, is_troubled, is_warning
from gangrun.wording import counted

_MOST_LINKS, _MOST_FRAMES, _FIRST_LINES, _MOST_MESSAGE_LINES = 5, 5, 8, 14
ONE_BURST = 0.3
"""Lines that arrive within so many seconds may have been printed at once."""
RAY_TASK = re.compile(r"ray::\S{1,200} \(pid=\d+, ip=[^,)]+")
_LIBRARY = re.compile(r'-packages/|/lib/python3|"<')
_OWN_WORKERS = re.compile(r"multiprocessing/(?:queues|pool|managers)\.py")
EXCEPTION = re.compile(r"((?:[\w<>]+\.)+\w+|_?[A-Z](?=\w*[a-z])\w+)(?:\([\w.]+\))?(?::(?: |$)|$)")
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct")
AT_EXIT = re.compile(r"Exception ignored |Error in atexit|--- Logging error")
_UNCAUGHT = re.compile(r"\[rank\d+\]: (?: +\+ Exception Group )?Traceback")  # torch's excepthook
NATIVE_FRAME = re.compile(r"\s*(?:frame )?#\d+:? |Exception raised from |C\+\+ CapturedTraceback")
_LOG_RECORD = re.compile(r"[\[(]?(?:\d\d+[-/:.]|[IEF]\d{4} |INFO|DEBUG|ERROR|rank\d|\S+ pid=)")
_NAMED_RANK = re.compile(
    r"(?i)\b(?:on|while) (?:global )?rank (\d+)\b"
    r"|\bunhealthy[^/]{0,99}/job:\w+/replica:0/task:(\d+)"
    r"|\branks? (\d+)[\d, ]{0,99} (?:has |have )?(?:failed|died|crashed|raised|exited|did not)"
)
_TIME_OUT = re.compile(r"(?i)time[ _-]?out|deadline")
COLLECTIVE_CALL = re.compile(
    r"(?i)nccl|gloo|c10d|\bdist\.|all_?(?:reduce|gather|to_?all)|barrier|communicator"
    r"|\brecv|nvshmem|deep_?ep"
)
STEP = re.compile(r"(?i)\b(?:step|iter|iteration|epoch|batch|loss)\W{1,9}[\d.]{0,20}\d")


@attrs.define
class ChainedException:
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
    reaches_top: bool = False
    skipped: int = 0
    """The lines of its message that are left out."""
    task: str = ""
    """The remote task that raised it, if one did."""

    @property
    def summary(self) -> str:
        """The message's lines that surely belong to it. Those after might be other output."""
        first = "".join(self.message[:1])
        goes_on = first.endswith((":", "'", "]")) or "NCCL" in first
        return " ".join(self.message) if goes_on else first

    def add_line(self, text: str) -> None:
        """Of a long message, the start is kept, some lines that tell of trouble, and the last."""
        if len(self.message) > _FIRST_LINES and not is_troubled(self.message[-1]):
            self.skipped += bool(self.message.pop())
        self.message[_MOST_MESSAGE_LINES - 1 :] = []
        self.message.append(text)

    def meaning(self, known: Sequence[KnownError]) -> KnownError:
        found = look_up(self.summary, known)
        if not found.phrases and _TIME_OUT.search(self.summary):
            innermost = (line for frame in list(self.frames)[-2:] for line in frame)
            if COLLECTIVE_CALL.search(" ".join([*innermost, self.summary])):
                return KnownError((), "collective_timeout")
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
        gap = [f"[{counted(self.skipped, 'more line')}]"] * bool(self.skipped)
        return [*folded(self.message[:_FIRST_LINES]), *gap, *self.message[_FIRST_LINES:], *native]


@attrs.define(eq=False)
class PartialError:
    """An error whose lines may still be coming."""

    form: Form
    time: float
    source: str
    heading: str = ""
    """Its first line, after the one that introduces it."""
    links: list[ChainedException] = attrs.Factory(lambda: [ChainedException()])
    follows: bool = False
    handled: bool = False
    clues: tuple[str, ...] = ()
    last_lines: tuple[str, ...] = ()
    rank: int | None = None
    _in_other_thread: bool = False
    _error: Error | None = None

    @property
    def is_harmless(self) -> bool:
        """Python has ignored it, or it is part of a warning."""
        found = AT_EXIT.search(self.heading) or WARNING.search(self.heading)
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

    def begin_link(self) -> "PartialError":
        if not self.is_chained:
            self.links[_MOST_LINKS - 1 :] = []
            self.links.append(ChainedException())
        return self

    def begin_nested(self, rank: int) -> None:
        """The message goes on with another rank's traceback, which is what matters."""
        if self.rank is None:
            self.rank, self.links = rank, []
        self.links[_MOST_LINKS - 1 :] = []
        self.links.append(ChainedException(task=f"in rank {rank}"))

    def name_task(self, line: str) -> None:
        if task := RAY_TASK.search(line):
            self.links[-1].task = f"in {task[0]})"

    def enter_remote_task(self) -> bool:
        """Ray's message goes on with the traceback of the task that raised."""
        link = self.links[-1]
        if task := RAY_TASK.search("".join(link.message[:1])):
            remote = ChainedException(task=f"in {task[0]})", reaches_top=link.reaches_top)
            self.links[-1], self._error = remote, None
        return bool(task)

    def add_frame(self, text: str) -> None:
        link, frame, self._error = self.links[-1], [text], None
        link.depth += 1
        link.reaches_top |= link.depth == 1 and text.endswith(("<module>", "_run_module_as_main"))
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
        elif text.startswith((" ", "\t")):
            if link.frames and len(link.frames[-1]) == 1 and text.strip(" ^~"):
                link.frames[-1].append(f"  {text.strip()}")
        elif EXCEPTION.match(text) and not WARNING.match(text):
            link.message, link.message_at, self._error = [text], now, None
        else:
            return False
        return True

    def _take_thread(self, text: str) -> bool:
        """Keep the frames of the thread that crashed, or else those of the first."""
        if "most recent call first" not in text:
            return False
        if "Current thread" in text:
            self.links[0] = ChainedException(message=self.links[0].message)
        self._in_other_thread = self.links[0].depth > 0
        return True

    def _take_more(self, text: str, now: float) -> bool:
        link = self.links[-1]
        if self.is_harmless or now - (link.message_at or self.time) > ONE_BURST:
            return False
        if NATIVE_FRAME.match(text):
            link.native_frames += "#" in text
        elif "what():" not in text and (link.native_frames or _is_other_output(text)):
            return False
        else:
            link.add_line(text)
        self._error = None
        return True

    def error(self, known: Sequence[KnownError]) -> Error:
        self._error = self._error or self._to_error(known)
        return self._error

    def _to_error(self, known: Sequence[KnownError]) -> Error:
        links = [(link, link.meaning(known)) for link in self.links if link.message]
        links = links or [(self.links[0], KnownError(()))]
        if self.form == "abort" and not self.links[0].message[1:]:  # It gives no reason.
            links = [(self.links[0], KnownError((), "wrapper"))]
        fatal = self.form in ("abort", "dump") or bool(_UNCAUGHT.search(self.heading))
        fatal |= look_up(self.heading, known).fatal or any(found.fatal for _, found in links)
        links = [entry for entry in links if entry[1].means != "wrapper"] or links[:1]
        (first, found), last = links[0], links[-1][0]
        is_all_in_message = found.means == "wrapper" or (first.skipped and not first.own_frame)
        lines = first.shown_frames(2 if is_all_in_message else _MOST_FRAMES)
        lines += first.shown_message()
        if last.summary != first.summary:
            between = (link.message[0] for link, _ in links[1:-1])
            lines += ["which led to:", *between, *last.shown_frames(2), *last.shown_message()]
        what = [line.partition("what():")[2].strip() for line in first.message[1:2]]
        message = "".join(what) or "".join(first.message[:1])
        if EXCEPTION.fullmatch(message) and message.endswith(":"):  # Its text is on the next line.
            message = " ".join(first.message[:3])
        named = _NAMED_RANK.search("\n".join(first.message))
        kind = EXCEPTION.match(message) if self.form == "traceback" else None
        advice = [known.advice for _, known in links if known.advice and known.means == "own"]
        return Error(
            time=self.time,
            form=self.form,
            kind=kind[1] if kind else "",
            message=message,
            lines=tuple(lines),
            source=self.source,
            means=found.means,
            advice=advice[-1] if advice else found.advice,
            fatal=fatal,
            follows=self.follows,
            handled=self.handled,
            clues=self.clues,
            last_lines=self.last_lines,
            said=tuple(line for link in self.links for line in link.message),
            rank=int(named[named.lastindex or 0]) if named and self.rank is None else self.rank,
            reaches_top=self.links[-1].reaches_top,
        )


def _is_other_output(line: str) -> bool:
    """Whether a line just after an error's message is unlikely to be part of it."""
    is_step = STEP.search(line) and not line[0].isspace()
    return bool(is_step or _LOG_RECORD.match(line)) or is_routine(line) or is_warning(line)
