"""Starting a gang: its ports, its turn among the roles, its jobs, and its readiness."""

import re
from collections.abc import Iterable, Mapping

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.jobs import Job, JobState, role_of
from gangrun.logscan.evidence import Evidence
from gangrun.policy import actions
from gangrun.policy.cause import failures, root_cause
from gangrun.policy.gangs import health, standbys
from gangrun.policy.gangs.lifecycle import IDLE, Phase
from gangrun.policy.state import GangEntry, JobEntry, Lease, State, Watch
from gangrun.policy.step import Step
from gangrun.wording import listed, span

_FIRST_PROGRESS, _SLOWEST_PROGRESS = 5.0, 60.0
_WRONG_PATH, _WRONG_PATH_DELAY = re.compile(r" says (3\d\d|40[45])"), 2.0
_COMING = (*IDLE, Phase.STARTING, Phase.STOPPING)


def prepare(step: Step, gang: GangEntry) -> None:
    """Begin a start of a gang that has no process, by getting the ports that it lacks."""
    step.move(gang, Phase.RESERVING)
    for job in gang.jobs:
        if job.needs_ports:
            gang.unreserved.add(job.name)
            _request_ports(step, job)
    _queue_if_reserved(step, gang)


def on_reserved(step: Step, name: str, ports: Mapping[str, int] | None) -> None:
    """Take the answer to a request for ports, which is None if the node was lost first.

    A job has one request open at a time. So if it needs ports still, the answer is meant for an
    older start, or for an earlier job of that name.
    """
    asked, job = step.state.reserving.pop(name, None), step.state.jobs.get(name)
    if not (asked and job and job.gang.phase is Phase.RESERVING):
        return
    if job.needs_ports:
        _request_ports(step, job)
    elif ports:
        job.slot.ports, step.state.renderer = dict(ports), None
        job.gang.unreserved.remove(name)
        _queue_if_reserved(step, job.gang)


def queue(step: Step, gang: GangEntry) -> None:
    """Have a gang wait for its role's turn."""
    step.move(gang, Phase.WAITING)


def has_its_turn(state: State, role: Role) -> bool:
    """Whether the roles that come before this one are ready."""
    if any(role_of(owner.job) == role.name for owner in state.orphans().values()):
        return False  # It will want their names and their devices.
    return not awaited_roles(state, role)


def awaited_roles(state: State, role: Role) -> list[str]:
    return [name for name in role.after if not _lets_others_start(state, name)]


def unhindered(state: State, role: Role) -> list[GangEntry]:
    """The role's waiting gangs, less those that wait for an address, a restart or a node."""
    is_resizing = (
        state.elastic and state.elastic.role == role.name and state.elastic.slots is not None
    )
    if is_resizing or _named_address_may_change(state, role):
        return []
    # Before the first job, a failed check refuses the run with nothing started.
    if not state.ran_on and (
        any(state.count(name, Phase.RESERVING) for name in state.services())
        or any(entry.is_checking for entry in state.nodes.values())
    ):
        return []
    # The addresses of the services that start together with a gang are in its variables.
    reserving = (state.gangs_in(name, Phase.RESERVING) for name in state.services())
    unready = {gang.restart for gangs in reserving for gang in gangs} | state.restarts.keys()
    found = [
        gang for gang in state.gangs_in(role.name, Phase.WAITING) if gang.restart not in unready
    ]
    # A silent node may have a start that an earlier supervisor could not save.
    entries = ((gang, (state.nodes[slot.node] for slot in gang.plan.slots)) for gang in found)
    return [gang for gang, own in entries if not any(e.is_checking or e.silence for e in own)]


def _named_address_may_change(state: State, role: Role) -> bool:
    return any(
        gang.phase is Phase.RESERVING or gang.jobs[0].needs_ports
        for name in role.references
        for gang in state.gangs_in(name, Phase.RESERVING, Phase.STOPPING)
    )


