"""The `Transport` of one Slurm job, ours or the user's, with one step on each node."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from gangrun import (
    Host,
    ProcessStream,
    Refusal,
    RemoteShell,
    Request,
    Shape,
    Stream,
    Transport,
    expand_hosts,
)
from gangrun.events import Event, Evicted, Notice, Warned
from gangrun_slurm import commands, environment, flags, offer
from gangrun_slurm.allocation import Salloc, require
from gangrun_slurm.commands import JobId
from gangrun_slurm.options import Options
from gangrun_slurm.watch import Watch

_RELEASE_TIMEOUT = 900.0
IN_OUR_BATCH = "GANGRUN_SLURM_BATCH"
# Under --no-kill a job outlives its batch host, and would hold its nodes with no supervisor.
# A node that was merely cut off must not end the run, so it takes the controller's word.
_CANCEL_IF_NODE_IS_DOWN = """
job=$1 node=$2; shift 2
for pause in $(seq 100); do
    sinfo "$@" --all --noheader --nodes="$node" --format=%T | grep -q 'down\\|fail\\|[*]' &&
        scancel "$@" "$job" && exit
    sleep "$pause"
done
"""
# An allocation also outlives a login host that has crashed, and then every agent is abandoned.
# The one with the first step waits for the others to end, and cancels the job once it is alone.
# Without --all, Slurm would list no step and no node of a hidden partition.
_CANCEL_IF_ALONE = """
job=$1; shift
command -v squeue || exit
for pause in 0.2 0.5 $(seq 1000); do
    steps=$(squeue "$@" --all --noheader --steps --jobs="$job" --sort=i --format='%j %i') &&
        case $(echo "$steps" | sed -n 's/^gangrun[.][^ ]* .*[.]//p' | sort -n | xargs) in
            "$SLURM_STEP_ID") scancel "$@" "$job" && exit ;;
            "$SLURM_STEP_ID "*) ;;
            *) exit ;;
        esac
    sleep "$pause"
