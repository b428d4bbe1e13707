"""`gangrun.heartbeat()`, with which a trainer shows that it is making progress."""

import contextlib
import os
import time

from gangrun.errors import NameResolveError
from gangrun.in_job.agent_socket import AgentSocket

_INTERVAL = 0.1
_latest = -_INTERVAL


def heartbeat() -> None:
    """Tell the supervisor that this job is making progress.

    Once a gang has called this, its `hang_timeout` counts these calls, and no longer its output. It
    is cheap, never blocks, and does nothing outside a run.
    """
    global _latest
    if "GANGRUN_SOCKET" not in os.environ or time.monotonic() - _latest < _INTERVAL:
        return
    _latest = time.monotonic()
    job = f"{os.environ['GANGRUN_ROLE']}/{os.environ['GANGRUN_INDEX']}"
    with (
        contextlib.suppress(NameResolveError, OSError),
        AgentSocket(os.environ["GANGRUN_SOCKET"], wait=False) as connection,
    ):
        connection.send(op="heartbeat", job=job)
