"""The keeper: a fork that owns one job, and exits only when all of the job is gone."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import os
import resource
import signal
import socket
from collections.abc import Iterable

from .. import node, procs, wire
from ..loop import Channel, Loop, read_some
from . import filters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_KILL_INTERVAL, _SAME_SIGNAL = 0.02, 5.0
_FILTER_TIMEOUT, _FILTER_POLL, _IDLE_POLLS = 0.5, 0.01, 3
_IGNORED = [n for n in range(1, signal.NSIG) if signal.getsignal(n) is signal.SIG_IGN]
_INHERITED_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)


JobSpec = collections.namedtuple(
    "JobSpec", "argv env grace stops_its_children terminal scratch ignored_signals cores container"
)
Descriptors = collections.namedtuple("Descriptors", "channel output job_output job_input")
"""The descriptors that a keeper is given. When `channel` closes, it ends the job."""


def open_descriptors(spec: JobSpec, job_input: int = 0) -> tuple[int, int, Descriptors]:
    """Open a job's channel and output. Returns the agent's ends of those, and the keeper's."""
    with contextlib.ExitStack() as undo:

        def held(fd: int) -> int:
            undo.callback(os.close, fd)
            return fd

        near, far = (held(end.detach()) for end in socket.socketpair())
        output, job_output = map(held, _open_output(spec))
        copies = [held(os.dup(fd)) for fd in (output, job_output if spec.terminal else job_input)]
        undo.pop_all()
    return near, output, Descriptors(far, copies[0], job_output, copies[1])


def _open_output(spec: JobSpec) -> tuple[int, int]:
    """A container inherits no descriptor, so its output has a path."""
    if not spec.container:
        return _terminal() if spec.terminal else os.pipe()
    os.mkdir(spec.container["folder"], 0o700)
    path = f"{spec.container['folder']}/output"
    if spec.terminal:
        os.symlink(os.ttyname((ends := _terminal())[1]), path)
        return ends
    os.mkfifo(path)
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)


def _execute(spec: JobSpec) -> NoReturn:
    """Replace this process with the job's program."""
    for signum in _IGNORED:  # Unlike handlers, these would outlast the exec.
        signal.signal(signum, signal.SIG_DFL)
    if spec.cores:  # Linux then takes memory from the node of these cores.
        os.sched_setaffinity(0, spec.cores)
    for signum in spec.ignored_signals:
        signal.signal(signum, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_NOFILE, _INHERITED_FILE_LIMIT)
    program = spec.argv[0]
    for folder in () if "/" in program else spec.env.get("PATH", "").split(":"):
        # Each attempt of execvpe would convert the whole environment.
        if os.access(path := f"{folder or '.'}/{program}", os.X_OK) and not os.path.isdir(path):
            os.execve(path, spec.argv, spec.env)
    os.execvpe(program, spec.argv, spec.env)


def run(spec: JobSpec, fds: Descriptors, table_size: int, kind: type[Keeper] | None) -> NoReturn:
    """Be the keeper of a job, in a fresh fork. One of a special `kind` starts the job itself."""
    try:
        gc.disable()  # A collection would copy every page that we share with our parent.
        signal.set_wakeup_fd(-1)
        os.setsid()
        procs.become_subreaper("gangrun-keeper")
        # Standard error stays open: its end tells the launcher that this node is clean.
        procs.close_all_but({0, 1, 2, *fds}, table_size)
        if kind:
            kind(spec, fds, None).run(False)
        else:
            # The job comes first, since a page that we write before and after a fork faults twice.
            pid, has_started = _fork_job(spec, fds)
            Keeper(spec, fds, pid).run(has_started)
        os._exit(0)
    finally:
        os._exit(1)


def _terminal() -> tuple[int, int]:
    import termios

    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST  # The log gets the bytes as they were written.
    modes[3] &= ~termios.ECHO  # The user's own terminal has done that.
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs


