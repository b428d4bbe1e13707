"""The main loop of a run: it feeds events to the supervisor, and has its actions carried out."""

import contextlib
import functools
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.errors import NameResolveError, Refusal
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.request import request_for
from gangrun.policy import actions, commands, known_errors
from gangrun.policy.outcome import Outcome, final_report
from gangrun.protocols import Launcher
from gangrun.record.console import Console
from gangrun.record.debug_log import debug_log, log_step
from gangrun.record.directory import log_path
from gangrun.record.writer import RunWriter
from gangrun.runtime.clock import START, TICK, Clock
from gangrun.runtime.control import Control
from gangrun.runtime.control_socket import ControlSocket
from gangrun.runtime.device_leases import DeviceLeases
from gangrun.runtime.event_router import EventRouter
from gangrun.runtime.executor import Executor
from gangrun.runtime.job_commands import JobCommands
from gangrun.runtime.metrics import Meter
from gangrun.runtime.origin import Origin
from gangrun.runtime.plugin_events import PluginEvents
from gangrun.runtime.preparer import Preparer
from gangrun.runtime.publisher import Publisher
from gangrun.runtime.recorder import Recorder
from gangrun.runtime.replies import Replies
from gangrun.spec.changes import RunFile
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus
from gangrun.stores import layout
from gangrun.threads import WorkQueue

if TYPE_CHECKING:
    from gangrun.policy.supervisor import Supervisor
    from gangrun.runtime.resumption import Resumption

_REFRESH_INTERVAL = 2.0
_DISK_TIMEOUT, _DISK_TIMEOUT_IF_INTERRUPTED = 60.0, 5.0
"""How long a stalled disk is waited for, once the jobs are gone and the nodes given up."""


class _Superseded(Exception):
    """A newer supervisor has the run."""


