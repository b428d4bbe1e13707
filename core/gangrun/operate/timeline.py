"""`launch timeline`: a run's history as one HTML page, with no script and nothing to fetch."""

import itertools
import time
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import attrs

from gangrun.operate.run_client import RunClient
from gangrun.record.metrics import samples
from gangrun.status import RunState
from gangrun.wording import span

_COLOURS = {
    "queued": "#c9ced6",
    "starting": "#e9b949",
    "ready": "#3f9d6b",
    "failed": "#d1453b",
    "restarting": "#8d6bc9",
    "stopping": "#6b7686",
}
_KINDS = {"STARTING": "starting", "UP": "ready", "DRAINING": "stopping", "STOPPING": "stopping"}
_TICKS, _COLUMNS = 5, 200
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 14px system-ui, sans-serif; margin: 24px 32px; color: #1f2933; background: #fff }}
h1 {{ font-size: 18px }} h2 {{ font-size: 15px; margin-top: 24px }}
.chart {{ display: grid; grid-template-columns: max-content 1fr; gap: 4px 12px }}
.lane {{ position: relative; height: 20px }}
.lane * {{ position: absolute; height: 100%; min-width: 4px; white-space: nowrap }}
.lane small {{ transform: translateX(-50%); color: #616e7c }}
.lane .use {{ bottom: 0; min-width: 0; background: #3b78c4 }}
.lane .scale {{ width: 100%; background: #eef2f7 }}
.key {{ display: inline-block; width: 12px; height: 12px; margin: 0 5px -1px 14px }}
.failed {{ z-index: 1 }} td {{ padding-right: 16px; vertical-align: top }}
pre {{ background: #f3f5f7; padding: 12px; white-space: pre-wrap }}
{colours}
</style>
<h1>{title}</h1>
<p>{legend}</p>
<div class="chart">{lanes}</div>
{causes}{report}
</html>
"""


@attrs.define
class _Span:
    """One coloured bar in a gang's lane."""

    kind: str
    start: float
    end: float | None = None
    cause: str = ""


def page(run: RunClient) -> str:
    state, start = run.state(), run.manifest["created"]
    events = list(run.events())
    end = time.time() if state.active else max([start, *(event["time"] for event in events)])
    if state is RunState.LOST:
        end = max(end, run.last_seen.timestamp())
    length = max(end - start, 0.001)
    lanes, causes = _replay(events, start)

    def bar(part: _Span) -> str:
        seconds = (part.end or end) - part.start
        place = f"left:{(part.start - start) / length:.3%};width:{seconds / length:.3%}"
        tip = f"{part.kind} for {span(seconds)}" + (f": {part.cause}" if part.cause else "")
        return f'<div class="{part.kind}" style="{place}" title="{escape(tip)}"></div>'

    rows = [(escape(name), "".join(map(bar, spans))) for name, spans in lanes.items()]
    uses = _device_use(samples(run.path), start, length)
    rows += ((f"{escape(role)}: devices busy", _columns(shares)) for role, shares in uses.items())
    ticks = (n / _TICKS for n in range(_TICKS + 1))
    axis = (f'<small style="left:{t:.0%}">{span(t * length)}</small>' for t in ticks)
    rows.append(("", "".join(axis)))
    listed = "".join(f"<tr><td>{span(at - start)}<td>{escape(text)}" for at, text in causes)
    report = escape(run.status()["report"])
    return _PAGE.format(
        title=escape(f"{run.manifest['id']}: {state.name.lower()}"),
        colours="\n".join(
            f".{kind} {{ background: {colour} }}" for kind, colour in _COLOURS.items()
        ),
        legend="".join(f'<span class="key {kind}"></span>{kind}' for kind in _COLOURS),
        lanes="\n".join(f'<div>{name}</div><div class="lane">{bars}</div>' for name, bars in rows),
        causes=listed and f"<h2>Failures</h2><table>{listed}</table>",
        report=report and f"<h2>End</h2><pre>{report}</pre>",
    )


def _device_use(
    taken: Iterable[Mapping[str, Any]], start: float, length: float
) -> dict[str, dict[int, list[float]]]:
    """For each role and each column of the chart, the sum and the number of its samples."""
    roles: dict[str, dict[int, list[float]]] = {}
    for sample in taken:
        column = min(int((sample["time"] - start) / length * _COLUMNS), _COLUMNS - 1)
        for device in (d for d in sample["devices"].values() if "utilization" in d):
            for role in device["roles"]:
                total = roles.setdefault(role, {}).setdefault(column, [0, 0])
                total[:] = total[0] + device["utilization"], total[1] + 1
    return roles


def _columns(totals: Mapping[int, list[float]]) -> str:
    """A column reaches back to the one before it, since samples may be further apart."""
    ends = [column + 1 for column in sorted(totals)]
    first = max(2 * ends[0] - ends[1], 0) if len(ends) > 1 else ends[0] - 1
    html = '<div class="scale"></div>'
    for left, right in itertools.pairwise([first, *ends]):
        share = totals[right - 1][0] / totals[right - 1][1]
        place = f"left:{left / _COLUMNS:.1%};width:{(right - left) / _COLUMNS:.1%}"
        html += f'<div class="use" style="{place};height:{share:.0%}" title="{share:.0%}"></div>'
    return html


def _replay(
    events: Iterable[Mapping[str, Any]], start: float
) -> tuple[dict[str, list[_Span]], list[tuple[float, str]]]:
    lanes: dict[str, list[_Span]] = {}
    causes: list[tuple[float, str]] = []
    failed: set[str] = set()
    ending = placed = False
    for event in events:
        now = event["time"]
        if event["event"] == "failure":
            causes.append((now, event["cause"]))
            failed = {f"{role} {index}" for role, index in event["gangs"]}
        elif event["event"] == "restart" and not event["node"]:
            causes.append((now, f"{' and '.join(event['roles'])} restarted, as asked"))
        elif event["event"] == "quarantined":
            causes.append((now, event["reason"]))
        elif event["event"] == "ending":
            ending = True
        elif event["event"] == "gang":
            name, phase = f"{event['role']} {event['gang']}", event["phase"]
            spans = lanes.setdefault(name, [] if placed else [_Span("queued", start)])
            placed |= phase != "RESERVING"
            if spans and spans[-1].end is None:
                spans[-1].end = now
            cause = causes[-1][1] if causes else ""
            if name in failed:
                failed.remove(name)
                spans.append(_Span("failed", now, None if phase == "STOPPING" else now, cause))
            if phase != "ENDED" and not (spans and spans[-1].end is None):
                is_down = phase not in ("STARTING", "UP", "DRAINING")
                again = spans and event["attempt"] and is_down and not ending
                kind = "restarting" if again else _KINDS.get(phase, "queued")
                spans.append(_Span(kind, now, cause=cause if again else ""))
        elif event["event"] == "end":
            ending = False  # A requeued run goes on.
    return lanes, causes
