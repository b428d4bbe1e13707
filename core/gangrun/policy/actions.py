"""What the supervisor asks to have done."""

from collections.abc import Callable, Mapping

import attrs

from gangrun.engine import Role
from gangrun.jobs import Job
from gangrun.stores.layout import Server


@attrs.frozen
class Reserve:
    job: str
    node: str
    blocks: Mapping[str, int]


@attrs.frozen
class Submit:
    job: Job


@attrs.frozen
class Stop:
    job: str
    grace: float


@attrs.frozen
class Signal:
    job: str
    signum: int


@attrs.frozen
class Dump:
    job: str


@attrs.frozen
class Reply:
    to: Callable[[dict[str, object]], None]
    answer: dict[str, object]


@attrs.frozen
class Publish:
    server: Server
    waiting: bool


@attrs.frozen
class Withdraw:
    role: str
    index: int


@attrs.frozen
class Announce:
    """A fact about the whole run, for the store."""

    name: str
    value: object


@attrs.frozen
class Enrol:
    """A role joins the run, or with None leaves it."""

    name: str
    role: Role | None


@attrs.frozen
class Say:
    text: str


@attrs.frozen
class Record:
    event: str
    fields: Mapping[str, object]


Action = (
    Reserve
    | Submit
    | Stop
    | Signal
    | Dump
    | Reply
    | Publish
    | Withdraw
    | Announce
    | Enrol
    | Say
    | Record
)
