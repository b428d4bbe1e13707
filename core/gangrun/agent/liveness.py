"""Probing a server that has been ready. Only a run of misses counts, since it may be busy."""

from __future__ import annotations

from collections.abc import Callable

from . import wire
from .loop import Loop
from .probes import ProbeAttempt

_LEAST_FAULT = 500  # Any other answer, even a 401 or a 404, shows that the server lives.


class Liveness:
    def __init__(self, loop: Loop, probe: wire.Message, report: Callable[..., None]) -> None:
        self._loop, self._probe, self._report = loop, probe, report
        self._misses = 0
        self.active = True
        loop.later(probe["interval"], self._try_probe)

    def _try_probe(self) -> None:
        if self.active:
            probe = self._probe
            address, passing = (probe["host"], probe["port"]), range(_LEAST_FAULT)
            ProbeAttempt(
                self._loop, address, probe["http"], passing, probe["timeout"], self._result
            )

    def _result(self, ok: bool, detail: str) -> None:
        if not self.active:
            return
        limit, before = self._probe["failures"], self._misses
        self._misses = 0 if ok else before + 1
        if self._misses == limit:
            self._report("probed", ok=False, detail=f"{detail}, {limit} times in a row")
        elif ok and before >= limit:
            self._report("probed", ok=True, detail=detail)
        self._loop.later(self._probe["interval"], self._try_probe)