def has_its_files(step: Step, gang: GangEntry) -> bool:
    """Whether each job's node has what the job wrote. If not, that is asked for."""
    state, slots = step.state, () if gang.role.server else gang.plan.slots
    moves = {(old, s.node) for s in slots if (old := state.ran_on.get(s.job, s.node)) != s.node}
    if (own := state.elastic) and own.role == gang.role.name:
        moves.update((old, slots[0].node) for old in own.vacated)
    for old, new in sorted(moves - state.carrying):
        if new not in state.unreachable:
            state.carrying.add((old, new))
            old_disk = state.nodes[old].node.disk if old in state.nodes else None
            step.do(actions.Carry(old, state.nodes[new].node, old_disk))
    return not moves


def on_carried(state: State, old: str, new: str) -> None:
    state.carrying.discard((old, new))
    if state.elastic and old in state.elastic.vacated:
        state.elastic.vacated.remove(old)
    for job in state.all_jobs():
        is_moving = job.slot.node == new and state.ran_on.get(job.name) == old
        if is_moving and (job.gang.phase is Phase.WAITING or job.gang.held):
            state.ran_on[job.name] = new


def start(step: Step, role: Role, gangs: Iterable[GangEntry]) -> None:
    state = step.state
    if role.ready and role.name not in state.loading_since:
        state.loading_since[role.name] = state.now
        state.set_timer("progress", _FIRST_PROGRESS, role.name, None)
    for gang in gangs:
        _submit(step, gang)


def _submit(step: Step, gang: GangEntry) -> None:
    """Start a waiting gang's jobs, each with a lease on its devices and ports."""
    state, ready = step.state, gang.role.ready
    gang.started_as, gang.ready_at, gang.watch = gang.attempt, state.now, Watch()
    gang.alive = gang.unfinished = len(gang.jobs)
    gang.awaited, gang.probe_detail = len(gang.jobs) + bool(ready), "it has not started"
    gang.unadmitted = gang.role.spec.admission == "manual" and gang.is_late
    step.move(gang, Phase.STARTING)
    for rendered in step.renderer.render(gang.plan, gang.attempt):
        job = state.jobs[rendered.name]
        job.state, job.pid, job.exit_code = JobState.PENDING, None, None
        job.start_id, job.stopped, job.evidence = state.new_id(), False, Evidence()
        job.worker_failure, state.ran_on[job.name] = None, job.slot.node
        job.stop_delay = rendered.stop_delay
        standbys.on_submit(state, job)
        ports = tuple(job.slot.ports.values())
        state.leases[job.start_id] = Lease(job.name, job.slot.node, job.slot.devices, ports)
        step.do(actions.Submit(attrs.evolve(rendered, start_id=job.start_id)))
    if gang.role.name not in state.inspected:
        _inspect(step, gang.role, rendered)
    if ready:
        step.set_gang_timer("ready", ready.timeout, gang)


def on_started(step: Step, job: JobEntry, event: events.Started) -> None:
    job.state, job.pid = JobState.RUNNING, event.pid
    if job.gang.role.image:
        job.gang.ready_at = max(job.gang.ready_at, step.state.now - event.age)
    step.record("started", job=job.name, node=job.slot.node, pid=event.pid)
    _count_down(step, job.gang)


def on_probed(step: Step, gang: GangEntry, event: events.Probed) -> None:
    gang.probe_detail = event.detail
    if event.ok:
        gang.ready_at = max(gang.ready_at, step.state.now - event.age)
        _count_down(step, gang)
    elif _WRONG_PATH.search(event.detail):
        step.set_gang_timer("path", _WRONG_PATH_DELAY, gang)


def check_probe_path(step: Step, gang: GangEntry) -> None:
    """A server that keeps answering with a redirect or a 404 is up, and would be waited for."""
    if found := _WRONG_PATH.search(gang.probe_detail):
        name, key = gang.role.name, f"roles.{gang.role.name}.ready.http"
        where = re.sub(r"to https?://[^/]*", "to ", gang.probe_detail[found.end() :])
        answer = f"{gang.probe_detail[: found.end()]}{where}"
        step.warn_once(f"{name} answers, but {answer}; only 2xx is ready, so check {key}")


