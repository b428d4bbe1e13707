"""The supervisor's policy with no process and no clock."""

import itertools

from gangrun import events
from gangrun.policy import actions
from gangrun.policy.evidence import Tails
from gangrun.policy.supervisor import Supervisor
from support import nodes, plan


class Simulation:
    """Reserves ports and starts jobs by itself. All else that nodes do is up to the test."""

    def __init__(self, roles, on=None, **keys):
        roles = {name: {"command": "x", **role} for name, role in roles.items()}
        blueprint, placement, renderer = plan({"roles": roles, **keys}, on or nodes(0, env={}))
        self.now, self.tails = 1.0, Tails()
        self.supervisor = Supervisor(blueprint, placement, renderer, self.tails, self.now)
        self.running, self.stopping, self.published = {}, {}, {}
        self.submitted, self.said, self.records, self.dumped = [], [], [], []
        self.waiting, self.lost = set(), set()
        self._numbers = itertools.count(1000)
        self.send(None)

    @property
    def outcome(self):
        return self.supervisor.outcome

    def send(self, *queue):
        queue = list(queue)
        while queue:
            self.now += 0.001
            for action in self.supervisor.handle(queue.pop(0), self.now):
                queue += self._perform(action)

    def wait(self, seconds):
        end = self.now + seconds
        while (deadline := self.supervisor.deadline) is not None and deadline <= end:
            self.now = max(self.now, deadline)
            self.send(None)
        self.now = max(self.now, end)

    def ready(self, *jobs):
        self.send(*(events.Probed(job, True) for job in jobs))

    def print(self, job, text):
        self.now += 0.001
        self.tails.feed(job, text.encode(), self.now)

    def raises(self, job, error):
        self.print(job, f'Traceback (most recent call last):\n  File "t.py"\n{error}\n')

    def exit(self, job, code=0):
        del self.running[job]
        self.stopping.pop(job, None)
        self.send(events.Exited(job, code), events.Ended(job))

    def lose(self, node):
        """Its jobs stay in `running` until `expire`, as they would behind a partition."""
        self.lost.add(node)
        self.stopping = {j: g for j, g in self.stopping.items() if self.running[j].node != node}
        self.send(events.NodeLost(node, "silent"))

    def expire(self, node):
        self.running = {name: job for name, job in self.running.items() if job.node != node}

    def obey(self):
        """Have every job that is told to stop do so."""
        while self.stopping:
            self.exit(next(iter(self.stopping)), -15)

    def _perform(self, action):
        match action:
            case actions.Reserve(job, node, blocks) if node not in self.lost:
                return [events.Reserved(job, {name: next(self._numbers) for name in blocks})]
            case actions.Submit(job):
                assert job.name not in self.running
                assert job.node not in self.lost
                self.running[job.name] = job
                self.submitted.append(job)
                return [events.Started(job.name, next(self._numbers))]
            case actions.Stop(job, grace) if (
                job in self.running and self.running[job].node not in self.lost
            ):
                self.stopping[job] = grace
            case actions.Dump(job):
                self.dumped.append(job)
            case actions.Reply(to, answer):
                to(answer)
            case actions.Record(event, fields):
                self.records.append({"event": event, "time": self.now, **fields})
            case actions.Publish(server, waiting):
                (self.waiting.add if waiting else self.waiting.discard)((server.role, server.index))
                self.published[server.role, server.index] = server
            case actions.Withdraw(role, index):
                del self.published[role, index]
            case actions.Say(text):
                self.said.append(text)
        return []
