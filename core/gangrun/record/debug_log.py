"""`--debug`: gangrun's own log, which it writes through the standard logger `gangrun`."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from gangrun import log
from gangrun.record.writer import RunWriter

_settings: list[tuple[int, bool]] = []
"""The logger's own level and propagation, once for each run that is being debugged."""


@contextlib.contextmanager
def debug_log(enabled: bool, run: RunWriter, write: Callable[[str], None]) -> Iterator[None]:
    """Pass each line that is not about another run to `write`, with secrets masked."""
    if not enabled:
        yield
        return
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if getattr(record, "run_id", run.id) == run.id:
                write(f"{run.secrets.mask(self.format(record))}\n")

    logger, handler = logging.getLogger("gangrun"), Handler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(message)s"))
    # The program's own handlers get these lines only if it has asked for them.
    _settings.append(_settings[0] if _settings else (logger.level, logger.propagate))
    logger.propagate &= logger.isEnabledFor(logging.DEBUG)
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        level, propagate = _settings.pop()
        if not _settings:
            logger.setLevel(level)
            logger.propagate = propagate


def log_step(run: RunWriter, event: object, actions: list[Any]) -> None:
    """Log an event that the supervisor has handled, and the actions that it gave."""
    if log.is_enabled():
        for item in filter(None, [event, *actions]):
            kind = "event" if item is event else "action"
            text = json.dumps(run.secrets.mask(_fields(item)), default=repr)
            log.debug("%s %s %s", kind, type(item).__name__, text, run_id=run.id)


def _fields(value: Any) -> Any:
    """Nested dicts and lists, less jobs' output, environments, and what `repr` hides."""
    if attrs.has(type(value)) and not callable(value):
        shown = (f.name for f in attrs.fields(type(value)) if f.repr and f.name != "env")
        value = {name: getattr(value, name) for name in shown}
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _fields(item) for key, item in value.items() if not isinstance(item, bytes)}
    return list(map(_fields, value)) if isinstance(value, list | tuple) else value