class Driver:
    """Carries one run from its blueprint to its end. It starts all its threads at the outset."""

    def __init__(
        self,
        blueprint: Blueprint,
        writer: RunWriter,
        console: Console | None,
        launcher: Launcher | None,
        run_file: RunFile | None = None,
        saved: Mapping[str, Any] | None = None,
    ) -> None:
        """With an earlier supervisor's `saved` state, it adopts that one's jobs."""
        self._blueprint, self.writer, self._console = blueprint, writer, console
        now = saved["clock"] + max(time.time() - saved["time"], 0) if saved else START
        self._clock, self._lock, self._saved = Clock(now), threading.Lock(), saved
        self._leaves_jobs = bool(saved)
        """If this supervisor ends now, the jobs are another's to end."""
        self._inbox: queue.SimpleQueue[commands.Input | Exception] = queue.SimpleQueue()
        self._interrupted = self._hurried = self._is_ending = False
        self._began, self._refreshed = START, 0.0
        self._final: RunStatus | None = None
        self.pid = os.getpid()
        self._first_attempt, self._roles = writer.next_attempt, dict[str, Role]()
        self._has_nodes, self._waits_because = False, ""
        self._sample_at = self._began + blueprint.spec.metrics_interval
        writer.warn = self._say
        try:
            self._start_parts(launcher or blueprint.backend.launcher(), run_file)
        except Exception:
            writer.discard()
            raise

    def interrupt(self, interrupt: commands.Interrupt) -> None:
        """Stop the run. This is safe in a signal handler."""
        self._interrupted, self._hurried = True, self._hurried or interrupt.hard
        self._publisher.stop_waiting()
        self._inbox.put(interrupt)

    def warn(self, warning: events.Warned) -> None:
        """Pass a signal on to the trainers. This is safe in a signal handler."""
        self._inbox.put(warning)

    def write_input(self, data: bytes) -> None:
        """Pass input to the attached job, once that has started."""
        self.router.attached_started.wait()
        self._launcher.write(self._blueprint.spec.attach or "", data)

    def status(self) -> RunStatus:
        with self._lock:
            if self._final or not self._has_nodes:
                return self._final or RunStatus(state=RunState.PENDING, report=self._waits_because)
            state = self._state
            hold = None if state.outcome else state.first_hold()
            return RunStatus(
                state=RunState.STOPPING if state.outcome else RunState.RUNNING,
                report=self.writer.secrets.hide(hold.report(state.run_id)) if hold else "",
                jobs=tuple(state.job_statuses()),
                cause=self.recorder.masked(hold.cause) if hold else None,
                failures=tuple(map(self.recorder.masked, state.failures())),
                unreachable=self._supervisor.time_left(),
            )

    def run(self) -> int:
        """Supervise the run, and return its exit code when nothing of it is left."""
        with debug_log(self._blueprint.spec.debug, self.writer, self.recorder.debug):
            outcome = self._outcome()
        if self._leaves_jobs:
            self._close(
                RunStatus(state=outcome.state, exit_code=outcome.exit_code, report=outcome.reason)
            )
        else:
            self._finish(outcome, self._clock() - self._began)
        return outcome.exit_code

    def _outcome(self) -> Outcome:
        self._reader.put(self._read_events)
        self.recorder.queue.put(self._begin_record)
        # Imported only now, while the agents start.
        from gangrun.policy.state import State
        from gangrun.policy.supervisor import Supervisor

        run_id, path, now = self.writer.id, self.writer.path, self._began
        finished = self.writer.manifest.get("finished", [])
        self._state: State = State(
            run_id, path, now, now, self._first_attempt, finished, roles=self._roles
        )
        self._supervisor: Supervisor = Supervisor(self._blueprint, self._state)
        try:
            if self._resumption and self._saved:
                self._adopt(self._resumption, self._saved)
            outcome = self._supervise()
        except _Superseded:
            self._leaves_jobs = True
            outcome = Outcome(RunState.LOST, 1, "a newer supervisor has taken the run over")
        except Refusal as refusal:
            outcome = Outcome(RunState.REFUSED, 2, str(refusal))
        except (Exception, SystemExit):
            import traceback

            reason = f"gangrun or one of its plugins has failed\n{traceback.format_exc()}"
            outcome = Outcome(RunState.FAILED, 1, reason)
        self._release_nodes()
        late = (self._inbox.get() for _ in range(self._inbox.qsize()))
        return self._supervisor.final_outcome(outcome, late)

    def _start_parts(self, launcher: Launcher, run_file: RunFile | None) -> None:
        spec, plugins, run_id = self._blueprint.spec, self._blueprint.plugins, self.writer.id
        self._launcher, say = launcher, self._say
        self.replies = replies = Replies(
            self._inbox.put, lambda command: self._prepare(self._preparer.carry_out, command)
        )
        self._hooks = PluginEvents(plugins.implementations("event"), run_id, spec, say)
        self.recorder = recorder = Recorder(self.writer, launcher, self._hooks, replies)
        self._meter = Meter(launcher, recorder.sample)
        known = known_errors.of_engines(plugins.engines.values())
        self.spec = self._blueprint.portable_spec
        jobs = JobCommands(self.spec, self._roles, self.status, replies, recorder)
        self.router = router = EventRouter(
            self._roles,
            jobs,
            known,
            recorder,
            self._console,
            self._meter,
            replies,
            self._clock,
            say,
        )
        store = plugins.resolver(spec.name_resolve) if spec.name_resolve else router.store
        self._publisher = publisher = Publisher(store, say, on_idle=lambda: self._inbox.put(None))
        hooks = plugins.implementations("restart")
        self._executor = Executor(
            run_id, launcher, router, publisher, recorder, replies, hooks, say, self._carry_out
        )
        leases = DeviceLeases(self._blueprint, launcher, say)
        self._preparer = Preparer(
            self._blueprint,
            self.writer,
            run_file,
            launcher,
            leases,
            replies,
            self._paused,
            self._note,
        )
        self._request = attrs.evolve(
            request_for(self._blueprint, run_id),
            snapshot=self.writer.code_folder if spec.snapshot else None,
            reconnect=spec.cluster.reconnect,
            supervisor=self.writer.number,
        )
        self._resumption = self._resumable(run_file) if spec.cluster.reconnect else None
        self._acquirer, self._reader, self._closer = map(WorkQueue, ("acquire", "events", "close"))
        self._origin = Origin(self.writer, launcher, self._note)
        if not (spec.snapshot or self._saved):
            self._origin.ask_git()
        self._control = ControlSocket(
            Control(self.status, self.interrupt, self._meter, replies).answer
        )
        self._is_recorded = threading.Event()
        if not self._saved:
            self._prepare(self._acquire)

    def _resumable(self, run_file: RunFile | None) -> "Resumption":
        from gangrun.runtime.resumption import Resumption
        from gangrun.runtime.state_saver import StateSaver

        if not hasattr(self._launcher, "resumable"):
            raise Refusal("cluster.reconnect: this backend's jobs end with its launcher; remove it")
        if hasattr(store := self._publisher.store, "keep_for"):
            store.keep_for(self._request.reconnect)
        elif store is not self.router.store:
            self._say("this store's entries will expire while the run has no supervisor")
        agents = self._launcher.resumable(self._request)
        saver = StateSaver(agents, self.writer, self.recorder, self.router.store, self._inbox.put)
        parts = self._blueprint, self._request, run_file, self.writer, self.router, self._preparer
        return Resumption(agents, saver, *parts)

    def _adopt(self, resumption: "Resumption", saved: Mapping[str, Any]) -> None:
        state = resumption.restore(saved)
        self._roles |= state.roles
        state.roles = self._roles
        self._state = self._supervisor.state = state
        resumption.agents.adopt(saved["agents"])
        self._step(commands.Adopted())  # It fills the store before any job can ask.
        resumption.agents.reconnect()
        self._leaves_jobs = False

    def _begin_record(self) -> None:
        """Ask for nodes only once the record says how to reach us."""
        where = {"host": socket.gethostname(), "pid": self.pid, "socket": self._control.name}
        with self._errors_to_inbox():
            self.writer.begin(supervisor=where, first_attempt=self._first_attempt)
            self._is_recorded.set()

    def _acquire(self) -> None:
        self._is_recorded.wait()
        if not self._is_ending:
            store, root = self._publisher.store, layout.run_root(self.writer.id)
            for key in store.subtree(root) if self._first_attempt else ():
                store.delete(key)  # It is an earlier supervisor's, and has yet to expire.
            services = [name for name, role in self._blueprint.first_roles.items() if role.service]
            store.put(*layout.about_entry(self.writer.id, "services", services))
            self._inbox.put(commands.Acquired(self._preparer.acquire(self._request, self._on_wait)))

    def _on_wait(self, reason: str) -> None:
        self._say(reason)
        self._waits_because = reason
        self.recorder.refresh(self.status)

    def _prepare(self, work: Callable[..., None], *args: object) -> None:
        self._acquirer.put(self._errors_to_inbox()(functools.partial(work, *args)))

    @contextlib.contextmanager
    def _paused(self) -> Iterator["Supervisor"]:
        with self._lock:
            yield self._supervisor

    def _note(self, **fields: object) -> None:
        self.recorder.queue.put(lambda: self.writer.note(**fields))

    def _carry_out(self, action: actions.Check | actions.Inspect | actions.Join) -> None:
        cluster, resumption = self._blueprint.spec.cluster, self._resumption
        match action:
            case actions.Check() if hasattr(self._launcher, "check"):
                self._launcher.check(*action, cluster.check_commands, cluster.check_timeout)
            case actions.Check(node):
                self._inbox.put(events.Checked(node))
            case actions.Inspect(role, job) if role in self._roles:
                self._origin.inspect(self._roles[role], job)
            case actions.Join(joined) if resumption:
                resumption.agents.join(joined.name)
                leases = {joined.name: self._state.nodes[joined.name].node.free_devices}
                self._prepare(resumption.take_over, self._state, leases)

    def _read_events(self) -> None:
        with self._errors_to_inbox():
            for event in filter(None, map(self.router.route, self._launcher.events())):
                if self._resumption and isinstance(event, events.SavePoint):
                    self._resumption.saver.note_logs()
                self._inbox.put(event)

    @contextlib.contextmanager
    def _errors_to_inbox(self) -> Iterator[None]:
        """An error on another thread ends the run, as one on this thread does."""
        try:
            yield
        except NameResolveError as error:
            self._inbox.put(Refusal(f"name_resolve: {error}"))
        except SystemExit as error:
            self._inbox.put(Refusal(f"the backend gave up: {error}"))
        except Exception as error:
            self._inbox.put(error)

    def _supervise(self) -> Outcome:
        early: list[commands.Input] = []
        while not (self._state.nodes or self._state.outcome):
            event = self._next_event()
            if isinstance(event, commands.Acquired | commands.Interrupt | events.Evicted | None):
                self._step(event)
            else:
                early.append(event)
        self.recorder.refresh(self.status)
        while not self._supervisor.finished or self._executor.held:
            event = early.pop(0) if early and self._state.nodes else self._next_event()
            if activity := self.router.take_activity():  # What a job printed comes before its exit.
                self._step(activity)
            self._step(event)
            if resumption := self._resumption:
                if isinstance(event, events.SavePoint):  # Held actions would be in no save.
                    resumption.save(event, None if self._executor.held else self._state)
                if not self._executor.held:
                    resumption.saver.poll()
        assert self._state.outcome
        return self._state.outcome

    def _next_event(self) -> commands.Input:
        now = self._clock()
        if now - (self._refreshed or self._began) > _REFRESH_INTERVAL:
            if not self._refreshed:  # Not at the start, which importing psutil would slow.
                self.recorder.queue.put(self.writer.note_process)
            self._refreshed = now
            self.recorder.refresh(self.status)
            if self._has_nodes and self._preparer.leases.holds_any and not self._acquirer.backlog:
                self._prepare(self._preparer.trim_leases)
        interval = self._blueprint.spec.metrics_interval
        if interval and now >= self._sample_at:
            self._sample_at = now + interval
            self._meter.sample(self.status())
        wait = min((self._supervisor.deadline or now + TICK) - now, TICK, interval or TICK)
        try:
            event = self._inbox.get(timeout=max(wait, 0))
        except queue.Empty:
            return None
        if isinstance(event, Exception):
            raise event
        if isinstance(event, events.Superseded):
            raise _Superseded
        return event

    def _step(self, event: commands.Input) -> None:
        if isinstance(event, commands.Add):
            self.writer.secrets.learn(to_document(event.spec))
        with self._lock:
            todo = self._supervisor.handle(event, self._clock())
            self._has_nodes = bool(self._state.nodes)
        log_step(self.writer, event, todo)
        self._executor.perform(todo)

    def _release_nodes(self) -> None:
        """Close the launcher, and read its last events. A second Ctrl-C does not wait for that."""

        def close() -> None:
            try:
                if self._leaves_jobs and self._resumption:
                    self._resumption.agents.let_go()
                else:
                    self._launcher.close()
            except Exception as error:
                self._say(f"the backend could not clean up: {error!r}")

        self._is_ending = True
        self._is_recorded.set()
        self._preparer.leases.close()
        self._origin.close(lambda: self._interrupted)
        self._closer.put(close)
        for worker in (self._closer, *[self._reader] * (not self._leaves_jobs)):
            worker.wait(float("inf"), lambda waited: self._hurried and waited > TICK)
            worker.close()
        self._acquirer.close()
        self._publisher.close(keep_entries=self._leaves_jobs)

    def _finish(self, outcome: Outcome, seconds: float) -> None:
        """Write the outcome to the record and the console, and wake all who wait for it."""
        state, writer, status = self._state, self.writer, self.status()
        uptime = state.uptime if self._blueprint.trainers else None
        report = final_report(
            outcome,
            status.jobs,
            seconds,
            state.restart_count,
            uptime,
            self._meter.idle_share,
            state.failures(),
        )
        cause = self.recorder.masked(outcome.cause) if outcome.cause else None
        if cause and cause.job:
            report += f"\n  log: {log_path(writer.path, cause.job)}"
        report, code = writer.secrets.hide(report), outcome.exit_code
        final = attrs.evolve(
            status, state=outcome.state, exit_code=code, report=report, cause=cause
        )
        is_kept = "detached" in writer.manifest or writer.number or self._blueprint.spec.debug
        if outcome.state is RunState.REFUSED and not is_kept:
            self.recorder.queue.put(writer.discard)
        else:
            ending = {"state": final.state.name, "exit_code": code, "report": report}
            self.recorder.event("end", ending | {"failure": cause and attrs.asdict(cause)})
            self.recorder.queue.put(lambda: writer.finish(final))
        self._close(final)

    def _close(self, final: RunStatus) -> None:
        writer, report = self.writer, final.report
        stall = _DISK_TIMEOUT_IF_INTERRUPTED if self._interrupted else _DISK_TIMEOUT
        if not self.recorder.flush(stall, lambda waited: self._hurried and waited > TICK):
            self._say(f"a disk has stalled, so the logs and the record in {writer.path} may be cut")
        self._final = final
        self.recorder.close()
        self._hooks.close()
        if self._console:
            self._console.close(report, lambda: self._hurried)
        self.replies.close()
        self._control.close()

    def _say(self, text: str) -> None:
        if self._console:
            self._console.say(self.writer.secrets.hide(text))
