"""The folder from which jobs' Pythons import the bootstrap, and the one for its notes."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Mapping

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .boot import Bundle

_PREFIX = "inside/"
_IN_EVERY_JOB = ("sitecustomize", "bootstrap", "inspector", "path_entry", "watcher")
"""The other modules serve standbys."""
_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)
"""The rest of the header of bytecode that is used with no look at its source."""


class SiteFolder:
    """Each file is written for the first job that needs it. Each job has its own link to it."""

    def __init__(self, scratch: str, watchers: Mapping[str, str]) -> None:
        self._scratch, self._watchers = scratch, watchers
        self._notes, self._written = f"{scratch}/notes", set[str]()

    def add_to(self, env: dict[str, str], job: str, *, is_warm: bool) -> str:
        """Put the bootstrap on a job's path, and return its entry. A full disk gives none."""
        link = f"{self._scratch}/gangrun-site.{job.replace('/', '+')}"
        try:
            self._write(is_warm)
            with contextlib.suppress(FileExistsError):
                os.symlink("site", link)
        except OSError:
            return ""
        # A container's runtime passes variables on under a prefix.
        for name in {"PYTHONPATH", *(name for name in env if name.endswith("ENV_PYTHONPATH"))}:
            env[name] = f"{link}:{env[name]}" if env.get(name) else link
        return link

    def take_notes(self, *kinds: str) -> list[tuple[str, str, str, wire.Message]]:
        """The notes that were left, each with its job, its process's name and its kind."""
        found = []
        with contextlib.suppress(OSError):
            for file in os.listdir(self._notes):
                if file.endswith(kinds):
                    with contextlib.suppress(OSError, ValueError, EOFError):
                        job, process, kind = file.replace("+", "/").rsplit(".", 2)
                        os.rename(f"{self._notes}/{file}", taken := f"{self._notes}/taken")
                        with open(taken, "rb") as note:
                            found.append((job, process, kind, marshal.load(note)))
        return found

    def _write(self, is_warm: bool) -> None:
        bundle: Bundle = sys.modules[__name__].__loader__  # type: ignore[assignment]
        tag = sys.implementation.cache_tag
        own = (key[len(_PREFIX) :] for key in bundle.modules if key.startswith(_PREFIX))
        due, files = set(own if is_warm else _IN_EVERY_JOB) - self._written, {}
        if not self._written:
            for folder in (
                "notes",
                "site/watchers",
                "site/__pycache__",
                "site/_gangrun/__pycache__",
            ):
                os.makedirs(f"{self._scratch}/{folder}", exist_ok=True)
            files = {f"watchers/{name}": text.encode() for name, text in self._watchers.items()}
            files["_gangrun/__init__.py"] = b""
        for name in due:
            source, bytecode = bundle.source(_PREFIX + name), bundle.bytecode(_PREFIX + name)
            folder = "" if name == "sitecustomize" else "_gangrun/"
            files[f"{folder}{name}.py"] = source
            # A Python of another version finds the wrong number at its start, and ignores it.
            files[f"{folder}__pycache__/{name}.{tag}.pyc"] = (
                bytecode[:4] + _UNCHECKED + bytecode[4:]
            )
        for path, data in files.items():
            with open(f"{self._scratch}/site/{path}", "wb") as file:
                file.write(data)
        self._written |= due
