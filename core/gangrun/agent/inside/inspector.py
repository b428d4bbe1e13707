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

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ASK, DUMP = _signal.SIGRTMAX - 1, _signal.SIGURG
"""`DUMP` has the fault handler write the stacks, which needs no GIL. It kills no process."""
THREAD = "gangrun:"
"""The thread's name. The number of the fault handler's descriptor follows it."""
_PERIOD, _LONG_WAIT, _REPEAT = 1.0, 3.0, 30.0
_MOST_FRAMES, _MOST_THREADS = 100, 32


def start(link: str) -> None:
    """`link` is the job's entry in PYTHONPATH, which ends with its number."""
    inspector = _Inspector(link)
    inspector.begin()
    os.register_at_fork(before=_before_fork, after_in_child=inspector.after_fork)
    # A thread that is within a C++ library when Python shuts down would abort the process.
    atexit.register(lambda: inspector.busy.acquire(timeout=_PERIOD))


def _before_fork() -> None:
    """Keep Python from warning of a fork beside a thread, for as long as that is only ours."""
    if sys.version_info >= (3, 12) and (warnings := sys.modules.get("warnings")):
        message = rf"This process \(pid={os.getpid()}\) is multi-threaded"
        warnings.filters[:] = [f for f in warnings.filters if not f[1] or f[1].pattern != message]
        if len(os.listdir("/proc/self/task")) == 2:
            warnings.filterwarnings("ignore", message)


class _Inspector:
    """Follows the progress that a plugin's watcher sees."""

    def __init__(self, link: str) -> None:
        scratch, _, self._job = link.rpartition("/gangrun-site.")
        self._notes, self._folder = f"{scratch}/notes", f"{link}/watchers"
        self._watched: list[str] | None = None
        self._watcher: dict[str, Any] = {}
        self._progress: Any = None

    def begin(self) -> None:
        self.busy, self._main = _thread.allocate_lock(), _thread.get_ident()
        self._moved_at, self._told_at, self._rank = monotonic(), 0.0, None
        self._path = f"{self._notes}/{self._job}.{os.urandom(6).hex()}"
        fd = os.open(f"{self._path}.stack", os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o600)
        os.unlink(f"{self._path}.stack")
        faulthandler.register(DUMP, fd)
        # The thread inherits this mask, and so takes none of the job's signals.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals() - {DUMP})
        try:
            _thread.start_new_thread(self._serve, (fd,))
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def after_fork(self) -> None:
        """A worker gets a thread of its own. Other forks may need to have just one."""
        self.busy = _thread.allocate_lock()
        try:
            if sys._getframe(1).f_globals["__name__"].startswith("multiprocessing."):
                if (self._watcher or self._find_watcher()) and self._watcher["has_joined"]():
                    self._watched, self._watcher = [], {}  # It has only a copy of a rank's state.
                self.begin()
        except Exception:
            pass

    def _serve(self, fd: int) -> None:
        try:
            _write("/proc/thread-self/comm", f"{THREAD}{fd}".encode())
        except OSError:
            return
        while True:
            is_asked = bool(_signal.sigtimedwait({ASK}, _PERIOD))
            with self.busy:
                try:
                    self._look(is_asked)
                except Exception as error:
                    self._watched, self._watcher = [], {}
                    self._leave("answer", {"note": f"its collectives cannot be seen: {error!r}"})

    def _look(self, is_asked: bool) -> None:
        now, note = monotonic(), dict[str, object]()
        if self._watcher or self._find_watcher():
            frame = sys._current_frames().get(self._main)
            rank, progress, is_waiting = self._watcher["progress"](frame)
            is_news = rank != self._rank  # So the agent knows the rank, if it later cannot ask.
            if progress != self._progress:
                note = {"waited": now - self._moved_at} if self._told_at else {}
                self._progress, self._moved_at, self._told_at = progress, now, 0.0
            is_long = is_waiting and now >= self._moved_at + _LONG_WAIT
            if is_long and (not self._told_at or now > self._told_at + _REPEAT):
                is_news, self._told_at = True, now
            if is_asked or is_news or note:
                note |= self._watcher["describe"](frame, is_asked or is_long)
                note["idle"], self._rank = now - self._moved_at, rank
            if is_news or "waited" in note:
                self._leave("news", note | {"steps": {}})
        if is_asked:
            self._leave("answer", note)

    def _find_watcher(self) -> bool:
        if self._watched is None:
            self._watched = os.listdir(self._folder)
        for name in self._watched:
            module = sys.modules.get(name)
            if module and not getattr(module.__spec__, "_initializing", False):
                with open(f"{self._folder}/{name}", "rb") as file:
                    exec(compile(file.read(), file.name, "exec"), self._watcher)
                return True
        return False

    def _leave(self, kind: str, note: "dict[str, Any]") -> None:
        if kind == "answer":
            frames = sys._current_frames()
            main, _ = frames.pop(self._main, None), frames.pop(_thread.get_ident())
            note["threads"] = list(map(_stack, [main, *frames.values()][:_MOST_THREADS]))
        try:
            _write(f"{self._path}.draft", marshal.dumps(note, 4))
            os.rename(f"{self._path}.draft", f"{self._path}.{kind}")
        except (OSError, ValueError):
            pass


def _stack(frame: "Any") -> "list[tuple[str, int, str]]":
    frames = []
    while frame:
        frames.append((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return frames[:_MOST_FRAMES]


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
