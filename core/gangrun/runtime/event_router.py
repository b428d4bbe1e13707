"""Sorting a launcher's events: output and jobs' calls are dealt with here, and the rest goes on.

Output reaches the supervisor only as a summary, so that a flood of it delays no decision.
"""

from __future__ import annotations

import base64
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gangrun import events
from gangrun.engine import KnownError, Role
from gangrun.errors import Refusal
from gangrun.jobs import Job, role_of
from gangrun.logscan.evidence import Evidence
from gangrun.policy.commands import Activity, Admit
from gangrun.record.console import Console
from gangrun.runtime.clock import Clock
from gangrun.runtime.commands.job_commands import JobCommands
from gangrun.runtime.recording.meter import Meter
from gangrun.runtime.recording.recorder import Recorder
from gangrun.runtime.replies import Replies
from gangrun.stores.builtin import BuiltInStore

if TYPE_CHECKING:
    from gangrun.logscan.log_buffer import LogBuffer


@attrs.define(eq=False, repr=False)
class EventRouter:
    """Handles jobs' output and calls, and passes a launcher's other events to the supervisor.

    `route` runs on the thread that reads the launcher's events, and the rest on the driver's.
    """

    _roles: Mapping[str, Role]
    """The supervisor's own table, which is only read here."""
    _commands: JobCommands
    _known_errors: Sequence[KnownError]
    _recorder: Recorder
    _console: Console | None
    _meter: Meter
    _replies: Replies
    _clock: Clock
    _say: Callable[[str], None]
    store: BuiltInStore = attrs.Factory(BuiltInStore)
    results: dict[str, Mapping[str, Any]] = attrs.Factory(dict)
    """What each job's function has returned or raised."""
    attached_started: threading.Event = attrs.Factory(threading.Event)
    _start_ids: dict[str, int] = attrs.Factory(dict)
    _logs: dict[str, LogBuffer] = attrs.Factory(dict)
    _evidence: dict[str, Evidence] = attrs.Factory(dict)
    _active: set[str] = attrs.Factory(set)

    def expect(self, job: Job) -> None:
        """Begin afresh with a job that is about to be submitted."""
        self.forget(job.name)
        self._start_ids[job.name] = job.start_id
        role = self._roles.get(role_of(job.name))
        attempt = int(job.env.get("GANGRUN_ATTEMPT") or 0)
        self._recorder.begin_log(job.name, attempt, role.spec.log_file if role else None)

    def go_on_with(self, job: str, start_id: int, evidence: Evidence) -> None:
        """Expect more of a job that an earlier supervisor has submitted."""
        self._start_ids[job], self._evidence[job] = start_id, evidence
        self._logs[job] = self._new_log(evidence)
        if self._console and job == self._console.attached:
            self.attached_started.set()
        role = self._roles.get(role_of(job))
        self._recorder.begin_copy(job, role.spec.log_file if role else None)

    def forget(self, job: str) -> None:
        for table in (self._start_ids, self._logs, self._evidence, self.results):
            table.pop(job, None)

    def take_activity(self) -> Activity | None:
        """One event for all the output and heartbeats since the last call."""
        active = [self._active.pop() for _ in range(len(self._active))]
        jobs = {job: self._evidence.get(job, Evidence()) for job in active}
        blocked = self._recorder.is_blocking_jobs
        return Activity(jobs, blocked) if jobs or blocked else None

    def route(self, event: events.Event) -> events.Event | None:
        """Deal with an event, and return it if the supervisor must see it."""
        match event:
            case events.Output(job, data):
                if self._is_current(event):
                    self._note(job, lambda log: log.feed(data, self._clock() - event.age))
                if self._console:
                    self._console.show(job, data)
                self._recorder.output(job, data)
                return None
            case events.Heartbeat(job):
                self._note(job, lambda log: log.note_heartbeat(self._clock()))
                return None
            case events.Call():
                self._answer(event)
                return None
            case events.Notice(text):
                self._say(text)
                return event if isinstance(event, events.Waiting) else None
            case events.Usage():
                self._meter.take(event)
                return None
            case events.Suspended(is_suspended):
                self._clock.is_paused = is_suspended
            case events.Started(job) if (
                self._is_current(event) and self._console and job == self._console.attached
            ):
                self.attached_started.set()
            case events.Exited(job) if self._is_current(event) and job in self._logs:
                self._note(job, lambda log: log.finish())
            case events.Ended(job):
                self._recorder.copy(job, None)
                if self._console:
                    self._console.end(job)
        return event

    def _is_current(self, event: events.JobEvent) -> bool:
        if not event.start_id:
            raise Refusal("the backend must copy each job's `start_id` into the job's events")
        return event.start_id == self._start_ids.get(event.job)

    def _note(self, job: str, change: Callable[[LogBuffer], None]) -> None:
        log = self._logs.get(job) or self._logs.setdefault(job, self._new_log())
        change(log)
        self._evidence[job] = log.evidence()
        self._active.add(job)

    def _new_log(self, *evidence: Evidence) -> LogBuffer:
        from gangrun.logscan.log_buffer import LogBuffer  # Its patterns would delay the agents.

        return LogBuffer(self._known_errors, *evidence)

    def _answer(self, call: events.Call) -> None:
        match call.request:
            case {"op": "admit", "role": str(role), "index": int(index), "attempt": int(attempt)}:
                future = self._replies.send(Admit, role, index, attempt)
                future.add_done_callback(lambda f: call.reply({"admitted": f.result() is True}))
            case {"op": "function", "role": str(name)} if found := self._roles.get(name):
                call.reply(_function_payload(found.spec.function))
            case {"op": "run"}:
                self._commands.answer(call)
            case {"op": "result", "job": str(job)}:
                self.results[job] = call.request or {}
                call.reply({})
            case None:
                self._commands.on_hang_up(call.caller)
                self.store.serve(call)
            case _:
                self.store.serve(call)


def _function_payload(function: Any) -> dict[str, object]:
    if function is None:
        return {"error": "this role has no function"}
    return {
        "python": "{}.{}".format(*sys.version_info),
        "name": repr(function),
        "path": function.path,
        "function": base64.b64encode(function.data).decode(),
    }
