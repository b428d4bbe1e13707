"""The real supervisor and both real ends of each link, with streams in memory and no clock."""

import collections
import copy
import itertools
import json

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.agent.link.agent_end import AgentEnd
from gangrun.launcher.link.launcher_end import LauncherEnd
from gangrun.logscan.evidence import Evidence
from gangrun.policy import actions, commands, state_json
from gangrun.policy.state import State
from gangrun.policy.supervisor import Supervisor

PATIENCE, SILENCE = 20, 4


class Stream:
    """Frames in both directions. One that is `is_stalled` keeps them, and may deliver them late."""

    def __init__(self, supervisor):
        self.supervisor, self.up, self.down = supervisor, collections.deque(), collections.deque()
        self.is_stalled = self.is_closed = False


def decode(frame):
    [pair] = wire.Decoder().feed(frame)
    return pair


class Agent:
    """A node whose jobs print a line a second, and take their whole grace to stop."""

    def __init__(self, world, name):
        self.world, self.name, self.stream = world, name, Stream(0)
        self.end = AgentEnd(lambda: world.now, self.stream.up.append, self.obey, self.end_jobs)
        self.end.begin({"supervisor": 0, "period": 1, "patience": PATIENCE}, "")
        self.jobs, self.stop_at, self.hung, self.newest = {}, {}, set(), 0
        self._ports = itertools.count(1000)

    def obey(self, message):
        assert self.stream.supervisor == self.newest, "it obeys two supervisors"
        job = message.get("job")
        match message["op"]:
            case "reserve":
                self.end.send("reserved", job=job, ports={"main": next(self._ports)})
            case "check":
                self.end.send("checked")
            case "inspect" if job in self.jobs:
                self.end.send("inspected", job=job, start_id=self.jobs[job])
            case "stop" if job in self.jobs:
                self.stop_at.setdefault(job, self.world.now + message["grace"])
            case "submit":
                self.world.note_start(job, start := message["start_id"])
                self.jobs[job] = start
                self.end.send("started", job=job, start_id=start)

    def end_jobs(self):
        for job in self.jobs:
            self.stop_at.setdefault(job, self.world.now + self.world.grace)

    def exit(self, job, code):
        start = self.jobs.pop(job)
        self.stop_at.pop(job, None)
        self.hung.discard(job)
        self.end.send("exited", job=job, start_id=start, code=code)
        self.end.send("ended", job=job, start_id=start)

    def tick(self):
        self.end.beat()
        for job, start in list(self.jobs.items()):
            if self.stop_at.get(job, float("inf")) <= self.world.now:
                self.exit(job, -15)
            elif job not in self.hung:
                self.world.printed[start] += (line := b"%d\n" % self.world.now)
                self.end.send("output", line, job=job, start_id=start)

    def read(self):
        while self.stream.down and not (self.stream.is_stalled or self.end.closed):
            self.end.receive(decode(self.stream.down.popleft())[0])
        if self.stream.is_closed and not self.stream.is_stalled:
            self.end.on_stream_end()

    def attach(self, request):
        """The new stream, or else why there is none."""
        verdict = "gone" if self.end.closed else self.end.verdict(request)
        if verdict != "attached":
            return verdict
        self.stream.is_closed = True
        self.stream, self.newest = (
            Stream(request["supervisor"]),
            max(self.newest, request["supervisor"]),
        )
        self.end.attach(request, self.stream.up.append)
        return self.stream


@attrs.define
class Contact:
    end: LauncherEnd
    stream: Stream | None
    heard_at: float
    is_in_outage: bool = False
    is_lost: bool = False


