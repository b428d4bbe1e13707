"""The SSH `Transport`: one connection and one agent for each host."""

import functools
from collections.abc import Callable, Sequence

import attrs

from gangrun import CodeSync, Host, Refusal, RemoteShell, Request, Stream, Transport
from gangrun.events import Event, Notice
from gangrun_ssh import hosts
from gangrun_ssh.config import Unreachable
from gangrun_ssh.connector import Connector
from gangrun_ssh.hosts import Target
from gangrun_ssh.stream import ChannelStream


class SshTransport(Transport):
    """Connects to each host, copies the code there if asked, and starts Python."""

    def __init__(
        self, targets: Sequence[Target], config: str | None, shell: RemoteShell, *, sync: bool
    ) -> None:
        self._targets = {target.name: target for target in targets}
        self._shell, self._sync = shell, sync
        self._connector = Connector(config)

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        chosen = hosts.choose(list(self._targets.values()), request)
        if self._sync:
            self.code = CodeSync(request)
            notify(Notice(f"syncing {self.code}"))
        return list(map(self._host, chosen))

    def hosts_named(self, names: Sequence[str]) -> Sequence[Host]:
        """A new host's name is all that was typed, so that a later supervisor can reach it."""
        targets, mistakes = hosts.read([" ".join(names)], None)
        if mistakes:
            raise Refusal(*mistakes)
        known = self._targets | {str(target): target for target in self._targets.values()}
        return [self._host(known.get(str(t)) or attrs.evolve(t, name=str(t))) for t in targets]

    def request_hosts(self, count: int) -> None:
        raise Refusal("over SSH, nodes are added by name, as in `launch join RUN gpu5`")

    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        shell = self._shell
        try:
            connection = self._connector.reconnect(self._target(host))
            if self.code:
                # The set-up lines may need the copy, and may themselves make that Python.
                receiver = RemoteShell(python=shell.python, any_python=True)
                run_python = functools.partial(ChannelStream, connection, receiver)
                shell = attrs.evolve(shell, folder=self.code.folder_on(host.name, run_python))
            return ChannelStream(connection, shell, python_args)
        except (Unreachable, ValueError) as error:
            raise Refusal(f"{host.name}: {error}") from None

    def detach(self) -> None:
        self.close()  # Nothing is held on the hosts.

    def close(self) -> None:
        if self.code:
            self.code.close()
        self._connector.close()

    def give_up(self, host: Host) -> bool:
        self._connector.disconnect(self._target(host))
        return True

    def _target(self, host: Host) -> Target:
        return self._targets.get(host.name) or Target.parse(host.name)

    def _host(self, target: Target) -> Host:
        return Host(target.name, slots=target.slots, has_code=self._sync, can_leave=True)
