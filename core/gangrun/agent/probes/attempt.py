"""One HTTP or TCP probe of a server, and the search for a line in its output."""

from __future__ import annotations

import os
import re
import signal
import socket
from collections.abc import Callable

from .. import wire
from ..loop import Loop

Report = Callable[..., None]
_STATUS_LINE = re.compile(rb"HTTP/\d\.\d (\d{3})")
_LOCATION = re.compile(rb"(?im)^location: *([!-~]{1,200})")
_LINE_LIMIT, _LONGEST_LINE, _SHORT, _SEARCH_TIMEOUT = 1 << 16, 1 << 13, 500, 0.25
_ANY_START = re.compile(r"^(\(\?[a-z]+\))?\^?(\.\*\??(?![+{]))+")


class ProbeAttempt:
    """One attempt to connect and, given a path, to GET it. Calls `done(ok, detail)` once."""

    version, limit = "1.1", _LINE_LIMIT

    def __init__(self, loop: Loop, probe: wire.Message, passing: range, done: Report) -> None:
        address, timeout = (probe["host"], probe["port"]), probe["timeout"]
        self._loop, self._address, self._path, self._done = loop, address, probe["http"], done
        self._passing = passing
        self._answer = b""
        self._socket = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        self._socket.setblocking(False)
        self._socket.connect_ex(address)
        loop.on_writable(self._socket.fileno(), self._connected)
        loop.later(timeout, lambda: self._finish(False, f"no answer in {timeout:g} s"))

    def _connected(self) -> None:
        self._loop.on_writable(self._socket.fileno(), None)
        try:
            if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code))
            self._socket.getpeername()  # Fails if `connect` gave up at once.
            if self._path is None:
                self._finish(True, "connected")
                return
            host, port = self._address
            host = f"[{host}]" if ":" in host else host
            head = f"GET {self._path} HTTP/{self.version}\r\nHost: {host}:{port}\r\n"
            self._socket.send(f"{head}Connection: close\r\n\r\n".encode())
            self._loop.on_readable(self._socket.fileno(), self._read)
        except OSError as error:
            self._finish(False, str(error.strerror).lower())

    def _read(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._answer = (self._answer + data)[: self.limit]
        status = _STATUS_LINE.match(self._answer)
        # Hanging up before the whole answer is in would leave a traceback in the server's log.
        if data and not (status and self._is_whole()):
            return
        if status:
            detail = f"{self._path} says {status[1].decode()}"
            if moved := _LOCATION.search(self._answer.partition(b"\r\n\r\n")[0]):
                detail += f" and points to {moved[1].decode()}"
            self._finish(int(status[1]) in self._passing, detail)
        else:
            self._finish(False, "the answer is not HTTP")

    def _finish(self, ok: bool, detail: str) -> None:
        if self._socket.fileno() >= 0:
            self._loop.forget(self._socket.fileno())
            self._socket.close()
            self._done(ok, detail)

    def _is_whole(self) -> bool:
        head, blank, body = self._answer.partition(b"\r\n\r\n")
        length = re.search(rb"(?im)^content-length: *(\d{1,9})", head)
        is_complete = bool(blank) and len(body) >= int(length[1] if length else 0)
        return is_complete or len(self._answer) >= self.limit


class LogSearch:
    """Looks for a pattern in output that arrives in arbitrary pieces."""

    def __init__(self, pattern: str) -> None:
        # At the start it changes nothing, but for making the search quadratic.
        self._pattern = re.compile(_ANY_START.sub(r"\1", pattern), re.MULTILINE)
        self._line = b""

    def found_in(self, data: bytes) -> bool:
        """Raises `TimeoutError` if the search is too slow. The agent must not stall on it."""
        text = (self._line + data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._line = text.rpartition(b"\n")[2][-_LONGEST_LINE:]
        output = text.decode(errors="replace")
        try:
            return self._search(output)
        except TimeoutError:
            self._line = b""
            if self._search("\n".join(line for line in output.split("\n") if len(line) < _SHORT)):
                return True
            raise

    def _search(self, text: str) -> bool:
        signal.signal(signal.SIGVTALRM, _time_out)
        signal.setitimer(signal.ITIMER_VIRTUAL, _SEARCH_TIMEOUT)
        try:
            return bool(self._pattern.search(text))
        finally:
            signal.signal(signal.SIGVTALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _time_out(*_: object) -> None:
    raise TimeoutError
