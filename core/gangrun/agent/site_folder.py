"""The folder from which jobs' Pythons import the bootstrap, and the one for its notes."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Mapping

from . import wire

_PREFIX = "inside/"
_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)
"""The rest of the header of bytecode that is used with no look at its source."""


class SiteFolder:
    """It is written for the first job that needs it. Each job has its own link to it."""

    def __init__(self, scratch: str, watchers: Mapping[str, str]) -> None:
        self._scratch, self._watchers = scratch, watchers
        self._notes, self._is_written = f"{scratch}/notes", False

    def add_to(self, env: dict[str, str], job: str) -> str:
        """Put the bootstrap on a job's path, and return its entry. A full disk gives none."""
        link = f"{self._scratch}/gangrun-site.{job.replace('/', '+')}"
        try:
            self._is_written = self._is_written or self._write()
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

    def _write(self) -> bool:
        site, tag = f"{self._scratch}/site", sys.implementation.cache_tag
        files = {f"watchers/{name}": text.encode() for name, text in self._watchers.items()}
        loader = sys.modules[__name__].__loader__
        for key, (source, bytecode) in vars(loader)["modules"].items():
            if key.startswith(_PREFIX):
                name = key[len(_PREFIX) :]
                folder = "" if name == "sitecustomize" else "_gangrun/"
                files[f"{folder}{name}.py"] = source
                # A Python of another version finds the wrong number at its start, and ignores it.
                files[f"{folder}__pycache__/{name}.{tag}.pyc"] = (
                    bytecode[:4] + _UNCHECKED + bytecode[4:]
                )
        for folder in ("../notes", "watchers", "__pycache__", "_gangrun/__pycache__"):
            os.makedirs(os.path.normpath(f"{site}/{folder}"), exist_ok=True)
        for path, data in (files | {"_gangrun/__init__.py": b""}).items():
            with open(f"{site}/{path}", "wb") as file:
                file.write(data)
        return True
