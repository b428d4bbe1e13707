"""What the agent finds out about its node, and the folders that it keeps there."""

from __future__ import annotations

import contextlib
import functools
import os
import resource
import stat
import sys
from collections.abc import Iterable, Mapping

from . import network, wire

_NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "fuse.", "wekafs")
_ONE_LOG, _ALL_LOGS = 256 << 10, 8 << 20


_LIMITS, _CAP_SYS_RESOURCE = ("memlock", "nofile", "nproc"), 24


def inherited_environment() -> dict[str, str]:
    """The environment as it was given: Python adds LC_CTYPE to its own copy."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
            return {name: value for name, _, value in entries if name}
    except OSError:
        return dict(os.environ)


def describe(env: Mapping[str, str]) -> wire.Message:
    folder = os.stat(".")
    return {
        "disk": "" if _is_remote(".") else f"{_machine()[:36]} {folder.st_dev} {folder.st_ino}",
        "machine": _machine(),
        "hostname": os.uname().nodename,
        "addresses": network.addresses(),
        "default_interfaces": network.default_interfaces(),
        "cpus": sorted(os.sched_getaffinity(0)),
        "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "python": sys.executable,
        "env": env,
        "limits": _limits(),
        "user": [os.getuid(), os.getgid(), *os.getgroups()],
    }


def look_for(order: wire.Message, env: Mapping[str, str], is_astray: bool) -> wire.Message:
    """Which of the order's `files` are missing, and the checksums of its `scripts`.

    An agent `is_astray` if it lacks the launcher's folder. What it finds by a relative path is then
    only a namesake.
    """

    def counts(file: str) -> bool:
        return not is_astray or file[0] in "/~"

    missing = [f for f in order["files"] if not _exists(f, env) or ("/" in f and not counts(f))]
    found = {"folder": os.getcwd(), "is_astray": is_astray, "missing": missing, "checksums": {}}
    if scripts := list(filter(counts, order["scripts"])):
        from . import sources

        found["checksums"] = sources.checksums(scripts)
    return found


def read_logs(pattern: str) -> dict[str, str]:
    """The ends of these files, by name, as far as one message holds them. Small ones go first."""
    import glob

    logs, room = {}, _ALL_LOGS
    for path in sorted(filter(os.path.isfile, glob.glob(pattern)), key=os.path.getsize):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - (size := min(_ONE_LOG, room)), 0))
            if end := file.read(size):
                logs[path], room = end.decode(errors="replace"), room - len(end)
    return logs


def enter_snapshot(folder: str, env: dict[str, str]) -> None:
    if not os.path.isdir(folder):
        remedy = "put the run directory on shared storage, or have the backend sync the code"
        raise OSError(f"it cannot see the snapshot in {folder}; {remedy}")
    os.chdir(folder)
    env["PWD"] = folder


def import_from_copy(source: str, import_path: list[str], env: dict[str, str]) -> None:
    """Have jobs import from this folder what they would from the `source` that it is a copy of."""

    def moved(path: str) -> str:
        there = os.path.normpath(os.getcwd() + path[len(source) :])
        return there if f"{path}/".startswith(f"{source}/") and os.path.isdir(there) else path

    own = env["PYTHONPATH"].split(":") if env.get("PYTHONPATH") else []
    if paths := [*map(moved, own), *(moved(path) for path in import_path if moved(path) != path)]:
        env["PYTHONPATH"] = ":".join(dict.fromkeys(paths))


def make_folders(env: Mapping[str, str]) -> tuple[str, str]:
    """Make this user's cache folder on a local disk, and a fresh scratch folder within it."""
    bases = [base for base in (env.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm") if base]
    for base in sorted(bases, key=_is_remote):
        cache = os.path.join(os.path.abspath(base), f"gangrun-{os.geteuid()}")
        with contextlib.suppress(OSError):
            with contextlib.suppress(FileExistsError):
                os.mkdir(cache, 0o700)
            info = os.lstat(cache)
            # Whoever can write to a compile cache can run code in our jobs.
            if stat.S_ISDIR(info.st_mode) and info.st_uid == os.geteuid():
                os.chmod(cache, 0o700)
                scratch = os.path.join(cache, f"run-{os.urandom(6).hex()}")
                os.mkdir(scratch)
                return cache, scratch
    raise OSError(f"cannot make a private folder in any of {', '.join(bases)}; set TMPDIR")


def make_named_folders(scratch: str, values: Iterable[str | None]) -> None:
    for value in values:
        if value and value.startswith(f"{scratch}/") and value.endswith("/"):
            with contextlib.suppress(OSError):  # The job will say what it lacks.
                os.makedirs(value)


def remove(folder: str) -> None:
    """Importing `shutil` for this would add 4 ms to every run, and to every host's share of it."""
    with contextlib.suppress(OSError):
        for top, folders, files, fd in os.fwalk(folder, topdown=False):
            for name in (*files, *folders):
                is_folder = name in folders and not os.path.islink(f"{top}/{name}")
                with contextlib.suppress(OSError):
                    (os.rmdir if is_folder else os.unlink)(name, dir_fd=fd)
        os.rmdir(folder)


def _limits() -> dict[str, int]:
    with open("/proc/self/status", "rb") as status:
        capabilities = int(status.read().partition(b"CapBnd:")[2].split()[0], 16)
    kinds = {name: getattr(resource, f"RLIMIT_{name.upper()}") for name in _LIMITS}
    hard = {name: resource.getrlimit(kind)[1] for name, kind in kinds.items()}
    return hard | ({"memlock": -1} if capabilities >> _CAP_SYS_RESOURCE & 1 else {})


def _machine() -> str:
    """A name that is the same for two agents that share a kernel and a network."""
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()} {os.readlink('/proc/self/ns/net')}"
    return os.uname().nodename


def _exists(file: str, env: Mapping[str, str]) -> bool:
    if "/" in file:
        return os.path.exists(os.path.expanduser(file))
    return any(os.path.isfile(os.path.join(folder, file)) for folder in os.get_exec_path(env))


def _is_remote(folder: str) -> bool:
    path, mounts = os.path.realpath(folder) + "/", _mounts()
    kind = mounts.get(max(filter(path.startswith, mounts), key=len, default=""), "")
    return kind.startswith(_NETWORK_FILE_SYSTEMS)


@functools.cache
def _mounts() -> dict[str, str]:
    """The kind of file system under each mount point. A node may have thousands."""
    with contextlib.suppress(OSError), open("/proc/mounts", errors="replace") as table:
        return {point.rstrip("/") + "/": kind for _, point, kind, *_ in map(str.split, table)}
    return {}
