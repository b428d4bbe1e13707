"""The entry point of `launch`, and the only place that exits the process."""

import errno
import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from gangrun.cli.parser import say
from gangrun.cli.subcommands import SUBCOMMANDS, subcommand
from gangrun.errors import Refusal
from gangrun.wording import closest

_SYNONYMS = {"list": "ps", "ls": "ps", "kill": "stop", "cancel": "stop"}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    _fill_closed_descriptors()
    try:
        code = _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except Refusal as refusal:
        say(str(refusal))
        code = 2
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would complain as it exits.
        code = 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.write(2, f"gangrun: cannot write the output: {error.strerror}\n".encode())
        code = 1
    gc.freeze()  # Or Python would spend a tenth of a short run on taking its modules apart.
    sys.exit(code)


def _dispatch(argv: Sequence[str]) -> int:
    try:
        os.getcwd()
    except OSError:
        raise Refusal("the current folder has been removed; change to another") from None
    first = argv[0] if argv else "help"
    if first in SUBCOMMANDS:  # These need no plugin, and so answer sooner without.
        return subcommand(first, argv[1:])
    gc.disable()  # Imports make no garbage.
    from gangrun.cli import running
    from gangrun.registry import installed

    commands = installed().commands
    gc.freeze()
    gc.set_threshold(20_000)  # More imports follow.
    gc.enable()
    sys.setswitchinterval(0.001)  # So that a busy thread delays no other by the usual 5 ms.
    if first in commands:
        return commands[first](argv[1:])
    if first.isalpha() and not os.path.exists(first):
        if first == "help":
            argv = ["--help"]
        elif meant := closest(first, commands, cutoff=0.7) or _SYNONYMS.get(first):
            raise Refusal(f"there is no command or file '{first}'; did you mean '{meant}'?")
    return running.launch(argv)


def _fill_closed_descriptors() -> None:
    """If standard output were closed, the console would write to whatever is opened next."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)
    sys.stdout = sys.stdout or open(1, "w")  # noqa: SIM115
