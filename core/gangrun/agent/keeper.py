"""The keeper: a fork of the agent that owns one job, and exits only when all of it is gone."""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import signal
import socket
from typing import NamedTuple, NoReturn

from . import node, procs, stacks, wire
from .loop import Channel, Loop, read_some

_KILL_INTERVAL, _LINGER = 0.02, 0.5
_INHERITED_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)


class Order(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    grace: float
    stops_its_children: bool
    terminal: bool
    scratch: str


class Handle(NamedTuple):
    """The agent's side of a keeper. When `channel` closes, the keeper ends the job."""

    pid: int
    channel: int
    output: int


def fork(order: Order) -> Handle:
    with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
        near, far = (end.detach() for end in socket.socketpair())
        ours.callback(os.close, near)
        theirs.callback(os.close, far)
        output, job_output = _terminal() if order.terminal else os.pipe()
        ours.callback(os.close, output)
        theirs.callback(os.close, job_output)
        pid = os.fork()
        if pid == 0:
            _keep(order, far, output, job_output)
        ours.pop_all()
    return Handle(pid, near, output)


def _terminal() -> tuple[int, int]:
    import termios

    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST  # The log gets the bytes as they were written.
    modes[3] &= ~termios.ECHO  # The user's own terminal has done that.
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs


def _keep(order: Order, channel: int, output: int, job_output: int) -> NoReturn:
    try:
        gc.disable()  # A collection would copy every page that we share with the agent.
        signal.set_wakeup_fd(-1)
        os.setsid()
        procs.become_subreaper("gangrun-keeper")
        # Standard error stays open: its end tells the launcher that this node is clean.
        procs.close_all_but({0, 1, 2, channel, output, job_output})
        _Keeper(order, channel, output).run(job_output)
        os._exit(0)
    finally:
        os._exit(1)


class _Keeper:
    def __init__(self, order: Order, channel: int, output: int) -> None:
        self._order, self._output = order, output
        self._loop = Loop()
        self._agent = Channel(self._loop, channel, channel, self._obey, self._orphaned)
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        self._loop.on_signal(signal.SIGTERM, self._swept_by_another)
        self._pid: int | None = None
        self._code: int | None = None
        self._warned = self._swept = False
        self._occupied = True

    def run(self, job_output: int) -> None:
        failure, report = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _execute(self._order, job_output, report)
        os.close(report)
        os.close(job_output)
        if not os.read(failure, 1):
            self._agent.send({"op": "started", "pid": self._pid})
        self._loop.run_until(lambda: not self._occupied)
        if self._agent.closed:
            node.remove(self._order.scratch)

    def _obey(self, message: wire.Message) -> None:
        if message["op"] == "stop":
            self._stop(message["grace"])
        elif message["op"] == "dump":
            text, prints = stacks.take(self._order.env)
            self._agent.send({"op": "stack", "text": text, "prints": prints})
        elif message["op"] == "signal" and self._pid is not None:
            self._pass_on(self._pid, message["signum"])

    def _pass_on(self, pid: int, signum: int) -> None:
        # After a SIGTERM, another signal would kill a job that is saving, or have it save twice.
        caught = procs.caught_signals(pid)
        if not self._swept or (signum in caught and signal.SIGTERM not in caught):
            os.kill(pid, signum)

    def _swept_by_another(self) -> None:
        """A scheduler signals every process. A second SIGTERM could break into a checkpoint."""
        self._swept = self._warned = True

    def _orphaned(self) -> None:
        # A job that logs while it saves its checkpoint must not block, or die of a broken pipe.
        self._loop.on_readable(self._output, self._discard_output)
        self._stop(self._order.grace)

    def _discard_output(self) -> None:
        if read_some(self._output, 1 << 16) == b"":
            self._loop.forget(self._output)

    def _reap(self) -> None:
        codes, self._occupied = procs.reap()
        if self._pid is not None and self._pid in codes:
            self._code, self._pid = codes[self._pid], None
            # A filter such as `tee` is still writing the job's last words, and will end by itself.
            self._loop.later(0 if self._warned else _LINGER, self._close_the_job)
        if not self._occupied:
            self._close_the_job()

    def _close_the_job(self) -> None:
        if self._code is not None:
            self._agent.send({"op": "exited", "code": self._code})
            self._code = None
        if self._occupied:
            self._stop(self._order.grace)

    def _stop(self, grace: float) -> None:
        if self._pid is not None and self._order.stops_its_children:
            if not self._warned:
                os.kill(self._pid, signal.SIGTERM)
                procs.signal_descendants(signal.SIGCONT)
        elif not self._swept:  # Only once: what starts after this is part of a clean-up.
            procs.signal_descendants(signal.SIGTERM, signal.SIGCONT)
            self._swept = True
        self._warned = True
        self._loop.later(grace, self._kill)

    def _kill(self) -> None:
        procs.signal_descendants(signal.SIGKILL)
        self._loop.later(_KILL_INTERVAL, self._kill)


def _execute(order: Order, output: int, report: int) -> NoReturn:
    code = 126
    try:
        os.setsid()
        procs.die_with_parent()
        signal.set_wakeup_fd(-1)
        for signum in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(signum, signal.SIG_DFL)
        if order.terminal:
            os.close(os.open(os.ttyname(output), os.O_RDWR))  # Now it controls the session.
            os.dup2(output, 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        resource.setrlimit(resource.RLIMIT_NOFILE, _INHERITED_FILE_LIMIT)
        os.execvpe(order.argv[0], order.argv, order.env)
    except (OSError, ValueError) as error:
        code = 127 if isinstance(error, FileNotFoundError) else 126
        reason = getattr(error, "strerror", None) or error
        os.write(output, os.fsencode(f"gangrun: cannot run {order.argv[0]}: {reason}\n"))
    finally:
        os.write(report, b"!")
        os._exit(code)
