"""Stopping gangs in order, and knowing when nothing of one is left."""

from collections.abc import Callable

from gangrun.errors import counted
from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.context import Board
from gangrun.policy.outcome import Outcome, span
from gangrun.policy.state import IDLE, LIVE, LiveGang, LiveJob, Phase
from gangrun.status import RunState

KILL_PATIENCE = 60.0
"""How long a process may outlast SIGKILL, as it does in a hung driver, before we go without it."""
_FENCE_MARGIN = 4.0


class Stopper:
    def __init__(
        self, board: Board, node_timeout: float, again: Callable[[LiveGang], None]
    ) -> None:
        self._board, self._roster, self._again = board, board.roster, again
        self._node_timeout = node_timeout
        self._due: dict[str, list[LiveGang]] = {}
        self._fenced: set[LiveJob] = set()

    def end(self, outcome: Outcome) -> None:
        self._board.outcome = outcome
        self._board.record("ending", state=outcome.state)
        for gang in self._roster.gangs:
            if gang.phase in (*LIVE, Phase.DRAINING):
                self.retire(gang)
            elif gang.phase in IDLE:
                self.drop(gang)
        for job in list(self._fenced):  # Nothing will replace it, so it need not be waited for.
            self.on_ended(job)

    def drop(self, gang: LiveGang) -> None:
        """It has no process, and will not start."""
        self._board.move(gang, Phase.ENDED)
        for job in gang.jobs:
            job.state = JobState.CANCELLED if job.state.active else job.state

    def retire(self, gang: LiveGang, *, in_order: bool = True) -> None:
        """Stop it, now or when its turn comes. Unless the run is ending, it then starts again."""
        self._board.move(gang, Phase.STOPPING)
        if in_order:
            self._due.setdefault(gang.role.name, []).append(gang)
        else:
            self._stop(gang, gang.role.spec.grace)

    def stop_next_wave(self) -> None:
        for wave in self._roster.stop_order if self._due else ():
            for name in wave:
                for gang in self._due.pop(name, ()):
                    if gang.phase is Phase.STOPPING:
                        self._stop(gang, gang.role.spec.grace)
            if any(self._roster.count(name, Phase.STOPPING) for name in wave):
                return

    def kill_all(self) -> None:
        self._due.clear()
        for name in self._roster.roles:
            for gang in self._roster.of(name, Phase.STOPPING):
                self._stop(gang, grace=0)

    def fence(self, job: LiveJob) -> None:
        """Its node is lost, which does not prove that it has ended. Wait until it must have."""
        gang = job.gang
        if job not in gang.alive:
            return
        job.state = JobState.LOST if job.state.active else job.state
        self._board.withdraw(gang)
        self._fenced.add(job)
        wait = (
            0 if self._board.outcome else self._node_timeout + _FENCE_MARGIN + gang.role.spec.grace
        )
        self._board.later(wait, lambda: self.on_ended(job) if job in self._fenced else None)

    def on_ended(self, job: LiveJob) -> None:
        gang = job.gang
        self._fenced.discard(job)
        if job not in gang.alive:
            return
        gang.alive.remove(job)
        if gang.alive:
            return
        if gang.phase is Phase.STOPPING and not self._board.outcome and not gang.removed:
            self._again(gang)
        else:
            self._board.move(gang, Phase.ENDED)

    def _stop(self, gang: LiveGang, grace: float) -> None:
        self._board.withdraw(gang)
        for job in gang.jobs:
            if job in gang.alive and job not in self._fenced:
                job.stopped = True
                self._board.actions.append(actions.Stop(job.name, grace))
        # A silent node must get the time to be declared lost.
        patience = grace + max(KILL_PATIENCE, self._node_timeout + _FENCE_MARGIN)
        self._board.if_still(gang, patience, lambda: self._give_up_on(gang))

    def _give_up_on(self, gang: LiveGang) -> None:
        board = self._board
        if not (
            stuck := [job for job in gang.jobs if job in gang.alive and job not in self._fenced]
        ):
            return
        what = f"outlasted SIGKILL by {span(KILL_PATIENCE)}; the node may need a reboot"
        failure = board.failure(stuck[0], what)
        board.say(f"{counted(len(stuck), 'job')} could not be ended: {failure}")
        if not board.outcome or board.outcome.state is RunState.COMPLETED:
            self.end(Outcome(RunState.FAILED, 1, cause=failure))
        for job in stuck:
            job.state = JobState.LOST if job.state.active else job.state
            self.on_ended(job)