class Launch:
    """One supervisor with its ends of the links. It saves as the runtime does."""

    def __init__(self, world, saved=None):
        self.world, self.number, self.contacts = world, world.claims, {}
        self.logs, self.is_over = collections.defaultdict(bytes), False
        for name, agent in world.agents.items():
            end = LauncherEnd(lambda: world.now, agent.stream.down.append, is_adoptable=True)
            self.contacts[name] = Contact(
                end, None if saved else agent.stream, world.now, bool(saved)
            )
            if saved:
                end.restore(own := saved["links"][name], own["position"])
                self.contacts[name].is_lost = own["is_lost"]
            else:
                end.send({"op": "keep", "seconds": PATIENCE})
                agent.read()
        if saved:
            self.logs.update(saved["logs"])
            state = state_json.loads(saved["state"], world.blueprint.plugins)
        else:
            state = State("id", "/run", world.now, world.now)
        self.supervisor = Supervisor(world.blueprint, state)
        self.handle(commands.Adopted() if saved else commands.Acquired(world.nodes))

    def handle(self, event):
        for action in self.supervisor.handle(event, self.world.now):
            match action:
                case actions.Reserve(job, node):
                    self.send(node, "reserve", job=job)
                case actions.Check(node):
                    self.send(node, "check")
                case actions.Submit(job):
                    self.send(job.node, "submit", job=job.name, start_id=job.start_id)
                case actions.Stop(job, grace):
                    self.send(self.node_of(job), "stop", job=job, grace=grace)
                case actions.Ask(job):
                    self.send(self.node_of(job), "inspect", job=job)
                case actions.Carry(old, new):
                    self.handle(commands.Carried(old, new.name))

    def node_of(self, job):
        state = self.supervisor.state
        return state.leases[state.jobs[job].start_id].node

    def send(self, node, op, **fields):
        if not self.contacts[node].is_lost:
            self.contacts[node].end.send({"op": op, **fields})

    def save(self):
        if self.number < self.world.claims:
            return
        links = {
            name: own.end.saved() | {"position": own.end.position, "is_lost": own.is_lost}
            for name, own in self.contacts.items()
        }
        state = state_json.dumps(self.supervisor.state, self.world.blueprint.plugins)
        self.world.saved = {
            "state": state,
            "links": json.loads(json.dumps(links)),
            "logs": copy.copy(self.logs),
        }
        for own in self.contacts.values():
            own.end.release(own.end.order)
            own.end.saved_position = own.end.position

    def read(self, name, own):
        while own.stream and own.stream.up and not (own.stream.is_stalled or own.is_lost):
            message, payload = decode(own.stream.up.popleft())
            own.heard_at = self.world.now
            if message["op"] == "hello":
                own.end.resume(message, own.stream.down.append)
            elif message := own.end.receive(message):
                self.take(name, message, payload)
            if own.is_in_outage and own.end.has_caught_up:
                own.is_in_outage = False
                self.handle(events.NodeReconnected(name))

    def take(self, name, message, payload):
        job, tag = message.get("job"), {"start_id": message.get("start_id")}
        if message["op"] == "output":
            self.logs[message["start_id"]] += payload
            self.send(name, "credit", size=len(payload))
            printed_at = self.world.now - message.get("age", 0)
            self.handle(commands.Activity({job: Evidence(printed_at=printed_at)}))
            return
        make = {
            "reserved": lambda: events.Reserved(job, message["ports"]),
            "checked": lambda: events.Checked(name),
            "started": lambda: events.Started(job, 1, **tag),
            "inspected": lambda: events.Inspected(job, (), **tag),
            "exited": lambda: events.Exited(job, message["code"], **tag),
            "ended": lambda: events.Ended(job, **tag),
        }
        if message["op"] == "started":
            self.handle(commands.Activity({job: Evidence(printed_at=self.world.now)}))
        self.handle(make[message["op"]]())

    def tick(self):
        self.handle(None)
        for name, own in self.contacts.items():
            if not own.is_lost:
                self.send(name, "beat")
                self.watch(name, own, self.world.now - own.heard_at)

    def watch(self, name, own, silence):
        has_closed = own.stream and own.stream.is_closed and not own.stream.is_stalled
        if own.stream and (has_closed or silence > SILENCE):
            own.stream.is_closed, own.stream = True, None
            if own.end.has_stream:
                own.end.break_off()
            own.is_in_outage = True
            self.handle(events.NodeUnreachable(name, "broken", silence))
        if silence > PATIENCE:
            own.is_lost = True
            self.handle(events.NodeLost(name, "silent", stops_within=0))
        elif not own.stream and name not in self.world.cut:
            answer = self.world.agents[name].attach(own.end.request(self.number))
            assert answer != "outdated"
            self.is_over |= answer == "superseded"
            own.stream = answer if isinstance(answer, Stream) else None


class World:
    """The nodes, and the supervisors that live. Each `tick` is a second."""

    def __init__(self, blueprint, nodes):
        self.blueprint, self.nodes, self.now = blueprint, nodes, 1.0
        self.grace = max(role.grace for role in blueprint.roles.values())
        self.claims, self.saved, self.cut = 0, None, set()
        self.printed, self.started = collections.defaultdict(bytes), {}
        self.agents = {node.name: Agent(self, node.name) for node in nodes}
        self.launches = [Launch(self)]
        self.launches[0].save()

    def note_start(self, job, start):
        assert start not in self.started, "a command was carried out twice"
        assert not any(job in agent.jobs for agent in self.agents.values()), "two attempts run"
        self.started[start] = job

    def resume(self):
        self.claims += 1
        self.launches.append(Launch(self, self.saved))

    def kill(self):
        for own in (own for launch in self.launches for own in launch.contacts.values()):
            if own.stream:
                own.stream.is_closed = True
        self.launches = []

    def tick(self, saves):
        """`saves` is asked whether the disk takes a save just now."""
        self.now += 1
        self.launches = [launch for launch in self.launches if not launch.is_over]
        for agent in self.agents.values():
            agent.tick()
        for launch in self.launches:
            launch.tick()
        for _ in range(3):
            for name, agent in self.agents.items():
                agent.stream.is_stalled |= name in self.cut
                agent.read()
            for launch in self.launches:
                for name, own in launch.contacts.items():
                    launch.read(name, own)
                if any(own.end.held for own in launch.contacts.values()) and saves():
                    launch.save()
