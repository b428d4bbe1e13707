"""Fork servers: one on each node of a role that has `preload`, until the role is done."""

import itertools
from collections.abc import Callable

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.jobs import Job, JobState
from gangrun.plan import preload
from gangrun.policy import actions, root_cause
from gangrun.policy.context import Board
from gangrun.policy.outcome import span
from gangrun.policy.root_cause import Failure
from gangrun.policy.state import LIVE, LiveGang
from gangrun.spec.model import ReadySpec


@attrs.define
class _Pool:
    """The fork servers of one role."""

    role: Role
    unserved: list[LiveGang] = attrs.field(factory=list)
    on: dict[str, Job] = attrs.field(factory=dict)
    importing: set[str] = attrs.field(factory=set)


class Preloader:
    def __init__(
        self, board: Board, fail: Callable[[Failure], None], give_up: Callable[[Failure], None]
    ) -> None:
        self._board, self._fail, self._give_up = board, fail, give_up
        self._pools: dict[str, _Pool] = {}
        self._servers: dict[str, tuple[_Pool, str]] = {}
        self._numbers = itertools.count()

    def expect(self, gang: LiveGang) -> None:
        if gang.role.spec.preload:
            self._pools.setdefault(gang.role.name, _Pool(gang.role)).unserved.append(gang)

    def warm(self, role: Role) -> bool:
        """Start the servers that the expected gangs lack. True once all have made their imports."""
        if not (pool := self._pools.get(role.name)):
            return True
        cold: dict[str, list[Job]] = {}
        while pool.unserved:
            gang = pool.unserved.pop(0)
            if gang.wanted and any(slot.node not in pool.on for slot in gang.plan.slots):
                for job in self._board.renderer.render(gang.plan, gang.attempt):
                    cold.setdefault(job.node, []).append(job)
        for node, jobs in cold.items():
            if node not in pool.on:
                self._start(pool, node, jobs)
        return not pool.importing

    def forked(self, role: Role, job: Job) -> Job:
        server = (pool := self._pools.get(role.name)) and pool.on.get(job.node)
        return attrs.evolve(job, forked_from=server.name) if server else job

    def release_the_finished(self) -> None:
        roster = self._board.roster
        for name, pool in list(self._pools.items()):
            if name not in (roster.roles if pool.role.service else roster.unfinished):
                for server in self._pools.pop(name).on.values():
                    del self._servers[server.name]
                    self._board.actions.append(actions.Stop(server.name, server.grace))

    def lose(self, node: str) -> None:
        for pool in self._pools.values():
            if node in pool.on:
                self._forget(pool, node)

    def on_event(self, server: str, event: events.Event | None) -> None:
        if server not in self._servers or self._board.outcome:
            return
        pool, node = self._servers[server]
        if isinstance(event, events.Probed) and event.ok:
            pool.importing.discard(node)
        elif isinstance(event, events.Exited):
            failure = root_cause.of_exit(event, node, self._board.tails, self._board.now)
            if event.code and node in pool.importing:
                self._give_up(failure)
            elif event.code:
                self._on_death(pool.role, failure)
            self._forget(pool, node)

    def _start(self, pool: _Pool, node: str, jobs: list[Job]) -> None:
        board, role = self._board, pool.role
        name = f"{role.name}.preload/{next(self._numbers)}"
        if server := preload.fork_server(name, role, board.renderer.python(role, node), jobs):
            pool.on[node], self._servers[name] = server, (pool, node)
            pool.importing.add(node)
            board.actions.append(actions.Submit(server))
            limit = (role.ready or ReadySpec()).timeout
            board.later(limit, lambda: self._check_progress(name, limit))

    def _check_progress(self, server: str, limit: float) -> None:
        pool, node = self._servers.get(server, (None, ""))
        if pool and node in pool.importing and not self._board.outcome:
            what, board = f"has not made its imports within {span(limit)}", self._board
            words = board.tails.last_words(server)
            self._give_up(Failure(node=node, job=server, what=what, onset=0, last_words=words))

    def _on_death(self, role: Role, death: Failure) -> None:
        """Its keeper now ends the jobs that it forked, which would hide the cause."""
        self._board.say(str(death))
        for gang in self._board.roster.of(role.name, *LIVE):
            here = (j for j in gang.jobs if j.slot.node == death.node)
            if job := next((j for j in here if j.state is JobState.RUNNING), None):
                failure = self._board.failure(job, f"lost its fork server, which {death.what}")
                self._fail(attrs.evolve(failure, exit_code=death.exit_code))

    def _forget(self, pool: _Pool, node: str) -> None:
        del self._servers[pool.on.pop(node).name]
        pool.importing.discard(node)
