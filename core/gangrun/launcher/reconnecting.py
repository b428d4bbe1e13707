"""Opening new streams to agents, and replacing the agents that are gone."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.bundle import PYTHON_ARGS
from gangrun.errors import Refusal
from gangrun.jobs import Host, Node, Request
from gangrun.launcher import sweeping
from gangrun.launcher.link.connection import Connection
from gangrun.launcher.node_losses import NodeLosses
from gangrun.protocols import Transport
from gangrun.threads import start_thread

_FIRST_PAUSE, _LONGEST_PAUSE, _FIRST_TIMEOUT = 0.1, 5.0, 20.0
_QUIET_TRIES = 3
_GONE = {
    "gone": "its agent is gone",
    "outdated": "its agent is ahead of the saved state, so its jobs were ended",
}


@attrs.define(eq=False, repr=False)
class Reconnector:
    """Has one thread for each connection that is broken or lost."""

    _transport: Transport
    _request: Request
    _emit: Callable[[events.Event], None]
    _losses: NodeLosses
    _start_spare: Callable[[Host], Node]
    _closed: threading.Event
    _lock: Any
    _told: set[str] = attrs.Factory(set)
    _recovering: set[Connection] = attrs.Factory(set)

    def begin(self, connection: Connection) -> None:
        with self._lock, contextlib.suppress(Refusal):  # With no thread, its time runs out.
            if connection not in self._recovering:
                start_thread("reconnect", self._recover, connection)
                self._recovering.add(connection)

    def dismiss(self, connection: Connection, timeout: float) -> None:
        """Say goodbye to an agent. If its stream ends with no answer, end it over a new one."""
        had_stream, deadline = connection.end.has_stream, time.monotonic() + timeout
        connection.close(timeout)
        is_silent = had_stream and time.monotonic() >= deadline  # A new one would only be late.
        if connection.may_wait_for_us and not is_silent:
            self._end_agent(connection)

    def _end_agent(self, old: Connection) -> sweeping.Result:
        grace, timeout = old.starts.longest_grace(), old.starts.time_to_stop()
        number = self._request.supervisor
        return sweeping.end(self._transport, old.host, old.mark, grace, timeout, number)

    def _recover(self, connection: Connection) -> None:
        """Try until the agent answers again, or its host has a new one, or the run has ended."""
        longest = min(_LONGEST_PAUSE, self._request.node_timeout / 4)
        for tries in itertools.count():
            if self._closed.wait(
                min(_FIRST_PAUSE * 2 ** min(tries - 1, 9), longest) if tries else 0
            ):
                return
            try:
                if self._try_to_recover(connection, _FIRST_TIMEOUT + 5 * tries):
                    return
            except (Refusal, OSError) as error:
                if tries >= _QUIET_TRIES:
                    self._tell_once(connection, str(error))

    def _tell_once(self, connection: Connection, problem: str) -> None:
        """Many hosts may fail in the same way, as when a key has expired."""
        kind = problem.replace(connection.host.name, "")
        if kind not in self._told and not self._closed.is_set():
            self._told.add(kind)
            self._emit(events.Notice(f"still trying to reconnect: {problem}"))

    def _try_to_recover(self, connection: Connection, timeout: float) -> bool:
        if connection.has_left:
            return True
        if connection.closed_because:
            is_over = self._losses.is_taken_away(connection)
            is_over = is_over or isinstance(self._losses.explain(connection), events.NodeLost)
            return is_over or self._replace(connection, connection.closed_because)
        match self._losses.explain(connection):
            case events.Evicted(reason):
                connection.report_lost(reason)
                return True
            case events.NodeGone(_, reason):
                connection.closed_because = reason
                return True
        stream = self._transport.open(connection.host, (*PYTHON_ARGS, wire.ATTACH))
        result = connection.attach(stream, self._request.supervisor, timeout)
        if result == "superseded":
            self._closed.set()
            self._emit(events.Superseded())
        if result in _GONE:
            return self._replace(connection, _GONE[result])
        with self._lock:  # It may have broken again, or its time may be up.
            if is_done := connection.end.has_stream and not connection.closed_because:
                self._recovering.remove(connection)
            return is_done

    def _replace(self, old: Connection, reason: str) -> bool:
        """Prove that nothing of the old agent is left, and start a new one if that is of use."""
        swept, name = self._end_agent(old), old.host.name
        if swept.is_clean is None or old.has_left:
            return old.has_left
        if swept.text:
            self._emit(events.Notice(swept.text))
        if not swept.is_clean:
            old.report_lost(reason)
            return True
        successor, is_wanted = None, self._request.takes_hosts_back
        with contextlib.suppress(Refusal, OSError):
            successor = self._start_spare(old.host) if is_wanted else None
        with self._lock:
            was_reported, old.closed_because = bool(old.closed_because), reason
            for start in list(old.starts.by_name.values()):
                start.lose()
            if successor or not (was_reported and is_wanted):
                self._emit(events.NodeGone(name, reason, successor))
        return bool(successor) or not is_wanted
