"""Hosts in memory. Each agent has the real end of the link, and jobs that are only records."""

import collections
import itertools

import attrs

from gangrun import Backend, Host, Refusal, Transport
from gangrun.agent import wire
from gangrun.agent.boot import RESUMABLE
from gangrun.agent.link.agent_end import AgentEnd
from gangrun.launcher.agent_launcher import AgentLauncher
from support.simulated_time import Process

CONNECT_TIMEOUT = 10


@attrs.define(eq=False)
class Job:
    """One start, which does what the words of its command say.

    `count` prints a line a second, `stubborn` takes its whole grace, and `slow` is not ready yet.
    """

    agent: "Agent"
    name: str
    order: dict
    env: dict
    printed: bytes = b""
    mates: set[str] = attrs.Factory(set)
    """The jobs of its gang that it has run beside."""
    is_hung: bool = False
    stop_at: float = float("inf")

    @property
    def host(self):
        return self.agent.machine.name

    @property
    def attempt(self):
        return int(self.env["GANGRUN_ATTEMPT"])

    def print(self, text):
        self.printed += (line := f"{text}\n".encode())
        self.agent.end.send("output", line, job=self.name)

    def exit(self, code=0):
        del self.agent.jobs[self.name]
        self.agent.end.send("exited", job=self.name, code=code, hint="")
        self.agent.end.send("ended", job=self.name)

    def raises(self, error):
        self.print(f'Traceback (most recent call last):\n  File "t.py", line 1, in main\n{error}')
        self.exit(1)

    def pass_probe(self):
        self.agent.end.send("probed", job=self.name, ok=True)

    def stop(self, grace):
        seconds = grace if "stubborn" in self.order["argv"] else 0
        self.stop_at = min(self.stop_at, self.agent.time.now + seconds)


class Stream:
    """An empty chunk ends it. While it is cut, it delivers nothing, and nothing is lost."""

    def __init__(self, machine):
        self.machine, self.time, self.owner = machine, machine.time, machine.time.process
        self.up, self.down = collections.deque(), collections.deque()
        self.has_ended = self._is_dropped = False

    def read(self):
        self.time.until(lambda: self._is_dropped or (self.up and self.machine.is_reachable))
        return b"" if self._is_dropped or not self.up[0] else self.up.popleft()

    def write(self, data):
        if self._is_dropped:
            raise BrokenPipeError
        self.down.append(data)

    def close(self, patience):
        self.down.append(b"")
        self.time.until(lambda: self._is_dropped or self._has_finished(), patience)
        self._is_dropped = True
        return ""

    def _has_finished(self):
        is_read = not (self.up and self.up[0])
        return self.has_ended and is_read and self.machine.is_reachable

    def end(self):
        self.has_ended = True
        self.up.append(b"")

    def hang_up(self):
        for direction in (self.up, self.down):
            direction.clear()
            direction.append(b"")
        self.has_ended = True

    def messages(self):
        """What the launcher sends, after the agent's code."""

        def read():
            self.time.until(lambda: self.down and self.machine.is_reachable)
            return self.down.popleft()

        decoder = wire.Decoder()
        if read():
            self.up.append(wire.GREETING)
            for data in iter(read, b""):
                yield from (message for message, _ in decoder.feed(data))


class Agent:
    """It answers each command as the real one does."""

    def __init__(self, machine, stream, hello, *, outlives):
        self.machine, self.time, self.stream, self.hello = machine, machine.time, stream, hello
        self.jobs, self.leases, self._env, self.outlives = {}, set(), {}, outlives
        self.end = AgentEnd(lambda: self.time.now, stream.up.append, self._obey, self._stop_jobs)
        self.end.begin(hello, "")
        self.end.send("hello", version=wire.VERSION, **machine.facts())
        self.time.spawn(self._live, machine.system)

    def serve(self, stream, messages):
        for message in messages:
            if stream is not self.stream or self.end.closed:
                return
            self.end.receive(message)
        if stream is self.stream:
            if self.end.keep:
                stream.end()
            self.end.on_stream_end()

    def _live(self):
        period, second = self.hello["period"], self.time.now + 1
        beat_at = self.time.now
        while self.jobs or not self.end.closed:
            if self.time.now >= beat_at:
                beat_at = self.time.now + period
                self.end.beat()
            if self.time.now >= second:
                second += 1
                for job in self.jobs.values():
                    if "count" in job.order["argv"] and not job.is_hung:
                        job.print(job.printed.count(b"\n") + 1)
            for job in self._due():
                job.exit(-9 if "stubborn" in job.order["argv"] else -15)
            wake_at = min(beat_at, second, *(job.stop_at for job in self.jobs.values()))
            self.time.until(self._has_news, wake_at - self.time.now)
        del self.machine.agents[self.hello["mark"]]
        self.stream.end()

    def _due(self):
        return [job for job in self.jobs.values() if job.stop_at <= self.time.now]

    def _has_news(self):
        return self._due() if self.jobs else self.end.closed

    def _stop_jobs(self):
        for job in self.jobs.values():
            job.stop(job.order["grace"])

    def _obey(self, message):
        send, name = self.end.send, message.get("job")
        match message["op"]:
            case "goodbye":
                self.end.close()
            case "reserve":
                ports = {block: next(self.machine.ports) for block in message["blocks"]}
                send("reserved", job=name, ports=ports)
            case "submit":
                wire.apply(self._env, message["env"])
                self.machine.hosts.note_start(job := Job(self, name, message, dict(self._env)))
                self.jobs[name] = job
                send("started", job=name, pid=len(self.machine.hosts.starts))
                if message["ready"] and "slow" not in message["argv"]:
                    job.pass_probe()
            case "stop" if name in self.jobs:
                self.jobs[name].stop(message["grace"])
            case "inspect" if name in self.jobs:
                send("inspected", job=name, clock=0, processes=[])
            case "check":
                self.machine.checks += 1
                send("checked", problem=self.machine.problem)
            case "measure":
                send("usage", jobs={}, devices={}, load={})
            case "lease":
                others = [own for own in self.machine.agents.values() if own is not self]
                held = {d: (f"run {o.hello['run_id']}", "lease") for o in others for d in o.leases}
                self.leases = set(message["wanted"]) - held.keys()
                send("answer", id=message["id"], holders=held)
            case "find" | "capture" | "read_logs":
                send("answer", id=message["id"], **self.machine.facts())


