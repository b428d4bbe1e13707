"""What follows a failure: budgets, back-off, moves to spares, holds, and going on without."""

import math
from collections.abc import Sequence

import attrs

from gangrun.events import Checked
from gangrun.jobs import JobState
from gangrun.logscan import known_errors
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.gangs import on_failure, resizing, restarting, stopping
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.gangs.restarting import Delays, Reason, add_scope, restart
from gangrun.policy.nodes import free_nodes
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.nodes.node_table import NodeEntry
from gangrun.policy.outcome import Failure, Outcome
from gangrun.policy.state import GangEntry, JobEntry, State
from gangrun.policy.step import Step
from gangrun.status import RunState
from gangrun.wording import counted, span

_MOST_PORT_RETRIES = 5
_FAILURES_TO_MOVE, _FAILURE_WINDOW = 3, 6 * 3600.0
"""A gang moves to a spare after so many failures in a row on one node, within so many seconds."""


def recover(step: Step, cause: Failure, seen: Sequence[Failure]) -> None:
    """Deal with each failed gang by its own role's rules, or else end the run."""
    state, again = step.state, Delays()
    ordered = sorted(seen, key=lambda failure: failure.job != cause.job)
    failed = [(failure, state.jobs[failure.job].gang) for failure in ordered if failure.job]
    root = root_cause.in_view_of_outages(state, cause)
    for failure in {failure.node: failure for failure in seen if not failure.job}.values():
        if not _evacuate(step, failure, again):
            stopping.fail_run(step, root, _no_spare(step))
            return
    for failure, gang in failed:
        # One that has never started was added in place of the one that failed.
        if gang in again or gang.removed or gang.failure or gang.held or gang.started_as is None:
            continue
        if gang.name in state.successors or _waits_for_its_nodes(step, gang, cause, failure):
            continue
        own = root if failure.secondary or failure is ordered[0] else failure
        if state.is_successor(gang):
            on_failure.go_without(step, [gang], own)
        elif (spent := _spend_budget(state, gang)) is None:
            add_scope(state, gang, again)
        elif not on_failure.apply(step, gang, own):
            stopping.fail_run(step, root, spent)
            return
    if cause.job and not cause.secondary and state.jobs[cause.job].gang in again:
        _suspect_node(step, state.jobs[cause.job], cause, again)
    restarted = (failure.job for failure, gang in failed if gang in again and cause.job)
    restart(step, again, Reason.FAILURE, root, next(restarted, None))


def _waits_for_its_nodes(step: Step, gang: GangEntry, cause: Failure, failure: Failure) -> bool:
    """An elastic trainer's ranks may have failed for a node whose loss is not yet known."""
    if not (own := step.state.elastic) or own.role != gang.role.name:
        return False
    if gang.phase in LIVE:
        own.doubt = cause, failure
        stopping.stop_now(step, gang)
    return gang.phase is Phase.STOPPING


def settle_doubt(step: Step) -> None:
    """Once all the trainer's nodes have ended their jobs, its failure is one like any other."""
    own = step.state.elastic
    if own and own.doubt and not step.state.count(own.role, Phase.STOPPING):
        (cause, failure), own.doubt = own.doubt, None
        if step.state.trainer():
            recover(step, cause if cause.job in step.state.jobs else failure, [failure])


def on_port_taken(step: Step, job: JobEntry, port: int) -> None:
    """Retry on fresh ports, which costs no budget unless it happens too often to be chance."""
    state, gang = step.state, job.gang
    for member in gang.jobs:
        member.needs_ports = True
    if gang.phase is Phase.UP and gang.role.ready:
        return  # It had been serving, so the exit that follows is a failure like any other.
    gang.port_retries += 1
    if gang.port_retries > _MOST_PORT_RETRIES:
        gang.port_retries = 0
        what = f"found its port held by a process not its own, {_MOST_PORT_RETRIES + 1} times"
        root_cause.report(state, failures.of_job(state, job, what, known_errors.PORT_IS_TAKEN))
        return
    step.record("port_taken", job=job.name, port=port)
    if gang.is_late and restarting.users_of_address(state, gang):
        restart(
            step, {gang: 0}, Reason.FAILURE, failures.of_job(state, job, f"lost its port {port}")
        )
        return
    step.say(f"another process took port {port} of {job.name}; retrying on fresh ports")
    # Until a service has first come up, its variable is as good as a reference.
    users = restarting.users_of_address(
        state, gang, by_variable=gang.role.service and not gang.is_late
    )
    restart(step, dict.fromkeys([gang, *users], 0.0), Reason.RETRY)


