"""The conversation with one agent, over one stream after another."""

import contextlib
import functools
import itertools
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs

from gangrun.agent import wire
from gangrun.errors import Refusal
from gangrun.jobs import Host, exit_code
from gangrun.launcher.link.frame_stream import CLOSE_TIMEOUT, FrameStream
from gangrun.launcher.link.launcher_end import LauncherEnd
from gangrun.launcher.starts import NodeStarts
from gangrun.protocols import Stream
from gangrun.threads import in_background
from gangrun.wording import span

_TERMINATED = exit_code(-signal.SIGTERM)
CLOSED = "the connection to its agent closed"


class Handlers(NamedTuple):
    """The callbacks of a connection."""

    on_message: Callable[["Connection", wire.Message, bytes], None] = lambda *_: None
    on_loss: Callable[["Connection", str], None] = lambda *_: None
    on_signal: Callable[["Connection", str | None], None] = lambda *_: None
    """It hears of a signal to the agent or, with None, of the stream's end or a job's SIGTERM."""
    on_contact: Callable[["Connection", str | None], None] = lambda *_: None
    """It gets the reason for a break, and None once all that the break delayed has come."""


@attrs.define
class _Attempt:
    """One stream, and the agent's `hello` on it."""

    frames: FrameStream = attrs.field(init=False)
    answer: wire.Message | None = None
    is_over: threading.Event = attrs.Factory(threading.Event)


