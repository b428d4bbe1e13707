"""The socket on which a run's owner, and nobody else, gives it orders."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any

from gangrun.agent import wire
from gangrun.agent.job_socket import is_own_user

_PATIENCE = 10.0


class ControlSocket:
    """One request and one answer for each connection."""

    def __init__(self, answer: Callable[[wire.Message], Mapping[str, Any]]) -> None:
        self.name = f"gangrun-control-{os.urandom(8).hex()}"
        self._answer = answer
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.name)
        self._listener.listen()
        self._thread = threading.Thread(target=self._accept, name="gangrun-control", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                if is_own_user(connection):
                    threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
                else:
                    connection.close()

    def _serve(self, connection: socket.socket) -> None:
        decoder = wire.Decoder()
        with connection, contextlib.suppress(OSError, wire.WireError):
            connection.settimeout(_PATIENCE)
            while data := connection.recv(1 << 16):
                for request, _ in decoder.feed(data):
                    connection.sendall(wire.encode(self._answer(request)))
                    return