done
"""


class JobTransport(Transport):
    """Obtains an allocation, and opens a stream to each of its nodes with srun."""

    def __init__(self, options: Options, job: JobId, *, is_first: bool) -> None:
        """Unless the `job` has a number, it asks for one."""
        self._options = options
        self._warning = flags.warning(options.signal) if options.signal else None
        self._job, self.is_queued = job, threading.Event()
        self._env = environment.for_jobs() if is_first else {}
        self._detached = os.environ.get(IN_OUR_BATCH) == self._job.number
        self._shares: dict[str, str] = {}
        self._salloc: Salloc | None = None
        self._watch: Watch | None = None
        self._notify: Callable[[Event], None] = lambda event: None
        self._lock = threading.Lock()
        self._closed, self._run_id = False, ""

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        self._notify, self._run_id = notify, request.run_id
        require("srun")
        if self._options.requeue and not self._detached:
            notify(Notice("slurm.requeue has no effect here: it needs a run that --detach submits"))
        if self._job.number:
            return self._hosts_held(request)
        shape, given = (
            flags.shape_of(self._options, request),
            flags.chosen(self._options, detached=False),
        )
        nodes = self._allocate(request, shape, str(given["clusters"] or ""))
        if flags.chooses_gpus(given):
            return self._hosts_held(request)  # Slurm has chosen how to spread those.
        if shape.gpus_per_node and given.get("gres", True) is None and not given.get("exclusive"):
            notify(Notice("without --gres or --exclusive, other jobs may be given the same GPUs"))
        if not shape.gpus_per_node and request.gpus_per_node is None:
            self._say_where_gpus_are(request)
        return [self._host(node, shape.gpus_per_node) for node in expand_hosts(nodes)]

    @property
    def is_in_foreground(self) -> bool:
        """The job is one that we have asked for, and that can end before we do."""
        return bool(self._salloc)

    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        options, env = self._options, self._env
        srun = flags.step(
            self._job, host.name, options.srun_args, self._shares.get(host.name, ""), self._run_id
        )
        # The launcher's own Python may be visible in a container, through a mounted home.
        python = options.python or ("python3" if flags.has_container(options) else None)
        shell = RemoteShell(python=python, setup=options.setup, env=env, keeps_path=True)
        with self._still_open():
            held = [self._salloc.held_by_steps] if self._salloc else []
            stream = ProcessStream([*srun, *shell.COMMAND], environment.for_srun(), held)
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

    def give_up(self, host: Host) -> bool:
        """Shrink the job, if it is ours and can be."""
        if not (self._salloc or self._detached):
            problem = "that is your own"
        elif self._detached and host.name == _this_node():
            problem = "the run's supervisor is on it"
        elif not (problem := commands.shrink(self._job, host.name)):
            return False
        raise Refusal(f"{host.name} is empty, but stays in Slurm job {self._job}, since {problem}")

    def release(self, run_id: str) -> None:
        """Its steps end their jobs by themselves, and an allocation of ours ends with them."""
        clusters = flags.chosen(self._options, detached=False)["clusters"]
        where, name = [f"--clusters={clusters}"] if clusters else [], flags.step_name(run_id)
        query = ["--all", "--steps", "--me", "--format=%j", *where]
        deadline = time.monotonic() + _RELEASE_TIMEOUT
        while True:
            answer = commands.run("squeue", "--noheader", *query)
            if not answer or answer.returncode:
                raise Refusal("Slurm does not say whether the run's steps have ended; try again")
            if name not in answer.stdout.split():
                return
            if time.monotonic() > deadline:
                raise Refusal(f"the steps named {name} do not end; see `squeue --steps`")
            time.sleep(1)

    def close(self, *, quietly: bool = False) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        if self._watch:
            # Slurm's SIGTERM may have ended the run, through a job or through us, before any agent.
            if self._job.number and not quietly and (eviction := self._watch.eviction()):
                self._notify(eviction)
            self._watch.close()
        if self._salloc:
            self._salloc.close()

    def _allocate(self, request: Request, shape: Shape, clusters: str) -> str:
        """Wait for an allocation of our own, and return its node list."""

        def on_queued(number: str) -> None:
            self.is_queued.set()
            if "," not in clusters:  # Otherwise, only the grant says which cluster has the job.
                self._start_watch(JobId(number, clusters), request)

        with self._still_open():
            self._salloc = Salloc(
                flags.allocation(self._options, request, shape), request.total_grace
            )
        try:
            self._job, nodes = self._salloc.wait(on_queued, names_cluster=bool(clusters))
        except Refusal as said:
            if self._closed:
                raise
            if self._watch and (eviction := self._watch.eviction()):
                self._notify(eviction)
            raise flags.refusal(self._options, request, shape, said.problems) from None
        self._notify(Notice(f"Slurm job {self._job} has {nodes}"))
        self._start_watch(self._job, request)
        return nodes

    def _say_where_gpus_are(self, request: Request) -> None:
        """A script takes whatever GPUs its nodes have, and so would silently run on none."""
        assert request.shape
        with contextlib.suppress(Refusal):
            if request.shape(1).gpus_per_node and (hint := flags.where_gpus_are()):
                self._notify(Notice(hint))

    def _host(self, node: str, gpus: int | None) -> Host:
        here, job = _this_node(), self._job
        free: Sequence[str] = ()
        if self._salloc:
            free = "sh", "-c", _CANCEL_IF_ALONE, "sh", job.number, *job.flags
        elif self._detached and node != here:
            free = "sh", "-c", _CANCEL_IF_NODE_IS_DOWN, "sh", job.number, here, *job.flags
        return Host(node, slots=gpus, if_abandoned=free, can_leave=True)

    def _hosts_held(self, request: Request) -> Sequence[Host]:
        answers = (commands.granted(self._job) for _ in range(3))
        gpus, flag = next(filter(None, answers), ({}, ""))
        if not gpus:
            raise Refusal(
                f"Slurm lists no nodes for job {self._job}; unset SLURM_JOB_ID if it is over"
            )
        if len(gpus) < (least := request.min_nodes or request.n_nodes or 0):
            raise Refusal(f"cluster.n_nodes is {least}, but job {self._job} has {len(gpus)}")
        self._shares = {node: f"{flag}{count}" for node, count in gpus.items() if count and flag}
        # Where Slurm manages GPUs, a job that was granted none has none.
        managed = any(gpus.values()) or offer.gpus_per_node(offer.kinds({}))
        self._start_watch(self._job, request)
        if managed and self._detached and not any(gpus.values()) and request.gpus_per_node is None:
            self._say_where_gpus_are(request)
        return [self._host(n, gpus[n] if managed else None) for n in list(gpus)[: request.n_nodes]]

    def _start_watch(self, job: JobId, request: Request) -> None:
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0)) if self._detached else None
        with self._still_open():
            self._watch = self._watch or Watch(
                job,
                self._notify,
                grace=request.grace,
                warning=self._warning,
                restarts=restarts,
                requeue=self._options.requeue,
            )
            self._watch.job = job  # Only the grant says which cluster has it.
            self._watch.poll_now()

    @contextlib.contextmanager
    def _still_open(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise Refusal("the run was stopped")
            yield


def _this_node() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def surrounding_job() -> JobId:
    """The allocation that `launch` was started in. Its number is empty if there is none."""
    # On a node, every job has a working cluster. salloc sets one only if it is not the local one.
    is_remote = "SLURM_WORKING_CLUSTER" in os.environ and "SLURMD_NODENAME" not in os.environ
    has_several = is_remote or "SLURM_CLUSTERS" in os.environ
    cluster = os.environ.get("SLURM_CLUSTER_NAME", "") if has_several else ""
    return JobId(os.environ.get("SLURM_JOB_ID", ""), cluster)