class Connection:
    """Greets one agent, sends it commands and questions, and reports a break or its loss."""

    def __init__(
        self,
        host: Host,
        mark: int,
        handlers: Handlers,
        lock: Any = None,
        *,
        is_adoptable: bool = False,
    ) -> None:
        """Under `lock`, the position of its `end` matches the events that it has handed on."""
        self.host, self.mark, self._handlers = host, mark, handlers
        self.end = LauncherEnd(time.monotonic, self._write, is_adoptable=is_adoptable)
        self.starts = NodeStarts()
        self.silent_beats = 0
        self.greeted, self.hostname = False, ""
        self.is_kept = False
        """The agent was told to outlive its stream."""
        self._has_said_goodbye = False
        self.closed_because: str | None = None
        """Why nothing more is heard from the agent."""
        self.has_left = False
        """Its host was given up, and is not gone to again."""
        self._current: _Attempt | None = None
        self._latest: _Attempt | None = None
        self.is_in_outage = False
        self._view: Mapping[str, str] | None = None
        self._questions: dict[int, queue.SimpleQueue[wire.Message]] = {}
        # An earlier supervisor's question may still be answered.
        self._ids = itertools.count(int.from_bytes(os.urandom(6), "big"))
        self._lock = lock or threading.RLock()

    @property
    def may_wait_for_us(self) -> bool:
        """The agent has answered no goodbye, and the end of its stream does not end it."""
        return self.is_kept and not self._has_said_goodbye

    def open(self, stream: Stream) -> None:
        with self._lock:
            self._current = self._begin(stream)

    def greet(self, timeout: float, op: str = "hello", **settings: Any) -> wire.Message:
        """Introduce ourselves, and return what the agent says about its node."""
        attempt = self._latest
        assert attempt
        self.send(op, mark=self.mark, **settings)
        is_over = attempt.is_over.wait(timeout)
        if attempt.answer and attempt.answer["version"] == wire.VERSION:
            return attempt.answer
        if is_over:
            raise attempt.frames.refusal(str(self.closed_because), CLOSE_TIMEOUT)
        raise attempt.frames.refusal(f"no answer in {span(timeout)}; see cluster.start_timeout", 0)

    def keep(self, seconds: float, saved_state: str | None = None) -> None:
        """Have the agent wait so long for a new stream, once this one has broken."""
        if not self.is_kept:
            self.is_kept = True
            self.send("keep", seconds=seconds, path=saved_state)

    def ask(self, op: str, **fields: Any) -> Callable[[], wire.Message | None]:
        """Send a question. The result waits for the answer, which is None if the agent is gone."""
        answers = self._questions[key := next(self._ids)] = queue.SimpleQueue[wire.Message]()
        self.send(op, id=key, **fields)

        def wait() -> wire.Message | None:
            while self.closed_because is None:
                with contextlib.suppress(queue.Empty):
                    return answers.get(timeout=0.1)
            return None

        return wait

    def send(self, op: str, **fields: Any) -> None:
        with self._lock:
            if self.closed_because is None:
                self.end.send({"op": op, **fields})

    def share(self, view: Mapping[str, str]) -> None:
        if view is not self._view:
            self.send("view", changes=wire.changes(self._view or {}, view), is_whole=not self._view)
            self._view = view

    def restore(self, saved: wire.Message) -> None:
        """Go on from another supervisor's connection. This one has no stream yet."""
        self.greeted = self.is_kept = self.is_in_outage = True
        self.hostname, self.has_left = saved["hostname"], saved.get("has_left", False)
        self.closed_because = "it was lost" if saved["position"] is None else None
        self.starts.restore(saved)
        self.end.restore(saved, saved["position"] or 0)

    def break_off(self, reason: str) -> None:
        with self._lock:
            if not (attempt := self._current) or self.closed_because:
                return
            self.end.break_off()
            self._current, self._latest, self.is_in_outage = None, None, True
            self._handlers.on_contact(self, reason)
        in_background(attempt.frames.close, 0)

    def attach(self, stream: Stream, supervisor: int, timeout: float) -> str:
        """Ask the agent to go on over this stream, and return its answer. Raises `Refusal`."""
        with self._lock:
            attempt = self._begin(stream)
            attempt.frames.write(wire.encode(self.end.request(supervisor) | {"mark": self.mark}))
        attempt.is_over.wait(timeout)
        with self._lock:
            answer, attempt.answer = attempt.answer, attempt.answer or {}  # A later one is void.
        if not answer:
            raise attempt.frames.refusal("no agent has answered", 0)
        if answer["result"] != "attached" or self.closed_because:
            attempt.frames.close(0)
        if (other := answer.get("hostname", self.hostname)) != self.hostname:
            raise Refusal(f"{self.host.name}: that now leads to {other}, not to {self.hostname}")
        return str(answer["result"])

    def report_lost(self, reason: str) -> None:
        """Report the node as lost, once. From then on, only its jobs' output is taken."""
        with self._lock:
            if self.closed_because is None:
                self.closed_because = reason
                if self.greeted:
                    self._handlers.on_loss(self, reason)
                    self.end.send({"op": "goodbye"})  # In case it still hears us.
        if attempt := self._latest:
            attempt.is_over.set()

    def close(self, timeout: float, *, goodbye: bool = True) -> str:
        with self._lock:
            if goodbye:
                self.send("goodbye")
            self.closed_because = self.closed_because or "the run was stopped"
        if not (attempt := self._latest):
            return ""
        attempt.is_over.set()
        return attempt.frames.close(timeout)

    def _begin(self, stream: Stream) -> _Attempt:
        attempt = _Attempt()
        handlers = (functools.partial(handler, attempt) for handler in (self._take, self._on_end))
        attempt.frames, self._latest = FrameStream(self.host, stream, *handlers), attempt
        return attempt

    def _write(self, frame: bytes) -> None:
        if self._current:
            self._current.frames.write(frame)

    def _on_end(self, attempt: _Attempt, problem: str | None) -> None:
        with self._lock:
            is_current = attempt is self._current
        if is_current and self.is_kept:
            self.break_off(problem or CLOSED)
        elif is_current:
            if self.greeted and not (problem or self.closed_because):
                self._handlers.on_signal(self, None)
            self.report_lost(problem or (CLOSED if self.greeted else "no agent started"))
        attempt.is_over.set()

    def _take(self, attempt: _Attempt, message: wire.Message, payload: bytes) -> None:
        is_signal = message["op"] == "signalled" or self._is_terminated(message)
        if is_signal and attempt is self._current and not self.closed_because:
            # Asking holds up this node's events, so that no exit is mistaken for a failure.
            self._handlers.on_signal(self, message.get("name"))
        with self._lock:
            if message["op"] == "hello" and attempt.answer is None:
                self._on_hello(attempt, message)
            elif attempt is self._current and (own := self.end.receive(message)):
                self._handle(own, payload)
            if attempt is self._current:
                self.silent_beats = 0
                if self.is_in_outage and self.end.has_caught_up and not self.closed_because:
                    self.is_in_outage = False
                    self._handlers.on_contact(self, None)

    def _is_terminated(self, message: wire.Message) -> bool:
        """A scheduler's SIGTERM may end a job before it reaches the agent."""
        start = self.starts.by_name.get(message["job"]) if message["op"] == "exited" else None
        return bool(start and not start.stopped and exit_code(message["code"]) == _TERMINATED)

    def _on_hello(self, attempt: _Attempt, answer: wire.Message) -> None:
        attempt.answer = answer
        if not self.greeted:
            self.greeted, self.hostname = True, answer.get("hostname", "")
        elif answer["result"] == "attached" and self.closed_because is None:
            self._current = attempt
            self.end.resume(answer, self._write)
        attempt.is_over.set()

    def _handle(self, message: wire.Message, payload: bytes) -> None:
        if message["op"] == "answer":
            if answers := self._questions.pop(message["id"], None):
                answers.put(message)
        elif message["op"] == "goodbye":
            self._has_said_goodbye = True
        elif message["op"] == "quit":
            self.report_lost(f"its agent quit: {message['reason']}")
        elif message["op"] == "output" or not (self.closed_because or message["op"] == "signalled"):
            self._handlers.on_message(self, message, payload)
