"""The main loop of a run: it feeds events to the supervisor, and has its actions carried out."""

import contextlib
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gangrun import events
from gangrun.errors import Refusal
from gangrun.plan.blueprint import Blueprint
from gangrun.policy import commands
from gangrun.policy.outcome import Outcome
from gangrun.protocols import Launcher
from gangrun.record.console import Console
from gangrun.record.debug_log import debug_log, log_step
from gangrun.record.writer import RunWriter
from gangrun.runtime import reports
from gangrun.runtime.clock import START, TICK, Clock
from gangrun.runtime.commands.control import Control
from gangrun.runtime.commands.control_socket import ControlSocket
from gangrun.runtime.runtime import Runtime
from gangrun.spec.changes import RunFile
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus

if TYPE_CHECKING:
    from gangrun.policy.supervisor import Supervisor
    from gangrun.runtime.adoption.resumption import Resumption

_REFRESH_INTERVAL, _LONGEST_SILENCE = 2.0, 15.0
_HEAD_START = 0.008
_PER_JOB = 0.001
"""A large run's record is refreshed less often, so that this takes a small share of the time."""
_SUPERSEDED = "a newer supervisor has taken the run over"
_DISK_TIMEOUT, _DISK_TIMEOUT_IF_INTERRUPTED = 60.0, 5.0
"""How long a stalled disk is waited for, once the jobs are gone and the nodes given up."""


class _Superseded(Exception):
    """A newer supervisor has the run."""


