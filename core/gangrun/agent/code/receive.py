"""The host's side of `CodeSync`.

It holds one copy of a folder's code for as long as it runs, or an agent works there, so that no
other run changes that. Beside a copy, a `.run` file lists the runs that have used it, each
with its hosts. Hosts that share a disk share the copy, as they would the user's own folder.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import itertools
import os
import sys
from pathlib import Path

from .manifest import Copy, Offer, Stamp, folders_of, offer_of
from .transfer import Peer

_REMEMBERED = 20_000


def main() -> None:
    name, host, run_id, earlier_id, name_in_0_2 = sys.argv[-5:]
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    first = Path(cache, "gangrun", "sync", name)
    os.makedirs(first.parent, 0o700, exist_ok=True)
    with open(f"{first}.choice", "a") as choice:  # Other hosts may share this disk.
        _lock(choice.fileno(), fcntl.LOCK_EX)
        copies = _copies([first, first.with_name(name_in_0_2)], run_id, earlier_id)
        own = next((copy for copy in copies if _runs(copy)[-1:] == [run_id]), None)
        folder = own or _free_copy(first, copies, [run_id, earlier_id])
        _lock(_lock_file(folder), fcntl.LOCK_SH)
        uses = [use for use in _uses(folder) if use != [run_id, host]][-_REMEMBERED:]
        Path(f"{folder}.run").write_text(
            "".join(f"{' '.join(use)}\n" for use in [*uses, [run_id, host]])
        )
    others = [copy for copy in copies if copy != folder]
    is_new = {run_id, earlier_id}.isdisjoint(_runs(folder))
    peer = Peer(sys.stdin.buffer, sys.stdout.buffer)
    is_in_use = bool(own) and _has_agent(folder)
    peer.tell({"folder": folder, "is_in_use": is_in_use, "id": _identity(folder)})
    with contextlib.suppress(EOFError):
        while True:
            _serve(peer, folder, others, restores=is_new)
            is_new = False


def _serve(peer: Peer, folder: str, others: list[str], *, restores: bool) -> None:
    request = peer.hear()
    copy, offer = Copy(folder), request.get("offer", {})
    if request["op"] == "update":
        for other in map(Copy, others):
            offer = {**offer, **_links_to_outputs(other, copy, offer)}
        peer.tell(copy.update(offer, peer.read, restores=restores))
    elif request["op"] == "add_outputs":
        peer.tell(copy.add_outputs(offer, peer.read))
    elif request["op"] == "hosts":
        peer.tell([use[-1] for use in _uses.__wrapped__(folder) if use[0] in request["runs"]])
    else:
        peer.tell(offer := offer_of(folder, copy.outputs()))
        peer.give(folder, offer)


def _links_to_outputs(other: Copy, own: Copy, code: Offer) -> dict[str, Stamp]:
    """Show what jobs have written into another copy, as one folder would, such as checkpoints."""
    with_code = folders_of([*code, *other.entries])

    def is_taken(name: str) -> bool:
        return os.path.lexists(f"{own.folder}/{name}") and not own.is_ours(name)

    def is_newest(name: str) -> bool:
        """The user has not changed it since that copy got it, and no later copy has it."""
        return code.get(name) in (
            None,
            other.entries.get(name, [None])[0],
        ) and code.keys().isdisjoint(folders_of([name]))

    names = other.outputs(lambda name: name not in with_code and not is_taken(name))
    return {
        name: f"{other.folder}/{name}"
        for name in names
        if name not in with_code and is_newest(name) and not is_taken(name)
    }


def _copies(firsts: list[Path], *run_ids: str) -> list[str]:
    """Those that these runs have used come first, and then the most recently used."""
    names = tuple(first.name for first in firsts)
    notes = (path for path in firsts[0].parent.iterdir() if path.name.startswith(names))
    used_at = {str(p.with_suffix("")): p.stat().st_mtime_ns for p in notes if p.suffix == ".run"}
    return sorted(
        used_at, key=lambda c: ([run in _runs(c) for run in run_ids], used_at[c]), reverse=True
    )


def _free_copy(first: Path, copies: list[str], run_ids: list[str]) -> str:
    """A run that goes on from another takes that one's copy or a new one, but never an older."""
    goes_on = bool(copies) and any(run in _runs(copies[0]) for run in run_ids)
    names = (f"{first}.{n}" if n else str(first) for n in itertools.count())
    unused = (name for name in names if name not in copies)
    return next(filter(_claim, itertools.chain(copies[:1] if goes_on else copies, unused)))


@functools.cache
def _uses(folder: str) -> list[list[str]]:
    with contextlib.suppress(FileNotFoundError):
        return [line.split(" ", 1) for line in Path(f"{folder}.run").read_text().splitlines()]
    return []


def _runs(folder: str) -> list[str]:
    return [use[0] for use in _uses(folder)]


def _identity(folder: str) -> str:
    """It is the same on all hosts that see this very copy."""
    with contextlib.suppress(FileExistsError):
        os.symlink(os.urandom(8).hex(), f"{folder}.id")
    return os.readlink(f"{folder}.id")


def _has_agent(folder: str) -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            is_agent = Path(f"/proc/{pid}/comm").read_bytes() == b"gangrun-agent\n"
            if is_agent and os.path.samefile(f"/proc/{pid}/cwd", folder):
                return True
    return False


def _claim(folder: str) -> bool:
    return not _has_agent(folder) and _lock(_lock_file(folder), fcntl.LOCK_EX | fcntl.LOCK_NB)


@functools.cache
def _lock_file(folder: str) -> int:
    return os.open(f"{folder}.lock", os.O_CREAT | os.O_RDWR)


def _lock(fd: int, how: int) -> bool:
    try:
        fcntl.flock(fd, how)
    except OSError as error:  # Some shared file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True
