"""The agent's side of one standby: its process, its orders, and its turning into the job."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Callable

from .. import wire
from ..inside.bootstrap import HAS_BOOTSTRAP
from ..loop import Channel, Loop
from ..process import keeper
from ..process.command import Command
from ..process.keeper_pool import KeeperPool

_ANSWER_TIMEOUT = 3.0


class Standby:
    """It runs under a keeper, as a job does. Its channel and its output are left for the `Job`.

    `on_answer` hears that it is `ready`, or that an import was `unsafe`, or that it is `gone`.
    """

    def __init__(
        self,
        loop: Loop,
        keepers: KeeperPool,
        spec: keeper.JobSpec,
        python: list[str],
        on_answer: Callable[[wire.Message], object],
    ) -> None:
        self._loop, self._keepers, self.spec, self._python = loop, keepers, spec, python
        self._on_answer, self._orders = on_answer, list[wire.Message]()
        self._socket: Channel | None = None
        self._channel = self._output = -1
        self.is_gone = self._is_dropped = False
        # A Python that missed the bootstrap would run the job at once.
        probe = {**spec.env, wire.WARM: "probe"}
        Command(loop, keepers, [*python, "-c", ""], probe, 60, self._on_probe)

    def send(self, order: wire.Message) -> None:
        self._socket.send(order) if self._socket else self._orders.append(order)

    def renew(self, seconds: float) -> None:
        if self._socket:
            with contextlib.suppress(OSError):
                os.write(self._channel, wire.encode({"op": "renew", "seconds": seconds}))

    def become(
        self, spec: keeper.JobSpec, link: str, wait: float, done: Callable[..., object]
    ) -> None:
        """`done` gets the job's channel and output, or else the reason once nothing is left."""
        why = ["it did not answer"]

        def on_answer(answer: wire.Message) -> None:
            if answer["op"] == "started":
                orders, self._socket, self.is_gone = self._socket, None, True
                assert orders
                orders.close()
                done("", self._channel, self._output)
            elif answer["op"] == "gone":
                done(why[0])
            elif answer["op"] != "ready":
                why[0] = answer["why"]

        changed = wire.changes(self.spec.env, spec.env, gone=None)
        changed.pop("PYTHONPATH", None)  # It differs only by the link.
        words, self._on_answer = spec.argv[len(self._python) :], on_answer
        self.send({"op": "start", "changes": changed, "arguments": words, "link": link})
        self._loop.later(wait + _ANSWER_TIMEOUT, self.drop)

    def drop(self) -> None:
        """Kill it. It is `gone` only once its keeper is."""
        if self.is_gone or self._is_dropped:
            return
        self._is_dropped = True
        if self._socket:
            orders, self._socket = self._socket, None
            orders.close()
            Channel(self._loop, self._channel, lambda _: None, self._on_gone).send(
                {"op": "stop", "grace": 0}
            )

    def _on_probe(self, problem: str, lines: list[str]) -> None:
        if not problem.endswith(f" code {HAS_BOOTSTRAP}"):
            self._on_answer({"op": "unsafe", "stage": 0, "why": "its Python lacks the bootstrap"})
            self._is_dropped = True
        with contextlib.suppress(OSError):
            if not self._is_dropped:
                self._start()
        if not self._socket:
            self._on_gone()

    def _start(self) -> None:
        near, far = socket.socketpair()
        with near, far:
            self._channel, self._output, fds = keeper.open_descriptors(self.spec, far.fileno())
            os.set_blocking(self._channel, False)
            self._socket = Channel(self._loop, near.detach(), self._on_message, self._on_close)
        self._keepers.fork(self.spec._replace(env={**self.spec.env, wire.WARM: "standby"}), fds)
        for order in self._orders:
            self._socket.send(order)

    def _on_message(self, answer: wire.Message) -> None:
        self._on_answer(answer)

    def _on_close(self) -> None:
        if self._socket:
            self.drop()

    def _on_gone(self) -> None:
        if self._output >= 0:
            os.close(self._output)
        self.is_gone = True
        self._on_answer({"op": "gone"})
