"""Asking all of a gang's jobs what they are doing, and gathering the answers."""

from gangrun import events
from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.stalls.verdict import Process, Verdict, judge
from gangrun.policy.state import GangEntry, JobEntry, State, Survey
from gangrun.policy.step import Step
from gangrun.wording import listed

TIMEOUT = 6.0


def begin(step: Step, gang: GangEntry) -> None:
    """Ask, unless that is under way. A job on a silent node is not asked."""
    state = step.state
    if gang.name not in state.surveys:
        running = (job for job in gang.jobs if job.state is JobState.RUNNING)
        asked = [job for job in running if job.slot.node not in state.unreachable]
        state.surveys[gang.name] = Survey(state.now + TIMEOUT, {job.name for job in asked})
        state.set_timer("wake", TIMEOUT, "", None)
        step.actions += (actions.Ask(job.name, job.start_id or 0) for job in asked)


def take(state: State, job: JobEntry, event: events.Inspected | None) -> None:
    """With no event, the job has exited."""
    if survey := state.surveys.get(job.gang.name):
        survey.awaited.discard(job.name)
        if event:
            survey.answers[job.name] = [{**p, "clock": event.clock} for p in event.processes]


def verdict(gang: GangEntry, answers: dict[str, list[Process]]) -> Verdict | None:
    finished = {job.name for job in gang.jobs if job.state is JobState.COMPLETED}
    found = judge({job.name: answers.get(job.name, []) for job in gang.jobs}, finished)
    node_of = {job.name: job.slot.node for job in gang.jobs}
    if found and found.culprits and len(set(node_of.values())) > 1:
        nodes = list(dict.fromkeys(node_of[job] for job in found.culprits))
        return found._replace(what=f"{found.what}; look at {listed(nodes, 4)}")
    return found


def progressed_at(state: State, answers: dict[str, list[Process]]) -> float:
    """When a rank last began or ended a collective. Without any, that is 0."""
    ranks = (p for own in answers.values() for p in own if p.get("done") and not p["is_silent"])
    return max((state.now - process["idle"] for process in ranks), default=0.0)
