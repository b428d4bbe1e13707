"""A process beside the supervisor, which clears the run's nodes if the supervisor is killed.

A node cannot tell that from a broken link, and would wait for a new one.
"""

import contextlib
import json
import subprocess
import sys
from collections.abc import Mapping

from gangrun.plan.blueprint import Blueprint
from gangrun.record.writer import RunWriter
from gangrun.spec.read import to_document

# It is only a shell, so that it costs the start nothing. Its input ends when we do.
_WAIT = """trap '' HUP INT TERM USR1 USR2
while read -r line; do last=$line; [ "$last" ] || exit; done
printf %s "$last" | "$@" """
_CLEAR = "import sys; del sys.path[0]; from gangrun.operate.leftovers import main; main()"


class Guardian:
    """It starts with the first node that needs it."""

    def __init__(self, blueprint: Blueprint, writer: RunWriter) -> None:
        self._blueprint, self._writer = blueprint, writer
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, leftovers: Mapping[str, object]) -> None:
        """It gets what `run.json` has for this, but at once, and with no secret masked."""
        spec = {"backend_options": to_document(self._blueprint.portable_spec.backend_options)}
        known = {key: self._writer.manifest[key] for key in ("id", "folder", "backend")}
        with contextlib.suppress(OSError):  # The nodes still end their jobs, only later.
            self._process = self._process or subprocess.Popen(
                ["sh", "-c", _WAIT, "gangrun-guardian", sys.executable, "-c", _CLEAR],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert self._process.stdin
            line = json.dumps(known | {"spec": spec, "leftovers": leftovers}, default=str)
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def dismiss(self) -> None:
        if self._process:
            self._process.communicate(b"\n")
