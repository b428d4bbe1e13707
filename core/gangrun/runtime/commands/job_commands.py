"""Carrying the calls that a controller's job makes through `gangrun.current_run()`."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal, RunError
from gangrun.events import Call
from gangrun.jobs import role_of
from gangrun.runtime.commands.dispatcher import Dispatcher
from gangrun.runtime.replies import RUN_ENDED

if TYPE_CHECKING:
    from concurrent.futures import Future


@attrs.define(eq=False, repr=False)
class JobCommands:
    """Answers are pickled. Requests are plain data, so that no job runs code in the supervisor."""

    _roles: Mapping[str, Role]
    _dispatcher: Dispatcher
    _pending: dict[str, Future[Any]] = attrs.Factory(dict)
    """By caller."""

    def on_hang_up(self, caller: str) -> None:
        if future := self._pending.pop(caller, None):
            future.cancel()

    def answer(self, call: Call) -> None:
        import pickle

        def reply(result: object) -> None:
            if result is RUN_ENDED:
                result = RunError("it is too late: the run has ended")
            call.reply({"result": base64.b64encode(pickle.dumps(result)).decode()})

        def on_done(future: Future[Any]) -> None:
            if not future.cancelled():
                reply(future.exception() or future.result())

        request = call.request or {}
        own = self._roles.get(name := role_of(job := str(request.get("job"))))
        try:
            if not (own and own.spec.controller):
                raise Refusal(f"{job} may not control its run; set roles.{name}.controller=true")
            self._pending[call.caller] = self._dispatcher.begin(request.get("call", ()), job)
            self._pending[call.caller].add_done_callback(on_done)
        except Refusal as refusal:
            reply(refusal)
