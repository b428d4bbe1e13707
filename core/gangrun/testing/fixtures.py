"""The pytest plugin. Every pytest in the environment loads it, so it imports next to nothing."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gangrun.testing.workers import Workers

_SIGNAL = getattr(signal, "SIGRTMIN", signal.SIGTERM)
_AGAIN = 2.0


@pytest.fixture
def gangrun_workers() -> Iterator[Callable[..., "Workers"]]:
    """Makes `Workers`. If they fail, the test does so at once, wherever it is waiting."""
    from gangrun.status import RunState
    from gangrun.testing.workers import Workers

    reports: list[str] = []
    told, over = threading.Event(), threading.Event()
    can_interrupt = threading.current_thread() is threading.main_thread()

    def fail(_: int, frame: FrameType | None) -> None:
        if any(f.f_code.co_name == "runtest" for f, _ in traceback.walk_stack(frame)):
            told.set()
            pytest.fail(reports[0], pytrace=False)

    def watch(workers: Workers) -> None:
        status = workers.run.wait()
        if workers.attended:
            return
        if status.state in (RunState.FAILED, RunState.REFUSED):
            reports.append(status.report)
        elif not over.wait(workers.timeout) and not workers.attended:
            reports.append(
                f"the workers have ended, and after {workers.timeout:g} s the test waits"
            )
        # An event loop may swallow the exception, so it is raised until the test gives in.
        while reports and can_interrupt and not over.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
            over.wait(_AGAIN)

    def start(*args: Any, **options: Any) -> Workers:
        workers = Workers(*args, **options)
        watcher = threading.Thread(target=watch, args=(workers,), daemon=True)
        stack.callback(watcher.join)
        stack.enter_context(workers)
        watcher.start()
        return workers

    with contextlib.ExitStack() as stack:
        if can_interrupt:
            stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, fail))
        yield start
        over.set()
    if reports and not told.is_set():
        pytest.fail(reports[0], pytrace=False)
