"""What is still free on the nodes, and where a number of equal pieces fits best."""

import enum
import heapq
import math
from collections.abc import Container, Iterable, Mapping, Sequence

import attrs

from gangrun.jobs import Node


class Fit(enum.Enum):
    """How to choose among the nodes that have room."""

    SNUG = enum.auto()
    """Independent pieces: fill the fullest nodes first."""
    TOGETHER = enum.auto()
    """Pieces of one gang: use as few nodes as possible."""
    APART = enum.auto()
    """Shares of a server that spans nodes: one on each, emptiest first."""


@attrs.frozen
class Piece:
    """The devices, cores and memory that must be on one node."""

    devices: int
    cpus: float = 0
    memory: float = 0
    most_per_node: float = math.inf


class Pool:
    """The free devices, cores and memory of each node."""

    def __init__(self, nodes: Iterable[Node], *, limit_resources: bool) -> None:
        """With `limit_resources`, it gives out no more cores and memory than a node has."""
        self._limit_resources = limit_resources
        self.nodes = {node.name: node for node in nodes}
        self.free = {name: node.free_devices for name, node in self.nodes.items()}
        self.cpus = {name: len(node.cpus) or math.inf for name, node in self.nodes.items()}
        self.memory = {name: node.memory or math.inf for name, node in self.nodes.items()}
        self.jobs = dict.fromkeys(self.nodes, 0)
        self._order = {name: index for index, name in enumerate(self.nodes)}

    def room(self, node: str, piece: Piece) -> float:
        needs = [(len(self.free[node]), float(piece.devices))]
        if self._limit_resources:
            needs += [(self.cpus[node], piece.cpus), (self.memory[node], piece.memory)]  # type: ignore[list-item]
        fits = (have // need for have, need in needs if need and have != math.inf)
        return max(0, min([piece.most_per_node, *fits]))

    def pack(self, piece: Piece, count: int, nodes: Sequence[str], fit: Fit) -> list[str] | None:
        """A node for each piece, or None if they do not fit."""
        room = {node: int(min(self.room(node, piece), count)) for node in nodes}
        if fit is Fit.SNUG:
            order = sorted(nodes, key=lambda node: len(self.free[node]))
        elif fit is Fit.APART:
            order = sorted(nodes, key=lambda node: -len(self.free[node]))
        else:
            order = self._fewest(nodes, room, count)
        chosen: list[str] = []
        for node in order:
            chosen += [node] * min(room[node], count - len(chosen))
        return self.in_order(chosen) if len(chosen) == count else None

    def spread(self, piece: Piece, count: int, nodes: Sequence[str]) -> list[str] | None:
        """A node for each piece, in turn, the least busy first."""
        room = {node: self.room(node, piece) for node in nodes}
        queue = [(0, self.jobs[node], self._order[node], node) for node in nodes if room[node]]
        heapq.heapify(queue)
        chosen: list[str] = []
        while queue and len(chosen) < count:
            mine, *rest, node = heapq.heappop(queue)
            chosen.append(node)
            if mine + 1 < room[node]:
                heapq.heappush(queue, (mine + 1, rest[0], rest[1], node))
        return chosen if len(chosen) == count else None

    def take(self, node: str, devices: int) -> list[str]:
        taken, self.free[node] = self.free[node][:devices], self.free[node][devices:]
        return taken

    def claim(self, node: str, devices: Container[str]) -> None:
        self.free[node] = [device for device in self.free[node] if device not in devices]

    def charge(self, node: str, cpus: int | None, memory: int | None) -> None:
        """Account for one job."""
        self.jobs[node] += 1
        self.cpus[node] -= cpus or 0
        self.memory[node] -= memory or 0

    def in_order(self, nodes: Iterable[str]) -> list[str]:
        return sorted(nodes, key=self._order.__getitem__)

    def _fewest(self, nodes: Sequence[str], room: Mapping[str, int], count: int) -> list[str]:
        """The roomiest nodes, and for the remainder the fullest that holds it."""
        order = sorted(nodes, key=lambda node: -room[node])
        for used, node in enumerate(order):
            if room[node] >= count:
                holders = (other for other in order[used:] if room[other] >= count)
                return [*order[:used], min(holders, key=lambda other: len(self.free[other]))]
            count -= room[node]
        return order
