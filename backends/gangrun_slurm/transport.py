"""The Slurm `Transport`: one allocation, ours or the user's, and one step on each node."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator, Sequence

from gangrun import (
    Host,
    ProcessStream,
    Refusal,
    RemoteShell,
    Request,
    Stream,
    Transport,
    expand_hosts,
)
from gangrun.events import Event, Evicted, Notice, Warned
from gangrun_slurm import commands, flags
from gangrun_slurm.allocation import Salloc, require
from gangrun_slurm.options import Options
from gangrun_slurm.watch import Watch

IN_OUR_BATCH = "GANGRUN_SLURM_BATCH"
# Under --no-kill a job outlives its batch host, and would hold its nodes with no supervisor.
# A node that was merely cut off must not end the run, so it takes the controller's word.
_FREE_THE_ALLOCATION = """
for pause in $(seq 100); do
    sinfo --noheader --nodes="$2" --format=%T | grep -q 'down\\|fail\\|[*]' && scancel "$1" && exit
    sleep "$pause"
done
"""


def _path() -> dict[str, str]:
    """The launcher's PATH, which a login shell's profile would otherwise replace."""
    return {"PATH": os.environ.get("PATH", os.defpath)}


class SlurmTransport(Transport):
    """Obtains an allocation, and opens a stream to each of its nodes with srun."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._warning = flags.warning(options.signal) if options.signal else None
        self._job = os.environ.get("SLURM_JOB_ID", "")
        self._detached = bool(self._job) and os.environ.get(IN_OUR_BATCH) == self._job
        self._shares: dict[str, str] = {}
        self._salloc: Salloc | None = None
        self._watch: Watch | None = None
        self._notify: Callable[[Event], None] = lambda event: None
        self._lock = threading.Lock()
        self._closed = False

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        self._notify = notify
        require("srun")
        if self._job:
            return self._hosts_held(request)
        shape = flags.shape_of(self._options, request)
        with self._still_open():
            self._salloc = Salloc(flags.allocation(self._options, request, shape), request.grace)
        try:
            self._job, nodes = self._salloc.wait(lambda job: self._start_watch(job, request))
        except Refusal:
            if self._watch and not self._closed and (eviction := self._watch.eviction()):
                notify(eviction)
            raise
        self._start_watch(self._job, request)
        if {"gpus", "gpus-per-task"} & flags.changes(self._options.args).keys():
            return self._hosts_held(request)  # Slurm has chosen how to spread those.
        changes = flags.changes(self._options.args)
        if (
            shape.gpus_per_node
            and changes.get("gres", True) is None
            and not changes.get("exclusive")
        ):
            notify(Notice("without --gres or --exclusive, other jobs may be given the same GPUs"))
        return [Host(node, slots=shape.gpus_per_node) for node in expand_hosts(nodes)]

    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        options = self._options
        srun = flags.step(self._job, host.name, options.srun_args, self._shares.get(host.name, ""))
        shell = RemoteShell(python=options.python, setup=options.setup, env=_path())
        with self._still_open():
            held = [self._salloc.held_by_steps] if self._salloc else []
            stream = ProcessStream([*srun, *shell.COMMAND], commands.step_environment(), held)
        with contextlib.suppress(OSError):  # Its reader will learn why.
            stream.write(shell.script(python_args))
        return stream

    def explain(self, host: Host) -> Evicted | Notice | None:
        assert self._watch
        eviction = self._watch.eviction()
        if not eviction and self._watch.suspended:
            return Notice(f"Slurm job {self._job} is suspended")
        with self._lock:
            if eviction and self._warning and not eviction.cancelled and not self._watch.warned:
                self._watch.warned = True
                self._notify(Warned(eviction.reason, self._warning[0]))
        return eviction

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._watch:
            # Slurm's SIGTERM may have reached this supervisor, and ended the run, before any agent.
            if self._detached and (eviction := self._watch.eviction()):
                self._notify(eviction)
            self._watch.close()
        if self._salloc:
            self._salloc.close()

    def _hosts_held(self, request: Request) -> Sequence[Host]:
        answers = (commands.granted(self._job) for _ in range(3))
        gpus, flag = next(filter(None, answers), ({}, ""))
        if not gpus:
            raise Refusal(
                f"Slurm lists no nodes for job {self._job}; unset SLURM_JOB_ID if it is over"
            )
        if len(gpus) < (request.n_nodes or 0):
            raise Refusal(
                f"cluster.n_nodes is {request.n_nodes}, but job {self._job} has {len(gpus)}"
            )
        self._shares = {node: f"{flag}{count}" for node, count in gpus.items() if count and flag}
        # Where Slurm manages GPUs, a job that was granted none has none.
        managed = any(gpus.values()) or commands.gpus_per_node(None, None)
        self._start_watch(self._job, request)
        here = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
        free = ("sh", "-c", _FREE_THE_ALLOCATION, "sh", self._job, here) if self._detached else ()
        return [
            Host(
                node,
                slots=gpus[node] if managed else None,
                if_abandoned=free if node != here else (),
            )
            for node in list(gpus)[: request.n_nodes]
        ]

    def _start_watch(self, job: str, request: Request) -> None:
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0)) if self._detached else None
        with self._still_open():
            self._watch = self._watch or Watch(
                job,
                self._notify,
                grace=request.grace,
                warning=self._warning,
                restarts=restarts,
                requeue=bool(self._options.requeue),
            )
            self._watch.poll_now()

    @contextlib.contextmanager
    def _still_open(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise Refusal("the run was stopped")
            yield
