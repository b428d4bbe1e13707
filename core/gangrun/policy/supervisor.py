"""The policy's entry point: it hands each event to the module that decides about it."""

import heapq
from collections.abc import Iterable

from gangrun import events
from gangrun.errors import Refusal
from gangrun.jobs import JobState, Node, exit_code
from gangrun.logscan import known_errors
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.roles import waits_only_for_services
from gangrun.policy import actions, adoption, commands, conclusion, interrupts, waiters
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.gangs import (
    admission,
    health,
    on_failure,
    recovery,
    resizing,
    restarting,
    scaling,
    standbys,
    starting,
    stopping,
)
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.nodes import draining, free_nodes, joining, node_loss, unreachable
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.outcome import Outcome
from gangrun.policy.stalls import explaining, hangs, notices, survey
from gangrun.policy.state import JobEntry, State, Timer
from gangrun.policy.step import Step
from gangrun.status import RunState
from gangrun.wording import span

_RUN_TIMERS = {
    "standbys": standbys.sweep,
    "contact": unreachable.on_timer,
    "grow": joining.grow_trainer,
    "too_few": resizing.on_too_few,
}
_GANG_TIMERS = {
    "backoff": starting.queue,
    "ready": starting.on_ready_timeout,
    "path": starting.check_probe_path,
    "hang": hangs.check,
    "admission": admission.remind,
    "drain": stopping.stop_now,
    "stop": recovery.on_stop_timeout,
}


class Supervisor:
    """Decides what happens to a run. The same state and events always give the same actions."""

    def __init__(self, blueprint: Blueprint, state: State) -> None:
        self._blueprint, self.state = blueprint, state

    @property
    def finished(self) -> bool:
        """The run has ended, and none of its jobs is left to wait for."""
        return bool(self.state.outcome and not self.state.by_phase[Phase.STOPPING])

    @property
    def deadline(self) -> float | None:
        """When `handle` is due again, even with no event."""
        return self.state.timers[0].due if self.state.timers else None

    def nodes_of(self, target: str | None) -> dict[str, list[Node]]:
        """The roles that a `Restart` of this target is about, with their nodes. It may refuse."""
        found: dict[str, dict[str, Node]] = {}
        for slot in (s for gang in restarting.chosen(self.state, target) for s in gang.plan.slots):
            found.setdefault(slot.role, {})[slot.node] = self.state.nodes[slot.node].node
        return {role: list(own.values()) for role, own in found.items()}

    def time_left(self) -> dict[str, float]:
        """For each unreachable node, the seconds until it is lost."""
        until = self._blueprint.reconnect - self.state.now
        silences = self.state.unreachable.items()
        return {node: max(round(silence.heard_at + until), 0) for node, silence in silences}

    def time_to_clear(self) -> dict[str, float]:
        """For each node that was given up, the seconds for which it may still have jobs."""
        left = ((name, entry.clear_at - self.state.now) for name, entry in self.state.nodes.items())
        return {name: seconds for name, seconds in left if seconds > 0}

    def needed_devices(self) -> dict[str, set[str]]:
        return free_nodes.needed_devices(self.state)

    def handle(self, event: commands.Input, now: float) -> list[actions.Action]:
        state, step = self.state, Step(self._blueprint, self.state)
        state.now = now
        if isinstance(event, events.JobEvent):
            _on_job_event(step, event)
        elif isinstance(event, commands.Command):
            _on_command(step, event)
        else:
            _on_run_event(step, event)
        while state.timers and state.timers[0].due <= now:
            _on_timer(step, heapq.heappop(state.timers))
        explaining.finish_surveys(step)
        if root_cause.is_conclusive(state, self._blueprint.spec.cluster.node_timeout):
            conclusion.conclude(step)
        if not state.outcome and not state.investigation:
            recovery.settle_doubt(step)
        if not state.outcome and not state.investigation:
            scaling.finish_removals(step)
            conclusion.end_if_done(step)
        if state.outcome and state.is_suspended:
            stopping.give_up_suspended(step)
        unreachable.give_up_unreachable(step)
        stopping.stop_next_wave(step)
        if not state.outcome and not state.investigation:
            recovery.fill_vacancies(step)
            joining.take_up_arrivals(step)
            resizing.apply(step)
            draining.go_on(step)
            restarting.finish(step)
            _start_waiting_gangs(step)
        waiters.answer(step)
        return step.actions

    def final_outcome(self, outcome: Outcome, late: Iterable[object]) -> Outcome:
        """The outcome in view of any eviction, which may be among the events that came too late."""
        for event in late:
            interrupts.note_eviction(self.state, event)
        return outcome.in_view_of(self.state.eviction)


