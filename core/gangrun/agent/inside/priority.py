"""Keeping a standby out of the running job's way, with nothing that it could not undo."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator

_SCORE, _AUTOGROUP = "/proc/self/oom_score_adj", "/proc/self/autogroup"


class Priority:
    """From the outset, the process is the kernel's first victim if memory runs out."""

    def __init__(self) -> None:
        with open(_SCORE) as file:
            self.score = file.read()
        _write(_SCORE, "1000")

    def restore_score(self) -> None:
        _write(_SCORE, self.score)

    @contextlib.contextmanager
    def idle(self, is_wanted: bool) -> Iterator[None]:
        """It takes a privilege to get back from SCHED_IDLE, so SCHED_BATCH may have to do."""
        if not is_wanted:
            yield
            return
        usual = os.sched_getscheduler(0)
        _set_policy(os.SCHED_IDLE if _can_leave_idle(usual) else os.SCHED_BATCH)
        _write(_AUTOGROUP, "19")  # Where Linux shares the cores by session, this is what counts.
        yield
        _write(_AUTOGROUP, "0")
        _set_policy(usual)


def _can_leave_idle(usual: int) -> bool:
    outcome = []

    def attempt() -> None:
        with contextlib.suppress(OSError):
            for policy in (os.SCHED_IDLE, usual):
                os.sched_setscheduler(0, policy, os.sched_param(0))
            outcome.append(True)

    (thread := threading.Thread(target=attempt, name="gangrun")).start()
    thread.join()
    return bool(outcome)


def _set_policy(policy: int) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):
            os.sched_setscheduler(int(thread), policy, os.sched_param(0))


def _write(path: str, text: str) -> None:
    with contextlib.suppress(OSError):
        while True:
            with contextlib.suppress(BlockingIOError), open(path, "w") as file:
                file.write(text)
                file.flush()
                return
            time.sleep(0.1)  # Linux takes ten changes of an autogroup in a second.
