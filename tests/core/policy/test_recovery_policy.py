import pytest

from gangrun import RunState, events
from gangrun.policy.cause.root_cause import INVESTIGATION_TIMEOUT
from gangrun.policy.commands import Activity, Admit, Scale
from gangrun.policy.state import NodeStatus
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
    return run.replies[run.command(Admit, "s", index, attempt)]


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
    run.wait(INVESTIGATION_TIMEOUT)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("s/1", 137)


def test_a_server_that_is_blamed_but_lives_on_is_not_restarted():
    run = rl()
    run.raises("s/0", "ValueError: the prompt is too long")
    run.raises("t/0", "HTTP Error 500: Internal Server Error")
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    run.obey()
    assert attempts(run) == {"s/0": 0, "s/1": 0, "t/0": 1, "t/1": 1}


def test_a_port_that_is_taken_from_a_serving_gang_is_no_way_past_admission():
    run = rl(server={"admission": "manual"})
    before = run.published["s", 0].port
    run.send(events.PortTaken("s/0", 1))
    run.exit("s/0", 1)
    run.ready("s/0")
    assert (set(run.waiting), attempts(run)["t/0"]) == ({("s", 0)}, 0)
    assert run.waiting["s", 0].port != before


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
    assert set(run.waiting) == {("s", 0)}
    assert (admit(run, 0, attempt=0), set(run.waiting)) == (False, {("s", 0)})
    assert (admit(run, 0, attempt=1), set(run.waiting)) == (True, set())


def test_without_a_liveness_probe_of_its_own_a_silent_server_is_only_withdrawn():
    run = rl(server={"admission": "manual"})
    run.send(events.Probed("s/0", False, "connection refused"))
    assert (list(run.published), run.stopping) == ([("s", 1)], {})
    run.ready("s/0")
    assert set(run.waiting) == {("s", 0)}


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
    run.wait(30 + 10 + 10)  # The silence, the grace of its clients elsewhere, and its own.
    assert attempts(run) == {"s/0": 0, "s/1": 0, "t/0": 0}
    run.expire("n0")
    run.wait(5)
    assert attempts(run) == {"s/0": 1, "s/1": 0, "r/0": 1, "t/0": 0}
    assert (run.running["s/0"].node, run.running["s/0"].env["CUDA_VISIBLE_DEVICES"]) == ("n2", "0")
    assert run.running["r/0"].argv[1].startswith("10.0.0.2:")
    run.lose("n2")
    assert run.outcome.reason == "no spare node can take its place"


def evicted_server(**server):
    roles = {"r": {"service": True, "nodes": ["n1"], "command": "x {s.addrs}"}}
    roles["r"]["restart"], roles["t"] = {"max": 0, "scope": "gang"}, {"nodes": ["n1"]}
    run = rl(on=nodes(1, 1, env={}), server={"gpus": 1, **server}, roles=roles)
    run.evict("n0", 100)
    run.obey()
    run.wait(99)
    assert (attempts(run), run.outcome) == ({"s/1": 0, "t/0": 0}, None)
    return run


def test_a_node_that_its_own_jobs_bring_down_spends_their_budget():
    run = rl(on=nodes(1, env={}), server={"restart": {"max": 1, "scope": "gang"}})
    for node, successor in (("n0", "second"), ("second", "third")):
        assert run.outcome is None
        run.send(events.NodeLeaving(node, "out of memory", replaced_within=99, spends_budget=True))
        run.obey()
        run.wait(10)
        run.join(successor)
    assert (run.outcome.cause.node, len(run.state.budgets_spent["s"])) == ("second", 1)


def test_an_evicted_nodes_gangs_wait_for_the_node_that_joins():
    run = evicted_server()
    run.join("new")
    run.ready("s/0")
    run.wait(200)
    assert attempts(run) == {"s/0": 1, "s/1": 0, "r/0": 1, "t/0": 0}
    assert run.running["r/0"].argv[1].startswith("new:")
    assert not run.state.budgets_spent


def test_if_no_node_joins_the_run_fails():
    (run := evicted_server()).wait(2)
    assert run.outcome.reason == "no node took its place within 1 min 40 s"
    assert str(run.outcome.cause) == "n0 was lost: evicted"


