"""Callers who wait for a role to be up, or to be done."""

from gangrun.errors import Refusal
from gangrun.policy.commands import Await, Reply
from gangrun.policy.context import Board
from gangrun.policy.state import Phase


class Waiters:
    def __init__(self, board: Board) -> None:
        self._board, self._roster = board, board.roster
        self._waiting: dict[tuple[str, str], list[Reply]] = {}

    def add(self, order: Await) -> None:
        if self._board.role(order.role).service and order.until == "done":
            raise Refusal(f"'{order.role}' is a service, and so never finishes")
        self._waiting.setdefault((order.role, order.until), []).append(order.reply)

    def answer(self) -> None:
        for name, until in list(self._waiting):
            if answer := self._answer(name, until):
                for reply in self._waiting.pop((name, until)):
                    self._board.reply(reply, **answer)

    def _answer(self, name: str, until: str) -> dict[str, object] | None:
        roster = self._roster
        if name not in roster.roles:
            return {"refusal": Refusal(f"the role '{name}' was removed")}
        if until == "done":
            if name in roster.unfinished or not roster.all_in(name, Phase.ENDED):
                return None
            count = sum(len(gang.jobs) for gang in roster.of(name, Phase.ENDED))
            return {"done": [f"{name}/{index}" for index in range(count)]}
        if self._board.outcome or not roster.all_in(name, Phase.UP, Phase.DRAINING, Phase.ENDED):
            return None
        gangs = [gang for gang in roster.of(name, Phase.UP, Phase.ENDED) if not gang.removed]
        if not gangs or not all(gang.whole or not gang.role.service for gang in gangs):
            return None  # One has just failed, or the role is being removed.
        return {"done": sorted(map(self._board.server, gangs), key=lambda server: server.index)}
