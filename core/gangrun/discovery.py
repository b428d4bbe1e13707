"""The live view of a run's servers.

Within a job, the functions here need no set-up. From outside, make a `Discovery`.
"""

import functools
import os
import time
from collections.abc import Iterator

from gangrun.errors import NameResolveError
from gangrun.in_job.agent_socket import request_once
from gangrun.in_job.store_client import BuiltInClient
from gangrun.protocols import BUILT_IN_STORE, NameResolver
from gangrun.stores import layout
from gangrun.stores.layout import Server
from gangrun.wording import counted, did_you_mean

__all__ = ["Discovery", "Server", "admit", "servers", "wait_for", "waiting", "watch"]

_RETRY = 0.25


class Discovery:
    """The servers of one run, in the store at a URL or behind a resolver."""

    def __init__(self, store: str | NameResolver, run_id: str) -> None:
        if isinstance(store, str):
            from gangrun.registry import name_resolver

            store = name_resolver(store)
        self._store, self._run_id = store, run_id
        self._services: list[str] = []

    def servers(self, role: str) -> list[Server]:
        """The role's servers that are ready now, in order of their index."""
        return self._list(role, waiting=False)

    def waiting(self, role: str) -> list[Server]:
        """The role's servers that are ready, but that `admission: manual` still holds back."""
        return self._list(role, waiting=True)

    def wait_for(self, role: str, count: int = 1, timeout: float | None = None) -> list[Server]:
        """The role's ready servers, once there are `count` or more. Raises `TimeoutError`."""
        found: list[Server] = []
        for found in self.watch(role, timeout):
            if len(found) >= count:
                return found
        wanted = counted(count, "server")
        raise TimeoutError(f"{len(found)} of {wanted} of '{role}' were ready after {timeout:g} s")

    def watch(self, role: str, timeout: float | None = None) -> Iterator[list[Server]]:
        """The role's ready servers, now and after each change, for `timeout` seconds."""
        root = layout.servers_root(self._run_id, role)
        deadline = None if timeout is None else time.monotonic() + timeout
        while (seen := self._snapshot(root, role)) is None:
            if deadline is not None and time.monotonic() >= deadline:
                return
            time.sleep(_RETRY)
        yield layout.decode(seen)
        while deadline is None or time.monotonic() < deadline:
            current = self._store.watch(root, seen, deadline and deadline - time.monotonic())
            if current != seen:
                seen = current
                yield layout.decode(seen)

    def _snapshot(self, root: str, role: str) -> dict[str, str] | None:
        """None during an outage of the store."""
        try:
            if not (entries := self._store.subtree(root)):
                self._check(role)
        except NameResolveError:
            if isinstance(self._store, BuiltInClient):  # That one never comes back.
                raise
            return None
        return entries

    def _list(self, role: str, *, waiting: bool) -> list[Server]:
        entries = self._store.subtree(layout.servers_root(self._run_id, role, waiting=waiting))
        if not entries:
            self._check(role)
        return layout.decode(entries)

    def _check(self, role: str) -> None:
        """Waiting for a misspelt role would be a hang."""
        if role in self._services:
            return
        services = layout.services_in(self._store.subtree(layout.about_root(self._run_id)))
        self._services = services or []
        if services is not None and role not in services:
            raise LookupError(f"this run has no service '{role}'; {did_you_mean(role, services)}")


def servers(role: str) -> list[Server]:
    """`Discovery.servers`, for this job's run."""
    return _own(os.getpid()).servers(role)


def waiting(role: str) -> list[Server]:
    """`Discovery.waiting`, for this job's run."""
    return _own(os.getpid()).waiting(role)


def admit(server: Server) -> bool:
    """Offer a waiting server to all. False if it has failed again, or no supervisor answers."""
    _own(os.getpid())  # It explains, if this is no job.
    which = {"role": server.role, "index": server.index, "attempt": server.attempt}
    return bool(request_once(os.environ["GANGRUN_SOCKET"], op="admit", **which)["admitted"])


def wait_for(role: str, count: int = 1, timeout: float | None = None) -> list[Server]:
    """`Discovery.wait_for`, for this job's run."""
    return _own(os.getpid()).wait_for(role, count, timeout)


def watch(role: str, timeout: float | None = None) -> Iterator[list[Server]]:
    """`Discovery.watch`, for this job's run."""
    return _own(os.getpid()).watch(role, timeout)


@functools.cache
def _own(pid: int) -> Discovery:
    """One for each process, since a fork must not share its parent's connections."""
    if "GANGRUN_RUN_ID" not in os.environ:
        raise NameResolveError("this is not a job of a gangrun run; use Discovery(url, run_id)")
    url = os.environ["GANGRUN_NAME_RESOLVE"]
    store = BuiltInClient(os.environ["GANGRUN_SOCKET"]) if url == BUILT_IN_STORE else url
    return Discovery(store, os.environ["GANGRUN_RUN_ID"])
