"""Where other threads leave orders, and collect the answers as futures."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gangrun.policy.commands import Order, Reply

if TYPE_CHECKING:
    from concurrent.futures import Future

Answer = dict[str, Any]
"""It is empty if the run has ended."""


class Desk:
    def __init__(self, deliver: Callable[[Order], None]) -> None:
        self._deliver = deliver
        self._lock = threading.Lock()
        self._open: set[Future[Answer]] = set()
        self._listeners: list[Future[Answer]] = []
        self._closed = False

    def order(self, make: Callable[[Reply], Order]) -> Future[Answer]:
        future = self.ending()
        self._deliver(make(lambda answer: _settle(future, answer)))
        return future

    def news(self) -> Future[Answer]:
        """It is settled when the supervisor has next acted."""
        future = self.ending()
        with self._lock:
            self._listeners.append(future)
        return future

    def ending(self) -> Future[Answer]:
        from concurrent.futures import Future  # Slow to import, and most runs get no order.

        future: Future[Answer] = Future()
        with self._lock:
            if self._closed:
                future.set_result({})
            else:
                self._open.add(future)
        future.add_done_callback(self._open.discard)
        return future

    def acted(self) -> None:
        with self._lock:
            listeners, self._listeners = self._listeners, []
        for future in listeners:
            _settle(future, {"done": None})

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for future in self._open.copy():
            _settle(future, {})


def answer_within(future: Future[Answer], patience: float) -> Answer:
    from concurrent.futures import wait

    return future.result() if wait([future], patience).done else {}


def _settle(future: Future[Answer], answer: Answer) -> None:
    from concurrent.futures import InvalidStateError

    with contextlib.suppress(InvalidStateError):  # Its caller has stopped waiting.
        future.set_result(answer)
