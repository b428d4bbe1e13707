"""A run's spans from its directory, whichever release has written that."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from gangrun.errors import Refusal
from gangrun.record.spans import Spans


def spans_of(manifest: Mapping[str, Any], events: Iterable[Mapping[str, Any]]) -> Spans:
    trainers, devices = manifest.get("trainers"), {}
    if trainers is None:  # Until release 0.2, the record said neither that nor the gangs' devices.
        events, trainers = list(events), _trainers(manifest["spec"])
        gangs = {(event["role"], event["gang"]) for event in events if event["event"] == "gang"}
        held = Counter(job["role"] for job in manifest["jobs"] for _ in job["devices"])
        devices = {role: held[role] / n for role, n in Counter(r for r, _ in gangs).items()}
    spans = Spans(manifest["created"], trainers, devices)
    for event in events:
        spans.take(event)
    return spans


def _trainers(keys: Mapping[str, Any]) -> list[str]:
    from gangrun.plan import roles
    from gangrun.registry import installed
    from gangrun.spec.model import RunSpec
    from gangrun.spec.read import read

    with contextlib.suppress(Refusal):
        if spec := read(keys, RunSpec)[0]:
            plugins, text = installed(), spec.allocation
            groups = roles.role_names(plugins.allocation(text, lambda _: None)) if text else []
            parts = {name: part for group in groups for name, part in group}
            built, _ = roles.build(spec, parts, plugins.engines, {})
            return [role.name for role in roles.trainers(built)]
    return []
