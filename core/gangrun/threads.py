"""Background threads: starting one, working side by side, and doing slow work in order."""

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from gangrun import log
from gangrun.errors import Refusal

_T = TypeVar("_T")
_Task = tuple[Callable[[], object], int]
_JOIN_TIMEOUT = 1.0
"""Even closing a file may block, on NFS."""


def start_thread(name: str, target: Callable[..., object], *args: object) -> threading.Thread:
    """Start a daemon thread. Raises `Refusal` if the system has none to give."""
    thread = threading.Thread(target=target, args=args, name=f"gangrun-{name}", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise Refusal("cannot start a thread; end some processes, or raise `ulimit -u`") from None
    return thread


def in_background(work: Callable[..., object], *args: object) -> threading.Thread | None:
    """Do the work on a new thread or, if none can be had, on this one."""
    with contextlib.suppress(Refusal):
        return start_thread("node", work, *args)
    work(*args)
    return None


def in_parallel(work: Callable[[_T], object], items: Iterable[_T]) -> None:
    """Do all the work even if some fails, then raise every refusal as one."""
    errors: dict[int, Exception] = {}

    def attempt(index: int, item: _T) -> None:
        try:
            work(item)
        except Exception as error:
            errors[index] = error

    threads = [in_background(attempt, *numbered) for numbered in enumerate(items)]
    for thread in filter(None, threads):
        thread.join()
    problems: list[str] = []
    for _, error in sorted(errors.items()):
        if not isinstance(error, Refusal):
            raise error
        problems += error.problems
    if problems:
        raise Refusal(*dict.fromkeys(problems))


class WorkQueue:
    """A thread that runs tasks in order, so that no caller waits for them.

    The thread starts at once, since none may be had later. Callers bound the queue by `backlog`.
    """

    def __init__(self, name: str, after_task: Callable[[], object] = lambda: None) -> None:
        self.backlog = 0
        """The total size of the tasks that are not yet done."""
        self.progressed_at = 0.0
        self._after_task = after_task
        self._tasks: collections.deque[_Task | None] = collections.deque()
        self._changed = threading.Condition()
        self._thread = start_thread(name, self._work)

    def put(self, task: Callable[[], object], size: int = 1) -> None:
        with self._changed:
            if not self.backlog:
                self.progressed_at = time.monotonic()
            self._tasks.append((task, size))
            self.backlog += size
            self._changed.notify_all()

    def wait(self, stall: float, give_up: Callable[[float], bool], backlog: int = 0) -> bool:
        """Wait until at most `backlog` is left, and say whether that happened.

        It gives up after `stall` seconds with no progress, or on `give_up(seconds waited)`.
        """
        began = time.monotonic()
        with self._changed:
            while self.backlog > backlog:
                if (now := time.monotonic()) - self.progressed_at > stall or give_up(now - began):
                    return False
                self._changed.wait(0.1)
        return True

    def drop_waiting(self) -> None:
        with self._changed:
            self.backlog -= sum(size for _, size in filter(None, self._tasks))
            self._tasks.clear()

    def close(self) -> None:
        """Let the thread end after the last task. A busy thread is not waited for."""
        with self._changed:
            self._tasks.append(None)
            self._changed.notify_all()
        if not self.backlog:
            self._thread.join(_JOIN_TIMEOUT)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self._tasks.__len__)
                if (item := self._tasks.popleft()) is None:
                    return
            try:
                item[0]()
            except Exception as error:  # The tasks behind it must still be done.
                log.debug("a task of %s failed: %r", self._thread.name, error)
            with self._changed:
                self.backlog -= item[1]
                self.progressed_at = time.monotonic()
                self._changed.notify_all()
            self._after_task()
