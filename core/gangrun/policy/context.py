"""What the parts of the supervisor share: the run's state, the time, and the actions due."""

import heapq
import itertools
from collections.abc import Callable

from gangrun.engine import MAIN_PORT, Role
from gangrun.errors import Refusal, did_you_mean
from gangrun.plan.render import Renderer
from gangrun.policy import actions
from gangrun.policy.commands import Reply
from gangrun.policy.evidence import Tails
from gangrun.policy.outcome import Outcome
from gangrun.policy.root_cause import Failure
from gangrun.policy.state import LiveGang, LiveJob, Phase, Roster
from gangrun.stores.layout import Server


class Board:
    def __init__(self, roster: Roster, renderer: Renderer, tails: Tails, now: float) -> None:
        self.roster, self.renderer, self.tails = roster, renderer, tails
        self.now = self.born = now
        self.outcome: Outcome | None = None
        self.actions: list[actions.Action] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    @property
    def deadline(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def later(self, delay: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self.now + delay, next(self._order), callback))

    def if_still(self, gang: LiveGang, delay: float, callback: Callable[[], None]) -> None:
        """Call back after `delay`, unless the gang has moved on by then."""
        stamp = gang.starts, gang.phase
        self.later(delay, lambda: callback() if (gang.starts, gang.phase) == stamp else None)

    def run_timers(self) -> None:
        while self._timers and self._timers[0][0] <= self.now:
            heapq.heappop(self._timers)[2]()

    def move(self, gang: LiveGang, phase: Phase) -> None:
        self.roster.move(gang, phase)
        self.record(
            "gang", role=gang.role.name, gang=gang.plan.index, phase=phase, attempt=gang.attempt
        )

    def server(self, gang: LiveGang) -> Server:
        leader = self.renderer.member(gang.plan.slots[0])
        return Server(
            role=gang.role.name,
            index=gang.plan.index,
            host=leader.node.address,
            port=leader.ports[MAIN_PORT],
            ports={name: port for name, port in leader.ports.items() if name != MAIN_PORT},
            attempt=gang.attempt,
        )

    def publish(self, gang: LiveGang) -> None:
        if gang.role.service and gang.whole:
            gang.published = True
            self.actions.append(actions.Publish(self.server(gang), waiting=gang.unadmitted))

    def withdraw(self, gang: LiveGang) -> None:
        if gang.published:
            gang.published = False
            self.actions.append(actions.Withdraw(gang.role.name, gang.plan.index))

    def failure(self, job: LiveJob, what: str) -> Failure:
        words = self.tails.last_words(job.name)
        return Failure(
            node=job.slot.node, job=job.name, what=what, onset=self.now, last_words=words
        )

    def reply(self, to: Reply, **answer: object) -> None:
        self.actions.append(actions.Reply(to, answer))

    def role(self, name: str) -> Role:
        """The role that an order names. Raises `Refusal`."""
        if name not in (roles := self.roster.roles):
            raise Refusal(f"the run has no role '{name}'; {did_you_mean(name, roles)}")
        return roles[name]

    def say(self, text: str) -> None:
        self.actions.append(actions.Say(text))

    def record(self, event: str, **fields: object) -> None:
        self.actions.append(actions.Record(event, fields))
