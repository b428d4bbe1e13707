"""A node's standbys: when each is started, given up and started again, and which one a job gets."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable

from .. import wire
from ..loop import Loop
from ..process import keeper
from ..process.keeper_pool import KeeperPool
from . import memory
from .standby import Standby

_TICK, _FIRST_PAUSE, _URGENT_WAIT = 0.5, 10.0, 600.0
_SIZE = 1 << 30
"""What a standby is expected to take."""
_FREE_TO_START, _FREE_TO_STAY = 0.25, 0.15


class _Order:
    """The supervisor's wish for one standby, which may outlast several processes."""

    def __init__(self, message: wire.Message, spec: keeper.JobSpec) -> None:
        self.message, self.spec, self.stages = message, spec, message["imports"]["stages"]
        self.process: Standby | None = None
        self.is_ready, self.said = False, (False, "")
        self.limit = ""
        """Why it makes only some of the job's imports, if so."""
        self.not_before, self.pause = 0.0, _FIRST_PAUSE

    @property
    def is_urgent(self) -> bool:
        """It is for a first start, beside which nothing of its role is running."""
        return bool(self.message["imports"].get("is_urgent"))

    @property
    def children(self) -> list[wire.Message]:
        return list(self.message["imports"].get("children", ()))

    def extends(self, old: _Order) -> bool:
        lists = (self.stages, old.stages), (self.children, old.children)
        return self.spec == old.spec and all(own[: len(first)] == first for own, first in lists)

    def send_stages(self) -> None:
        assert self.process
        self.is_ready = False
        self.process.send(self.message["imports"] | {"op": "import", "stages": self.stages})


class Standbys:
    """A standby's death is no failure. `report` hears whether each job is warm, and why not."""

    def __init__(self, loop: Loop, keepers: KeeperPool, report: Callable[..., None]) -> None:
        self._loop, self._keepers, self._report = loop, keepers, report
        self._orders: dict[str, _Order] = {}
        self._processes: list[Standby] = []
        self._avoided: set[tuple[str, str]] = set()
        self._becoming: dict[str, Standby] = {}
        self._at_once = max(len(os.sched_getaffinity(0)) // 2, 1)
        loop.later(0, self._tick)

    def __bool__(self) -> bool:
        """Some process is left."""
        self._processes = [process for process in self._processes if not process.is_gone]
        return bool(self._processes)

    def order(self, message: wire.Message, spec: keeper.JobSpec) -> None:
        """A longer record of the same start only adds to what the standby has."""
        role, imports = message["job"].partition("/")[0], message["imports"]
        for record in (imports, *imports.get("children", ())):
            fit = itertools.takewhile(
                lambda s: (role, s["name"]) not in self._avoided, record["stages"]
            )
            record["stages"] = list(fit)
        old, new = self._orders.get(message["job"]), _Order(message, spec)
        if not (old and new.extends(old)):
            self.drop(message["job"])
            self._orders[message["job"]] = new
            self._start_due()
        else:
            old.message, old.stages = message, old.stages if old.limit else new.stages
            if old.process:
                old.send_stages()
                self._say(old, "it is importing")

    def avoid(self, job: str, module: str) -> None:
        """The role's standbys are to stop at this import, since one has turned out not to fit."""
        self._avoided.add((job.partition("/")[0], module))

    def drop(self, job: str | None = None) -> None:
        for name in [job] if job else [*self._orders, *self._becoming]:
            if process := self._becoming.pop(name, None):
                process.drop()
            if (order := self._orders.pop(name, None)) and order.process:
                order.process.drop()

    def renew(self, seconds: float) -> None:
        for process in self._processes:
            process.renew(seconds)

    def become(
        self, job: str, spec: keeper.JobSpec, link: str, done: Callable[..., object]
    ) -> bool:
        """Have a standby turn into the job, if one is fit to try."""

        def distance(name: str) -> int:
            return len(wire.changes(self._orders[name].spec.env, spec.env))

        role = job.partition("/")[0]
        of_spare = [
            n for n, o in self._orders.items() if o.message["is_spare"] and n.startswith(f"{role}/")
        ]
        if (name := min(of_spare, key=distance, default=job)) not in self._orders:
            return False
        order = self._orders[name]
        is_alike = order.spec._replace(argv=len(order.spec.argv), env=0) == spec._replace(
            argv=len(spec.argv), env=0
        )
        if not (order.process and is_alike and (order.is_ready or order.is_urgent)):
            self._say(
                order, f"it starts cold: {order.said[1] if is_alike else 'its command has changed'}"
            )
            self.drop(name)
            return False
        del self._orders[name]
        self._becoming[job] = order.process
        order.process.become(spec, link, 0 if order.is_ready else _URGENT_WAIT, done)
        return True

    def _tick(self) -> None:
        running = [order for order in self._orders.values() if order.process]
        if running and (short := -memory.spare(_FREE_TO_STAY)) > 0:
            for order in running[: 1 + int(short // _SIZE)]:
                assert order.process
                order.process.drop()
        self._start_due()
        self._loop.later(_TICK, self._tick)

    def _start_due(self) -> None:
        orders, now = self._orders.values(), self._loop.now()
        importing = sum(bool(order.process and not order.is_ready) for order in orders)
        for order in (o for o in orders if o.stages and not o.process and o.not_before <= now):
            if importing >= self._at_once and not order.is_urgent:
                self._say(order, "it waits for its turn to import")
            elif memory.spare(_FREE_TO_START) < (importing + 1) * (1 + len(order.children)) * _SIZE:
                self._say(order, "too little memory is free")
            else:
                self._start(order)
                importing += 1

    def _start(self, order: _Order) -> None:
        def on_answer(answer: wire.Message) -> None:
            if answer["op"] == "ready" and answer["size"] == len(order.stages) + len(
                order.children
            ):
                order.is_ready = True
                self._say(order, order.limit or answer["why"])
            elif answer["op"] == "unsafe":  # Another process makes the imports before that one.
                order.stages, order.limit = order.stages[: answer["stage"]], answer["why"]
                order.not_before = -1
                self._say(order, answer["why"], is_final=True)
            elif answer["op"] == "gone":
                order.process, order.is_ready = None, False
                if order.not_before >= 0:
                    order.not_before, order.pause = self._loop.now() + order.pause, 2 * order.pause
                    self._say(order, "its standby has ended, or has given way for memory")
            self._start_due()

        try:
            process = Standby(
                self._loop, self._keepers, order.spec, order.message["warm"], on_answer
            )
        except OSError as error:
            order.not_before = self._loop.now() + order.pause
            self._say(order, f"no standby could be started: {error.strerror}")
            return
        order.process, order.not_before = process, 0
        self._processes.append(process)
        order.send_stages()
        self._say(order, "it is importing")

    def _say(self, order: _Order, why: str, *, is_final: bool = False) -> None:
        news = order.is_ready, why
        if self._orders.get(order.message["job"]) is order and news != order.said:
            order.said = news
            self._report(
                job=order.message["job"], is_warm=order.is_ready, why=why, is_final=is_final
            )
