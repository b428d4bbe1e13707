from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from gangrun import RunState, events
from gangrun.policy.commands import Admit, Interrupt
from gangrun.policy.root_cause import PATIENCE
from support import nodes
from support.simulation import Simulation

SERVER = {"service": True, "replicas": 2, "ready": {"tcp": True}}


def rl(scope="gang", trainer_scope="role", on=None, server=None, **keys):
    roles = {
        "s": SERVER | {"restart": {"max": 3, "scope": scope}} | (server or {}),
        "t": {"size": 2, "restart": {"max": 3, "scope": trainer_scope}},
    }
    run = Simulation(roles | keys.pop("roles", {}), on, **keys)
    run.ready("s/0", "s/1")
    return run


def attempts(run):
    return {name: int(job.env["GANGRUN_ATTEMPT"]) for name, job in run.running.items()}


def admit(run, index, attempt):
    answers = []
    run.send(Admit("s", index, attempt, answers.append))
    return answers[0]["admitted"]


def test_a_gang_restarts_alone_at_once_and_on_its_address():
    run = rl()
    address = run.published["s", 0].address
    run.exit("s/0", -9)
    assert attempts(run) == {"s/0": 1, "s/1": 0, "t/0": 0, "t/1": 0}
    assert list(run.published) == [("s", 1)]
    run.wait(7)
    run.ready("s/0")
    assert (run.published["s", 0].address, run.published["s", 0].attempt) == (address, 1)
    (recovered,) = (record for record in run.records if record["event"] == "recovered")
    assert (recovered["cause"], round(recovered["downtime"])) == (
        "s/0 on n0 was killed by SIGKILL",
        7,
    )


def test_a_role_restarts_only_when_its_old_processes_are_gone():
    run = rl()
    run.exit("t/0", 1)
    assert (set(run.stopping), "t/0" in run.running) == ({"t/1"}, False)
    run.obey()
    assert attempts(run) == {"s/0": 0, "s/1": 0, "t/0": 1, "t/1": 1}


def test_the_default_scope_restarts_servers_too_but_nothing_that_has_finished():
    run = Simulation({"prepare": {"after": []}, "s": SERVER, "t": {}}, restart={"max": 1})
    run.exit("prepare/0")
    run.ready("s/0", "s/1")
    run.exit("t/0", 1)
    run.obey()
    assert attempts(run) == {"s/0": 1, "s/1": 1}
    run.ready("s/0", "s/1")
    run.exit("s/1", 4)
    assert (run.outcome.exit_code, run.outcome.reason) == (4, "the run has had its 1 restart")


def test_a_victim_follows_its_own_rule_and_the_cause_keeps_the_blame():
    run = rl(roles={"t": {}})
    run.raises("t/0", "ConnectionRefusedError")
    run.exit("t/0", 1)
    run.exit("s/1", 9)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("s/1", 9)


def test_a_victim_that_fails_later_is_still_a_victim():
    run = rl(roles={"t": {}})
    run.exit("s/1", -9)
    run.raises("t/0", "ConnectionResetError")
    run.exit("t/0", 1)
    run.wait(PATIENCE)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("s/1", 137)


def test_a_server_that_is_blamed_but_lives_on_is_not_restarted():
    run = rl()
    run.raises("s/0", "ValueError: the prompt is too long")
    run.raises("t/0", "HTTP Error 500: Internal Server Error")
    run.exit("t/0", 1)
    run.wait(PATIENCE)
    run.obey()
    assert attempts(run) == {"s/0": 0, "s/1": 0, "t/0": 1, "t/1": 1}


def test_a_port_that_is_taken_from_a_serving_gang_is_no_way_past_admission():
    run = rl(server={"admission": "manual"})
    before = run.published["s", 0].port
    run.send(events.PortTaken("s/0", 1))
    run.exit("s/0", 1)
    run.ready("s/0")
    assert (run.waiting, attempts(run)["t/0"]) == ({("s", 0)}, 0)
    assert run.published["s", 0].port != before


def test_one_roles_long_grace_holds_up_no_other_restart():
    run = rl()
    run.exit("t/0", 1)
    run.exit("s/0", 1)
    assert (list(run.stopping), attempts(run)["s/0"]) == (["t/1"], 1)


def test_nothing_restarts_after_the_warning_of_a_time_limit():
    run = rl()
    run.send(events.Warned("soon", 10, events.Evicted("time limit")))
    run.exit("t/0", 1)
    assert run.outcome.state is RunState.FAILED


