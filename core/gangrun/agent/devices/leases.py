"""Leases on a node's devices, which hold across runs and users with no daemon.

While its agent lives, a lease is an abstract Unix socket, which only one process can bind. A small
file says whose it is. If the agent is killed, that file holds the lease for as long as any process
has the run's mark.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import socket
import time
import zlib
from collections.abc import Mapping

from .. import procs, wire

_FOLDER, _LONGEST_RECORD = "/dev/shm", 1 << 16
_MALFORMED = ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError
_PLACE_KEPT = 15.0
"""A run that stops asking, as after Ctrl-Z, is passed over until it asks again."""


class Leases:
    """The leases of one run on this node. Devices are named by a key that all runs agree on."""

    def __init__(self, run_id: str, mark: int, scope: str) -> None:
        """Only runs with the same `scope` share devices, and see each other's leases."""
        self._prefix = f"gangrun-{zlib.crc32(os.fsencode(scope)):x}"
        self._run_id, self._mark = run_id, mark
        self._path = f"{_FOLDER}/{self._prefix}.{mark}"
        self._held: dict[str, _Lock] = {}
        self._awaited: wire.Message = {}
        self._write()

    @property
    def held(self) -> set[str]:
        return set(self._held)

    def hold(self, wanted: list[str], among: list[str], since: float = 0) -> dict[str, str]:
        """Hold just those `wanted` devices that are free. Returns who has any `among` the rest.

        No device is free that another run has waited for from before `since`, or from any time.
        """
        for key in self._held.keys() - set(wanted):
            self._held.pop(key).release()
        self._awaited, others = {"since": since, "awaited": among} if since else {}, self._others()
        ahead = (run for run in others if run["since"] and (not since or run["since"] < since))
        holders = {k: f"{_describe(r)}, which waits first," for r in ahead for k in r["awaited"]}
        holders |= {key: _describe(run) for run in others for key in run["devices"]}
        for key in set(wanted) - self._held.keys() - holders.keys():
            try:
                self._held[key] = _Lock(self._address(key))
            except OSError:
                holders[key] = "another run"
        self._write()
        rest = (key for key in among if key not in self._held)
        return {k: holders.get(k, "another run") for k in rest if k in holders or self._is_bound(k)}

    def leftovers(self) -> list[str]:
        """The runs that have processes here, and nothing of gangrun to end them."""
        return [_describe(run) for run in self._others() if run["is_abandoned"]]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)

    def _address(self, key: str) -> str:
        return f"\0{self._prefix}-{key[:80]}"

    def _is_bound(self, key: str) -> bool:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex(self._address(key)) == 0

    def _write(self) -> None:
        record = json.dumps({"run": self._run_id, "devices": list(self._held), **self._awaited})
        draft = f"{self._path}.{os.urandom(4).hex()}.draft"
        with contextlib.suppress(OSError):  # The sockets still hold.
            with open(draft, "x") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(record)
            os.replace(draft, self._path)
        with contextlib.suppress(OSError):
            os.unlink(draft)

    def _others(self) -> list[wire.Message]:
        names = os.listdir(_FOLDER) if os.path.isdir(_FOLDER) else []
        found = (re.fullmatch(rf"{self._prefix}\.([0-9]{{19}})", name) for name in names)
        paths = {int(name[1]): f"{_FOLDER}/{name[0]}" for name in found if name}
        paths.pop(self._mark, None)
        by_mark, runs = procs.by_mark() if paths else {}, []
        for mark, path in paths.items():
            with contextlib.suppress(OSError, *_MALFORMED):
                if mark in by_mark:
                    runs.append(_read(path, by_mark[mark]))
                else:
                    os.unlink(path)
        return runs


class _Lock:
    """A bound socket, kept as an unread message on a socket pair.

    A fork would inherit a plain descriptor, and keep the address bound after we have released it.
    """

    def __init__(self, address: str) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bound:
            bound.bind(address)
            sender, self._receiver = socket.socketpair()
            with sender:
                socket.send_fds(sender, [b"."], [bound.fileno()])

    def release(self) -> None:
        with self._receiver:
            self._receiver.recv(1)  # The kernel closes a descriptor that we make no room for.


def scope_of(env: Mapping[str, str]) -> str:
    """Devices that Slurm or an outer run has granted are shared only among those who have them."""
    names = ("GANGRUN_LEASE_SCOPE", "SLURM_JOB_ID")
    return " ".join([*(env.get(name, "") for name in names), str(procs.mark_of(os.getpid()))])


def _read(path: str, pids: list[int]) -> wire.Message:
    """Any user may have written it."""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        record, stat = json.loads(file.read(_LONGEST_RECORD)), os.fstat(file.fileno())
    return {
        "run": re.sub(r"[^\w.-]", "?", str(record["run"]))[:100],
        "devices": list(map(str, record["devices"])),
        "since": float(record.get("since", 0)) * (time.time() < stat.st_mtime + _PLACE_KEPT),
        "awaited": list(map(str, record.get("awaited", ()))),
        "user": stat.st_uid,
        "pids": pids,
        "is_abandoned": not any(map(procs.is_gangrun, pids)),
    }


def _describe(run: wire.Message) -> str:
    import pwd

    user = str(run["user"])
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(run["user"]).pw_name
    if not run["is_abandoned"]:
        return f"{user}'s run {run['run']}"
    pids = ", ".join(map(str, run["pids"][:8]))
    return f"what is left of {user}'s run {run['run']} (pid {pids}; `launch stop` ends it)"
