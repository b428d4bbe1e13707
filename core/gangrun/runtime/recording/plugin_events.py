"""Calling plugins' `gangrun_event` and `gangrun_status` hooks, without ever waiting for one."""

import functools
import json
import math
import time
from collections.abc import Callable
from typing import Any

from gangrun.registry import Implementation, Registry, Warn
from gangrun.spec.model import RunSpec
from gangrun.status import RunStatus
from gangrun.threads import WorkQueue

_MOST_QUEUED = 100_000
_CLOSE_TIMEOUT = 5.0


class PluginEvents:
    """Gives each plugin a thread and a bounded queue. A faulty hook costs one warning."""

    def __init__(self, plugins: Registry, run_id: str, spec: RunSpec, warn: Warn) -> None:
        self._facts, self._warn = {"run_id": run_id, "spec": spec, "say": warn}, warn
        self._warned_of: set[Implementation] = set()
        self._of_events, self._of_status = map(plugins.implementations, ("event", "status"))
        names = dict.fromkeys(hook.plugin for hook in (*self._of_events, *self._of_status))
        self._queues = {name: WorkQueue("plugin") for name in names}
        self.has_news = False

    def send(self, line: str) -> None:
        """Pass on a line of `events.jsonl`."""
        self.has_news = True
        for hook in self._of_events:
            self._put(hook, lambda: {"event": json.loads(line)})

    def send_status(self, status: Callable[[], RunStatus]) -> None:
        self.has_news = False
        for hook in self._of_status:
            self._put(hook, lambda: {"status": status})

    def close(self) -> None:
        """Give the hooks a moment to catch up. The nodes have been given up by now.

        A call that begins in that moment gets as long again, since the last may have much to do.
        """
        began = time.monotonic()

        def is_late(queue: WorkQueue, _: float) -> bool:
            since = min(max(began, queue.progressed_at), began + _CLOSE_TIMEOUT)
            return time.monotonic() > since + _CLOSE_TIMEOUT

        for plugin, queue in self._queues.items():
            if not queue.wait(math.inf, functools.partial(is_late, queue)):
                self._warn(f"the plugin {plugin} has not taken the last events")
            queue.close()

    def _put(self, hook: Implementation, arguments: Callable[[], dict[str, Any]]) -> None:
        warn = functools.partial(self._warn_once, hook)
        if (queue := self._queues[hook.plugin]).backlog < _MOST_QUEUED:
            queue.put(lambda: hook(warn, **arguments(), **self._facts))
        else:
            warn(f"the plugin {hook.plugin} is too slow, and misses events")

    def _warn_once(self, hook: Implementation, text: str) -> None:
        if hook not in self._warned_of:
            self._warned_of.add(hook)
            self._warn(text)
