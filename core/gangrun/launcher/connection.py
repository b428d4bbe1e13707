"""The launcher's end of the conversation with one agent."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from gangrun.agent import wire
from gangrun.launcher.frame_stream import CLOSE_TIMEOUT, FrameStream
from gangrun.launcher.starts import NodeStarts
from gangrun.protocols import Host, Stream
from gangrun.wording import span

CLOSED = "the connection to its agent closed"


class Handlers(NamedTuple):
    """The callbacks of a connection."""

    on_message: Callable[["Connection", wire.Message, bytes], None] = lambda *_: None
    on_loss: Callable[["Connection", str], None] = lambda *_: None
    on_signal: Callable[["Connection", str | None], None] = lambda *_: None
    """It hears of a signal to the agent or, with None, of the stream's end."""


class Connection:
    """Greets one agent, sends it commands and questions, and reports its loss."""

    def __init__(self, host: Host, mark: int, handlers: Handlers) -> None:
        self.host, self.mark, self._handlers = host, mark, handlers
        self.starts = NodeStarts()
        self.silent_beats = 0
        self.greeted, self.hostname = False, ""
        self.closed_because: str | None = None
        """Why nothing more is heard from the agent."""
        self._frames: FrameStream | None = None
        self._answered = threading.Event()
        self._facts: wire.Message | None = None
        self._questions: dict[int, queue.SimpleQueue[wire.Message]] = {}
        self._ids = itertools.count()
        self._lock = threading.RLock()

    def open(self, stream: Stream) -> None:
        self._frames = FrameStream(self.host, stream, self._receive, self._on_end)

    def greet(self, timeout: float, op: str = "hello", **settings: Any) -> wire.Message:
        """Introduce ourselves, and return what the agent says about its node."""
        frames = self._frames
        assert frames
        self.send(op, mark=self.mark, **settings)
        answered = self._answered.wait(timeout)
        if self._facts is not None and self._facts["version"] == wire.VERSION:
            return self._facts
        if answered:
            raise frames.refusal(str(self.closed_because), CLOSE_TIMEOUT)
        raise frames.refusal(f"no answer in {span(timeout)}; see cluster.start_timeout", 0)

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
        if self.closed_because is None:
            self._write({"op": op, **fields})

    def report_lost(self, reason: str) -> None:
        """Report the node as lost, once. From then on, only its jobs' output is taken."""
        with self._lock:
            if self.closed_because is None:
                self.closed_because = reason
                if self.greeted:
                    self._handlers.on_loss(self, reason)
                    self._write({"op": "goodbye"})  # In case it still hears us.
        self._answered.set()

    def close(self, timeout: float, *, goodbye: bool = True) -> str:
        if goodbye:
            self.send("goodbye")
        with self._lock:
            self.closed_because = self.closed_because or "the run was stopped"
        self._answered.set()
        return frames.close(timeout) if (frames := self._frames) else ""

    def _write(self, message: wire.Message) -> None:
        if frames := self._frames:
            frames.send(message)

    def _on_end(self, problem: str | None) -> None:
        if self.greeted and not (problem or self.closed_because):
            self._handlers.on_signal(self, None)
        self.report_lost(problem or (CLOSED if self.greeted else "no agent started"))

    def _receive(self, message: wire.Message, payload: bytes) -> None:
        self.silent_beats = 0
        if message["op"] == "hello":
            self._facts, self.greeted, self.hostname = message, True, message.get("hostname", "")
            self._answered.set()
        elif message["op"] == "signalled":
            # Asking holds up this node's events, so that no exit is mistaken for a failure.
            if self.closed_because is None:
                self._handlers.on_signal(self, message["name"])
        elif message["op"] == "answer":
            self._questions.pop(message["id"]).put(message)
        elif message["op"] == "quit":
            self.report_lost(f"its agent quit: {message['reason']}")
        elif message["op"] != "beat":
            with self._lock:
                if self.closed_because is None or message["op"] == "output":
                    self._handlers.on_message(self, message, payload)
