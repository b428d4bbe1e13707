"""Reading a run's events into what each gang was doing when, and for which incident."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

_Event = Mapping[str, Any]
_UP, _FAILED = "up", "failed"
"""What these count as depends on what follows them."""
_AT_WORK, _REMOVED = (_UP, "training"), ("stopping", "STOPPING")
_AT_ONCE, _LONGEST_LOAD = 1.0, 300.0


@attrs.define(eq=False)
class Incident:
    """A failure, a stall, or a restart for another reason."""

    time: float
    what: str
    lines: Sequence[str] = ()


class Span(NamedTuple):
    """It lasts until the gang's next one. The part is empty while the gang has ended."""

    start: float
    part: str
    devices: float
    incident: Incident | None = None


@attrs.define
class _Gang:
    devices: float
    spans: list[Span] = attrs.Factory(list)
    up_at: float = 0.0
    has_stepped: bool = False

    @property
    def part(self) -> str:
        return self.spans[-1].part if self.spans else ""

    def enter(self, time: float, part: str, incident: Incident | None = None) -> None:
        """It may be news of the past, back to when the gang came up."""
        time = max(time, self.up_at)
        while self.spans and self.spans[-1].start >= time:
            self.spans.pop()
        if not self.spans or self.spans[-1][1:] != (part, self.devices, incident):
            self.spans.append(Span(time, part, self.devices, incident))


