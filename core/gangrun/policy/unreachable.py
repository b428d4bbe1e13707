"""Nodes that are unreachable for a while.

An unreachable node's jobs are taken to be running, so nothing replaces them until it is lost.
"""

from gangrun import events
from gangrun.jobs import JobState
from gangrun.policy import stopping
from gangrun.policy.lifecycle import Phase
from gangrun.policy.state import GangEntry, NodeStatus, State, TimerKind
from gangrun.policy.step import Step
from gangrun.wording import listed, span

_NOTICE_DELAY = 2.0
"""A shorter break is only recorded, and nodes that fall silent within it share one message."""
_STOP_TIMEOUT = 15.0


def on_unreachable(step: Step, event: events.NodeUnreachable) -> None:
    state = step.state
    if event.node not in state.unreachable:
        state.unreachable[event.node] = event.reason
        state.nodes[event.node].heard_at = state.now - event.silent_for
        step.record("node_unreachable", node=event.node, reason=event.reason)
        set_timer(step)


def on_reconnected(step: Step, node: str) -> None:
    state = step.state
    if (untold := state.unreachable.pop(node, None)) is None:
        return
    step.record("node_reconnected", node=node)
    state.reconnected_at = state.output_blocked_at = state.now
    if not (untold or state.unreachable):
        step.say(f"all nodes answer again, after {span(state.now - state.nodes[node].heard_at)}")
    for gang in state.all_gangs():
        if gang.is_cut_off and gang.phase is Phase.UP and not _is_unreachable(state, gang):
            step.publish(gang)


def on_timer(step: Step) -> None:
    """Tell the user of unreachable nodes, and take their servers out of discovery."""
    state, cluster = step.state, step.blueprint.spec.cluster
    if untold := [node for node, reason in state.unreachable.items() if reason]:
        what = f"out of contact with {listed(untold)} ({state.unreachable[untold[0]]})"
        what = own_link_failure(state) or what
        step.say(f"{what}; the jobs run on meanwhile, for up to {span(step.blueprint.reconnect)}")
        state.unreachable |= dict.fromkeys(untold, "")
    if state.unreachable:
        state.set_timer("contact", _NOTICE_DELAY, "", None)
    since = state.now - cluster.node_timeout
    silent = [node for node in state.unreachable if state.nodes[node].heard_at < since]
    if silent and state.reconnected_at < since and len(state.unreachable) < _in_use(state):
        for gang in state.all_gangs():
            if gang.published and any(map(gang.is_on, silent)):
                step.withdraw(gang)
                gang.is_cut_off, gang.unadmitted = True, gang.role.spec.admission == "manual"


def own_link_failure(state: State) -> str | None:
    """What to say if no node answers, which points to the supervisor's own machine."""
    if len(state.unreachable) < max(_in_use(state), 2):
        return None
    return f"all {len(state.unreachable)} nodes are silent, so this machine's own link is suspect"


def rest_of_timer(state: State, kind: TimerKind, gang: GangEntry) -> float:
    """How much longer a gang's timer must wait, since silence proves nothing about its jobs."""
    if kind in ("ready", "hang", "stop") and _is_unreachable(state, gang):
        return _NOTICE_DELAY
    if kind == "stop" and state.reconnected_at:  # Its jobs may only then have been told to stop.
        return state.reconnected_at + gang.role.grace + stopping.KILL_TIMEOUT - state.now
    return 0


def on_interrupt(step: Step) -> None:
    step.state.interrupted_at = step.state.now
    step.state.set_timer("wake", _stop_timeout(step), "", None)


def give_up_unreachable(step: Step) -> None:
    """A run that was told to stop waits only briefly for a node, which ends its jobs by itself."""
    state = step.state
    if state.interrupted_at is None or state.now < state.interrupted_at + _stop_timeout(step):
        return
    for node in state.unreachable:
        is_due = state.now >= state.nodes[node].heard_at + _stop_timeout(step)
        if jobs := state.jobs_on(node) if is_due else []:
            left = step.blueprint.reconnect + state.nodes[node].heard_at - state.now
            remedy = f"`launch stop {state.run_id}` ends them sooner, once it is back"
            step.say(f"{node} cannot be reached, so its jobs may run for {span(left)}; {remedy}")
        for job in jobs:
            job.end_as(JobState.LOST)
            stopping.on_ended(step, job)


def set_timer(step: Step) -> None:
    if not any(timer.kind == "contact" for timer in step.state.timers):
        step.state.set_timer("contact", _NOTICE_DELAY, "", None)


def _stop_timeout(step: Step) -> float:
    longest = _NOTICE_DELAY if step.state.killing else _STOP_TIMEOUT
    return min(step.blueprint.spec.cluster.node_timeout, longest)


def _in_use(state: State) -> int:
    nodes = state.nodes.items()
    return sum(e.status is not NodeStatus.LOST or name in state.unreachable for name, e in nodes)


def _is_unreachable(state: State, gang: GangEntry) -> bool:
    leases = (state.leases.get(job.start_id or 0) for job in gang.jobs if state.unreachable)
    return any(lease and lease.node in state.unreachable for lease in leases)
