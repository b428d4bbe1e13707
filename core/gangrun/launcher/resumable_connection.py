"""A connection that goes on over a new stream, with no frame lost or repeated."""

import collections
import functools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from gangrun.agent import wire
from gangrun.errors import Refusal
from gangrun.launcher.connection import CLOSED, Connection, Handlers
from gangrun.launcher.frame_stream import FrameStream
from gangrun.protocols import Host, Stream
from gangrun.threads import in_background

_SAVED_COMMANDS = ("reserve", "submit", "stop", "signal", "warn", "dump", "check")
"""The commands that follow from the supervisor's state, and wait until that is saved."""
_UNNUMBERED = ("hello", "beat", "credit", "measure", "acknowledge", "goodbye")
"""The commands that are of use only now, and are not sent again."""
_FOR_ONE_SUPERVISOR = ("call", "answer", "usage")


@attrs.define
class _Attempt:
    """One stream, and the agent's first answer on it."""

    answer: wire.Message | None = None
    is_over: threading.Event = attrs.Factory(threading.Event)


class ResumableConnection(Connection):
    """Counts the agent's frames, and keeps each command until the agent has it."""

    def __init__(
        self,
        host: Host,
        mark: int,
        handlers: Handlers,
        on_contact: Callable[["ResumableConnection", str | None], None],
        lock: threading.RLock,
    ) -> None:
        """`on_contact` gets the reason for a break, and None once all that it delayed has come.

        Under `lock`, each connection's `position` matches the events that it has handed on.
        """
        super().__init__(host, mark, handlers)
        self._on_contact, self._lock = on_contact, lock
        self.position = self.order = self._number = 0
        self.is_kept = False
        """The agent was told to outlive its stream."""
        self.held: collections.deque[wire.Message] = collections.deque()
        self._unconfirmed: collections.deque[wire.Message] = collections.deque()
        self._current: _Attempt | None = _Attempt({})
        self._view: Mapping[str, str] | None = None
        self._backlog_end = self._inherited = 0
        self._clock_lead = 0.0

    @property
    def has_stream(self) -> bool:
        return self._current is not None

    def open(self, stream: Stream) -> None:
        assert self._current
        self._frames = self._frames_for(self._current, stream)

    def send(self, op: str, **fields: Any) -> None:
        with self._lock:
            if op in _UNNUMBERED or self.closed_because:
                super().send(op, **fields)
            elif op in _SAVED_COMMANDS:
                self.order += 1
                self.held.append({"op": op, **fields, "order": self.order})
            else:
                self._send_numbered({"op": op, **fields})

    def release(self, order: int) -> None:
        """Send the held commands, up to this one."""
        with self._lock:
            while self.held and self.held[0]["order"] <= order:
                self._send_numbered(self.held.popleft())

    def share(self, view: Mapping[str, str]) -> None:
        if view is not self._view:
            self.send("view", changes=wire.changes(self._view or {}, view), is_whole=not self._view)
            self._view = view

    def saved(self) -> wire.Message:
        with self._lock:
            orders = [command for command in (*self._unconfirmed, *self.held) if "order" in command]
            return {"hostname": self.hostname, "order": self.order, "orders": orders}

    def restore(self, saved: wire.Message) -> None:
        """Go on from another supervisor's connection. This one has no stream yet."""
        self.greeted, self.is_kept, self.hostname = True, True, saved["hostname"]
        self._current, self.position, self.order = None, saved["position"], saved["order"]
        self.held.extend(saved["orders"])
        self.release(self.order)

    def break_off(self, reason: str) -> None:
        with self._lock:
            if not (self.has_stream and self.closed_because is None):
                return
            frames, self._frames, self._current = self._frames, None, None
            self._on_contact(self, reason)
        if frames:
            in_background(frames.close, 0)

    def attach(self, stream: Stream, supervisor: int, timeout: float) -> str:
        """Ask the agent to go on over this stream, and return its answer. Raises `Refusal`."""
        frames = self._frames_for(attempt := _Attempt(), stream)
        where = {"position": self.position, "order": self.order}
        with self._lock:
            self._frames = frames  # So that `close` ends the wait.
            frames.send({"op": "attach", "mark": self.mark, "supervisor": supervisor, **where})
        attempt.is_over.wait(timeout)
        with self._lock:
            answer, attempt.answer = attempt.answer, attempt.answer or {}
        if not answer:
            raise frames.refusal("no agent has answered", 0)
        if answer["result"] != "attached" or self.closed_because:
            frames.close(0)
        if (other := answer.get("hostname", self.hostname)) != self.hostname:
            raise Refusal(f"{self.host.name}: that now leads to {other}, not to {self.hostname}")
        return str(answer["result"])

    def _send_numbered(self, command: wire.Message) -> None:
        self._number += 1
        self._unconfirmed.append(numbered := command | {"number": self._number})
        self._write(numbered)

    def _write(self, message: wire.Message) -> None:
        if self.has_stream:
            super()._write(message)

    def _frames_for(self, attempt: _Attempt, stream: Stream) -> FrameStream:
        handlers = (functools.partial(handler, attempt) for handler in (self._take, self._ended))
        return FrameStream(self.host, stream, *handlers)

    def _take(self, attempt: _Attempt, message: wire.Message, payload: bytes) -> None:
        is_signal = message["op"] == "signalled"
        if is_signal and attempt is self._current:  # It may be slow, and must not hold the lock.
            self._receive(message, payload)
        with self._lock:
            if attempt.answer is None:
                attempt.answer = message
                attempt.is_over.set()
                if message["result"] == "attached" and self.closed_because is None:
                    self._resume_stream(attempt, message)
            elif attempt is self._current and message["op"] == "beat":
                self._confirm(message["number"])
            elif attempt is self._current:
                self._deliver(None if is_signal else message, payload)

    def _resume_stream(self, attempt: _Attempt, answer: wire.Message) -> None:
        self._current, self._clock_lead = attempt, time.monotonic() - answer["now"]
        self._backlog_end, self._inherited = answer["end"], answer["inherited"]
        self._confirm(answer["number"])
        for command in ({"op": "beat"}, *self._unconfirmed):
            self._write(command)
        if self.position == self._backlog_end:
            self._on_contact(self, None)

    def _confirm(self, number: int) -> None:
        self.silent_beats = 0
        while self._unconfirmed and self._unconfirmed[0]["number"] <= number:
            self._unconfirmed.popleft()

    def _deliver(self, message: wire.Message | None, payload: bytes) -> None:
        self.position += 1
        if message and (
            self.position > self._inherited or message["op"] not in _FOR_ONE_SUPERVISOR
        ):
            age = time.monotonic() - self._clock_lead - message.pop("at")
            is_late = self.position <= self._backlog_end and message["op"] in ("output", "exited")
            self._receive(message | {"age": age} if is_late else message, payload)
        if self.position == self._backlog_end and self.closed_because is None:
            self._on_contact(self, None)

    def _ended(self, attempt: _Attempt, problem: str | None) -> None:
        attempt.is_over.set()
        if attempt is self._current:
            self.break_off(problem or CLOSED) if self.is_kept else self._on_end(problem)
