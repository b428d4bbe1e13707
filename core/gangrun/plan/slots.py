"""The result of placing: where each job, each gang and the whole run are."""

from collections.abc import Sequence

import attrs

from gangrun.jobs import Node

_LOOPBACK = "127.0.0.1"


@attrs.define
class Slot:
    """Where one job runs. The supervisor fills in its ports, and changes it if the job moves."""

    role: str
    index: int
    node: str
    devices: tuple[str, ...]
    ports: dict[str, int] = attrs.Factory(dict)
    """The first port of each block."""
    on_loopback: bool = False
    """It is a server whose clients are all on its node."""

    @property
    def job(self) -> str:
        return f"{self.role}/{self.index}"

    def host(self, node: Node) -> str:
        """The address at which it listens."""
        return _LOOPBACK if self.on_loopback else node.address


@attrs.frozen
class Gang:
    """Where the jobs of one gang run."""

    role: str
    index: int
    slots: tuple[Slot, ...]

    def numbered(self, index: int) -> "Gang":
        """The same places, for the role's gang of this index."""
        slots = enumerate(self.slots, index * len(self.slots))
        return Gang(self.role, index, tuple(attrs.evolve(slot, index=n) for n, slot in slots))


@attrs.frozen
class Placement:
    """Where all gangs of a run go, and which nodes are held back as spares."""

    nodes: Sequence[Node]
    spares: Sequence[Node]
    gangs: Sequence[Gang]
    notes: Sequence[str]
    """What the user should know, though the run can go ahead."""
