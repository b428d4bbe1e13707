"""Getting and releasing an allocation with salloc, for a run in the foreground."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence

from gangrun import Refusal
from gangrun_slurm import commands, environment, guard
from gangrun_slurm.commands import JobId

_GRANTED = "gangrun-granted"
# salloc sets a working cluster if the job is elsewhere, which a federation may decide unasked.
_HOLD = (
    f'echo "{_GRANTED} $SLURM_JOB_ID $SLURM_JOB_NODELIST $SLURM_CLUSTER_NAME'
    ' ${SLURM_WORKING_CLUSTER:+elsewhere}"; exec cat'
)
_CLOSE_TIMEOUT = 30.0


def require(program: str) -> None:
    if not shutil.which(program):
        raise Refusal(f"there is no {program} here; run on a login node, or load Slurm's module")


class Salloc:
    """One salloc, run under `guard.py` so that it is released however the launcher ends."""

    def __init__(self, flags: Sequence[str], grace: float) -> None:
        require("salloc")
        commands.LOGGER.debug("running salloc %s", shlex.join(flags))
        launcher, self._alive = os.pipe()
        steps, self.held_by_steps = os.pipe()
        program = [sys.executable, "-I", "-S", guard.__file__, str(launcher), str(steps)]
        self._guard = subprocess.Popen(
            [
                *program,
                str(grace + _CLOSE_TIMEOUT),
                "salloc",
                "--no-bell",
                *flags,
                "sh",
                "-c",
                _HOLD,
            ],
            env=environment.for_commands(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=(launcher, steps),
            start_new_session=True,
        )
        os.close(launcher)
        os.close(steps)
        self._listening = threading.Lock()

    def wait(self, on_queued: Callable[[str], None], *, names_cluster: bool) -> tuple[JobId, str]:
        """The job's id and its node list. Raises a `Refusal` whose problems are salloc's lines."""
        assert self._guard.stdout
        said = []
        with self._listening:
            for line in () if self._guard.stdout.closed else self._guard.stdout:
                commands.LOGGER.debug("salloc says %r", line)
                if line.startswith(_GRANTED):
                    _, number, nodes, *where = line.split()
                    cluster = where[:1] if names_cluster or where[1:] else []
                    return JobId(number, *cluster), nodes
                if queued := re.search(r"(?:Pending|Granted) job allocation (\d+)", line):
                    on_queued(queued[1])
                elif "queued and waiting" not in line:
                    said.append(line.strip())
        raise Refusal(*said)

    def close(self) -> None:
        os.close(self.held_by_steps)
        with contextlib.suppress(OSError):  # A fork of ours may hold the pipes open.
            os.write(self._alive, b".")
        os.close(self._alive)
        with contextlib.suppress(subprocess.TimeoutExpired):  # It keeps trying without us.
            self._guard.wait(_CLOSE_TIMEOUT)
            assert self._guard.stdout
            with self._listening:
                self._guard.stdout.close()
