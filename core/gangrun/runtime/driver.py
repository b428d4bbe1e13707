"""Carries one run from its blueprint to its end: all the I/O around the supervisor's policy."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.errors import NameResolveError, Refusal, counted
from gangrun.jobs import Node
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.place import place
from gangrun.plan.render import Renderer
from gangrun.plan.request import request_for
from gangrun.plan.secrets import Secrets
from gangrun.policy.actions import Record
from gangrun.policy.commands import Interrupt, Scale
from gangrun.policy.outcome import Outcome, Tally, closing_words
from gangrun.protocols import Launcher
from gangrun.record.console import Console
from gangrun.record.writer import RunWriter
from gangrun.runtime.control_socket import ControlSocket
from gangrun.runtime.event_router import Intake
from gangrun.runtime.executor import Clerk
from gangrun.runtime.metrics import Meter
from gangrun.runtime.plugin_events import PluginEvents
from gangrun.runtime.publisher import Publisher
from gangrun.runtime.replies import Desk, answer_within
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus
from gangrun.stores import layout

if TYPE_CHECKING:
    from gangrun.policy.supervisor import Supervisor

_LONGEST_WAIT = 1.0  # A signal that reaches another thread is handled only when this one wakes.
_RECORD_INTERVAL, _ORDER_PATIENCE = 2.0, 15.0


@attrs.frozen
class _Acquired(events.Event):
    nodes: Sequence[Node]


class Driver:
    def __init__(
        self,
        blueprint: Blueprint,
        writer: RunWriter,
        console: Console | None,
        launcher: Launcher | None = None,
    ) -> None:
        spec, plugins, roles = blueprint.spec, blueprint.plugins, dict(blueprint.roles)
        self._blueprint, self.writer, self._console = blueprint, writer, console
        try:
            self._launcher = launcher or blueprint.backend.launcher()
        except Exception:
            writer.discard()
            raise
        writer.warn = self._say
        self._secrets = Secrets()
        self._secrets.learn([dict(os.environ), to_document(spec)])
        # A run that was requeued goes on from the attempts that it had reached.
        earlier = (job["attempt"] + 1 for job in writer.manifest["jobs"])
        self._first_attempt: int = max(earlier, default=writer.manifest.get("first_attempt", 0))
        self._roles = roles
        self._meter = Meter(self._launcher)
        self.intake = Intake(roles, writer, console, self._meter, self._clock, self._say)
        self._store = (
            plugins.resolver(spec.name_resolve) if spec.name_resolve else self.intake.store
        )
        self._publisher = Publisher(self._store, self._say)
        self._plugin_events = PluginEvents(plugins.implementations("event"), writer.id, self._say)
        self._clerk = Clerk(
            self._launcher,
            self._publisher,
            writer,
            self._plugin_events,
            roles,
            self._enrol,
            self._say,
        )
        self._outdated, self._described = False, 0.0
        self._inbox: queue.SimpleQueue[events.Event | Exception] = queue.SimpleQueue()
        self.desk = Desk(self._inbox.put)
        self._lock = threading.Lock()
        self._supervisor: Supervisor | None = None
        self._final: RunStatus | None = None
        self.culprit: str | None = None
        """The job whose failure ended the run."""
        self._suspended = 0.0
        self._hurried = False

    def interrupt(self, interrupt: Interrupt) -> None:
        """Safe in a signal handler."""
        self._inbox.put(interrupt)
        self._hurried |= interrupt.hard

    def write_input(self, data: bytes) -> None:
        """Input for the attached job. It waits until that has started."""
        self.intake.attached.wait()
        self._launcher.write(self._blueprint.spec.attach or "", data)

    def status(self) -> RunStatus:
        with self._lock:
            if self._final or not self._supervisor:
                return self._final or RunStatus(state=RunState.PENDING)
            state = RunState.STOPPING if self._supervisor.outcome else RunState.RUNNING
            return RunStatus(state=state, jobs=tuple(self._supervisor.roster.statuses()))

    def run(self) -> int:
        """Returns the exit code, when nothing of the run is left."""
        began = self._clock()
        control = ControlSocket(self._obey)
        where = {"host": socket.gethostname(), "pid": os.getpid(), "socket": control.name}
        self._describe(supervisor=where, first_attempt=self._first_attempt)
        pump = threading.Thread(target=self._pump, name="gangrun-events", daemon=True)
        pump.start()
        try:
            outcome = self._supervise()
        except Refusal as refusal:
            outcome = Outcome(RunState.REFUSED, 2, str(refusal))
        except (Exception, SystemExit):
            import traceback

            reason = f"gangrun or one of its plugins has failed\n{traceback.format_exc()}"
            outcome = Outcome(RunState.FAILED, 1, reason)
        self._release(pump)
        outcome = outcome.in_view_of(self.intake.eviction)
        jobs, tally = self.status().jobs, self._supervisor.tally if self._supervisor else Tally()
        words = closing_words(outcome, jobs, tally, self._clock() - began, self.writer.path)
        report = self._secrets.hide(words)
        self.culprit = outcome.cause.job if outcome.cause else None
        self._final = RunStatus(
            state=outcome.state, exit_code=outcome.exit_code, report=report, jobs=jobs
        )
        if outcome.state is RunState.REFUSED and "detached" not in self.writer.manifest:
            self.writer.discard()
        else:
            self._clerk.perform(
                Record("end", {"state": outcome.state, "exit_code": outcome.exit_code})
            )
            self._describe()
            self.writer.close()
        control.close()
        self._plugin_events.close()
        if self._console:
            self._console.close(report, lambda: self._hurried)
        self.desk.close()
        return outcome.exit_code

    def _supervise(self) -> Outcome:
        threading.Thread(target=self._acquire, name="gangrun-acquire", daemon=True).start()
        # Imported while the agents start.
        from gangrun.policy.supervisor import Supervisor

        early: list[events.Event | None] = []
        while not isinstance(event := self._next(None), _Acquired):
            if isinstance(event, Interrupt):
                return Outcome(RunState.CANCELLED, event.exit_code, event.reason)
            if isinstance(event, events.Evicted):
                return Outcome(RunState.FAILED, 1)
            early.append(event)
        for node in event.nodes:
            self._secrets.learn(node.env)
        blueprint, placement = self._blueprint, place(self._blueprint, event.nodes)
        renderer = Renderer(blueprint, placement, self.writer.id, self.writer.path, self._say)
        supervisor = self._supervisor = Supervisor(
            blueprint, placement, renderer, self.intake.tails, self._clock(), self._first_attempt
        )
        self._introduce(len(supervisor.roster.jobs), len(event.nodes), placement.notes)
        early.append(None)
        while not supervisor.finished:
            event = early.pop(0) if early else self._next(supervisor.deadline)
            with self._lock:
                todo = supervisor.handle(event, self._clock())
            for action in todo:
                self._clerk.perform(action)
            if todo:
                self._outdated = True
                self.desk.acted()
        assert supervisor.outcome
        return supervisor.outcome

    def _release(self, pump: threading.Thread) -> None:
        """The pump ends when the launcher has closed. A second Ctrl-C does not wait for that."""

        def close() -> None:
            try:
                self._launcher.close()
            except Exception as error:
                self._say(f"the backend could not clean up: {error!r}")

        closer = threading.Thread(target=close, name="gangrun-close", daemon=True)
        closer.start()
        for thread in (closer, pump):
            thread.join(_LONGEST_WAIT)
            while thread.is_alive() and not self._hurried:
                thread.join(_LONGEST_WAIT)
        self._publisher.close()

    def _acquire(self) -> None:
        services = (name for name, role in self._blueprint.roles.items() if role.service)
        try:
            self._store.put(*layout.about_entry(self.writer.id, "services", list(services)))
            self._inbox.put(
                _Acquired(self._launcher.acquire(request_for(self._blueprint, self.writer.id)))
            )
        except NameResolveError as error:
            self._inbox.put(Refusal(f"name_resolve: {error}"))
        except SystemExit as error:
            self._inbox.put(Refusal(f"the backend gave up: {error}"))
        except Exception as error:
            self._inbox.put(error)

    def _introduce(self, jobs: int, nodes: int, notes: Sequence[str]) -> None:
        self._describe()
        size = f"{counted(jobs, 'job')} on {counted(nodes, 'node')}"
        for text in (f"run {self.writer.id}: {size}, logs in {self.writer.path}", *notes):
            self._say(text)

    def _enrol(self, name: str, role: Role | None) -> None:
        if role:
            self._roles[name] = role
            self._secrets.learn(to_document(role.spec))
        else:
            del self._roles[name]
            self.intake.forget(name)

    def _clock(self) -> float:
        """It stands still while we are suspended, so that no job is late because of that."""
        return time.monotonic() - self._suspended

    def _next(self, deadline: float | None) -> events.Event | None:
        self._keep_the_record_fresh()
        began = self._clock()
        wait = _LONGEST_WAIT if deadline is None else min(max(deadline - began, 0), _LONGEST_WAIT)
        event = None
        with contextlib.suppress(queue.Empty):
            event = self._inbox.get(timeout=wait)
        if (waited := self._clock() - began) > wait + _LONGEST_WAIT:
            self._suspended += waited
        if isinstance(event, Exception):
            raise event
        return event

    def _pump(self) -> None:
        try:
            for event in self._launcher.events():
                if decision := self.intake.sift(event):
                    self._inbox.put(decision)
        except Exception as error:
            self._inbox.put(error)

    def _obey(self, order: Mapping[str, Any]) -> Mapping[str, Any]:
        """What `launch status`, `stop` and `scale` ask, on the control socket's threads."""
        match order:
            case {"op": "status"}:
                return self._meter.measured(self.status()).as_data()
            case {"op": "stop", "kill": bool(kill)}:
                self.interrupt(Interrupt.asked(kill=kill))
                return {}
            case {"op": "scale", "role": str(role), "count": int(count)}:
                answer: Mapping[str, Any] = {}
                if self.status().state is RunState.RUNNING:
                    future = self.desk.order(functools.partial(Scale, role, count))
                    answer = answer_within(future, _ORDER_PATIENCE)
                refusal = f"the run is {self.status().state.name}, and cannot be scaled"
                return {key: str(value) for key, value in answer.items()} or {"refusal": refusal}
        return {"refusal": "the run's own gangrun is too old for this order"}

    def _describe(self, **more: object) -> None:
        self.writer.describe(self.status(), **more)
        self._outdated, self._described = False, self._clock()

    def _keep_the_record_fresh(self) -> None:
        if self._clock() - self._described > _RECORD_INTERVAL:
            self._described = self._clock()
            if not self.writer.touch() or self._outdated:
                self._describe()

    def _say(self, text: str) -> None:
        if self._console:
            self._console.say(self._secrets.hide(text))
