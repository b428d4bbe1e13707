"""The launcher's end of the stream to one agent."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from gangrun.agent import wire
from gangrun.errors import Refusal, span
from gangrun.launcher.bundle import bundle
from gangrun.protocols import Host, Stream
from gangrun.threads import start_thread

CLOSED = "the connection to its agent closed"
_BANNER_KEPT, _LINES_SHOWN = 2048, 6
_CLOSE_TIMEOUT = 2.0


class Connection:
    """The stream to one agent, with a thread for each direction so that it blocks nobody else."""

    def __init__(
        self,
        host: Host,
        stream: Stream,
        on_message: Callable[["Connection", wire.Message, bytes], None],
        on_loss: Callable[["Connection", str], None],
        on_signal: Callable[["Connection", str | None], None],
    ) -> None:
        """`on_signal` hears of a signal to the agent or, with None, of the stream's end."""
        self.host = host
        self.silent_beats = 0
        self._stream, self._on_message, self._on_loss = stream, on_message, on_loss
        self._on_signal = on_signal
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._answered = threading.Event()
        self._facts: wire.Message | None = None
        self._banner = b""
        self._questions: dict[int, queue.SimpleQueue[wire.Message]] = {}
        self._ids = itertools.count()
        self._lock = threading.Lock()
        self.closed_because: str | None = None
        """Why nothing more is heard from the agent."""
        self._outbox.put(bundle())
        self._writer = start_thread(host.name, self._write)
        self._reader = start_thread(host.name, self._read)

    @property
    def greeted(self) -> bool:
        return self._facts is not None

    def greet(self, timeout: float, op: str = "hello", **settings: Any) -> wire.Message:
        """Introduce ourselves, and return what the agent says about its node."""
        self.send(op, **settings)
        answered = self._answered.wait(timeout)
        if self._facts is not None and self._facts["version"] == wire.VERSION:
            return self._facts
        errors = self._stream.close(_CLOSE_TIMEOUT if answered else 0)
        reason = (
            self.closed_because
            if answered
            else f"no answer in {span(timeout)}; see cluster.start_timeout"
        )
        said = f"{self._banner.decode(errors='replace').strip()}\n{errors}".strip().splitlines()
        for line in [line for line in said if line.startswith("gangrun: ")]:
            reason = line.removeprefix("gangrun: ")
            said.remove(line)
        lines = [f"{self.host.name}: {reason}", *(f"  | {line}" for line in said[-_LINES_SHOWN:])]
        raise Refusal("\n".join(lines))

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
            self._outbox.put(wire.encode({"op": op, **fields}))

    def report_lost(self, reason: str) -> None:
        """Report the node as lost, once. From then on, only its jobs' output is taken."""
        with self._lock:
            if self.closed_because is None:
                self.closed_because = reason
                if self.greeted:
                    self._on_loss(self, reason)
                    self._outbox.put(wire.encode({"op": "goodbye"}))  # In case it still hears us.
        self._answered.set()

    def close(self, patience: float) -> str:
        self.send("goodbye")
        with self._lock:
            self.closed_because = self.closed_because or "the run was stopped"
        self._answered.set()
        self._outbox.put(None)
        self._writer.join(min(patience, _CLOSE_TIMEOUT))
        errors = self._stream.close(patience)
        for thread in (self._reader, self._writer):
            thread.join(_CLOSE_TIMEOUT)
        return errors

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # The reader will notice.
            while (data := self._outbox.get()) is not None:
                self._stream.write(data)

    def _read(self) -> None:
        decoder, is_garbled = wire.Decoder(), False
        for data in self._past_banner():
            self.silent_beats = 0
            try:
                for message, payload in () if is_garbled else decoder.feed(data):
                    self._receive(message, payload)
            except wire.WireError as error:
                is_garbled = True
                self.report_lost(f"something else wrote to the agent's stream ({error})")
        if self.greeted and self.closed_because is None:
            self._on_signal(self, None)
        self.report_lost(CLOSED if self.greeted else "no agent started")

    def _past_banner(self) -> Iterator[bytes]:
        while data := self._stream.read():
            banner, greeting, rest = (self._banner + data).partition(wire.GREETING)
            self._banner = banner[-_BANNER_KEPT:]
            if greeting:
                yield rest
                yield from iter(self._stream.read, b"")

    def _receive(self, message: wire.Message, payload: bytes) -> None:
        if message["op"] == "hello":
            self._facts = message
            self._answered.set()
        elif message["op"] == "signalled":
            # Asking holds up this node's events, so that no exit is mistaken for a failure.
            if self.closed_because is None:
                self._on_signal(self, message["name"])
        elif message["op"] == "answer":
            self._questions.pop(message["id"]).put(message)
        elif message["op"] == "quit":
            self.report_lost(f"its agent quit: {message['reason']}")
        elif message["op"] != "beat":
            with self._lock:
                if self.closed_because is None or message["op"] == "output":
                    self._on_message(self, message, payload)
