"""Frames, as spoken between launcher, agent, keepers and jobs.

A frame is two 32-bit lengths, a JSON object of the first length, and raw bytes of the second.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping, MutableMapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 2
GREETING = b"\0gangrun-agent\0"
"""The agent's first bytes. Whatever comes before them is a shell's banner."""
FRAME_LIMIT = 64 << 20
MOST_PICKLED = 32 << 20
"""The bytes of a function, and of its result. In base64, either still fits in a frame."""
MARSHAL = 4
"""The format that every supported Python reads."""
ATTACH = "attach"
"""As the last argument, it hands the stream to an agent that has outlived its own."""
WARM = "GANGRUN_WARM"
"""The variable that has a Python `record` its imports, be a `standby`, or answer a `probe`."""
ASTRAY = "GANGRUN_ASTRAY"
"""The variable that is set for an agent whose host lacks the launcher's folder."""
_JSON = json.JSONEncoder(separators=(",", ":"))
_GONE = "\0"

Message = dict[str, "Any"]
_LENGTHS = struct.Struct("!II")


class WireError(Exception):
    """The bytes are not frames."""


def encode(message: Mapping[str, Any], payload: bytes = b"") -> bytes:
    # ASCII escapes carry the lone surrogates that stand for bytes outside UTF-8.
    head = _JSON.encode(message).encode("ascii")
    return _LENGTHS.pack(len(head), len(payload)) + head + payload


def payload_size(frame: bytes) -> int:
    return int(_LENGTHS.unpack_from(frame)[1])


def changes(old: Mapping[str, Any], new: Mapping[str, Any], gone: object = _GONE) -> dict[str, Any]:
    """What `apply` needs to turn one table of strings into another."""
    differing = {name: value for name, value in new.items() if old.get(name, _GONE) != value}
    return differing | dict.fromkeys(old.keys() - new.keys(), gone)


def apply(env: MutableMapping[str, Any], changed: Mapping[str, Any]) -> None:
    for name, value in changed.items():
        if value == _GONE:
            env.pop(name, None)
        else:
            env[name] = value


class Decoder:
    """Cuts a stream of bytes into frames."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[Message, bytes]]:
        """The frames that `data` completes."""
        buffer = self._buffer
        buffer += data
        frames = []
        while len(buffer) >= _LENGTHS.size:
            head_size, payload_size = _LENGTHS.unpack_from(buffer)
            if head_size + payload_size > FRAME_LIMIT:
                raise WireError(f"not a frame: {bytes(buffer[:60])!r}")
            middle = _LENGTHS.size + head_size
            end = middle + payload_size
            if len(buffer) < end:
                break
            frames.append((_parse(buffer[_LENGTHS.size : middle]), bytes(buffer[middle:end])))
            del buffer[:end]
        return frames


def _parse(head: bytearray) -> Message:
    try:
        message = json.loads(head)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise WireError(f"not a message: {bytes(head[:60])!r}")
    return message
