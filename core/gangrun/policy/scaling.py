"""More or fewer gangs and roles, on the nodes that the run holds."""

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal, did_you_mean, listed
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.checks import MOST_JOBS
from gangrun.plan.place import Gang, place_more
from gangrun.policy import actions
from gangrun.policy.commands import Reply
from gangrun.policy.context import Board
from gangrun.policy.nodes import Spares
from gangrun.policy.starting import Starter
from gangrun.policy.state import IDLE, LIVE, LiveGang, Phase
from gangrun.policy.stopping import Stopper
from gangrun.spec.model import RoleSpec


class Scaler:
    def __init__(
        self, board: Board, blueprint: Blueprint, spares: Spares, starter: Starter, stopper: Stopper
    ) -> None:
        self._board, self._roster, self._blueprint = board, board.roster, blueprint
        self._spares, self._starter, self._stopper = spares, starter, stopper
        self._leaving: dict[str, list[Reply]] = {}

    def add_role(self, name: str, spec: RoleSpec) -> None:
        """Raises `Refusal`, with nothing changed."""
        if name in self._roster.roles:
            raise Refusal(f"the run has a role '{name}' already; choose another name")
        staying = {n: role for n, role in self._roster.roles.items() if n not in self._leaving}
        role = self._blueprint.role(name, spec, staying)
        plans = self._place(role, 0)
        self._roster.add_roles(role)
        self._board.renderer.add_role(role)
        self._board.actions.append(actions.Enrol(name, role))
        self._board.record("role_added", role=name)
        self._announce_services()
        self._enrol(plans, late=False)

    def remove_role(self, name: str, reply: Reply) -> None:
        self._board.role(name)
        users = [
            other.name
            for other in self._roster.roles.values()
            if other.name != name and name in {*other.references, *(other.spec.after or ())}
        ]
        if users:
            raise Refusal(f"'{name}' is named by {listed(users)}; remove that first")
        self._leaving.setdefault(name, []).append(reply)
        for gang in self._roster.of(name, *Phase):
            if not gang.removed:
                self._remove(gang)

    def forget_the_removed(self) -> list[str]:
        board = self._board
        gone = [name for name in self._leaving if self._roster.all_in(name, Phase.ENDED)]
        for name in gone:
            for job in (job for gang in self._roster.of(name, *Phase) for job in gang.jobs):
                board.actions.append(actions.Reserve(job.name, job.slot.node, {}))
                board.tails.forget(job.name)
            self._roster.forget(name)
            board.renderer.remove_role(name)
            board.actions.append(actions.Enrol(name, None))
            board.record("role_removed", role=name)
            self._announce_services()
            for reply in self._leaving.pop(name):
                board.reply(reply, done=None)
        return gone

    def scale(self, name: str, count: int) -> str:
        """Returns what was done, or raises `Refusal` with nothing changed."""
        services = self._services()
        if name not in services:
            raise Refusal(f"'{name}' is no service of this run; {did_you_mean(name, services)}")
        if not 1 <= count <= MOST_JOBS:
            raise Refusal(f"a service has from 1 to {MOST_JOBS:,} servers")
        role = self._roster.roles[name]
        if role.spec.layout or not role.spec.scalable:
            why = "its `layout`" if role.spec.layout else "`scalable: false`, for its clients' sake"
            raise Refusal(f"the size of {name} is fixed by {why}; start a run of another size")
        gangs = sorted(self._roster.of(name, *Phase), key=lambda gang: gang.plan.index)
        present = [gang for gang in gangs if not gang.removed]
        if count > len(present):
            if any(gang.removed and gang.phase is not Phase.ENDED for gang in gangs):
                raise Refusal(f"servers of {name} are still draining; try again when they are gone")
            try:
                plans = self._place(attrs.evolve(role, replicas=count), len(present))
            except Refusal as refusal:
                raise Refusal(f"for {count - len(present)} more, {refusal}") from None
            self._enrol(plans, late=True)
        for gang in present[count:]:
            self._remove(gang)
        self._board.renderer.keep(name, count)
        self._board.record("scaled", role=name, count=count)
        done = f"{name} goes from {len(present)} to {count}"
        if told := [role.name for role in self._roster.roles.values() if name in role.references]:
            done += f"; {listed(told)} will have the old addresses until restarted"
        self._board.say(done)
        return done

    def _services(self) -> list[str]:
        roles = self._roster.roles.values()
        return [role.name for role in roles if role.service and role.name not in self._leaving]

    def _announce_services(self) -> None:
        self._board.actions.append(actions.Announce("services", self._services()))

    def _place(self, role: Role, first: int) -> list[Gang]:
        if not self._spares.working:
            raise Refusal("all the run's nodes have been lost; start another run")
        gangs = self._roster.gangs
        held = [gang.plan for gang in gangs if gang.wanted or gang.alive]
        # One that has finished holds no device, but another role may still be put beside it.
        held += (_bare(gang.plan) for gang in gangs if gang.completed and not gang.alive)
        return place_more(self._blueprint, self._spares.working, held, role, first)

    def _enrol(self, plans: list[Gang], *, late: bool) -> None:
        for plan in plans:
            self._board.renderer.place(plan)
            self._starter.prepare(self._roster.add(plan, late=late))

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


def _bare(gang: Gang) -> Gang:
    return attrs.evolve(gang, slots=tuple(attrs.evolve(slot, devices=()) for slot in gang.slots))
