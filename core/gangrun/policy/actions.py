"""What the supervisor asks to have done. `runtime.executor` does it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from gangrun.jobs import Job, Node
from gangrun.policy.outcome import Failure
from gangrun.stores.layout import Server


class Reserve(NamedTuple):
    """Ask the launcher for a job's ports."""

    job: str
    node: str
    blocks: Mapping[str, int]


class Release(NamedTuple):
    """Free the ports of a job whose role was removed, and forget its result."""

    job: str
    node: str


class Submit(NamedTuple):
    """Start a job."""

    job: Job


class Stop(NamedTuple):
    """End a job, with `grace` seconds between SIGTERM and SIGKILL."""

    job: str
    grace: float


class Warn(NamedTuple):
    """Send a signal to a job, if it catches that."""

    job: str
    signum: int


class Ask(NamedTuple):
    """Ask what the processes of a job's start are doing. It is answered by `Inspected`."""

    job: str
    start_id: int


class SaveStack(NamedTuple):
    """Keep a hung job's stacks beside its log."""

    job: str
    text: str


@attrs.frozen
class StandBy:
    """Have imports made ahead for a start like this one."""

    job: Job
    imports: Mapping[str, Any] = attrs.field(repr=False)
    is_spare: bool


class StandDown(NamedTuple):
    """End a job's standby on a node."""

    job: str
    node: str


class Check(NamedTuple):
    """Have a node checked, with these devices. Running jobs have those that are `in_use`."""

    node: str
    devices: Sequence[str]
    in_use: Sequence[str]


class Carry(NamedTuple):
    """Give a node the files that jobs wrote on the node `old`. It is answered by `Carried`."""

    old: str
    new: Node
    old_disk: str | None


class Join(NamedTuple):
    """From here on, send a node's commands to its new agent."""

    node: Node


class GiveUp(NamedTuple):
    """Let go of an empty node. It is answered by `NodeLeft`."""

    node: str
    is_idle: bool


class Inspect(NamedTuple):
    """Record a role's versions. `job` is one of its own, with its command cut after the Python."""

    role: str
    job: Job


class Reply(NamedTuple):
    """Answer the command with the id `to`. The result may be a `Refusal` or a `Failure`."""

    to: int
    result: object = None


class ReplyResults(NamedTuple):
    """Answer the command with the id `to` with what these jobs' functions have returned."""

    to: int
    jobs: Sequence[str]
    failures: Mapping[str, Failure]
    """For each job that the run went on without, the reason."""


class Publish(NamedTuple):
    """List a server in discovery, as offered or as waiting for its admission."""

    server: Server
    waiting: bool


class Withdraw(NamedTuple):
    """Take a server off one of those two lists."""

    role: str
    gang: int
    waiting: bool


class Announce(NamedTuple):
    """Put a fact about the whole run into the store."""

    name: str
    value: object


class NotifyRestart(NamedTuple):
    """Tell plugins that a restart's old jobs are gone, before its new ones start."""

    roles: Sequence[str]
    whole_run: bool


class Say(NamedTuple):
    """Show a message to the user."""

    text: str


class Record(NamedTuple):
    """Add a line to `events.jsonl`."""

    event: str
    fields: Mapping[str, object]


ForRuntime = Check | Join | GiveUp | Inspect | Carry
_ForNodes = Reserve | Release | Submit | Stop | Warn | StandBy | StandDown | ForRuntime
Ordered = _ForNodes | Reply | ReplyResults
"""The actions that must not overtake an earlier change to the store, or each other."""
Action = Ordered | Publish | Withdraw | Announce | NotifyRestart | Say | Record | Ask | SaveStack
