"""Acting on a failure once its cause is known, and ending a run that has nothing left to do."""

from gangrun.jobs import JobState
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.gangs import recovery, stopping
from gangrun.policy.outcome import COMPLAINTS, Outcome
from gangrun.policy.state import State
from gangrun.policy.step import Step
from gangrun.status import RunState
from gangrun.wording import counted


def conclude(step: Step) -> None:
    """Close the investigation, if one is open, and act on its cause."""
    state = step.state
    if not (investigation := state.investigation):
        return
    cause, state.investigation = root_cause.cause(state, investigation), None
    hit = (gang for gang in state.all_gangs() if gang.wanted and gang.is_on(cause.node))
    failed = [state.jobs[cause.job].gang] if cause.job else hit
    gangs = [(gang.plan.role, gang.plan.index) for gang in failed]
    since = {"seconds": round(state.now - cause.onset, 3), "is_hang": investigation.is_hang}
    step.record("failure", cause=str(cause), **cause.as_data(), gangs=gangs, **since)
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
        stopping.end_run(step, Outcome(RunState.COMPLETED, 0, _swallowed_error(state)))
    else:
        first = min(failed, key=lambda failure: failure.onset)
        stopping.end_run(
            step, Outcome(RunState.FAILED, first.exit_code, "nothing succeeded", first)
        )


def _swallowed_error(state: State) -> str:
    """A job may print a fatal error and still exit with 0, as under a logger that catches all."""
    jobs = (j for j in state.all_jobs() if j.state is JobState.COMPLETED and not j.evidence.went_on)
    errors = ((job, failures.open_error(job)) for job in jobs if job.evidence.errors)
    ended = [(job, error) for job, error in errors if error and error.form != "line"]
    if not ended:
        return ""
    job, error = min(ended, key=lambda pair: (pair[1].means in COMPLAINTS, pair[1].time))
    others = f", as did {counted(len(ended) - 1, 'other job')}" * (len(ended) > 1)
    what = f"{job.name} printed an error just before it exited with 0{others}"
    return f", but {what}\n  | {error.message}"
