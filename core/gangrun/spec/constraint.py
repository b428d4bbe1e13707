"""What a role's keys say about where its jobs may run, as one value."""

from collections.abc import Sequence
from typing import NamedTuple

from gangrun.spec.model import Pin, RoleSpec

_KEYS = ("nodes", "layout", "beside", "colocate", "per_replica", "shares_devices")


class Constraint(NamedTuple):
    """Placing, moving and scaling all go by this, and not by the keys."""

    keys: Sequence[str]
    """Those that it comes from, for messages."""
    nodes: Sequence[str]
    """The only ones that it may use, if there are any."""
    pins: Sequence[Pin]
    """Each job's own place."""
    neighbour: str
    """The role whose nodes it must use."""
    devices_of: str
    """The role, or the job, whose very devices it gets."""
    takes_turns: bool
    """Each job gets the next device of its node, whoever else has that."""

    @classmethod
    def of(cls, spec: RoleSpec) -> "Constraint":
        return cls(
            keys=[key for key in _KEYS if getattr(spec, key)],
            nodes=list(dict.fromkeys([*spec.nodes, *(pin.node for pin in spec.layout)])),
            pins=spec.layout,
            neighbour=(spec.colocate or "").partition("/")[0] or spec.beside or "",
            devices_of=spec.colocate or "",
            takes_turns=spec.shares_devices,
        )

    def allows(self, node: str) -> bool:
        return not self.nodes or node in self.nodes

    @property
    def borrows(self) -> bool:
        """Its devices are other roles' too."""
        return bool(self.devices_of) or self.takes_turns

    @property
    def needs_whole_nodes(self) -> bool:
        """It may use any device of a node."""
        return self.takes_turns or any(pin.devices for pin in self.pins)

    def key_among(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.keys), None)