class Machine:
    """One host, and the faults that it can have."""

    def __init__(self, hosts, name, number):
        self.hosts, self.time, self.name, self._number = hosts, hosts.time, name, number
        self.system, self.agents, self.streams = Process(), {}, []
        self.is_cut, self.has_sshd, self.problem, self.checks = False, True, "", 0
        self.ports = itertools.count(20_000, 20)

    @property
    def is_reachable(self):
        return not self.is_cut and self.system.returncode is None

    def hang_up(self):
        for stream in self.streams:
            stream.hang_up()
        self.streams = []

    def crash(self):
        self.time.kill(self.system, -9)
        self.agents = {}

    def boot(self):
        self.system = Process()
        self.hang_up()

    def facts(self):
        devices = [str(number) for number in range(self.hosts.gpus)]
        return {
            **dict.fromkeys(("hostname", "machine"), self.name),
            **dict.fromkeys(("cache", "scratch", "socket", "model", "disk"), ""),
            **{key: [] for key in ("default_interfaces", "missing", "notes")},
            **{key: {} for key in ("env", "limits", "near", "checksums")},
            **dict.fromkeys(("devices", "present"), devices),
            "addresses": [("eth0", f"10.0.0.{self._number}/24")],
            "visibility": ["CUDA_VISIBLE_DEVICES"],
            "cpus": [0, 1],
            "user": [0, 0],
            "memory": 1 << 36,
            "python": "/usr/bin/python3",
            "folder": "/work",
            "has_driver": bool(devices),
            "is_astray": False,
        }

    def open(self, python_args):
        if not self.time.until(lambda: self.is_reachable, CONNECT_TIMEOUT):
            raise Refusal(f"{self.name}: the connection timed out")
        if not self.has_sshd:
            raise Refusal(f"{self.name}: the connection was refused")
        self.streams.append(stream := Stream(self))
        self.time.spawn(lambda: self._serve(stream, python_args), self.system)
        return stream

    def _serve(self, stream, python_args):
        def answer(**fields):
            stream.up.append(wire.encode({"op": "hello", "version": wire.VERSION, **fields}))

        first = next(messages := stream.messages(), {"op": ""})
        agent = self.agents.get(mark := first.get("mark"))
        listens = agent and agent.outlives and not agent.end.closed
        if first["op"] == "hello":
            outlives = RESUMABLE in python_args
            self.agents[mark] = agent = Agent(self, stream, first, outlives=outlives)
            return agent.serve(stream, messages)
        if first["op"] == "attach" and not listens:
            answer(result="gone", hostname=self.name)
        elif first["op"] == "attach" and (verdict := agent.end.verdict(first)) != "attached":
            answer(result=verdict)
        elif first["op"] == "attach":
            agent.stream.end()
            agent.stream = stream
            agent.end.attach(first, stream.up.append)
            return agent.serve(stream, messages)
        elif first["op"] == "sweep" and listens and not agent.end.obeys(first["supervisor"]):
            answer(op="quit", at=0, reason="a newer supervisor has the run")
        elif first["op"] == "sweep":
            if agent:
                agent.end.close()
            self.time.until(lambda: mark not in self.agents)
            answer(found=[], left=[])
        return stream.end()


class Hosts(dict):
    """`node1` and so on. No job can start beside another attempt of its gang."""

    def __init__(self, time, count):
        self.time, self.gpus, self.starts = time, 0, []
        super().__init__({f"node{n}": Machine(self, f"node{n}", n) for n in range(1, count + 1)})

    def agents(self):
        return [agent for machine in self.values() for agent in machine.agents.values()]

    def jobs(self):
        """Those that run now, by name."""
        return {name: job for agent in self.agents() for name, job in agent.jobs.items()}

    def note_start(self, job):
        def role(job):
            return job.env["GANGRUN_RUN_ID"], job.env["GANGRUN_ROLE"]

        is_gang = not job.order["ready"]  # Only servers have replicas here.
        for other in (other for agent in self.agents() for other in agent.jobs.values()):
            if role(other) == role(job) and (is_gang or other.name == job.name):
                assert job.name not in {other.name, *other.mates}, f"two attempts of {job.name} run"
                other.mates.add(job.name)
                job.mates.add(other.name)
        self.starts.append(job)

    def backend(self):
        hosts = self

        @attrs.frozen
        class Simulated(Backend):
            def launcher(self):
                return AgentLauncher(_Transport(hosts))

        return Simulated


@attrs.frozen
class _Transport(Transport):
    hosts: Hosts

    def obtain(self, request, notify):
        return self.hosts_named(list(self.hosts))

    def hosts_named(self, names):
        return [Host(name, can_leave=True) for name in names]

    def open(self, host, python_args):
        return self.hosts[host.name].open(python_args)
