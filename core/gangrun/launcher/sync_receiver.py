"""The host's side of `CodeSync`. It is sent as text, and needs only the standard library.

It holds one copy of a folder's code for as long as it runs, or an agent works there, so that no
other run changes that.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import os
import shutil
import stat
import sys
from collections.abc import Container
from pathlib import Path
from typing import Any

MARKER = "gangrun-sync:"


def stamp(path: str) -> list[int] | str:
    """What tells one version of a file from another; for a link, its target."""
    info = os.lstat(path)
    if stat.S_ISLNK(info.st_mode):
        return os.readlink(path)
    return [info.st_size, info.st_mtime_ns, stat.S_IMODE(info.st_mode)]


def receive(name: str, run_id: str) -> None:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    first = os.path.join(cache, "gangrun", "sync", name)
    os.makedirs(first, 0o700, exist_ok=True)
    copies = (f"{first}.{n}" if n else first for n in itertools.count())
    in_use = _copy_of(run_id, Path(first).parent)
    folder = in_use or next(filter(_claim, copies))
    Path(f"{folder}.run").write_text(run_id)
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chdir(folder)
    while line := sys.stdin.buffer.readline():
        offer = json.loads(line)
        if in_use and not offer["renews"]:
            _answer([])
        else:
            _update(folder, offer["files"], _other_copies(first, folder))
        _answer(folder)


def _other_copies(first: str, own: str) -> dict[str, dict[str, Any]]:
    """The records of the copies that other runs have made of the same folder."""
    records = (file for file in Path(first).parent.iterdir() if file.suffix == ".json")
    copies = (str(file.with_suffix("")) for file in records)
    return {copy: _record(copy) for copy in copies if copy.startswith(first) and copy != own}


def _copy_of(run_id: str, root: Path) -> str | None:
    """The copy that this run's agent works in, if it has outlived an earlier connection."""
    own = (str(file.with_suffix("")) for file in root.glob("*.run") if file.read_text() == run_id)
    return next(filter(_has_agent, own), None)


def _has_agent(folder: str) -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            is_agent = Path(f"/proc/{pid}/comm").read_bytes() == b"gangrun-agent\n"
            if is_agent and os.path.samefile(f"/proc/{pid}/cwd", folder):
                return True
    return False


def _claim(folder: str) -> bool:
    if _has_agent(folder):
        return False
    try:
        fcntl.flock(
            os.open(f"{folder}.lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except OSError as error:  # Some shared file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True


def _update(folder: str, offered: dict[str, Any], others: dict[str, dict[str, Any]]) -> None:
    copied = _record(folder)
    _save(folder, dict.fromkeys(offered) | copied)  # Or other runs would take these for output.
    for path in copied.keys() - offered.keys():  # What jobs wrote here is not ours to remove.
        with contextlib.suppress(OSError):
            os.unlink(path)
            os.removedirs(os.path.dirname(path))
    stale = [path for path in offered if copied.get(path) != [offered[path], _here(path)]]
    missing = [path for path in stale if not _take_from(others, path, offered[path])]
    _answer([path for path in missing if not isinstance(offered[path], str)])
    for path in missing:
        _write(path, offered[path])
    _save(folder, {path: [theirs, _here(path)] for path, theirs in offered.items()})
    for other, record in others.items():
        folders = {str(parent) for path in record for parent in Path(path).parents}
        _link_output(other, Path(), record, folders)


def _record(folder: str) -> dict[str, Any]:
    """For each file that was copied there: its stamp at the launcher, and its own."""
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(Path(f"{folder}.json").read_text()))
    return {}


def _save(folder: str, record: dict[str, Any]) -> None:
    Path(f"{folder}.draft").write_text(json.dumps(record))
    os.replace(f"{folder}.draft", f"{folder}.json")


def _take_from(others: dict[str, dict[str, Any]], path: str, theirs: list[int] | str) -> bool:
    """Copy a file from another run's copy, if that has the right version."""
    for other, record in () if isinstance(theirs, str) else others.items():
        with contextlib.suppress(OSError):
            if record.get(path) == [theirs, _here(f"{other}/{path}")]:
                shutil.copy(f"{other}/{path}", draft := _draft_for(path))
                is_unchanged = record[path][1] == _here(f"{other}/{path}")
                os.replace(draft, path)
                return bool(is_unchanged)
    return False


def _link_output(other: str, below: Path, files: Container[str], folders: Container[str]) -> None:
    """Show here what jobs have written into another copy, such as their checkpoints."""
    with contextlib.suppress(OSError):
        for entry in os.scandir(other / below):
            path = below / entry.name
            is_output = str(path) not in files and not entry.name.startswith(".gangrun-")
            if not is_output or entry.is_symlink() or entry.name == "__pycache__":
                continue
            if path.is_dir() and not path.is_symlink():
                _link_output(other, path, files, folders)
            elif str(path) not in folders and not os.path.lexists(path):
                path.symlink_to(entry.path)


def _here(path: str) -> list[int] | str | None:
    return stamp(path) if os.path.lexists(path) else None


def _draft_for(path: str) -> str:
    """A new name beside the path. Files are replaced by a rename, since jobs may be reading."""
    for parent in reversed(Path(path).parents):
        if parent.is_symlink() and Path.cwd().parent in parent.resolve().parents:
            parent.unlink()  # It led to another copy.
        parent.mkdir(exist_ok=True)
    return os.path.join(os.path.dirname(path), f".gangrun-{os.urandom(4).hex()}")


def _write(path: str, theirs: list[int] | str) -> None:
    draft = _draft_for(path)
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
    receive(*sys.argv[1:])
