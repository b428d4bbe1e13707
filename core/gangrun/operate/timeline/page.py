"""A run's history as one HTML page, which needs no network. `page.js` draws it."""

import base64
import hashlib
import json
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import attrs

from gangrun.operate.timeline.history import BUSY, Bar, History
from gangrun.record.spans import Span
from gangrun.wording import listed


def page(history: History) -> str:
    template, script = (Path(__file__).with_suffix(kind).read_text() for kind in (".html", ".js"))
    return Template(template).substitute(
        title=escape(f"{history.manifest['id']}: {history.state.name.lower()}"),
        # With no "<", nothing in it can end its element.
        data=json.dumps(_data(history), separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _data(history: History) -> dict[str, Any]:
    """Times are seconds since the run's start. A bar names its incident by its place in `costs`."""
    account, start = history.account, history.start
    places = {incident: place for place, incident in enumerate(account.costs)}

    def since(time: float) -> float:
        return round(time - start, 3)

    def bars(spans: Sequence[Span], working: str) -> list[object]:
        ends = [*(later.start for later in spans[1:]), history.end]
        return [
            (since(at), since(end), working if part == "training" else part, places.get(incident))  # type: ignore[arg-type]
            for (at, part, _, incident), end in zip(spans, ends, strict=False)
            if part
        ]

    groups: dict[str, list[object]] = {}
    for role, index, spans in history.spans.of_gangs():
        working = "training" if role in history.spans.trainers else "up"
        groups.setdefault(role, []).append((f"{role} {index}", bars(spans, working)))
    alike: dict[tuple[Bar, ...], list[str]] = {}
    for node, own in history.nodes().items():
        key = tuple((since(at), since(end), what) for at, end, what in own)
        alike.setdefault(key, []).append(node)
    nodes = [(listed(names, 2), own) for own, names in alike.items()]
    return {
        "start": start,
        "length": since(history.end),
        "goodput": account.goodput,
        "deviceHours": account.device_hours,
        "costs": [
            attrs.asdict(cost) | {"time": since(cost.time), "lines": incident.lines}
            for incident, cost in account.costs.items()
        ],
        "groups": [
            ("run", [("run", bars(account.of_run, "training"))]),
            *groups.items(),
            *[("nodes", nodes)] * bool(nodes),
        ],
        "charts": [
            (f"{role}: {figure}", "%" * (figure == BUSY), [(since(at), v) for at, v in points])
            for (role, figure), points in history.counters().items()
        ],
        "report": history.manifest["report"],
    }
