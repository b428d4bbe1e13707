"""A run's history as Chrome's trace events, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from gangrun.operate.timeline.history import History

_FIRST_THREAD = 1_000_000
"""Perfetto would take a thread with a process's id for that process."""


def trace(history: History) -> str:
    return json.dumps({"traceEvents": list(_Trace(history).events()), "displayTimeUnit": "ms"})


class _Trace:
    """Its processes are the run, each role and each node."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._processes: dict[str, int] = {}
        self._threads: dict[tuple[str, str], int] = {}

    def events(self) -> Iterator[dict[str, Any]]:
        history = self._history
        for start, end, part in history.bars([span[:2] for span in history.account.of_run]):
            yield self._slice("run", "goodput", part, start, end)
        for incident, cost in history.account.costs.items():
            facts = attrs.asdict(cost) | {"lines": "\n".join(incident.lines)}
            where = self._at("run", "failures and stalls", incident.time)
            yield {"ph": "i", "s": "g", "name": incident.what, "args": facts, **where}
        for role, index, spans in history.spans.of_gangs():
            for start, end, part in history.bars([span[:2] for span in spans]):
                name = "up" if part == "training" and not history.spans.trains(role) else part
                yield self._slice(f"role {role}", f"gang {index}", name, start, end)
        for node, bars in history.nodes().items():
            for start, end, state in bars:
                yield self._slice(f"node {node}", "status", state, start, end)
        yield from self._jobs()
        for (role, figure), points in history.counters().items():
            pid = self._pid(f"role {role}")
            for time, value in points:
                yield {
                    "ph": "C",
                    "name": figure,
                    "pid": pid,
                    "ts": self._ts(time),
                    "args": {"": value},
                }
        for name, pid in self._processes.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
            yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}}
        for (process, name), tid in self._threads.items():
            where = {"pid": self._pid(process), "tid": tid}
            yield {"ph": "M", "name": "thread_name", "args": {"name": name}, **where}

    def _jobs(self) -> Iterator[dict[str, Any]]:
        """One slice for each start. One that has no exit ends with its node, or with the run."""
        running: dict[str, dict[str, Any]] = {}
        for event in [*self._history.events, {"event": "end", "time": self._history.end}]:
            kind = event["event"]
            ended = [event["job"]] if kind in ("started", "exited") else []
            if kind in ("end", "node_lost"):
                ended = [
                    j for j, own in running.items() if event.get("node") in (None, own["node"])
                ]
            for start in (running.pop(job) for job in ended if job in running):
                facts = {
                    "pid": start["pid"],
                    "exit_code": event.get("exit_code") if kind == "exited" else None,
                }
                place = f"node {start['node']}", start["job"], start["job"]
                yield self._slice(*place, start["time"], event["time"]) | {"args": facts}
            if kind == "started":
                running[event["job"]] = event

    def _slice(
        self, process: str, thread: str, name: str, start: float, end: float
    ) -> dict[str, Any]:
        length = max(self._ts(end) - self._ts(start), 0)
        return {"ph": "X", "name": name, "dur": length, **self._at(process, thread, start)}

    def _at(self, process: str, thread: str, time: float) -> dict[str, int]:
        tid = self._threads.setdefault((process, thread), len(self._threads) + _FIRST_THREAD)
        return {"pid": self._pid(process), "tid": tid, "ts": self._ts(time)}

    def _pid(self, process: str) -> int:
        return self._processes.setdefault(process, len(self._processes) + 1)

    def _ts(self, time: float) -> int:
        return round((time - self._history.start) * 1e6)
