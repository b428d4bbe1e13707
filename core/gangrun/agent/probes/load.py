"""A server's requests and tokens, read from its metrics in Prometheus's text format."""

from __future__ import annotations

import contextlib
import math
import re

from .. import wire
from ..loop import Loop
from .attempt import ProbeAttempt

_TIMEOUT, _SHORTEST_RATE = 5.0, 1.0


class _Scrape(ProbeAttempt):
    """With HTTP/1.0, the answer has no chunks, and ends with the connection."""

    version, limit = "1.0", 8 << 20

    def _is_whole(self) -> bool:
        return len(self._answer) >= self.limit

    def total(self, selectors: str) -> float | None:
        """The sum over the series of the first selector that has any, such as a server's ranks."""
        for name, label, value in re.findall(r"""([\w:]+)(?:\{(\w+)="(\w*)"\})?""", selectors):
            line = rb"\n%s(\{.*\})? +([-+.\deE]+)(?: \d+)?(?=\n|$)" % name.encode()
            wanted = re.compile(rb'[{,]%s="([^"]*)"' % label.encode())
            with contextlib.suppress(ValueError):
                if values := [
                    float(number)
                    for labels, number in re.findall(line, self._answer)
                    if b"".join(wanted.findall(labels)) == value.encode()
                ]:
                    return total if math.isfinite(total := sum(values)) else None
        return None


class Load:
    """`figures` has what the latest `scrape` that is over has found."""

    def __init__(self, loop: Loop, address: wire.Message, metrics: wire.Message) -> None:
        self._loop, self._metrics = loop, metrics
        self._probe = address | {"http": metrics["path"], "timeout": _TIMEOUT}
        self._attempt: _Scrape | None = None
        self._counted: tuple[float, float] | None = None
        self.figures: dict[str, float] = {}

    def scrape(self) -> None:
        with contextlib.suppress(OSError):
            self._attempt = self._attempt or _Scrape(
                self._loop, self._probe, range(200, 300), self._take
            )

    def _take(self, ok: bool, detail: str) -> None:
        assert self._attempt
        running, waiting, tokens = (
            self._attempt.total(self._metrics[key]) for key in ("running", "waiting", "tokens")
        )
        if not detail.endswith(" says 404"):  # It would only fill its log with more of those.
            self._attempt = None
        if running is None:
            self.figures = {}
            return
        now, figures = self._loop.now(), dict(self.figures)
        then, before = self._counted = self._counted or (now, tokens or 0)
        if now >= then + _SHORTEST_RATE:
            self._counted = now, tokens or 0
            figures["tokens_per_second"] = round(max((tokens or 0) - before, 0) / (now - then), 1)
        self.figures = figures | {
            "running_requests": int(running),
            "waiting_requests": int(waiting or 0),
        }
