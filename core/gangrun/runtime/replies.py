"""Futures on which other threads wait for the supervisor."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gangrun.policy.commands import Await, Command, Forget, Placing

if TYPE_CHECKING:  # It is slow to import, and most runs get no command.
    from concurrent.futures import Future

RUN_ENDED = object()
"""The result of every future that is still open when the run ends."""


class Replies:
    """Gives each command an id, and settles its future when the reply to that id comes."""

    def __init__(
        self, deliver: Callable[[Command], None], prepare: Callable[[Placing], None]
    ) -> None:
        """A command that places jobs goes to `prepare` first."""
        self._deliver, self._prepare = deliver, prepare
        self._ids = itertools.count()
        self._open: dict[int, Future[Any]] = {}
        self._event_readers: list[int] = []
        self._closed = False

    def send(
        self, kind: Callable[..., Command], *fields: object, is_prepared: bool = False
    ) -> Future[Any]:
        key, future = self._new()
        command = kind(key, *fields)
        if isinstance(command, Await):
            future.add_done_callback(lambda _: future.cancelled() and self._deliver(Forget(key)))
        if isinstance(command, Placing) and not is_prepared:
            self._prepare(command)
        else:
            self._deliver(command)
        return future

    def compute(
        self, put: Callable[[Callable[[], None]], object], work: Callable[[], object]
    ) -> Future[Any]:
        """A future for the result of work that is `put` on a queue."""
        key, future = self._new()
        put(lambda: self.settle(key, work()))
        return future

    def done(self, result: object) -> Future[Any]:
        return self.compute(lambda settle: settle(), lambda: result)

    def run_end(self) -> Future[Any]:
        return self._new()[1]

    def next_event(self) -> Future[Any]:
        """A future that is settled when `events.jsonl` has next been written."""
        key, future = self._new()
        self._event_readers.append(key)
        return future

    def on_event_written(self) -> None:
        while self._event_readers:
            self.settle(self._event_readers.pop(), None)

    def settle(self, key: int, result: Any) -> None:
        from concurrent.futures import InvalidStateError

        with contextlib.suppress(KeyError, InvalidStateError):  # Its caller has stopped waiting.
            future = self._open[key]
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)

    def close(self) -> None:
        self._closed = True
        for key in list(self._open):
            self.settle(key, RUN_ENDED)

    def _new(self) -> tuple[int, Future[Any]]:
        from concurrent.futures import Future

        future = self._open[key := next(self._ids)] = Future[Any]()
        future.add_done_callback(lambda _: self._open.pop(key))
        if self._closed:
            self.settle(key, RUN_ENDED)
        return key, future
