"""More or fewer gangs of a service, on the nodes that the run holds."""

from gangrun.errors import Refusal, did_you_mean, listed
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.checks import MOST_JOBS
from gangrun.plan.place import place_more
from gangrun.plan.spares import Spares
from gangrun.supervisor.board import Board
from gangrun.supervisor.roster import IDLE, LIVE, LiveGang, Phase
from gangrun.supervisor.starting import Starter
from gangrun.supervisor.stopping import Stopper


class Scaler:
    def __init__(
        self, board: Board, blueprint: Blueprint, spares: Spares, starter: Starter, stopper: Stopper
    ) -> None:
        self._board, self._roster, self._blueprint = board, board.roster, blueprint
        self._spares, self._starter, self._stopper = spares, starter, stopper

    def scale(self, name: str, count: int) -> str:
        """Returns what was done, or raises `Refusal` with nothing changed."""
        services = [role.name for role in self._roster.roles.values() if role.service]
        if name not in services:
            raise Refusal(f"'{name}' is no service of this run; {did_you_mean(name, services)}")
        if not 1 <= count <= MOST_JOBS:
            raise Refusal(f"a service has from 1 to {MOST_JOBS:,} servers")
        if self._board.outcome:
            raise Refusal("the run is ending")
        gangs = sorted(self._roster.of(name, *Phase), key=lambda gang: gang.plan.index)
        present = [gang for gang in gangs if not gang.removed]
        if count > len(present):
            if any(gang.removed and gang.phase is not Phase.ENDED for gang in gangs):
                raise Refusal(f"servers of {name} are still draining; try again when they are gone")
            self._add(name, len(present), count - len(present))
        for gang in present[count:]:
            self._remove(gang)
        self._board.renderer.keep(name, count)
        self._board.record("scaled", role=name, count=count)
        done = f"{name} goes from {len(present)} to {count}"
        if told := [role.name for role in self._roster.roles.values() if name in role.references]:
            done += f"; {listed(told)} will have the old addresses until restarted"
        self._board.say(done)
        return done

    def _add(self, name: str, first: int, count: int) -> None:
        held = [gang.plan for gang in self._roster.gangs if gang.wanted or gang.alive]
        try:
            plans = place_more(self._blueprint, self._spares.working, held, name, first, count)
        except Refusal as refusal:
            raise Refusal(f"for {count} more, {refusal}") from None
        for plan in plans:
            self._board.renderer.place(plan)
            self._starter.prepare(self._roster.add(plan))

    def _remove(self, gang: LiveGang) -> None:
        board = self._board
        gang.removed = True
        if gang.phase in IDLE:
            self._stopper.drop(gang)
        elif gang.phase in LIVE:
            drain = gang.role.spec.drain if gang.published else 0
            board.withdraw(gang)
            board.move(gang, Phase.DRAINING)
            board.if_still(gang, drain, lambda: self._stopper.retire(gang, in_order=False))
