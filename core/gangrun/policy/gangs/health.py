"""Watching gangs that are up: their liveness, and the outages that they end."""

from gangrun import events
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.gangs import admission
from gangrun.policy.gangs.lifecycle import LIVE
from gangrun.policy.state import GangEntry, JobEntry
from gangrun.policy.step import Step
from gangrun.wording import span


def on_up(step: Step, gang: GangEntry) -> None:
    """Publish a gang, start its hang timer, and close the outages that waited for it."""
    admission.on_up(step, gang)
    step.publish(gang)
    gang.watch.up_at = step.state.now
    if limit := gang.role.spec.hang_timeout:
        step.set_gang_timer("hang", limit, gang)
    if gang.role.ready:
        gang.port_retries = 0
    leave_outages(step, gang)


def on_step(step: Step, gang: GangEntry, time: float) -> None:
    """A trainer's first step is when its start, or its restart, is over. 0 is no step."""
    if time and gang.phase in LIVE and not (gang.watch.has_stepped or gang.role.service):
        gang.watch.has_stepped, seconds = True, round(step.state.now - time, 3)
        step.record("stepping", role=gang.role.name, gang=gang.plan.index, seconds=seconds)


def leave_outages(step: Step, gang: GangEntry, *, recovered: bool = True) -> None:
    """Have no outage wait for this gang any longer, and close those that waited for it alone."""
    state, said = step.state, set[str]()
    for key in gang.outages:
        outage = state.outages[key]
        outage.gangs_down -= 1
        if not outage.gangs_down:
            del state.outages[key]
        if recovered and not outage.gangs_down:
            state.recovered_at, downtime = state.now, state.now - outage.cause.onset
            if outage.what not in said:  # The earliest of several has the whole time.
                said.add(outage.what)
                verb = "are" if " and " in outage.what else "is"
                step.say(f"{outage.what} {verb} up again, after {span(downtime)}")
            step.record("recovered", cause=str(outage.cause), downtime=round(downtime, 3))
    gang.outages = []


def on_probed(step: Step, job: JobEntry, event: events.Probed) -> None:
    """The liveness probe has missed too often, or passes again."""
    state, gang = step.state, job.gang
    if event.ok:
        step.say(f"{job.name} answers again")
        step.publish(gang)
        return
    step.withdraw(gang)
    if gang.role.live_is_vital:
        what = f"stopped answering ({event.detail})"
        root_cause.report(state, failures.of_job(state, job, what))
    else:
        step.say(f"{job.name} is out of discovery until it answers again ({event.detail})")
        gang.unadmitted = admission.is_needed(state, gang.role)
