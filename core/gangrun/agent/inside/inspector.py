"""A thread in each of a job's Python processes, which tells the agent what that process does.

It wraps no function, and has no socket. It leaves notes in a private folder: when the agent asks
with a signal to this thread alone, and unasked while the process waits for its peers.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import faulthandler
import marshal
import os
import sys
from time import monotonic

from .watcher import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .imports import Recorder

ASK, DUMP = _signal.SIGRTMAX - 1, _signal.SIGURG
"""`DUMP` has the fault handler write the stacks, which needs no GIL. It kills no process."""
THREAD = "gangrun:"
"""The thread's name. The number of the fault handler's descriptor follows it."""
_PERIOD, _LONG_WAIT, _REPEAT = 1.0, 3.0, 30.0
_MOST_FRAMES, _MOST_THREADS = 100, 32


def start(link: str) -> "Inspector":
    inspector = Inspector(link)
    inspector.begin()
    os.register_at_fork(before=_before_fork, after_in_child=inspector.after_fork)
    atexit.register(inspector.park)
    return inspector


def _before_fork() -> None:
    """Keep Python from warning of a fork beside a thread, for as long as that is only ours."""
    if sys.version_info >= (3, 12) and (warnings := sys.modules.get("warnings")):
        message = rf"This process \(pid={os.getpid()}\) is multi-threaded"
        warnings.filters[:] = [f for f in warnings.filters if not f[1] or f[1].pattern != message]
        if len(os.listdir("/proc/self/task")) == 2:
            warnings.filterwarnings("ignore", message)


class Inspector:
    """Follows the progress that a plugin's watcher sees."""

    def __init__(self, link: str) -> None:
        self._link, self.watcher = link, Watcher(link)
        self.recorder: Recorder | None = None
        self._progress: Any = None

    def begin(self) -> None:
        self._running, self._main = _thread.allocate_lock(), _thread.get_ident()
        self._id, self._is_ending = 0, False
        self._moved_at, self._told_at, self._rank = monotonic(), 0.0, None
        self._name, self._began_at, self._ask_step_at = os.urandom(6).hex(), monotonic(), 0.0
        path = _note_path(self._link, f"{self._name}.stack")
        fd = os.open(path, os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o600)
        os.unlink(path)
        faulthandler.register(DUMP, fd)
        # The thread inherits this mask, and so takes none of the job's signals.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals() - {DUMP})
        try:
            self._running.acquire()
            (unnamed := _thread.allocate_lock()).acquire()
            self._id = _thread.start_new_thread(self._serve, (fd, unnamed))
            unnamed.acquire()  # The agent finds it by its name, and the job may keep the GIL.
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def park(self) -> None:
        """Python ends a thread that wakes while it shuts down, which can abort the process."""
        if self._id:
            self._is_ending = True
            _signal.pthread_kill(self._id, ASK)
            self._running.acquire(timeout=_PERIOD)

    def after_fork(self) -> None:
        """A worker gets a thread of its own. Other forks may need to have just one."""
        self._id, self.recorder = 0, None
        try:
            if sys._getframe(1).f_globals["__name__"].startswith("multiprocessing."):
                if self.watcher.call("has_joined"):
                    self.watcher.switch_off()  # It has only a copy of a rank's state.
                self.begin()
        except Exception:
            pass

    def _serve(self, fd: int, unnamed: "_thread.LockType") -> None:
        try:
            try:
                _write("/proc/thread-self/comm", f"{THREAD}{fd}".encode())
            finally:
                unnamed.release()
            while not self._is_ending:
                if is_asked := bool(_signal.sigtimedwait({ASK}, _PERIOD)) and not self._is_ending:
                    os.write(fd, b"\n")  # It has the GIL, so the agent need not risk a dump.
                self._take_turn(is_asked)
        except OSError:
            pass
        (for_ever := _thread.allocate_lock()).acquire()
        self._running.release()
        for_ever.acquire()

    def _take_turn(self, is_asked: bool) -> None:
        try:
            if not self._is_ending:
                self._look(is_asked)
                if self.recorder and (imports := self.recorder.news()):
                    self._leave("imports", imports)
        except Exception as error:
            self.watcher.switch_off()
            self._leave("answer", {"note": f"its collectives cannot be seen: {error!r}"})

    def _look(self, is_asked: bool) -> None:
        now, note = monotonic(), dict[str, object]()
        if self.watcher:
            frame = sys._current_frames().get(self._main)
            rank, progress, is_waiting = self.watcher.call("progress", frame)
            is_news = rank != self._rank  # So the agent knows the rank, if it later cannot ask.
            if progress != self._progress:
                note = {"waited": now - self._moved_at} if self._told_at else {}
                self._progress, self._moved_at, self._told_at = progress, now, 0.0
                self._look_for_step(now)
            is_long = is_waiting and now >= self._moved_at + _LONG_WAIT
            if is_long and (not self._told_at or now > self._told_at + _REPEAT):
                is_news, self._told_at = True, now
            if is_asked or is_news or note:
                note |= self.watcher.call("describe", frame, is_asked or is_long)
                note["idle"], self._rank = now - self._moved_at, rank
            if is_news or "waited" in note:
                self._leave("news", note | {"steps": {}})
        if is_asked:
            self._leave("answer", note)

    def _look_for_step(self, now: float) -> None:
        """Ever less often, since that reads all the watcher's records."""
        if now >= self._ask_step_at:
            self._ask_step_at = now + (now - self._began_at) / 4
            if (seconds := self.watcher.call("since_first_step")) is not None:
                self._ask_step_at = float("inf")
                self._leave("step", {"seconds": seconds})

    def _leave(self, kind: str, note: "dict[str, Any]") -> None:
        if kind == "answer":
            frames = sys._current_frames()
            del frames[_thread.get_ident()]  # This frame would hold itself, and so all the others.
            main = frames.pop(self._main, None)
            note["threads"] = list(map(_stack, [main, *frames.values()][:_MOST_THREADS]))
        leave_note(self._link, f"{self._name}.{kind}", note)


def leave_note(link: str, name: str, note: "dict[str, Any]") -> None:
    """`name` is the process's, with the kind of note as its extension."""
    try:
        _write(f"{(path := _note_path(link, name))}~", marshal.dumps(note, 4))
        os.rename(f"{path}~", path)
    except (OSError, ValueError):
        pass


def _note_path(link: str, name: str) -> str:
    return f"{link.replace('/gangrun-site.', '/notes/')}.{name}"


def _stack(frame: "Any") -> "list[tuple[str, int, str]]":
    frames = []
    while frame:
        frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return frames[:_MOST_FRAMES]


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
