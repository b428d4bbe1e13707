"""A node that is lost, or is about to be taken away."""

from gangrun import events
from gangrun.policy import conclusion
from gangrun.policy.cause import root_cause
from gangrun.policy.gangs import starting, stopping
from gangrun.policy.nodes import draining, free_nodes, joining, node_checks, unreachable
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.outcome import Failure, Outcome
from gangrun.policy.step import Step
from gangrun.status import RunState


def on_node_lost(step: Step, event: events.NodeLost) -> None:
    state, node, entry = step.state, event.node, step.state.nodes[event.node]
    if isinstance(event, events.NodeLeaving):
        if entry.is_held and not state.outcome:
            _mark_lost(step, event)
            if not draining.on_notice(step, event):
                _report_loss(step, event)
        return
    is_gone, is_news = isinstance(event, events.NodeGone), entry.is_held
    if not (is_gone or state.outcome) and (why := unreachable.own_link_failure(state)):
        stopping.stop_run(
            step, Outcome(RunState.FAILED, 1, f"{why}; mend it, and then `launch resume`")
        )
    _blame_if_doubted(step, event)
    state.set_silence(node, None)
    unanswered = [name for name, asked in state.reserving.items() if asked == node]
    usual = step.blueprint.spec.cluster.node_timeout
    stops_within = None if is_gone else usual if event.stops_within is None else event.stops_within
    entry.clear_at *= not is_gone
    for job in state.jobs_on(node):
        stopping.fence(step, job, stops_within)
    if is_news:
        _mark_lost(step, event)
    if isinstance(event, events.NodeGone) and event.successor:
        joining.take_back(step, event.successor)
    if is_news:
        _report_loss(step, event)
    if isinstance(event, events.NodeGone) and event.successor:
        node_checks.request(step, [node])
    for name in unanswered:
        starting.on_reserved(step, name, None)


def _mark_lost(step: Step, event: events.NodeLost) -> None:
    step.record("node_lost", node=event.node, reason=event.reason)
    entry = step.state.nodes[event.node]
    entry.move(NodeStatus.LOST)
    entry.replaced_within, entry.is_checking = event.replaced_within, False
    entry.spends_budget = event.spends_budget


def _blame_if_doubted(step: Step, event: events.NodeLost) -> None:
    """A run may have failed on a mere complaint, while this node was still given time."""
    state, outcome = step.state, step.state.outcome
    cause = outcome and outcome.cause
    if cause and cause.secondary and event.node in (cause.doubt or "").replace(",", "").split():
        loss = Failure(node=event.node, what=f"was lost: {event.reason}", onset=state.now)
        state.outcome = Outcome(RunState.FAILED, 1, cause=loss)


def _report_loss(step: Step, event: events.NodeLost) -> None:
    state, node, reason = step.state, event.node, event.reason
    if not state.outcome and free_nodes.gangs_on(state, node):
        root_cause.report(state, Failure(node=node, what=f"was lost: {reason}", onset=state.now))
        conclusion.conclude(step)
    else:
        step.say(f"{node} was lost: {reason}")
