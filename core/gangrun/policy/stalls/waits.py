"""The waits that the supervisor knows of without asking any job."""

from collections.abc import Iterator

from gangrun.policy.gangs import starting
from gangrun.policy.gangs.lifecycle import Phase
from gangrun.policy.state import GangEntry, State
from gangrun.policy.step import Step
from gangrun.why import Stall
from gangrun.wording import listed, span


def of_run(step: Step) -> Iterator[Stall]:
    """One for each role and reason."""
    state = step.state
    if state.is_suspended:
        yield Stall("", (), (), "the scheduler has suspended the run", {})
    for role, count in state.growing.items():
        yield Stall(role, (), (), f"{role} waits for nodes, to have {count} gangs", {})
    for role in state.roles:
        jobs: dict[str, list[str]] = {}
        for gang in state.gangs[role]:
            if reason := _reason(step, gang):
                jobs.setdefault(reason, []).extend(job.name for job in gang.jobs)
        for reason, own in jobs.items():
            verb = "wait" if own[1:] else "waits"
            yield Stall(role, (), own, f"{listed(own, 4)} {verb} {reason}", {})


def _reason(step: Step, gang: GangEntry) -> str:
    state, run = step.state, step.state.run_id
    nodes = sorted({slot.node for slot in gang.plan.slots})
    if gang.phase is Phase.ENDED:
        return ""
    if silent := [node for node in nodes if node in state.unreachable]:
        silence = state.unreachable[silent[0]]
        since = span(state.now - silence.heard_at)
        return f"for {listed(silent)}, out of contact for {since} ({silence.reason})"
    if gang.held:
        return f"on hold, since {gang.held.cause}; mend it, and then `launch restart {run}`"
    if gang.waits_for_admission:
        return f"for admission, by a trainer or by `launch admit {run} {gang.role.name}`"
    own = state.elastic
    if own and own.role == gang.role.name and own.short_since is not None:
        left = own.short_since + step.blueprint.spec.cluster.join_timeout - state.now
        return f"for more nodes, for up to {span(left)}; see `launch join`"
    if successor := state.successors.get(gang.name):
        return f"to leave, once {successor.gang} serves"
    if lost := [node for node in nodes if node in state.vacancies]:
        return f"for a node to take the place of {listed(lost)}"
    if checked := [node for node in nodes if state.nodes[node].is_checking]:
        return f"for the check of {listed(checked)}" * (gang.phase is Phase.WAITING)
    return _of_phase(state, gang)


def _of_phase(state: State, gang: GangEntry) -> str:
    match gang.phase:
        case Phase.RESERVING:
            return "for ports"
        case Phase.RESTING:
            return f"for {span(gang.not_before - state.now)} more, after repeated failures"
        case Phase.WAITING if before := starting.awaited_roles(state, gang.role):
            return f"for {listed(before)}, which must come first"
        case Phase.WAITING:
            return "for the last attempt's jobs and files"
        case Phase.STARTING if gang.role.ready:
            return f"to be ready ({gang.probe_detail})"
        case Phase.DRAINING:
            return "for the last requests to finish"
        case Phase.STOPPING if any(job.fenced for job in gang.jobs):
            return "until a lost node must have ended its jobs"
        case Phase.STOPPING:
            return f"to exit, with a grace of {span(gang.role.grace)}"
    return ""
