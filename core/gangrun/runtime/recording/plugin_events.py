"""Calling plugins' `gangrun_event` hooks, without ever waiting for one."""

import functools
import json
import math
import time
from collections.abc import Sequence

from gangrun.registry import Implementation, Warn
from gangrun.spec.model import RunSpec
from gangrun.threads import WorkQueue

_MOST_QUEUED = 100_000
_CLOSE_TIMEOUT = 5.0


class PluginEvents:
    """Gives each hook a thread and a bounded queue. A faulty hook costs one warning."""

    def __init__(
        self, hooks: Sequence[Implementation], run_id: str, spec: RunSpec, warn: Warn
    ) -> None:
        self._facts, self._warn = {"run_id": run_id, "spec": spec, "say": warn}, warn
        self._warned_of: set[Implementation] = set()
        self._queues = {hook: WorkQueue("plugin") for hook in hooks}

    def send(self, line: str) -> None:
        """Pass on a line of `events.jsonl`."""
        for hook, queue in self._queues.items():
            if queue.backlog < _MOST_QUEUED:
                queue.put(functools.partial(self._call, hook, line))
            else:
                self._warn_once(hook, f"the plugin {hook.plugin} is too slow, and misses events")

    def close(self) -> None:
        """Give the hooks a moment to catch up. The nodes have been given up by now."""
        deadline = time.monotonic() + _CLOSE_TIMEOUT
        for hook, queue in self._queues.items():
            if not queue.wait(math.inf, lambda _: time.monotonic() > deadline):
                self._warn(f"the plugin {hook.plugin} has not taken the last events")
            queue.close()

    def _call(self, hook: Implementation, line: str) -> None:
        hook(functools.partial(self._warn_once, hook), event=json.loads(line), **self._facts)

    def _warn_once(self, hook: Implementation, text: str) -> None:
        if hook not in self._warned_of:
            self._warned_of.add(hook)
            self._warn(text)
