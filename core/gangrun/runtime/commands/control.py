"""Answering `launch status`, `stop`, `scale` and the like, on the control socket's thread."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gangrun.errors import Refusal
from gangrun.policy import commands
from gangrun.runtime.commands.dispatcher import Dispatcher
from gangrun.runtime.recording.meter import Meter
from gangrun.runtime.replies import RUN_ENDED
from gangrun.status import RunState, RunStatus
from gangrun.why import Why
from gangrun.wording import listed

if TYPE_CHECKING:
    from concurrent.futures import Future

_WAIT = 2.0


@attrs.define(eq=False, repr=False)
class Control:
    """Answers the requests that arrive on the control socket.

    A command that takes long gets a `ticket` to ask again with, so that it holds up no other.
    """

    _status: Callable[[], RunStatus]
    _interrupt: Callable[[commands.Interrupt], None]
    _meter: Meter
    _dispatcher: Dispatcher
    _tickets: dict[int, Future[Any]] = attrs.Factory(dict)
    _numbers: itertools.count[int] = attrs.Factory(itertools.count)

    def answer(self, request: Mapping[str, Any]) -> Mapping[str, Any]:
        match request:
            case {"op": "status"}:
                return self._meter.measured(self._status()).as_data()
            case {"op": "stop", "kill": bool(kill)}:
                self._interrupt(commands.Interrupt(hard=kill))
                return {}
            case {"op": "command", "command": ["why"]}:
                return self._result(self._dispatcher.begin(["why"]))
            case {"op": "command", "command": list(command)}:
                return self._send(command)
            case {"op": "result", "ticket": int(ticket)} if ticket in self._tickets:
                return self._result(self._tickets.pop(ticket))
        return {"refusal": "the run's supervisor does not know this command"}

    def _send(self, command: list[Any]) -> Mapping[str, Any]:
        if (status := self._status()).state is not RunState.RUNNING:
            return self._too_late()
        # These need every node's free devices. A program waits, but a person had better be told.
        if command[:1] in (["scale"], ["drain"]) and (silent := listed(list(status.unreachable))):
            return {"refusal": f"{silent} cannot be reached; try again when that is over"}
        try:
            return self._result(self._dispatcher.begin(command))
        except Refusal as refusal:
            return {"refusal": str(refusal)}

    def _result(self, future: Future[Any]) -> Mapping[str, Any]:
        from concurrent import futures

        if not futures.wait([future], _WAIT).done:
            self._tickets[ticket := next(self._numbers)] = future
            return {"ticket": ticket}
        if (done := future.exception() or future.result()) is RUN_ENDED:
            return self._too_late()
        if isinstance(done, Why):
            return {"done": done.as_data()}
        return {"refusal" if isinstance(done, Refusal) else "done": str(done)}

    def _too_late(self) -> Mapping[str, Any]:
        return {"refusal": f"the run is {self._status().state.name}, and cannot be changed"}
