"""Answering `Run.endpoints`, `results` and `watch`, and others that wait for a role or a node."""

import functools
from collections.abc import Callable

from gangrun.errors import Refusal
from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.commands import Await, AwaitNode
from gangrun.policy.gangs.lifecycle import IDLE, Phase
from gangrun.policy.state import State
from gangrun.policy.step import Step

_Reply = Callable[[int], actions.Action]
"""Makes the reply to the command that has this id."""


def add(step: Step, command: Await) -> None:
    if step.role(command.role).service and command.until == "done":
        raise Refusal(f"'{command.role}' is a service, and so never finishes")
    step.state.waiters.setdefault(f"{command.until} {command.role}", []).append(command.id)


def add_for_node(step: Step, command: AwaitNode) -> None:
    step.node(command.node)
    step.state.waiters.setdefault(f"{command.until} {command.node}", []).append(command.id)


def forget(state: State, command_id: int) -> None:
    rest = {key: [n for n in ids if n != command_id] for key, ids in state.waiters.items()}
    state.waiters = {key: ids for key, ids in rest.items() if ids}


def answer(step: Step) -> None:
    state = step.state
    for key in list(state.waiters):
        until, name = key.split(" ", 1)
        if until in ("joined", "left"):
            reply = _when_settled(state, name, until)
        else:
            reply = _REPLIES[until](step, name) if name in state.roles else _removed(until, name)
        if reply:
            step.actions += map(reply, state.waiters.pop(key))


def _reply_with(result: object) -> _Reply:
    return functools.partial(actions.Reply, result=result)


def _removed(until: str, role: str) -> _Reply:
    return _reply_with(None if until == "failed" else Refusal(f"the role '{role}' was removed"))


def _when_settled(state: State, node: str, until: str) -> _Reply | None:
    entry = state.nodes[node]
    if state.outcome or node in state.departures or (until == "joined" and node in state.arrivals):
        return None
    if until == "left":
        return _reply_with(Refusal(entry.why_held) if entry.why_held else None)
    if entry.is_fit:
        return _reply_with(None)
    return _reply_with(Refusal(f"{node} cannot join the run: {entry.why_unfit or 'it was lost'}"))


def _when_up(step: Step, role: str) -> _Reply | None:
    state = step.state
    if state.outcome or not state.all_in(role, Phase.UP, Phase.DRAINING, Phase.ENDED):
        return None
    gangs = [gang for gang in state.gangs[role] if not (gang.removed or gang.failure)]
    if not gangs:  # Unless they have all failed, the role is being removed.
        return _when_failed(step, role)
    # Otherwise one of its servers has just failed.
    is_up = all(gang.all_running or not gang.role.service for gang in gangs)
    return _reply_with(list(map(step.server, gangs))) if is_up else None


def _when_done(step: Step, role: str) -> _Reply | None:
    if not _is_done(step.state, role):
        return None
    jobs = [job for gang in step.state.gangs[role] for job in gang.jobs]
    unfinished = (job for job in jobs if job.state is not JobState.COMPLETED)
    failed = {job.name: job.gang.failure for job in unfinished if job.gang.failure}
    return functools.partial(actions.ReplyResults, jobs=[job.name for job in jobs], failures=failed)


def _when_failed(step: Step, role: str) -> _Reply | None:
    gangs = step.state.gangs_in(role, *IDLE, Phase.STOPPING, Phase.ENDED)
    if failures := [*filter(None, (gang.cause for gang in gangs))]:
        return _reply_with(min(failures, key=lambda failure: (failure.secondary, failure.onset)))
    has_finished = not step.state.roles[role].service and _is_done(step.state, role)
    return _reply_with(None) if has_finished else None


def _is_done(state: State, role: str) -> bool:
    return not state.unfinished[role] and state.all_in(role, Phase.ENDED)


_REPLIES = {"up": _when_up, "done": _when_done, "failed": _when_failed}
