"""Answering `Run.endpoints` and `Run.results`, which wait for a role to be up or done."""

from gangrun.errors import Refusal
from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.commands import Await
from gangrun.policy.lifecycle import Phase
from gangrun.policy.step import Step


def add(step: Step, command: Await) -> None:
    if step.role(command.role).service and command.until == "done":
        raise Refusal(f"'{command.role}' is a service, and so never finishes")
    step.state.waiters.setdefault(f"{command.until} {command.role}", []).append(command.id)


def answer(step: Step) -> None:
    state = step.state
    for key in list(state.waiters):
        until, role = key.split()
        if role not in state.roles:
            refusal = Refusal(f"the role '{role}' was removed")
            step.actions += (actions.Reply(to, refusal) for to in state.waiters.pop(key))
        elif until == "done":
            if not state.unfinished[role] and state.all_in(role, Phase.ENDED):
                jobs = [job.name for gang in state.gangs[role] for job in gang.jobs]
                failed = {
                    job.name: "\n".join([str(gang.failure), *gang.failure.explained()])
                    for gang in state.gangs[role]
                    for job in gang.jobs
                    if gang.failure and job.state is not JobState.COMPLETED
                }
                waiting = state.waiters.pop(key)
                step.actions += (actions.ReplyResults(to, jobs, failed) for to in waiting)
        elif not state.outcome and state.all_in(role, Phase.UP, Phase.DRAINING, Phase.ENDED):
            gangs = [gang for gang in state.gangs[role] if not (gang.removed or gang.failure)]
            if not gangs and (failure := state.gangs[role][0].failure):
                refusal = Refusal(f"nothing of '{role}' is left: {failure}")
                step.actions += (actions.Reply(to, refusal) for to in state.waiters.pop(key))
            # Otherwise the role is being removed, or one of its servers has just failed.
            if gangs and all(gang.all_running or not gang.role.service for gang in gangs):
                servers = list(map(step.server, gangs))
                step.actions += (actions.Reply(to, servers) for to in state.waiters.pop(key))
