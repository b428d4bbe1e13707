"""Putting together what a job's Python, and the children that it has spawned, have imported."""

from __future__ import annotations

from .. import wire

_MOST_CHILDREN = 16


class Record:
    """The latest note of each process."""

    def __init__(self) -> None:
        self._notes: dict[float, wire.Message] = {}
        self._is_new = False

    def add(self, note: wire.Message) -> None:
        if note["born"] in self._notes or len(self._notes) <= _MOST_CHILDREN or not note["born"]:
            self._notes[note["born"]], self._is_new = note, True

    def take_news(self) -> wire.Message | None:
        if not (self._is_new and 0 in self._notes):
            return None
        self._is_new, (own, *rest) = False, (self._notes[born] for born in sorted(self._notes))

        def part(note: wire.Message) -> wire.Message:
            changes = wire.changes(own["env"], note["env"], gone=None)
            return {"stages": note["stages"], "script": note["script"], "changes": changes}

        return part(own) | {"children": list(map(part, rest))}
