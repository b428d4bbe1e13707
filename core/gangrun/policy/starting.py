"""From a gang's ports to its readiness, in the order that roles ask for."""

from collections.abc import Callable, Collection

from gangrun import events
from gangrun.engine import Role
from gangrun.errors import listed
from gangrun.jobs import JobState
from gangrun.plan.roles import waits_only_for_services
from gangrun.policy import actions
from gangrun.policy.context import Board
from gangrun.policy.fork_servers import Preloader
from gangrun.policy.outcome import span
from gangrun.policy.root_cause import Failure
from gangrun.policy.state import LiveGang, LiveJob, Phase

_FIRST_PROGRESS, _SLOWEST_PROGRESS = 5.0, 60.0


class Starter:
    def __init__(
        self,
        board: Board,
        preloader: Preloader,
        on_up: Callable[[LiveGang], None],
        fail: Callable[[Failure], None],
    ) -> None:
        self._preloader = preloader
        self._board, self._roster, self._on_up, self._fail = board, board.roster, on_up, fail
        self._reported: set[str] = set()
        self._holds: list[tuple[set[str], list[LiveGang], Callable[[], None]]] = []

    def prepare(self, gang: LiveGang) -> None:
        """Get the ports that the gang lacks. None of its processes is left."""
        for job in gang.jobs:
            if job.needs_ports:
                job.needs_ports = False
                gang.unreserved.add(job)
                self._board.actions.append(
                    actions.Reserve(job.name, job.slot.node, gang.role.ports)
                )
        self._board.move(gang, Phase.RESERVING) if gang.unreserved else self._queue(gang)

    def on_reserved(self, job: LiveJob, event: events.Reserved) -> None:
        gang = job.gang
        if gang.phase is Phase.RESERVING and job in gang.unreserved and event.ports:
            self._board.renderer.assign(job.slot, event.ports)
            job.address = self._board.renderer.member(job.slot).address()
            gang.unreserved.remove(job)
            if not gang.unreserved:
                self._queue(gang)

    def hold_together(self, gangs: Collection[LiveGang], then: Callable[[], None]) -> None:
        """None of their roles starts before all of them are gone, and `then` has been called."""
        self._holds.append(({gang.role.name for gang in gangs}, list(gangs), then))

    def start_whoever_can(self) -> None:
        for _, going, then in self._holds:
            while going and going[-1].phase is not Phase.STOPPING:
                going.pop()
            if not going:
                then()
        self._holds = [hold for hold in self._holds if hold[1]]
        if self._roster.any_in(Phase.RESERVING):  # Any job may be told any address.
            return
        for name, role in self._roster.roles.items():
            if self._roster.count(name, Phase.WAITING) and self._is_due(role):
                if role.ready and name not in self._reported:
                    self._reported.add(name)
                    self._show_progress(role, self._board.now, _FIRST_PROGRESS)
                for gang in self._roster.of(name, Phase.WAITING):
                    self._start(gang)

    def on_started(self, job: LiveJob, pid: int) -> None:
        job.state, job.pid = JobState.RUNNING, pid
        self._board.record("started", job=job.name, node=job.slot.node, pid=pid)
        self._one_step_closer(job.gang)

    def on_probed(self, gang: LiveGang, event: events.Probed) -> None:
        gang.probe_says = event.detail
        if event.ok:
            self._one_step_closer(gang)

    def _queue(self, gang: LiveGang) -> None:
        self._preloader.expect(gang)
        pause = gang.not_before - self._board.now
        self._board.move(gang, Phase.RESTING if pause > 0 else Phase.WAITING)
        if pause > 0:
            self._board.if_still(gang, pause, lambda: self._board.move(gang, Phase.WAITING))

    def _is_due(self, role: Role) -> bool:
        may_start = self._may_start(role)
        if role.spec.preload and (may_start or waits_only_for_services(role, self._roster.roles)):
            return self._preloader.warm(role) and may_start
        return may_start

    def _may_start(self, role: Role) -> bool:
        held = any(role.name in roles for roles, *_ in self._holds)
        if held or not all(map(self._lets_start, role.after)):
            return False
        named = (gang for name in role.references for gang in self._roster.of(name, Phase.STOPPING))
        return not any(gang.jobs[0].needs_ports for gang in named)

    def _lets_start(self, name: str) -> bool:
        role = self._roster.roles.get(name)
        if role is None or role.service:
            return self._roster.all_in(name, Phase.UP, Phase.DRAINING, Phase.ENDED)
        return self._roster.all_in(name, Phase.ENDED, *([Phase.UP] if role.ready else []))

    def _start(self, gang: LiveGang) -> None:
        board, ready = self._board, gang.role.ready
        gang.starts, gang.started_as = gang.starts + 1, gang.attempt
        gang.alive, gang.unfinished = set(gang.jobs), len(gang.jobs)
        gang.awaited, gang.probe_says = len(gang.jobs) + bool(ready), "it has not started"
        gang.unadmitted = gang.role.spec.admission == "manual" and gang.is_late
        board.move(gang, Phase.STARTING)
        for job in gang.jobs:
            job.state, job.pid, job.exit_code, job.stopped = JobState.PENDING, None, None, False
            job.left_behind = None
            board.tails.forget(job.name)
        for rendered in board.renderer.render(gang.plan, gang.attempt):
            board.actions.append(actions.Submit(self._preloader.forked(gang.role, rendered)))
        if ready:
            board.if_still(gang, ready.timeout, lambda: self._never_ready(gang, ready.timeout))

    def _one_step_closer(self, gang: LiveGang) -> None:
        gang.awaited -= 1
        if gang.awaited or gang.phase is not Phase.STARTING:
            return
        board, role = self._board, gang.role
        board.move(gang, Phase.UP)
        board.publish(gang)
        self._on_up(gang)
        if role.ready and not gang.is_late and self._roster.all_in(role.name, Phase.UP):
            up = [str(other.jobs[0].address) for other in self._roster.of(role.name, Phase.UP)]
            board.say(
                f"{role.name} is ready after {span(board.now - board.born)}, at {listed(up, 4)}"
            )

    def _never_ready(self, gang: LiveGang, timeout: float) -> None:
        what = f"was not ready within {span(timeout)} ({gang.probe_says}); see `ready.timeout`"
        self._fail(self._board.failure(gang.jobs[0], what))

    def _show_progress(self, role: Role, since: float, delay: float) -> None:
        def show() -> None:
            late = self._roster.of(role.name, Phase.STARTING)
            if not late:
                self._reported.discard(role.name)
                return
            up = self._roster.count(role.name, Phase.UP)
            self._board.say(
                f"waiting for {role.name}: {up} of {up + len(late)} ready after"
                f" {span(self._board.now - since)} ({late[0].name}: {late[0].probe_says})"
            )
            self._show_progress(role, since, min(delay * 2, _SLOWEST_PROGRESS))

        self._board.later(delay, show)
