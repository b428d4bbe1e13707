"""Answering the calls that a controller's job makes through `gangrun.current_run()`."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal, RunError
from gangrun.events import Call
from gangrun.jobs import role_of
from gangrun.policy import commands
from gangrun.runtime.recorder import Recorder
from gangrun.runtime.replies import RUN_ENDED, Replies
from gangrun.spec.model import RunSpec
from gangrun.spec.read import role_spec
from gangrun.status import RunStatus

if TYPE_CHECKING:
    from concurrent.futures import Future


@attrs.define(eq=False, repr=False)
class JobCommands:
    """Answers a controller's calls on its own run.

    Answers are pickled. Requests are plain data, so that no job runs code in the supervisor.
    """

    _spec: RunSpec
    _roles: Mapping[str, Role]
    _status: Callable[[], RunStatus]
    _replies: Replies
    _recorder: Recorder
    _pending: dict[str, Future[Any]] = attrs.Factory(dict)
    """By caller."""

    def on_hang_up(self, caller: str) -> None:
        if future := self._pending.pop(caller, None):
            future.cancel()

    def answer(self, call: Call) -> None:
        import pickle
        from concurrent.futures import Future

        def reply(result: object) -> None:
            result = (
                RunError("it is too late: the run has ended") if result is RUN_ENDED else result
            )
            call.reply({"result": base64.b64encode(pickle.dumps(result)).decode()})

        def on_done(future: Future[Any]) -> None:
            if not future.cancelled():
                reply(future.exception() or future.result())

        try:
            result = self._begin(call.request or {})
        except Refusal as refusal:
            result = refusal
        if isinstance(result, Future):
            self._pending[call.caller] = result
            result.add_done_callback(on_done)
        else:
            reply(result)

    def _begin(self, request: Mapping[str, Any]) -> Future[Any] | object:
        job, send = str(request.get("job")), self._replies.send
        own = self._roles.get(name := role_of(job))
        if not (own and own.spec.controller):
            raise Refusal(f"{job} may not control its run; set roles.{name}.controller=true")
        match request.get("call"):
            case ["spec"]:
                return self._spec
            case ["status"]:
                return self._status()
            case ["nodes"]:
                return send(commands.Nodes)
            case ["add", str(role), keys]:
                return send(commands.Add, role, role_spec(role, keys), job)
            case ["remove", str(role), list(last)]:
                return send(commands.Remove, role, list(map(str, last)))
            case ["scale", str(role), int(count)]:
                return send(commands.Scale, role, count)
            case ["await", str(role), "up" | "failed" as until]:
                return send(commands.Await, role, until)
            case ["log", str(job), int(lines)]:
                return self._recorder.read_log(job, lines)
        raise Refusal(f"the run cannot answer {request.get('call')}; check the arguments' types")
