"""A run's `RunStatus`, while it runs and at its end, with its secrets masked."""

from typing import TYPE_CHECKING

import attrs

from gangrun.policy.gangs.lifecycle import Phase
from gangrun.policy.outcome import Outcome, final_report
from gangrun.record import goodput
from gangrun.record.directory import log_path
from gangrun.runtime.runtime import Runtime
from gangrun.status import RunState, RunStatus
from gangrun.wording import counted

if TYPE_CHECKING:
    from gangrun.policy.state import State
    from gangrun.policy.supervisor import Supervisor

_BRIEF = 5.0


def live_status(supervisor: "Supervisor", runtime: Runtime) -> RunStatus:
    state = supervisor.state
    hold = None if state.outcome else state.first_hold()
    losses = () if state.outcome else state.vacancies.values()
    notes = [f"{loss}; waiting for a node to take its place" for loss in losses]
    if state.nodes_coming and not state.outcome:
        notes.append(f"waiting for {counted(state.nodes_coming, 'more node')}")
    if state.elastic and state.elastic.short_since is not None and not state.outcome:
        notes.append(f"too few nodes are left for {state.elastic.role}; see `launch join`")
    watched = (gang for role in state.roles for gang in state.gangs_in(role, Phase.UP))
    notes += (gang.watch.notice for gang in watched if gang.watch.notice)
    notes += [hold.report(state.run_id)] if hold else []
    return RunStatus(
        state=RunState.STOPPING if state.outcome else RunState.RUNNING,
        report=runtime.writer.secrets.clean("\n".join(notes)),
        jobs=tuple(state.job_statuses()),
        cause=runtime.recorder.masked(hold.cause) if hold else None,
        failures=tuple(map(runtime.recorder.masked, state.failures())),
        unreachable=supervisor.time_left(),
        nodes={name: entry.status.value for name, entry in state.nodes.items()},
    )


def final_status(
    last: RunStatus,
    outcome: Outcome,
    state: "State",
    runtime: Runtime,
    seconds: float,
) -> RunStatus:
    idle, restarts = runtime.meter.idle_share, state.restart_count
    is_brief = seconds < _BRIEF and not restarts
    # The report has the last failure in full.
    like_it = (cost for cost in last.costs if cost.what == str(outcome.cause))
    final = max(like_it, key=lambda cost: cost.time, default=None)
    costs = [cost for cost in last.costs if cost is not final]
    hours = [] if is_brief else goodput.in_words(attrs.evolve(last, jobs=(), costs=costs).as_data())
    hours += filter(None, [runtime.meter.balance.verdict() * bool(last.goodput.get("training"))])
    report = final_report(
        outcome, last.jobs, seconds, restarts, hours, idle, state.failures(), state.killed
    )
    cause = runtime.recorder.masked(outcome.cause) if outcome.cause else None
    if cause and cause.job:
        report += f"\n  log: {log_path(runtime.writer.path, cause.job)}"
    report += "".join(f"\n  {note}" for note in runtime.files.notes)
    report, code = runtime.writer.secrets.clean(report), outcome.exit_code
    return attrs.evolve(last, state=outcome.state, exit_code=code, report=report, cause=cause)
