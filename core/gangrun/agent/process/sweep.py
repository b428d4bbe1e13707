"""Ending the processes of a run whose agent and keepers are gone."""

from __future__ import annotations

import signal
import time

from .. import procs

_POLL, _KILL_TIMEOUT = 0.05, 5.0


def thaw(mark: int) -> None:
    """Continue an agent that was stopped, so that it can end its jobs in order."""
    for pid in filter(procs.is_gangrun, _marked(mark)):
        procs.signal_if(pid, lambda pid: procs.mark_of(pid) == mark, signal.SIGCONT)


def end(mark: int, grace: float, timeout: float) -> dict[str, list[str]]:
    """End every process that has the mark. Returns those that were `found`, and those `left`.

    An agent or a keeper that still lives is given `timeout` seconds to end its jobs in order.
    """
    deadline = time.monotonic() + timeout
    while any(map(procs.is_gangrun, _marked(mark))) and time.monotonic() < deadline:
        time.sleep(_POLL)
    found = _described(_marked(mark))
    _signal(mark, signal.SIGTERM, signal.SIGCONT)
    kill_at = time.monotonic() + grace
    while _marked(mark) and time.monotonic() < kill_at + _KILL_TIMEOUT:
        if time.monotonic() >= kill_at:
            _signal(mark, signal.SIGKILL)
        time.sleep(_POLL)
    return {"found": found, "left": _described(_marked(mark))}


def _marked(mark: int) -> list[int]:
    return procs.by_mark().get(mark, [])


def _described(pids: list[int]) -> list[str]:
    return [f"{pid} ({procs.name(pid)})" for pid in pids]


def _signal(mark: int, *signums: int) -> None:
    for pid in _marked(mark):
        procs.signal_if(pid, lambda pid: procs.mark_of(pid) == mark, *signums)