def on_stop_timeout(step: Step, gang: GangEntry) -> None:
    """Quarantine each node where a process of the gang has outlasted SIGKILL, and go without it."""
    state = step.state
    stuck = [job for job in gang.jobs if job.start_id and not job.fenced]
    for node, job in {state.leases[job.start_id or 0].node: job for job in stuck}.items():
        what = f"outlasted SIGKILL by {span(stopping.KILL_TIMEOUT)}; the node may need a reboot"
        failure = attrs.evolve(failures.of_job(state, job, what), node=node)
        step.say(f"{failure}, and is quarantined")
        _quarantine(step, failure)
        again = Delays()
        if state.outcome:
            if state.outcome.state is RunState.COMPLETED:
                state.outcome = Outcome(RunState.FAILED, 1, cause=failure)
        elif not _evacuate(step, failure, again) and gang.wanted and gang.is_on(node):
            stopping.fail_run(step, failure, _no_spare(step))
        else:
            restart(step, again, Reason.FAILURE, failure)
    for job in stuck:
        job.end_as(JobState.LOST)
        stopping.on_ended(step, job, keep_lease=True)


def on_checked(step: Step, event: Checked) -> None:
    """Quarantine a node that has failed its check, and go on without it if that can be done."""
    state, node, again = step.state, event.node, Delays()
    state.nodes[node].is_checking = False
    if event.notice:
        step.say(f"on {node}, {event.notice}; starting anyway")
    if not event.problem or state.outcome:
        return
    what, lines = f"failed its check: {event.problem}", tuple(event.lines)
    failure = Failure(node=node, what=what, onset=state.now, lines=lines)
    _quarantine(step, failure)
    has_begun = any(gang.started_as is not None for gang in state.all_gangs())
    if _evacuate(step, failure, again):
        step.say("\n".join([f"{failure}, and is quarantined", *failure.explained()]))
        restart(step, again, Reason.MOVE, failure)
    elif has_begun:
        stopping.fail_run(step, failure, _no_spare(step))
    else:
        remedy = "mend it, leave that node or device out, or set cluster.spare_nodes"
        reason = "\n".join([f"{failure}; {remedy}", *failure.explained()])
        stopping.end_run(step, Outcome(RunState.REFUSED, 2, reason))


def _quarantine(step: Step, failure: Failure) -> None:
    step.record("quarantined", node=failure.node, reason=str(failure))
    if (entry := step.state.nodes[failure.node]).is_fit:
        entry.move(NodeStatus.QUARANTINED)
        entry.why_unfit = "\n".join([f"it {failure.what}", *failure.explained()])


def fill_vacancies(step: Step) -> None:
    """Move the gangs that wait for a node to a spare, if one has come and passed its check."""
    state = step.state
    spares = (e for e in state.nodes.values() if e.status is NodeStatus.SPARE)
    if not state.vacancies or any(spare.is_checking and not spare.silence for spare in spares):
        return
    for node, loss in sorted(state.vacancies.items()):
        back = [gang for gang in state.all_gangs() if gang.failure == loss and not gang.removed]
        back = [gang for gang in back if {slot.node for slot in gang.plan.slots} == {node}]
        gangs = [*free_nodes.gangs_on(state, node), *back]
        if not gangs or free_nodes.move_to_spare(step, gangs, node, NodeStatus.SPARE):
            state.set_vacancy(node, None)
            for gang in back:
                state.reopen(gang)
            restart(step, dict.fromkeys(gangs, 0.0), Reason.RETURN if back else Reason.RETRY)


def on_no_replacement(step: Step, node: str) -> None:
    state, entry, again = step.state, step.state.nodes[node], Delays()
    failure = entry.vacancy
    state.set_vacancy(node, None)
    if failure and not state.outcome:
        waited, entry.replaced_within = entry.replaced_within, 0
        if _evacuate(step, failure, again):
            restart(step, again, Reason.RETRY)
        else:
            stopping.fail_run(step, failure, f"no node took its place within {span(waited)}")


def _no_spare(step: Step) -> str:
    return "no spare node can take its place" if step.blueprint.spec.cluster.spare_nodes else ""


def _spend_budget(state: State, gang: GangEntry) -> str | None:
    """Spend one restart. If none is left, return why, which is empty if there never was any."""
    rule = gang.role.restart
    owner = "" if rule.scope == "run" else gang.role.name
    spent = state.budgets_spent.setdefault(owner, [])
    recent = sum(state.now - moment < (rule.window or math.inf) for moment in spent)
    if recent >= (rule.max or 0):
        within = f" within {span(rule.window)}" if rule.window else ""
        used = f"{owner or 'the run'} has had its {counted(recent, 'restart')}{within}"
        return used if recent else ""
    spent.append(state.now)
    return None


