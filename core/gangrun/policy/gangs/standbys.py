"""Which jobs get a standby, on which nodes, and when it is of no more use."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from gangrun import events
from gangrun.jobs import role_of
from gangrun.plan.slots import Gang
from gangrun.policy import actions
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.state import GangEntry, JobEntry, State
from gangrun.policy.step import Step

_SWEEP_PERIOD = 5.0


def on_imported(step: Step, job: JobEntry, imports: Mapping[str, Any]) -> None:
    """Order one for the job's next attempt. A spare gets those of one node of each role."""
    state, gang, node = step.state, job.gang, job.slot.node
    if state.outcome or gang.phase not in LIVE:
        return
    _order(step, gang.plan, gang.attempt + 1, job.name, imports)
    if node == state.gangs[gang.role.name][-1].plan.slots[-1].node:
        state.imports[gang.role.name] = dict(imports)
        for name, entry in state.nodes.items():
            if entry.status is NodeStatus.SPARE:
                _order_on_spare(step, gang, name, job.name, imports)


def on_new_spare(step: Step, spare: str) -> None:
    for role, imports in step.state.imports.items():
        if (gang := step.state.gangs[role][-1]).wanted:
            for slot in (s for s in gang.plan.slots if s.node == gang.plan.slots[-1].node):
                _order_on_spare(step, gang, spare, slot.job, imports)


def are_ready(state: State, gang: GangEntry) -> bool:
    return all(all(state.standbys.get(job.name, {}).values()) for job in gang.jobs)


def _order_on_spare(
    step: Step, gang: GangEntry, spare: str, job: str, imports: Mapping[str, Any]
) -> None:
    node = gang.plan.slots[-1].node
    held, free = sorted(gang.devices_on(node)), step.state.nodes[spare].node.free_devices
    if not gang.is_on(spare) and len(free) >= len(held) and all(s.ports for s in gang.plan.slots):
        twin = dict(zip(held, free, strict=False))
        slots = tuple(
            attrs.evolve(slot, node=spare, devices=tuple(map(twin.__getitem__, slot.devices)))
            if slot.node == node
            else slot
            for slot in gang.plan.slots
        )
        _order(step, attrs.evolve(gang.plan, slots=slots), gang.attempt + 1, job, imports)


def preload(step: Step, gangs: Iterable[GangEntry]) -> None:
    """Have gangs that wait for their first start make the imports that their role lists."""
    for gang in gangs:
        if gang.started_as is None and gang.name not in step.state.standbys:
            stages = [{"name": name} for name in gang.role.spec.preload]
            _order(step, gang.plan, gang.attempt, None, {"stages": stages, "is_urgent": True})


def on_warm(step: Step, event: events.Warm) -> None:
    nodes, job = step.state.standbys.get(event.job, {}), step.state.jobs.get(event.job)
    if event.node in nodes:
        nodes[event.node] = event.is_warm
    if job and event.is_final and job.gang.started_as is None:
        step.warn_once(f"roles.{job.gang.role.name}.preload stops short, since {event.why}")


def on_submit(state: State, job: JobEntry) -> None:
    """The job has used its standby up, if it had one."""
    state.standbys.get(job.name, {}).pop(job.slot.node, None)


def drop(step: Step, job: str, nodes: Iterable[str] | None = None) -> None:
    own = step.state.standbys.get(job, {})
    for node in list(own if nodes is None else nodes):
        step.do(actions.StandDown(job, node))
        del own[node]
    if not own:
        step.state.standbys.pop(job, None)


def sweep(step: Step) -> None:
    """End those of jobs that will not start again, or not there."""
    state = step.state
    for name, nodes in list(state.standbys.items()):
        if state.count(role_of(name), Phase.STOPPING, Phase.RESERVING):
            continue  # A job that is moving may yet take it.
        job = state.jobs.get(name)
        own = job.slot.node if job and job.gang.wanted else None
        spares = {n for n in nodes if own and state.nodes[n].status is NodeStatus.SPARE}
        drop(step, name, sorted(nodes.keys() - {own} - spares))
    if state.standbys:
        state.set_timer("standbys", _SWEEP_PERIOD, "", None)


def _order(
    step: Step, plan: Gang, attempt: int, only: str | None, imports: Mapping[str, Any]
) -> None:
    state = step.state
    for job in step.renderer.render(plan, attempt, only):
        if job.warm:
            if not state.standbys and not any(timer.kind == "standbys" for timer in state.timers):
                state.set_timer("standbys", _SWEEP_PERIOD, "", None)
            state.standbys.setdefault(job.name, {}).setdefault(job.node, False)
            is_elastic = bool(state.elastic and state.elastic.role == plan.role)  # Ranks shift.
            is_spare = is_elastic or job.node != state.jobs[job.name].slot.node
            step.do(actions.StandBy(job, imports, is_spare))
