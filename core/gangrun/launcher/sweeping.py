"""Having a fresh agent end what a run has left on a host."""

import os
from typing import NamedTuple

from gangrun.bundle import PYTHON_ARGS
from gangrun.errors import Refusal
from gangrun.jobs import Host
from gangrun.launcher.link.connection import Connection, Handlers
from gangrun.protocols import Transport
from gangrun.wording import listed

TIMEOUT = 10.0
"""How long a host gets for that, beyond the jobs' grace."""


def new_mark() -> int:
    """A number for all processes of one run on one host to carry."""
    return 1 << 62 | int.from_bytes(os.urandom(7), "big")


class Result(NamedTuple):
    """Whether nothing is left, which is None if the host was not reached, and what to say."""

    is_clean: bool | None
    text: str = ""


def end(
    transport: Transport,
    host: Host,
    mark: int,
    grace: float,
    timeout: float,
    supervisor: int | None = None,
) -> Result:
    """End a host's processes that have the mark, unless a newer `supervisor` has adopted them."""
    connection, name = Connection(host, mark, Handlers()), host.name
    order = {"grace": grace, "time_to_stop": timeout, "supervisor": supervisor}
    try:
        connection.open(transport.open(host, PYTHON_ARGS))
        answer = connection.greet(timeout + grace + TIMEOUT, "sweep", **order)
    except (Refusal, OSError):
        return Result(None, f"{name} cannot be reached, so jobs may be left there")
    finally:
        connection.close(1)
    if left := answer["left"]:
        return Result(False, f"on {name}, these processes outlast SIGKILL: {listed(left)}")
    found = answer["found"]
    return Result(True, f"ended what was left on {name}: {listed(found)}" if found else "")
