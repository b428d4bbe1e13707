"""A run's `RunStatus`, while it runs and at its end, with its secrets masked."""

from typing import TYPE_CHECKING

import attrs

from gangrun.policy.outcome import Outcome, final_report
from gangrun.record.directory import log_path
from gangrun.runtime.parts import Parts
from gangrun.status import RunState, RunStatus

if TYPE_CHECKING:
    from gangrun.policy.state import State
    from gangrun.policy.supervisor import Supervisor


def live_status(supervisor: "Supervisor", parts: Parts) -> RunStatus:
    state = supervisor.state
    hold = None if state.outcome else state.first_hold()
    losses = () if state.outcome else state.vacancies.values()
    notes = [f"{loss}; waiting for a node to take its place" for loss in losses]
    notes += [hold.report(state.run_id)] if hold else []
    return RunStatus(
        state=RunState.STOPPING if state.outcome else RunState.RUNNING,
        report=parts.writer.secrets.clean("\n".join(notes)),
        jobs=tuple(state.job_statuses()),
        cause=parts.recorder.masked(hold.cause) if hold else None,
        failures=tuple(map(parts.recorder.masked, state.failures())),
        unreachable=supervisor.time_left(),
    )


def final_status(
    last: RunStatus,
    outcome: Outcome,
    state: "State",
    parts: Parts,
    seconds: float,
    uptime: float | None,
) -> RunStatus:
    idle, restarts = parts.meter.idle_share, state.restart_count
    report = final_report(
        outcome, last.jobs, seconds, restarts, uptime, idle, state.failures(), state.killed
    )
    cause = parts.recorder.masked(outcome.cause) if outcome.cause else None
    if cause and cause.job:
        report += f"\n  log: {log_path(parts.writer.path, cause.job)}"
    report += "".join(f"\n  {note}" for note in parts.files.notes)
    report, code = parts.writer.secrets.clean(report), outcome.exit_code
    return attrs.evolve(last, state=outcome.state, exit_code=code, report=report, cause=cause)
