"""Saving what a new supervisor needs of the agents, and going on from it."""

from collections.abc import Mapping
from typing import Any

import attrs

from gangrun import events
from gangrun.jobs import Host
from gangrun.launcher.agents import Agents
from gangrun.protocols import Adoption
from gangrun.threads import in_parallel


@attrs.frozen
class AgentAdoption(Adoption):
    """The `Adoption` of an `AgentLauncher`."""

    _agents: Agents

    @property
    def local_to(self) -> str | None:
        return next((c.hostname for c in self._agents.greeted() if c.host.local), None)

    @property
    def holds_commands(self) -> bool:
        return any(connection.end.held for connection in self._agents.live())

    def mark_save_point(self) -> None:
        with self._agents.lock:
            positions = {c.mark: c.end.position for c in self._agents.live()}
            self._agents.emit(events.SavePoint(positions))

    def saved(self, point: events.SavePoint) -> dict[str, Any]:
        agents = self._agents
        with agents.lock:
            found = [
                {"host": attrs.asdict(c.host), "mark": c.mark, "hostname": c.hostname}
                | {"has_left": c.has_left}
                | {"position": point.positions.get(c.mark), **c.end.saved(), **c.starts.saved()}
                for c in agents.by_node.values()
            ]
        return {
            "agents": found,
            "interfaces": {**agents.interfaces},
            "leasable": {**agents.leasable},
            "addresses": sorted(agents.addresses),
            "idle": [host.name for host in agents.idle],
        }

    def commit(self, saved: Mapping[str, Any], path: str) -> None:
        by_mark = {one["mark"]: one for one in saved["agents"] if one["position"] is not None}
        with self._agents.lock:
            for connection in (c for c in self._agents.live() if c.mark in by_mark):
                connection.keep(self._agents.request.reconnect, path)
                connection.end.release(by_mark[connection.mark]["order"])
                connection.end.saved_position = by_mark[connection.mark]["position"]

    def release_unsaved(self) -> None:
        with self._agents.lock:
            for connection in self._agents.live():
                connection.end.release_unsaved()

    def adopt(self, saved: Mapping[str, Any]) -> None:
        agents = self._agents
        agents.interfaces, agents.leasable = saved["interfaces"], saved["leasable"]
        for one in saved["agents"]:
            host = Host(**one["host"] | {"if_abandoned": tuple(one["host"]["if_abandoned"])})
            agents.by_node[host.name] = agents.new_connection(host, one["mark"])
            agents.by_node[host.name].restore(one)
        agents.addresses = set(saved.get("addresses", ()))
        agents.idle = [agents.by_node[name].host for name in saved.get("idle", ())]
        agents.names = {name for name, own in agents.by_node.items() if not own.has_left}
        starts = (start.job for c in agents.greeted() for start in c.starts.by_name.values())
        for job in sorted(starts, key=lambda job: job.start_id):
            agents.by_job[job.name] = agents.by_node[job.node]
        agents.obtain(attrs.evolve(agents.request, adopted=[*agents.by_node]))

    def reconnect(self) -> None:
        self._agents.start_beats()
        for connection in self._agents.greeted():
            self._agents.reconnector.begin(connection)

    def let_go(self) -> None:
        self._agents.closed.set()
        in_parallel(lambda c: c.close(0, goodbye=False), self._agents.connections)
        self._agents.transport.detach()
