"""Carrying out `join` and `drain`, which wait for the backend and for the supervisor in turn."""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from gangrun.errors import Refusal
from gangrun.policy import commands
from gangrun.protocols import Launcher
from gangrun.runtime.replies import RUN_ENDED, Replies
from gangrun.spec.hosts import MOST_HOSTS
from gangrun.status import RunStatus
from gangrun.wording import counted, listed


class _RunEnded(Exception):
    """The run has ended while a command was under way."""


@attrs.define(eq=False, repr=False)
class NodeCommands:
    """Each command has a thread of its own."""

    _launcher: Launcher
    _replies: Replies
    _status: Callable[[], RunStatus]

    def join(self, hosts: Sequence[str]) -> object:
        if not any(host[:1] == "+" or host.isdecimal() for host in hosts):
            return self._until_the_end(self._join_named, hosts)
        if not (found := re.fullmatch(r"\+([1-9][0-9]{0,5})", " ".join(hosts))):
            raise Refusal("give either hosts, or a number of nodes with a plus, as in +2")
        if int(found[1]) > MOST_HOSTS:
            raise Refusal(f"at most {MOST_HOSTS:,} nodes can be had; ask for fewer")
        return self.request(int(found[1]), is_invited=True)

    def request(self, count: int, *, is_invited: bool) -> object:
        return self._until_the_end(self._request, count, is_invited)

    def _request(self, count: int, is_invited: bool) -> str:
        self._ask(commands.Expect, count, is_invited)
        try:
            self._launcher.request_nodes(count)
        except Refusal:
            self._ask(commands.Expect, -count, is_invited)
            raise
        return f"asked for {counted(count, 'more node')}; launch status shows each once it has come"

    def drain(self, nodes: Sequence[str]) -> object:
        return self._until_the_end(self._drain, nodes)

    def _drain(self, nodes: Sequence[str]) -> str:
        return f"{self._ask(commands.Drain, nodes)}\n{self._await(nodes, 'left', 'given up')}"

    def _join_named(self, hosts: Sequence[str]) -> str:
        self._ask(commands.Expect, 0, False)  # It answers once the run has its first nodes.
        if lost := [host for host in hosts if self._status().nodes.get(host) == "lost"]:
            self._drain(lost)
        nodes = self._launcher.add_nodes(hosts)
        self._ask(commands.Join, nodes)
        return self._await([node.name for node in nodes], "joined", "joined")

    def _await(self, nodes: Sequence[str], until: str, done: str) -> str:
        problems, settled = list[str](), list[str]()
        for node in nodes:
            try:
                self._ask(commands.AwaitNode, node, until)
                settled.append(node)
            except Refusal as refusal:
                problems += refusal.problems
        text = f"{done}: {listed(settled)}"
        if problems:
            raise Refusal("\n".join([*problems, *[text] * bool(settled)]))
        return text

    def _ask(self, kind: Callable[..., commands.Command], *fields: object) -> object:
        if (answer := self._replies.send(kind, *fields).result()) is RUN_ENDED:
            raise _RunEnded
        return answer

    @staticmethod
    def _until_the_end(work: Callable[..., str], *args: Any) -> object:
        with contextlib.suppress(_RunEnded):
            return work(*args)
        return RUN_ENDED
