"""Debug messages for the standard logger `gangrun`.

Importing `logging` would slow every start, and until somebody has imported it, nobody listens.
"""

import sys


def is_enabled() -> bool:
    if "logging" not in sys.modules:
        return False
    import logging  # This waits, if another thread is still importing it.

    return logging.getLogger("gangrun").isEnabledFor(logging.DEBUG)


def debug(message: str, *args: object, **extra: object) -> None:
    if is_enabled():
        sys.modules["logging"].getLogger("gangrun").debug(message, *args, extra=extra)
