"""Hosts that join the run or come back with a new agent, and the work that they are given."""

import attrs

from gangrun import events
from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.plan import capacity
from gangrun.policy import actions, commands
from gangrun.policy.gangs import resizing, restarting, scaling, standbys
from gangrun.policy.gangs.lifecycle import LIVE
from gangrun.policy.nodes import draining, free_nodes, node_checks
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.nodes.node_table import NodeEntry
from gangrun.policy.outcome import Failure
from gangrun.policy.state import State
from gangrun.policy.step import Step
from gangrun.wording import counted, listed

_MOST_RETURNS = 3
_RENEWED = ("address", "folder", "python", "env", "cache", "scratch", "socket", "mark", "taken")
_QUIET, _LONGEST_WARMING, _POLL = 5.0, 60.0, 0.5
"""A trainer grows once no node has come for so long, and its standbys are ready or overdue."""


def take_back(step: Step, successor: Node) -> None:
    """Make a spare of a lost host that has a new agent, unless it is lost again and again."""
    state, entry, name = step.state, step.state.nodes[successor.name], successor.name
    step.do(actions.Join(successor))
    entry.node = attrs.evolve(entry.node, **{key: getattr(successor, key) for key in _RENEWED})
    entry.returns, entry.replaced_within, state.renderer = entry.returns + 1, 0, None
    if departure := state.departures.get(name):
        departure.is_ordered = False
    elif entry.returns > _MOST_RETURNS:
        step.say(f"{name} has been lost {entry.returns} times, and is not used again")
    elif not state.outcome:
        entry.move(NodeStatus.SPARE)
        step.record("node_returned", node=name)
        step.say(f"{name} is back with nothing running, and is now a spare")
        _arrive(state, name, None)


def expect(state: State, command: commands.Expect) -> None:
    state.nodes_coming = max(state.nodes_coming + command.nodes, 0)
    invited = state.nodes_invited + command.nodes * command.is_invited
    state.nodes_invited = max(min(invited, state.nodes_coming), 0)


def on_denied(step: Step, event: events.NodesDenied) -> None:
    expect(step.state, commands.Expect(0, -event.count, is_invited=False))
    step.say(f"{counted(event.count, 'node')} will not come: {event.reason}")
    _stop_growing(step)


def on_joined(step: Step, node: Node, *, is_named: bool) -> None:
    """One that nobody has invited may be for a node whose loss is not yet known."""
    state = step.state
    is_invited = is_named or bool(state.nodes_invited)
    expect(state, commands.Expect(0, -(not is_named), is_invited))
    entry = state.nodes[node.name] = NodeEntry(node, NodeStatus.SPARE)
    step.do(actions.Join(node))
    step.record("node_joined", node=node.name)
    _arrive(state, node.name, None if is_invited else step.blueprint.spec.cluster.node_timeout)
    try:
        entry.node = capacity.with_usable_devices(step.blueprint, node)
        _check(step, entry.node)
    except Refusal as refusal:
        entry.move(NodeStatus.QUARANTINED)
        entry.why_unfit = str(refusal)
        step.say(f"{node.name} cannot join the run: {refusal}")
    if entry.is_fit and not state.outcome:
        step.say(f"{node.name} has joined the run, as a spare")
        node_checks.request(step, [node.name])


def take_up_arrivals(step: Step) -> None:
    """Give work to each new spare that has passed its check and is empty."""
    state = step.state
    for node, kept_for in list(state.arrivals.items()):
        entry = state.nodes[node]
        is_busy = entry.is_checking or entry.silence or state.jobs_on(node)
        if entry.status is NodeStatus.SPARE and is_busy:
            continue
        del state.arrivals[node]
        if entry.status is NodeStatus.QUARANTINED and entry.node.can_leave:
            draining.let_go(step, node)
        if entry.status is NodeStatus.SPARE:
            spares = [state.nodes[name].node for name in free_nodes.spares(state)]
            for role in list(state.growing):
                scaling.grow(step, role, spares)
                spares = [spare for spare in spares if spare.name in free_nodes.spares(state)]
        if entry.status is NodeStatus.SPARE:
            _on_spare(step, node, kept_for)
        offer_to_trainer(step, node)
        _stop_growing(step)


