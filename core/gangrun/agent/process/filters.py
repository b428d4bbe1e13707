"""The filters among a job's processes, such as `tee`, which may still hold its last output."""

from __future__ import annotations

import contextlib
import os
import select

from .. import procs


def find(session: int) -> list[int]:
    """Our descendants whose standard input is a pipe, or in a fresh subshell is about to be.

    One that has left the job's `session` is a daemon.
    """
    piped = (pid for pid in procs.descendants(os.getpid()) if _input_pipes(pid))
    return [pid for pid in piped if procs.session(pid) == session]


def any_is_busy() -> bool:
    """Whether a descendant is running, or has bytes waiting in a pipe that it reads or writes."""
    return any(
        procs.state(pid) in ("R", "D")
        or any(map(_has_bytes, [*_input_pipes(pid), *_pipes(pid, ["1"])]))
        for pid in procs.descendants(os.getpid())
    )


def _input_pipes(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        fds = os.listdir(f"/proc/{pid}/fd") if procs.name(pid) == "bash" else []
        return _pipes(pid, [*fds, "0"], 0o400)
    return []


def _pipes(pid: int, fds: list[str], mode: int = 0o200) -> list[str]:
    """The links of those descriptors that are pipes, and are open with this permission."""
    found = []
    for link in (f"/proc/{pid}/fd/{fd}" for fd in fds):
        with contextlib.suppress(OSError):
            if os.readlink(link).startswith("pipe:") and os.lstat(link).st_mode & mode:
                found.append(link)
    return found


def _has_bytes(link: str) -> bool:
    with (
        contextlib.suppress(OSError),
        open(os.open(link, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe,
    ):
        (poller := select.poll()).register(pipe)
        return any(events & select.POLLIN for _, events in poller.poll(0))
    return False
