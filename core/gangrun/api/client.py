"""`SchedulerClient`: jobs one by one, for callers that have a policy of their own."""

import contextlib
import functools
import os
import re
import signal as signals
import threading
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import attrs

from gangrun import events
from gangrun.errors import Refusal
from gangrun.jobs import Job, JobException, JobInfo, JobState
from gangrun.plan import capacity, environment
from gangrun.plan.pool import Fit, Piece, Pool
from gangrun.plan.request import request_for
from gangrun.plan.validation import validate
from gangrun.protocols import Launcher, checked
from gangrun.record import directory
from gangrun.record.files import Files
from gangrun.registry import installed
from gangrun.runtime.device_leases import DeviceLeases
from gangrun.spec import values
from gangrun.threads import start_thread
from gangrun.wording import counted, listed

Signal = str | int | None
_Command = str | Sequence[str]
_Variables = Mapping[str, object]
_States = Collection[JobState]
_KILL_TIMEOUT = 60.0


@attrs.define
class _ClientJob:
    """What the client knows about a job that it has submitted."""

    array: str
    node: str
    devices: Sequence[str]
    ended: bool = False
    stopped: bool = False
    dismissed: bool = False
    """The caller has stopped it, if only after its end, and so has no more use for its state."""


class SchedulerClient:
    """Starts and stops single jobs on a backend's nodes, which it holds until it is closed.

    Any thread may use it. `options` are the keys of the backend's section. Mistakes and a lack of
    nodes raise `Refusal`.
    """

    def __init__(
        self,
        backend: str | Launcher = "local",
        *,
        name: str = "run",
        n_nodes: int | None = None,
        gpus_per_node: int | None = None,
        grace: float = 10.0,
        log_dir: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        size = {"n_nodes": n_nodes, "n_gpus_per_node": gpus_per_node}
        keys = {"name": name, "cluster": {key: n for key, n in size.items() if n is not None}}
        if isinstance(backend, str):
            keys |= {"backend": backend, "backend_options": {backend: options}}
        elif options:
            raise Refusal(f"a launcher has no options; remove {listed(list(options))}")
        blueprint, run_id = validate(keys, installed()), directory.new_run_id(name)
        self._spec = blueprint.spec
        self._grace = grace = values.seconds(grace)
        self._folder = os.path.abspath(log_dir or directory.path_for(run_id, blueprint.spec))
        self._files = Files(lambda path, error: warnings.warn(f"{path}: {error}", stacklevel=1))
        self._jobs: dict[str, _ClientJob] = {}
        self._counts: Counter[str] = Counter()
        self._lost: set[str] = set()
        self._changed = threading.Condition()
        self._closed = False
        self._launcher = (
            blueprint.launcher()
            if isinstance(backend, str)
            else checked(backend, Launcher, "`backend`")
        )
        request = attrs.evolve(request_for(blueprint, run_id), grace=grace, total_grace=grace)
        with contextlib.ExitStack() as undo:
            undo.callback(self._launcher.close)
            found = self._launcher.acquire(request)
            self._leases = DeviceLeases(blueprint, self._launcher, warnings.warn)
            self._leases.acquire(found, warnings.warn)
            self._pool = Pool(capacity.usable(blueprint, found)[0], limit_resources=False)
            os.makedirs(self._folder, 0o700, exist_ok=True)
            undo.pop_all()
        self._reader = start_thread("events", self._listen)

    def submit(
        self, job_name: str, cmd: _Command, gpu: int = 0, env_vars: _Variables | None = None
    ) -> None:
        """Start one job: a shell command, or a list of words."""
        self.submit_array(job_name, [cmd], 1, gpu, env_vars)

    def submit_array(
        self,
        job_name: str,
        cmd: str | Sequence[_Command],
        count: int = 1,
        gpu: int = 0,
        env_vars: _Variables | None = None,
    ) -> None:
        """Start `count` jobs with `gpu` devices each, or none. A list has a command for each."""
        typed = isinstance(job_name, str) and isinstance(count, int) and isinstance(gpu, int)
        if not (typed and job_name and count >= 1 and gpu >= 0):
            raise Refusal("give a job_name, a count of 1 or more, and a gpu of 0 or more")
        commands = [cmd] * count if isinstance(cmd, str) else cmd
        if len(commands) != count:
            raise Refusal(f"there are {counted(len(commands), 'command')} for a count of {count}")
        try:
            argvs = [_argv(command) for command in commands]
            env = {values.text(k): values.text(v) for k, v in (env_vars or {}).items()}
        except ValueError as error:
            raise Refusal(f"{job_name}: {error}") from None
        with self._changed:
            try:
                for argv, node in zip(argvs, self._nodes_for(job_name, count, gpu), strict=True):
                    self._start(job_name, argv, env, node, gpu)
            finally:
                self._trim_leases()

    def find(self, job_name: str) -> JobInfo:
        """Look a job up by its whole name, as in `trainer/0`, or by that of an array of one."""
        not_found = JobInfo(job_name, JobState.NOT_FOUND)
        with self._changed:
            names = self._named(job_name)
            return self._info(names[0]) if len(names) == 1 else not_found

    def find_all(self, job_name_regex: str = ".*") -> list[JobInfo]:
        with self._changed:
            return [self._info(name) for name in self._jobs if re.fullmatch(job_name_regex, name)]

    def stop(self, job_name: str, signal: Signal = None) -> None:
        """End a job or an array, with SIGTERM or `signal` and then the grace, and wait for that."""
        with self._changed:
            if not (names := self._named(job_name)):
                raise Refusal(f"there is no job '{job_name}'; see find_all()")
            self._stop(names, signal)

    def stop_all(self, signal: Signal = None) -> None:
        with self._changed:
            self._stop(list(self._jobs), signal)

    def wait(
        self,
        timeout: float | None = None,
        check_status: _States = (JobState.CANCELLED, JobState.FAILED, JobState.NOT_FOUND),
        remove_status: _States = (JobState.COMPLETED,),
        update: bool = False,
    ) -> None:
        """Wait until every job has ended or reached `remove_status`; `update` then forgets those.

        A job in `check_status` raises `JobException`, where a lost job counts as failed. Jobs that
        were stopped before this call are passed over.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._changed:
            left = [name for name, job in self._jobs.items() if not job.dismissed]
            rules = check_status, remove_status, update
            while left := [name for name in left if self._awaited(name, *rules)]:
                if not self._changed.wait(deadline and max(deadline - time.monotonic(), 0)):
                    raise TimeoutError(f"{listed(left)} ran on after {timeout:g} s")

    def log_path_of(self, job_name: str) -> str:
        """The path of a job's log. The jobs of an array share one file, line by line."""
        array = job.array if (job := self._jobs.get(job_name)) else job_name
        return os.path.join(self._folder, f"{quote(array, safe=':@+,= ')}.log")

    def close(self) -> None:
        """Stop all jobs, and give the nodes up."""
        with contextlib.closing(self._files), contextlib.ExitStack() as finish:
            finish.callback(self._reader.join)
            finish.callback(self._launcher.close)
            self._closed = True
            self.stop_all()

    def __enter__(self) -> "SchedulerClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _nodes_for(self, array: str, count: int, gpu: int) -> list[str]:
        nodes = [node for node in self._pool.nodes if node not in self._lost]
        if self._closed or not nodes:
            raise Refusal("this client holds no node any more; make another")
        pool, piece = self._pool, Piece(gpu)
        place = functools.partial(pool.pack, fit=Fit.SNUG) if gpu else pool.spread
        forbidden, contested = self._leases.take_free() if gpu else ({}, {})
        busy = self._busy_devices() if gpu else {}
        for avoided in (contested, forbidden):
            for name in nodes if gpu else ():
                unfree = {*busy[name], *avoided.get(name, ())}
                pool.free[name] = [d for d in pool.nodes[name].free_devices if d not in unfree]
            if chosen := place(piece, count, nodes):
                return chosen
        free = listed([f"{len(pool.free[node])} on {node}" for node in nodes])
        others = f", and {self._leases.holders()}" if forbidden else ""
        raise Refusal(
            f"{array} needs {count} x {gpu} = {counted(count * gpu, 'device')}, but free are"
            f" {free}{others}; stop other jobs first, or declare devices with gpus_per_node"
        )

    def _busy_devices(self) -> dict[str, set[str]]:
        busy: dict[str, set[str]] = defaultdict(set)
        for job in (job for job in self._jobs.values() if not job.ended):
            busy[job.node].update(job.devices)
        return busy

    def _trim_leases(self) -> None:
        if self._leases.holds_any:
            self._leases.keep_only(self._busy_devices())

    def _start(
        self, array: str, argv: tuple[str, ...], env: Mapping[str, str], where: str, gpu: int
    ) -> None:
        name, node = f"{array}/{self._counts[array]}", self._pool.nodes[where]
        self._counts[array] += 1
        tracked = self._jobs[name] = _ClientJob(array, where, self._pool.take(where, gpu))
        self._pool.charge(where, None, None)
        ours = environment.leaked(node) | environment.visibility(self._spec, node, tracked.devices)
        ours |= {variable: str(value) for variable, value in self._spec.env.items()}
        self._files.append(self.log_path_of(name), b"")
        job = Job(name=name, node=where, argv=argv, env={**ours, **env}, grace=self._grace)
        self._launcher.submit(job)

    def _named(self, name: str) -> list[str]:
        if name in self._jobs:
            return [name]
        return [whole for whole, job in self._jobs.items() if job.array == name]

    def _info(self, name: str) -> JobInfo:
        """A job is running until its log is whole and its devices are free."""
        info, job = self._launcher.find(name), self._jobs[name]
        if not job.ended and not info.state.active:
            return attrs.evolve(info, state=JobState.RUNNING, exit_code=None)
        return attrs.evolve(info, state=JobState.CANCELLED) if job.ended and job.stopped else info

    def _awaited(self, name: str, check: _States, remove: _States, update: bool) -> bool:
        if name not in self._jobs:
            return False
        info = self._info(name)
        if info.state in check or (info.state is JobState.LOST and JobState.FAILED in check):
            raise JobException(self._spec.name, self._jobs[name].array, info.host, info.state)
        if info.state in remove and update and self._jobs[name].ended:
            del self._jobs[name]
        return info.state.active and info.state not in remove

    def _stop(self, names: Sequence[str], signal: Signal) -> None:
        signum = _number(signal)
        for name in names:
            self._jobs[name].dismissed = True
        jobs = {name: job for name in names if not (job := self._jobs[name]).ended}

        def all_gone() -> bool:
            return all(job.ended for job in jobs.values())

        for name, job in jobs.items():
            job.stopped = True
            if signum != signals.SIGTERM:
                self._launcher.signal(name, signum)
        if signum not in (signals.SIGTERM, signals.SIGKILL):
            self._changed.wait_for(all_gone, self._grace)
        for name in jobs:
            self._launcher.stop(name, self._grace if signum == signals.SIGTERM else 0)
        if not self._changed.wait_for(all_gone, self._grace + _KILL_TIMEOUT):
            raise TimeoutError(f"{listed(list(jobs))} outlasted SIGKILL; a node may need a reboot")

    def _listen(self) -> None:
        for event in self._launcher.events():
            if isinstance(event, events.Output):
                self._files.append_lines(self.log_path_of(event.job), event.job, event.data)
                continue
            with self._changed:
                if isinstance(event, events.NodeLeaving):  # Its jobs still run, and report.
                    self._lost.add(event.node)
                elif isinstance(event, events.NodeLost):
                    self._lost.add(event.node)
                    for name in [n for n, job in self._jobs.items() if job.node == event.node]:
                        self._end(name)
                elif isinstance(event, events.Ended):
                    self._end(event.job)
                self._changed.notify_all()

    def _end(self, name: str) -> None:
        if (job := self._jobs.get(name)) and not job.ended:
            self._files.append_lines(self.log_path_of(name), name, None)
            self._pool.jobs[job.node] -= 1
            job.ended = True
            if job.devices:
                self._trim_leases()


def _argv(command: _Command) -> tuple[str, ...]:
    words = ["bash", "-c", command] if isinstance(command, str) else command
    if not words:
        raise ValueError("the command is empty")
    return tuple(map(values.text, words))


def _number(signal: Signal) -> int:
    try:
        if isinstance(signal, str):
            return signals.Signals[f"SIG{signal.upper().removeprefix('SIG')}"]
        return signals.Signals(signal or signals.SIGTERM)
    except (KeyError, ValueError):
        raise Refusal(f"{signal!r} is no signal; give one such as 'SIGINT' or 2") from None
