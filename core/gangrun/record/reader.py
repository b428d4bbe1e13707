"""Reading a run directory, whether or not its supervisor still lives."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from gangrun.errors import Refusal
from gangrun.record.directory import FORMAT, MANIFEST


def read_manifest(path: str) -> dict[str, Any]:
    try:
        with open(os.path.join(path, MANIFEST), "rb") as file:
            manifest: dict[str, Any] = json.load(file)
        version = manifest["format"]
    except OSError as error:
        raise Refusal(f"cannot read {error.filename}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError):
        raise Refusal(f"{path} is not a run directory, or its {MANIFEST} is damaged") from None
    if version != FORMAT:
        raise Refusal(f"{path} has format {version}, which is too new; upgrade gangrun")
    return manifest


def parse_events(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Parse the lines of `events.jsonl`, passing over any that a crash or a full disk has torn."""
    for line in lines:
        with contextlib.suppress(ValueError):
            yield json.loads(line)
