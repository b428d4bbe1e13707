"""A copy of a folder, with a manifest that tells the copier's files from those that jobs wrote."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Union

Stamp = Union[list[int], str]
"""One version of a file: its size, time and mode, or for a link its target."""
Offer = Mapping[str, Stamp]
Read = Callable[[Sequence[str]], Iterable[Iterable[bytes]]]
"""Gives the contents of these files, in order."""

_DRAFT = ".gangrun-"
_CHUNK = 1 << 18


class Vanished(Exception):
    """A file of the source could not be read to its end."""


def stamp(path: str) -> Stamp | None:
    """None if nothing is there. A folder's is one that no file has."""
    try:
        info = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(info.st_mode):
        return os.readlink(path)
    size = info.st_size if stat.S_ISREG(info.st_mode) else -1
    return [size, info.st_mtime_ns, info.st_mode & 0o777]


def offer_of(root: str, names: Iterable[str]) -> dict[str, Stamp]:
    stamps = ((name, stamp(f"{root}/{name}")) for name in names)
    return {name: found for name, found in stamps if found and found[0] != -1}


def chunks_of(path: str) -> Iterator[bytes]:
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            while chunk := os.read(fd, _CHUNK):
                yield chunk
        finally:
            os.close(fd)
    except OSError as error:
        raise Vanished(f"{path}: {error.strerror}") from None


def reader_of(root: str) -> Read:
    return lambda names: (chunks_of(f"{root}/{name}") for name in names)


