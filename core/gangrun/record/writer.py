"""Writing a run directory."""

import contextlib
import enum
import json
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gangrun.errors import Refusal
from gangrun.plan.secrets import Secrets
from gangrun.record import directory
from gangrun.record.directory import BATCH, EVENTS, FORMAT, LOGS, MANIFEST, MESSAGES
from gangrun.record.files import Files, private
from gangrun.spec.model import RunSpec
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus

_REMEDY = "choose another with --run-dir"
_FILES = (MANIFEST, EVENTS, MESSAGES, BATCH)


class RunWriter:
    """A full disk costs one warning."""

    def __init__(self, path: str, manifest: dict[str, Any], *, made: bool = False) -> None:
        self.path, self.manifest, self._made = path, manifest, made
        self.id: str = manifest["id"]
        self.warn: Callable[[str], None] | None = None
        self.files = Files(self._complain)

    @classmethod
    def create(cls, spec: RunSpec) -> "RunWriter":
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
        manifest |= {"created": round(time.time(), 3), "spec": secrets.mask(to_document(spec))}
        writer = cls(path, manifest, made=made)
        writer.describe(RunStatus(state=RunState.PENDING))
        return writer

    def describe(self, status: RunStatus, **more: object) -> None:
        self.manifest |= status.as_data() | more
        draft = os.path.join(self.path, f"{MANIFEST}.{os.getpid()}")
        try:
            with open(draft, "w", opener=private) as file:
                file.write(_json(self.manifest))
            os.replace(draft, os.path.join(self.path, MANIFEST))
        except OSError as error:
            self._complain(self.path, error)

    def remember_batch(self, handle: str) -> None:
        """In a file of its own, since the supervisor may already be writing the manifest."""
        self.files.append(os.path.join(self.path, BATCH), handle.encode())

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

    def note(self, event: str, fields: Mapping[str, Any]) -> str:
        """Returns the line."""
        line = _json({"time": round(time.time(), 3), "event": event, **fields})
        self.files.append(os.path.join(self.path, EVENTS), line.encode())
        return line

    def begin_log(self, job: str, log_file: str | None) -> None:
        self.log(job, b"")
        if log_file:
            copy = directory.copy_path(log_file, job)
            with contextlib.suppress(OSError):  # The write will say why.
                os.makedirs(os.path.dirname(copy), exist_ok=True)
            self.files.append(copy, b"")

    def log(self, job: str, data: bytes) -> None:
        self.files.append(directory.log_path(self.path, job), data)

    def save_stack(self, job: str, text: str) -> None:
        path = directory.log_path(self.path, job).removesuffix("log") + "stack"
        self.files.append(
            path, f"{time.strftime('%F %T')}\n{text.strip()}\n\n".encode(errors="replace")
        )

    def close(self) -> None:
        self.files.close()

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

    def _complain(self, path: str, error: OSError) -> None:
        warn, self.warn = self.warn, None
        if warn:
            warn(f"cannot write to {path}: {error.strerror}; the logs will have gaps")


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


def _json(value: object) -> str:
    def name_of(other: object) -> str:
        return other.name if isinstance(other, enum.Enum) else repr(other)

    return json.dumps(value, default=name_of) + "\n"
