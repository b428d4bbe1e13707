"""Finding out in the background which code and which programs a run uses."""

from collections.abc import Callable
from typing import Any

import attrs

from gangrun.engine import Role
from gangrun.jobs import Job
from gangrun.protocols import Launcher
from gangrun.record import origin
from gangrun.record.writer import RunWriter
from gangrun.threads import WorkQueue

_ANSWER_TIMEOUT, _CLOSE_TIMEOUT = 300.0, 1.0


class Versions:
    """Adds `git` and `roles` to `run.json`, so that no job waits for them."""

    def __init__(self, writer: RunWriter, launcher: Launcher, note: Callable[..., None]) -> None:
        self._capture, self._note = launcher.capture, note
        self._roles: dict[str, dict[str, Any]] = {}
        self._queue = WorkQueue("versions")
        self._manifest = writer.manifest

    def ask_git(self) -> None:
        self._queue.put(lambda: self._note(git=origin.git_state(self._manifest["folder"])))

    def inspect(self, role: Role, job: Job) -> None:
        argv = (*job.argv, "-c", origin.ASK_VERSIONS, *filter(None, [role.engine.package]))
        wait = self._capture(attrs.evolve(job, argv=argv), _ANSWER_TIMEOUT) if job.argv else list

        def record() -> None:
            versions = origin.versions_in(wait())
            self._roles[role.name] = {"engine": role.engine_name, **versions}
            self._note(roles=dict(self._roles))

        self._queue.put(record)

    def close(self, is_hurried: Callable[[], bool]) -> None:
        """A brief run waits a moment for the answers."""
        self._queue.wait(_CLOSE_TIMEOUT, lambda waited: waited > _CLOSE_TIMEOUT or is_hurried())
        self._queue.close()
