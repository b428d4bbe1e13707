"""Writing a run directory. Every call here may wait for the disk."""

import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from gangrun.errors import Refusal
from gangrun.plan.secrets import Secrets, literal_masks
from gangrun.record import attempts, directory, metrics, origin, process, saved_state
from gangrun.record.directory import ATTEMPTS, BATCH, EVENTS, FORMAT, LOGS, MANIFEST, MESSAGES
from gangrun.record.files import Files, private
from gangrun.spec.changes import RunFile
from gangrun.spec.model import RunSpec
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus

_REMEDY = "choose another with --run-dir"
_FILES = (MANIFEST, EVENTS, MESSAGES, BATCH)
_DRAFT, _RESERVE = f"{MANIFEST}.draft", f"{MANIFEST}.final"
_CODE_LIST = f"{directory.CODE}.json"
_ROOM_FOR_REPORT = 16 << 10


class RunWriter:
    """Writes a run's directory. If the disk fills up, it warns once and the run goes on.

    The last `run.json` is written into space that was set aside, so that the outcome is kept.
    """

    def __init__(self, path: str, manifest: dict[str, Any], spec: RunSpec | None = None) -> None:
        self.path, self.manifest = path, manifest
        self.id: str = manifest["id"]
        self.warn: Callable[[str], None] | None = None
        self.files, self.copies = Files(self._on_error), Files(self._on_error, 0o777)
        self.secrets = Secrets()
        self.secrets.learn([dict(os.environ), to_document(spec)])
        self.supervisor_number: int = manifest.get("resumes", 0)
        """How many supervisors the run has had before this one."""
        self.was_superseded = False
        self._is_resumable = False
        self.notes: list[str] = []
        """What the user should know about the snapshot."""
        self._made_folder = False
        self._warned_of: set[str] = set()
        self._written: RunStatus | None = None

    @classmethod
    def create(
        cls, spec: RunSpec, file: RunFile | None = None, earlier: Mapping[str, Any] | None = None
    ) -> "RunWriter":
        """Claim a directory for a new run, or raise `Refusal`.

        `earlier` describes a run that this one repeats, and whose files it goes on from.
        """
        run_id = directory.new_run_id(spec.name)
        path = directory.path_for(run_id, spec)
        manifest = {"format": FORMAT, "id": run_id, "name": spec.name, "backend": spec.backend}
        writer = cls(path, manifest, spec)
        writer._made_folder = not os.path.isdir(path)
        check_free(path, [directory.CODE, _CODE_LIST] * spec.snapshot)
        try:
            writer._make_folders()
            os.close(private(os.path.join(path, MANIFEST), os.O_CREAT | os.O_EXCL))
        except OSError as error:
            raise _cannot_write(path, error) from None
        masked = writer.secrets.mask({"argv": sys.argv, "spec": (keys := to_document(spec))})
        if literal := literal_masks(keys, masked["spec"]):
            masked["not_secret"] = literal
        try:
            writer.begin(
                created=round(time.time(), 3),
                **masked,
                **(earlier["goes_on_from"] if earlier else {}),
                **origin.at_start(file.path if file else None),
            )
            if spec.snapshot:
                writer._keep_code(earlier)
        except (Refusal, KeyboardInterrupt):
            writer.discard()
            raise
        return writer

    @property
    def next_attempt(self) -> int:
        """A run that was requeued goes on from the attempts that it had reached."""
        reached = (job["attempt"] + 1 for job in self.manifest["jobs"])
        return int(max(reached, default=self.manifest.get("first_attempt", 0)))

    @property
    def is_superseded(self) -> bool:
        """A newer supervisor has claimed the run, so this one must write nothing more."""
        newer = directory.claim_path(self.path, self.supervisor_number + 1)
        self.was_superseded = self.was_superseded or os.access(newer, os.F_OK)
        return self.was_superseded

    @property
    def is_superseded_if_resumable(self) -> bool:
        """As `is_superseded`, but it looks at the disk only if the run's jobs can be adopted."""
        return self.is_superseded if self._is_resumable else self.was_superseded

    @property
    def code_folder(self) -> str:
        return os.path.join(self.path, directory.CODE)

    def renew_code(self) -> list[str]:
        """Take or renew the snapshot, and return what the user should know. Raises `Refusal`."""
        from gangrun.code import snapshot

        folder, file = self.manifest["folder"], Path(self.manifest["run_file"] or "")
        text = file.read_text(errors="replace") if file.is_file() else ""
        secret = [os.path.relpath(file, folder)] if self.secrets.hide(text) != text else []
        return snapshot.renew(folder, self.code_folder, secret)

    def _keep_code(self, earlier: Mapping[str, Any] | None) -> None:
        from gangrun.code import snapshot

        if earlier and earlier["has_snapshot"]:
            snapshot.take_over(
                os.path.join(earlier["directory"], directory.CODE),
                self.manifest["folder"],
                self.code_folder,
            )
            self.begin(git=earlier["git"])
        else:
            self.notes += self.renew_code()
            self.begin(git=origin.git_state(self.manifest["folder"]))

    def begin(self, **fields: object) -> None:
        """Record the run as pending, with these further fields. Raises `Refusal`."""
        self.manifest |= fields
        try:
            self._write_manifest(RunStatus(state=RunState.PENDING))
        except OSError as error:
            raise _cannot_write(self.path, error) from None

    def note(self, **fields: object) -> None:
        """Have the next `refresh` record these fields."""
        self.manifest |= fields
        self._written = None

    def allow_adoption(self, seconds: float) -> None:
        """Record for how long the run's jobs wait for a new supervisor."""
        self._is_resumable = True
        self.note(reconnect=seconds)

    def note_process(self) -> None:
        """Have the next `refresh` record how to recognise this process."""
        self.manifest["supervisor"] |= process.identity()
        self._written = None

    def refresh(self, status: RunStatus, complete: Callable[[RunStatus], RunStatus]) -> None:
        """Record the status if it has changed or grown old, with what `complete` adds.

        The file's age tells those who cannot reach us that we are alive.
        """
        self.files.close_removed()
        if self.is_superseded:
            return
        try:
            try:
                os.utime(os.path.join(self.path, MANIFEST))
            except FileNotFoundError:  # Without its directory, nobody could stop the run.
                self.files.close()
                self._make_folders()
                self._written = None
            if (
                status != self._written
                or time.time() > self.manifest["written"] + directory.REWRITE
            ):
                self._write_manifest(complete(status))
        except OSError as error:
            self._on_error(self.path, error)

    def finish(self, status: RunStatus, **fields: object) -> None:
        """Record the outcome, or as much of it as fits into the space that was set aside."""
        if self.is_superseded:
            return
        saved_state.remove(self.path)
        cause = status.cause and attrs.evolve(status.cause, lines=(), doubt=None)
        brief = attrs.evolve(
            status,
            jobs=(),
            report=status.report[: _ROOM_FOR_REPORT // 8],
            cause=cause,
            failures=(),
            costs=(),
        )
        for version in (status, brief):
            try:
                self._replace_manifest(_RESERVE, version.as_data() | fields)
                return
            except OSError as error:
                self._on_error(self.path, error)

    def append(self, name: str, text: str) -> None:
        """Add to one of the run directory's own files."""
        if not self.is_superseded:
            self.files.append(f"{self.path}/{name}", text.encode(errors="backslashreplace"))

    def sample(self, line: str) -> None:
        """Add to `metrics.jsonl`, and thin that if it has grown too large."""
        self.append(directory.METRICS, line)
        with contextlib.suppress(OSError):
            if os.path.getsize(path := f"{self.path}/{directory.METRICS}") > metrics.LIMIT:
                metrics.thin(path)
                self.files.close_removed()

    def log(self, job: str, data: bytes) -> None:
        if not self.is_superseded_if_resumable:
            self.files.append(directory.log_path(self.path, job), data)

    def begin_log(self, job: str, attempt: int) -> None:
        """Create a job's log, or note where in it a later attempt begins."""
        self.log(job, b"")
        with contextlib.suppress(OSError):
            if attempt:
                path = directory.log_path(self.path, job)
                place = attempts.place(path, os.path.getsize(path))
                self.append(ATTEMPTS, json.dumps({"job": job, "attempt": attempt, **place}) + "\n")

    def save_stack(self, job: str, text: str) -> None:
        entry = f"{time.strftime('%F %T')}\n{text.strip()}\n\n".encode(errors="replace")
        self.files.append(directory.log_path(self.path, job).removesuffix("log") + "stack", entry)

    def discard(self) -> None:
        """Remove what a refused run has written, so that the corrected one can have its place."""
        self.files.close()
        if self.supervisor_number:  # It has run before.
            return
        names = [*_FILES, _DRAFT, _RESERVE, directory.STATE, directory.METRICS]
        if self.manifest.get("spec", {}).get("snapshot"):
            shutil.rmtree(self.code_folder, ignore_errors=True)
            names.append(_CODE_LIST)
        files = (os.path.join(self.path, name) for name in names)
        for file in (*files, os.path.join(directory.home(), self.id)):
            with contextlib.suppress(OSError):
                os.unlink(file)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.join(self.path, LOGS))
            if self._made_folder:
                os.rmdir(self.path)

    def warn_once(self, kind: str, text: str) -> None:
        if self.warn and kind not in self._warned_of:
            self._warned_of.add(kind)
            self.warn(text)

    def _make_folders(self) -> None:
        for folder in (self.path, os.path.join(self.path, LOGS)):
            os.makedirs(folder, 0o700, exist_ok=True)
        with contextlib.suppress(OSError):
            os.makedirs(directory.home(), 0o700, exist_ok=True)
            os.symlink(self.path, os.path.join(directory.home(), self.id))

    def _write_manifest(self, status: RunStatus) -> None:
        self.manifest["written"] = round(time.time(), 3)
        size = self._replace_manifest(_DRAFT, status.as_data())
        self._written = status
        with open(os.path.join(self.path, _RESERVE), "ab", opener=private) as reserve:
            # Random bytes, since a file system that compresses would set no space aside for zeros.
            reserve.write(os.urandom(max(size + size // 4 + _ROOM_FOR_REPORT - reserve.tell(), 0)))

    def _replace_manifest(self, draft: str, fields: Mapping[str, object]) -> int:
        """Write over the draft in place, which needs no new block if it is large enough."""
        self.manifest |= fields
        draft = os.path.join(self.path, draft)
        with open(private(draft, os.O_WRONLY | os.O_CREAT), "w") as file:
            size = file.truncate(file.write(json.dumps(self.manifest, default=repr) + "\n"))
        os.replace(draft, os.path.join(self.path, MANIFEST))
        return size

    def _on_error(self, path: str, error: OSError) -> None:
        self.warn_once(
            "write", f"cannot write to {path}: {error.strerror}; the logs will have gaps"
        )


def event_line(name: str, fields: Mapping[str, object]) -> str:
    """The line of `events.jsonl` for something that happens now."""
    return json.dumps({"time": round(time.time(), 3), "event": name, **fields}) + "\n"


def check_free(path: str, more: Sequence[str] = ()) -> None:
    """Refuse a directory that a new run could not have."""
    for name in (*_FILES, *more):
        if os.path.lexists(os.path.join(path, name)):
            raise Refusal(f"{path} already holds a run's {name}; {_REMEDY}")
    nearest = next(folder for folder in (Path(path), *Path(path).parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        raise Refusal(f"cannot write to {path}: Permission denied; {_REMEDY}")


def _cannot_write(path: str, error: OSError) -> Refusal:
    return Refusal(f"cannot write to {path}: {error.strerror}; {_REMEDY}")
