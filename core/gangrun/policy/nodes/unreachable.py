"""Nodes that are unreachable for a while.

An unreachable node's jobs are taken to be running, so nothing replaces them until it is lost.
Only the gangs that are on such a node wait for it.
"""

from gangrun import events
from gangrun.jobs import JobState
from gangrun.policy.gangs import admission, stopping
from gangrun.policy.gangs.lifecycle import Phase
from gangrun.policy.nodes.node_table import Silence
from gangrun.policy.state import GangEntry, State, TimerKind
from gangrun.policy.step import Step
from gangrun.wording import listed, span

_NOTICE_DELAY = 2.0
"""A shorter break is only recorded, and nodes that fall silent within it share one message."""
_STOP_TIMEOUT = 15.0


def on_unreachable(step: Step, event: events.NodeUnreachable) -> None:
    state = step.state
    if event.node not in state.unreachable:
        heard_at = state.now - event.silent_for
        state.set_silence(event.node, Silence(event.reason, heard_at, heard_at))
        seconds = round(event.silent_for, 3)
        step.record("node_unreachable", node=event.node, reason=event.reason, seconds=seconds)
        set_timer(step)


def on_reconnected(step: Step, node: str) -> None:
    state = step.state
    if not (silence := state.unreachable.get(node)):
        return
    _note_if_all_are_silent(state)
    state.set_silence(node, None)
    state.nodes[node].reconnected_at = state.now
    step.record("node_reconnected", node=node)
    if silence.announced and not state.unreachable:
        step.say(f"all nodes answer again, after {span(state.now - silence.heard_at)}")
    for gang in state.all_gangs():
        if gang.is_cut_off and gang.phase is Phase.UP and not state.silent_nodes_of(gang):
            step.publish(gang)


def on_timer(step: Step) -> None:
    """Tell the user of unreachable nodes, and take their servers out of discovery."""
    state, silences = step.state, step.state.unreachable
    if untold := sorted(node for node, silence in silences.items() if not silence.announced):
        what = f"out of contact with {listed(untold)} ({silences[untold[0]].reason})"
        what = own_link_failure(state) or what
        step.say(f"{what}; the jobs run on meanwhile, for up to {span(step.blueprint.reconnect)}")
        for node in untold:
            silences[node].announced = True
    if silences:
        state.set_timer("contact", _NOTICE_DELAY, "", None)
    _note_if_all_are_silent(state)
    since = state.now - step.blueprint.spec.cluster.node_timeout
    if cut_off := [node for node, silence in silences.items() if silence.alone_since < since]:
        for gang in state.all_gangs():
            if gang.published and any(map(gang.is_on, cut_off)):
                step.withdraw(gang)
                gang.is_cut_off, gang.unadmitted = True, admission.is_needed(state, gang.role)


def own_link_failure(state: State) -> str | None:
    """What to say if no node answers, which points to the supervisor's own machine."""
    if len(state.unreachable) < max(_in_use(state), 2):
        return None
    return f"all {len(state.unreachable)} nodes are silent, so this machine's own link is suspect"


def rest_of_timer(state: State, kind: TimerKind, gang: GangEntry) -> float:
    """How much longer a gang's timer must wait, since silence proves nothing about its jobs."""
    if kind not in ("ready", "hang", "stop"):
        return 0
    if state.silent_nodes_of(gang):
        return _NOTICE_DELAY
    back_at = max(state.nodes[slot.node].reconnected_at for slot in gang.plan.slots)
    # Its jobs may only then have been told to stop, or have had their output held up until then.
    wait = gang.role.grace + stopping.KILL_TIMEOUT if kind == "stop" else _NOTICE_DELAY
    return back_at + wait - state.now if back_at else 0


def on_interrupt(step: Step) -> None:
    step.state.interrupted_at = step.state.now
    step.state.set_timer("wake", _stop_timeout(step), "", None)


def give_up_unreachable(step: Step) -> None:
    """A run that was told to stop waits only briefly for a node, which ends its jobs by itself."""
    state = step.state
    if state.interrupted_at is None or state.now < state.interrupted_at + _stop_timeout(step):
        return
    for node, silence in sorted(state.unreachable.items()):
        is_due = state.now >= silence.heard_at + _stop_timeout(step)
        left = step.blueprint.reconnect + silence.heard_at - state.now
        if jobs := state.jobs_on(node) if is_due else []:
            remedy = f"`launch stop {state.run_id}` ends them sooner, once it is back"
            step.say(f"{node} cannot be reached, so its jobs may run for {span(left)}; {remedy}")
        for job in jobs:
            stopping.note_time_to_clear(state, job, left)
            job.end_as(JobState.LOST)
            stopping.on_ended(step, job)


def set_timer(step: Step) -> None:
    if not any(timer.kind == "contact" for timer in step.state.timers):
        step.state.set_timer("contact", _NOTICE_DELAY, "", None)


def _note_if_all_are_silent(state: State) -> None:
    for silence in state.unreachable.values() if len(state.unreachable) >= _in_use(state) else ():
        silence.alone_since = state.now


def _stop_timeout(step: Step) -> float:
    longest = _NOTICE_DELAY if step.state.killing else _STOP_TIMEOUT
    return min(step.blueprint.spec.cluster.node_timeout, longest)


def _in_use(state: State) -> int:
    return sum(e.is_held or bool(e.silence) for e in state.nodes.values())
