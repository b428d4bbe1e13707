"""A `Stream` to a command on a host."""

import contextlib
import shlex
import threading
from collections.abc import Sequence

import paramiko

from gangrun import RemoteShell
from gangrun_ssh.config import Unreachable

_STDERR_KEPT = 4096
_OPEN_TIMEOUT = 120.0
_POLL = 1.0


class ChannelStream:
    """Runs Python on a host, in one channel of an SSH connection."""

    def __init__(
        self, transport: paramiko.Transport, shell: RemoteShell, python_args: Sequence[str]
    ) -> None:
        self._errors = b""
        self._reading_errors = threading.Lock()
        try:
            self._channel = transport.open_session(timeout=_OPEN_TIMEOUT)
            self._channel.exec_command(f"exec {shlex.join(shell.COMMAND)}")
        except (paramiko.SSHException, EOFError, OSError) as error:
            raise Unreachable(f"it would not run a command ({error})") from None
        self._channel.settimeout(_POLL)
        with contextlib.suppress(OSError):  # Its reader will learn why.
            self.write(shell.script(python_args))

    def read(self) -> bytes:
        while True:
            self._read_errors()  # Left unread, they would fill the channel's window.
            try:
                return self._channel.recv(1 << 18)
            except TimeoutError:
                # sshd holds the end of the stream back for as long as a keeper lives.
                if self._channel.exit_status_ready():
                    return b""
            except (OSError, EOFError, paramiko.SSHException):
                return b""

    def write(self, data: bytes) -> None:
        start = 0
        while start < len(data):
            try:
                sent = self._channel.send(data[start : start + (1 << 15)])
            except TimeoutError:
                continue
            except (EOFError, paramiko.SSHException):
                sent = 0
            if not sent:
                raise BrokenPipeError
            start += sent

    def close(self, patience: float) -> str:
        # Sending can block on a dead link, and only the end of the connection would undo that.
        closer = threading.Thread(target=self._finish, name="gangrun-ssh-close", daemon=True)
        with contextlib.suppress(RuntimeError):  # With no thread, the connection's end must do.
            closer.start()
            closer.join(patience)
        self._read_errors()
        self._channel.in_buffer.close()
        self._channel.in_stderr_buffer.close()
        return self._errors.decode(errors="replace").strip()

    def _finish(self) -> None:
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            self._channel.shutdown_write()
            while self._await_errors():
                pass
            self._channel.close()

    def _await_errors(self) -> bool:
        """Read some standard error. False at its end, which comes when the last keeper has gone."""
        with self._reading_errors, contextlib.suppress(TimeoutError):
            data = self._channel.recv_stderr(1 << 16)
            self._errors = (self._errors + data)[-_STDERR_KEPT:]
            return bool(data)
        return True

    def _read_errors(self) -> None:
        with contextlib.suppress(OSError, EOFError, paramiko.SSHException):
            while self._channel.recv_stderr_ready() and not self._reading_errors.locked():
                self._await_errors()