def _on_job_event(step: Step, event: events.JobEvent) -> None:
    state, job = step.state, step.state.jobs.get(event.job)
    if not (job and job.start_id and event.start_id == job.start_id):  # It is stale.
        if isinstance(event, events.Ended):
            state.leases.pop(event.start_id, None)
        return
    gang = job.gang
    match event:
        case events.Started():
            starting.on_started(step, job, event)
        case events.Probed() if gang.phase is Phase.STARTING:
            starting.on_probed(step, gang, event)
        case events.Probed() if gang.phase is Phase.UP:
            health.on_probed(step, job, event)
        case events.PortTaken(_, port) if gang.phase in LIVE:
            recovery.on_port_taken(step, job, port)
        case events.Inspected():
            survey.take(state, job, event)
        case events.RankWaits() if gang.phase in LIVE:
            notices.on_rank_waits(step, job, event)
        case events.Stepped(_, seconds):
            health.on_step(step, gang, state.now - event.age - seconds)
        case events.Imported(_, imports):
            standbys.on_imported(step, job, imports)
        case events.Uncaught(_, signum):
            interrupts.on_uncaught(step, signum)
        case events.Exited():
            _on_exited(step, job, event)
        case events.Ended(_, was_killed):
            stopping.on_last_process_gone(step, job, was_killed=was_killed)


def _on_command(step: Step, command: commands.Command) -> None:
    if isinstance(command, commands.Restart | commands.Drain):
        conclusion.conclude(step)  # Or it would stop the jobs that are being weighed.
    try:
        match command:
            case commands.Admit():
                step.do(actions.Reply(command.id, admission.admit(step, command)))
            case commands.Await():
                waiters.add(step, command)
            case commands.AwaitNode():
                waiters.add_for_node(step, command)
            case commands.Explain():
                explaining.ask(step, command.id)
            case commands.Forget():
                waiters.forget(step.state, command.id)
            case _ if not step.state.outcome:  # Or whoever asked is told how the run has ended.
                _change_run(step, command)
    except Refusal as refusal:
        step.do(actions.Reply(command.id, refusal))


def _change_run(step: Step, command: commands.Command) -> None:
    match command:
        case commands.AdmitByHand(_, name):
            step.do(actions.Reply(command.id, admission.admit_by_hand(step, name)))
        case commands.Taken():
            free_nodes.set_taken(step.state, command)
            step.do(actions.Reply(command.id))
        case commands.Scale(_, role, count):
            step.do(actions.Reply(command.id, scaling.scale(step, role, count)))
        case commands.Nodes():
            reserve = step.blueprint.spec.cluster.spare_nodes
            step.do(actions.Reply(command.id, free_nodes.with_free_devices(step.state, reserve)))
        case commands.Join(_, nodes):
            for node in nodes:
                joining.on_joined(step, node, is_named=True)
            step.do(actions.Reply(command.id))
        case commands.Expect():
            joining.expect(step.state, command)
            step.do(actions.Reply(command.id))
        case commands.Drain(_, names):
            step.do(actions.Reply(command.id, draining.on_request(step, names)))
        case commands.Add(_, role, spec, owner):
            scaling.add_role(step, role, spec, owner)
            step.do(actions.Reply(command.id))
        case commands.Restart(_, target, _, specs):
            step.do(actions.Reply(command.id, restarting.on_request(step, target, specs)))
        case commands.Remove(_, role, last):
            scaling.remove_role(step, role, command.id, last)


def _on_run_event(step: Step, event: commands.Input) -> None:
    state = step.state
    interrupts.note_eviction(state, event)
    match event:
        case commands.Activity(jobs, blocked):
            for name in sorted(jobs.keys() & state.jobs.keys()):
                state.jobs[name].set_evidence(seen := jobs[name])
                health.on_step(step, state.jobs[name].gang, seen.stepped_at or seen.heartbeat_at)
            state.with_errors.update(name for name, seen in jobs.items() if seen.errors)
            state.output_blocked_at = state.now if blocked else state.output_blocked_at
        case events.Reserved(name, ports) if ports:  # A release may be answered with no ports.
            starting.on_reserved(step, name, ports)
        case commands.Acquired(found):
            scaling.place_run(step, found)
        case commands.Carried(old, new):
            starting.on_carried(state, old, new)
        case commands.Adopted():
            adoption.on_adopted(step)
        case events.Warned():
            interrupts.on_warned(step, event)
        case events.Suspended(is_suspended):
            state.is_suspended = is_suspended
        case events.Evicted(reason):
            stopping.stop_run(step, Outcome(RunState.FAILED, 1, reason))
        case commands.Interrupt():
            interrupts.on_interrupt(step, event)
        case _:
            _on_node_event(step, event)


