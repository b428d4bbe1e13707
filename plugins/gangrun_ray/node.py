"""Becomes `ray start`. On the head, a child says when all nodes have joined.

It is sent as text, since Ray's Python may lack gangrun. Its arguments are the number of nodes, and
then those of `ray start`.
"""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import signal
import socket
import sys
import time
import traceback

_POLL = 0.1
_WITH_OWN_FOLDER = """
import sys
from ray._private.parameter import RayParams
from ray.scripts.scripts import main

folder, usual = sys.argv.pop(1), RayParams.__init__
RayParams.__init__ = lambda self, **given: usual(self, **given | {"temp_dir": folder})
main()
"""
"""Before 2.55, `ray start` gives a worker the head's folder, which would be left on its node."""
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


def start(words: list[str]) -> list[str]:
    cores = len(os.sched_getaffinity(0))
    # Ray reads a container's quota, but not the cores that a scheduler has granted.
    is_counted = any(word.startswith("--num-cpus") for word in words) or cores == os.cpu_count()
    words = words if is_counted else [*words, f"--num-cpus={cores}"]
    folders = [word for word in words if word.startswith("--temp-dir=")]
    version = tuple(map(int, importlib.metadata.version("ray").split(".")[:2]))
    if "--head" in words or not folders or version >= (2, 55):
        return ["-m", "ray.scripts.scripts", "start", *words]
    rest = (word for word in words if word not in folders)
    return ["-c", _WITH_OWN_FOLDER, folders[-1].partition("=")[2], "start", *rest]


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
    os.execv(sys.executable, [sys.executable, *start(list(map(with_short_folder, words)))])
