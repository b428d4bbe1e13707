"""Dividing a run's time and its device hours into parts, and giving each incident its cost."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from gangrun.record.spans import Incident, Span, Spans
from gangrun.status import PARTS, Cost
from gangrun.wording import span

_BEST_FIRST = ("training", "stalled", "held", "restarting", "starting", "stopping")
"""With several trainers, the run is where the best of them is."""
_MOST_COSTS, _SHOWN_COSTS, _HOUR = 10, 3, 3600


class Account(NamedTuple):
    """Where a run's time has gone."""

    goodput: dict[str, float]
    device_hours: dict[str, float]
    costs: dict[Incident, Cost]
    """The dearest first."""
    of_run: list[Span]

    def as_status(self) -> dict[str, Any]:
        """The fields of a `RunStatus`."""
        costs = tuple(itertools.islice(self.costs.values(), _MOST_COSTS))
        return {"goodput": self.goodput, "device_hours": self.device_hours, "costs": costs}


def account(spans: Spans, now: float) -> Account:
    """A server that is up counts as the run does, since it is of use only to a trainer at work."""
    now = max(now, spans.time)
    on_devices, charged = defaultdict[str, float](float), defaultdict[Incident | None, float](float)
    until: dict[Incident | None, float] = {}
    changes: list[tuple[float, str, Span, int]] = [
        (time, "run", Span(time, part, 0), 0) for time, part in spans.of_run
    ]
    for role, _, own in spans.of_gangs():
        is_trainer = spans.trains(role)
        for one, end in zip(own, [*(later.start for later in own[1:]), now], strict=False):
            if not one.part:
                continue
            if is_trainer or one.part == "training":
                kind = "trainer" if is_trainer else "server"
                changes += (one.start, kind, one, 1), (end, kind, one, -1)
            if is_trainer or one.part != "training":
                on_devices[one.part] += one.devices * (end - one.start)
                charged[one.incident] += one.devices * (end - one.start)
                until[one.incident] = max(end, until.get(one.incident, 0))
    of_run, seconds = _of_run(sorted(changes, key=itemgetter(0)), now), dict.fromkeys(PARTS, 0.0)
    for one, end in zip(of_run, [*(later.start for later in of_run[1:]), now], strict=False):
        seconds[one.part] += end - one.start
        on_devices[one.part] += one.devices * (end - one.start)
        charged[one.incident] += one.devices * (end - one.start)
    costs = {
        incident: Cost(
            time=round(incident.time, 3),
            what=incident.what,
            seconds=round(max(until.get(incident, 0) - incident.time, 0), 3),
            device_hours=round(charged[incident] / _HOUR, 6),
        )
        for incident in spans.incidents
    }
    dearest = sorted(costs.items(), key=lambda pair: (-pair[1].device_hours, -pair[1].seconds))
    hours = {part: round(on_devices[part] / _HOUR, 6) for part in PARTS}
    return Account({k: round(v, 3) for k, v in seconds.items()}, hours, dict(dearest), of_run)


def _of_run(changes: Sequence[tuple[float, str, Span, int]], now: float) -> list[Span]:
    """The run's own spans. Their devices are those of the servers that are up."""
    found: list[Span] = []
    trainers: dict[str, Counter[Incident | None]] = {part: Counter() for part in _BEST_FIRST}
    own, devices, idle = "", 0.0, "starting"
    for time, together in itertools.groupby(changes, key=itemgetter(0)):
        for _, kind, one, change in together:
            if kind == "run":
                own = one.part
            elif kind == "server":
                devices += change * one.devices
            else:
                trainers[one.part][one.incident] += change
                if not trainers[one.part][one.incident]:
                    del trainers[one.part][one.incident]
        part = own or next(filter(trainers.__getitem__, _BEST_FIRST), idle)
        idle = {"training": "stopping", "queued": "starting"}.get(part, idle)  # With no trainer.
        latest = Span(time, part, round(devices, 6), next(iter(trainers.get(part, ())), None))
        if time < now and (not found or found[-1][1:] != latest[1:]):
            found.append(latest)
    return found


def in_words(status: Mapping[str, Any]) -> list[str]:
    """For a status as data: the parts that are worth naming, and the dearest incidents."""
    seconds, hours = status["goodput"], status["device_hours"]
    if not (length := sum(seconds.values())):
        return []
    parts = sorted(seconds, key=lambda part: (part != "training", -seconds[part]))
    shares = (f"{seconds[p] / length:.0%} {p}" for p in parts if seconds[p] >= length / 200)
    lines = [f"time: {', '.join(shares)}"]
    if (total := sum(hours.values())) >= 0.1:
        lines[0] += f"; {total - hours['training']:,.1f} of {total:,.1f} device hours were lost"
    for cost in (cost for cost in status["costs"][:_SHOWN_COSTS] if cost["seconds"] >= 1):
        lost = f" and {cost['device_hours']:,.1f} device hours" * (cost["device_hours"] >= 0.1)
        lines.append(f"lost {span(cost['seconds'])}{lost}: {cost['what'][:200]}")
    return lines
