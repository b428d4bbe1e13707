"""The host's side of `sync`. It is sent as text, and needs only the standard library."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import stat
import sys

MARKER = "gangrun-sync:"


def stamp(path: str) -> list[int] | str:
    """What tells one version of a file from another; for a link, its target."""
    info = os.lstat(path)
    if stat.S_ISLNK(info.st_mode):
        return os.readlink(path)
    return [info.st_size, info.st_mtime_ns, stat.S_IMODE(info.st_mode)]


def receive(name: str) -> None:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(cache, "gangrun", "sync", name)
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chdir(folder)
    offered = json.loads(sys.stdin.buffer.readline())
    with open(f"{folder}.json", "a+") as record:
        with contextlib.suppress(OSError):  # Some shared file systems have no locks.
            fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        copied = {}
        with contextlib.suppress(ValueError):
            copied = json.load(record)
        for path in copied.keys() - offered.keys():  # What jobs wrote here is not ours to remove.
            with contextlib.suppress(OSError):
                os.unlink(path)
                os.removedirs(os.path.dirname(path))
        stale = [path for path in offered if copied.get(path) != [offered[path], _here(path)]]
        _answer([path for path in stale if not isinstance(offered[path], str)])
        for path in stale:
            _write(path, offered[path])
        record.truncate(0)
        json.dump({path: [theirs, _here(path)] for path, theirs in offered.items()}, record)
    _answer(folder)


def _here(path: str) -> list[int] | str | None:
    return stamp(path) if os.path.lexists(path) else None


def _write(path: str, theirs: list[int] | str) -> None:
    """By a rename, since another run may be reading the old file."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    draft = os.path.join(os.path.dirname(path), f".gangrun-{os.urandom(4).hex()}")
    if isinstance(theirs, str):
        os.symlink(theirs, draft)
    else:
        with open(draft, "wb") as file:
            while (header := sys.stdin.buffer.read(4)) != bytes(4):
                if not header:
                    os.unlink(draft)
                    sys.exit("the launcher hung up")
                file.write(sys.stdin.buffer.read(int.from_bytes(header, "big")))
        os.chmod(draft, theirs[2])
    try:
        os.replace(draft, path)
    except IsADirectoryError:
        os.unlink(draft)
        sys.exit(f"{os.path.abspath(path)} is a folder that jobs wrote to; move it away")


def _answer(value: object) -> None:
    print(MARKER + json.dumps(value), flush=True)


if __name__ == "__main__":
    receive(sys.argv[1])
