"""Copying the working tree to a host: what git would not ignore, and only what has changed."""

import contextlib
import hashlib
import json
import os
import socket
import stat
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import paramiko
import pathspec

from gangrun import Refusal, RemoteShell
from gangrun_ssh import receiver
from gangrun_ssh.config import Unreachable
from gangrun_ssh.stream import ChannelStream

_CLOSE_TIMEOUT = 10.0
_Rules = Sequence[tuple[Path, pathspec.GitIgnoreSpec]]


class Tree:
    """The files of the working folder that are to be copied."""

    def __init__(self, root: str) -> None:
        self._root = Path(root)
        try:
            paths = [*_walk(self._root, _inherited_rules(self._root)), *_tracked(self._root)]
            self._files = {str(p.relative_to(root)): receiver.stamp(str(p)) for p in paths}
        except OSError as error:
            raise _unreadable(error) from None

    def __str__(self) -> str:
        size = sum(stamp[0] for stamp in self._files.values() if isinstance(stamp, list))
        return f"{len(self._files)} files ({size / 1e6:.1f} MB) of {self._root}"

    def copy_to(self, connection: paramiko.Transport, node: str) -> str:
        """Copy what has changed, and return the folder. Hosts that share a home each get one."""
        identity = f"{socket.gethostname()} {self._root} {node}"
        name = f"{self._root.name}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]}"
        program = ["-I", "-S", "-X", "utf8", "-c", Path(receiver.__file__).read_text(), name]
        stream = ChannelStream(connection, RemoteShell(), program)
        answers = _answers(stream)
        with contextlib.suppress(BrokenPipeError, StopIteration):
            stream.write(json.dumps(self._files).encode() + b"\n")
            for path in next(answers):
                self._send(path, stream)
            folder = str(next(answers))
            stream.close(_CLOSE_TIMEOUT)
            return folder
        reason = stream.close(_CLOSE_TIMEOUT).rpartition("\n")[2].removeprefix("gangrun: ")
        raise Unreachable(f"sync failed: {reason or 'the connection closed'}")

    def _send(self, path: str, stream: ChannelStream) -> None:
        if path not in self._files:
            raise Unreachable(f"sync failed: it asked for {path!r}, which was not offered")
        try:
            file = open(self._root / path, "rb")  # noqa: SIM115
        except OSError as error:
            raise _unreadable(error) from None
        with file:
            while chunk := file.read(1 << 18):
                stream.write(len(chunk).to_bytes(4, "big") + chunk)
        stream.write(bytes(4))


def _answers(stream: ChannelStream) -> Iterator[Any]:
    unread = b""
    while data := stream.read():
        *lines, unread = (unread + data).split(b"\n")
        for line in lines:
            _, marker, answer = line.partition(receiver.MARKER.encode())
            if marker:
                yield json.loads(answer)


def _walk(folder: Path, rules: _Rules) -> Iterator[Path]:
    rules = [*rules, *_rules_in(folder, ".gitignore")]
    for path in sorted(folder.iterdir()):
        mode = path.lstat().st_mode
        if path.name == ".git" or _is_ignored(path, "/" * stat.S_ISDIR(mode), rules):
            continue
        if stat.S_ISDIR(mode):
            yield from _walk(path, rules)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            yield path


def _tracked(root: Path) -> list[Path]:
    """The ignored files that git tracks all the same, since they were added by force."""
    command = [
        "git",
        "-C",
        str(root),
        "ls-files",
        "-z",
        "--cached",
        "--ignored",
        "--exclude-standard",
    ]
    with contextlib.suppress(OSError):
        names = subprocess.run(command, capture_output=True).stdout.split(b"\0")
        return [path for name in names if (path := root / os.fsdecode(name)).is_file()]
    return []


def _is_ignored(path: Path, suffix: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(f"{path.relative_to(base)}{suffix}") for base, spec in rules[::-1])
    return next((verdict.include for verdict in verdicts if verdict.include is not None), False)


def _inherited_rules(root: Path) -> _Rules:
    """The ignore rules of the repository, down to the folder above `root`."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    ignores = (rule for folder in above for rule in _rules_in(folder, ".gitignore"))
    return [*_rules_in(top, ".git/info/exclude"), *ignores]


def _rules_in(folder: Path, name: str) -> _Rules:
    if not (folder / name).is_file():
        return []
    spec = pathspec.GitIgnoreSpec([])
    for line in (folder / name).read_text("utf-8-sig", errors="replace").splitlines():
        with contextlib.suppress(ValueError):  # git, too, passes over what is no pattern.
            spec += pathspec.GitIgnoreSpec.from_lines([line])
    return [(folder, spec)]


def _unreadable(error: OSError) -> Refusal:
    return Refusal(f"ssh.sync: {error.filename}: {error.strerror}; add it to .gitignore")