@pytest.mark.parametrize(("delay", "is_back"), [(99, True), (101, False)])
def test_a_server_that_the_run_can_do_without_holds_nothing_up_and_returns(delay, is_back):
    server = {"gpus": 1, "min_ready": 1}
    run = rl("run", on=nodes(1, 1, env={}), server=server, roles={"t": {"nodes": ["n1"]}})
    run.evict("n0", 100)
    run.obey()
    run.wait(delay)
    assert attempts(run) == {"s/1": 0, "t/0": 0}
    run.join("new")
    assert attempts(run) == {"s/1": 0, "t/0": 0} | ({"s/0": 1} if is_back else {})
    assert bool(run.state.failures()) != is_back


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
    run.wait(INVESTIGATION_TIMEOUT)
    assert advice in run.said[-1].rpartition("  advice: ")[2]


def fail_thrice(run, job, error):
    for _ in range(3):
        run.raises(job, error)
        run.exit(job, 1)
        run.wait(60)


def nodes_of(run, job):
    return "".join(start.node[1] for start in run.submitted if start.name == job)


TRAINER = {"gpus": 1, "restart": {"max": 99, "scope": "role"}}


def test_a_node_that_was_left_on_suspicion_still_serves_as_a_spare():
    run = Simulation({"t": TRAINER}, nodes(1, 1, env={}), cluster={"spare_nodes": 1})
    fail_thrice(run, "t/0", "KeyError: 'text'")
    run.lose("n1")
    run.expire("n1")
    run.wait(100)
    assert (run.outcome, nodes_of(run, "t/0")) == (None, "00010")


@pytest.mark.parametrize(
    ("error", "starts", "first_node"),
    [
        ("KeyError: 'text'", "0001111111", NodeStatus.SPARE),
        ("RuntimeError: CUDA error: uncorrectable ECC error", "0001112222", NodeStatus.SUSPECT),
    ],
)
def test_an_ordinary_exception_that_recurs_on_the_spare_is_no_nodes_fault(
    error, starts, first_node
):
    run = Simulation({"t": TRAINER}, nodes(1, 1, 1, env={}), cluster={"spare_nodes": 2})
    for _ in range(3):
        fail_thrice(run, "t/0", error)
    assert (nodes_of(run, "t/0"), run.state.nodes["n0"].status) == (starts, first_node)


def test_a_device_is_not_given_out_while_a_gang_that_is_moving_still_holds_it():
    roles = {"s": {"service": True, "gpus": 1}, "t": TRAINER | {"size": 2}}
    run = Simulation(roles, nodes(3, 2, env={}), cluster={"spare_nodes": 1})
    for _ in range(3):
        run.obey()
        run.wait(10)
        run.exit("t/1", 1)
    assert list(run.stopping) == ["t/0"]
    assert "but free are 1 on n0" in str(run.replies[run.command(Scale, "s", 3)])
    run.obey()
    assert run.replies[run.command(Scale, "s", 3)] == "s goes from 1 to 3"


def stuck_server(spares, **options):
    server = {"service": True, "gpus": 1, "ready": {"tcp": True}, "live": {"tcp": True}}
    roles = {"s": server | {"restart": {"max": 1, "scope": "gang"}}, "t": {"nodes": ["n1"]}}
    on = nodes(1, 0, *[1] * spares, env={})
    run = Simulation(roles, on, cluster={"spare_nodes": spares}, **options)
    run.ready("s/0")
    run.send(events.Probed("s/0", False, "no answer"))
    stuck = run.outlast_sigkill("s/0")
    run.wait(100)
    return run, stuck


def test_a_server_that_outlasts_sigkill_quarantines_its_node_and_moves():
    run, _ = stuck_server(spares=1)
    assert (run.outcome, attempts(run), nodes_of(run, "s/0")) == (None, {"t/0": 0, "s/0": 1}, "02")
    assert run.state.nodes["n0"].status is NodeStatus.QUARANTINED
    assert "needs 1 x 1" in str(run.replies[run.command(Scale, "s", 2)])


