"""One `Stream` to an agent, as frames."""

import contextlib
import queue
from collections.abc import Callable, Iterator

from gangrun.agent import wire
from gangrun.bundle import AGENT, bundle
from gangrun.errors import Refusal
from gangrun.jobs import Host
from gangrun.protocols import Stream
from gangrun.threads import start_thread

CLOSE_TIMEOUT = 2.0
_BANNER_KEPT, _LINES_SHOWN = 2048, 6


class FrameStream:
    """Sends the agent's code, and then frames. A thread for each direction blocks nobody else."""

    def __init__(
        self,
        host: Host,
        stream: Stream,
        on_frame: Callable[[wire.Message, bytes], None],
        on_end: Callable[[str | None], None],
    ) -> None:
        """`on_end` gets None at the stream's end, and before that any reason to distrust it."""
        self._host, self._stream, self._on_frame, self._on_end = host.name, stream, on_frame, on_end
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._banner = b""
        self._outbox.put(bundle(AGENT, compress=not host.local))
        self._threads = start_thread(host.name, self._write), start_thread(host.name, self._read)

    def write(self, frame: bytes) -> None:
        self._outbox.put(frame)

    def close(self, timeout: float) -> str:
        self._outbox.put(None)
        self._threads[0].join(min(timeout, CLOSE_TIMEOUT))
        errors = self._stream.close(timeout)
        for thread in self._threads:
            thread.join(CLOSE_TIMEOUT)
        return errors

    def refusal(self, reason: str, timeout: float) -> Refusal:
        """Close a stream on which no agent has answered, and say why, in the host's own words."""
        self._outbox.put(None)
        errors = self._stream.close(timeout)
        said = f"{self._banner.decode(errors='replace').strip()}\n{errors}".strip().splitlines()
        for line in [line for line in said if line.startswith("gangrun: ")]:
            reason = line.removeprefix("gangrun: ")
            said.remove(line)
        lines = [f"{self._host}: {reason}", *(f"  | {line}" for line in said[-_LINES_SHOWN:])]
        return Refusal("\n".join(lines))

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # The reader will notice.
            while (data := self._outbox.get()) is not None:
                self._stream.write(data)

    def _read(self) -> None:
        decoder, is_garbled = wire.Decoder(), False
        for data in self._past_banner():
            try:
                for message, payload in () if is_garbled else decoder.feed(data):
                    self._on_frame(message, payload)
            except wire.WireError as error:
                is_garbled = True
                self._on_end(f"something else wrote to the agent's stream ({error})")
        self._on_end(None)

    def _past_banner(self) -> Iterator[bytes]:
        while data := self._stream.read():
            banner, greeting, rest = (self._banner + data).partition(wire.GREETING)
            self._banner = banner[-_BANNER_KEPT:]
            if greeting:
                yield rest
                yield from iter(self._stream.read, b"")
