"""Writing a run directory."""

import contextlib
import enum
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gangrun.errors import Refusal
from gangrun.plan.secrets import Secrets
from gangrun.record import directory
from gangrun.record.directory import BATCH, EVENTS, FORMAT, LOGS, MANIFEST, MESSAGES
from gangrun.record.status import RunState, RunStatus
from gangrun.spec.model import RunSpec
from gangrun.spec.read import unread

_OPEN_LOGS = 128
_REMEDY = "choose another with --run-dir"
_FILES = (MANIFEST, EVENTS, MESSAGES, BATCH)


class Ledger:
    """Its files are for the owner alone, since jobs print secrets. A full disk costs a warning."""

    def __init__(self, path: str, manifest: dict[str, Any], *, made: bool = False) -> None:
        self.path, self.manifest, self._made = path, manifest, made
        self.id: str = manifest["id"]
        self.warn: Callable[[str], None] | None = None
        self._open: dict[str, int] = {}
        self._lock = threading.Lock()

    @classmethod
    def create(cls, spec: RunSpec) -> "Ledger":
        """Claim a directory for a new run, or raise `Refusal`."""
        run_id = directory.new_run_id(spec.name)
        path = directory.path_for(run_id, spec)
        made = not os.path.isdir(path)
        check_free(path)
        try:
            os.makedirs(path, 0o700, exist_ok=True)
            os.makedirs(os.path.join(path, LOGS), 0o700, exist_ok=True)
            os.close(os.open(os.path.join(path, MANIFEST), os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            raise Refusal(
                f"cannot write to {error.filename}: {error.strerror}; {_REMEDY}"
            ) from None
        _link_from_home(path, run_id)
        secrets = Secrets()
        secrets.learn(dict(os.environ))
        manifest = {"format": FORMAT, "id": run_id, "name": spec.name, "backend": spec.backend}
        manifest |= {"created": round(time.time(), 3), "spec": secrets.mask(unread(spec))}
        ledger = cls(path, manifest, made=made)
        ledger.describe(RunStatus(state=RunState.PENDING))
        return ledger

    def describe(self, status: RunStatus, **more: object) -> None:
        self.manifest |= status.as_data() | more
        draft = os.path.join(self.path, f"{MANIFEST}.{os.getpid()}")
        with self._forgiven():
            with open(draft, "w", opener=private) as file:
                file.write(_json(self.manifest))
            os.replace(draft, os.path.join(self.path, MANIFEST))

    def remember_batch(self, handle: str) -> None:
        """In a file of its own, since the supervisor may already be writing the manifest."""
        self._append(os.path.join(self.path, BATCH), handle.encode())

    def touch(self) -> bool:
        """A sign of life, for those who cannot reach the supervisor's socket.

        False if the directory had gone, and was made anew: without it, nobody could stop the run.
        """
        with contextlib.suppress(OSError):
            try:
                os.utime(os.path.join(self.path, MANIFEST))
            except FileNotFoundError:
                self.close()
                for folder in (self.path, os.path.join(self.path, LOGS)):
                    os.makedirs(folder, 0o700, exist_ok=True)
                _link_from_home(self.path, self.id)
                return False
        return True

    def note(self, event: str, fields: Mapping[str, Any]) -> None:
        line = _json({"time": round(time.time(), 3), "event": event, **fields})
        self._append(os.path.join(self.path, EVENTS), line.encode())

    def log(self, job: str, data: bytes) -> None:
        self._append(directory.log_path(self.path, job), data)

    def save_stack(self, job: str, text: str) -> None:
        path = directory.log_path(self.path, job).removesuffix("log") + "stack"
        self._append(path, f"{time.strftime('%F %T')}\n{text.strip()}\n\n".encode(errors="replace"))

    def close(self) -> None:
        with self._lock, self._forgiven():
            while self._open:
                os.close(self._open.popitem()[1])

    def discard(self) -> None:
        """A refused run leaves no trace, so that the corrected one can have its directory."""
        self.close()
        files = (os.path.join(self.path, name) for name in _FILES)
        for file in (*files, os.path.join(directory.home(), self.id)):
            with contextlib.suppress(OSError):
                os.unlink(file)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.join(self.path, LOGS))
            if self._made:
                os.rmdir(self.path)

    def _append(self, path: str, data: bytes) -> None:
        with self._lock, self._forgiven():
            fd = self._open.pop(path, None)
            if fd is None:
                if len(self._open) >= _OPEN_LOGS:
                    os.close(self._open.pop(next(iter(self._open))))
                fd = private(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            self._open[path] = fd
            while data:
                data = data[os.write(fd, data) :]

    @contextlib.contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            warn, self.warn = self.warn, None
            if warn:
                warn(f"cannot write to {self.path}: {error.strerror}; its logs will have gaps")


def check_free(path: str) -> None:
    """Refuse a directory that a new run could not have."""
    for name in _FILES:
        if os.path.lexists(os.path.join(path, name)):
            raise Refusal(f"{path} already holds a run's {name}; {_REMEDY}")
    nearest = next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        raise Refusal(f"cannot write to {path}: Permission denied; {_REMEDY}")


def _link_from_home(path: str, run_id: str) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(directory.home(), 0o700, exist_ok=True)
        os.symlink(path, os.path.join(directory.home(), run_id))


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _json(value: object) -> str:
    def name_of(member: enum.Enum) -> str:
        return member.name

    return json.dumps(value, default=name_of) + "\n"
