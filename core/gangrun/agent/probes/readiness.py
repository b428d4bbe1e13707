"""The readiness probe of a job that is starting."""

from __future__ import annotations

import time

from .. import wire
from ..loop import Loop
from . import ports
from .attempt import LogSearch, ProbeAttempt, Report

_READ_AHEAD = 1 << 20


class Readiness:
    """Probes a job until it passes, and reports if another process holds one of its ports."""

    def __init__(
        self, loop: Loop, probe: wire.Message, reserved: list[int], keeper: int, report: Report
    ) -> None:
        self._loop, self._probe, self._report = loop, probe, report
        self._reserved, self._keeper = reserved, keeper
        self._search = LogSearch(probe["log"]) if probe["log"] else None
        self._since = self._closed_until = time.monotonic()
        self._detail, self._seen = "", 0
        self.pending = True
        if self._search:
            self._result(False, "no line of its output matches yet")
        self._watch_ports()
        if not self._search:
            self._try_probe()

    @property
    def needs_output(self) -> bool:
        """It waits for a line, which must be read even while the launcher takes no output."""
        return self.pending and bool(self._search) and self._seen < _READ_AHEAD

    def saw_output(self, data: bytes) -> None:
        self._seen += len(data)
        try:
            if self.pending and self._search and self._search.found_in(data):
                self._result(True, "a line matches")
        except TimeoutError:
            self._result(False, "`ready.log` took too long on some output; simplify the pattern")

    def _watch_ports(self) -> None:
        if self.pending and not self._port_is_taken():
            self._loop.later(_pause(self._since), self._watch_ports)

    def _try_probe(self) -> None:
        if self.pending:
            ProbeAttempt(self._loop, self._probe, range(200, 300), self._result)

    def _result(self, ok: bool, detail: str) -> None:
        if not self._search:
            # A closed port costs the server nothing, but each answer is a line in its log.
            self._closed_until = time.monotonic() if "refused" in detail else self._closed_until
            self._loop.later(_pause(self._closed_until), self._try_probe)
        if not self.pending or detail == self._detail or (ok and self._port_is_taken()):
            return
        self._detail = detail
        self.pending = not ok
        self._report("probed", ok=ok, detail=detail)

    def _port_is_taken(self) -> bool:
        port = ports.taken(self._reserved, self._keeper)
        if port is not None:
            self.pending = False
            self._report("port_taken", port=port)
        return port is not None


def _pause(since: float) -> float:
    return min(0.02 + (time.monotonic() - since) / 20, 0.5)
