"""Tells plugins of a run's events, without ever waiting for one."""

import json
import queue
import threading
import time
from collections.abc import Sequence

from gangrun.registry import Implementation, Warn

_MOST_QUEUED = 100_000
_PATIENCE = 5.0


class Herald:
    def __init__(self, hooks: Sequence[Implementation], run_id: str, warn: Warn) -> None:
        self._run_id, self._warn = run_id, warn
        self._blamed: set[Implementation] = set()
        self._queues: dict[Implementation, queue.SimpleQueue[str | None]] = {}
        self._threads: dict[Implementation, threading.Thread] = {}
        for hook in hooks:
            self._queues[hook] = queue.SimpleQueue()
            self._threads[hook] = threading.Thread(
                target=self._deliver, args=(hook,), name="gangrun-herald", daemon=True
            )
            self._threads[hook].start()

    def tell(self, line: str) -> None:
        for hook, due in self._queues.items():
            if due.qsize() < _MOST_QUEUED:
                due.put(line)
            else:
                self._blame(hook, f"the plugin {hook.plugin} is too slow, and misses events")

    def close(self) -> None:
        """The nodes have been given up by now, so a short wait costs nothing."""
        deadline = time.monotonic() + _PATIENCE
        for due in self._queues.values():
            due.put(None)
        for hook, thread in self._threads.items():
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                self._warn(f"the plugin {hook.plugin} has not taken the last events")

    def _deliver(self, hook: Implementation) -> None:
        while (line := self._queues[hook].get()) is not None:
            hook(lambda text: self._blame(hook, text), run_id=self._run_id, event=json.loads(line))

    def _blame(self, hook: Implementation, text: str) -> None:
        if hook not in self._blamed:
            self._blamed.add(hook)
            self._warn(text)
