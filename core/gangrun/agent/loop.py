"""A small event loop. asyncio would double the agent's start-up time, and does not survive fork."""

from __future__ import annotations

import heapq
import itertools
import os
import select
import signal
import time
from collections.abc import Callable, Mapping

from . import procs, wire

Callback = Callable[[], object]
OnMessage = Callable[[wire.Message], object]
_TICK = 1.0


def read_some(fd: int, size: int) -> bytes | None:
    """Read without blocking. Returns None if nothing has come yet, and b"" at the end."""
    try:
        return os.read(fd, size)
    except BlockingIOError:
        return None
    except OSError:
        return b""


class Loop:
    """Calls back when a descriptor is ready, a signal has come, or a timer is due."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._readers: dict[int, Callback] = {}
        self._writers: dict[int, Callback] = {}
        self._registered: set[int] = set()
        self._timers: list[tuple[float, int, Callback]] = []
        self._order = itertools.count()
        self._suspended = 0.0
        self._handlers: dict[int, Callback] = {}
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        self.on_readable(self._signals, self._dispatch_signals)

    def on_readable(self, fd: int, callback: Callback | None) -> None:
        self._watch(self._readers, fd, callback)

    def on_writable(self, fd: int, callback: Callback | None) -> None:
        self._watch(self._writers, fd, callback)

    def forget(self, fd: int) -> None:
        self.on_readable(fd, None)
        self.on_writable(fd, None)

    def on_signal(self, signum: int, callback: Callback) -> None:
        self._handlers[signum] = callback
        procs.catch(signum)

    def now(self) -> float:
        """The time in seconds, less any for which this process was suspended."""
        return time.monotonic() - self._suspended

    def later(self, delay: float, callback: Callback) -> None:
        heapq.heappush(self._timers, (self.now() + delay, next(self._order), callback))

    def run_until(self, done: Callable[[], bool]) -> None:
        while not done():
            began = self.now()
            wait = min(max(self._timers[0][0] - began, 0), _TICK) if self._timers else None
            ready = self._epoll.poll(wait)
            if wait is not None and (late := self.now() - began - wait) > _TICK:
                self._suspended += late
            for fd, events in ready:
                if events & ~select.EPOLLOUT and fd in self._readers:
                    self._readers[fd]()
                if events & ~select.EPOLLIN and fd in self._writers:
                    self._writers[fd]()
            now = self.now()
            while self._timers and self._timers[0][0] <= now:
                heapq.heappop(self._timers)[2]()

    def _watch(self, table: dict[int, Callback], fd: int, callback: Callback | None) -> None:
        if callback is not None:
            table[fd] = callback
        elif table.pop(fd, None) is None:
            return
        mask = select.EPOLLIN * (fd in self._readers) | select.EPOLLOUT * (fd in self._writers)
        if not mask:
            self._epoll.unregister(fd)
            self._registered.remove(fd)
        elif fd in self._registered:
            self._epoll.modify(fd, mask)
        else:
            self._epoll.register(fd, mask)
            self._registered.add(fd)

    def _dispatch_signals(self) -> None:
        for signum in set(os.read(self._signals, 4096)) & self._handlers.keys():
            self._handlers[signum]()


class Sender:
    """Sends frames without blocking."""

    def __init__(self, loop: Loop, fd: int) -> None:
        self._loop, self._fd = loop, fd
        self.unsent = bytearray()
        os.set_blocking(fd, False)

    def send(self, message: Mapping[str, object], payload: bytes = b"") -> None:
        self.write(wire.encode(message, payload))

    def write(self, frame: bytes) -> None:
        if self._fd >= 0:
            self.unsent += frame
            self._write()

    def close(self) -> None:
        self._loop.forget(self._fd)
        os.close(self._fd)
        self._fd, self.unsent = -1, bytearray()

    def _write(self) -> None:
        try:
            del self.unsent[: os.write(self._fd, self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self.unsent.clear()  # The peer is gone, but its last frames are still to be read.
        self._loop.on_writable(self._fd, self._write if self.unsent else None)


class Channel:
    """Receives and sends frames on one descriptor, which it owns, without blocking."""

    def __init__(self, loop: Loop, fd: int, on_message: OnMessage, on_close: Callback) -> None:
        self._loop, self._fd, self._sender = loop, fd, Sender(loop, fd)
        self._on_message, self._on_close = on_message, on_close
        self._decoder = wire.Decoder()
        self.closed = False
        loop.on_readable(fd, self._read)

    def send(self, message: Mapping[str, object]) -> None:
        if not self.closed:
            self._sender.send(message)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.forget(self._fd)
            os.close(self._fd)
            self._on_close()

    def _read(self) -> None:
        try:
            data = os.read(self._fd, 1 << 16)
            frames = self._decoder.feed(data)
        except BlockingIOError:
            return
        except (OSError, wire.WireError):
            data, frames = b"", []
        for message, _ in frames:
            if not self.closed:
                self._on_message(message)
        if not data:
            self.close()
