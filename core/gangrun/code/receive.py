"""The host's side of `CodeSync`.

It holds one copy of a folder's code for as long as it runs, or an agent works there, so that no
other run changes that. Beside a copy, a `.run` file lists the runs that have used it.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import itertools
import os
import sys
from pathlib import Path

from gangrun.code.manifest import Copy, Offer, Stamp, folders_of, offer_of
from gangrun.code.transfer import Peer

_REMEMBERED_RUNS = 100


def main(name: str, run_id: str, earlier_id: str) -> None:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    first = Path(cache, "gangrun", "sync", name)
    os.makedirs(first.parent, 0o700, exist_ok=True)
    copies = _copies(first, run_id, earlier_id)
    in_use = next((c for c in copies if _runs(c)[-1:] == [run_id] and _has_agent(c)), None)
    folder = in_use or _free_copy(first, copies, [run_id, earlier_id])
    is_new = run_id not in _runs(folder)
    runs = [run for run in _runs(folder)[-_REMEMBERED_RUNS:] if run != run_id]
    Path(f"{folder}.run").write_text("\n".join([*runs, run_id]))
    others = [copy for copy in copies if copy != folder]
    peer = Peer(sys.stdin.buffer, sys.stdout.buffer)
    peer.tell({"folder": folder, "is_in_use": bool(in_use)})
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
    elif request["op"] == "link_outputs":  # Another host's copy is seen only on a shared disk.
        other = Copy(request["folder"])
        is_seen = other.folder != folder and os.path.isdir(other.folder)
        code = {name: entry[0] for name, entry in copy.entries.items() if entry[0]}
        links = _links_to_outputs(other, copy, code, even_if_taken=True) if is_seen else None
        peer.tell(None if links is None else copy.add_outputs(links, lambda _: ()))
    else:
        peer.tell(offer := offer_of(folder, copy.outputs()))
        peer.give(folder, offer)


def _links_to_outputs(
    other: Copy, own: Copy, code: Offer, *, even_if_taken: bool = False
) -> dict[str, Stamp]:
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
        if name not in with_code and is_newest(name) and (even_if_taken or not is_taken(name))
    }


def _copies(first: Path, *run_ids: str) -> list[str]:
    """Those that these runs have used come first, and then the most recently used."""
    notes = (path for path in first.parent.iterdir() if path.name.startswith(first.name))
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
def _runs(folder: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError):
        return Path(f"{folder}.run").read_text().split()
    return []


def _has_agent(folder: str) -> bool:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            is_agent = Path(f"/proc/{pid}/comm").read_bytes() == b"gangrun-agent\n"
            if is_agent and os.path.samefile(f"/proc/{pid}/cwd", folder):
                return True
    return False


def _claim(folder: str) -> bool:
    if _has_agent(folder):
        return False
    try:
        fcntl.flock(
            os.open(f"{folder}.lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except OSError as error:  # Some shared file systems have no locks.
        return not isinstance(error, BlockingIOError)
    return True
