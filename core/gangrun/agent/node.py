"""What the agent finds out about its node, and the folders that it keeps there."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Mapping

from . import network, wire

_NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "fuse.", "wekafs")


def inherited_environment() -> dict[str, str]:
    """The environment as it was given: Python adds LC_CTYPE to its own copy."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
            return {name: value for name, _, value in entries if name}
    except OSError:
        return dict(os.environ)


def describe(env: Mapping[str, str], files: Iterable[str]) -> wire.Message:
    return {
        "machine": _machine(),
        "hostname": os.uname().nodename,
        "folder": os.getcwd(),
        "addresses": network.addresses(),
        "default_interfaces": network.default_interfaces(),
        "cpus": sorted(os.sched_getaffinity(0)),
        "memory": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        "python": sys.executable,
        "env": env,
        "missing": missing(files, env),
    }


def missing(files: Iterable[str], env: Mapping[str, str]) -> list[str]:
    return [file for file in files if not _exists(file, env)]


def enter_snapshot(folder: str, env: dict[str, str]) -> None:
    if not os.path.isdir(folder):
        remedy = "put the run directory on shared storage, or have the backend sync the code"
        raise OSError(f"it cannot see the snapshot in {folder}; {remedy}")
    os.chdir(folder)
    env["PWD"] = folder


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


def remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil  # Slow to import, and the folder is nearly always empty.

        shutil.rmtree(folder, ignore_errors=True)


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
    path, kind = os.path.realpath(folder) + "/", ""
    with contextlib.suppress(OSError), open("/proc/mounts", errors="replace") as table:
        mounts = {point.rstrip("/") + "/": kind for _, point, kind, *_ in map(str.split, table)}
        kind = mounts.get(max(filter(path.startswith, mounts), key=len, default=""), "")
    return kind.startswith(_NETWORK_FILE_SYSTEMS)