def on_ready_timeout(step: Step, gang: GangEntry) -> None:
    assert gang.role.ready
    state = step.state
    # A container's start, with its pull, has a limit of its own.
    is_pulling = gang.role.image and any(job.state is JobState.PENDING for job in gang.jobs)
    since = max(state.output_blocked_at, state.now if is_pulling else gang.ready_at)
    if (wait := since + gang.role.ready.timeout - state.now) > 0:
        step.set_gang_timer("ready", wait, gang)
        return
    limit = span(gang.role.ready.timeout)
    what = f"was not ready within {limit} ({gang.probe_detail}); see `ready.timeout`"
    root_cause.report(step.state, failures.of_job(step.state, gang.jobs[0], what))


def show_progress(step: Step, role: str) -> None:
    """Say how far a slow role has come, ever less often."""
    state = step.state
    if not (late := state.gangs_in(role, Phase.STARTING)):
        del state.loading_since[role]
        return
    up, waited = state.count(role, Phase.UP), state.now - state.loading_since[role]
    example = f"{late[0].name}: {late[0].probe_detail}"
    step.say(f"waiting for {role}: {up} of {up + len(late)} ready after {span(waited)} ({example})")
    state.set_timer("progress", min(waited + _FIRST_PROGRESS, _SLOWEST_PROGRESS), role, None)


def _inspect(step: Step, role: Role, job: Job) -> None:
    """Have the record say which interpreter a role runs, and which version of its engine."""
    python = step.renderer.python(role, job.node)
    step.state.inspected.add(role.name)
    argv = job.argv[: job.argv.index(python) + 1] if python in job.argv else ()
    step.do(actions.Inspect(role.name, attrs.evolve(job, argv=argv)))


def _request_ports(step: Step, job: JobEntry) -> None:
    is_there = step.state.nodes[job.slot.node].is_fit and job.slot.node not in step.state.vacancies
    if is_there and job.name not in step.state.reserving:
        job.needs_ports, step.state.reserving[job.name] = False, job.slot.node
        job.gang.port_blocks = job.gang.role.ports
        step.do(actions.Reserve(job.name, job.slot.node, job.gang.port_blocks))


def _queue_if_reserved(step: Step, gang: GangEntry) -> None:
    if gang.unreserved:
        return
    if gang.held:
        step.move(gang, Phase.RESTING)
    elif (pause := gang.not_before - step.state.now) > 0:
        step.move(gang, Phase.RESTING)
        step.set_gang_timer("backoff", pause, gang)
    else:
        queue(step, gang)


def _lets_others_start(state: State, name: str) -> bool:
    role = state.roles.get(name)
    if role and not role.service:
        return state.all_in(name, Phase.ENDED, *([Phase.UP] if role.ready else []))
    if role and role.spec.min_ready and state.count(name, Phase.UP) >= role.spec.min_ready:
        return True
    coming = (state.gangs[name][n] for p in _COMING for n in state.by_phase[p].get(name, ()))
    is_short = bool(role and role.spec.min_ready)
    return not any(gang.wanted and (is_short or not gang.added) for gang in coming)


def _count_down(step: Step, gang: GangEntry) -> None:
    state, role = step.state, gang.role
    gang.awaited -= 1
    if gang.awaited or gang.phase is not Phase.STARTING:
        return
    step.move(gang, Phase.UP)
    health.on_up(step, gang)
    if role.name in state.loading_since and not gang.is_late and state.all_in(role.name, Phase.UP):
        up = listed([str(state.address(other.jobs[0])) for other in state.gangs[role.name]], 4)
        step.say(f"{role.name} is ready after {span(state.now - state.began)}, at {up}")
