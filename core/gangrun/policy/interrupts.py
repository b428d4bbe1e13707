"""What stops a run from outside: a request, a signal, or a scheduler's warning or eviction."""

import signal

from gangrun import events
from gangrun.jobs import JobState
from gangrun.policy import actions, commands, conclusion
from gangrun.policy.cause import failures
from gangrun.policy.gangs import on_failure, stopping
from gangrun.policy.nodes import unreachable
from gangrun.policy.outcome import Outcome
from gangrun.policy.state import State
from gangrun.policy.step import Step
from gangrun.status import RunState


def on_interrupt(step: Step, interrupt: commands.Interrupt) -> None:
    state, (reason, signum, hard) = step.state, interrupt
    conclusion.conclude(step)
    if not (signum or state.outcome) and (hold := state.first_hold()):
        on_failure.end_hold(step, hold, reason)
    stopping.stop_run(step, Outcome(RunState.CANCELLED, 128 + (signum or signal.SIGTERM), reason))
    unreachable.on_interrupt(step)
    if hard:
        step.say("killing all jobs, without their grace")
        stopping.kill_all(step)


def on_warned(step: Step, event: events.Warned) -> None:
    state, name = step.state, failures.signal_name(event.signum)
    step.say(f"{event.reason}; sending {name} to the trainers")
    step.record("warning", reason=event.reason)
    trainers = (job for job in state.all_jobs() if not job.gang.role.service)
    running = [job.name for job in trainers if job.state is JobState.RUNNING]
    step.actions += (actions.Warn(job, event.signum) for job in running)
    state.possible_catchers = len(running)


def on_uncaught(step: Step, signum: int) -> None:
    """If no trainer can act on a warning, SIGTERM and its grace must do instead."""
    state = step.state
    state.possible_catchers -= 1
    if not state.possible_catchers:
        reason = f"no trainer catches {failures.signal_name(signum)}"
        stopping.stop_run(
            step,
            Outcome(
                RunState.FAILED if state.eviction else RunState.CANCELLED, 128 + signum, reason
            ),
        )


def note_eviction(state: State, event: object) -> None:
    eviction = event.then if isinstance(event, events.Warned) else event
    if isinstance(eviction, events.Evicted):
        state.eviction = eviction
