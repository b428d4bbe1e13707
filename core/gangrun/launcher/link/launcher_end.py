"""The launcher's end of the link to one agent. It does no I/O, and has no lock."""

import collections
from collections.abc import Callable

from gangrun.agent import wire
from gangrun.agent.link.protocol import FOR_NOW, Link, Phase, Write

_SAVED_COMMANDS = ("reserve", "submit", "stop", "signal", "warn", "check")
"""The commands that follow from the supervisor's state."""
_CLOCK_SAMPLES = 32
_FOR_ONE_SUPERVISOR = ("call", "answer", "usage", "inspected")
_AGED = ("output", "started", "probed", "stepped", "waiting", "exited")


class LauncherEnd:
    """Sends commands, and takes the agent's messages, each just once.

    If the run `is_adoptable`, a command waits until the state that it follows from is saved, and
    the agent keeps its messages until they are part of a saved state.
    """

    def __init__(self, now: Callable[[], float], write: Write, *, is_adoptable: bool) -> None:
        self._now, self._link, self._is_adoptable = now, Link(write), is_adoptable
        self.order = self.saved_position = 0
        self.held: collections.deque[wire.Message] = collections.deque()
        self._backlog_end = self._inherited = 0
        self._echo = 0.0
        self._restored_order: int | None = None
        """Until the agent has answered, it can have had later ones only from another supervisor."""
        self._leads = collections.deque[float](maxlen=_CLOCK_SAMPLES)

    @property
    def position(self) -> int:
        """How many of the agent's messages have been taken."""
        return self._link.received

    @property
    def clock_lead(self) -> float:
        """How far our clock is ahead of the agent's, by the quickest of its recent beats."""
        return min(self._leads, default=0.0)

    @property
    def has_stream(self) -> bool:
        return self._link.phase is Phase.OPEN

    @property
    def has_caught_up(self) -> bool:
        """All that the agent had queued in an outage has come."""
        return self.has_stream and self.position >= self._backlog_end

    def send(self, message: wire.Message) -> None:
        if message["op"] in ("beat", "credit"):
            confirms = self.saved_position if self._is_adoptable else self.position
            self._send(message | {"confirms": confirms, "echo": self._echo})
        elif self._is_adoptable and message["op"] in _SAVED_COMMANDS:
            self.order += 1
            self.held.append(message | {"order": self.order})
        else:
            self._send(message)

    def release(self, order: int) -> None:
        """Send the held commands, up to this one."""
        while self.held and self.held[0]["order"] <= order:
            self._send(self.held.popleft())

    def release_unsaved(self) -> None:
        """Send the held commands, but for `reserve`, with which a job comes to a new place.

        A new supervisor looks for a job only where it was saved, and would start it twice.
        """
        held = sorted(self.held, key=lambda command: command["op"] == "reserve")
        if held != [*self.held]:  # With new numbers, the agent is ahead of any save under way.
            self.held.clear()
            for command in held:
                self.send(command)
        while self.held and self.held[0]["op"] != "reserve":
            self._send(self.held.popleft())

    def receive(self, message: wire.Message) -> wire.Message | None:
        """The message as it is to be handled, or None if it needs no more."""
        self._link.receive(message)
        op, sent_at = message["op"], message.pop("at")
        if op == "beat":
            self._echo = sent_at
            self._leads.append(self._now() - sent_at)
            return None
        if op not in FOR_NOW and self.position <= self._inherited and op in _FOR_ONE_SUPERVISOR:
            return None
        if op in _AGED and self.position <= self._backlog_end:
            message["age"] = max(self._now() - self.clock_lead - sent_at, 0)
        return message

    def break_off(self) -> None:
        self._link.break_off()

    def request(self, supervisor: int) -> wire.Message:
        """What asks the agent to go on over a new stream."""
        order = self.order if self._restored_order is None else self._restored_order
        where = {"position": self.position, "order": order}
        return {"op": "attach", "supervisor": supervisor, **where}

    def resume(self, answer: wire.Message, write: Write) -> None:
        self._echo, self._restored_order = answer["at"], None
        self._leads.clear()
        self._leads.append(self._now() - answer["at"])
        self._backlog_end, self._inherited = answer["end"], answer["inherited"]
        self._link.resume(write, answer["position"])
        self.send({"op": "beat"})

    def saved(self) -> wire.Message:
        spool, decoder = self._link.spool, wire.Decoder()
        sent = (m for n in range(spool.first, spool.end) for m, _ in decoder.feed(spool[n]))
        return {"order": self.order, "orders": [m for m in (*sent, *self.held) if "order" in m]}

    def restore(self, saved: wire.Message, position: int) -> None:
        """Go on from another supervisor's end. This one has no stream yet."""
        self.break_off()
        self._link.received = self.saved_position = position
        self.order = self._restored_order = saved["order"]
        self.held.extend(saved["orders"])
        self.release(self.order)

    def _send(self, message: wire.Message) -> None:
        self._link.send(message)
        while self._link.write_next():
            pass