def test_the_late_end_of_a_stuck_start_is_not_taken_for_its_successors():
    run, stuck = stuck_server(spares=1)
    run.ready("s/0")
    assert stuck.start_id in run.state.leases
    run.report(stuck, events.Exited("s/0", -9), events.Ended("s/0"))
    assert (run.outcome, list(run.published)) == (None, [("s", 0)])
    assert stuck.start_id not in run.state.leases


def test_with_no_spare_a_server_that_outlasts_sigkill_ends_the_run():
    run, _ = stuck_server(spares=0)
    assert "s/0 on n0 outlasted SIGKILL" in str(run.outcome.cause)


def test_a_finished_job_whose_child_outlasts_sigkill_holds_up_no_later_role():
    run = Simulation({"a": {}, "b": {"after": ["a"]}})
    run.report(run.running.pop("a/0"), events.Exited("a/0", 0))
    run.wait(100)
    assert list(run.running) == ["b/0"]


def test_time_in_which_logs_could_not_be_written_counts_toward_no_hang_and_no_readiness():
    server = {"service": True, "ready": {"tcp": True, "timeout": 10}}
    run = Simulation({"s": server, "t": {"hang_timeout": 10, "after": []}})
    for _ in range(30):
        run.send(Activity({}, blocked=True))
        run.wait(1)
    assert (run.outcome, run.asked) == (None, [])
    run.ready("s/0")
    run.wait(10)
    assert run.asked == ["t/0"]


def test_a_restart_is_over_when_its_last_gang_is_scaled_away():
    server = {"service": True, "replicas": 2, "ready": {"tcp": True}}
    run = Simulation({"s": server | {"restart": {"max": 1, "scope": "gang"}}})
    run.ready("s/0", "s/1")
    run.exit("s/1", -9)
    run.command(Scale, "s", 1)
    assert [record["event"] for record in run.records].count("recovered") == 1


def two_nodes(**own):
    server = {"service": True, "restart": {"max": 9, "scope": "gang"}}
    roles = {"a": server | {"nodes": ["n0"]} | own, "b": server | {"nodes": ["n1"]}}
    cluster = {"reconnect": "30m", "checks": ["x"]}
    run = Simulation(roles, nodes(0, 0, env={}), delayed=True, cluster=cluster)
    for node in ["n0", "n1"] * 3:
        run.deliver(node)
    return run


@pytest.mark.parametrize(
    "answers", [0, 2], ids=["its job is not known to have ended", "in a check"]
)
def test_an_unreachable_node_delays_no_restart_on_another(answers):
    run = two_nodes()
    run.exit("b/0", 1)
    run.deliver("n1", answers)
    run.cut("n1")
    run.exit("a/0", 1)
    for _ in range(2):
        run.deliver("n0")
    assert attempts(run) == {"a/0": 1}


@pytest.mark.parametrize("flapping", ["n0", "n1"])
def test_a_flapping_link_hides_no_hang(flapping):
    run = two_nodes(hang_timeout=60)
    for _ in range(7):
        run.cut(flapping)
        run.wait(3)
        run.reconnect(flapping)
        run.wait(7)
    assert set(run.asked) == {"a/0"}


@pytest.mark.parametrize("budget", [0, 1])
def test_a_victims_complaint_is_blamed_on_the_node_that_is_then_lost(budget):
    run = Simulation({"t": {"size": 2, "restart": {"max": budget}}}, nodes(0, 0, env={}))
    run.cut("n1")
    run.raises("t/0", "ConnectionResetError: Connection reset by peer")
    run.exit("t/0", 1)
    run.wait(200)
    run.lose("n1")
    assert str(run.outcome.cause) == "n1 was lost: silent"


def test_a_silent_trainer_holds_up_the_stop_of_servers_only_for_its_grace():
    roles = {
        "s": {"service": True, "nodes": ["n0"]},
        "t": {"nodes": ["n1"]},
        "u": {"nodes": ["n0"]},
    }
    run = Simulation(roles, nodes(0, 0, env={}), cluster={"reconnect": "30m"})
    run.cut("n1")
    run.exit("u/0", 1)
    run.wait(25)
    assert "s/0" not in run.stopping
    run.wait(10)
    assert "s/0" in run.stopping
