"""Asking the devices' driver from a process of its own, so that a hung one stalls no agent."""

from __future__ import annotations

import functools
import os
import signal
import socket
from collections.abc import Callable, Mapping

from .. import procs, wire
from ..loop import Channel, Loop
from . import detection

Answer = Callable[[wire.Message], object]
"""It gets `devices`, which is None on a node with no driver that we know, and an `error` or ""."""


class DriverReader:
    """Keeps a child that reads the driver on request. Callers who ask at once share one answer."""

    def __init__(self, loop: Loop, env: Mapping[str, str], *, is_wanted: bool) -> None:
        self._loop, self._read = loop, detection.reader(env) if is_wanted else None
        self._channel: Channel | None = None
        self._waiting: list[Answer] = []
        self._is_asked = self._was_retried = False

    def ask(self, timeout: float, answer: Answer) -> None:
        own = functools.partial(answer)  # A caller who polls gives the same callback each time.

        def give_up() -> None:
            if own in self._waiting:
                self._waiting.remove(own)
                answer({"devices": [], "error": f"no answer in {timeout:g} s"})

        if not self._read:
            answer({"devices": None, "error": ""})
            return
        self._waiting.append(own)
        self._loop.later(timeout, give_up)
        self._send()

    def _send(self) -> None:
        if self._is_asked:
            return
        try:
            self._channel = self._channel or self._start()
        except OSError:  # With no process to ask from, nothing is known against the driver.
            self._on_answer({"devices": None, "error": ""})
            return
        self._is_asked = True
        self._channel.send({})

    def _start(self) -> Channel:
        near, far = socket.socketpair()
        with near, far:
            if not os.fork():
                try:
                    assert self._read
                    _serve(far, self._read)
                finally:
                    os._exit(0)
            return Channel(self._loop, near.detach(), self._on_answer, self._on_exit)

    def _on_answer(self, message: wire.Message) -> None:
        self._is_asked = self._was_retried = False
        waiting, self._waiting = self._waiting, []
        for answer in waiting:
            answer(message)

    def _on_exit(self) -> None:
        was_asked, self._channel, self._is_asked = self._is_asked, None, False
        if was_asked and self._was_retried:
            self._on_answer({"devices": [], "error": "its library has crashed"})
        elif was_asked:
            self._was_retried = True
            self._send()


def _serve(agent: socket.socket, read: Callable[[], wire.Message]) -> None:
    signal.set_wakeup_fd(-1)
    procs.die_with_parent()
    procs.rename("gangrun-driver")
    os.dup2(1, 2)  # The launcher waits for the end of standard error, and this process may hang.
    procs.close_all_but({0, 1, 2, agent.fileno()})
    while agent.recv(1 << 10):
        agent.sendall(wire.encode(read()))
