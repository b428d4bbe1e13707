"""The store inside the supervisor, which serves the run's own jobs through their agents."""

import functools
import queue
import threading
from collections.abc import Callable, Mapping

from gangrun.events import Call
from gangrun.protocols import NameResolver

_Entries = dict[str, str]
_Watcher = Callable[[_Entries], None]


class BuiltInStore(NameResolver):
    """A `NameResolver` in the supervisor's memory. Jobs reach it with `BuiltInClient`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: _Entries = {}
        self.changes = 0
        self._owners: dict[str, object] = {}
        self._callers_with_entries: set[str] = set()
        self._watchers: dict[object, tuple[str, _Watcher]] = {}

    def put(self, key: str, value: str, owner: object = None) -> None:
        with self._lock:
            self._owners[key] = owner
            if self._entries.get(key) != value:
                self._entries[key] = value
                self._wake(key)

    def delete(self, key: str) -> None:
        with self._lock:
            self._delete(key)

    def subtree(self, root: str) -> _Entries:
        with self._lock:
            return self._subtree(root)

    def entries(self) -> _Entries:
        with self._lock:
            return dict(self._entries)

    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> _Entries:
        answer: queue.SimpleQueue[_Entries] = queue.SimpleQueue()
        self._watch(answer, root, seen, answer.put)
        try:
            return answer.get(timeout=timeout)
        except queue.Empty:
            return dict(seen)
        finally:
            with self._lock:
                self._watchers.pop(answer, None)

    def close(self) -> None:
        self._disown(None)

    def serve(self, call: Call) -> None:
        def reply(entries: _Entries) -> None:
            call.reply({"entries": entries})

        match call.request:
            case None:
                self._hung_up(call.caller)
            case {"op": "put", "key": str(key), "value": str(value)}:
                self._callers_with_entries.add(call.caller)
                self.put(key, value, call.caller)
                call.reply({})
            case {"op": "delete", "key": str(key)}:
                self.delete(key)
                call.reply({})
            case {"op": "subtree", "root": str(root)}:
                reply(self.subtree(root))
            case {"op": "watch", "root": str(root), "seen": dict(seen)}:
                self._watch(call.caller, root, seen, reply)
            case _:
                call.reply({"error": "the launcher's gangrun does not know this request"})

    def _hung_up(self, caller: str) -> None:
        with self._lock:
            self._watchers.pop(caller, None)
        if caller in self._callers_with_entries:
            self._callers_with_entries.remove(caller)
            self._disown(caller)

    def _watch(self, who: object, root: str, seen: Mapping[str, str], tell: _Watcher) -> None:
        with self._lock:
            if (current := self._subtree(root)) != seen:
                tell(current)
            else:
                self._watchers[who] = root, tell

    def _disown(self, owner: object) -> None:
        with self._lock:
            for key in [key for key, holder in self._owners.items() if holder == owner]:
                self._delete(key)

    def _delete(self, key: str) -> None:
        if self._entries.pop(key, None) is not None:
            del self._owners[key]
            self._wake(key)

    def _subtree(self, root: str) -> _Entries:
        return {key: value for key, value in self._entries.items() if key.startswith(f"{root}/")}

    def _wake(self, key: str) -> None:
        self.changes += 1
        subtree = functools.cache(self._subtree)  # All of a gang's ranks watch the same root.
        for who, (root, tell) in list(self._watchers.items()):
            if key.startswith(f"{root}/"):
                del self._watchers[who]
                tell(dict(subtree(root)))