def _evacuate(step: Step, failure: Failure, again: Delays) -> bool:
    """Find other places for a failed node's gangs. False if the run cannot go on."""
    state, node, trainer = step.state, failure.node, step.state.trainer()
    coming = filter(state.is_successor, free_nodes.gangs_on(state, node))
    on_failure.go_without(step, list(coming), failure)
    gangs, spares = free_nodes.gangs_on(state, node), free_nodes.spares(state)
    others, ceded = [gang for gang in gangs if gang is not trainer], list[str]()
    if trainer in gangs and not _may_await(state, state.nodes[node], gangs):
        return False
    if others and not _move_or_drop(step, others, failure, again):
        if not (room := resizing.room_for_others(state, others, node, ())):
            return False
        free_nodes.move(step, others, node, room)
        _add_scopes(state, others, again)
        ceded.append(room.node)
    if trainer and (trainer in gangs or ceded):
        busy = free_nodes.busy_devices(state)
        resizing.choose(step, trainer, resizing.plan(step, trainer, spares, busy, ceded=ceded))
        again.setdefault(trainer, 0)
    return True


def _move_or_drop(step: Step, gangs: list[GangEntry], failure: Failure, again: Delays) -> bool:
    """Move them all to a spare, or else those that the run cannot do without."""
    state, node, kinds = step.state, failure.node, (NodeStatus.SPARE, NodeStatus.SUSPECT)
    if _move(step, gangs, node, again, *kinds):
        return True
    if state.nodes[node].replaced_within and _may_await(state, state.nodes[node], gangs):
        _await_replacement(step, gangs, failure, again)
        return True
    extra = dict.fromkeys(on_failure.dispensable(state, gangs, or_added=True))
    needed = [gang for gang in gangs if gang not in extra]
    if needed and not (extra and _move(step, needed, node, again, *kinds)):
        return False
    on_failure.go_without(step, list(extra), failure)
    return True


def _may_await(state: State, node: NodeEntry, gangs: list[GangEntry]) -> bool:
    """A node that its own jobs have brought down costs each of their budgets one restart."""
    owners = {"" if g.role.restart.scope == "run" else g.role.name: g for g in gangs}
    is_due, node.spends_budget = node.spends_budget, False
    return not is_due or all(_spend_budget(state, gang) is None for gang in owners.values())


def _await_replacement(step: Step, gangs: list[GangEntry], loss: Failure, again: Delays) -> None:
    """The gangs restart, but get no ports until `fill_vacancies` has moved them.

    That holds up the roles that wait for them, so the run does without what `min_ready` allows.
    """
    state, wait = step.state, step.state.nodes[loss.node].replaced_within
    if loss.node not in state.vacancies:
        state.set_vacancy(loss.node, loss)
        state.set_timer("replacement", wait, loss.node, None)
    servers = (gang for gang in gangs if gang.role.spec.min_ready or gang.added)
    extra = on_failure.dispensable(state, servers, or_added=True)
    on_failure.go_without(step, extra, state.vacancies[loss.node])
    needed = [gang for gang in gangs if gang.wanted]
    for job in (job for gang in needed for job in gang.jobs):
        job.needs_ports |= job.slot.node == loss.node
    _add_scopes(state, needed, again)


def _suspect_node(step: Step, job: JobEntry, cause: Failure, again: Delays) -> None:
    """Count a failure against the job's node, and move the gang if there have been too many."""
    state, gang, node = step.state, job.gang, job.slot.node
    exception = cause.exception
    if exception in gang.moved_for:
        if (left := state.nodes[gang.moved_for[exception]]).status is NodeStatus.SUSPECT:
            left.move(NodeStatus.SPARE)
            step.say(f"{exception} recurs on {node}, so {left.node.name} was not at fault")
        return
    if job.needs_ports or state.next_slots(gang) is not gang.plan.slots:  # It is moving already.
        return
    recent = [
        (n, at) for n, at in gang.recent_failures if n == node and at > state.now - _FAILURE_WINDOW
    ]
    gang.recent_failures = [*recent, (node, state.now)]
    if len(gang.recent_failures) < _FAILURES_TO_MOVE:
        return
    here = free_nodes.gangs_on(state, node)
    sharers = (other for other in here if free_nodes.belong_together(gang, other, node))
    if _move(step, list(dict.fromkeys([gang, *sharers])), node, again, NodeStatus.SPARE):
        gang.moved_for |= {exception: node} if exception else {}
        if state.nodes[node].status in (NodeStatus.HEALTHY, NodeStatus.SPARE):
            state.nodes[node].move(NodeStatus.SUSPECT)


def _move(step: Step, gangs: list[GangEntry], node: str, again: Delays, *to: NodeStatus) -> bool:
    if not free_nodes.move_to_spare(step, gangs, node, *to):
        return False
    _add_scopes(step.state, gangs, again)
    return True


def _add_scopes(state: State, gangs: list[GangEntry], again: Delays) -> None:
    for gang in gangs:
        if gang not in again and gang.phase in (*LIVE, Phase.ENDED):
            add_scope(state, gang, again)
        again.setdefault(gang, 0)