def _on_node_event(step: Step, event: commands.Input) -> None:
    match event:
        case events.NodeLost(node) | events.NodeUnreachable(node) if not _has(step.state, node):
            pass  # It has yet to join, or has left.
        case events.Checked(node) if step.state.nodes[node].is_checking:
            recovery.on_checked(step, event)
        case events.Warm():
            standbys.on_warm(step, event)
        case events.NodeUnreachable():
            unreachable.on_unreachable(step, event)
        case events.NodeReconnected(node):
            unreachable.on_reconnected(step, node)
            joining.offer_to_trainer(step, node)
        case events.NodeJoined(joined):
            joining.on_joined(step, joined, is_named=False)
        case events.NodesDenied():
            joining.on_denied(step, event)
        case events.NodeLeft():
            draining.on_left(step, event)
        case events.NodeLost():
            node_loss.on_node_lost(step, event)


def _has(state: State, node: str) -> bool:
    return node in state.nodes and state.nodes[node].status is not NodeStatus.LEFT


def _on_timer(step: Step, timer: Timer) -> None:
    job = step.state.jobs.get(timer.subject)
    if timer.kind in _RUN_TIMERS:
        _RUN_TIMERS[timer.kind](step)
    elif timer.kind == "progress":
        starting.show_progress(step, timer.subject)
    elif timer.kind == "surplus":
        joining.give_up_if_unneeded(step, timer.subject)
    elif timer.kind == "replacement":
        conclusion.conclude(step)
        recovery.on_no_replacement(step, timer.subject)
    elif job and timer.kind == "fence":
        if job.start_id == timer.stamp:
            stopping.on_ended(step, job)
    elif job and timer.kind == "stall":
        notices.check(step, job.gang)
    elif job and timer.kind == "hold":
        hold = job.gang.held
        if hold and hold.id == timer.stamp and job.gang.wanted and not step.state.outcome:
            on_failure.end_hold(step, hold, f"nobody restarted it within {span(hold.seconds)}")
    elif job and job.gang.stamp == timer.stamp:
        if (rest := unreachable.rest_of_timer(step.state, timer.kind, job.gang)) > 0:
            step.set_gang_timer(timer.kind, rest, job.gang)
        else:
            _GANG_TIMERS[timer.kind](step, job.gang)


def _on_exited(step: Step, job: JobEntry, event: events.Exited) -> None:
    state, gang = step.state, job.gang
    failed = bool(event.code) or gang.role.service
    job.state = JobState.of_exit(failed=failed, stopped=job.stopped)
    job.exit_code, job.exited_at = exit_code(event.code), state.now - event.age
    step.record("exited", job=job.name, state=job.state.name, exit_code=job.exit_code)
    step.withdraw(gang)
    root_cause.on_exit(state, job)
    survey.take(state, job, None)
    if gang.phase not in LIVE or state.outcome:
        return
    if failed:
        known = known_errors.of_engines(step.blueprint.plugins.engines.values())
        root_cause.report(state, failures.of_exit(state, job, event, known))
    else:
        gang.unfinished -= 1
        if not gang.unfinished:
            state.complete(gang)
            stopping.expect_end(step, gang, gang.role.grace)


def _start_waiting_gangs(step: Step) -> None:
    state = step.state
    for name in filter(state.by_phase[Phase.WAITING].__contains__, state.roles):
        role = state.roles[name]
        if starting.has_its_turn(state, role):
            gangs = starting.unhindered(state, role)
            if gangs := [gang for gang in gangs if starting.has_its_files(step, gang)]:
                starting.start(step, role, gangs)
        # Imports are made while servers load, but not while a role may be installing them.
        elif role.spec.preload and waits_only_for_services(role, state.roles):
            standbys.preload(step, starting.unhindered(state, role))
