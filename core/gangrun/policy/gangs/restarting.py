"""Starting gangs again, after a failure or on request: which go together, and in what order."""

import enum
from collections.abc import Collection, Mapping

from gangrun.engine import Role
from gangrun.errors import Refusal
from gangrun.policy import actions
from gangrun.policy.gangs import admission, standbys, starting, stopping
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.nodes import free_nodes, node_checks
from gangrun.policy.outcome import Failure
from gangrun.policy.state import GangEntry, Outage, Restart, State
from gangrun.policy.step import Step
from gangrun.spec.model import RoleSpec
from gangrun.wording import did_you_mean, listed, span

Delays = dict[GangEntry, float]
"""The gangs that are to start again, each with its back-off."""
_SLOWEST_BACKOFF = 60.0
_BACKOFF_RESET = 600.0
"""A failure this long after the one before is no repeat."""


class Reason(enum.Enum):
    """Why gangs start again."""

    FAILURE = enum.auto()
    MOVE = enum.auto()
    """They get other places. It is a new attempt only if one of them had begun its last."""
    REQUEST = enum.auto()
    RETRY = enum.auto()
    """A start goes on, with other ports or on a node that it has waited for."""
    RETURN = enum.auto()
    """A node has come for gangs that the run had gone without."""


def chosen(state: State, target: str | None) -> list[GangEntry]:
    """The gangs that a role or a job stands for. Raises `Refusal`.

    With no target, they are those that are held, or else all that have not ended.
    """
    if target is None:
        wanted = [gang for gang in state.all_gangs() if gang.wanted]
        gangs = [gang for gang in wanted if gang.held] or wanted
    elif target in state.roles:
        gangs = state.gangs[target]
    elif target in state.jobs:
        gangs = [state.jobs[target].gang]
    else:
        remedy = did_you_mean(target, state.roles) if "/" not in target else "see launch status"
        raise Refusal(f"the run has no role or job '{target}'; {remedy}")
    if not (gangs := [gang for gang in gangs if not gang.removed]):
        raise Refusal(f"nothing of {target or 'the run'} is left to restart; see launch status")
    if state.unreachable:
        users = (user for gang in gangs for user in users_of_address(state, gang))
        nodes = {slot.node for gang in {*gangs, *users} for slot in gang.plan.slots}
        if silent := listed(sorted(nodes & state.unreachable.keys())):
            raise Refusal(f"{silent} cannot be reached; try again when that is over")
    _check_places(state, [gang for gang in gangs if not gang.wanted])
    return gangs


def on_request(step: Step, target: str | None, specs: Mapping[str, RoleSpec]) -> str:
    """Restart with these new specs, at no cost to any budget. A `Refusal` has changed nothing."""
    state, gangs = step.state, chosen(step.state, target)
    for name in roles_of(state, gangs):
        admission.check_choice(state, state.roles[name], "restarts", set(gangs))
    roles = [step.blueprint.changed(step.role(n), spec, state.roles) for n, spec in specs.items()]
    altered = [role.name for role in roles if _program(role) != _program(state.roles[role.name])]
    for role in roles:
        is_new = role.env != state.roles[role.name].env  # A library may read any of them in C.
        for job in (job for gang in state.gangs[role.name] for job in gang.jobs if is_new):
            standbys.drop(step, job.name)
        _replace_role(state, role)
    again = dict.fromkeys(gangs, 0.0)
    for gang in gangs:
        state.reopen(gang)
        gang.not_before = 0
        for job in gang.jobs:
            job.needs_ports |= gang.role.ports != gang.port_blocks
    notes = [f"restarting {restart(step, again, Reason.REQUEST)}"]
    if others := [g.name for name in altered for g in state.gangs[name] if g not in again]:
        notes.append(f"the changes hold for {listed(others)} too, once restarted")
    before = {name for gang in gangs for name in gang.role.after}
    if held := [g.name for n in sorted(before) for g in state.gangs.get(n, ()) if g.held]:
        notes.append(f"it may wait for {listed(held)}, which is held")
    return "; ".join(notes)


def restart(
    step: Step, again: Delays, reason: Reason, cause: Failure | None = None, job: str | None = None
) -> str:
    """Stop these gangs, and those that hold an address which they lose. Returns them in words.

    None starts again until all of them are gone. `job` is the one that has failed, if any.
    """
    state, has_begun = step.state, any(gang.phase in (*LIVE, Phase.ENDED) for gang in again)
    is_announced = reason in (Reason.FAILURE, Reason.REQUEST) or (
        reason is Reason.MOVE and has_begun
    )
    if is_announced:
        _add_users(state, again, reason)
    again = {gang: delay for gang, delay in again.items() if gang.wanted}
    expected = [gang for gang in again if not gang.held]
    what = _announce(step, expected, cause, job) if is_announced and expected else ""
    if again:
        _begin(step, again, new_attempt=bool(what) or reason is Reason.RETURN)
    return what


def add_scope(state: State, gang: GangEntry, again: Delays) -> None:
    """Add the gang's whole restart scope, with the back-off that a repeat has earned."""
    scope, role = gang.role.restart.scope, gang.role.name
    unit = {"gang": gang.name, "role": role}.get(scope or "", "")
    repeats, latest = state.repeats.get(unit, (0, state.now))
    repeats = 0 if state.now - latest > _BACKOFF_RESET else repeats
    state.repeats[unit] = repeats + 1, state.now
    delay = min(2.0 ** min(repeats - 1, 10), _SLOWEST_BACKOFF) if repeats else 0.0
    wider = state.gangs[role] if scope == "role" else state.all_gangs()
    for other in [gang] if scope == "gang" else wider:
        if other.wanted and not other.held:
            again[other] = max(delay, again.get(other, 0))


