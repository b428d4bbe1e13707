"""Keeps a store in step with the supervisor, which must never wait out an outage."""

import contextlib
import threading
from collections.abc import Callable

from gangrun.errors import NameResolveError
from gangrun.protocols import NameResolver

_RETRY = 0.5
_FLUSH_PATIENCE = 2.0


class Publisher:
    def __init__(self, store: NameResolver, warn: Callable[[str], None]) -> None:
        self._store, self._warn = store, warn
        self._due: dict[str, str | None] = {}
        self._changed = threading.Condition()
        self._lagging = self._closed = False
        self._thread = threading.Thread(target=self._work, name="gangrun-publisher", daemon=True)
        self._thread.start()

    def set(self, key: str, value: str | None) -> None:
        """None removes the entry."""
        with self._changed:
            self._due[key] = value
            self._changed.notify_all()

    def flush(self) -> None:
        """Wait briefly for the store to catch up, unless it is known to be behind."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._due or self._lagging, _FLUSH_PATIENCE):
                self._lagging = True

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(_FLUSH_PATIENCE)  # If the store is out of reach, its entries will expire.

    def _work(self) -> None:
        failing = False
        while (change := self._next()) is not None:
            key, value = change
            try:
                self._store.delete(key) if value is None else self._store.put(key, value)
            except NameResolveError as error:
                if not failing:
                    self._warn(f"{error}; the run goes on, and discovery will catch up")
                failing = True
            else:
                failing = False
            with self._changed:
                if not failing and self._due[key] == value:
                    del self._due[key]
                self._lagging = failing or (self._lagging and bool(self._due))
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed, _RETRY if failing else 0)
        with contextlib.suppress(NameResolveError):
            self._store.close()

    def _next(self) -> tuple[str, str | None] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._due or self._closed)
            return None if self._closed else next(iter(self._due.items()))
