"""Copying a run's code to hosts that do not share the launcher's folder."""

import contextlib
import hashlib
import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gangrun import code_files
from gangrun.errors import Refusal
from gangrun.jobs import Request
from gangrun.launcher import sync_receiver
from gangrun.protocols import Stream
from gangrun.threads import in_parallel

_CLOSE_TIMEOUT = 2.0


class CodeSync:
    """Keeps a copy of the code on each host: what git does not ignore, sent only if it has changed.

    A copy belongs to one run until `close`. Methods raise `Refusal`.
    """

    def __init__(self, request: Request) -> None:
        self._folder, self._snapshot = Path.cwd(), request.snapshot
        self._root = Path(request.snapshot or self._folder)
        self._run_id = request.run_id
        self._run_python: dict[str, Callable[[Sequence[str]], Stream]] = {}
        self._streams: dict[str, Stream] = {}
        self._folders: dict[str, str] = {}
        self._files = self._list()

    def __str__(self) -> str:
        size = sum(stamp[0] for stamp in self._files.values() if isinstance(stamp, list))
        return f"{len(self._files)} files ({size / 1e6:.1f} MB) of {self._root}"

    def folder_on(self, host: str, run_python: Callable[[Sequence[str]], Stream]) -> str:
        """The folder of a host's copy, which the first call makes. No two hosts share one.

        A copy in which this run's jobs already work, as after `launch resume`, is left as it is.
        `renew` uses the latest `run_python`, since an earlier one's connection may have broken.
        """
        self._run_python[host] = run_python
        if stream := self._streams.pop(host, None):
            stream.close(0)
        if host not in self._folders:
            self._copy(host, renews=False)
        return self._folders[host]

    def renew(self, hosts: Iterable[str]) -> None:
        """Bring these hosts' copies up to date."""
        self._files = self._list()
        in_parallel(self._copy, hosts)

    def close(self) -> None:
        def close(stream: Stream) -> None:
            stream.close(_CLOSE_TIMEOUT)

        in_parallel(close, list(self._streams.values()))

    def _list(self) -> dict[str, list[int] | str]:
        with code_files.readable():
            if self._snapshot:
                names = json.loads(Path(f"{self._snapshot}.json").read_text())
            else:
                names = code_files.listing(str(self._folder))[0]
            for name in names:  # A host could not be told of a failure half-way.
                if not (self._root / name).is_symlink():
                    (self._root / name).open("rb").close()
            return {name: sync_receiver.stamp(str(self._root / name)) for name in names}

    def _open(self, host: str) -> Stream:
        identity = os.fsencode(f"{socket.gethostname()} {self._folder} {host}")
        name = f"{self._folder.name}-{hashlib.sha256(identity).hexdigest()[:12]}"
        source = Path(sync_receiver.__file__).read_text()
        return self._run_python[host](["-I", "-S", "-X", "utf8", "-c", source, name, self._run_id])

    def _copy(self, host: str, *, renews: bool = True) -> None:
        stream = self._streams[host] = self._streams.get(host) or self._open(host)
        answers = _answers(stream)
        with contextlib.suppress(OSError, StopIteration):
            stream.write(json.dumps({"files": self._files, "renews": renews}).encode() + b"\n")
            for path in next(answers):
                self._send(path, stream)
            self._folders[host] = next(answers)
            return
        del self._streams[host]  # The next try needs a new one.
        reason = stream.close(_CLOSE_TIMEOUT).rpartition("\n")[2].removeprefix("gangrun: ")
        raise Refusal(f"{host}: sync failed: {reason or 'the connection closed'}")

    def _send(self, path: str, stream: Stream) -> None:
        if path not in self._files:
            raise Refusal(f"sync failed: a host asked for {path!r}, which was not offered")
        with (self._root / path).open("rb") as file:
            while chunk := file.read(1 << 18):
                stream.write(len(chunk).to_bytes(4, "big") + chunk)
        stream.write(bytes(4))


def _answers(stream: Stream) -> Iterator[Any]:
    unread = b""
    while data := stream.read():
        *lines, unread = (unread + data).split(b"\n")
        for line in lines:
            _, marker, answer = line.partition(sync_receiver.MARKER.encode())
            if marker:
                yield json.loads(answer)
