"""A job's way to the supervisor's built-in store, through its agent."""

import contextlib
import threading
from collections.abc import Mapping

from gangrun.in_job.agent_socket import AgentSocket, request_once
from gangrun.protocols import NameResolver


class BuiltInClient(NameResolver):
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
