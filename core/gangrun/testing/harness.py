"""Runs `launch` as a user would, in a folder that its jobs share, and watches what happens."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
import psutil

from gangrun.record.directory import STATE

_T = TypeVar("_T")
TIMEOUT = 120.0


@attrs.frozen
class Site:
    """How to launch on one backend. Its nodes must see pytest's temporary folder."""

    options: Sequence[str] = ()
    """Such as `["--backend", "ssh", "--hosts", "a,b"]`."""
    prefix: Sequence[str] = attrs.field(default=(), kw_only=True)
    """A command that executes `launch` in place, with no fork."""
    env: Mapping[str, str] = attrs.field(factory=dict, kw_only=True)
    holds_nodes: Callable[[], object] = attrs.field(default=lambda: False, kw_only=True)
    """Asks the scheduler whether a run still has nodes."""
    joins: str = attrs.field(default="+1", kw_only=True)
    """What to give `launch join`, for a run that has one node."""


def eventually(condition: Callable[[], _T], timeout: float = TIMEOUT) -> _T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout:g} s"
        time.sleep(0.02)
    return result


@attrs.frozen
class Launch:
    """One `launch` command that a test has started, with its output and its run directory."""

    process: subprocess.Popen[bytes]
    directory: Path

    @property
    def stdout(self) -> str:
        return self.directory.with_suffix(".out").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self.directory.with_suffix(".err").read_text(errors="replace")

    @property
    def record(self) -> Any:
        return json.loads((self.directory / "run.json").read_text())

    def log(self, job: str) -> bytes:
        return (self.directory / "logs" / f"{job.replace('/', '.')}.log").read_bytes()

    def send(self, signum: int) -> None:
        """To its process group, as a terminal does."""
        os.killpg(self.process.pid, signum)

    def await_end(self) -> Any:
        """The record of a detached run, once that has ended."""
        eventually(lambda: self.record["state"] not in ("PENDING", "RUNNING", "STOPPING"))
        return self.record

    def ends_with(self, code: int, timeout: float = TIMEOUT) -> "Launch":
        assert self.process.wait(timeout) == code, self.stdout[-3000:] + self.stderr
        return self


class Harness:
    """Starts `launch` commands in one folder, and exchanges marks with their jobs through files."""

    def __init__(self, site: Site, folder: Path) -> None:
        self.site, self.folder = site, folder
        self._launches: list[Launch] = []
        shutil.copy(Path(__file__).with_name("job_helpers.py"), folder)

    @staticmethod
    def python(code: str) -> list[object]:
        """A command that runs `code`, with all of `job_helpers` at hand."""
        return ["python", "-c", {"text": f"from job_helpers import *\n{textwrap.dedent(code)}"}]

    def run(self, roles: Mapping[str, object], *options: str, **keys: Any) -> Launch:
        """Start a run with these roles, options and top-level keys."""
        file = self.folder / f"run{len(self._launches)}.json"
        file.write_text(json.dumps({"roles": roles, **keys}, ensure_ascii=False))
        return self.launch(*options, file.name)

    def launch(self, *words: str, env: Mapping[str, str] | None = None, **popen: Any) -> Launch:
        directory = self.folder / f"run{len(self._launches)}"
        options = [*self.site.options, "--run-dir", str(directory), *words]
        return self._start(directory, options, env or {}, popen)

    def resume(self, earlier: Launch, *words: str) -> Launch:
        """Start `launch resume`. Its output is added to that of the earlier command."""
        return self._start(earlier.directory, ["resume", str(earlier.directory), *words], {}, {})

    def _start(
        self, directory: Path, words: list[str], env: Mapping[str, str], popen: dict[str, Any]
    ) -> Launch:
        with (
            directory.with_suffix(".out").open("ab") as out,
            directory.with_suffix(".err").open("ab") as err,
        ):
            usual: dict[str, Any] = {
                "cwd": self.folder,
                "stdin": subprocess.DEVNULL,
                "stdout": out,
                "stderr": err,
            }
            argv = [*self.site.prefix, sys.executable, "-m", "gangrun", *words]
            env, popen = {**self._env(), **env}, {**usual, **popen}
            # Under nohup, `launch` would inherit that SIGHUP is ignored.
            if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
                argv = ["/usr/bin/env", "--default-signal=HUP", *argv]
            process = subprocess.Popen(argv, env=env, start_new_session=True, **popen)
        self._launches.append(Launch(process, directory))
        return self._launches[-1]

    def command(self, *words: object, code: int | None = 0) -> str:
        """A subcommand's output, such as that of `status`."""
        argv = [*self.site.prefix, sys.executable, "-m", "gangrun", *map(str, words)]
        env = self._env()
        done = subprocess.run(argv, env=env, cwd=self.folder, capture_output=True, text=True)
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done.stdout + done.stderr

    def _env(self) -> dict[str, str]:
        return {**os.environ, "GANGRUN_HOME": str(self.folder / "home"), **self.site.env}

    def mark(self, name: str, value: object = None) -> None:
        draft = self.folder / f"{name}.draft"
        draft.write_text(json.dumps(value))
        draft.replace(self.folder / f"{name}.mark")

    def marked(self, name: str) -> bool:
        return (self.folder / f"{name}.mark").exists()

    def await_mark(self, name: str) -> Any:
        """The value of a mark, once a job has set it."""

        def is_set() -> bool:
            codes = [launch.process.poll() for launch in self._launches]
            detached = not codes or "--detach" in str(self._launches[-1].process.args)
            hopeless = not detached and None not in codes and -signal.SIGKILL not in codes
            assert self.marked(name) or not hopeless, self._launches[-1].stderr
            return self.marked(name)

        eventually(is_set)
        return json.loads((self.folder / f"{name}.mark").read_text())

    def alive(self) -> list[str]:
        """The processes that called `be_alive`, and have not ended."""
        return sorted(path.stem for path in self.folder.glob("*.alive") if _is_locked(path))

    def survivors(self) -> list[list[str]]:
        """The command of each process on this machine that works in our folder, gangrun's too.

        Unlike `alive`, this needs no help from the processes, but it sees no other machine.
        """
        found = (process.info for process in psutil.process_iter(["pid", "cwd", "cmdline"]))
        here = str(self.folder.resolve())
        return [p["cmdline"] for p in found if p["cwd"] == here and p["pid"] != os.getpid()]

    def close(self) -> None:
        for launch in self._launches:
            launch.process.kill()
            launch.process.wait()
            outlives = "--detach" in str(launch.process.args) or (launch.directory / STATE).exists()
            if outlives and launch.directory.exists():
                self.command("stop", "--kill", launch.directory)


def _is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False
