"""`--debug`: gangrun's own log, which it writes through the standard logger `gangrun`."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from gangrun.record.writer import RunWriter

_LOGGER = logging.getLogger("gangrun")


@contextlib.contextmanager
def debug_log(enabled: bool, run: RunWriter, write: Callable[[str], None]) -> Iterator[None]:
    """Pass each line that is not about another run to `write`, with secrets masked."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if getattr(record, "run_id", run.id) == run.id:
                write(f"{run.secrets.mask(self.format(record))}\n")

    if not enabled:
        yield
        return
    handler = Handler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(logging.DEBUG if _LOGGER.handlers else logging.NOTSET)


def log_step(run: RunWriter, event: object, actions: list[Any]) -> None:
    """Log an event that the supervisor has handled, and the actions that it gave."""
    if _LOGGER.isEnabledFor(logging.DEBUG):
        for item in filter(None, [event, *actions]):
            kind = "event" if item is event else "action"
            text = json.dumps(run.secrets.mask(_fields(item)), default=repr)
            _LOGGER.debug("%s %s %s", kind, type(item).__name__, text, extra={"run_id": run.id})


def _fields(value: Any) -> Any:
    """Nested dicts and lists, less jobs' output and what `repr` hides, such as environments."""
    if attrs.has(type(value)) and not callable(value):
        value = {f.name: getattr(value, f.name) for f in attrs.fields(type(value)) if f.repr}
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _fields(item) for key, item in value.items() if not isinstance(item, bytes)}
    return list(map(_fields, value)) if isinstance(value, list | tuple) else value
