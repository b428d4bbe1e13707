"""The agent's main program: it carries out the launcher's commands on one node."""

from __future__ import annotations

import functools
import os
import resource
import signal
import sys
import time
from collections.abc import Callable

from . import node, procs, wire
from .devices.hardware import Hardware
from .link.job_socket import JobSocket
from .link.uplink import Uplink
from .loop import Loop
from .probes import ports
from .process import keeper, sweep
from .process.command import Command
from .process.job import Job
from .process.keeper_pool import KeeperPool
from .site_folder import SiteFolder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .inspection import Inspection
    from .warm.standbys import Standbys

_NEWS_PERIOD = 0.5
_SCRAPE_TIME = 0.06
"""A server that is slower shows its previous figures."""
_SLACK = 1.5
"""The keepers wait so much longer than we do, since we stop the jobs in the right order."""


def main(hold: int | None = None) -> None:
    """With `hold`, it outlives its stream. The transport's process ends when that is closed."""
    procs.close_all_but({0, 1, 2, hold or 0})
    procs.survive_signals()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if sys.argv[-1] == wire.ATTACH:
        from .link import handover

        return handover.attach()
    procs.become_subreaper("gangrun-agent")
    procs.raise_limit(resource.RLIMIT_NOFILE)
    procs.raise_limit(resource.RLIMIT_MEMLOCK)  # NCCL needs that for InfiniBand.
    Agent(hold).run()
    os._exit(0)  # Nothing is left to flush, and the launcher is waiting.


