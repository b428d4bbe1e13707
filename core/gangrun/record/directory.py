"""The run directory: `run.json`, `events.jsonl` and `logs/`."""

import contextlib
import enum
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gangrun.errors import Refusal

FORMAT = 1
_OPEN_LOGS = 128


def new_run_id(name: str) -> str:
    """Unique, and safe in a path and in a store's key."""
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:48] or "run"
    return f"{slug}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def home() -> str:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.environ.get("GANGRUN_HOME") or os.path.join(state, "gangrun")


def path_for(run_id: str, chosen: str | None) -> str:
    return os.path.abspath(os.path.expanduser(chosen or os.path.join(home(), run_id)))


def log_path(directory: str, job: str) -> str:
    return os.path.join(directory, "logs", f"{job.replace('/', '.')}.log")


class RunDirectory:
    """Its files are for the owner alone, since jobs print secrets. A full disk costs a warning."""

    def __init__(self, path: str, warn: Callable[[str], None]) -> None:
        self.path, self._warn = path, warn
        self._manifest = os.path.join(path, "run.json")
        self._events = os.path.join(path, "events.jsonl")
        self._made = not os.path.isdir(path)
        self._open: dict[str, int] = {}
        self._lock = threading.Lock()
        self._warned = False
        remedy = "choose another with --run-dir"
        for file in filter(os.path.lexists, (self._manifest, self._events)):
            raise Refusal(f"{path} already holds a run's {os.path.basename(file)}; {remedy}")
        try:
            os.makedirs(path, 0o700, exist_ok=True)
            os.makedirs(os.path.join(path, "logs"), 0o700, exist_ok=True)
            os.close(os.open(self._manifest, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise Refusal(f"cannot write to {error.filename}: {error.strerror}; {remedy}") from None

    def describe(self, manifest: Mapping[str, Any]) -> None:
        draft = f"{self._manifest}.new"
        with self._forgiven():
            with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_json({"format": FORMAT, **manifest}))
            os.replace(draft, self._manifest)

    def note(self, event: str, fields: Mapping[str, Any]) -> None:
        line = _json({"time": round(time.time(), 3), "event": event, **fields})
        self._append(self._events, line.encode())

    def log(self, job: str, data: bytes) -> None:
        self._append(log_path(self.path, job), data)

    def close(self) -> None:
        with self._lock, self._forgiven():
            while self._open:
                os.close(self._open.popitem()[1])

    def discard(self) -> None:
        """A refused run leaves no trace, so that the corrected one can have its directory."""
        self.close()
        for file in (self._manifest, self._events):
            with contextlib.suppress(OSError):
                os.unlink(file)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.join(self.path, "logs"))
            if self._made:
                os.rmdir(self.path)

    def _append(self, path: str, data: bytes) -> None:
        with self._lock, self._forgiven():
            fd = self._open.pop(path, None)
            if fd is None:
                if len(self._open) >= _OPEN_LOGS:
                    os.close(self._open.pop(next(iter(self._open))))
                fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            self._open[path] = fd
            while data:
                data = data[os.write(fd, data) :]

    @contextlib.contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                self._warn(
                    f"cannot write to {self.path}: {error.strerror}; its logs will have gaps"
                )


def _json(value: object) -> str:
    def name_of(member: enum.Enum) -> str:
        return member.name

    return json.dumps(value, default=name_of) + "\n"
