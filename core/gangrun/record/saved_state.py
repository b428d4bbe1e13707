"""`state.json`: all that a new supervisor needs to adopt a run, secrets included.

It is there only while the run can be adopted. The supervisor rewrites it every few seconds, so its
age also says how much of `cluster.reconnect` is left.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from gangrun.errors import Refusal
from gangrun.record.directory import STATE
from gangrun.record.files import private

_FORMAT = 2


def write(directory: str, fields: Mapping[str, object], is_superseded: Callable[[], bool]) -> None:
    """Replace the file, so that it outlasts a crash of this machine. Raises `OSError`."""
    if is_superseded():
        return
    draft = f"{directory}/{STATE}.draft"
    with open(draft, "w", opener=private) as file:
        file.write(json.dumps({"format": _FORMAT, **fields}, default=repr))
    sync(draft)
    if not is_superseded():  # The disk may have taken long.
        os.replace(draft, f"{directory}/{STATE}")
        sync(directory)


def read(directory: str) -> dict[str, Any] | None:
    try:
        with open(f"{directory}/{STATE}", "rb") as file:
            saved: dict[str, Any] = json.load(file)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise Refusal(f"its {STATE} is damaged ({error}), so it can only be stopped") from None
    if saved.get("format") != _FORMAT:
        raise Refusal(f"another version of gangrun has written {directory}/{STATE}; use that one")
    return saved


def time_left(directory: str, manifest: Mapping[str, Any]) -> float:
    """For how many more seconds the run's jobs would wait for a supervisor."""
    reconnect = manifest.get("reconnect") or manifest["spec"].get("cluster", {}).get("reconnect", 0)
    with contextlib.suppress(OSError):
        return max(os.stat(f"{directory}/{STATE}").st_mtime + float(reconnect) - time.time(), 0)
    return 0


def remove(directory: str) -> None:
    for name in (STATE, f"{STATE}.draft"):
        with contextlib.suppress(OSError):
            os.unlink(f"{directory}/{name}")


def sync(path: str) -> int:
    """Have the disk keep a file, and return its size."""
    fd = os.open(path, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some file systems cannot do it for a folder.
            os.fsync(fd)
        return os.fstat(fd).st_size
    finally:
        os.close(fd)
