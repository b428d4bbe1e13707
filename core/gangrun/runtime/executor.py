"""Carries out the supervisor's actions."""

from collections.abc import Callable, Mapping

from gangrun.engine import Role
from gangrun.policy import actions
from gangrun.protocols import Launcher
from gangrun.record.writer import RunWriter
from gangrun.runtime.plugin_events import PluginEvents
from gangrun.runtime.publisher import Publisher
from gangrun.stores import layout


class Clerk:
    def __init__(
        self,
        launcher: Launcher,
        publisher: Publisher,
        writer: RunWriter,
        plugin_events: PluginEvents,
        roles: Mapping[str, Role],
        enrol: Callable[[str, Role | None], None],
        say: Callable[[str], None],
    ) -> None:
        self._launcher, self._publisher, self._writer = launcher, publisher, writer
        self._plugin_events, self._roles, self._enrol, self._say = plugin_events, roles, enrol, say

    def perform(self, action: actions.Action) -> None:
        match action:
            case actions.Record(event, fields):
                self._plugin_events.send(self._writer.note(event, fields))
            case actions.Reserve(job, node, blocks):
                self._launcher.reserve(job, node, blocks)
            case actions.Submit(job):
                self._publisher.flush()  # A trainer finds the servers that it waited for.
                role = self._roles.get(job.name.partition("/")[0])  # A fork server has none.
                self._writer.begin_log(job.name, role.spec.log_file if role else None)
                self._launcher.submit(job)
            case actions.Stop(job, grace):
                self._publisher.flush()  # No client is sent to a server that is going.
                self._launcher.stop(job, grace)
            case actions.Signal(job, signum):
                self._launcher.signal(job, signum)
            case actions.Dump(job):
                self._launcher.dump(job)
            case actions.Reply(to, answer):
                self._publisher.flush()
                to(answer)
            case actions.Publish(server, waiting):
                self._list(server.role, server.index, {waiting: layout.encode(server)})
            case actions.Withdraw(role, index):
                self._list(role, index, {})
            case actions.Announce(name, value):
                self._publisher.set(*layout.about_entry(self._writer.id, name, value))
            case actions.Enrol(name, role):
                self._enrol(name, role)
            case actions.Say(text):
                self._say(text)

    def _list(self, role: str, index: int, entries: dict[bool, str]) -> None:
        """A server is either offered or waiting, or it is neither."""
        manual = self._roles[role].spec.admission == "manual"
        for waiting in (False, True) if manual else (False,):
            key = layout.server_key(self._writer.id, role, index, waiting=waiting)
            self._publisher.set(key, entries.get(waiting))