class Spans:
    """Takes the events in order. Those of earlier releases lack some fields."""

    def __init__(
        self, created: float, trainers: Collection[str], devices: Mapping[str, float] | None = None
    ) -> None:
        """`devices` has those of one gang of each role, for events that do not say."""
        self.trainers, self._devices = trainers, devices or {}
        self.incidents: list[Incident] = []
        self.of_run = [(created, "queued")]
        """Where the part is empty, it is that of the trainers."""
        self.time = created
        self._gangs: dict[tuple[str, int], _Gang] = {}
        self._stepping: set[str] = set()
        self._failed: list[_Gang] = []
        self._silent_since: dict[str, float] = {}
        self._restarted_at, self._has_failed = 0.0, False

    def trains(self, role: str) -> bool:
        """Once some trainer shows steps, one that never does is taken to prepare or evaluate."""
        stepping = self._stepping.intersection(self.trainers)
        return role in (stepping or self.trainers) or not self.trainers

    def take(self, event: _Event) -> None:
        before, self.time = self.time, max(self.time, event["time"])
        match event["event"]:
            case "gang":
                self._on_phase(event)
            case "stepping" | "stalled" | "moving":
                self._on_progress(event)
            case "failure":
                self._on_failure(event)
            case "restart":
                self._on_restart(event)
            case "held" | "given_up":
                self._on_no_restart(event)
            case "node_unreachable":
                self._silent_since[event["node"]] = self.time - event.get("seconds", 0)
            case "node_reconnected":
                self._silent_since.pop(event["node"], None)
            case "ending":
                self.of_run.append((self.time, "stopping"))
                self._has_failed = event.get("state") == "FAILED"
                for gang in (gang for gang in self._gangs.values() if gang.part):
                    gang.enter(self.time, "stopping")
            case "end":
                self._end(self.time)
            case "resumed" if not event["adopted"] and self.of_run[-1][1] != "queued":
                self._end(min(max(before, event.get("last_seen", 0)), self.time))

    def of_gangs(self) -> Iterable[tuple[str, int, list[Span]]]:
        """Each gang's role, index and spans, as far as they are known now."""
        for (role, index), gang in self._gangs.items():
            spans = list(gang.spans)
            shows_steps = role in self._stepping or self._never_got_going(role, spans)
            for n, span in enumerate(spans):
                if span.part == _UP and n and shows_steps:  # It was still loading.
                    spans[n] = span._replace(part=spans[n - 1].part, incident=spans[n - 1].incident)
                elif span.part == _UP:
                    spans[n] = span._replace(part="training")
                elif span.part == _FAILED:
                    sequel = next((later.part for later in spans[n + 1 : n + 2]), "restarting")
                    # With no time between, as when the clock was set back, it is at work next.
                    sequel = "restarting" if sequel in _AT_WORK else sequel
                    spans[n] = span._replace(part=sequel or "stopping")
            alike = itertools.groupby(spans, key=lambda span: span[1:])
            yield role, index, [next(run) for _, run in alike]

    def _never_got_going(self, role: str, spans: Sequence[Span]) -> bool:
        """A trainer with no step may only be silent, unless it has failed early again and again."""
        lives = [b.start - a.start for a, b in itertools.pairwise(spans) if a.part == _UP]
        is_loop = self._has_failed and len(lives) > 1 and max(lives) < _LONGEST_LOAD
        return is_loop and role in self.trainers

    def _gang(self, role: str, index: int) -> _Gang:
        if (role, index) not in self._gangs:
            self._gangs[role, index] = _Gang(self._devices.get(role, 0))
        return self._gangs[role, index]

    def _on_phase(self, event: _Event) -> None:
        gang, phase, now = self._gang(event["role"], event["gang"]), event["phase"], self.time
        if self.of_run[-1][1] == "queued":
            self.of_run.append((now, ""))
            if any(own.spans for own in self._gangs.values()):
                self.incidents.append(Incident(now, "the run was resumed"))
                self._restarted_at = now
        gang.devices = event.get("devices", gang.devices)
        if phase == "UP":
            gang.enter(now, "training" if gang.has_stepped else _UP)
            gang.up_at = now
            return
        gang.has_stepped &= phase != "STARTING"
        if phase == "ENDED":
            gang.enter(now, "")
        elif phase == "DRAINING" or self.of_run[-1][1]:
            gang.enter(now, "stopping")
        elif gang.part in ("held", "restarting", "starting") or (gang.part, phase) == _REMOVED:
            gang.enter(now, gang.part, gang.spans[-1].incident)
        elif gang.spans and (gang.part or now < self._restarted_at + _AT_ONCE):
            gang.enter(now, "restarting", self.incidents[-1] if self.incidents else None)
        else:
            gang.enter(now, "starting")

    def _on_progress(self, event: _Event) -> None:
        gang, since = self._gang(event["role"], event["gang"]), self.time - event["seconds"]
        if event["event"] == "stepping":
            self._stepping.add(event["role"])
            gang.has_stepped = True
            if gang.part == _UP:
                gang.enter(since, "training")
        elif event["event"] == "stalled" and gang.part in _AT_WORK:
            self.incidents.append(incident := Incident(since, event["what"]))
            gang.enter(since, "stalled", incident)
        elif event["event"] == "moving" and gang.part == "stalled":
            moved_at = min(gang.spans[-1].start + event["seconds"], self.time)
            gang.enter(moved_at, "training" if gang.has_stepped else _UP)

    def _on_failure(self, event: _Event) -> None:
        self._failed = [self._gang(role, index) for role, index in event["gangs"]]
        silent_since = None if event["job"] else self._silent_since.pop(event["node"], None)
        onset = silent_since or self.time - event.get("seconds", 0)
        stalls = (gang.spans[-1].incident for gang in self._failed if gang.part == "stalled")
        if incident := next(filter(None, stalls), None):  # It ends in this failure.
            self.incidents.remove(incident)
            onset = self.time
        incident = incident or Incident(onset, "")
        incident.what, incident.lines = event["cause"], event.get("lines", ())
        self.incidents.append(incident)
        for gang in self._failed:
            if silent_since or event.get("is_hang"):
                gang.enter(onset, "stalled", incident)
            gang.enter(self.time if gang.part == "stalled" else onset, _FAILED, incident)

    def _on_restart(self, event: _Event) -> None:
        is_asked, self._restarted_at = not event["node"], self.time
        if is_asked or not any(gang.part == _FAILED for gang in self._failed):
            what = f"{' and '.join(event['roles'])} restarted, as asked" * is_asked
            self.incidents.append(Incident(self.time, what or event["cause"]))
        for (role, _), gang in self._gangs.items() if is_asked else ():
            if gang.part == "held" and role in event["roles"]:
                gang.enter(self.time, "restarting", self.incidents[-1])

    def _on_no_restart(self, event: _Event) -> None:
        is_held, latest = event["event"] == "held", self.incidents[-1] if self.incidents else None
        for gang in self._failed if is_held else [self._gang(event["role"], event["gang"])]:
            if is_held or gang.part:
                gang.enter(self.time, "held" if is_held else "stopping", latest)

    def _end(self, time: float) -> None:
        self.of_run.append((time, "queued"))
        for gang in self._gangs.values():
            gang.enter(time, "")
