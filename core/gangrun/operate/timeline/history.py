"""All that a timeline shows, read from a run directory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gangrun.jobs import role_of
from gangrun.operate.run_client import RunClient
from gangrun.operate.stored_spans import spans_of
from gangrun.record.goodput import account
from gangrun.record.metrics import samples

Bar = tuple[float, float, str]
"""Its start, its end, and what it shows."""
_NODE_STATES = {
    **dict.fromkeys(("node_joined", "node_returned", "node_reconnected", "node_kept"), "up"),
    "node_unreachable": "unreachable",
    "node_draining": "draining",
    "quarantined": "quarantined",
    "node_lost": "lost",
    "node_left": "",
}
_FIGURES = {
    "running_requests": "running requests",
    "waiting_requests": "waiting requests",
    "tokens_per_second": "tokens a second",
}
BUSY, _MOST_POINTS = "devices busy", 2000


class History:
    """Times are seconds since the epoch."""

    def __init__(self, run: RunClient) -> None:
        self.state, self.manifest = run.state(), run.manifest
        self.events, self._path = list(run.events()), run.path
        self.spans = spans_of(run.manifest, self.events)
        self.events = list(_with_ends(self.events))
        self.start: float = run.manifest["created"]
        self.end = max(run.ended_at(self.state), self.spans.time, self.start + 0.001)
        self.account = account(self.spans, self.end)

    def nodes(self) -> dict[str, list[Bar]]:
        """A node that has not joined was there from the start."""
        changes: dict[str, list[tuple[float, str]]] = {}
        began = None
        for event in self.events:
            kind, time = event["event"], event["time"]
            began = began or (time if kind == "gang" else None)
            if kind == "end":
                began = None
                for own in changes.values():
                    own.append((time, ""))
            elif kind == "started" or kind in _NODE_STATES:
                own = changes.setdefault(event["node"], [])
                if kind != "node_joined" and not (own and own[-1][1]):
                    own.append((began or time, "up"))
                own += [(time, _NODE_STATES[kind])] if kind in _NODE_STATES else []
        return {node: list(self.bars(own)) for node, own in changes.items()}

    def bars(self, changes: list[tuple[float, str]]) -> Iterator[Bar]:
        ends = [*(time for time, _ in changes[1:]), self.end]
        return ((t, end, what) for (t, what), end in zip(changes, ends, strict=False) if what)

    def counters(self) -> dict[tuple[str, str], list[tuple[float, float]]]:
        """By role and figure: its devices' mean use, or the sum over its servers."""
        interval = float(self.manifest["spec"].get("metrics_interval") or 10)
        width = max((self.end - self.start) / _MOST_POINTS, interval)
        totals: dict[tuple[str, str], dict[int, dict[str, list[float]]]] = defaultdict(dict)
        for sample in samples(self._path):
            column = round((sample["time"] - self.start) / width)
            for role, figure, source, value in _figures(sample):
                totals[role, figure].setdefault(column, {}).setdefault(source, []).append(value)
        return {
            key: [
                (min(self.start + column * width, self.end), _total(own.values(), key[1] == BUSY))
                for column, own in sorted(columns.items())
            ]
            for key, columns in sorted(totals.items())
        }


def _with_ends(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A supervisor that was killed has recorded no end."""
    latest = 0.0
    for event in events:
        if event["event"] == "resumed" and not event["adopted"]:
            yield {
                "event": "end",
                "time": min(max(latest, event.get("last_seen", 0)), event["time"]),
            }
        latest = event["time"]
        yield event


def _figures(sample: Mapping[str, Any]) -> Iterator[tuple[str, str, str, float]]:
    for name, device in sample["devices"].items():
        for role in device["roles"] if "utilization" in device else ():
            yield role, BUSY, f"{sample['node']} {name}", 100 * device["utilization"]
    for job, own in sample["jobs"].items():
        for key in _FIGURES.keys() & own.keys():
            yield role_of(job), _FIGURES[key], job, own[key]


def _total(sources: Iterable[list[float]], is_mean: bool) -> float:
    means = [sum(values) / len(values) for values in sources]
    return round(sum(means) / (len(means) if is_mean else 1), 1)
