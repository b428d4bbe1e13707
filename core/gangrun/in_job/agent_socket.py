"""A job's connection to its agent, and through that to the supervisor's built-in store."""

import contextlib
import socket
import threading
from collections.abc import Mapping
from typing import Any

from gangrun.agent import wire
from gangrun.agent.job_socket import is_own_user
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


class BuiltInClient:
    """The built-in store, as a `NameResolver` for a job."""

    def __init__(self, socket_name: str) -> None:
        self._name = socket_name
        self._lock = threading.Lock()
        self._holder: AgentSocket | None = None
        """Our entries last as long as this connection."""

    def put(self, key: str, value: str) -> None:
        with self._lock:
            self._holder = self._holder or AgentSocket(self._name)
            self._holder.request(op="put", key=key, value=value)

    def delete(self, key: str) -> None:
        request_once(self._name, op="delete", key=key)

    def subtree(self, root: str) -> dict[str, str]:
        return dict(request_once(self._name, op="subtree", root=root)["entries"])

    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> dict[str, str]:
        if timeout is not None and timeout <= 0:
            return self.subtree(root)
        with contextlib.suppress(TimeoutError):
            answer = request_once(self._name, timeout, op="watch", root=root, seen=dict(seen))
            return dict(answer["entries"])
        return dict(seen)

    def close(self) -> None:
        with self._lock:
            if self._holder:
                self._holder.close()
            self._holder = None
