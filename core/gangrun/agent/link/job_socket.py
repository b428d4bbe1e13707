"""The agent's end of the socket on which jobs send heartbeats and discovery requests.

It is an abstract Unix socket, so that no file is ever left behind.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import socket

from .. import wire
from ..loop import Channel, Loop
from .agent_end import AgentEnd
from .peer import is_own_user


class JobSocket:
    """Relays each job's requests to the launcher, and the answers back.

    While no supervisor is heard, it answers what it can from its last view of the built-in store.
    """

    def __init__(self, loop: Loop, uplink: AgentEnd) -> None:
        self.name = f"gangrun-{os.urandom(8).hex()}"
        self._loop, self._uplink = loop, uplink
        self._callers: dict[int, Channel] = {}
        self._relayed: set[int] = set()
        self._unanswered: dict[int, wire.Message] = {}
        self._puts: dict[str, tuple[int, wire.Message]] = {}
        """By key. An entry lasts as long as its caller, so a new supervisor must be told of it."""
        self.view: dict[str, str] = {}
        uplink.on_quiet, uplink.on_new_supervisor = self._answer_all_from_view, self._ask_again
        self._numbers = itertools.count()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + self.name)
        self._listener.listen(1024)
        self._listener.setblocking(False)
        loop.on_readable(self._listener.fileno(), self._accept)

    def reply(self, caller: int, answer: wire.Message) -> None:
        if self._unanswered.pop(caller, None):
            self._callers[caller].send(answer)

    def close(self) -> None:
        self._loop.forget(self._listener.fileno())
        self._listener.close()
        for channel in list(self._callers.values()):
            channel.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
            if is_own_user(connection):
                self._connect(next(self._numbers), connection.detach())

    def _connect(self, caller: int, fd: int) -> None:
        def hung_up() -> None:
            del self._callers[caller]
            self._unanswered.pop(caller, None)
            self._puts = {key: put for key, put in self._puts.items() if put[0] != caller}
            if caller in self._relayed:
                self._relayed.remove(caller)
                self._uplink.send("call", caller=caller, request=None)

        take = functools.partial(self._take, caller)
        self._callers[caller] = Channel(self._loop, fd, take, hung_up)

    def _take(self, caller: int, request: wire.Message) -> None:
        if request.get("op") == "heartbeat":  # It has no answer, and counts after an outage too.
            self._uplink.send("heartbeat", job=request.get("job"))
            return
        self._unanswered[caller] = request
        if request.get("op") == "put":
            self._puts[str(request.get("key"))] = caller, request
        elif request.get("op") == "delete":
            self._puts.pop(str(request.get("key")), None)
        if not (self._uplink.is_quiet and self._answer_from_view(caller, request)):
            self._relay(caller, request)

    def _relay(self, caller: int, request: wire.Message) -> None:
        self._relayed.add(caller)
        self._uplink.send("call", caller=caller, request=request)

    def _answer_from_view(self, caller: int, request: wire.Message) -> bool:
        op, root = request.get("op"), f"{request.get('root')}/"
        if op in ("subtree", "watch"):
            entries = {key: value for key, value in self.view.items() if key.startswith(root)}
            if entries != request.get("seen"):
                self.reply(caller, {"entries": entries})
        elif op == "admit":
            self.reply(caller, {"admitted": False})
        return caller not in self._unanswered

    def _answer_all_from_view(self) -> None:
        for caller, request in list(self._unanswered.items()):
            self._answer_from_view(caller, request)

    def _ask_again(self) -> None:
        done = (put for put in self._puts.values() if self._unanswered.get(put[0]) is not put[1])
        for caller, request in (*done, *self._unanswered.items()):
            self._relay(caller, request)
