"""Becomes `ray start`. On the head, a child says when all nodes have joined.

It is sent as text, since Ray's Python may lack gangrun. Its arguments are the number of nodes, and
then those of `ray start`.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import time
import traceback

_POLL = 0.1
_LONGEST_FOLDER = 40
"""Ray puts its sockets 67 characters below its folder, and such a path may have 107."""


def await_head() -> None:
    host, _, port = os.environ["RAY_ADDRESS"].rpartition(":")
    while True:
        with contextlib.suppress(OSError), socket.create_connection((host.strip("[]"), int(port))):
            return
        time.sleep(_POLL)


def await_nodes(count: int) -> None:
    """It connects as a driver does, so that no driver is started before one can."""
    import ray

    await_head()
    ray.init(log_to_driver=False, logging_level="ERROR")
    while sum(node["Alive"] for node in ray.nodes()) < count:
        time.sleep(_POLL)
    ray.shutdown()
    print(f"gangrun: Ray has all {count} nodes", flush=True)


def with_short_folder(word: str) -> str:
    flag, _, folder = word.partition("=")
    if flag != "--temp-dir" or len(folder) <= _LONGEST_FOLDER:
        return word
    os.makedirs(folder, 0o700, exist_ok=True)
    os.set_inheritable(fd := os.open(folder, os.O_RDONLY), True)
    return f"{flag}=/proc/{os.getpid()}/fd/{fd}"


if __name__ == "__main__":
    count, *words = sys.argv[1:]
    if "--head" not in words:
        await_head()
    elif not os.fork():
        try:
            await_nodes(int(count))
        except Exception:
            traceback.print_exc()
            os.kill(os.getppid(), signal.SIGTERM)  # Or the run would wait in vain.
        sys.exit()
    start = [sys.executable, "-m", "ray.scripts.scripts", "start"]
    os.execv(start[0], [*start, *map(with_short_folder, words)])
