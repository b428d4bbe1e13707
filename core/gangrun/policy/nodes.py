"""Placing gangs again, on a node that was held back. Nothing else moves."""

from collections.abc import Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.jobs import Node
from gangrun.plan.capacity import named_by
from gangrun.plan.place import Gang, Placement, Slot


class Spares:
    def __init__(self, placement: Placement, roles: Mapping[str, Role]) -> None:
        self._free = {node.name: node for node in placement.spares}
        self._roles = roles
        self.working = list(placement.nodes)
        self.offered = bool(self._free)

    def lose(self, node: str) -> None:
        self._free.pop(node, None)
        self.working = [other for other in self.working if other.name != node]

    def take_over(self, gangs: Sequence[Gang], node: str) -> tuple[str, list[Gang]] | None:
        """A spare for what these gangs have on `node`, and the gangs as they will be there."""
        slots = [slot for gang in gangs for slot in gang.slots if slot.node == node]
        held = list(dict.fromkeys(device for slot in slots for device in slot.devices))
        limits = [named_by(self._roles[gang.role]) for gang in gangs]

        def suits(spare: Node) -> bool:
            allowed = all(spare.name in nodes for nodes in limits if nodes)
            return allowed and len(spare.devices or ()) >= len(held)

        spare = next(filter(suits, self._free.values()), None)
        if spare is None:
            return None
        self.working.append(self._free.pop(spare.name))
        twin = dict(zip(held, spare.devices or (), strict=False))

        def moved(slot: Slot) -> Slot:
            if slot.node != node:
                return slot
            return attrs.evolve(
                slot, node=spare.name, devices=tuple(map(twin.__getitem__, slot.devices))
            )

        return spare.name, [attrs.evolve(g, slots=tuple(map(moved, g.slots))) for g in gangs]
