"""What starts again after a failure, where and when; or that the run is over."""

import math
from collections.abc import Iterable, Mapping, Sequence

import attrs

from gangrun.errors import counted
from gangrun.policy import actions
from gangrun.policy.context import Board
from gangrun.policy.nodes import Spares
from gangrun.policy.outcome import Outcome, advice, span
from gangrun.policy.root_cause import Failure
from gangrun.policy.starting import Starter
from gangrun.policy.state import LIVE, LiveGang, LiveJob, Phase
from gangrun.policy.stopping import Stopper
from gangrun.status import RunState

MOST_PORT_RETRIES = 5
STRIKES = 3
"""Failures in a row on one node, after which a gang moves to a spare."""
_SLOWEST_BACKOFF = 60.0
_AFTERMATH, _STRIKE_MEMORY = 30.0, 6 * 3600.0
_STABLE = 600.0
"""A failure this long after the one before is no repeat."""


class _Hopeless(Exception):
    pass


@attrs.define(eq=False)
class _Outage:
    cause: Failure
    what: str
    down: set[LiveGang]


class Recovery:
    def __init__(self, board: Board, starter: Starter, stopper: Stopper, spares: Spares) -> None:
        self._board, self._roster, self._starter, self._stopper = (
            board,
            board.roster,
            starter,
            stopper,
        )
        self._spares = spares
        self._spent: dict[str | None, list[float]] = {}
        """When each role's budget was drawn on, and under None the run's."""
        self._repeats: dict[object, tuple[int, float]] = {}
        self._outages: dict[LiveGang, list[_Outage]] = {}
        self._latest: Failure | None = None
        self.restarts = self._whole_restarts = 0

    def recover(self, cause: Failure, failures: Sequence[Failure]) -> None:
        """Each gang that failed follows its own role's rule, unless another's already covers it."""
        again: dict[LiveGang, float] = {}
        ordered = sorted(failures, key=lambda failure: failure.job != cause.job)
        jobs = [self._roster.jobs[failure.job] for failure in ordered if failure.job]
        root = self._root_of(cause)
        try:
            for node in dict.fromkeys(failure.node for failure in failures if not failure.job):
                self._evacuate(node, again)
            for gang in (job.gang for job in jobs):
                if gang not in again and not gang.removed:
                    self._spend(gang)
                    self._include(gang, again)
        except _Hopeless as why:
            self.give_up(root, str(why))
            return
        if cause.job and not cause.secondary and self._roster.jobs[cause.job].gang in again:
            self._count_strike(self._roster.jobs[cause.job], again)
        if again:
            self._go_again(root, again, jobs[0].name if jobs and cause.job else None)

    def give_up(self, cause: Failure, why: str = "") -> None:
        self._board.say(f"{cause}; stopping the run")
        self._stopper.end(Outcome(RunState.FAILED, cause.exit_code, why, cause))

    def on_port_taken(self, job: LiveJob, port: int) -> Failure | None:
        """A retry costs no budget. Returns a failure if it has happened too often to be chance."""
        gang = job.gang
        for member in gang.jobs:
            member.needs_ports = True
        if gang.phase is Phase.UP and gang.role.ready:
            return (
                None  # It had been serving, so the exit that follows is a failure like any other.
            )
        gang.port_retries += 1
        if gang.port_retries > MOST_PORT_RETRIES:
            gang.port_retries = 0
            what = f"found its port held by a process not its own, {MOST_PORT_RETRIES + 1} times"
            return self._board.failure(job, what)
        self._board.record("port_taken", job=job.name, port=port)
        if gang.is_late and self._misinformed(gang):
            self._go_again(self._board.failure(job, f"lost its port {port}"), {gang: 0}, None)
            return None
        self._board.say(f"another process took port {port} of {job.name}; retrying on fresh ports")
        # Until a service has first come up, its variable is as good as a reference.
        told = self._misinformed(gang, by_variable=gang.role.service and not gang.is_late)
        self._restart(dict.fromkeys([gang, *told], 0.0), anew=False)
        return None

    def on_up(self, gang: LiveGang) -> None:
        if gang.role.ready:
            gang.port_retries = 0
        for outage in self._outages.pop(gang, ()):
            outage.down.remove(gang)
            if not outage.down:
                downtime = self._board.now - outage.cause.onset
                self._board.say(f"{outage.what} is up again, after {span(downtime)}")
                self._board.record(
                    "recovered", cause=str(outage.cause), downtime=round(downtime, 3)
                )

    def forget(self, role: str) -> None:
        """A later role of that name starts with a clean record."""
        self._spent.pop(role, None)
        self._repeats.pop(role, None)
        for table in (self._repeats, self._outages):
            for gang in [key for key in table if isinstance(key, LiveGang)]:
                if gang.role.name == role:
                    del table[gang]

    def _root_of(self, cause: Failure) -> Failure:
        """A job that blames a peer just after that peer's failure is only its victim."""
        earlier = self._latest
        if cause.secondary and earlier and cause.onset - earlier.onset < _AFTERMATH:
            return earlier
        self._latest = cause
        return cause

    def _go_again(self, cause: Failure, again: dict[LiveGang, float], job: str | None) -> None:
        for gang in [gang for gang in again if gang.jobs[0].needs_ports]:
            for other in self._misinformed(gang):
                if other not in again:
                    self._include(other, again)
        self._announce(cause, again, job)
        self._restart(again, anew=True)

    def _spend(self, gang: LiveGang) -> None:
        rule, now = gang.role.restart, self._board.now
        owner = None if rule.scope == "run" else gang.role.name
        spent = self._spent.setdefault(owner, [])
        recent = sum(now - moment < (rule.window or math.inf) for moment in spent)
        if recent >= (rule.max or 0):
            within = f" within {span(rule.window)}" if rule.window else ""
            used = f"{owner or 'the run'} has had its {counted(recent, 'restart')}{within}"
            raise _Hopeless(used if recent else "")
        spent.append(now)

    def _include(self, gang: LiveGang, again: dict[LiveGang, float]) -> None:
        """Add the gang's whole scope, with the pause that a repeat has earned."""
        scope, name, now = gang.role.restart.scope, gang.role.name, self._board.now
        unit = {"gang": gang, "role": name}.get(scope or "")
        repeats, latest = self._repeats.get(unit, (0, now))
        repeats = 0 if now - latest > _STABLE else repeats
        self._repeats[unit] = repeats + 1, now
        delay = min(2.0 ** min(repeats - 1, 10), _SLOWEST_BACKOFF) if repeats else 0.0
        wide = self._roster.of(name, *Phase) if scope == "role" else self._roster.gangs
        for other in [gang] if scope == "gang" else wide:
            if other.wanted:
                again[other] = max(delay, again.get(other, 0))

    def _evacuate(self, node: str, again: dict[LiveGang, float]) -> None:
        gangs = [gang for gang in self._roster.gangs if gang.wanted and gang.is_on(node)]
        if not self._move(gangs, node, again):
            raise _Hopeless("no spare node can take its place" if self._spares.offered else "")

    def _count_strike(self, job: LiveJob, again: dict[LiveGang, float]) -> None:
        gang, node = job.gang, job.slot.node
        if job.needs_ports:  # It is moving already.
            return
        now = self._board.now
        recent = (strike for strike in gang.strikes if now - strike[1] < _STRIKE_MEMORY)
        gang.strikes = [*(strike for strike in recent if strike[0] == node), (node, now)]
        if len(gang.strikes) >= STRIKES:
            held = {
                device for slot in gang.plan.slots if slot.node == node for device in slot.devices
            }
            sharers = (
                other
                for other in self._roster.gangs
                for slot in other.plan.slots
                if other.wanted and slot.node == node and held.intersection(slot.devices)
            )
            self._move(list(dict.fromkeys([gang, *sharers])), node, again)

    def _move(self, gangs: Sequence[LiveGang], node: str, again: dict[LiveGang, float]) -> bool:
        moved = self._spares.take_over([gang.plan for gang in gangs], node)
        if moved is None:
            return False
        spare, plans = moved
        self._board.say(f"the spare {spare} takes over from {node}")
        self._board.record("moved", node=node, spare=spare)
        for gang, plan in zip(gangs, plans, strict=True):
            if gang not in again and gang.phase in (*LIVE, Phase.ENDED):
                self._include(gang, again)
            again.setdefault(gang, 0)
            gang.relocate(plan)
            self._board.renderer.place(plan)
        return True

    def _misinformed(self, gang: LiveGang, *, by_variable: bool = False) -> list[LiveGang]:
        """The running gangs that were told the address which `gang` is about to lose."""
        return [
            other
            for role in self._roster.roles.values()
            if gang.role.name in role.references or (by_variable and not role.service)
            for other in self._roster.of(role.name, *LIVE)
            if other.wanted
        ]

    def _announce(self, cause: Failure, again: Iterable[LiveGang], job: str | None) -> None:
        gangs = set(again)
        roles = [name for name in self._roster.roles if any(g.role.name == name for g in gangs)]
        if len(gangs) == 1 and (only := next(iter(gangs))).role.replicas > 1:
            what = only.name
        else:
            everything = len(roles) > 1 and len(gangs) == sum(g.wanted for g in self._roster.gangs)
            what = "the run" if everything else " and ".join(roles)
        outage = _Outage(cause, what, gangs)
        for gang in gangs:
            self._outages.setdefault(gang, []).append(outage)
        self.restarts += 1
        self._board.record("restart", cause=str(cause), job=job, node=cause.node, roles=roles)
        lines = [f"{cause}; restarting {what}", *(f"  | {line}" for line in cause.last_words[-3:])]
        self._board.say("\n".join([*lines, *advice(cause)]))

    def _restart(self, delays: Mapping[LiveGang, float], *, anew: bool) -> None:
        """`anew` makes it another attempt, unless the present one has yet to start."""
        in_order = len({gang.role.name for gang in delays}) > 1
        for gang, delay in delays.items():
            if anew and gang.attempt == gang.started_as:
                gang.attempt += 1
            gang.not_before = max(gang.not_before, self._board.now + delay)
            if gang.phase in LIVE:
                self._stopper.retire(gang, in_order=in_order)
            elif gang.phase is not Phase.STOPPING:
                self._starter.prepare(gang)
        whole = anew and all(gang in delays for gang in self._roster.gangs if gang.wanted)
        self._starter.hold_together(delays, self._begin_anew if whole else lambda: None)

    def _begin_anew(self) -> None:
        self._whole_restarts += 1
        self._board.actions.append(actions.Announce("restarts", self._whole_restarts))
