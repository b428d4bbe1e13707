"""Checking a node: its driver, its devices, their memory, and the commands of `cluster.checks`."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .. import procs, wire
from ..loop import Loop
from ..process.command import Command
from ..process.keeper_pool import KeeperPool
from . import detection
from .driver_reader import DriverReader

_SLACK, _POLL = 256 << 20, 0.05
_NOT_LOADED = "Driver Not Loaded"


class Checker:
    """Runs one node's checks, and remembers how much memory its devices used before any job."""

    def __init__(self, loop: Loop, driver: DriverReader, keepers: KeeperPool) -> None:
        self._loop, self._driver, self._keepers = loop, driver, keepers
        self._baseline: dict[str, int] = {}
        self._old_errors: dict[str, int] = {}
        """The driver counts ECC errors until it is reloaded, long after they were contained."""
        self._first_error = ""
        """With one, we have not learnt which device is which, even if the driver recovers."""
        self._expected: list[str] = []
        """The devices that the node was found to have. Any other is only declared."""

    def note(self, tokens: list[str], answer: wire.Message) -> None:
        self._expected, self._first_error = tokens, answer["error"]
        for token in tokens:
            if device := detection.by_token(answer["devices"], token):
                self._baseline.setdefault(token, _unowned_memory(device))
                self._old_errors.setdefault(token, device.get("ecc_errors", 0))

    def check(self, order: wire.Message, env: Mapping[str, str], done: Callable[..., None]) -> None:
        """Calls `done` with a `problem`, or else with none; and with `lines` and a `notice`."""
        commands, deadline = iter(order["commands"]), self._loop.now() + order["timeout"]

        def on_devices(answer: wire.Message) -> None:
            if problem := self._problem(order, answer):
                done(problem=problem)
            elif not (unfreed := self._unfreed(order, answer)):
                run_next("")
            elif self._loop.now() < deadline:
                self._loop.later(_POLL, lambda: self._driver.ask(order["timeout"], on_devices))
            else:
                run_next(f"{unfreed}, after {order['timeout']:g} s")

        def run_next(notice: str) -> None:
            def on_end(problem: str, lines: list[str]) -> None:
                done(problem=problem, lines=lines) if problem else run_next(notice)

            if argv := next(commands, None):
                Command(self._loop, self._keepers, argv, env, order["timeout"], on_end)
            else:
                done(notice=notice)

        self._driver.ask(order["timeout"], on_devices) if order["devices"] else run_next("")

    def _problem(self, order: wire.Message, answer: wire.Message) -> str:
        if error := answer["error"] or self._first_error:
            # A machine with no device may have the same image as those with some.
            is_plain_machine = error == _NOT_LOADED and not self._expected
            return "" if is_plain_machine else f"its driver fails: {error}"
        for token in order["devices"] if answer["devices"] is not None else ():
            device = detection.by_token(answer["devices"], token)
            if device is None and token in self._expected:
                return f"device {token} is missing"
            if device and device.get("error"):
                return f"device {token} is faulty ({device['error']})"
            if (new := (device or {}).get("ecc_errors", 0) - self._old_errors.get(token, 0)) > 0:
                return f"device {token} is faulty (new uncorrectable ECC errors: {new})"
        return ""

    def _unfreed(self, order: wire.Message, answer: wire.Message) -> str:
        for token in order["devices"]:
            device = detection.by_token(answer["devices"], token) or {}
            # In a container, the driver's pids are not ours, so a living job looks dead.
            is_unclear = token in order["in_use"] and not _living_holders(device)
            excess = _unowned_memory(device) - self._baseline.get(token, 1 << 62)
            # On GH200 and GB200, the host's page cache fills a device's memory.
            if excess > _SLACK and not (is_unclear or device.get("is_numa_node")):
                return f"device {token} still has {excess >> 20} MB in use by no living process"
        return ""


def _living_holders(device: Mapping[str, list[list[int]]]) -> list[int]:
    return [size for pid, size in device.get("holders", ()) if procs.state(pid) not in ("", "Z")]


def _unowned_memory(device: wire.Message) -> int:
    return int(device.get("memory", 0)) - sum(_living_holders(device))