def folders_of(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        while (name := os.path.dirname(name)) and name not in found:
            found.add(name)
    return found


class Copy:
    """A folder that is kept like its source, but for the files that jobs have written or changed.

    The manifest lies beside it. For each name, it has the source's version, and then the versions
    that the copier has written, or is about to. Only those may be replaced or removed.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.entries: dict[str, list[Stamp | None]] = {}
        with contextlib.suppress(FileNotFoundError, ValueError), open(f"{folder}.json") as file:
            self.entries = {name: self._entry(name, e) for name, e in json.load(file).items() if e}

    def is_ours(self, name: str) -> bool:
        """Whether the file is as the copier wrote it, whatever its mode."""
        here = stamp(f"{self.folder}/{name}")
        return any(_same(here, own) for own in self.entries.get(name, ())[1:])

    def outputs(
        self, is_whole: Callable[[str], bool] = lambda _: False, below: str = ""
    ) -> Iterator[str]:
        """What jobs have written or changed. A folder that `is_whole` stands for its files."""
        with contextlib.suppress(FileNotFoundError), os.scandir(f"{self.folder}/{below}") as found:
            for entry in found:
                name = below + entry.name
                if entry.name == "__pycache__" or entry.name.startswith(_DRAFT):
                    continue
                if entry.is_dir(follow_symlinks=False) and not is_whole(name):
                    yield from self.outputs(is_whole, f"{name}/")
                elif not self.is_ours(name):
                    yield name

    def update(self, offer: Offer, read: Read, *, restores: bool = False) -> list[str]:
        """Take up the source's changes, and return the names that jobs have changed as well.

        A file that a job has removed comes back only if the source's has changed, or it `restores`.
        """
        os.makedirs(self.folder, 0o700, exist_ok=True)
        gone = self.entries.keys() - offer.keys()
        conflicts = [name for name in gone if not self._remove(name)]
        changed = {
            name: theirs
            for name, theirs in offer.items()
            if self.entries.get(name, [None])[0] != theirs
            or (restores and not os.path.lexists(f"{self.folder}/{name}"))
        }
        if self.entries and not (changed or gone):
            read([])
            return []
        return sorted(conflicts + self._write_all(changed, read, as_outputs=False))

    def add_outputs(self, offer: Offer, read: Read) -> list[str]:
        """Add what jobs wrote elsewhere, as if they had here. Returns the names that are taken.

        An older file that a job wrote here is set aside, in a folder beside the copy.
        """
        aside = f"{self.folder}.older/{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        for name in offer.keys() & set(self.outputs()):
            here, theirs = stamp(f"{self.folder}/{name}"), offer[name]
            if isinstance(here, list) and isinstance(theirs, list) and here[1] < theirs[1]:
                os.makedirs(os.path.dirname(f"{aside}/{name}"), 0o700, exist_ok=True)
                os.rename(f"{self.folder}/{name}", f"{aside}/{name}")
        return sorted(self._write_all(offer, read, as_outputs=True))

    def _write_all(self, offer: Offer, read: Read, *, as_outputs: bool) -> list[str]:
        if stray := next((n for n in offer if {"", ".", ".."} & {*n.split("/")}), None):
            raise ValueError(f"{stray!r} is not a path within the folder")
        due = [name for name, theirs in offer.items() if self._is_due(name, theirs)]
        for name in () if as_outputs else due:  # Should we be killed, it is no job's file.
            self.entries[name] = [None, *self.entries.get(name, ())[1:], offer[name]]
        self._save()
        contents = iter(read([name for name in due if not isinstance(offer[name], str)]))
        written, folders = set(), {""}
        try:
            for before, name in zip(["", *due], due):
                if before.rpartition("/")[0] != name.rpartition("/")[0]:
                    folders = {""}  # A job may have changed them since we looked.
                chunks = () if isinstance(theirs := offer[name], str) else next(contents)
                if own := self._write(name, theirs, chunks, folders):
                    written.add(name)
                    source = self.entries.get(name, [None])[0]
                    self.entries[name] = [source] if as_outputs else [theirs, own]
            kept = [name for name in offer if name not in written]
            return [name for name in kept if not self._agrees(name, offer[name], as_outputs)]
        finally:
            self._save()

    def _is_due(self, name: str, theirs: Stamp) -> bool:
        here = stamp(f"{self.folder}/{name}")
        return here is None or (here != theirs and self.is_ours(name))

    def _agrees(self, name: str, theirs: Stamp, as_output: bool) -> bool:
        """Whether a file that was left alone misses none of the source's contents."""
        here, entry = stamp(f"{self.folder}/{name}"), self.entries.get(name, [None])
        if as_output or not (_same(here, theirs) or _same(entry[0], theirs)):
            return _same(here, theirs)
        self.entries[name] = [
            theirs,
            *([here] if isinstance(theirs, str) and here == theirs else entry[1:]),
        ]
        return True

    def _write(
        self, name: str, theirs: Stamp, chunks: Iterable[bytes], folders: set[str]
    ) -> Stamp | None:
        """By a rename, since a job may be reading the old file. None if a job's is in the way."""
        path, draft = f"{self.folder}/{name}", f"{self.folder}/{_DRAFT}{os.urandom(4).hex()}"
        try:
            if isinstance(theirs, str):
                os.symlink(theirs, draft)
            else:
                _write_file(draft, theirs, chunks)
            own = stamp(draft)
            is_taken = os.path.lexists(path) and not self.is_ours(name)
            if not is_taken and self._make_folder(name.rpartition("/")[0], folders):
                os.replace(draft, path)
                draft = ""
                return own
            return None
        finally:
            if draft:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft)

    def _make_folder(self, name: str, made: set[str]) -> bool:
        """False if a part is a file, or a link, through which we would write outside the copy."""
        if name not in made and self._make_folder(name.rpartition("/")[0], made):
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{self.folder}/{name}")
            if stat.S_ISDIR(os.lstat(f"{self.folder}/{name}").st_mode):
                made.add(name)
        return name in made

    def _remove(self, name: str) -> bool:
        """Forget a file that the source no longer has. False if it stays, as a job's."""
        path, is_ours = f"{self.folder}/{name}", self.is_ours(name)
        was_link = isinstance(self.entries[name][0], str)
        is_inside = not any(os.path.islink(f"{self.folder}/{f}") for f in folders_of([name]))
        was_copied = bool(self.entries.pop(name)[1:])
        if is_ours and is_inside:
            os.unlink(path)
            with contextlib.suppress(OSError):
                for folder in sorted(folders_of([name]), reverse=True):
                    if os.listdir(inner := f"{self.folder}/{folder}") == ["__pycache__"]:
                        shutil.rmtree(f"{inner}/__pycache__")
                    os.rmdir(inner)
        return was_link or not (was_copied and os.path.lexists(path))

    def _entry(self, name: str, saved: list[Stamp | None]) -> list[Stamp | None]:
        """The snapshots of format 1 have only a size and a time, even for a link."""
        if not isinstance(saved[0], int):
            return saved
        here = stamp(f"{self.folder}/{name}")
        return [here, here] if isinstance(here, str) else [saved, saved]

    def _save(self) -> None:
        draft = f"{self.folder}.draft"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(json.dumps(self.entries))
        os.replace(draft, f"{self.folder}.json")


def _write_file(path: str, version: list[int], chunks: Iterable[bytes]) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        for chunk in chunks:
            while chunk:
                chunk = chunk[os.write(fd, chunk) :]
        os.chmod(fd, version[2] & 0o777)
    finally:
        os.close(fd)
    os.utime(path, ns=(version[1], version[1]))  # Any write by a job then shows.


def _same(one: Stamp | None, other: Stamp | None) -> bool:
    """Whether two versions have the same contents."""
    if isinstance(one, list) and isinstance(other, list):
        return one[:2] == other[:2]
    return one is not None and one == other
