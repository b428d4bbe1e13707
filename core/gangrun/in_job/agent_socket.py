"""A job's connection to its agent."""

import socket
from typing import Any

from gangrun.agent import wire
from gangrun.agent.link.peer import is_own_user
from gangrun.errors import NameResolveError


class AgentSocket:
    """One connection to the agent's socket."""

    def __init__(self, name: str, *, wait: bool = True) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(wait)
        self._decoder = wire.Decoder()
        if self._socket.connect_ex("\0" + name) or not is_own_user(self._socket):
            self.close()
            raise NameResolveError("this job's run has ended, or belongs to another user")

    def send(self, **message: Any) -> None:
        self._socket.sendall(wire.encode(message))

    def request(self, timeout: float | None = None, **fields: Any) -> wire.Message:
        """Send a request and return its answer. A `TimeoutError` spoils the connection.

        It needs no timeout, since an agent hangs up once it has given the supervisor up.
        """
        try:
            self._socket.settimeout(None)
            self.send(**fields)
            self._socket.settimeout(timeout)
            while data := self._socket.recv(1 << 16):
                for answer, _ in self._decoder.feed(data):
                    if "error" in answer:
                        raise NameResolveError(answer["error"])
                    return answer
        except ConnectionError:
            pass
        raise NameResolveError("this job's run has ended")

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> "AgentSocket":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def request_once(name: str, timeout: float | None = None, /, **fields: Any) -> wire.Message:
    """Make one request, on a connection of its own."""
    with AgentSocket(name) as connection:
        return connection.request(timeout, **fields)