def offer_to_trainer(step: Step, node: str) -> None:
    """A node has become ready, or answers again."""
    state, own, gang = step.state, step.state.elastic, step.state.trainer()
    if not (own and gang) or state.outcome:
        return
    if own.short_since is not None:
        resizing.choose(step, gang, resizing.on_spares(step, gang))
    elif node in free_nodes.spares(state):
        if not own.joined:
            state.set_timer("grow", _QUIET, "", None)
        own.joined, own.joined_at = node, state.now


def grow_trainer(step: Step) -> None:
    """Restart an elastic trainer on more nodes, if it can use them."""
    state, own, gang = step.state, step.state.elastic, step.state.trainer()
    if not (own and own.joined and gang) or state.outcome:
        return
    waited = state.now - own.joined_at
    is_cold = waited < _LONGEST_WARMING and not standbys.are_ready(state, gang)
    is_calm = gang.phase in LIVE and gang.all_running and not state.silent_nodes_of(gang)
    if waited < _QUIET or is_cold or not is_calm or state.investigation:
        state.set_timer("grow", _POLL if gang.phase in LIVE else _QUIET, "", None)
        return
    cause, own.joined = Failure(node=own.joined, what="has joined", onset=state.now), ""
    size = resizing.on_spares(step, gang)
    if size.is_enough and len(size.slots) > len(gang.jobs):
        resizing.choose(step, gang, size)
        again = [gang, *restarting.users_of_address(state, gang)]
        restarting.restart(step, dict.fromkeys(again, 0), restarting.Reason.MOVE, cause)
    elif cause.node in free_nodes.spares(state):
        why = "its limit of nodes, its parallelism, or the devices that a rank needs"
        step.say(f"{cause.node} stays a spare, since {own.role} is kept from it by {why}")


def give_up_if_unneeded(step: Step, node: str) -> None:
    state, cluster = step.state, step.blueprint.spec.cluster
    if state.outcome or state.nodes[node].status is not NodeStatus.SPARE or node in state.arrivals:
        return
    if state.unreachable or state.investigation or state.growing:  # It may be needed soon.
        state.set_timer("surplus", _QUIET, node, None)
        return
    fit = sum(entry.is_fit for entry in state.nodes.values())
    surplus = fit - cluster.node_range[1] if state.elastic else len(free_nodes.spares(state))
    if surplus > cluster.spare_nodes and not free_nodes.gangs_on(state, node):
        draining.let_go(step, node, is_idle=True)


def _arrive(state: State, node: str, kept_for: float | None) -> None:
    state.arrivals[node], state.renderer = kept_for, None
    for job in (job for job in state.all_jobs() if job.slot.node == node):
        job.needs_ports |= not job.gang.wanted
    for own in state.standbys.values():
        own.pop(node, None)


def _check(step: Step, node: Node) -> None:
    state = step.state
    blueprint = attrs.evolve(step.blueprint, roles=state.roles)
    capacity.check_needs(blueprint, [node], capacity.failovers(blueprint, [node]))
    addresses = [entry.node.address for entry in state.nodes.values() if entry.is_fit]
    if len({address.startswith("127.") for address in addresses}) > 1:
        remedy = "start the run with cluster.interface"
        raise Refusal(f"a node that has only a loopback address cannot be reached; {remedy}")
    slots = [gang.plan.slots[0] for gang in state.all_gangs() if gang.wanted]
    if slots and all(slot.devices for slot in slots) and not node.free_devices:
        raise Refusal("it has no free device; free one, or name another host")


def _on_spare(step: Step, node: str, kept_for: float | None) -> None:
    state = step.state
    roles = step.blueprint.roles.values()
    may_add_roles = not roles or any(r.spec.controller or r.spec.placeholder for r in roles)
    if kept_for is not None and state.nodes[node].node.can_leave and not may_add_roles:
        state.set_timer("surplus", kept_for, node, None)
    if kept_for != 0 or state.elastic:
        standbys.on_new_spare(step, node)


def _stop_growing(step: Step) -> None:
    state = step.state
    if state.growing and not (state.nodes_coming or state.arrivals):
        step.say(f"no more nodes are coming, so {listed(list(state.growing))} stays smaller")
        state.growing.clear()
