"""Writing to the name-resolve store in the background, and sitting out its outages."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable

from gangrun.errors import NameResolveError
from gangrun.protocols import NameResolver
from gangrun.registry import Warn
from gangrun.threads import start_thread

_RETRY, _WAIT_LIMIT, _CLEAR_LIMIT = 0.5, 2.0, 30.0


class Publisher:
    """Keeps a store in step with the supervisor. Its queue holds one change for each key."""

    def __init__(
        self,
        store: NameResolver,
        warn: Warn,
        on_idle: Callable[[], None],
        is_superseded: Callable[[], bool],
    ) -> None:
        self._is_superseded = is_superseded
        self.store, self._warn, self._on_idle = store, warn, on_idle
        self._due: dict[Hashable, Callable[[], object]] = {}
        self._changed = threading.Condition()
        self._worth_waiting_until, self._wait_limit = 0.0, _WAIT_LIMIT
        self._closed = self._keeps_entries = False
        self._also: str | None = None
        self._thread = start_thread("publisher", self._work)

    @property
    def is_catching_up(self) -> bool:
        """Changes are pending, and the store is not known to be failing or slow."""
        return bool(self._due) and time.monotonic() < self._worth_waiting_until

    def stop_waiting(self) -> None:
        """Have nothing wait for the store any more, since the run is to stop."""
        self._worth_waiting_until = self._wait_limit = 0.0

    def set(self, key: str, value: str | None) -> None:
        """Put an entry, or with None remove it."""
        store = self.store
        self.call(key, lambda: store.delete(key) if value is None else store.put(key, value))

    def call(self, key: Hashable, change: Callable[[], object]) -> None:
        """Make a change after all earlier ones. It replaces a pending one that has the same key."""
        with self._changed:
            if not self._due:
                self._worth_waiting_until = time.monotonic() + self._wait_limit
            self._due.pop(key, None)
            self._due[key] = change
            self._changed.notify()

    def close(self, *, keep_entries: bool = False, also: str | None = None) -> None:
        """Remove our entries, and `also` all others below that key."""
        with self._changed:
            self._closed, self._keeps_entries, self._also = True, keep_entries, also
            self._changed.notify()
        # If the store is out of reach, its entries will expire.
        self._thread.join(_CLEAR_LIMIT if also else _WAIT_LIMIT)

    def _work(self) -> None:
        error = None
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._due)
                changes = list(self._due.items())
            # One change that keeps failing must not hold the others back.
            errors = [self._apply(*change) for change in changes if not self._closed]
            was_failing, error = error, next(filter(None, errors), None)
            if error and not was_failing:
                self._warn(f"{error}; the run goes on, and discovery will catch up")
                self._worth_waiting_until = 0.0
            self._on_idle()
            with self._changed:
                self._changed.wait_for(lambda: self._closed, _RETRY if error else 0)
        with contextlib.suppress(Exception):
            if not (self._keeps_entries or self._is_superseded()):
                for key in self.store.subtree(self._also) if self._also else ():
                    self.store.delete(key)
                self.store.close()

    def _apply(self, key: Hashable, change: Callable[[], object]) -> str | None:
        """Make one change, unless it has been replaced. Returns the error, if there is one."""
        try:
            if self._due.get(key) is change and not self._is_superseded():
                change()
        except (Exception, SystemExit) as error:
            is_outage = isinstance(error, NameResolveError)
            return str(error) if is_outage else f"the store failed: {error!r}"
        with self._changed:
            if self._due.get(key) is change:
                del self._due[key]
        return None
