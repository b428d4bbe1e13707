"""The agent's commands about devices: describing, leasing, checking and measuring them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .. import procs, wire
from ..loop import Loop
from ..process.keeper_pool import KeeperPool
from . import detection
from .checks import Checker
from .driver_reader import DriverReader
from .leases import Leases, scope_of

_FIRST_TIMEOUT, _TIMEOUT = 30.0, 2.0
_HARMLESS_SIZE, _HARMLESS_SHARE = 1 << 30, 0.1
"""Servers take up to 90% of a device by default, so others may have the rest."""
_FIGURES = ("utilization", "memory", "power", "temperature")
Done = Callable[..., None]


class Hardware:
    """The node's devices. Each method calls `done` with the fields of its answer."""

    def __init__(
        self, loop: Loop, keepers: KeeperPool, env: Mapping[str, str], hello: wire.Message
    ) -> None:
        scope, self._mark, self._env = scope_of({**env, **hello["scope"]}), hello["mark"], env
        procs.mark(self._mark)
        self._leases = Leases(hello["run_id"], self._mark, scope)
        self._driver = DriverReader(loop, env, is_wanted=hello["uses_devices"])
        self._checker = Checker(loop, self._driver, keepers)
        self._tokens: list[str] = []
        self._visibility: list[str] = []
        self._first: list[wire.Message] = []
        self._earlier: dict[str, set[int]] = {}
        """The processes that each device had before it was leased."""

    def describe(self, done: Done) -> None:
        def on_answer(answer: wire.Message) -> None:
            self._first = listed = answer["devices"] or []
            self._tokens, self._visibility = detection.find(
                self._env, None if answer["error"] else answer["devices"]
            )
            self._checker.note(self._tokens, answer)
            known = {t: found for t in self._tokens if (found := detection.by_token(listed, t))}
            has_hardware = answer["devices"] is None and detection.count_files()
            notes = [f"its driver fails: {answer['error']}"] if answer["error"] else []
            done(
                devices=self._tokens,
                visibility=self._visibility,
                present=self._tokens if has_hardware else list(known),
                model=next((device.get("model", "") for device in known.values()), ""),
                has_driver=answer["devices"] is not None,
                near={token: device.get("cores", []) for token, device in known.items()},
                notes=notes + [f"it has {text}" for text in self._leases.leftovers()],
            )

        self._driver.ask(_FIRST_TIMEOUT, on_answer)

    def lease(self, order: wire.Message, done: Done) -> None:
        keys = {token: self._key(token) for token in order["among"]}
        wanted, had = [keys[token] for token in order["wanted"]], self._leases.held
        leased = self._leases.hold(wanted, [*keys.values()], order.get("since") or 0)
        found = {token: (leased[key], "lease") for token, key in keys.items() if key in leased}

        def on_answer(answer: wire.Message) -> None:
            for token in keys.keys() - found.keys():
                device = detection.by_token(answer["devices"], token) or {}
                holders = dict(device.get("holders", ()))
                if keys[token] not in had:
                    self._earlier[token] = set(holders)
                if others := {p: size for p, size in holders.items() if self._is_foreign(p, token)}:
                    pid, room = max(others, key=others.__getitem__), device.get("size", 0)
                    is_filled = sum(others.values()) > max(_HARMLESS_SIZE, room * _HARMLESS_SHARE)
                    who = f"process {pid}, with {others[pid] >> 20} MB"
                    found[token] = who, "filled" if is_filled else "process"
                if device.get("error"):
                    found[token] = f"a fault ({device['error']})", "fault"
            done(holders=found)

        self._driver.ask(_TIMEOUT, on_answer)

    def check(self, order: wire.Message, done: Done) -> None:
        names = ("GANGRUN_DEVICES", self._visibility[0])
        inherited = {k: v for k, v in self._env.items() if k not in self._visibility}
        env = inherited | dict.fromkeys(names, ",".join(order["devices"]))
        self._checker.check(order, env, done)

    def measure(self, done: Done) -> None:
        def on_answer(answer: wire.Message) -> None:
            known = ((t, detection.by_token(answer["devices"], t) or {}) for t in self._tokens)
            figures = {t: {k: found[k] for k in _FIGURES if k in found} for t, found in known}
            done(devices={token: own for token, own in figures.items() if own})

        if any(figure in device for device in self._first for figure in _FIGURES):
            self._driver.ask(_TIMEOUT, on_answer)
        else:
            done(devices={})

    def close(self) -> None:
        self._leases.close()

    def _is_foreign(self, pid: int, token: str) -> bool:
        """In a container the driver gives the host's pids, so ours are those that came with us."""
        if procs.state(pid):
            return bool(procs.mark_of(pid) != self._mark)
        return pid in self._earlier.get(token, ())

    def _key(self, token: str) -> str:
        """One run may name a device by its number, and another by its UUID."""
        device = {} if token.startswith("MIG-") else detection.by_token(self._first, token) or {}
        return str(device.get("uuid") or token)