class Keeper:
    """The keeper's loop: it reaps the job's processes, reports the exit, and sends the signals."""

    def __init__(self, spec: JobSpec, fds: Descriptors, pid: int | None) -> None:
        self._spec, self._fds = spec, fds
        self._loop = loop = Loop()
        self._agent = Channel(loop, fds.channel, self._on_message, self._on_hangup)
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        self._loop.on_signal(signal.SIGTERM, self._on_sigterm)
        self._signalled_at: dict[int, float] = {}
        for signum in (signal.SIGUSR1, signal.SIGUSR2):
            loop.on_signal(signum, functools.partial(self._note_signal, signum))
        self._pid, self._session = pid, pid or 0
        self._code: int | None = None
        self._job_got_sigterm = self._all_got_sigterm = False
        self._got_sigterm: list[int] = []
        self._has_children, self._deadline = True, 0.0

    def run(self, has_started: bool) -> None:
        if has_started:
            self._agent.send({"op": "started", "pid": self._pid, "keeper": os.getpid()})
        self._reap()  # The job may have ended before we listened for that.
        self._loop.run_until(lambda: not self._has_children)
        if self._agent.closed:
            node.remove(self._spec.scratch)

    def _on_message(self, message: wire.Message) -> None:
        if message["op"] == "stop":
            self._stop(message["grace"])
        elif message["op"] == "renew":
            self._deadline = self._loop.now() + message["seconds"]
            self._loop.later(message["seconds"], self._check_deadline)
        elif message["op"] == "signal" and self._pid is not None:
            with contextlib.suppress(OSError):
                self._forward_signal(self._pid, message["signum"])
        elif message["op"] == "warn" and self._pid is not None:
            self._warn(self._pid, message["signum"])

    def _check_deadline(self) -> None:
        if self._loop.now() >= self._deadline:  # The agent is frozen.
            self._on_hangup()
            procs.signal_if(os.getppid(), procs.is_gangrun, signal.SIGCONT)  # So that it ends too.

    def _note_signal(self, signum: int) -> None:
        self._signalled_at[signum] = self._loop.now()

    def _warn(self, first: int, signum: int) -> None:
        """Send a signal only to a process that catches it, and has not just had it from others."""
        if self._loop.now() - self._signalled_at.get(signum, -_SAME_SIGNAL) < _SAME_SIGNAL:
            return
        catchers = procs.catchers(first, signum)
        for pid in catchers:
            with contextlib.suppress(OSError):
                self._forward_signal(pid, signum)
        if not catchers:
            self._agent.send({"op": "uncaught", "signum": signum})

    def _forward_signal(self, pid: int, signum: int) -> None:
        # After a SIGTERM, another signal would kill a job that is saving, or have it save twice.
        caught = procs.caught_signals(pid)
        if not self._all_got_sigterm or (signum in caught and signal.SIGTERM not in caught):
            os.kill(pid, signum)

    def _on_sigterm(self) -> None:
        """Note that a scheduler has signalled every process, so that we do not do it again."""
        self._all_got_sigterm = self._job_got_sigterm = True

    def _on_hangup(self) -> None:
        # A job that logs while it saves its checkpoint must not block, or die of a broken pipe.
        self._loop.on_readable(self._fds.output, self._discard_output)
        self._stop(self._spec.grace)

    def _discard_output(self) -> None:
        if read_some(self._fds.output, 1 << 16) == b"":
            self._loop.forget(self._fds.output)

    def _reap(self) -> None:
        codes, self._has_children = procs.reap()
        is_news = self._pid is not None and self._pid in codes
        if self._pid is not None and is_news:
            self._code, self._pid = codes[self._pid], None
        if self._code is None:
            return
        is_unasked = self._has_children and not self._job_got_sigterm
        readers = filters.find(self._session) if is_unasked else []
        if not readers:
            self._report_exit()
        elif is_news:
            # A filter such as `tee` has the job's last words. It ends when the others have.
            self._got_sigterm = procs.signal_descendants(
                signal.SIGTERM, signal.SIGCONT, but=readers
            )
            self._await_filters(self._loop.now() + _FILTER_TIMEOUT, 0)

    def _await_filters(self, deadline: float, idle_polls: int) -> None:
        """A daemon may have a pipe as its input too, so those that stay idle are not waited for."""
        if self._loop.now() >= deadline or idle_polls == _IDLE_POLLS:
            self._report_exit()
        else:
            idle_polls = 0 if filters.any_is_busy() else idle_polls + 1
            self._loop.later(_FILTER_POLL, lambda: self._await_filters(deadline, idle_polls))

    def _report_exit(self) -> None:
        if self._code is not None:
            self._agent.send({"op": "exited", "code": self._code, "hint": ""})
            self._code = None
        if self._has_children:
            self._stop(self._spec.grace)

    def _stop(self, grace: float) -> None:
        if self._pid is not None and self._spec.stops_its_children:
            if not self._job_got_sigterm:
                os.kill(self._pid, signal.SIGTERM)
                self._signal_all(signal.SIGCONT)
        elif not self._all_got_sigterm:  # Only once: what starts after this is part of a clean-up.
            self._signal_all(signal.SIGTERM, signal.SIGCONT, but=self._got_sigterm)
            self._all_got_sigterm = True
        self._job_got_sigterm = True
        self._loop.later(grace, self._on_grace_over)

    def _on_grace_over(self) -> None:
        self._agent.send({"op": "killing"})
        self._kill()

    def _kill(self) -> None:
        self._signal_all(signal.SIGKILL)
        self._loop.later(_KILL_INTERVAL, self._kill)

    def _signal_all(self, *signums: int, but: Iterable[int] = ()) -> list[int]:
        return procs.signal_descendants(*signums, but=but)


def _fork_job(spec: JobSpec, fds: Descriptors) -> tuple[int, bool]:
    """Returns the job's pid, and whether its program could be run."""
    failure, report = os.pipe()
    if not (pid := os.fork()):
        _exec_job(spec, fds, report)
    for fd in (report, fds.job_output, fds.job_input):
        os.close(fd)
    return pid, not os.read(failure, 1)


def _exec_job(spec: JobSpec, fds: Descriptors, report: int) -> NoReturn:
    code = 126
    try:
        os.setsid()
        procs.die_with_parent()
        if spec.terminal:  # Opening it has it control the session.
            os.close(os.open(os.ttyname(fds.job_output), os.O_RDWR))
        for fd, end in enumerate((fds.job_input, fds.job_output, fds.job_output)):
            os.dup2(end, fd)
        _execute(spec)
    except (OSError, ValueError) as error:
        code = 127 if isinstance(error, FileNotFoundError) else 126
        reason = getattr(error, "strerror", None) or error
        os.write(fds.job_output, os.fsencode(f"gangrun: cannot run {spec.argv[0]}: {reason}\n"))
    finally:
        os.write(report, b"!")
        os._exit(code)
