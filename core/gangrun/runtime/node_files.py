"""The files on nodes that must outlast them, or follow a job: its outputs and its engine's logs."""

import glob
import os
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from gangrun.errors import Refusal
from gangrun.jobs import Node, outputs_folder
from gangrun.protocols import Launcher
from gangrun.record.directory import LOGS
from gangrun.record.files import private

if TYPE_CHECKING:
    from gangrun.policy.state import State


@attrs.define(eq=False, repr=False)
class NodeFiles:
    """Its methods wait for the nodes."""

    _launcher: Launcher
    _directory: str
    _say: Callable[[str], None]
    notes: list[str] = attrs.Factory(list)
    """For the closing report: where things were put."""

    def carry(self, old: str, new: Node, old_disk: str | None) -> None:
        """Give a job's new node what was written on its last, or else say that it lacks that."""
        lacks = f"{new.name} starts without the files that jobs wrote on {old}"
        try:
            note = self._launcher.carry_outputs(old, new.name)
        except Refusal as refusal:
            note = f"{lacks}: {refusal}"
        if not note and old_disk and old_disk != new.disk:
            note = f"{lacks} by a relative path, unless they share that folder"
        if note:
            self._say(note)

    def keep(self, state: "State", has_failed: bool) -> None:
        """Fetch what would be lost with the nodes."""
        try:
            self._launcher.fetch_outputs()
        except Refusal as refusal:
            self.notes += (f"not fetched: {problem}" for problem in refusal.problems)
        if glob.glob(f"{glob.escape(outputs := outputs_folder(self._directory))}*/"):
            self.notes.append(f"files that were fetched from nodes: {outputs}")
        if has_failed or state.restart_count:
            self._keep_engine_logs(state)

    def _keep_engine_logs(self, state: "State") -> None:
        for name, role in state.roles.items():
            nodes = {slot.node for gang in state.gangs[name] for slot in gang.plan.slots}
            reachable = (state.nodes[node].node for node in nodes - state.unreachable.keys())
            asked = {
                n.name: self._launcher.read_logs(n.name, found)
                for n in reachable
                if (found := role.engine.own_logs(role, n))
            }
            folder = f"{self._directory}/{LOGS}/{name}"
            for node, wait in asked.items():
                seen = Counter[str]()
                for file, text in sorted(wait().items(), reverse=True):
                    os.makedirs(f"{folder}/{node}", 0o700, exist_ok=True)
                    seen[own := os.path.basename(file)] += 1
                    earlier = f".{seen[own] - 1}" * (seen[own] > 1)  # That of an earlier attempt.
                    with open(f"{folder}/{node}/{own}{earlier}", "w", opener=private) as log:
                        log.write(text)
            if asked and os.path.isdir(folder):
                self.notes.append(f"{role.engine_name}'s own logs: {folder}")
