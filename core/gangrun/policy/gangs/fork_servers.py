"""When a role with `preload` gets a fork server on a node, and when that server is stopped."""

import attrs

from gangrun.engine import Role
from gangrun.jobs import Job, JobState
from gangrun.plan import preload
from gangrun.plan.place import Gang, Slot
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.gangs import starting, stopping
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.outcome import Failure
from gangrun.policy.state import GangEntry
from gangrun.policy.step import Step


def start_missing(step: Step, role: Role, gangs: list[GangEntry]) -> None:
    """Start a fork server on each node where one of these waiting gangs has none."""
    state, name = step.state, role.name + preload.SUFFIX
    if len(gangs) == state.count(role.name, Phase.WAITING):
        state.need_fork_servers.remove(role.name)
    servers = (server for server in state.gangs_in(name, *LIVE) if not server.removed)
    served = {server.plan.slots[0].node for server in servers if server.jobs[0].state.active}
    unserved: dict[str, list[Job]] = {}
    for gang in gangs:
        if any(slot.node not in served for slot in gang.plan.slots):
            for job in step.renderer.render(gang.plan, gang.attempt):
                unserved.setdefault(job.node, []).append(job)
    for node, jobs in unserved.items():
        slot = Slot(name, len(state.gangs.get(name, ())), node, ())
        server = preload.fork_server(slot.job, role, step.renderer.python(role, node), jobs)
        if server and node not in served:
            gang = state.add_gang(Gang(name, slot.index, (slot,)))
            starting.queue(step, gang)
            starting.submit(step, gang, [server], {})


def stop_unused(step: Step) -> None:
    """Stop the fork servers of roles that have ended, and outdated ones that have no fork left."""
    state = step.state
    for role in (role for role in state.roles if role + preload.SUFFIX in state.gangs):
        has_ended = state.all_in(role, Phase.ENDED)
        for server in state.gangs_in(role + preload.SUFFIX, *LIVE):
            jobs = (job for gang in state.gangs[role] for job in gang.jobs if job.start_id)
            if has_ended or (server.removed and all(j.forked_from != server.name for j in jobs)):
                server.removed = True
                stopping.stop_now(step, server)


def on_death(step: Step, death: Failure) -> None:
    """Fail the jobs that a dead server forked. Its keeper ends them, which would hide the cause."""
    state, role = step.state, str(death.job).partition(preload.SUFFIX)[0]
    step.say(str(death))
    for gang in state.gangs_in(role, *LIVE):
        here = (job for job in gang.jobs if job.forked_from == death.job)
        if job := next((job for job in here if job.state is JobState.RUNNING), None):
            failure = failures.of_job(state, job, f"lost its fork server, which {death.what}")
            root_cause.report(state, attrs.evolve(failure, exit_code=death.exit_code))