class Driver:
    """Carries one run from its blueprint to its end."""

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
        self._interrupted = self._hurried = self._is_ending = self._gives_up_files = False
        self._signal: commands.Interrupt | None = None
        self._began, self._refreshed, self._told_at = START, 0.0, now
        self._final: RunStatus | None = None
        self.pid = os.getpid()
        self._first_attempt, self.spec = writer.next_attempt, blueprint.portable_spec
        self._has_nodes, self._waits_because = False, ""
        self._sample_at = self._began + blueprint.spec.metrics_interval
        self._is_recorded, self._has_supervisor = threading.Event(), threading.Event()
        try:
            launcher = launcher or blueprint.launcher()
            self.runtime = runtime = Runtime(
                blueprint,
                writer,
                console,
                launcher,
                run_file,
                self._clock,
                self.status,
                self._paused,
            )
            control = Control(self.status, self.interrupt, runtime.meter, runtime.dispatcher)
            self._control = ControlSocket(control.answer)
        except Exception:
            writer.discard()
            raise
        writer.warn = runtime.say
        for note in writer.notes:
            runtime.say(note)
        if not (saved or blueprint.spec.snapshot):
            runtime.versions.ask_git()
        if not saved:
            runtime.prepare(self._acquire)

    def interrupt(self, interrupt: commands.Interrupt) -> None:
        """Stop the run. This is safe in a signal handler."""
        self._interrupted, self._hurried = True, self._hurried or interrupt.hard
        self._gives_up_files |= interrupt.hard and self._is_ending
        self._signal = self._signal or (interrupt if interrupt.signum else None)
        self.runtime.publisher.stop_waiting()
        self.runtime.inbox.put(interrupt)

    def warn(self, warning: events.Warned) -> None:
        """Pass a signal on to the trainers. This is safe in a signal handler."""
        self.runtime.inbox.put(warning)

    def write_input(self, data: bytes) -> None:
        """Pass input to the attached job, once that has started."""
        self.runtime.router.attached_started.wait()
        self.runtime.launcher.write(self._blueprint.spec.attach or "", data)

    def status(self) -> RunStatus:
        return self.runtime.recorder.ledger.added_to(self._bare_status())

    def _bare_status(self) -> RunStatus:
        """It lacks the goodput, which takes a while to work out after a long history."""
        with self._lock:
            if self._final or not self._has_nodes:
                return self._final or RunStatus(state=RunState.PENDING, report=self._waits_because)
            return reports.live_status(self._supervisor, self.runtime)

    def run(self) -> int:
        """Supervise the run, and return its exit code when nothing of it is left."""
        with debug_log(self._blueprint.spec.debug, self.writer, self.runtime.recorder.debug):
            outcome = self._outcome()
        if self._leaves_jobs:
            self._close(
                RunStatus(state=outcome.state, exit_code=outcome.exit_code, report=outcome.reason)
            )
        else:
            self._finish(outcome, self._clock() - self._began)
        return outcome.exit_code

    def _outcome(self) -> Outcome:
        self.runtime.recorder.queue.put(self._begin_record)
        # Imported while the agents start. To be launched, those need the GIL for a moment.
        time.sleep(_HEAD_START)
        from gangrun.policy.state import State
        from gangrun.policy.supervisor import Supervisor

        run_id, path, now = self.writer.id, self.writer.path, self._began
        finished = self.writer.manifest.get("finished", [])
        self._state: State = State(
            run_id, path, now, now, self._first_attempt, finished, roles=self.runtime.roles
        )
        self._state.ran_on = dict(self.writer.manifest.get("ran_on", {}))
        self._supervisor: Supervisor = Supervisor(self._blueprint, self._state)
        self._has_supervisor.set()
        try:
            if self.runtime.resumption and self._saved:
                self._adopt(self.runtime.resumption, self._saved)
            else:
                self.runtime.recorder.ledger.recall(self.writer.path)
            outcome = self._supervise()
        except _Superseded:
            self._leaves_jobs = True
            outcome = Outcome(RunState.LOST, 1, _SUPERSEDED)
        except Refusal as refusal:
            has_run = self.runtime.executor.has_submitted or (self._saved and not self._leaves_jobs)
            state, code = (RunState.FAILED, 1) if has_run else (RunState.REFUSED, 2)
            outcome = Outcome(state, code, str(refusal))
        except (Exception, SystemExit):
            import traceback

            reason = f"gangrun or one of its plugins has failed\n{traceback.format_exc()}"
            outcome = Outcome(RunState.FAILED, 1, reason)
        self._release_nodes(outcome)
        late = (self.runtime.inbox.get() for _ in range(self.runtime.inbox.qsize()))
        return self._supervisor.final_outcome(outcome, late)

    def _adopt(self, resumption: "Resumption", saved: Mapping[str, Any]) -> None:
        self._state = self._supervisor.state = resumption.restore(saved, self.runtime.roles)
        self.runtime.recorder.ledger.recall(self.writer.path)
        resumption.adoption.adopt(saved["agents"])
        self._step(commands.Adopted())  # It fills the store before any job can ask.
        resumption.adoption.reconnect()
        self._leaves_jobs = False

    def _begin_record(self) -> None:
        """Ask for nodes only once the record says how to reach us."""
        where = {"host": socket.gethostname(), "pid": self.pid, "socket": self._control.name}
        with self.runtime.errors_to_inbox():
            self.writer.begin(supervisor=where, first_attempt=self._first_attempt)
            self._is_recorded.set()

    def _acquire(self) -> None:
        self._is_recorded.wait()
        if not self._is_ending:
            self.runtime.preparer.begin_store(self.runtime.publisher.store, self._first_attempt)
            self.runtime.inbox.put(
                commands.Acquired(
                    self.runtime.preparer.acquire(self.runtime.request, self._on_wait)
                )
            )

    def _on_wait(self, reason: str) -> None:
        self.runtime.say(reason)
        self._record_wait(reason)

    def _record_wait(self, reason: str) -> None:
        self._waits_because = reason
        self.runtime.recorder.refresh(self._bare_status)

    @contextlib.contextmanager
    def _paused(self) -> Iterator["Supervisor"]:
        self._has_supervisor.wait()
        with self._lock:
            yield self._supervisor

    def _supervise(self) -> Outcome:
        early: list[commands.Input] = []
        while not (self._state.nodes or self._state.outcome):
            event = self._next_event()
            if isinstance(event, commands.Acquired | commands.Interrupt | events.Evicted | None):
                self._step(event)
            elif isinstance(event, events.Waiting):
                self._record_wait(event.text)
            else:
                early.append(event)
        self.runtime.recorder.refresh(self._bare_status)
        resumption, held = self.runtime.resumption, self.runtime.executor.held
        while not self._supervisor.finished or held:
            self.runtime.share_view()
            if resumption and not held:
                resumption.saver.poll()
            event = early.pop(0) if early and self._state.nodes else self._next_event()
            # Python may run a signal's handler only once a later event has woken this thread.
            if self._signal and event is not self._signal and not self._state.outcome:
                self._step(self._signal)
            # What a job printed comes before its exit.
            if activity := self.runtime.router.take_activity():
                self._step(activity)
            self._step(event)
            if resumption and isinstance(event, events.SavePoint):
                resumption.save(event, None if held else self._state)  # No save would have those.
        assert self._state.outcome
        return self._state.outcome

    def _next_event(self) -> commands.Input:
        now = self._clock()
        pause = min(max(_REFRESH_INTERVAL, len(self._state.jobs) * _PER_JOB), _LONGEST_SILENCE)
        if now - (self._refreshed or self._began) > pause:
            if not self._refreshed:  # Not at the start, which importing psutil would slow.
                self.runtime.recorder.queue.put(self.writer.note_process)
            self._refreshed = now
            if self.writer.was_superseded and not self.runtime.resumption:
                return commands.Interrupt(_SUPERSEDED)
            self.runtime.recorder.refresh(self._bare_status)
            if self._has_nodes:
                self.runtime.trim_leases()
            if self.runtime.hooks.has_news or now > self._told_at + _LONGEST_SILENCE:
                self._told_at = now
                self.runtime.hooks.send_status(lambda: self.runtime.meter.with_use(self.status()))
        interval = self._blueprint.spec.metrics_interval
        if interval and now >= self._sample_at:
            self._sample_at = now + interval
            self.runtime.meter.sample(self._bare_status())
            self.runtime.hooks.has_news = True
        wait = min((self._supervisor.deadline or now + TICK) - now, TICK, interval or TICK)
        try:
            event = self.runtime.inbox.get(timeout=max(wait, 0))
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
        self.runtime.executor.perform(todo)

    def _release_nodes(self, outcome: Outcome) -> None:
        self._is_ending = True
        self._is_recorded.set()
        self.runtime.preparer.leases.close()
        self.runtime.versions.close(lambda: self._interrupted)
        if not self._leaves_jobs and (self.runtime.executor.has_submitted or self._saved):
            has_failed = outcome.state is RunState.FAILED
            self.runtime.keep_files(self._state, has_failed, lambda _: self._gives_up_files)
        self.runtime.release_nodes(self._is_hurried, leaves_jobs=self._leaves_jobs)

    def _is_hurried(self, waited: float) -> bool:
        """A second Ctrl-C waits for no node and no disk."""
        return self._hurried and waited > TICK

    def _finish(self, outcome: Outcome, seconds: float) -> None:
        """Write the outcome to the record and the console, and wake all who wait for it."""
        writer = self.writer
        final = reports.final_status(self.status(), outcome, self._state, self.runtime, seconds)
        is_kept = (
            "detached" in writer.manifest or writer.supervisor_number or self._blueprint.spec.debug
        )
        if outcome.state is RunState.REFUSED and not is_kept:
            self.runtime.recorder.queue.put(writer.discard)
        else:
            ending = {
                "state": final.state.name,
                "exit_code": final.exit_code,
                "report": final.report,
            }
            failure = final.cause and attrs.asdict(final.cause)
            self.runtime.recorder.event("end", ending | {"failure": failure})
            final = self.runtime.recorder.ledger.added_to(final)
            clear_at = {n: time.time() + s for n, s in self._supervisor.time_to_clear().items()}
            left = {"leftovers": writer.manifest.get("leftovers", {}) | {"until": clear_at}}
            self.runtime.recorder.queue.put(
                lambda: writer.finish(final, **left if clear_at else {})
            )
        self.runtime.hooks.send_status(lambda: final)
        self._close(final)

    def _close(self, final: RunStatus) -> None:
        writer, report = self.writer, final.report
        stall = _DISK_TIMEOUT_IF_INTERRUPTED if self._interrupted else _DISK_TIMEOUT
        if not self.runtime.recorder.flush(stall, self._is_hurried):
            self.runtime.say(
                f"a disk has stalled, so the logs and the record in {writer.path} may be cut"
            )
        self._final = final
        self.runtime.recorder.close()
        self.runtime.hooks.close()
        if self._console:
            self._console.close(report, lambda: self._hurried)
        self.runtime.replies.close()
        self._control.close()
