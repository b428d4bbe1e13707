"""Having a fresh agent end what a run has left on a host."""

import contextlib
import os

from gangrun.errors import Refusal, listed
from gangrun.launcher.bundle import PYTHON_ARGS
from gangrun.launcher.connection import Connection
from gangrun.protocols import Host, Transport

TIMEOUT = 10.0
"""How long a host gets for that, beyond the jobs' grace."""


def new_mark() -> int:
    """A number for all processes of one run on one host to carry."""
    return 1 << 62 | int.from_bytes(os.urandom(7), "big")


def end(transport: Transport, host: Host, mark: int, grace: float, patience: float) -> str | None:
    """End a host's processes that have the mark. Returns what to tell the user, if anything."""
    try:
        stream = transport.open(host, PYTHON_ARGS)
        connection = Connection(host, stream, *[lambda *_: None] * 3)
        with contextlib.ExitStack() as stack:
            stack.callback(connection.close, 1)
            order = {"mark": mark, "grace": grace, "patience": patience}
            answer = connection.greet(patience + grace + TIMEOUT, "sweep", **order)
    except (Refusal, OSError):
        return f"{host.name} cannot be reached; unless it has gone down, jobs may be left there"
    if answer["left"]:
        return f"on {host.name}, these processes outlast SIGKILL: {listed(answer['left'])}"
    return (
        f"ended what was left on {host.name}: {listed(answer['found'])}"
        if answer["found"]
        else None
    )
