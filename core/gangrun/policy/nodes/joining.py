"""Hosts that come back with a new agent, and hosts that join the run."""

import attrs

from gangrun.errors import Refusal
from gangrun.jobs import Node
from gangrun.plan import capacity
from gangrun.policy import actions
from gangrun.policy.nodes import node_checks
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.state import NodeEntry
from gangrun.policy.step import Step

_MOST_RETURNS = 3
_RENEWED = ("address", "folder", "python", "env", "cache", "scratch", "socket", "mark", "taken")


def take_back(step: Step, successor: Node) -> None:
    """Make a spare of a lost host that has a new agent, unless it is lost again and again."""
    state, entry = step.state, step.state.nodes[successor.name]
    step.do(actions.Join(successor))
    entry.node = attrs.evolve(entry.node, **{key: getattr(successor, key) for key in _RENEWED})
    entry.returns, entry.replaced_within, state.renderer = entry.returns + 1, 0, None
    if entry.returns > _MOST_RETURNS:
        step.say(f"{successor.name} has been lost {entry.returns} times, and is not used again")
    elif not state.outcome:
        entry.move(NodeStatus.SPARE)
        step.record("node_returned", node=successor.name)
        step.say(f"{successor.name} is back with nothing running, and is now a spare")
        for job in (job for job in state.all_jobs() if job.slot.node == successor.name):
            job.needs_ports |= not job.gang.wanted


def on_joined(step: Step, node: Node) -> None:
    state = step.state
    try:
        node = capacity.with_usable_devices(step.blueprint, node)
    except Refusal as refusal:
        step.say(f"{node.name} cannot join the run: {refusal}")
        return
    state.nodes[node.name], state.renderer = NodeEntry(node, NodeStatus.SPARE), None
    step.do(actions.Join(node))
    step.record("node_joined", node=node.name)
    if not state.outcome:
        step.say(f"{node.name} has joined the run, as a spare")
        node_checks.request(step, [node.name])
