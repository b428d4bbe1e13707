"""The supervisor's policy: events and the time go in, and actions come out."""

import heapq
import itertools
from collections.abc import Callable

import attrs

from gangrun import events
from gangrun.engine import MAIN_PORT, Role
from gangrun.errors import counted
from gangrun.jobs import JobState, exit_code
from gangrun.names.layout import Server
from gangrun.plan.render import Renderer
from gangrun.record.status import RunState
from gangrun.supervisor import actions, inquest
from gangrun.supervisor.inquest import Failure, Inquest
from gangrun.supervisor.report import Outcome, span
from gangrun.supervisor.roster import LiveGang, LiveJob, Phase, Roster
from gangrun.supervisor.tails import Tails

MOST_PORT_RETRIES = 5
KILL_PATIENCE = 60.0
"""How long a process may outlast SIGKILL, as it does in a hung driver, before we go without it."""
_FIRST_PROGRESS, _SLOWEST_PROGRESS = 5.0, 60.0
_LIVE = (Phase.STARTING, Phase.UP)


@attrs.frozen
class Interrupt(events.Event):
    """A request to stop the run. `hard` skips the grace."""

    reason: str
    exit_code: int
    hard: bool = False


class Supervisor:
    def __init__(self, roster: Roster, renderer: Renderer, tails: Tails, now: float) -> None:
        self.roster, self._renderer, self._tails = roster, renderer, tails
        self.outcome: Outcome | None = None
        self._now = self._born = now
        self._actions: list[actions.Action] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._inquest: Inquest | None = None
        self._to_stop: dict[str, list[LiveGang]] = {name: [] for name in roster.roles}
        self._unfinished = {gang for gang in roster.gangs if not gang.role.service}
        for gang in roster.gangs:
            self._prepare(gang)

    @property
    def finished(self) -> bool:
        return self.outcome is not None and not self.roster.any_in(Phase.STOPPING)

    @property
    def deadline(self) -> float | None:
        """When `handle` is due again, even with no event."""
        return self._timers[0][0] if self._timers else None

    def handle(self, event: events.Event | None, now: float) -> list[actions.Action]:
        self._now = now
        match event:
            case events.Reserved(name):
                self._on_reserved(self.roster.jobs[name], event)
            case events.NodeLost(node, reason):
                self._on_node_lost(node, reason)
            case events.Warned(reason, signum):
                self._on_warning(reason, signum)
            case events.Evicted(reason):
                self._inquest = None
                self._on_interrupt(Interrupt(reason, 1))
            case Interrupt():
                self._on_interrupt(event)
            case events.Started(name) | events.Probed(name) | events.PortTaken(name):
                self._on_progress(self.roster.jobs[name], event)
            case events.Exited(name):
                self._on_exited(self.roster.jobs[name], event)
            case events.Ended(name):
                self._on_ended(self.roster.jobs[name])
        while self._timers and self._timers[0][0] <= now:
            heapq.heappop(self._timers)[2]()
        if self._inquest and (self._inquest.conclusive or not self.roster.any_in(*_LIVE)):
            self._conclude(self._inquest)
        self._stop_next_wave()
        self._start_whoever_can()
        done, self._actions = self._actions, []
        return done

    # Starting

    def _prepare(self, gang: LiveGang) -> None:
        self._move(gang, Phase.RESERVING if gang.needs_ports else Phase.WAITING)
        if gang.needs_ports:
            gang.needs_ports, gang.awaited = False, len(gang.jobs)
            blocks = gang.role.ports
            self._actions += (actions.Reserve(j.name, j.slot.node, blocks) for j in gang.jobs)

    def _on_reserved(self, job: LiveJob, event: events.Reserved) -> None:
        if job.gang.phase is Phase.RESERVING:
            self._renderer.assign(job.slot, event.ports)
            job.address = self._renderer.member(job.slot).address()
            job.gang.awaited -= 1
            if not job.gang.awaited:
                self._move(job.gang, Phase.WAITING)

    def _start_whoever_can(self) -> None:
        # Nothing starts while an address may still change, or a device may still be in use.
        if self.outcome or self._inquest or self.roster.any_in(Phase.RESERVING, Phase.STOPPING):
            return
        for name, role in self.roster.roles.items():
            if self.roster.count(name, Phase.WAITING) and all(map(self._lets_start, role.after)):
                if role.ready and not self.roster.count(name, Phase.STARTING):
                    self._show_progress(role, self._now, _FIRST_PROGRESS)
                for gang in self.roster.of(name, Phase.WAITING):
                    self._start(gang)

    def _lets_start(self, name: str) -> bool:
        role = self.roster.roles[name]
        if role.service:
            return self.roster.all_in(name, Phase.UP)
        return self.roster.all_in(name, Phase.ENDED, *([Phase.UP] if role.ready else []))

    def _start(self, gang: LiveGang) -> None:
        ready = gang.role.ready
        gang.starts += 1
        gang.alive, gang.unfinished = set(gang.jobs), len(gang.jobs)
        gang.awaited, gang.probe_says = len(gang.jobs) + bool(ready), "it has not started"
        self._move(gang, Phase.STARTING)
        for job in gang.jobs:
            job.state, job.pid, job.exit_code, job.stopped = JobState.PENDING, None, None, False
            self._tails.forget(job.name)
        self._actions += map(actions.Submit, self._renderer.render(gang.plan, gang.attempt))
        if ready:
            self._if_still(gang, ready.timeout, lambda: self._never_ready(gang, ready.timeout))

    def _on_progress(self, job: LiveJob, event: events.Event) -> None:
        gang = job.gang
        if job not in gang.alive:
            return
        match event:
            case events.Started(_, pid):
                job.state, job.pid = JobState.RUNNING, pid
                self._record("started", job=job.name, node=job.slot.node, pid=pid)
                self._one_step_closer(gang)
            case events.Probed(_, True):
                self._one_step_closer(gang)
            case events.Probed(_, False, detail):
                gang.probe_says = detail
            case events.PortTaken(_, port) if gang.phase in _LIVE:
                self._retry_on_fresh_ports(job, port)

    def _one_step_closer(self, gang: LiveGang) -> None:
        gang.awaited -= 1
        if gang.awaited or gang.phase is not Phase.STARTING:
            return
        self._move(gang, Phase.UP)
        role = gang.role
        if role.service and all(job.state is JobState.RUNNING for job in gang.jobs):
            gang.published = True
            self._actions.append(actions.Publish(self._server(gang)))
        if role.ready and self.roster.all_in(role.name, Phase.UP):
            addresses = [str(up.jobs[0].address) for up in self.roster.of(role.name, Phase.UP)]
            shown = ", ".join(addresses[:4]) + (", ..." if len(addresses) > 4 else "")
            self._say(f"{role.name} is ready after {span(self._now - self._born)}, at {shown}")

    def _server(self, gang: LiveGang) -> Server:
        leader = self._renderer.member(gang.plan.slots[0])
        return Server(
            role=gang.role.name,
            index=gang.plan.index,
            host=leader.node.address,
            port=leader.ports[MAIN_PORT],
            ports={name: port for name, port in leader.ports.items() if name != MAIN_PORT},
            attempt=gang.attempt,
        )

    def _show_progress(self, role: Role, since: float, delay: float) -> None:
        def show() -> None:
            if late := self.roster.of(role.name, Phase.STARTING):
                up, total = self.roster.count(role.name, Phase.UP), role.replicas
                self._say(
                    f"waiting for {role.name}: {up} of {total} ready after"
                    f" {span(self._now - since)} ({late[0].name}: {late[0].probe_says})"
                )
                self._show_progress(role, since, min(delay * 2, _SLOWEST_PROGRESS))

        self._later(delay, show)

    def _retry_on_fresh_ports(self, job: LiveJob, port: int) -> None:
        gang = job.gang
        gang.port_retries += 1
        if gang.port_retries > MOST_PORT_RETRIES:
            what = f"found its port held by a process not its own, {gang.port_retries} times"
            self._fail(self._failure(job, what), gang)
            return
        self._say(f"another process took port {port} of {job.name}; retrying on fresh ports")
        self._record("port_taken", job=job.name, port=port)
        gang.needs_ports = True
        self._retire(gang)
        for role in self.roster.roles.values():
            # Until a service has first come up, its variable is as good as a reference.
            by_variable = gang.role.service and not gang.attempt and not role.service
            if by_variable or gang.role.name in role.references:
                for misinformed in self.roster.of(role.name, *_LIVE):
                    self._retire(misinformed)

    # Failing

    def _on_exited(self, job: LiveJob, event: events.Exited) -> None:
        gang = job.gang
        if job not in gang.alive:
            return
        failed = bool(event.code) or gang.role.service
        job.state = JobState.of_exit(failed=failed, stopped=job.stopped)
        job.exit_code = exit_code(event.code)
        self._record("exited", job=job.name, state=job.state, exit_code=job.exit_code)
        self._withdraw(gang)
        if self._inquest:
            self._inquest.acquit(job.name)
        if gang.phase not in _LIVE:
            return
        if failed:
            self._fail(inquest.of_exit(event, job.slot.node, self._tails, self._now), gang)
            return
        gang.unfinished -= 1
        if not gang.unfinished:
            self._unfinished.discard(gang)
            if not self._unfinished and not self._inquest:
                self._end(Outcome(RunState.COMPLETED, 0))

    def _on_node_lost(self, node: str, reason: str) -> None:
        self._record("node_lost", node=node, reason=reason)
        jobs = [job for job in self.roster.jobs.values() if job.slot.node == node]
        if any(job.gang.role.service or job.state.active for job in jobs) and not self.outcome:
            self._fail(Failure(node=node, what=f"was lost: {reason}", onset=self._now), None)
        else:
            self._say(f"{node} was lost: {reason}")
        for job in jobs:
            self._abandon(job)

    def _never_ready(self, gang: LiveGang, timeout: float) -> None:
        what = f"was not ready within {span(timeout)} ({gang.probe_says}); see `ready.timeout`"
        self._fail(self._failure(gang.jobs[0], what), gang)

    def _failure(self, job: LiveJob, what: str) -> Failure:
        words = self._tails.last_words(job.name)
        return Failure(
            node=job.slot.node, job=job.name, what=what, onset=self._now, last_words=words
        )

    def _fail(self, failure: Failure, gang: LiveGang | None) -> None:
        if self._inquest:
            self._inquest.add(failure)
            return
        # Its own gang, or a service that it uses, may have gone wrong first.
        near = (g for g in self.roster.gangs if gang and (g is gang or g.role.service))
        others = (job for g in near for job in g.jobs if job.name != failure.job)
        running = [(job.name, job.slot.node) for job in others if job.state is JobState.RUNNING]
        self._inquest = opened = Inquest(failure, running, self._tails, self._now)
        self._later(inquest.PATIENCE, lambda: self._conclude(opened))

    def _conclude(self, opened: Inquest) -> None:
        if opened is self._inquest:
            self._inquest, cause = None, opened.cause
            self._record("failure", job=cause.job, node=cause.node, what=cause.what)
            self._say(f"{cause}; stopping the run")
            self._end(Outcome(RunState.FAILED, cause.exit_code, cause=cause))

    # Stopping

    def _on_warning(self, reason: str, signum: int) -> None:
        self._say(f"{reason}; sending {inquest.signal_name(signum)} to the trainers")
        self._record("warning", reason=reason)
        for job in self.roster.jobs.values():
            if job.state is JobState.RUNNING and not job.gang.role.service:
                self._actions.append(actions.Signal(job.name, signum))

    def _on_interrupt(self, event: Interrupt) -> None:
        if self._inquest:
            self._conclude(self._inquest)
        if not self.outcome:
            self._say(f"{event.reason}; stopping the run")
            self._end(Outcome(RunState.CANCELLED, event.exit_code, event.reason))
        if event.hard:
            self._say("killing all jobs, without their grace")
            for name in self.roster.roles:
                self._to_stop[name].clear()
                for gang in self.roster.of(name, Phase.STOPPING):
                    self._stop(gang, grace=0)

    def _end(self, outcome: Outcome) -> None:
        self.outcome = outcome
        for gang in self.roster.gangs:
            if gang.phase in _LIVE:
                self._retire(gang)
            elif gang.phase in (Phase.RESERVING, Phase.WAITING):
                self._move(gang, Phase.ENDED)
                for job in gang.jobs:
                    job.state = JobState.CANCELLED

    def _retire(self, gang: LiveGang) -> None:
        self._move(gang, Phase.STOPPING)
        self._to_stop[gang.role.name].append(gang)

    def _stop_next_wave(self) -> None:
        for wave in self.roster.stop_order:
            for name in wave:
                due, self._to_stop[name] = self._to_stop[name], []
                for gang in due:
                    if gang.phase is Phase.STOPPING:
                        self._stop(gang, gang.role.spec.grace)
            if any(self.roster.count(name, Phase.STOPPING) for name in wave):
                return

    def _stop(self, gang: LiveGang, grace: float) -> None:
        self._withdraw(gang)
        for job in gang.jobs:
            if job in gang.alive:
                job.stopped = True
                self._actions.append(actions.Stop(job.name, grace))
        self._if_still(gang, grace + KILL_PATIENCE, lambda: self._give_up_on(gang))

    def _give_up_on(self, gang: LiveGang) -> None:
        stuck = [job for job in gang.jobs if job in gang.alive]
        what = f"outlasted SIGKILL by {span(KILL_PATIENCE)}; the node may need a reboot"
        failure = self._failure(stuck[0], what)
        self._say(f"{counted(len(stuck), 'job')} could not be ended: {failure}")
        if not self.outcome or self.outcome.state is RunState.COMPLETED:
            self._end(Outcome(RunState.FAILED, 1, cause=failure))
        for job in stuck:
            self._abandon(job)

    def _abandon(self, job: LiveJob) -> None:
        if job in job.gang.alive:
            job.state = JobState.LOST if job.state.active else job.state
            self._withdraw(job.gang)
            self._on_ended(job)

    def _on_ended(self, job: LiveJob) -> None:
        gang = job.gang
        if job not in gang.alive:
            return
        gang.alive.remove(job)
        if gang.alive:
            return
        if gang.phase is Phase.STOPPING and not self.outcome:
            self._prepare(gang)
        else:
            self._move(gang, Phase.ENDED)

    def _withdraw(self, gang: LiveGang) -> None:
        if gang.published:
            gang.published = False
            self._actions.append(actions.Withdraw(gang.role.name, gang.plan.index))

    # Bookkeeping

    def _move(self, gang: LiveGang, phase: Phase) -> None:
        self.roster.move(gang, phase)
        self._record("gang", role=gang.role.name, gang=gang.plan.index, phase=phase)

    def _later(self, delay: float, callback: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self._now + delay, next(self._order), callback))

    def _if_still(self, gang: LiveGang, delay: float, callback: Callable[[], None]) -> None:
        """Call back after `delay`, unless the gang has moved on by then."""
        stamp = gang.starts, gang.phase
        self._later(delay, lambda: callback() if (gang.starts, gang.phase) == stamp else None)

    def _say(self, text: str) -> None:
        self._actions.append(actions.Say(text))

    def _record(self, event: str, **fields: object) -> None:
        self._actions.append(actions.Record(event, fields))
