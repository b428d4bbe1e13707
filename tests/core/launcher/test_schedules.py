"""Whole runs and users' commands under seeded schedules of faults, in simulated time.

`test_link.py` tries far more schedules, but on the link and the supervisor alone.
"""

import contextlib
import math
import random
import signal
import time

import pytest

from gangrun.testing.harness import eventually
from support.example import events_of
from support.outages import await_events
from support.simulated_harness import SimulatedHarness

HANG, ON_TIME = 10, 10
AGAIN = {"grace": 2, "restart": {"max": 99, "scope": "gang"}}
SERVER = AGAIN | {"service": True, "ready": {"tcp": True}, "drain": 0, "command": "count"}
OTHERS = "node[2-5]"
ROLES = {
    "calm": AGAIN | {"command": "count", "nodes": ["node1"], "hang_timeout": HANG, "after": []},
    "s": SERVER | {"replicas": 2, "gpus": 1, "nodes": OTHERS},
    "t": AGAIN | {"size": 2, "gpus": 1, "command": "stubborn count", "nodes": OTHERS},
}
OF_LINKS = ["hang up", "cut", "heal", "heal", "stop sshd", "crash"]
OF_JOBS = ["fail", "fail", "fail calm", "hang calm"]
OF_SUPERVISORS = ["kill", "freeze", "resume", "resume twice", "stall the disk"]
OF_USERS = ["restart", "scale", "join", "drain", "why", "status"]
STOPS = 0.03


