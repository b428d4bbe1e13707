"""The slow work that comes before the supervisor can place jobs: nodes, leases and code."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from gangrun.errors import Refusal
from gangrun.jobs import Node, Request
from gangrun.plan.blueprint import Blueprint
from gangrun.policy import commands
from gangrun.protocols import Launcher, NameResolver
from gangrun.record.writer import RunWriter
from gangrun.runtime.commands.node_commands import NodeCommands
from gangrun.runtime.device_leases import DeviceLeases
from gangrun.runtime.guardian import Guardian
from gangrun.runtime.replies import RUN_ENDED, Replies
from gangrun.spec.changes import RunFile
from gangrun.stores import layout

if TYPE_CHECKING:
    from gangrun.policy.supervisor import Supervisor


@attrs.define(eq=False, repr=False)
class Preparer:
    """Obtains nodes, leases devices and copies code. One thread calls its methods, which wait."""

    _blueprint: Blueprint
    _writer: RunWriter
    _run_file: RunFile | None
    _launcher: Launcher
    leases: DeviceLeases
    _replies: Replies
    _supervisor: Callable[[], contextlib.AbstractContextManager["Supervisor"]]
    """While it is entered, the supervisor stands still."""
    _note: Callable[..., None]
    _guardian: Guardian | None
    _nodes: NodeCommands

    def begin_store(self, store: NameResolver, first_attempt: int) -> None:
        """Ready the store for a run that has no job yet. One that is adopted keeps its entries."""
        run_id = self._writer.id
        store.begin(run_id)
        for key in store.subtree(layout.run_root(run_id)) if first_attempt else ():
            store.delete(key)  # It is an earlier supervisor's, and has yet to expire.
        services = [name for name, role in self._blueprint.first_roles.items() if role.service]
        store.put(*layout.about_entry(run_id, "services", services))

    def acquire(self, request: Request, on_wait: Callable[[str], None]) -> Sequence[Node]:
        nodes = self._launcher.acquire(request)
        if request.snapshot and not all(node.folder for node in nodes):
            raise Refusal("snapshot: this backend cannot run jobs from one; remove it")
        self._note_nodes(nodes, request)
        return self.leases.acquire(nodes, on_wait)

    def take_over(
        self, nodes: Sequence[Node], leases: Mapping[str, Sequence[str]], request: Request
    ) -> None:
        """Take note of all the run's nodes, if this supervisor has not acquired each itself."""
        self._note_nodes(nodes, request)
        self.leases.take_over(nodes, leases)

    def _note_nodes(self, nodes: Sequence[Node], request: Request) -> None:
        self._writer.secrets.learn([node.env for node in nodes])
        marks = {node.name: node.mark for node in nodes if node.mark}
        patience = request.reconnect or request.node_timeout
        leftovers = {
            "marks": marks,
            "grace": request.grace,
            "patience": patience + request.total_grace,
        }
        self._note(leftovers=leftovers)
        if self._guardian and any(node.outlives_link for node in nodes):
            self._guardian.watch(leftovers)

    def carry_out(self, command: commands.Placing) -> None:
        """Lease all free devices while the supervisor takes up a command, and answer that."""
        with self._supervisor() as supervisor:  # A restart keeps its places, and needs no others.
            silent = [*supervisor.state.unreachable] * isinstance(command, commands.Restart)
        try:
            result = self._ask(commands.Taken, *self.leases.take_free(silent))
            if result is not RUN_ENDED and isinstance(command, commands.Restart):
                result = self._restart(command)
            elif result is not RUN_ENDED and isinstance(command, commands.Scale):
                result = self._scale(command)
            elif result is not RUN_ENDED:
                result = self._ask(type(command), *command[1:])
        except Refusal as refusal:
            result = type(refusal)(*map(self._writer.secrets.clean, refusal.problems))
        self._replies.settle(command.id, result)
        self.trim_leases()

    def trim_leases(self) -> None:
        if self.leases.holds_any:
            with self._supervisor() as supervisor:
                needed, silent = supervisor.needed_devices(), [*supervisor.state.unreachable]
            self.leases.keep_only(needed, silent)

    def _scale(self, command: commands.Scale) -> object:
        from gangrun.policy.gangs.scaling import Shortage

        try:
            return self._ask(commands.Scale, *command[1:])
        except Shortage as shortage:
            try:
                self._nodes.request(shortage.nodes, is_invited=False)
            except Refusal as refusal:
                raise Refusal(f"{shortage}\n{refusal}") from None
        return self._ask(commands.Scale, *command[1:])

    def _restart(self, command: commands.Restart) -> object:
        from gangrun.runtime.commands.restart_preparation import RestartPreparation

        with self._supervisor() as supervisor:
            roles, places = dict(supervisor.state.roles), supervisor.nodes_of(command.target)
        preparation = RestartPreparation(
            self._blueprint, self._writer, self._run_file, roles, places
        )
        preparation.prepare(command.overrides, self._launcher)
        if (
            done := self._ask(commands.Restart, command.target, (), preparation.specs)
        ) is RUN_ENDED:
            return done
        preparation.record(self._note)
        return "\n".join([*preparation.notes, str(done)])

    def _ask(self, kind: Callable[..., commands.Command], *fields: object) -> object:
        return self._replies.send(kind, *fields, is_prepared=True).result()