class Agent:
    """Starts jobs on command, and ends them all when the launcher is gone."""

    def __init__(self, hold: int | None) -> None:
        self._loop = Loop()
        self._uplink = Uplink(self._loop, self._on_message, self._stop_all_jobs, hold)
        self._job_socket = JobSocket(self._loop, self._uplink)
        self._ports = ports.Ports()
        self._env = node.inherited_environment()
        self._is_astray = bool(self._env.pop(wire.ASTRAY, ""))
        self._job_env: dict[str, str | None] = {}
        self._scratch = ""
        self._jobs: dict[str, Job] = {}
        self._keepers = KeeperPool(self._loop)
        self._standbys: Standbys | None = None
        self._deferred: dict[str, list[wire.Message]] = {}
        """The commands for each job whose standby has yet to answer."""
        self._if_abandoned: list[str] = []
        self._abandoned_at = self._keepers_deadline = 0.0
        self._hardware: Hardware | None = None
        self._stopping: set[str] = set()
        self._inspection: Inspection | None = None
        # These reach the jobs too. We stay, to relay what they then say.
        for signum in (signal.SIGTERM, signal.SIGTSTP, signal.SIGCONT):
            self._loop.on_signal(signum, functools.partial(self._uplink.report_signal, signum.name))

    def run(self) -> None:
        try:
            self._loop.run_until(lambda: self._uplink.closed and not (self._jobs or self._standbys))
            self._uplink.flush()
        finally:
            if self._scratch:
                node.remove(self._scratch)
            if self._hardware:
                self._hardware.close()
        if self._if_abandoned:
            os.execvp(self._if_abandoned[0], self._if_abandoned)

    def _on_message(self, message: wire.Message) -> None:
        try:
            getattr(self, f"_on_{message['op']}", self._on_job_command)(message)
        except OSError as error:
            self._quit(str(error))

    def _on_hello(self, message: wire.Message) -> None:
        if message["folder"]:
            node.enter_snapshot(message["folder"], self._env)
            self._is_astray = False
        if message["copy_of"]:
            node.import_from_copy(message["copy_of"], message["import_path"], self._env)
        cache, self._scratch = node.make_folders(self._env)
        self._site = SiteFolder(self._scratch, message["watchers"])
        self._loop.later(_NEWS_PERIOD, self._take_news)
        own = {"cache": cache, "scratch": self._scratch, "socket": self._job_socket.name}
        facts = node.describe(self._env) | node.look_for(message, self._env, self._is_astray)
        self._uplink.begin(message, self._scratch)  # It takes the mark before others can see that.
        self._hardware = Hardware(self._loop, self._keepers, self._env, message)
        self._hardware.describe(self._sender("hello", version=wire.VERSION, **own, **facts))
        self._if_abandoned = message["if_abandoned"]
        if message["patience"]:
            self._renew_keepers(message["period"])

    def _renew_keepers(self, period: float) -> None:
        """Tell the keepers when to end their jobs, in case we are frozen by then."""
        now = self._loop.now()
        deadline = (now + 2 * period if self._uplink.closed else self._uplink.deadline) + _SLACK
        if deadline - self._keepers_deadline > (self._keepers_deadline - now) / 10:
            self._keepers_deadline = deadline
            for job in self._jobs.values():
                job.renew(deadline - now)
            if self._standbys is not None:
                self._standbys.renew(deadline - now)
        self._loop.later(period, lambda: self._renew_keepers(period))

    def _sender(self, op: str, **fields: object) -> Callable[..., None]:
        return functools.partial(self._uplink.send, op, **fields)

    def _on_lease(self, message: wire.Message) -> None:
        assert self._hardware
        self._hardware.lease(message, self._sender("answer", id=message["id"]))

    def _on_check(self, message: wire.Message) -> None:
        assert self._hardware
        self._hardware.check(message, self._sender("checked"))

    def _on_find(self, message: wire.Message) -> None:
        found = node.look_for(message, self._env, self._is_astray)
        self._uplink.send("answer", id=message["id"], **found)

    def _on_read_logs(self, message: wire.Message) -> None:
        self._uplink.send("answer", id=message["id"], logs=node.read_logs(message["pattern"]))

    def _on_capture(self, message: wire.Message) -> None:
        def on_end(problem: str, lines: list[str]) -> None:
            self._uplink.send("answer", id=message["id"], lines=[] if problem else lines)

        env = {k: v for k, v in {**self._env, **message["env"]}.items() if v is not None}
        try:
            given = message["argv"], env, message["timeout"], on_end
            Command(self._loop, self._keepers, *given, self._container(message, message["env"]))
        except OSError as error:  # That is no reason to end the jobs.
            on_end(str(error), [])

    def _on_sweep(self, message: wire.Message) -> None:
        """This takes the place of `hello`, for an agent that only cleans up after another."""
        from .link import handover

        sweep.thaw(message["mark"])
        if not handover.tell_to_end(message["mark"], message["supervisor"]):
            self._quit("a newer supervisor has the run")
            return
        found = sweep.end(message["mark"], message["grace"], message["time_to_stop"])
        self._uplink.send("hello", version=wire.VERSION, **found)

    def _on_goodbye(self, message: wire.Message) -> None:
        self._if_abandoned = []
        self._uplink.close()

    def _on_reserve(self, message: wire.Message) -> None:
        reserved = self._ports.reserve(message["job"], message["blocks"])
        self._uplink.send("reserved", job=message["job"], ports=reserved)

    def _on_submit(self, message: wire.Message) -> None:
        wire.apply(self._job_env, message["env"])
        name, (spec, link) = message["job"], self._spec(message, self._job_env)
        taken = next((port for port in self._ports.of(name) if not ports.is_free(port)), None)
        if taken is not None:
            self._never_started(name, "its port is taken", ("port_taken", {"port": taken}))
            return

        def on_answer(why: str, *descriptors: int) -> None:
            commands = self._deferred.pop(name)
            if why:
                self._uplink.send("warm", job=name, is_warm=False, why=f"it starts cold: {why}")
            if descriptors or not self._uplink.closed:
                self._start(message, spec, *descriptors)
            for command in commands:
                self._on_job_command(command)
            if self._uplink.closed:
                self._stop_next_jobs()

        if self._standbys is not None and self._standbys.become(name, spec, link, on_answer):
            self._deferred[name] = []
        else:
            self._start(message, spec)

    def _spec(self, message: wire.Message, own: wire.Message) -> tuple[keeper.JobSpec, str]:
        """What a keeper needs for a job, and the job's entry in PYTHONPATH if it has one."""
        env = {k: v for k, v in {**self._env, **own}.items() if v is not None}
        node.make_named_folders(self._scratch, own.values())
        is_warm = bool(message["warm"])
        link = self._site.add_to(env, message["job"], is_warm=is_warm) if message["inspect"] else ""
        if link and is_warm:
            env[wire.WARM] = "record"
        container = self._container(message, own)
        fields = message | {"env": env, "scratch": self._scratch, "container": container}
        return keeper.JobSpec(*(fields[name] for name in keeper.JobSpec._fields)), link

    def _container(self, message: wire.Message, own: wire.Message) -> wire.Message | None:
        """It is named after its folder."""
        folder = f"{self._scratch}/gangrun-{os.urandom(8).hex()}"
        ours = {"folder": folder, "changed": [*own], "is_shown": "job" in message}
        return (given := message.get("container")) and given | ours

    def _start(self, message: wire.Message, spec: keeper.JobSpec, *of_standby: int) -> None:
        name = message["job"]
        if of_standby:
            channel, output = of_standby
        else:
            try:
                channel, output, fds = keeper.open_descriptors(spec)
            except OSError as error:
                self._never_started(name, f"it could not be started: {error.strerror}")
                return
            self._keepers.fork(spec, fds)
        job = Job(
            self._loop, self._uplink, message, channel, output, self._ports.of(name), self._forget
        )
        self._jobs[name] = job
        if self._keepers_deadline:
            job.renew(self._keepers_deadline - self._loop.now())

    def _on_stand_by(self, message: wire.Message) -> None:
        from .warm.standbys import Standbys

        if self._standbys is None:
            self._standbys = Standbys(self._loop, self._keepers, self._sender("warm"))
        self._standbys.order(message, self._spec(message, message["env"])[0])

    def _on_stand_down(self, message: wire.Message) -> None:
        if self._standbys is not None:
            self._standbys.drop(message["job"])

    def _on_inspect(self, message: wire.Message) -> None:
        from .inspection import Inspection

        def done(**fields: object) -> None:
            if self._jobs.get(message["job"]) is job:
                clock = self._loop.now() - time.time()
                self._uplink.send("inspected", job=message["job"], clock=clock, **fields)

        if job := self._jobs.get(message["job"]):
            self._inspection = self._inspection or Inspection(self._loop, self._site)
            self._inspection.ask(job.root, job.news, done)

    def _take_news(self) -> None:
        for name, process, kind, note in self._site.take_notes("news", "imports", "cold", "step"):
            if kind == "cold":
                self._uplink.send("warm", job=name, is_warm=False, why=note["why"])
                if self._standbys is not None and "import" in note:
                    self._standbys.avoid(name, note["import"])
            elif (job := self._jobs.get(name)) and kind == "imports":
                job.imports.add(note)
            elif job and kind == "step":
                self._uplink.send("stepped", job=name, seconds=note["seconds"])
            elif job:
                job.news[process] = note
                if note.get("wait") or "waited" in note:
                    self._uplink.send("waiting", job=name, process=note)
        for job in self._jobs.values():
            if not job.is_starting and (imports := job.imports.take_news()):
                self._uplink.send("imported", job=job.name, imports=imports)
        self._loop.later(_NEWS_PERIOD, self._take_news)

    def _on_measure(self, message: wire.Message) -> None:
        assert self._hardware
        hardware, jobs = self._hardware, {name: job.usage() for name, job in self._jobs.items()}
        servers = {name: job.load for name, job in self._jobs.items() if job.load}

        def send() -> None:
            load = {name: own.figures for name, own in servers.items() if own.figures}
            hardware.measure(self._sender("usage", jobs=jobs, load=load))

        for own in servers.values():
            own.scrape()
        self._loop.later(_SCRAPE_TIME, send) if servers else send()

    def _on_job_command(self, message: wire.Message) -> None:
        if job := self._jobs.get(message["job"]):
            job.on_command(message)
        elif message["job"] in self._deferred:
            self._deferred[message["job"]].append(message)
            if message["op"] == "stop" and self._standbys is not None:
                self._standbys.drop(message["job"])

    def _on_view(self, message: wire.Message) -> None:
        if message["is_whole"]:
            self._job_socket.view.clear()
        wire.apply(self._job_socket.view, message["changes"])

    def _on_reply(self, message: wire.Message) -> None:
        self._job_socket.reply(message["caller"], message["answer"])

    def _never_started(self, job: str, hint: str, *first: tuple[str, dict[str, object]]) -> None:
        for op, fields in (*first, ("exited", {"code": 126, "hint": hint}), ("ended", {})):
            self._uplink.send(op, job=job, **fields)

    def _forget(self, job: str) -> None:
        del self._jobs[job]
        self._stopping.discard(job)
        if self._uplink.closed:
            self._stop_next_jobs()

    def _quit(self, reason: str) -> None:
        self._uplink.send("quit", reason=reason)
        self._uplink.close()

    def _stop_all_jobs(self) -> None:
        self._job_socket.close()
        if self._standbys is not None:
            self._standbys.drop()
        self._abandoned_at = self._loop.now()
        self._stop_next_jobs()

    def _stop_next_jobs(self) -> None:
        """Stop the jobs whose turn it is, as the supervisor would have."""
        if self._stopping or not self._jobs:
            return
        order = min(job.stop_order for job in self._jobs.values())
        for job in (job for job in self._jobs.values() if job.stop_order == order):
            self._stopping.add(job.name)
            wait = self._abandoned_at + job.stop_delay - self._loop.now()
            self._loop.later(wait, functools.partial(job.stop, job.grace))