class Schedule:
    def __init__(self, sim, seed):
        self.sim, self.hosts, self.rng = sim, sim.hosts, random.Random(seed)
        self.hosts.gpus = 2
        cluster = {"n_nodes": 4, "spare_nodes": 1, "node_timeout": 8}
        cluster |= {"reconnect": self.rng.choice([20, 600])} if self.rng.random() < 0.7 else {}
        self.launch = sim.run(ROLES, "--show", "none", cluster=cluster)
        self.supervisors, self.commands, self.dealt = [self.launch], [], []
        self.due, self.stops, self.resumed_at = None, [], -1
        await_events(self.launch, "started", 5)

    def deal(self, fault):
        machine = self.hosts[f"node{self.rng.randint(2, 5)}"]
        self.dealt.append((round(self.sim.time.now), fault, machine.name))
        if fault in OF_LINKS:
            self.harm(machine, fault)
        elif fault in OF_SUPERVISORS:
            self.disturb_supervisors(fault)
        elif fault == "stop":
            self.due, stop = None, self.sim.begin("stop", self.launch.directory)
            self.commands.append(stop)
            self.stops += [stop] * (self.sim.time.now > self.resumed_at + 0.1)
        elif fault in OF_USERS:
            words = {"restart": ["t"], "scale": ["s", self.rng.randint(1, 3)]}
            words |= {"join": [machine.name], "drain": [machine.name]}
            self.commands.append(
                self.sim.begin(fault, self.launch.directory, *words.get(fault, ()))
            )
        elif "calm" in fault:
            self.harm_calm(fault)
        elif jobs := [job for name, job in self.hosts.jobs().items() if name != "calm/0"]:
            self.rng.choice(jobs).exit(1)

    def harm(self, machine, fault):
        if fault == "heal":
            machine.is_cut, machine.has_sshd = False, True
            if machine.system.returncode:
                machine.boot()
        elif fault == "cut":
            machine.is_cut = True
        elif fault == "crash":
            machine.crash()
        else:
            machine.has_sshd &= fault != "stop sshd"
            machine.hang_up()

    def harm_calm(self, fault):
        """Only twice, since the back-off grows."""
        if (job := self.hosts.jobs().get("calm/0")) and job.attempt < 2 and not self.due:
            job.is_hung = True
            if fault == "fail calm":
                job.exit(1)
            is_supervised = not {fault for _, fault, _ in self.dealt} & {*OF_SUPERVISORS, "stop"}
            if is_supervised:
                self.due = job, self.sim.time.now + ON_TIME + HANG * (fault == "hang calm")

    def disturb_supervisors(self, fault):
        self.due, live = None, self.live_supervisors()
        if fault == "stall the disk":
            self.sim.disk_is_stalled ^= True
        elif "resume" in fault:
            self.stops, self.resumed_at = [], max(self.resumed_at, self.sim.time.now)
            self.supervisors += [self.sim.resume(self.launch) for _ in fault.split()]
        elif live and fault == "kill":
            self.rng.choice(live).send(signal.SIGKILL)
        elif live:  # A resume that was frozen at its start may come after any stop.
            self.stops, self.resumed_at = [], math.inf
            self.rng.choice(live).process.is_frozen ^= True

    def live_supervisors(self):
        return [launch for launch in self.supervisors if launch.process.poll() is None]

    def check(self):
        has_stopped = 0 in [stop.process.poll() for stop in self.stops]
        assert not (has_stopped and self.hosts.jobs()), "jobs run after a stop that has succeeded"
        if self.due and self.hosts.jobs().get("calm/0", self.due[0]) is not self.due[0]:
            self.due = None
        if self.due and self.sim.time.now > self.due[1]:
            assert self.launch.record["state"] != "RUNNING", "another node has delayed a restart"

    def mend(self):
        self.sim.disk_is_stalled = False
        for machine in self.hosts.values():
            self.harm(machine, "heal")
        for launch in self.supervisors:
            launch.send(signal.SIGCONT)
        time.sleep(61)  # Then a claim of a command that was killed counts no more.
        self.check()
        assert len(self.live_supervisors()) <= 1

    def stop(self):
        """A stop that has succeeded has ended the run for good."""
        self.commands.append(self.sim.begin("stop", self.launch.directory).ends_with(0))
        assert not self.hosts.jobs()
        starts = len(self.hosts.starts)
        eventually(lambda: not self.live_supervisors(), 30)
        # An idle agent that was out of reach when the run ended waits until its time is up.
        was_cut = {fault for _, fault, _ in self.dealt} & {"cut", "stop sshd"}
        eventually(lambda: not self.hosts.agents(), 630 if was_cut else 30)
        eventually(lambda: None not in [command.process.poll() for command in self.commands], 30)
        assert len(self.hosts.starts) == starts

    def check_record(self):
        said = "".join(launch.stderr for launch in (self.launch, *self.commands))
        assert "Traceback" not in said
        assert "has failed:" not in said
        is_adopted = all(event["adopted"] for event in events_of(self.launch, "resumed"))
        is_whole = self.launch.record["state"] != "LOST" and is_adopted
        if is_whole and not ("was lost" in said or "jobs may run" in said):
            for name in {job.name for job in self.hosts.starts}:
                printed = b"".join(job.printed for job in self.hosts.starts if job.name == name)
                assert self.launch.log(name) == printed


@pytest.mark.parametrize(
    "seed", [*range(25), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(25, 150))]
)
def test_one_attempt_one_supervisor_and_no_node_waits_for_another(tmp_path, seed):
    with contextlib.closing(SimulatedHarness(tmp_path, seed, hosts=5)) as sim:
        schedule = Schedule(sim, seed)
        rng = schedule.rng
        kinds = rng.sample([OF_LINKS, OF_JOBS, OF_SUPERVISORS, OF_USERS], rng.randint(1, 4))
        try:
            for _ in range(rng.randint(3, 25)):
                schedule.deal("stop" if rng.random() < STOPS else rng.choice(rng.choice(kinds)))
                sim.time.until(bool, rng.choice([0, 0.001, 0.01, 1, 3, 12]))
                schedule.check()
            schedule.mend()
            schedule.stop()
            schedule.check_record()
        finally:
            print(*schedule.dealt, schedule.launch.stderr, sep="\n")
