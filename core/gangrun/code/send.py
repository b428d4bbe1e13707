"""Copying a run's code to hosts that do not share the launcher's folder, and its outputs back."""

import contextlib
import hashlib
import io
import os
import re
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import attrs

from gangrun.agent.code.manifest import Copy, Offer, Vanished, offer_of
from gangrun.agent.code.transfer import Peer
from gangrun.bundle import COPIER, PYTHON_ARGS, bundle
from gangrun.code import listing, snapshot
from gangrun.errors import Refusal
from gangrun.jobs import Request, outputs_folder
from gangrun.protocols import Stream
from gangrun.threads import in_parallel
from gangrun.wording import counted, listed

_T = TypeVar("_T")
_RunPython = Callable[[Sequence[str]], Stream]
_CLOSE_TIMEOUT, _BUFFER = 2.0, 1 << 18


@attrs.define
class _Host:
    """The conversation with one host, which one thread has at a time."""

    run_python: _RunPython
    lock: Any = attrs.Factory(threading.RLock)
    stream: Stream | None = None
    peer: Peer | None = None
    folder: str = ""
    is_in_use: bool = False
    copy_id: str = ""


class CodeSync:
    """Keeps a copy of the code on each host: what git does not ignore, sent only if it has changed.

    A copy belongs to one run until `close`. Methods raise `Refusal`.
    """

    def __init__(self, request: Request) -> None:
        self._request, self._folder = request, os.getcwd()
        self._root = request.snapshot or self._folder
        self._hosts: dict[str, _Host] = {}
        self._copied: set[str] = set()
        self._added: set[str] = set()
        self._turns: dict[str, threading.Lock] = {}
        self._sent: dict[str, Offer] = {}
        self.unfetched: dict[str, str] = {}
        """The hosts whose outputs could not be fetched, each with the folder that has them."""
        self._offer, left_out = self._list()
        if left_out:
            request.say(f"these hold credentials, and are not copied: {listed(left_out)}")

    def __str__(self) -> str:
        return f"{_amount(self._offer)} of {self._root}"

    def folder_on(self, host: str, run_python: _RunPython) -> str:
        """The folder of a host's copy, which the first call makes. Hosts on one disk share it.

        A copy in which this run's jobs already work, as after `launch resume`, is left as it is.
        Other methods use the latest `run_python`, since an earlier one's connection may be broken.
        """
        if earlier := self._hosts.get(host):
            _hang_up(earlier, 0)
        own = self._hosts[host] = _Host(run_python, folder=earlier.folder if earlier else "")
        if host not in self._copied:
            is_new = host in self._added
            self._talk(
                host, lambda peer: (own.is_in_use and not is_new) or self._update(host, peer)
            )
            self._copied.add(host)
        return own.folder

    def renew(self, hosts: Iterable[str]) -> list[str]:
        """Bring these hosts' copies up to date. Returns what the user was told of that."""
        self._offer, _ = self._list()
        notes: list[str] = []
        in_parallel(lambda host: notes.extend(self._renew_on(host)), hosts)
        return sorted(notes)

    @contextlib.contextmanager
    def adding(self, hosts: Iterable[str], others: Iterable[str]) -> Iterator[None]:
        """Hosts that are added get today's code. Once they have it, the `others` get it too."""
        if (offer := self._list()[0]) != self._offer:
            self._offer = offer
        self._added.update(hosts)
        yield
        sent = {host: self._sent.get(self._hosts[host].copy_id) for host in others}
        if behind := [host for host, own in sent.items() if own is not self._offer]:
            if any(sent[host] not in (None, self._offer) for host in behind):
                self._request.say("the code has been edited; a node joins, so all get the edits")
            try:
                in_parallel(self._renew_on, behind)
            except Refusal as refusal:
                self._request.say(str(refusal))

    def forget(self, host: str) -> None:
        """Leave the copy of a host that the run has given up."""
        self._copied.discard(host)
        if own := self._hosts.get(host):
            _hang_up(own, _CLOSE_TIMEOUT)

    def fetch_outputs(self, host: str) -> None:
        """Bring what jobs have written into a host's copy to the run directory."""

        def fetch(peer: Peer) -> None:
            if offer := _ask(peer, op="outputs"):
                os.makedirs(os.path.dirname(kept), 0o700, exist_ok=True)
                Copy(kept).update(offer, peer.read, restores=True)
            else:
                peer.read([])

        kept = outputs_folder(self._request.directory, host)
        self.unfetched[host] = self._hosts[host].folder
        self._talk(host, fetch)
        self.unfetched.pop(host, None)

    def carry_outputs(self, old: str, new: str, *, can_ask_old: bool) -> str:
        """Give a host what jobs wrote on another, and say in words how far that was possible."""
        runs = [self._request.run_id, self._request.earlier_id]
        if old in self._talk(new, lambda peer: _ask(peer, op="hosts", runs=runs)):
            return f"{new} has the files that jobs wrote on {old}, since they share a disk"
        if can_ask_old:
            with contextlib.suppress(Refusal):  # If it is going, it has been asked before.
                self.fetch_outputs(old)
        if not (kept := self._fetched_from(old)):
            return f"{new} starts without any file that jobs wrote on {old}, such as a checkpoint"
        offer = offer_of(kept, Copy(kept).entries)
        taken = self._talk(new, lambda peer: _give(peer, "add_outputs", kept, offer))
        with contextlib.suppress(OSError):
            os.makedirs(outputs_folder(self._request.directory), 0o700, exist_ok=True)
            os.symlink(kept, outputs_folder(self._request.directory, f".{new}"))
        if (source := os.path.basename(kept)) != old:
            return f"what jobs wrote on {old} is lost; {new} has the older files of {source}"
        but = f", but keeps its own newer {listed(taken)}" if taken else ""
        return f"{new} has the files that jobs wrote on {old}{but}"

    def _fetched_from(self, host: str) -> str | None:
        """A host's outputs. If it was lost with them, a hidden link leads to those that it got."""
        runs = filter(None, (self._request.directory, self._request.earlier_directory))
        places = (outputs_folder(run, name) for run in runs for name in (host, f".{host}"))
        return next(map(os.path.realpath, filter(os.path.isdir, places)), None)

    def close(self) -> None:
        in_parallel(lambda own: _hang_up(own, _CLOSE_TIMEOUT), list(self._hosts.values()))

    def _list(self) -> tuple[Offer, Sequence[str]]:
        with listing.readable():
            if self._request.snapshot:
                return snapshot.offer(self._root, self._folder), ()
            found = listing.of(self._folder)
            return offer_of(self._root, found.code), found.credentials

    def _renew_on(self, host: str) -> list[str]:
        return self._talk(host, lambda peer: self._update(host, peer))

    def _update(self, host: str, peer: Peer) -> list[str]:
        offer, copy_id = self._offer, self._hosts[host].copy_id
        with self._turns.setdefault(copy_id, threading.Lock()):
            if self._sent.get(copy_id) is offer:  # Another host has done it.
                return []
            conflicts = _give(peer, "update", self._root, offer)
            self._sent[copy_id] = offer
        notes = snapshot.on_conflicts(conflicts, f"{host}:{self._hosts[host].folder}")
        for note in notes:
            self._request.say(note)
        return notes

    def _talk(self, host: str, work: Callable[[Peer], _T]) -> _T:
        """A stream that has lain idle may have broken, so a second one is tried."""
        own, reason = self._hosts[host], ""
        with own.lock:
            for _ in range(2 if own.peer else 1):
                try:
                    return work(own.peer or self._open(host, own))
                except (EOFError, OSError, ValueError, Vanished) as error:
                    said = _hang_up(own, _CLOSE_TIMEOUT).rpartition("\n")[2]
                    reason = re.sub(r"^(gangrun|Vanished): ", "", said) or str(error)
        raise Refusal(f"{host}: sync failed: {reason or 'the connection closed'}")

    def _open(self, host: str, own: _Host) -> Peer:
        ids = self._request.run_id, self._request.earlier_id
        own.stream = own.run_python(
            [*PYTHON_ARGS, self._name(), host, *ids, self._name(f" {host}")]
        )
        own.stream.write(bundle(COPIER))
        reader, writer = (_File(own.stream) for _ in range(2))
        own.peer = Peer(io.BufferedReader(reader, _BUFFER), io.BufferedWriter(writer, _BUFFER))
        found = own.peer.hear()
        own.folder, own.is_in_use, own.copy_id = found["folder"], found["is_in_use"], found["id"]
        return own.peer

    def _name(self, host: str = "") -> str:
        """Release 0.2 gave each host a name of its own. Jobs' files may still lie under that."""
        identity = os.fsencode(f"{socket.gethostname()} {self._folder}{host}")
        return f"{os.path.basename(self._folder)}-{hashlib.sha256(identity).hexdigest()[:12]}"


def _ask(peer: Peer, **request: object) -> Any:
    peer.tell(request)
    return peer.hear()


def _give(peer: Peer, op: str, root: str, offer: Offer) -> Any:
    peer.tell({"op": op, "offer": offer})
    peer.give(root, offer)
    return peer.hear()


def _hang_up(host: _Host, patience: float) -> str:
    stream, host.stream, host.peer = host.stream, None, None
    return stream.close(patience) if stream else ""


def _amount(offer: Offer) -> str:
    size = sum(stamp[0] for stamp in offer.values() if isinstance(stamp, list))
    return f"{counted(len(offer), 'file')} ({size / 1e6:.1f} MB)"


class _File(io.RawIOBase):
    """A `Stream`, as `io` can buffer it."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._unread = stream, memoryview(b"")

    def readable(self) -> bool:
        return True

    writable = readable

    def readinto(self, buffer: Any) -> int:
        data = self._unread or memoryview(self._stream.read())
        size = min(len(buffer), len(data))
        buffer[:size], self._unread = data[:size], data[size:]
        return size

    def write(self, data: Any) -> int:
        self._stream.write(bytes(data))
        return len(data)
