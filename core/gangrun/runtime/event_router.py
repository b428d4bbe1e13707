"""Deals with the launcher's events that need no decision, so that a flood of them delays none."""

import base64
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from gangrun import events
from gangrun.engine import Role
from gangrun.policy.commands import Admit
from gangrun.policy.evidence import Tails
from gangrun.record import directory
from gangrun.record.console import Console
from gangrun.record.writer import RunWriter
from gangrun.runtime.metrics import Meter
from gangrun.stores.builtin import BuiltInStore


class Intake:
    def __init__(
        self,
        roles: Mapping[str, Role],
        writer: RunWriter,
        console: Console | None,
        meter: Meter,
        clock: Callable[[], float],
        say: Callable[[str], None],
    ) -> None:
        self._roles, self._writer, self._console, self._meter = roles, writer, console, meter
        self._clock, self._say = clock, say
        self.tails, self.store = Tails(), BuiltInStore()
        self.results: dict[str, Mapping[str, Any]] = {}
        """What each job's function has sent home."""
        self.eviction: events.Evicted | None = None
        self.attached = threading.Event()

    def sift(self, event: events.Event) -> events.Event | None:
        """What is left for the supervisor."""
        match event:
            case events.Output(job, data):
                self._writer.log(job, data)
                self._copy(job, data)
                self.tails.feed(job, data, self._clock())
                if self._console:
                    self._console.show(job, data)
                return None
            case events.Call():
                return self._answer(event)
            case events.Notice(text):
                self._say(text)
                return None
            case events.Stack(job, text) if text:
                self._writer.save_stack(job, text)
            case events.Usage():
                self._meter.take(event)
                return None
            case events.Started(job):
                self.results.pop(job, None)
                if self._console and job == self._console.attached:
                    self.attached.set()
            case events.Evicted():
                self.eviction = event
            case events.Warned(then=events.Evicted() as eviction):
                self.eviction = eviction
            case events.Ended(job):
                self._copy(job, None)
                if self._console:
                    self._console.end(job)
        return event

    def forget(self, role: str) -> None:
        for job in [job for job in list(self.results) if job.partition("/")[0] == role]:
            del self.results[job]

    def _copy(self, job: str, data: bytes | None) -> None:
        role = self._roles.get(job.partition("/")[0])
        if role and role.spec.log_file:
            self._writer.files.append_lines(directory.copy_path(role.spec.log_file, job), job, data)

    def _answer(self, call: events.Call) -> events.Event | None:
        match call.request:
            case {"op": "heartbeat", "job": str(job)}:
                self.tails.beat(job, self._clock())
            case {"op": "admit", "role": str(role), "index": int(index), "attempt": int(attempt)}:
                return Admit(role, index, attempt, call.reply)
            case {"op": "function", "role": str(role)} if role in self._roles:
                call.reply(_parcel(self._roles[role].spec.function))
            case {"op": "result", "job": str(job)}:
                self.results[job] = call.request or {}
                call.reply({})
            case _:
                self.store.serve(call)
        return None


def _parcel(function: Any) -> dict[str, object]:
    if function is None:
        return {"error": "this role has no function"}
    return {
        "python": "{}.{}".format(*sys.version_info),
        "name": repr(function),
        "path": function.path,
        "function": base64.b64encode(function.data).decode(),
    }
