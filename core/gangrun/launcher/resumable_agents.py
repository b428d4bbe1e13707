"""Agents that outlive their streams and their supervisor, for `cluster.reconnect`."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.errors import Refusal
from gangrun.jobs import Request
from gangrun.launcher import leftovers
from gangrun.launcher.agents import Agents
from gangrun.launcher.bundle import PYTHON_ARGS
from gangrun.launcher.connection import Connection
from gangrun.launcher.resumable_connection import ResumableConnection
from gangrun.protocols import Host, Transport
from gangrun.threads import in_background, in_parallel, start_thread
from gangrun.wording import span

_LONGEST_SILENCE = 10.0
"""After so many seconds a new stream is tried, since TCP retries ever more slowly."""
_FIRST_PAUSE, _LONGEST_PAUSE, _FIRST_TIMEOUT = 0.1, 5.0, 20.0
_QUIET_TRIES = 3
_GONE = {
    "gone": "its agent is gone",
    "outdated": "its agent is ahead of the saved state, so its jobs were ended",
}


class ResumableAgents(Agents):
    """Reconnects to agents, replaces those that are gone, and saves what a successor needs."""

    _python_args = (*PYTHON_ARGS, wire.RESUMABLE)

    def __init__(
        self,
        transport: Transport,
        request: Request,
        emit: Callable[[events.Event], None],
        on_message: Callable[[Connection, wire.Message, bytes], None],
    ) -> None:
        super().__init__(transport, request, emit, on_message)
        self._longest_silence = min(self._request.node_timeout, _LONGEST_SILENCE)
        self._told: set[str] = set()
        self._recovering: set[Connection] = set()

    def adopt(self, saved: Mapping[str, Any]) -> None:
        """In place of `acquire`: take commands for another supervisor's agents."""
        self._interfaces, self.leasable = saved["interfaces"], saved["leasable"]
        for one in saved["agents"]:
            host = Host(**one["host"] | {"if_abandoned": tuple(one["host"]["if_abandoned"])})
            connection = self.by_node[host.name] = self._connection(host, one["mark"])
            connection.starts.restore(one)
            connection.restore(one)
            connection.closed_because = "it was lost" if one["position"] is None else None
            self._all.append(connection)
        starts = (start.job for c in self._all for start in c.starts.by_name.values())
        for job in sorted(starts, key=lambda job: job.start_id or 0):
            self.by_job[job.name] = self.by_node[job.node]
        self._names.update(self.by_node)
        self._transport.obtain(attrs.evolve(self._request, adopted=[*self.by_node]), self._notify)

    def reconnect(self) -> None:
        """Begin to reach the adopted agents. Each node is unreachable until it has answered."""
        start_thread("watchdog", self._send_beats)
        for connection in self._live_and_lost():
            self._begin_recovery(connection)

    @property
    def local_to(self) -> str | None:
        """The machine from which alone these agents can be reached, if there is one."""
        return next((c.hostname for c in self._all if c.host.local), None)

    @property
    def holds_commands(self) -> bool:
        return any(connection.held for connection in self._live())

    def mark_save_point(self) -> None:
        with self._lock:
            self._emit(events.SavePoint({c.mark: c.position for c in self._live()}))

    def saved(self, point: events.SavePoint) -> dict[str, Any]:
        """What `adopt` needs, for a supervisor that has just handled `point`."""
        agents = [
            {"host": attrs.asdict(c.host), "mark": c.mark, "position": point.positions.get(c.mark)}
            | c.saved()
            | c.starts.saved()
            for c in self._live_and_lost()
            if self.by_node.get(c.host.name) is c
        ]
        interfaces, leasable = dict(self._interfaces), dict(self.leasable)
        return {"agents": agents, "interfaces": interfaces, "leasable": leasable}

    def commit(self, saved: Mapping[str, Any], path: str) -> None:
        """Send the commands that were saved in `path`, and let the agents forget what was."""
        by_mark = {one["mark"]: one for one in saved["agents"] if one["position"] is not None}
        for connection in (c for c in self._live() if c.mark in by_mark):
            if not connection.is_kept:
                connection.is_kept = True
                connection.send("keep", seconds=self._request.reconnect, path=path)
            connection.release(by_mark[connection.mark]["order"])
            connection.send("acknowledge", position=by_mark[connection.mark]["position"])

    def share(self, view: Mapping[str, str]) -> None:
        """Give each agent the store's entries, with which it answers its jobs in an outage."""
        for connection in self._live():
            connection.share(view)

    def release_unsaved(self) -> None:
        for connection in self._live():
            connection.release(connection.order)

    def close(self) -> None:
        """An agent that is only between two streams must not be left waiting."""
        self._closed.set()
        recent = self._beats_in(self._longest_silence)
        missed = [c for c in self._live() if not c.has_stream and c.silent_beats < recent]

        super().close()
        in_parallel(self._end_agent, missed)

    def let_go(self) -> None:
        """Close the streams, and leave the jobs to another supervisor."""
        self._closed.set()

        def disconnect(connection: Connection) -> None:
            connection.close(0, goodbye=False)

        in_parallel(disconnect, self._all)
        if hasattr(self._transport, "detach"):
            self._transport.detach()

    def _live_and_lost(self) -> list[ResumableConnection]:
        return [c for c in self._all if isinstance(c, ResumableConnection) and c.greeted]

    def _live(self) -> Iterator[ResumableConnection]:
        return (c for c in self._live_and_lost() if c.closed_because is None)

    def _connection(self, host: Host, mark: int) -> ResumableConnection:
        return ResumableConnection(host, mark, self._handlers, self._on_contact, self._lock)

    def _judge_silence(self, connection: Connection) -> None:
        reconnect, silence = self._request.reconnect, connection.silent_beats
        if not (isinstance(connection, ResumableConnection) and connection.is_kept):
            super()._judge_silence(connection)
        elif silence == self._beats_in(reconnect) + 1:
            in_background(self._on_silence, connection, f"it was unreachable for {span(reconnect)}")
        elif silence == self._beats_in(self._longest_silence):
            connection.break_off(f"it was silent for {span(self._longest_silence)}")

    def _on_contact(self, connection: ResumableConnection, problem: str | None) -> None:
        name, silence = connection.host.name, connection.silent_beats * self._period
        if problem is None:
            self._emit(events.NodeReconnected(name))
        else:
            self._emit(events.NodeUnreachable(name, problem, silence))
            self._begin_recovery(connection)

    def _on_lost(self, connection: Connection, reason: str) -> None:
        super()._on_lost(connection, reason)
        if isinstance(connection, ResumableConnection) and connection.is_kept:
            self._begin_recovery(connection)

    def _begin_recovery(self, connection: ResumableConnection) -> None:
        with self._lock, contextlib.suppress(Refusal):  # With no thread, its time runs out.
            if connection not in self._recovering:
                start_thread("reconnect", self._recover, connection)
                self._recovering.add(connection)

    def _recover(self, connection: ResumableConnection) -> None:
        """Try until the agent answers again, or its host has a new one, or the run has ended."""
        for tries in itertools.count():
            pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 9), _LONGEST_PAUSE, 5 * self._period)
            if self._closed.wait(pause if tries else 0):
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

    def _try_to_recover(self, connection: ResumableConnection, timeout: float) -> bool:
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
            if is_done := connection.has_stream and not connection.closed_because:
                self._recovering.remove(connection)
            return is_done

    def _replace(self, old: ResumableConnection, reason: str) -> bool:
        """Prove that nothing of the old agent is left, and start a new one."""
        swept, name = self._end_agent(old), old.host.name
        if swept.is_clean is None:
            return False
        if swept.text:
            self._emit(events.Notice(swept.text))
        if not swept.is_clean:
            old.report_lost(reason)
            return True
        successor = None
        with contextlib.suppress(Refusal, OSError):
            successor = self._start_spare(old.host)
        with self._lock:
            was_reported, old.closed_because = bool(old.closed_because), reason
            if successor or not was_reported:
                self._emit(events.NodeGone(name, reason, successor))
        return bool(successor)

    def _end_agent(self, old: Connection) -> leftovers.Result:
        grace, timeout = old.starts.longest_grace(), old.starts.time_to_stop()
        number = self._request.supervisor
        return leftovers.end(self._transport, old.host, old.mark, grace, timeout, number)
