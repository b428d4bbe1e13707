"""Listing, measuring, signalling and reaping process trees, through /proc."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import resource
import signal
from collections.abc import Callable, Iterable

_prctl = ctypes.CDLL(None, use_errno=True).prctl
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36


def become_subreaper(name: str) -> None:
    """Adopt every orphan below this process, so that no descendant can get away."""
    if _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "this kernel cannot make a process a subreaper")
    rename(name)


def rename(name: str) -> None:
    _prctl(_PR_SET_NAME, os.fsencode(name), 0, 0, 0)


def raise_file_limit() -> tuple[int, int]:
    """Raise the limit of open files as far as allowed, and return what it was."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit[1], limit[1]))
    return limit


def open_descriptors() -> set[int]:
    return {int(fd) for fd in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{fd}")}


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def close_all_but(keep: Iterable[int]) -> None:
    table_size = int(_read("/proc/self/status").partition(b"FDSize:")[2].split(None, 1)[0])
    first = 0
    for fd in sorted({*keep, table_size}):
        if first < fd:
            os.closerange(first, fd)
        first = fd + 1


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether any child is left."""
    codes: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return codes, False
        if not pid:
            return codes, True
        codes[pid] = os.waitstatus_to_exitcode(status)


def descendants(root: int, but: Iterable[int] = ()) -> list[int]:
    """All processes below `root`, parents first. The trees of `but` are left out."""
    children = _listed_children if _KERNEL_LISTS_CHILDREN else _scanned_children()
    seen = {root, *but}
    tree = [root]
    for pid in tree:
        fresh = [child for child in children(pid) if child not in seen]
        seen.update(fresh)
        tree += fresh
    return tree[1:]


def filters() -> list[int]:
    """Our descendants whose standard input is a pipe."""
    found = []
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:"):
                found.append(pid)
    return found


def signal_descendants(*signums: int, but: Iterable[int] = ()) -> list[int]:
    """Signal our descendants, but never a stranger who has just been given the pid of one."""
    tree = descendants(os.getpid(), but)
    family = {os.getpid(), *tree}
    for pid in tree:
        with contextlib.suppress(OSError, IndexError):
            handle = os.open(f"/proc/{pid}", os.O_DIRECTORY)
            try:
                if _parent("stat", handle) in family:
                    for signum in signums:
                        _send(pid, handle, signum)
            finally:
                os.close(handle)
    return tree


def state(pid: int) -> str:
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0].decode()
    return ""


def usage(root: int) -> tuple[float, int]:
    """The processor seconds and the resident bytes of all descendants."""
    ticks = pages = 0
    for pid in descendants(root):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
            ticks, pages = ticks + sum(map(int, fields[11:15])), pages + int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE")


def caught_signals(pid: int) -> set[int]:
    with open(f"/proc/{pid}/status", "rb") as status:
        mask = int(status.read().rpartition(b"SigCgt:")[2].split()[0], 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def oom_kills() -> int:
    """How often the kernel's out-of-memory killer has struck, in any cgroup."""
    with contextlib.suppress(OSError, IndexError):
        return int(_read("/proc/vmstat").partition(b"\noom_kill ")[2].split(None, 1)[0])
    return 0


def _read(path: str) -> bytes:
    """Read a file without `open`, which touches many pages that a fresh fork must then copy."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(fd, 8192), b""))
    finally:
        os.close(fd)


def _send(pid: int, handle: int, signum: int) -> None:
    try:
        signal.pidfd_send_signal(handle, signum)
    except (AttributeError, OSError) as error:  # An old kernel, build of Python or seccomp filter.
        if getattr(error, "errno", None) != errno.ESRCH:
            os.kill(pid, signum)


def _parent(stat: str, folder: int | None = None) -> int:
    with open(os.open(stat, os.O_RDONLY, dir_fd=folder), "rb") as file:
        return int(file.read().rpartition(b")")[2].split()[1])


_KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def _listed_children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as file:
                found += map(int, file.read().split())
    return found


def _scanned_children() -> Callable[[int], list[int]]:
    table: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            table.setdefault(_parent(f"/proc/{name}/stat"), []).append(int(name))
    return lambda pid: table.get(pid, [])
