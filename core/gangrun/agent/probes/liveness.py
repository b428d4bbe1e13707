"""The liveness probe of a job that has been ready. Only several misses in a row count."""

from __future__ import annotations

import time
from collections.abc import Callable

from .. import wire
from ..loop import Loop
from .attempt import ProbeAttempt, Report

_LEAST_FAULT = 500  # Any other answer, even a 401 or a 404, shows that the server lives.


class Liveness:
    """Probes one job now and then, and reports when it stops or resumes answering.

    A miss does not count if `blocked_at()`, when we last held the job's output up, falls within it.
    """

    def __init__(
        self, loop: Loop, probe: wire.Message, report: Report, blocked_at: Callable[[], float]
    ) -> None:
        self._loop, self._probe, self._report = loop, probe, report
        self._blocked_at = blocked_at
        self._misses, self._began = 0, 0.0
        self.active = True
        loop.later(probe["interval"], self._try_probe)

    def _try_probe(self) -> None:
        if self.active:
            self._began = time.monotonic()
            ProbeAttempt(self._loop, self._probe, range(_LEAST_FAULT), self._result)

    def _result(self, ok: bool, detail: str) -> None:
        if not self.active:
            return
        limit, before = self._probe["failures"], self._misses
        self._misses = 0 if ok else before + (self._blocked_at() < self._began)
        if before < self._misses == limit:
            self._report("probed", ok=False, detail=f"{detail}, {limit} times in a row")
        elif ok and before >= limit:
            self._report("probed", ok=True, detail=detail)
        self._loop.later(self._probe["interval"], self._try_probe)
