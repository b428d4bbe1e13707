"""The backend of a recorded run, for the commands that come after its start."""

from collections.abc import Mapping
from typing import Any

from gangrun.protocols import Backend
from gangrun.registry import installed
from gangrun.spec.read import read


def recorded_backend(manifest: Mapping[str, Any]) -> Backend | None:
    """It has the options that the run had. None if it is no longer installed."""
    if not (kind := installed().backends.get(name := manifest["backend"])):
        return None
    section = manifest["spec"].get("backend_options", {}).get(name, {})
    return read(section, kind)[0]
