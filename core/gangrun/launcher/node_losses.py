"""Finding out why an agent is gone or was signalled, and cleaning up after it."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Sequence

from gangrun import events
from gangrun.errors import Refusal
from gangrun.launcher import sweeping
from gangrun.launcher.link.connection import CLOSED, Connection
from gangrun.protocols import Transport
from gangrun.threads import in_background, start_thread

_OWN_SIGNAL_DELAY = 0.5
"""A signal to every process reaches a launcher on one of the nodes, and is then the reason."""


class NodeLosses:
    """Asks the transport what the scheduler has done to a node, and reports that as events."""

    def __init__(
        self,
        transport: Transport,
        emit: Callable[[events.Event], None],
        closed: threading.Event,
        connections: Sequence[Connection],
    ) -> None:
        self._transport, self._emit, self._closed = transport, emit, closed
        self._connections = connections
        self.is_suspended = self._is_evicted = False
        self._taken_away: set[Connection] = set()
        self._leaving: dict[Connection, str] = {}
        """Those that are let go as soon as their jobs have ended, each with the reason."""
        self._explanation: events.Event | None = None
        self._sweeps: list[threading.Thread] = []

    def is_taken_away(self, connection: Connection) -> bool:
        """Whether the scheduler has taken the node, and so cleans it up itself."""
        return self._is_evicted or connection in self._taken_away

    def explain(self, connection: Connection, *, is_alive: bool = False) -> events.Event | None:
        """What the scheduler says about the node. If that is news, it is also reported."""
        explanation = self._transport.explain(connection.host)
        if isinstance(loss := explanation, events.NodeLost):
            self._taken_away.add(connection)
            if is_alive or isinstance(loss, events.NodeLeaving):  # A forced removal may not wait.
                self._leaving[connection], wait = loss.reason, loss.replaced_within
                explanation = events.NodeLeaving(
                    loss.node, loss.reason, replaced_within=wait, spends_budget=loss.spends_budget
                )
        self._is_evicted |= isinstance(explanation, events.Evicted)
        if explanation and explanation != self._explanation:
            self._explanation = explanation
            self._emit(explanation)
        return explanation

    def on_signal(self, connection: Connection, name: str | None) -> None:
        if name == "SIGCONT":
            self._set_suspended(False)
        elif name == "SIGTSTP":  # Slurm sends this two seconds before SIGSTOP.
            self._set_suspended(
                self.is_suspended or isinstance(self.explain(connection), events.Notice)
            )
        elif not name:
            self.explain(connection)
        elif not isinstance(
            self.explain(connection, is_alive=True), events.Evicted | events.NodeLost
        ):
            if socket.gethostname() in [own.hostname for own in self._connections]:
                self._closed.wait(_OWN_SIGNAL_DELAY)
            self._emit(events.NodeLeaving(connection.host.name, f"its agent got {name}"))

    def on_lost(self, connection: Connection, reason: str, stops_within: float) -> None:
        for start in list(connection.starts.by_name.values()):
            start.lose()
        if reason == CLOSED and not self.is_taken_away(connection) and connection.starts.unended():
            with contextlib.suppress(Refusal):
                self._sweeps.append(start_thread("sweep", self._sweep, connection))
        self._set_suspended(False)
        self._emit(events.NodeLost(connection.host.name, reason, stops_within=stops_within))

    def release_if_leaving(self, connection: Connection) -> None:
        """The scheduler would otherwise wait for the agent, with the devices idle."""
        if connection in self._leaving and not connection.starts.unended():
            in_background(self._release, connection, self._leaving.pop(connection))

    def fetch_outputs(self, connection: Connection) -> str:
        """Save what would go with a temporary host. Returns the problem, if there is one."""
        try:
            if connection.host.is_temporary and (code := self._transport.code):
                code.fetch_outputs(connection.host.name)
        except Refusal as refusal:
            return str(refusal)
        return ""

    def await_sweeps(self, timeout: float) -> None:
        for thread in self._sweeps:
            thread.join(timeout)

    def _release(self, connection: Connection, reason: str) -> None:
        if problem := self.fetch_outputs(connection):
            self._emit(events.Notice(f"the files that jobs wrote were not fetched: {problem}"))
        connection.close(connection.starts.time_to_stop())
        self._emit(events.NodeGone(connection.host.name, reason))

    def _set_suspended(self, is_suspended: bool) -> None:
        if is_suspended != self.is_suspended:
            self.is_suspended = is_suspended
            self._emit(events.Suspended(is_suspended))

    def _sweep(self, lost: Connection) -> None:
        """Let the keepers end their jobs. If they were killed with the agent, do it for them."""
        deadline = time.monotonic() + lost.starts.time_to_stop()
        lost.close(deadline - time.monotonic())
        time_left, grace = max(deadline - time.monotonic(), 0), lost.starts.longest_grace()
        if text := sweeping.end(self._transport, lost.host, lost.mark, grace, time_left).text:
            self._emit(events.Notice(text))
