"""The supervisor's policy with no process and no clock."""

import itertools

import attrs

from gangrun import events
from gangrun.logscan import known_errors
from gangrun.logscan.log_buffer import LogBuffer
from gangrun.plan.validation import validate
from gangrun.policy import actions, commands
from gangrun.policy.state import State
from gangrun.policy.supervisor import Supervisor
from gangrun.registry import installed
from support import nodes


class Simulation:
    """Reserves ports and starts jobs by itself. All else that nodes do is up to the test.

    With `delayed`, what nodes report waits in `in_flight` until the test delivers it.
    """

    def __init__(self, roles, on=None, *, delayed=False, **keys):
        roles = {name: {"command": "x", **role} for name, role in roles.items()}
        self.blueprint = validate({"roles": roles, **keys}, installed())
        self.now, self.delayed = 1.0, delayed
        self.supervisor = Supervisor(self.blueprint, State("id", "/run", self.now, self.now))
        self.running, self.stopping, self.published, self.ports = {}, {}, {}, {}
        self.submitted, self.said, self.records, self.asked = [], [], [], []
        self.standbys, self.processes = {}, {}
        """The orders for standbys, and what each job answers when it is asked."""
        self.waiting, self.lost, self.replies, self.in_flight = {}, set(), {}, {}
        self.faulty, self.unreachable, self.carried, self.given_up = set(), {}, [], []
        self._numbers, self._logs = itertools.count(1000), {}
        self._known = known_errors.of_engines(installed().engines.values())
        self.send(commands.Acquired(on or nodes(0, env={})))

    @property
    def state(self):
        return self.supervisor.state

    @property
    def outcome(self):
        return self.state.outcome

    def handle(self, event):
        return self.supervisor.handle(event, self.now)

    def send(self, *queue):
        queue = list(queue)
        while queue:
            self.now += 0.001
            for action in self.handle(self._about_latest_start(queue.pop(0))):
                if (answer := self._perform(action)) and self.delayed:
                    self.in_flight.setdefault(answer[0], []).append(answer[1])
                elif answer:
                    queue.append(answer[1])

    def _about_latest_start(self, event):
        if not isinstance(event, events.JobEvent) or event.start_id:
            return event
        starts = (job.start_id for job in self.submitted if job.name == event.job)
        return attrs.evolve(event, start_id=max(starts, default=0))

    def command(self, kind, *fields):
        """Returns the id under which `replies` will have the answer."""
        self.send(kind(number := next(self._numbers), *fields))
        return number

    def report(self, job, *happened):
        """Have a job's node report these events about its present start."""
        tagged = [attrs.evolve(e, start_id=job.start_id) for e in happened]
        self.in_flight.setdefault(job.node, []).extend(tagged) if self.delayed else self.send(
            *tagged
        )

    def deliver(self, node, count=None):
        for _ in [] if node in self.unreachable else self.in_flight.get(node, [])[:count]:
            self.send(self.in_flight[node].pop(0))

    def wait(self, seconds):
        end = self.now + seconds
        while (deadline := self.supervisor.deadline) is not None and deadline <= end:
            self.now = max(self.now, deadline)
            self.send(None)
        self.now = max(self.now, end)

    def ready(self, *jobs):
        self.send(*(events.Probed(job, True) for job in jobs))

    def print(self, job, text, *, takes_time=True):
        self._logs[job].feed(text if isinstance(text, bytes) else text.encode(), self.now)
        self.now -= 0 if takes_time else 0.001
        self._show(job)

    def beat(self, job):
        self._logs[job].note_heartbeat(self.now)
        self._show(job)

    def raises(self, job, error):
        self.print(
            job, f'Traceback (most recent call last):\n  File "t.py", line 1, in f\n{error}\n'
        )

    def exit(self, job, code=0):
        self.stopping.pop(job, None)
        self._logs[job].finish()
        self._show(job)
        self.report(self.running.pop(job), events.Exited(job, code), events.Ended(job))

    def lose(self, node):
        """Its jobs stay in `running` until `expire`, as they would behind a partition."""
        self.lost.add(node)
        self.unreachable.pop(node, None)
        carried = self._drop_in_flight(node)
        self.stopping = {j: g for j, g in self.stopping.items() if self.running[j].node != node}
        self.send(events.NodeLost(node, "silent"), *carried)

    def expire(self, node):
        self.running = {name: job for name, job in self.running.items() if job.node != node}

    def outlast_sigkill(self, job):
        """Have a job that is told to stop stay for good, and return it."""
        del self.stopping[job]
        return self.running.pop(job)

    def obey(self):
        """Have every job that is told to stop do so."""
        heard = lambda name: self.running[name].node not in self.unreachable  # noqa: E731
        while job := next(filter(heard, self.stopping), None):
            self.exit(job, -15)

    def cut(self, node):
        """Its jobs run on, but hear nothing, and what it reports waits."""
        self.unreachable[node] = self.now
        self.send(events.NodeUnreachable(node, "silent"))

    def reconnect(self, node):
        del self.unreachable[node]
        self.deliver(node, len(self.in_flight.get(node, ())))
        self.send(events.NodeReconnected(node))

    def reboot(self, node):
        """It answers again, with a new agent and no job."""
        self.stopping = {j: g for j, g in self.stopping.items() if self.running[j].node != node}
        self.expire(node)
        self.lost.discard(node)
        self.unreachable.pop(node, None)
        carried = self._drop_in_flight(node)
        self.ports = {key: ports for key, ports in self.ports.items() if key[0] != node}
        self.send(events.NodeGone(node, "rebooted", self.state.nodes[node].node), *carried)

    def evict(self, node, wait):
        """Its jobs are still heard, and a node may join in its place."""
        self.send(events.NodeLeaving(node, "evicted", replaced_within=wait))

    def join(self, name):
        """As a scheduler's node comes."""
        self.lost.discard(name)
        self.send(events.NodeJoined(self.like(name)))

    def add(self, *names, **facts):
        """As `launch join` with hosts."""
        self.lost.difference_update(names)
        self.command(commands.Join, [attrs.evolve(self.like(n), **facts) for n in names])

    def like(self, name):
        first = next(iter(self.state.nodes.values())).node
        return attrs.evolve(first, name=name, address=name, taken=())

    def drain(self, *names):
        return self.replies.get(self.command(commands.Drain, names))

    def where(self):
        return {name: job.node for name, job in self.running.items()}

    def _drop_in_flight(self, node):
        """The runtime gives these answers even if the node does not."""
        kinds = commands.Carried | events.NodeLeft
        return [event for event in self.in_flight.pop(node, ()) if isinstance(event, kinds)]

    def _show(self, job):
        self.send(commands.Activity({job: self._logs[job].evidence()}))

    def _perform(self, action):
        """Returns a node and its answer, if there is one."""
        match action:
            case actions.Reserve(job, node, blocks) if node not in self.lost:
                self.ports[node, job] = {name: next(self._numbers) for name in blocks}
                return node, events.Reserved(job, self.ports[node, job])
            case actions.Release(job, node) if node not in self.lost:
                self.ports.pop((node, job), None)
                return node, events.Reserved(job, {})
            case actions.Submit(job):
                assert job.name not in self.running
                assert job.node not in self.lost
                assert job.env["GANGRUN_PORT"] == str(self.ports[job.node, job.name]["main"])
                self.running[job.name], self._logs[job.name] = job, LogBuffer(self._known)
                self.submitted.append(job)
                return job.node, events.Started(
                    job.name, next(self._numbers), start_id=job.start_id
                )
            case actions.Stop(job, grace) if (
                job in self.running and self.running[job].node not in self.lost
            ):
                self.stopping[job] = grace
            case actions.StandBy(job, _, _):
                self.standbys[job.name, job.node] = job
            case actions.StandDown(job, node):
                self.standbys.pop((job, node), None)
            case actions.Check(node) if node not in self.lost:
                return node, events.Checked(node, "it is hot" * (node in self.faulty))
            case actions.GiveUp(node):
                assert node in self.lost or node not in self.where().values()
                self.given_up.append(node)
                self.ports = {key: ports for key, ports in self.ports.items() if key[0] != node}
                self.standbys = {key: job for key, job in self.standbys.items() if key[1] != node}
                return node, events.NodeLeft(node)
            case actions.Carry(old, new):
                self.carried.append((old, new.name))
                return new.name, commands.Carried(old, new.name)
            case actions.Ask(job, start_id):
                self.asked.append(job)
                if job in self.running and self.running[job].node not in self.lost:
                    answer = events.Inspected(job, self.processes.get(job, ()), start_id=start_id)
                    return self.running[job].node, answer
            case actions.Reply(to, result) | actions.ReplyResults(to, result, _):
                assert to not in self.replies
                self.replies[to] = result
            case actions.Record(event, fields):
                self.records.append({"event": event, "time": self.now, **fields})
            case actions.Publish(server, waiting):
                (self.waiting if waiting else self.published)[server.role, server.index] = server
            case actions.Withdraw(role, index, waiting):
                (self.waiting if waiting else self.published).pop((role, index), None)
            case actions.Say(text):
                self.said.append(text)
        return None
