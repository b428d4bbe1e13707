"""Asking a job's processes what they do, through the bootstrap's thread in each. It harms none."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator

from . import procs, wire
from .inside import inspector
from .loop import Loop
from .site_folder import SiteFolder

_POLL, _TIMEOUT = 0.03, 4.0
_TRIES, _TICKS, _MOST_OF_THEM = 60, 15, 0.8
_MOST_PROCESSES = 256
_FRAME = r'(?m)^ +File "(.+)", line (\d+) in (.+)$'
Done = Callable[..., None]


class Inspection:
    """Answers `inspect` for all jobs of a node."""

    def __init__(self, loop: Loop, site: SiteFolder) -> None:
        self._loop, self._site = loop, site
        self._open: list[tuple[float, list[_Process], Done]] = []

    def ask(self, keeper: int, latest: dict[str, wire.Message], done: Done) -> None:
        """`latest` has each process's last news, which must do for one that cannot answer."""
        if not self._open:
            self._site.take_notes("answer")  # These came too late for an earlier question.
            self._loop.later(_POLL, self._collect)
        pids = procs.descendants(keeper)[:_MOST_PROCESSES] if keeper else []
        asked = [_Process(pid, latest) for pid in pids]
        self._open.append((self._loop.now(), asked, done))

    def _collect(self) -> None:
        answers = {name: note for _, name, _, note in self._site.take_notes("answer")}
        for question in list(self._open):
            asked_at, processes, done = question
            waited = self._loop.now() - asked_at
            if all([p.is_done(answers, waited) for p in processes]):  # noqa: C419
                self._open.remove(question)
                done(processes=[process.facts for process in processes])
        if self._open:
            self._loop.later(_POLL, self._collect)


class _Process:
    """One question to one process."""

    def __init__(self, pid: int, latest: dict[str, wire.Message]) -> None:
        self.facts: wire.Message = {"pid": pid, "name": procs.name(pid), "state": procs.state(pid)}
        self._pid, self._is_open, self._has_dumped = pid, False, False
        for self._thread, self._dump, self._name in _inspectors(pid):
            known = latest.get(self._name, {})
            self.facts |= {key: known[key] for key in known if key != "wait"} | {"is_silent": True}
            if self.facts["state"] not in "Tt":
                with contextlib.suppress(OSError):
                    os.truncate(self._dump, 0)
                self._lock = _Lock(pid, self._thread)
                self._is_open = procs.signal_thread(pid, self._thread, inspector.ASK)

    def is_done(self, answers: dict[str, wire.Message], waited: float) -> bool:
        if not self._is_open:
            return True
        if self._name in answers:
            self.facts |= answers[self._name] | {"is_silent": False}
            self._is_open = False
        elif self._has_dumped:
            with contextlib.suppress(OSError), open(self._dump, errors="replace") as file:
                self.facts["threads"] = _threads(file.read())
            self._is_open = not self.facts.get("threads") and waited < _TIMEOUT
        elif self._lock.is_held() and _is_empty(self._dump):  # It would have said that it runs.
            self._has_dumped = procs.signal_thread(self._pid, self._thread, inspector.DUMP)
            self._is_open = self._has_dumped
        else:
            self._is_open = waited < _TIMEOUT
        return not self._is_open


class _Lock:
    """Tells whether one thread sits on the GIL, so that all frames stand still.

    A dump of frames that move could crash the process, and on a busy node they may only be slow.
    """

    def __init__(self, pid: int, waiter: int) -> None:
        self._pid, self._waiter = pid, waiter
        self._first_try, self._ticks = self._tries(), dict[str, int]()

    def is_held(self) -> bool:
        """A thread that waits for the GIL wakes every 5 ms, and asks its holder for it."""
        if self._tries() < self._first_try + _TRIES:
            return False
        threads = self._threads()
        self._ticks = self._ticks or {name: ticks for name, (_, ticks) in threads.items()}
        spent = [ticks - self._ticks.get(name, 0) for name, (_, ticks) in threads.items()]
        if sum(spent) >= _TICKS:
            return max(spent) >= _MOST_OF_THEM * sum(spent)
        return self._tries() > self._first_try + 2 * _TRIES and all(
            state != "R" for state, _ in threads.values()
        )

    def _tries(self) -> int:
        path = f"/proc/{self._pid}/task/{self._waiter}/status"
        with contextlib.suppress(OSError, IndexError), open(path) as status:
            return int(status.read().partition("\nvoluntary_ctxt_switches:")[2].split()[0])
        return 0

    def _threads(self) -> dict[str, tuple[str, int]]:
        """The state and the processor time of each of the others."""
        found = {}
        with contextlib.suppress(OSError, IndexError):
            for name in set(os.listdir(f"/proc/{self._pid}/task")) - {str(self._waiter)}:
                with open(f"/proc/{self._pid}/task/{name}/stat", "rb") as stat:
                    fields = stat.read().rpartition(b")")[2].split()
                found[name] = fields[0].decode(), int(fields[11]) + int(fields[12])
        return found


def _is_empty(path: str) -> bool:
    with contextlib.suppress(OSError):
        return not os.path.getsize(path)
    return False


def _inspectors(pid: int) -> Iterator[tuple[int, str, str]]:
    """The thread, if the process has it, with its file for dumps and its name in notes."""
    with contextlib.suppress(OSError):
        for thread in map(int, os.listdir(f"/proc/{pid}/task")):
            if (name := procs.name(thread)).startswith(inspector.THREAD):
                dump = f"/proc/{pid}/fd/{name[len(inspector.THREAD) :]}"
                # The job may have closed that descriptor, and have a file of its own there.
                if found := re.search(r"/notes/.+\.(\w+)\.stack \(deleted\)$", os.readlink(dump)):
                    yield thread, dump, found[1]
                return


def _threads(dump: str) -> list[list[tuple[str, int, str]]]:
    """The fault handler lists the main thread last, and ours as the current one."""
    threads = re.split(r"(?m)^(?=(?:Current t|T)hread )", dump)
    others = (thread for thread in reversed(threads) if thread.startswith("Thread"))
    return [[(f, int(n), name) for f, n, name in re.findall(_FRAME, own)] for own in others]