@pytest.mark.parametrize(
    ("stacks", "verdict"),
    [
        ([["c10d.py:1 in all_reduce"], ["t.py:4 in load"]], "unlike the rest: t/1"),
        ([["t.py:1 in step"], ["t.py:1 in step"], None], "unlike the rest: t/2"),
        ([["t.py:1 in step"], ["t.py:4 in load"]], "no output for 10 s"),
    ],
)
def test_who_is_named_for_a_hang(stacks, verdict):
    run = Simulation({"t": {"size": len(stacks), "hang_timeout": 10}})
    run.wait(11)
    run.send(*(events.Stack(f"t/{n}", "", frames) for n, frames in enumerate(stacks) if frames))
    run.wait(60)
    assert run.outcome.cause.what.endswith(verdict)
    assert run.supervisor.tally.uptime < 1


def test_repeats_back_off_and_a_window_renews_the_budget():
    run = Simulation({"t": {"restart": {"max": 4, "scope": "role", "window": "1h"}}})
    pauses = []
    for _ in range(4):
        run.exit("t/0", 1)
        began = run.now
        while not run.running:
            run.wait(0.25)
        pauses.append(round(run.now - began))
    assert pauses == [0, 1, 2, 4]
    run.wait(3600)
    run.exit("t/0", 1)
    assert attempts(run) == {"t/0": 5}


def test_a_restarted_server_waits_for_its_admission():
    run = rl(server={"admission": "manual"})
    assert not run.waiting
    run.exit("s/0", 1)
    run.ready("s/0")
    assert run.waiting == {("s", 0)}
    assert (admit(run, 0, attempt=0), run.waiting) == (False, {("s", 0)})
    assert (admit(run, 0, attempt=1), run.waiting) == (True, set())


def test_without_a_liveness_probe_of_its_own_a_silent_server_is_only_withdrawn():
    run = rl(server={"admission": "manual"})
    run.send(events.Probed("s/0", False, "connection refused"))
    assert (list(run.published), run.stopping) == ([("s", 1)], {})
    run.ready("s/0")
    assert run.waiting == {("s", 0)}


def test_a_hang_is_judged_by_heartbeats_once_there_are_any():
    run = Simulation({"t": {"size": 3, "hang_timeout": 100}})
    run.wait(90)
    run.print("t/1", "progress")
    run.wait(90)
    run.tails.beat("t/0", run.now)
    run.wait(90)
    run.print("t/1", "chatter")
    assert not run.dumped
    run.wait(11)
    frames = {"t/0": ["t.py:9 in step"], "t/1": ["t.py:4 in load"], "t/2": ["t.py:9 in step"]}
    run.send(*(events.Stack(job, "text", frames[job]) for job in run.dumped))
    assert (
        str(run.outcome.cause)
        == "t/1 on n0 hung: no heartbeat for 1 min 40 s; unlike the rest: t/1"
    )


def test_a_lost_nodes_gangs_move_to_a_spare_only_once_they_must_have_ended():
    router = {"service": True, "nodes": ["n1"], "command": "x {s.addrs}"}
    router["restart"] = {"max": 0, "scope": "gang"}
    cluster = {"spare_nodes": 1, "node_timeout": 30}
    run = rl(
        on=nodes(1, 1, 2, env={}),
        server={"gpus": 1},
        roles={"r": router, "t": {"nodes": ["n1"]}},
        cluster=cluster,
    )
    run.lose("n0")
    run.obey()
    run.wait(30 + 10)
    assert attempts(run) == {"s/0": 0, "s/1": 0, "t/0": 0}
    run.expire("n0")
    run.wait(5)
    assert attempts(run) == {"s/0": 1, "s/1": 0, "r/0": 1, "t/0": 0}
    assert (run.running["s/0"].node, run.running["s/0"].env["CUDA_VISIBLE_DEVICES"]) == ("n2", "0")
    assert run.running["r/0"].argv[1].startswith("10.0.0.2:")
    run.lose("n2")
    assert run.outcome.reason == "no spare node can take its place"


def test_a_gang_that_keeps_failing_on_one_node_moves():
    run = rl(on=nodes(0, 0, env={}), cluster={"spare_nodes": 1})
    for _ in range(3):
        run.exit("s/0", 1)
        run.wait(10)
    assert [job.node for job in run.submitted if job.name == "s/0"] == ["n0", "n0", "n0", "n1"]
    assert run.running["s/1"].node == "n0"


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory.", "a device ran out of memory"),
        ("ModuleNotFoundError: No module named 'sglang'", "a module is missing"),
        ("OSError: [Errno 28] No space left on device", "a disk is full"),
        ("OSError: [Errno 98] Address already in use", "a port is taken"),
        ("Watchdog caught collective operation timeout", "waiting for another rank"),
        ("ConnectionResetError: Connection reset by peer", "a peer went away first"),
    ],
)
def test_common_causes_get_a_line_of_advice(error, advice):
    run = rl()
    run.raises("t/0", error)
    run.exit("t/0", 1)
    run.wait(PATIENCE)
    assert advice in run.said[-1].rpartition("  advice: ")[2]


