"""Passing messages and files between the launcher and a host. It runs on both."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import IO, Any

from .manifest import Offer, Vanished, chunks_of

_MARKER = b"gangrun-sync:"
"""A login may print other lines."""
_UNREADABLE = b"\xff" * 4


class Peer:
    """The other side. Methods raise `EOFError` or `OSError` once it is gone."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer

    def tell(self, message: object) -> None:
        self._writer.write(_MARKER + json.dumps(message).encode() + b"\n")
        self._writer.flush()

    def hear(self) -> Any:
        while (line := self._reader.readline()).endswith(b"\n"):
            if message := line.partition(_MARKER)[2]:
                return json.loads(message)
        raise EOFError

    def give(self, root: str, offer: Offer) -> None:
        """Send those of the offered files that the other side asks for with `read`."""
        for name in self.hear():
            if name not in offer:
                raise ValueError(f"it asked for {name!r}, which was not offered")
            try:
                for chunk in chunks_of(f"{root}/{name}"):
                    self._writer.write(len(chunk).to_bytes(4, "big") + chunk)
                self._writer.write(bytes(4))
            except Vanished as error:
                self._writer.write(_UNREADABLE)
                self.tell(str(error))
        self._writer.flush()

    def read(self, names: Sequence[str]) -> list[Iterator[bytes]]:
        self.tell(names)
        return [self._chunks() for _ in names]

    def _chunks(self) -> Iterator[bytes]:
        while (header := self._exactly(4)) != bytes(4):
            if header == _UNREADABLE:
                raise Vanished(self.hear())
            yield self._exactly(int.from_bytes(header, "big"))

    def _exactly(self, size: int) -> bytes:
        if len(data := self._reader.read(size)) < size:
            raise EOFError
        return data
