"""Leasing a run's devices against other runs on the same nodes, and waiting for them."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from gangrun.errors import Refusal
from gangrun.jobs import Holder, Node
from gangrun.plan import capacity
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.device_choice import Devices, asks_for_devices, by_node, choose, pairs
from gangrun.plan.place import place
from gangrun.protocols import Launcher
from gangrun.wording import listed, span

_Holders = Mapping[tuple[str, str], Holder]
"""By node and device."""
_POLL, _RETRY, _LONGEST_RACE = 1.0, 0.05, 30.0
_REMEDY = "wait with cluster.wait_for_devices=2h, or go ahead with cluster.share_devices=true"


class DeviceLeases:
    """Leases all of a run's devices or none, so that runs which wait cannot block each other.

    Its methods wait for the nodes, and only one thread at a time may call them.
    """

    def __init__(
        self, blueprint: Blueprint, launcher: Launcher, say: Callable[[str], None]
    ) -> None:
        self._blueprint, self._cluster, self._say = blueprint, blueprint.spec.cluster, say
        self._asks = asks_for_devices(blueprint) or not blueprint.roles
        self._launcher = launcher
        self._all: dict[str, Collection[str]] = {}
        self._absent: set[tuple[str, str]] = set()
        self._wanted: set[tuple[str, str]] = set()
        self._holders: _Holders = {}
        self._shared: set[tuple[str, str]] = set()
        self._closed = threading.Event()

    @property
    def holds_any(self) -> bool:
        return bool(self._wanted)

    def acquire(self, found: Sequence[Node], on_wait: Callable[[str], None]) -> Sequence[Node]:
        """The nodes, each with the devices that the run must leave alone. Raises `Refusal`."""
        nodes = [node for kind in capacity.usable(self._blueprint, found) for node in kind]
        self.take_over(nodes, {})
        if not (self._all and self._blueprint.roles):
            return found
        wait = self._cluster.wait_for_devices
        deadline, has_waited = time.monotonic() + wait, False
        while not self._closed.is_set():
            self._hold(set())
            leased = self._held_by("lease")
            # From the most that it would like to avoid, to the least that it must.
            occupied = self._held_by("lease", "filled")
            choices = [occupied | self._held_by("process")] if self._asks else []
            choices += [occupied, self._forbidden() | (leased if wait else set())]
            # If it cannot do without a faulty device, that node's check will say so.
            if (faults := self._held_by("fault")) and choose(self._blueprint, found, faults):
                choices = [choice | faults for choice in choices]
            plan = next(filter(None, (choose(self._blueprint, found, c) for c in choices)), None)
            if plan:
                self._hold(plan[1])
                lost = (self._held_by("lease") - leased - (set() if wait else self._absent)) & plan[
                    1
                ]
                if not lost:
                    if has_waited:
                        self._launcher.queue_for_devices(None)
                        self._hold(plan[1])
                    self._warn_of_sharing()
                    return plan[0]
                if time.monotonic() > deadline + _LONGEST_RACE:
                    remedy = "if two of the hosts are one machine, remove one"
                    raise Refusal(f"the devices cannot be leased: {self._describe(lost)}; {remedy}")
                self._hold(set())  # Another run was quicker.
                self._closed.wait(random.uniform(0, _RETRY))
                continue
            place(self._blueprint, found)  # A run that could never fit is refused for that.
            shortage = f"too few devices are free: {self._describe(choices[-1])}"
            if time.monotonic() >= deadline:
                raise Refusal(f"after {span(wait)}, " * has_waited + f"{shortage}; {_REMEDY}")
            if not has_waited:
                self._launcher.queue_for_devices(time.time())
                self._hold(set())
                on_wait(f"{shortage}; waiting for up to {span(wait)}")
            has_waited = True
            self._closed.wait(random.uniform(_POLL / 2, _POLL))
        raise Refusal("the run was stopped")

    @property
    def held(self) -> Devices:
        return by_node(self._wanted)

    def take_over(self, nodes: Sequence[Node], held: Devices) -> None:
        """Answer for these nodes from now on, with the leases that their agents already hold."""
        self._all |= {node.name: node.devices for node in nodes if node.devices}
        self._absent |= pairs({node.name: node.absent_devices for node in nodes})
        self._wanted = self._wanted | pairs(held)

    def take_free(self, silent: Collection[str] = ()) -> tuple[Devices, Devices]:
        """Lease all that is free, before more is placed. `silent` nodes are not waited for.

        Returns the devices that must be left alone, and all those that had better be.
        """
        own = self._wanted
        self._hold(pairs(self._all), silent)
        forbidden = self._forbidden() - (own & self._held_by("filled"))
        return by_node(forbidden | self._held_by("fault")), by_node(set(self._holders))

    def keep_only(self, needed: Devices, silent: Collection[str] = ()) -> None:
        """Leave all other devices to other runs."""
        wanted = self._wanted & pairs(needed)
        if wanted != self._wanted or wanted & self._held_by("lease"):  # That one may have ended.
            self._hold(wanted, silent)
        self._warn_of_sharing()

    def holders(self) -> str:
        """In words, who has the devices that `take_free` said to leave alone."""
        return self._describe(self._forbidden() | self._held_by("fault"))

    def close(self) -> None:
        self._closed.set()

    def _hold(self, wanted: set[tuple[str, str]], silent: Collection[str] = ()) -> None:
        among = {node: own for node, own in self._all.items() if node not in silent}
        wanted = {p for p in wanted if p[0] in among} | {p for p in self._wanted if p[0] in silent}
        try:
            found = self._launcher.lease(by_node(wanted), among) if among else {}
        except Refusal:  # The backend cannot lease.
            if not self._cluster.share_devices:
                raise
            found = {}
        self._holders = {pair: own for pair, own in self._holders.items() if pair[0] in silent} | {
            (n, d): holder for n in found for d, holder in found[n].items()
        }
        self._wanted = wanted

    def _held_by(self, *kinds: str) -> set[tuple[str, str]]:
        return {device for device, holder in self._holders.items() if holder.kind in kinds}

    def _forbidden(self) -> set[tuple[str, str]]:
        held = self._held_by("lease", "filled") if self._asks else self._held_by("lease")
        return set() if self._cluster.share_devices else held - self._absent

    def _warn_of_sharing(self) -> None:
        shared = self._wanted & self._held_by("lease", "filled", "process")
        if shared - self._shared:
            self._say(f"this run shares devices: {self._describe(shared)}")
        self._shared = shared

    def _describe(self, devices: set[tuple[str, str]]) -> str:
        groups: dict[tuple[str, str], list[str]] = defaultdict(list)
        for node, device in sorted(devices):
            groups[self._holders[node, device].who, node].append(device)
        return listed([f"{who} holds {','.join(own)} on {n}" for (who, n), own in groups.items()])
