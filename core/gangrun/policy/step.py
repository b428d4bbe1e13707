"""The context in which one event is handled: the state, and the list of actions so far."""

import attrs

from gangrun.engine import MAIN_PORT, Role
from gangrun.errors import Refusal
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.render import Renderer
from gangrun.plan.slots import Placement
from gangrun.policy import actions
from gangrun.policy.gangs.lifecycle import Phase
from gangrun.policy.nodes.node_table import NodeEntry
from gangrun.policy.state import GangEntry, State, TimerKind
from gangrun.stores.layout import Server
from gangrun.wording import did_you_mean

LONG_WAIT = 60.0
"""After so long, the user is told that a server waits for admission."""


class Step:
    """What each function of the policy is given. It lasts for one event."""

    def __init__(self, blueprint: Blueprint, state: State) -> None:
        self.blueprint, self.state = blueprint, state
        self.actions: list[actions.Action] = []
        self.do = self.actions.append

    def say(self, text: str) -> None:
        self.do(actions.Say(text))

    def record(self, event: str, /, **fields: object) -> None:
        self.do(actions.Record(event, fields))

    def set_gang_timer(self, kind: TimerKind, delay: float, gang: GangEntry) -> None:
        """Set a timer that the gang's next transition cancels."""
        self.state.set_timer(kind, delay, gang.name, gang.stamp)

    def move(self, gang: GangEntry, phase: Phase) -> None:
        self.state.set_phase(gang, phase)
        role, index = gang.plan.role, gang.plan.index
        devices = {"devices": self._devices(gang)} if phase is Phase.RESERVING else {}
        self.record(
            "gang", role=role, gang=index, phase=phase.name, attempt=gang.attempt, **devices
        )

    def _devices(self, gang: GangEntry) -> float:
        """Roles that share devices have equal parts of them, and one that borrows has none."""
        if gang.role.where.borrows:
            return 0
        groups = (g for g in self.blueprint.groups if any(r.name == gang.role.name for r in g))
        return sum(len(slot.devices) for slot in gang.plan.slots) / len(next(groups, [gang.role]))

    def role(self, name: str) -> Role:
        """The role that a command names. Raises `Refusal`."""
        if name not in (roles := self.state.roles):
            raise Refusal(f"the run has no role '{name}'; {did_you_mean(name, roles)}")
        return roles[name]

    def node(self, name: str) -> NodeEntry:
        """The node that a command names. Raises `Refusal`."""
        if name not in (nodes := self.state.nodes):
            held = (other for other, entry in nodes.items() if entry.is_held)
            raise Refusal(f"the run has no node '{name}'; {did_you_mean(name, held)}")
        return nodes[name]

    def server(self, gang: GangEntry) -> Server:
        leader = gang.plan.slots[0]
        return Server(
            role=gang.role.name,
            index=gang.plan.index,
            host=leader.host(self.state.nodes[leader.node].node),
            port=leader.ports[MAIN_PORT],
            ports={name: port for name, port in leader.ports.items() if name != MAIN_PORT},
            attempt=gang.attempt,
        )

    def publish(self, gang: GangEntry) -> None:
        if gang.role.service and gang.all_running:
            gang.published, gang.is_cut_off = True, False
            self.do(actions.Publish(self.server(gang), gang.unadmitted))
            if gang.unadmitted:
                self.set_gang_timer("admission", LONG_WAIT, gang)

    def withdraw(self, gang: GangEntry) -> None:
        gang.is_cut_off = False
        if gang.published:
            gang.published = False
            self.do(actions.Withdraw(gang.role.name, gang.plan.index, gang.unadmitted))

    @property
    def renderer(self) -> Renderer:
        """A renderer for the gangs as they now stand."""
        state = self.state
        if state.renderer is None:
            nodes = [entry.node for entry in state.nodes.values()]
            plans = [gang.plan for role in state.roles for gang in self._addressed(role)]
            placement = Placement(nodes, (), plans, ())
            blueprint = attrs.evolve(self.blueprint, roles=state.roles)
            state.renderer = Renderer(blueprint, placement, state.run_id, state.directory, self.say)
        state.renderer.warn = self.warn_once
        return state.renderer

    def _addressed(self, role: str) -> list[GangEntry]:
        """The gangs that references to a role stand for."""
        gangs = [gang for gang in self.state.gangs[role] if not gang.removed]
        return [gang for gang in gangs if not (gang.failure and gang.role.service)] or gangs

    def warn_once(self, text: str) -> None:
        if text not in self.state.warnings_shown:
            self.state.warnings_shown.add(text)
            self.say(text)
