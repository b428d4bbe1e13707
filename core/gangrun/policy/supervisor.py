"""The supervisor's policy: events and the time go in, and actions come out."""

from gangrun import events
from gangrun.errors import Refusal
from gangrun.jobs import JobState, exit_code
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.place import Placement
from gangrun.plan.render import Renderer
from gangrun.policy import actions, root_cause
from gangrun.policy.commands import Add, Admit, Await, Interrupt, Order, Remove, Scale
from gangrun.policy.context import Board
from gangrun.policy.evidence import Tails
from gangrun.policy.fork_servers import Preloader
from gangrun.policy.health import Health
from gangrun.policy.nodes import Spares
from gangrun.policy.outcome import Outcome, Tally
from gangrun.policy.recovery import Recovery
from gangrun.policy.root_cause import Failure, Inquest
from gangrun.policy.scaling import Scaler
from gangrun.policy.starting import Starter
from gangrun.policy.state import LIVE, LiveGang, LiveJob, Phase, Roster
from gangrun.policy.stopping import Stopper
from gangrun.policy.waiters import Waiters
from gangrun.status import RunState


class Supervisor:
    def __init__(
        self,
        blueprint: Blueprint,
        placement: Placement,
        renderer: Renderer,
        tails: Tails,
        now: float,
        attempt: int = 0,
    ) -> None:
        self.roster = Roster(blueprint.roles, placement.gangs, attempt)
        self._board = board = Board(self.roster, renderer, tails, now)
        self._spares = Spares(placement, self.roster.roles)
        self._preloader = Preloader(board, self._fail, self._give_up)
        self._starter = Starter(board, self._preloader, self._on_up, self._fail)
        self._stopper = Stopper(board, blueprint.spec.cluster.node_timeout, self._starter.prepare)
        self._health = Health(board, self._fail, self._hang)
        self._recovery = Recovery(board, self._starter, self._stopper, self._spares)
        self._scaler = Scaler(board, blueprint, self._spares, self._starter, self._stopper)
        self._inquest: Inquest | None = None
        self._waiters = Waiters(board)
        self._finishing_roles = [name for name, role in blueprint.roles.items() if not role.service]
        collective = [
            name for name in self._finishing_roles if blueprint.roles[name].engine.collective
        ]
        self._trainers = collective or self._finishing_roles
        self._uptime = 0.0
        self._time_is_up = False
        for gang in self.roster.gangs:
            self._starter.prepare(gang)

    @property
    def outcome(self) -> Outcome | None:
        return self._board.outcome

    @property
    def finished(self) -> bool:
        return self.outcome is not None and not self.roster.any_in(Phase.STOPPING)

    @property
    def deadline(self) -> float | None:
        """When `handle` is due again, even with no event."""
        return self._board.deadline

    @property
    def tally(self) -> Tally:
        return Tally(self._recovery.restarts, self._uptime if self._finishing_roles else None)

    def handle(self, event: events.Event | None, now: float) -> list[actions.Action]:
        board = self._board
        if not self._inquest and any(self.roster.count(r, Phase.UP) for r in self._trainers):
            self._uptime += now - board.now
        board.now = now
        if (name := getattr(event, "job", None)) is None:
            self._on_run_event(event)
        elif job := self.roster.jobs.get(name):
            self._on_job_event(job, event)
        else:  # A fork server, or a job whose role has been removed.
            self._preloader.on_event(name, event)
        board.run_timers()
        if self._inquest and (self._inquest.conclusive or not self.roster.any_in(*LIVE)):
            self._conclude(self._inquest)
        if not self.outcome and not self._inquest:
            for role in self._scaler.forget_the_removed():
                self._recovery.forget(role)
            self._preloader.release_the_finished()
            self._end_if_done()
        self._stopper.stop_next_wave()
        if not self.outcome and not self._inquest:
            self._starter.start_whoever_can()
        self._waiters.answer()
        due, board.actions = board.actions, []
        return due

    def _on_job_event(self, job: LiveJob, event: events.Event | None) -> None:
        gang = job.gang
        if isinstance(event, events.Reserved):
            self._starter.on_reserved(job, event)
        if job not in gang.alive:
            return
        match event:
            case events.Started(_, pid):
                self._starter.on_started(job, pid)
            case events.Probed() if gang.phase is Phase.STARTING:
                self._starter.on_probed(gang, event)
            case events.Probed() if gang.phase is Phase.UP:
                self._health.on_probed(job, event)
            case events.PortTaken(_, port) if gang.phase in LIVE:
                self._on_port_taken(job, port)
            case events.Stack() if self._inquest:
                self._inquest.add_stack(event)
            case events.Exited():
                self._on_exited(job, event)
            case events.Ended():
                self._stopper.on_ended(job)

    def _on_run_event(self, event: events.Event | None) -> None:
        match event:
            case events.NodeLost(node, reason):
                self._on_node_lost(node, reason)
            case events.Warned(reason, signum, then):
                self._time_is_up |= then is not None
                self._on_warning(reason, signum)
            case events.Evicted(reason):
                self._inquest = None
                self._stop(Outcome(RunState.FAILED, 1, reason))
            case Interrupt():
                self._on_interrupt(event)
            case Scale() | Add() | Remove() | Await():
                try:
                    self._on_order(event)
                except Refusal as refusal:
                    self._board.reply(event.reply, refusal=refusal)
            case Admit(role, index, attempt, reply):
                self._board.reply(reply, admitted=self._health.admit(role, index, attempt))

    def _on_order(self, order: Order) -> None:
        match order:
            case Await():
                self._waiters.add(order)
            case _ if self.outcome:
                pass  # Whoever asked is told how the run has ended.
            case Scale(role, count, reply):
                self._board.reply(reply, done=self._scaler.scale(role, count))
            case Add(role, spec, reply):
                self._scaler.add_role(role, spec)
                self._board.reply(reply, done=None)
            case Remove(role, reply):
                self._scaler.remove_role(role, reply)

    def _on_up(self, gang: LiveGang) -> None:
        self._health.on_up(gang)
        self._recovery.on_up(gang)

    def _on_port_taken(self, job: LiveJob, port: int) -> None:
        if failure := self._recovery.on_port_taken(job, port):
            self._fail(failure)

    def _on_exited(self, job: LiveJob, event: events.Exited) -> None:
        board, gang = self._board, job.gang
        failed = bool(event.code) or gang.role.service
        job.state = JobState.of_exit(failed=failed, stopped=job.stopped)
        job.exit_code = exit_code(event.code)
        board.record("exited", job=job.name, state=job.state, exit_code=job.exit_code)
        board.withdraw(gang)
        if self._inquest:
            self._inquest.acquit(job.name)
        if gang.phase not in LIVE:
            return
        if failed:
            self._fail(root_cause.of_exit(event, job.slot.node, board.tails, board.now))
            return
        gang.unfinished -= 1
        if not gang.unfinished and not (self._inquest and self._inquest.concerns(gang.name)):
            self.roster.complete(gang)

    def _end_if_done(self) -> None:
        """A run that began with services alone, or with nothing, goes on until it is stopped."""
        if self._finishing_roles and not (self.roster.unfinished or self._inquest or self.outcome):
            self._stopper.end(Outcome(RunState.COMPLETED, 0))

    def _on_node_lost(self, node: str, reason: str) -> None:
        self._board.record("node_lost", node=node, reason=reason)
        self._spares.lose(node)
        self._preloader.lose(node)
        for job in self.roster.jobs.values():
            if node == (job.left_behind or job.slot.node):
                self._stopper.fence(job)
        if not self.outcome and any(g.wanted and g.is_on(node) for g in self.roster.gangs):
            self._fail(Failure(node=node, what=f"was lost: {reason}", onset=self._board.now))
            self._conclude(self._inquest)
        else:
            self._board.say(f"{node} was lost: {reason}")

    def _on_warning(self, reason: str, signum: int) -> None:
        self._board.say(f"{reason}; sending {root_cause.signal_name(signum)} to the trainers")
        self._board.record("warning", reason=reason)
        for job in self.roster.jobs.values():
            if job.state is JobState.RUNNING and not job.gang.role.service:
                self._board.actions.append(actions.Signal(job.name, signum))

    def _on_interrupt(self, event: Interrupt) -> None:
        self._conclude(self._inquest)
        self._stop(Outcome(RunState.CANCELLED, event.exit_code, event.reason))
        if event.hard:
            self._board.say("killing all jobs, without their grace")
            self._stopper.kill_all()

    def _stop(self, outcome: Outcome) -> None:
        if not self.outcome:
            self._board.say(f"{outcome.reason}; stopping the run")
            self._stopper.end(outcome)

    def _fail(self, failure: Failure) -> None:
        if self._inquest:
            self._inquest.add(failure)
            return
        # Its own gang, or a service that it uses, may have gone wrong first.
        own = self.roster.jobs.get(failure.job or "")
        others = filter(None, map(self.roster.jobs.get, self._board.tails.raisers()))
        near = (j for j in others if own and (j.gang is own.gang or j.gang.role.service))
        running = [(j.name, j.slot.node) for j in near if j.state is JobState.RUNNING and j != own]
        self._open(
            Inquest(failure, running, self._board.tails, self._board.now), root_cause.PATIENCE
        )

    def _give_up(self, failure: Failure) -> None:
        self._inquest = None
        self._recovery.give_up(failure)

    def _hang(self, failure: Failure, jobs: list[str]) -> bool:
        if self._inquest:
            return False
        if self.roster.jobs[jobs[0]].gang.role.name in self._trainers:
            self._uptime = max(self._uptime - (self._board.now - failure.onset), 0)
        self._open(
            Inquest.of_hang(failure, {job: self.roster.jobs[job].slot.node for job in jobs}),
            root_cause.STACK_PATIENCE,
        )
        return True

    def _open(self, opened: Inquest, patience: float) -> None:
        self._inquest = opened
        self._board.later(patience, lambda: self._conclude(opened))

    def _conclude(self, opened: Inquest | None) -> None:
        if opened is None or opened is not self._inquest:
            return
        self._inquest, cause = None, opened.cause
        hit = (g for g in self.roster.gangs if g.wanted and g.is_on(cause.node))
        gangs = [
            (g.role.name, g.plan.index)
            for g in ([self.roster.jobs[cause.job].gang] if cause.job else hit)
        ]
        self._board.record("failure", cause=str(cause), job=cause.job, node=cause.node, gangs=gangs)
        if cause.secondary:  # A service that only minded its last client's leaving.
            self._end_if_done()
        if not self.outcome and self._time_is_up:
            self._recovery.give_up(cause)
        elif not self.outcome:
            self._recovery.recover(cause, opened.failures)