class Chaos(RuleBasedStateMachine):
    """Any order of events. `Simulation` itself refuses a second live process of one name."""

    scopes = st.sampled_from(["gang", "role", "run"])

    @initialize(scope=scopes, trainer_scope=scopes, budget=st.integers(0, 4))
    def start(self, scope, trainer_scope, budget):
        server = SERVER | {"size": 2, "gpus": 1, "admission": "manual", "live": {"tcp": True}}
        roles = {
            "s": server | {"restart": {"max": budget, "scope": scope}},
            "r": {"service": True, "command": "x {s.addrs}"},
            "t": {"size": 3, "gpus": 1, "hang_timeout": 50},
        }
        roles["t"]["restart"] = {"max": budget, "scope": trainer_scope}
        cluster = {"spare_nodes": 2, "node_timeout": 20}
        self.run = Simulation(
            roles, nodes(4, 4, 4, 4, env={}), cluster=cluster, restart={"max": budget}
        )
        self.budget, self.deadlines = budget, {}

    def some_job(self, data):
        return data.draw(st.sampled_from(sorted(self.reachable())))

    def reachable(self):
        return [name for name, job in self.run.running.items() if job.node not in self.run.lost]

    @rule()
    def servers_get_ready(self):
        self.run.ready(*{"s/0", "s/2"}.intersection(self.reachable()))

    @rule()
    def jobs_obey(self):
        self.run.obey()

    @precondition(lambda self: self.reachable())
    @rule(
        data=st.data(),
        code=st.sampled_from([0, 1, -9]),
        error=st.sampled_from(["", "Connection reset"]),
    )
    def a_job_exits(self, data, code, error):
        job = self.some_job(data)
        self.run.print(job, error)
        self.run.exit(job, code)

    @precondition(lambda self: self.reachable())
    @rule(data=st.data(), kind=st.sampled_from(["port", "probe", "stack"]))
    def a_node_reports(self, data, kind):
        job = self.some_job(data)
        reports = {"port": events.PortTaken(job, 1), "probe": events.Probed(job, False)}
        self.run.send(reports.get(kind, events.Stack(job, "", [job])))

    @rule(node=st.sampled_from(["n0", "n1", "n2", "n3"]))
    def a_node_is_lost(self, node):
        if node not in self.run.lost:
            self.deadlines[node] = self.run.now + 20 + 10  # Its time-out, and the jobs' grace.
            self.run.lose(node)

    @rule(seconds=st.sampled_from([1, 6, 40]))
    def time_passes(self, seconds):
        for _ in range(seconds):
            self.run.wait(1)
            for node, deadline in self.deadlines.items():
                if self.run.now >= deadline:
                    self.run.expire(node)

    @invariant()
    def a_gang_has_one_attempt_and_a_device_one_owner(self):
        jobs = self.run.running
        for gang in (("s/0", "s/1"), ("s/2", "s/3"), ("t/0", "t/1", "t/2")):
            assert len({jobs[name].env["GANGRUN_ATTEMPT"] for name in gang if name in jobs}) <= 1
        masks = ((job.node, job.env["CUDA_VISIBLE_DEVICES"]) for job in jobs.values())
        assert max(Counter(mask for mask in masks if mask[1]).values(), default=0) <= 1

    @invariant()
    def restarts_stay_within_the_budgets(self):
        causes = [record["job"] for record in self.run.records if record["event"] == "restart"]
        for role in "srt":
            assert sum(bool(job) and job[0] == role for job in causes) <= self.budget

    @invariant()
    def only_live_servers_are_listed(self):
        for (role, index), server in self.run.published.items():
            leader = self.run.running[f"{role}/{index * 2}"]
            assert leader.env["GANGRUN_PORT"] == str(server.port)
            assert leader.node not in self.run.lost

    def teardown(self):
        """If from now on all goes well, the run ends, and by itself."""
        for _ in range(20):
            self.jobs_obey()
            self.servers_get_ready()
            for job in [name for name in self.reachable() if name[0] == "t"]:
                self.run.exit(job)
            self.jobs_obey()
            if self.run.supervisor.finished:
                break
            self.time_passes(20)
        assert self.run.supervisor.finished
        self.run.send(Interrupt("too late", 130))
        assert self.run.outcome.state in (RunState.COMPLETED, RunState.FAILED)


TestChaos = Chaos.TestCase
TestChaos.settings = settings(max_examples=200, stateful_step_count=30)
