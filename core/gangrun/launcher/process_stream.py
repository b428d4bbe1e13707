"""A `Stream` to a child process, for transports that reach a host through a command."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence

from gangrun import log
from gangrun.errors import Refusal
from gangrun.threads import start_thread

_STDERR_KEPT = 4096
_Env = Mapping[str, str]


class ProcessStream:
    """A `Stream` to `argv`, which runs in a session of its own so that Ctrl-C does not reach it."""

    def __init__(
        self, argv: Sequence[str], env: _Env | None = None, pass_fds: Sequence[int] = ()
    ) -> None:
        log.debug("running %s", shlex.join(argv))
        try:
            self._process = subprocess.Popen(
                argv,
                env=env,
                pass_fds=pass_fds,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise Refusal(f"cannot run {argv[0]}: {error.strerror}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._errors = b""
        self._listener = start_thread("stderr", self._listen)

    def read(self) -> bytes:
        if self._output.closed:
            return b""
        data = self._output.read(1 << 18)
        if not data:
            self._output.close()
        return data

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._input.write(rest) :]
        except ValueError:
            raise BrokenPipeError from None

    def close(self, patience: float) -> str:
        self._input.close()
        # Keepers hold standard error open, so this waits for them even if the agent was killed.
        self._listener.join(patience)
        if self._listener.is_alive() and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        return self._errors.decode(errors="replace").strip()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as errors:
            while data := errors.read(_STDERR_KEPT):
                self._errors = (self._errors + data)[-_STDERR_KEPT:]
