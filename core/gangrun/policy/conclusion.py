"""Acting on a failure once its cause is known, and ending a run that has nothing left to do."""

from gangrun.policy.cause import root_cause
from gangrun.policy.gangs import recovery, stopping
from gangrun.policy.outcome import Outcome
from gangrun.policy.step import Step
from gangrun.status import RunState


def conclude(step: Step) -> None:
    """Close the investigation, if one is open, and act on its cause."""
    state = step.state
    if not (investigation := state.investigation):
        return
    cause, state.investigation = root_cause.cause(state, investigation), None
    hit = (gang for gang in state.all_gangs() if gang.wanted and gang.is_on(cause.node))
    failed = [state.jobs[cause.job].gang] if cause.job else hit
    gangs = [(gang.plan.role, gang.plan.index) for gang in failed]
    step.record("failure", cause=str(cause), **cause.as_data(), gangs=gangs)
    if investigation.leading.secondary:  # A service that only minded its last client's leaving.
        end_if_done(step)
    if not state.outcome and state.eviction:
        stopping.fail_run(step, cause)
    elif not state.outcome:
        recovery.recover(step, cause, investigation.failures)


def end_if_done(step: Step) -> None:
    """A run that began with services alone, or with nothing, goes on until it is stopped."""
    state = step.state
    if not (state.nodes and step.blueprint.trainers) or any(state.unfinished.values()):
        return
    if any(gang.completed for gang in state.all_gangs()) or not (failed := state.failures()):
        stopping.end_run(step, Outcome(RunState.COMPLETED, 0))
    else:
        first = min(failed, key=lambda failure: failure.onset)
        stopping.end_run(
            step, Outcome(RunState.FAILED, first.exit_code, "nothing succeeded", first)
        )
