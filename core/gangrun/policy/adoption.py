"""Going on from the state that an earlier supervisor has saved."""

from gangrun.policy import actions
from gangrun.policy.cause import root_cause
from gangrun.policy.nodes import unreachable
from gangrun.policy.nodes.node_table import Silence
from gangrun.policy.step import Step


def on_adopted(step: Step) -> None:
    """Forget who waited for the last supervisor, and make the store agree with the state."""
    state = step.state
    state.waiters, state.removing = {}, {role: [] for role in state.removing}
    state.carrying.clear()
    state.surveys, state.question = {}, None
    step.record("resumed", adopted=True)
    step.say(f"run {state.run_id}: adopting its jobs, logs in {state.directory}")
    for name, entry in ((node.name, state.nodes[node.name]) for node in state.own_nodes()):
        is_awaited = any(not job.fenced for job in state.jobs_on(name))
        if entry.is_held or is_awaited:
            reason = "it has yet to report all that has happened"
            state.set_silence(name, Silence(reason, state.now, state.now))
    for departure in state.departures.values():
        departure.is_ordered = False
    # The last one's notice of silent nodes may be due, and none has had time to answer us.
    state.timers = sorted(timer for timer in state.timers if timer.kind != "contact")
    unreachable.set_timer(step)
    if state.investigation:
        root_cause.begin_anew(state, state.investigation)
    if state.interrupted_at is not None:
        unreachable.on_interrupt(step)
    step.do(actions.Announce("services", services := state.services()))
    if state.whole_restart_count:
        step.do(actions.Announce("restarts", state.whole_restart_count))
    for gang in (gang for role in services for gang in state.gangs[role]):
        if gang.published:
            step.do(actions.Publish(step.server(gang), gang.unadmitted))
        unlisted = [not gang.unadmitted] if gang.published else [False, True]
        step.actions += (actions.Withdraw(gang.role.name, gang.plan.index, w) for w in unlisted)
