"""A `NameResolver` whose entries hang on one etcd lease."""

import base64
import contextlib
import math
import threading
import time
from collections.abc import Mapping

from gangrun import NameResolveError, NameResolver
from gangrun_etcd.address import Address
from gangrun_etcd.gateway import Gateway, Rejected

_RETRY = 0.25
_LONGEST_WATCH = 10.0
"""A member that vanishes without a word leaves a watch silent, so none is trusted for longer."""


class EtcdStore(NameResolver):
    """The store in etcd. A thread renews its lease, and puts its entries back if that expired."""

    def __init__(self, address: Address) -> None:
        self._gateway = Gateway(address)
        self.endpoints = address.endpoints
        self._prefix, self._ttl = address.prefix, address.ttl
        self._lease_ttl = address.ttl
        self._own: dict[str, str] = {}
        self._lease: str | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="gangrun-etcd", daemon=True)

    def keep_for(self, seconds: float) -> None:
        self._lease_ttl = max(self._ttl, math.ceil(seconds))

    def put(self, key: str, value: str) -> None:
        with self._lock:
            try:
                self._put(key, value, self._lease or self._restore())
            except Rejected as error:
                if "lease not found" not in str(error):
                    raise
                self._put(key, value, self._restore())
            self._own[key] = value
            if self._renewer.ident is None:
                self._renewer.start()

    def delete(self, key: str) -> None:
        with self._lock:
            self._own.pop(key, None)
            self._gateway.call("kv/deleterange", {"key": self._encode(key)})

    def subtree(self, root: str) -> dict[str, str]:
        return self._read(root)[0]

    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> dict[str, str]:
        """Events only say when to read again, so that no restart or compaction can lose one."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            healthy = False
            with contextlib.suppress(NameResolveError):
                current, revision = self._read(root)
                if current != seen:
                    return current
                wait = min(deadline - time.monotonic(), _LONGEST_WATCH)
                request = {**self._range(root), "start_revision": revision + 1}
                healthy = wait > 0 and self._gateway.await_event(request, wait)
            if time.monotonic() >= deadline:
                return dict(seen)
            if not healthy:
                time.sleep(_RETRY)

    def close(self) -> None:
        self._closed.set()
        if self._renewer.ident is not None:
            self._renewer.join()
        with self._lock, contextlib.closing(self._gateway), contextlib.suppress(Rejected):
            lease, self._lease = self._lease, None
            if lease:
                self._gateway.call("kv/lease/revoke", {"ID": lease})

    def _renew(self) -> None:
        while not self._closed.wait(self._ttl / 5):
            with self._lock, contextlib.suppress(NameResolveError):
                answer = self._lease and self._gateway.call("lease/keepalive", {"ID": self._lease})
                # An expired lease raises nothing: its TTL is just missing, or not positive.
                if not answer or int(answer.get("result", {"TTL": 1}).get("TTL", 0)) <= 0:
                    self._restore()

    def _restore(self) -> str:
        """Take a new lease, and put all our entries on it."""
        self._lease = None
        lease: str = self._gateway.call("lease/grant", {"TTL": self._lease_ttl})["ID"]
        for key, value in self._own.items():
            self._put(key, value, lease)
        self._lease = lease
        return lease

    def _put(self, key: str, value: str, lease: str) -> None:
        entry = {"key": self._encode(key), "value": _base64(value), "lease": lease}
        self._gateway.call("kv/put", entry)

    def _read(self, root: str) -> tuple[dict[str, str], int]:
        answer = self._gateway.call("kv/range", self._range(root))
        entries = {
            _text(entry["key"]).removeprefix(self._prefix): _text(entry.get("value", ""))
            for entry in answer.get("kvs", ())
        }
        return entries, int(answer["header"]["revision"])

    def _range(self, root: str) -> dict[str, str]:
        return {"key": self._encode(f"{root}/"), "range_end": self._encode(f"{root}0")}  # '/' + 1

    def _encode(self, key: str) -> str:
        return _base64(self._prefix + key)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _text(encoded: str) -> str:
    return base64.b64decode(encoded).decode(errors="replace")
