"""A job that imports slow modules once, and then forks a role's jobs, each with its keeper.

Its arguments are the modules, further folders to find them in, the program's place in a job's
command, and the program's words.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import os
import resource
import signal
import socket
import sys
import time
import weakref
from typing import NoReturn

from .. import procs, wire
from ..loop import Loop
from ..process import keeper
from ..process.keeper_pool import KeeperPool
from . import interpreter

_FDS_PER_JOB = len(keeper.Descriptors._fields)


def main() -> None:
    began = time.monotonic()
    _, modules, folders, place, *words = sys.argv
    agent = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    interpreter.prepare(words)
    sys.path += (folder for folder in folders.split(":") if folder and folder not in sys.path)
    for module in modules.split(","):
        print(f"gangrun: importing {module}", flush=True)
        if not interpreter.load(module):
            _exit_now(1)
        if _cuda_is_initialised():
            print(
                f"gangrun: importing {module} has initialised CUDA, which no fork can use;"
                " take it out of `preload`, or have it touch devices only when called"
            )
            _exit_now(1)
    finalisers = _detach_finalisers()
    server = _Server(agent, int(place))
    print(f"{wire.READY_TO_FORK}, after {time.monotonic() - began:.1f} s", flush=True)
    sys.stderr.flush()
    server.run()
    for finaliser in finalisers:
        with contextlib.suppress(Exception):
            finaliser()
    _exit_now(0)


def _exit_now(code: int) -> NoReturn:
    """Exit without waiting for threads or running exit handlers, which are left to the jobs."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _detach_finalisers() -> list[weakref.finalize[..., object]]:
    """Keep the imports' helpers and temporary folders from going with the first job that exits."""
    if processes := sys.modules.get("multiprocessing.process"):
        processes._children.clear()
    finalisers = [known for known in vars(weakref.finalize)["_registry"] if known.atexit]
    for finaliser in finalisers:
        finaliser.atexit = False
    return finalisers


class _Server:
    """The fork server's loop, once its imports are made."""

    def __init__(self, agent: socket.socket, place: int) -> None:
        self._agent, self._place = agent, place
        # The process as the imports have left it, which is how each job must find it.
        self._files = procs.open_descriptors() - {agent.fileno()}
        self._handlers = {s: signal.getsignal(s) for s in signal.valid_signals()}
        procs.survive_signals()
        self._file_limit = procs.raise_limit(resource.RLIMIT_NOFILE)
        gc.freeze()  # So that no job's collection copies the pages that all of them share.
        procs.become_subreaper("gangrun-preload")
        self._loop = Loop()
        self._keepers = KeeperPool(self._loop, self._start, self._files)
        self._decoder = wire.Decoder()
        self._fds: list[int] = []
        self._finishing = False
        self._loop.on_signal(signal.SIGTERM, self._finish)
        self._loop.on_readable(agent.fileno(), self._read)

    def run(self) -> None:
        self._loop.run_until(lambda: self._finishing and not self._keepers)

    def _finish(self) -> None:
        self._finishing = True

    def _read(self) -> None:
        data = b""
        with contextlib.suppress(ConnectionError):
            data, fds, *_ = socket.recv_fds(self._agent, 1 << 16, _FDS_PER_JOB)
            self._fds += fds
        for spec, _payload in self._decoder.feed(data):
            fds, self._fds = self._fds[:_FDS_PER_JOB], self._fds[_FDS_PER_JOB:]
            wire.apply(env := dict(os.environ), spec["env"])
            self._keepers.fork(keeper.JobSpec(**spec | {"env": env}), keeper.Descriptors(*fds))
        if not data:
            self._loop.forget(self._agent.fileno())
            self._finish()

    def _start(self, spec: keeper.JobSpec) -> NoReturn:
        for signum, handler in self._handlers.items():
            if handler != signal.getsignal(signum):
                signal.signal(signum, handler or signal.SIG_DFL)
        keeper.apply_settings(spec)
        resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limit)
        procs.rename(os.path.basename(sys.executable))
        procs.close_all_but(self._files)
        wire.apply(os.environ, wire.changes(os.environ, spec.env))
        _reseed()
        gc.enable()
        atexit.register(gc.unfreeze)  # Or a file that a global holds would never be flushed.
        interpreter.run(spec.argv, self._place)


def _cuda_is_initialised() -> bool:
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        return True
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))  # It fails before cuInit.


def _reseed() -> None:
    """Give the fork its own seeds in numpy and torch. `random` does this by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
