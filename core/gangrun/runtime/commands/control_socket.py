"""The socket on which a run's owner, and nobody else, sends it commands."""

import os
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any

from gangrun import log
from gangrun.agent import wire
from gangrun.agent.link.peer import is_own_user
from gangrun.threads import start_thread

_CLIENT_TIMEOUT, _ACCEPT_RETRY = 2.0, 0.1


class ControlSocket:
    """Answers one request on each connection.

    One thread serves them in turn, so that `launch stop` works when no further thread can be had.
    """

    def __init__(self, answer: Callable[[wire.Message], Mapping[str, Any]]) -> None:
        self.name = f"gangrun-control-{os.urandom(8).hex()}"
        self._answer = answer
        self._closed = threading.Event()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.name)
        self._listener.listen()
        self._thread = start_thread("control", self._accept)

    def close(self) -> None:
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                connection, _ = self._listener.accept()
            except OSError:  # Descriptors may have run out for a while.
                self._closed.wait(_ACCEPT_RETRY)
                continue
            try:
                with connection:
                    self._serve(connection)
            except Exception as error:  # Later commands need this thread.
                log.debug("a control request has failed: %r", error)

    def _serve(self, connection: socket.socket) -> None:
        decoder = wire.Decoder()
        connection.settimeout(_CLIENT_TIMEOUT)
        while is_own_user(connection) and (data := connection.recv(1 << 16)):
            for request, _ in decoder.feed(data):
                connection.sendall(wire.encode(self._answer(request)))
                return
