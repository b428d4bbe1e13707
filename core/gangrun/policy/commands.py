"""What the supervisor is asked from outside. An answer has `done`, or else `refusal`."""

import signal
from collections.abc import Callable
from typing import Any, Literal

import attrs

from gangrun.events import Event
from gangrun.spec.model import RoleSpec

Reply = Callable[[dict[str, Any]], None]


@attrs.frozen
class Interrupt(Event):
    """A request to stop the run. `hard` skips the grace."""

    reason: str
    exit_code: int
    hard: bool = False

    @classmethod
    def asked(cls, *, kill: bool) -> "Interrupt":
        return cls("it was asked to stop", 128 + signal.SIGTERM, hard=kill)


@attrs.frozen
class Admit(Event):
    """A trainer has brought a waiting server up to date."""

    role: str
    index: int
    attempt: int
    reply: Reply


@attrs.frozen
class Scale(Event):
    role: str
    count: int
    reply: Reply


@attrs.frozen
class Add(Event):
    role: str
    spec: RoleSpec
    reply: Reply


@attrs.frozen
class Remove(Event):
    """It is answered once nothing of the role is left."""

    role: str
    reply: Reply


@attrs.frozen
class Await(Event):
    """It is answered once all the role's gangs are up, with their addresses; or done and gone."""

    role: str
    until: Literal["up", "done"]
    reply: Reply


Order = Scale | Add | Remove | Await