def _add_users(state: State, again: Delays, reason: Reason) -> None:
    admission.change_addresses(again)
    for gang in [gang for gang in again if gang.jobs[0].needs_ports]:
        for user in users_of_address(state, gang):
            if user not in again and reason is not Reason.REQUEST:
                add_scope(state, user, again)
            again.setdefault(user, 0)


def _announce(step: Step, gangs: list[GangEntry], cause: Failure | None, job: str | None) -> str:
    """With no cause, it was asked for."""
    state, what, roles = step.state, _describe(step.state, gangs), roles_of(step.state, gangs)
    node = cause and cause.node
    step.record("restart", cause=str(cause or "it was asked for"), job=job, node=node, roles=roles)
    if not cause:
        step.say(f"restarting {what}, as asked")
        return what
    state.outages[key := state.new_id()] = Outage(cause, what, len(gangs))
    for gang in gangs:
        gang.outages.append(key)
    if cause.node in state.vacancies and not cause.job:
        what += f" once a node joins, within {span(state.nodes[cause.node].replaced_within)}"
    step.say("\n".join([f"{cause}; restarting {what}", *cause.explained(brief=True)]))
    return what


def _begin(step: Step, again: Delays, new_attempt: bool) -> None:
    state, roles = step.state, roles_of(step.state, again)
    state.restart_count += new_attempt
    if state.elastic and state.elastic.role in roles:
        state.elastic.doubt = None
    key = state.new_id()
    for gang, delay in again.items():
        gang.restart = key
        if new_attempt and gang.attempt == gang.started_as:  # Otherwise it has yet to start.
            gang.attempt += 1
        gang.not_before = max(gang.not_before, state.now + delay)
        if gang.phase in LIVE:
            (stopping.stop_in_turn if len(roles) > 1 else stopping.stop_now)(step, gang)
        elif gang.phase is not Phase.STOPPING:
            starting.prepare(step, gang)
    whole_run = new_attempt and _is_whole_run(state, again)
    where = sorted({slot.node for gang in again for slot in gang.plan.slots})
    names = [gang.name for gang in again]
    state.restarts[key] = Restart(roles, names, where, new_attempt, whole_run)


def finish(step: Step) -> None:
    """Let the gangs of a restart start, once its old jobs are gone."""
    state = step.state
    for key, own in list(state.restarts.items()):
        while own.stopping and not _is_stopping(state, own.stopping[-1]):
            own.stopping.pop()
        if own.stopping:
            continue
        del state.restarts[key]
        if own.new_attempt:
            step.do(actions.NotifyRestart(own.roles, own.whole_run))
            node_checks.request(step, own.nodes)
        if own.whole_run:
            state.whole_restart_count += 1
            step.do(actions.Announce("restarts", state.whole_restart_count))


def users_of_address(state: State, gang: GangEntry, by_variable: bool = False) -> list[GangEntry]:
    """The running gangs that were told the address which `gang` is about to lose."""
    roles = state.roles.values()
    told = (r for r in roles if gang.role.name in r.references or (by_variable and not r.service))
    return [user for role in told for user in state.gangs_in(role.name, *LIVE) if user.wanted]


def roles_of(state: State, gangs: Collection[GangEntry]) -> list[str]:
    return list(filter({gang.role.name for gang in gangs}.__contains__, state.roles))


def _describe(state: State, gangs: Collection[GangEntry]) -> str:
    roles = roles_of(state, gangs)
    if len(gangs) == 1 and len(state.gangs[roles[0]]) > 1:
        return next(iter(gangs)).name
    return "the run" if len(roles) > 1 and _is_whole_run(state, gangs) else " and ".join(roles)


def _is_whole_run(state: State, gangs: Collection[GangEntry]) -> bool:
    return all(gang in gangs for gang in state.all_gangs() if gang.wanted)


def _is_stopping(state: State, gang: str) -> bool:
    return gang in state.jobs and state.jobs[gang].gang.phase is Phase.STOPPING


def _check_places(state: State, ended: Collection[GangEntry]) -> None:
    """A gang that had ended for good has given its place up."""
    # Those that were placed on its devices from the start are meant to share them.
    first = (gang for gang in state.all_gangs() if gang.has_first_place)
    busy = free_nodes.busy_devices(
        state, but={job.name for g in (*ended, *first) for job in g.jobs}
    )
    for slot in (slot for gang in ended for slot in gang.plan.slots):
        entry = state.nodes[slot.node]
        if not entry.is_fit:
            raise Refusal(f"{slot.job} ran on {slot.node}, which is {entry.status.value}")
        if used := sorted({*busy[slot.node], *entry.node.taken}.intersection(slot.devices)):
            raise Refusal(f"others now use the devices of {slot.job}: {listed(used)}")


def _program(role: Role) -> tuple[object, ...]:
    return role.spec.command, role.args, role.env


def _replace_role(state: State, role: Role) -> None:
    state.roles[role.name], state.renderer = role, None
    state.inspected.discard(role.name)
    for gang in state.gangs[role.name]:
        gang.role = role
