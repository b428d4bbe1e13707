"""Minding gangs that are up: their liveness, their progress, and their admission."""

from collections.abc import Callable

import attrs

from gangrun import events
from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.context import Board
from gangrun.policy.outcome import span
from gangrun.policy.root_cause import Failure
from gangrun.policy.state import LiveGang, LiveJob, Phase

_LOOK_AGAIN = 1.0


class Health:
    def __init__(
        self,
        board: Board,
        fail: Callable[[Failure], None],
        hang: Callable[[Failure, list[str]], bool],
    ) -> None:
        """`hang` is given the jobs whose stacks are wanted, and says whether it took the case."""
        self._board, self._fail, self._hang = board, fail, hang

    def on_up(self, gang: LiveGang) -> None:
        if limit := gang.role.spec.hang_timeout:
            self._board.if_still(gang, limit, lambda: self._check_progress(gang, limit))

    def on_probed(self, job: LiveJob, event: events.Probed) -> None:
        """The liveness probe has reached its threshold, or passes again."""
        board, gang = self._board, job.gang
        if event.ok:
            board.say(f"{job.name} answers again")
            board.publish(gang)
            return
        board.withdraw(gang)
        if gang.role.live_is_vital:
            self._fail(board.failure(job, f"stopped answering ({event.detail})"))
        else:
            board.say(f"{job.name} is out of discovery until it answers again ({event.detail})")
            gang.unadmitted = gang.role.spec.admission == "manual"  # It may miss an update.

    def admit(self, role: str, index: int, attempt: int) -> bool:
        """False if that attempt is gone, so that what the trainer gave it is gone too."""
        gang = self._board.roster.gang(role, index)
        if not (gang and gang.attempt == attempt and gang.phase is Phase.UP and gang.published):
            return False
        if gang.unadmitted:
            gang.unadmitted = False
            self._board.record("admitted", role=role, gang=index, attempt=attempt)
            self._board.publish(gang)
        return True

    def _check_progress(self, gang: LiveGang, limit: float) -> None:
        board = self._board
        latest, by_heartbeat = board.tails.progress(job.name for job in gang.jobs)
        wait = latest + limit - board.now
        running = [job for job in gang.jobs if job.state is JobState.RUNNING]
        if wait <= 0 and running:
            what = f"hung: no {'heartbeat' if by_heartbeat else 'output'} for {span(limit)}"
            hang = attrs.evolve(board.failure(running[0], what), onset=board.now - limit)
            if self._hang(hang, [job.name for job in running]):
                board.actions += (actions.Dump(job.name) for job in running)
                return
        board.if_still(
            gang, wait if wait > 0 else _LOOK_AGAIN, lambda: self._check_progress(gang, limit)
        )
