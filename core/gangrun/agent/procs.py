"""Listing, measuring, signalling and reaping process trees, through /proc."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import resource
import signal
from collections.abc import Callable, Iterable

_libc = ctypes.CDLL(None, use_errno=True)
_prctl = _libc.prctl
_TGKILL = {"x86_64": 234, "aarch64": 131, "ppc64le": 250}  # glibc names it only from 2.30 on.
_PR_SET_PDEATHSIG, _PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 1, 15, 36
_RLIMIT_LOCKS = 10
_NAMES = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM TSTP TTIN TTOU XCPU VTALRM PROF IO PWR"
_SENT_TO_ALL = [signal.Signals[f"SIG{name}"] for name in _NAMES.split()]
_SENT_TO_ALL += range(signal.SIGRTMIN, signal.SIGRTMAX + 1)  # type: ignore[arg-type]
_DEFAULT_HANDLERS = (signal.SIG_DFL, signal.default_int_handler)
_caught: set[int] = set()


def become_subreaper(name: str) -> None:
    """Adopt every orphan below this process, so that no descendant can get away."""
    if _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "this kernel cannot make a process a subreaper")
    rename(name)


def survive_signals() -> None:
    """Let no signal end this process that a scheduler or a shell may send to all.

    Handlers are used, since a program that we execute would inherit an ignored signal.
    """
    for signum in _SENT_TO_ALL:
        if signal.getsignal(signum) in _DEFAULT_HANDLERS:
            catch(signum)


def catch(signum: int) -> None:
    """Give a signal a handler that does nothing, unless it has ours already, as in a keeper."""
    if signum not in _caught:
        _caught.add(signum)
        signal.signal(signum, lambda *_: None)


def mark(number: int) -> None:
    """Put a number on this process that all its descendants inherit, and anyone can read.

    It is the limit on file locks, which Linux has not enforced since 2.4. Unlike a variable or a
    descriptor, it survives a daemon's clean-up and a change of the process's title.
    """
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(_RLIMIT_LOCKS, (number, resource.getrlimit(_RLIMIT_LOCKS)[1]))


def by_mark() -> dict[int, list[int]]:
    """The living processes that have a mark."""
    found: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if number := mark_of(pid):
            found.setdefault(number, []).append(pid)
    return found


def mark_of(pid: int) -> int | None:
    with contextlib.suppress(OSError, IndexError, ValueError):
        limit = int(_read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split()[0])
        return limit if state(pid) not in ("Z", "") else None
    return None


def name(pid: int) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(_read(f"/proc/{pid}/comm")).strip()
    return ""


def is_gangrun(pid: int) -> bool:
    return name(pid) in ("gangrun-agent", "gangrun-keeper")


def rename(name: str) -> None:
    _prctl(_PR_SET_NAME, os.fsencode(name), 0, 0, 0)


def raise_limit(kind: int) -> tuple[int, int]:
    """Raise a soft limit as far as allowed, and return what it was."""
    limit = resource.getrlimit(kind)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(kind, (limit[1], limit[1]))
    return limit


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def descriptor_table_size() -> int:
    return int(_read("/proc/self/status").partition(b"FDSize:")[2].split(None, 1)[0])


def close_all_but(keep: Iterable[int], table_size: int = 0) -> None:
    first = 0
    for fd in sorted({*keep, table_size or descriptor_table_size()}):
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


def catchers(pid: int, signum: int) -> list[int]:
    """The topmost processes of a tree that catch a signal. Their forks share their handlers."""
    found: list[int] = []
    below: set[int] = set()
    for member in [pid, *descendants(pid)]:
        with contextlib.suppress(OSError, IndexError):
            if member not in below and _has_handler(member, signum):
                found.append(member)
                below.update(descendants(member))
    return found


def _has_handler(pid: int, signum: int) -> bool:
    caught = caught_signals(pid)
    # With a trap on EXIT, bash catches every fatal signal, and still dies of it.
    traps_exit = signal.SIGSEGV in caught and os.readlink(f"/proc/{pid}/exe").endswith("/bash")
    return signum in caught and not traps_exit


def signal_if(pid: int, is_ours: Callable[[int], bool], *signums: int) -> None:
    """Signal a process, but never a stranger who has just been given its pid."""
    with contextlib.suppress(OSError, IndexError):
        handle = os.open(f"/proc/{pid}", os.O_DIRECTORY)
        try:
            for signum in signums if is_ours(pid) else ():
                _send(pid, handle, signum)
        finally:
            os.close(handle)


def signal_thread(pid: int, thread: int, signum: int) -> bool:
    """Signal one thread, so that no other has a system call cut short."""
    number = _TGKILL.get(os.uname().machine)
    return bool(number) and not _libc.syscall(number, pid, thread, int(signum))


def signal_descendants(*signums: int, but: Iterable[int] = (), of: int = 0) -> list[int]:
    """Signal our descendants, or those `of` another process, and return them."""
    tree = descendants(of or os.getpid(), but)
    family = {os.getpid(), of, *tree}
    for pid in tree:
        signal_if(pid, lambda pid: _parent(pid) in family, *signums)
    return tree


def state(pid: int) -> str:
    with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0].decode()
    return ""


def session(pid: int) -> int:
    with contextlib.suppress(OSError):
        return os.getsid(pid)
    return 0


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


def _parent(pid: int) -> int:
    return int(_read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])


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
            table.setdefault(_parent(int(name)), []).append(int(name))
    return lambda pid: table.get(pid, [])
