"""`--nnodes MIN:MAX`, in simulated time."""

import pytest

from gangrun import RunState, SpecError, events
from gangrun.plan.request import request_for
from gangrun.policy import commands
from support import nodes, plan
from support.simulation import Simulation

TRAINER = {"engine": "torch", "nproc_per_node": 2, "command": "python t.py"}
RESET = "RuntimeError: Connection reset by peer"


def elastic(count, n_nodes="1:3", roles=None, gpus=2, **keys):
    keys["cluster"] = {"n_nodes": n_nodes, **keys.get("cluster", {})}
    on = nodes(*[gpus] * count, env={}, can_leave=True)
    return Simulation(roles or {"t": TRAINER}, on, **keys)


def world(run, role="t"):
    """The node of each rank. They must agree on the size."""
    ranks = {int(j.env["RANK"]): j for n, j in run.running.items() if n.startswith(f"{role}/")}
    assert {job.env["WORLD_SIZE"] for job in ranks.values()} <= {str(len(ranks))}
    return [ranks[rank].node for rank in range(len(ranks))]


def test_it_starts_on_what_there_is_and_keeps_the_rest_spare():
    assert world(elastic(2)) == ["n0", "n0", "n1", "n1"]
    assert len(world(run := elastic(4))) == 6
    assert run.state.nodes["n3"].status.value == "spare"


def test_joins_close_together_cause_one_restart_once_the_new_nodes_are_warm():
    run = elastic(1)
    run.send(events.Imported("t/0", {}), events.Imported("t/1", {}))
    run.add("a")
    run.wait(4)
    run.add("b")
    run.wait(20)
    assert not run.stopping
    run.send(*(events.Warm(node, job, True) for job, node in run.standbys))
    run.wait(1)
    run.obey()
    assert world(run) == ["n0", "n0", "a", "a", "b", "b"]
    assert run.running["t/5"].env["TORCHELASTIC_RESTART_COUNT"] == "1"
    assert run.carried == [("n0", "a"), ("n0", "b")]
    run.add("c")
    run.wait(100)
    assert not run.stopping


def test_a_drain_of_rank_0s_node_shifts_only_the_last_node():
    run = elastic(3)
    run.drain("n0")
    run.obey()
    assert (world(run), run.given_up) == (["n2", "n2", "n1", "n1"], ["n0"])
    assert run.running["t/3"].env["MASTER_ADDR"] == "10.0.0.2"


def test_changes_during_the_grace_cause_no_further_restart():
    run = elastic(3)
    run.drain("n2")
    run.drain("n1")
    run.add("a")
    run.obey()
    run.wait(100)
    assert (world(run), run.stopping, run.state.restart_count) == (["n0", "n0", "a", "a"], {}, 1)


@pytest.mark.parametrize("error", [RESET, "RuntimeError: words that nobody knows"])
def test_ranks_that_fail_before_the_loss_is_known_spend_no_budget(error):
    run = elastic(2)
    for job in ("t/0", "t/1"):
        run.raises(job, error)
        run.exit(job, 1)
    run.wait(59)
    run.lose("n1")
    run.expire("n1")
    run.wait(95)
    assert (run.outcome, world(run)) == (None, ["n0", "n0"])


@pytest.mark.parametrize("budget", [0, 1])
def test_a_failure_with_all_nodes_alive_spends_it(budget):
    run = elastic(2, restart={"max": budget})
    for _ in range(budget + 1):
        assert not run.outcome
        run.raises("t/2", "ValueError: NaN")
        run.exit("t/2", 1)
        run.obey()
    assert (run.outcome.state, run.outcome.cause.job) == (RunState.FAILED, "t/2")


def test_below_the_least_it_waits_for_a_node_and_then_fails():
    run = elastic(2, "2:3", cluster={"join_timeout": 100})
    assert "too few nodes would be left for t" in str(run.drain("n1"))
    for lost, new in (("n1", "a"), ("a", None)):
        run.evict(lost, 0)
        run.obey()
        run.wait(99)
        assert (run.running, run.outcome) == ({}, None)
        assert "for more nodes" in str(run.replies[run.command(commands.Explain)])
        if new:
            run.join(new)
            assert world(run) == ["n0", "n0", "a", "a"]
    run.wait(2)
    assert "none came within 1 min 40 s" in run.outcome.reason


def test_a_size_is_rounded_down_to_whole_copies_of_the_model():
    run = elastic(3, "2:4", {"trainer": {}}, allocation="fsdp:d2t4")
    assert world(run, "trainer") == ["n0", "n0", "n1", "n1"]
    run.add("a")
    run.wait(6)
    run.obey()
    assert len(world(run, "trainer")) == 8
    run.drain("n1")
    run.obey()
    assert len(world(run, "trainer")) == 4
    assert [e.status.value for e in run.state.nodes.values()].count("spare") == 1


def test_servers_stay_up_and_take_a_trainers_node_if_they_lose_their_own():
    roles = {
        "rollout": {"admission": "auto", "restart": {"max": 1, "scope": "gang"}},
        "trainer": {},
    }
    run = elastic(4, "2:4", roles, allocation="sglang:d1t2+fsdp:d2")
    run.ready("rollout/0")
    run.drain("n3")
    assert "rollout/0" not in run.stopping
    run.obey()
    assert world(run, "trainer") == ["n1", "n1", "n2", "n2"]
    run.reboot("n0")
    run.lose("n0")
    run.obey()
    run.expire("n0")
    run.wait(200)
    run.ready("rollout/0")
    assert (run.where()["rollout/0"], world(run, "trainer")) == ("n2", ["n1", "n1"])


@pytest.mark.parametrize("allocation", ["fsdp:d16", "fsdp:d32"])
def test_a_scheduler_is_asked_for_whole_nodes_from_the_least_to_the_most(allocation):
    keys = {"allocation": allocation, "roles": {"trainer": {"command": "x"}}}
    blueprint, placement, _ = plan(keys | {"cluster": {"n_nodes": "2:4"}}, nodes(8, 8, 8))
    request = request_for(blueprint, "id")
    assert (request.min_nodes, request.n_nodes, request.shape(8).gpus_per_node) == (2, 4, 8)
    assert len(placement.gangs[0].slots) == 24


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"roles": {"s": {"service": True}}}, "the run has 0"),
        ({"roles": {"t": {"replicas": 2}}}, "fixed by its `replicas`"),
        ({"roles": {"t": {}, "s": {"service": True, "beside": "t"}}}, "tied to those of t"),
        ({"roles": {"trainer": {}, "rollout": {}}, "allocation": "sglang:d2|fsdp:d2"}, "write +"),
    ],
)
def test_what_cannot_follow_the_nodes_is_refused(keys, why):
    with pytest.raises(SpecError) as refusal:
        elastic(2, **keys)
    assert why in str(refusal.value)


@pytest.mark.parametrize("gpus", [0, 2])
@pytest.mark.parametrize("is_lost_first", [False, True])
def test_a_host_that_is_back_makes_up_the_least_again(gpus, is_lost_first):
    run = elastic(2, "2:3", gpus=gpus)
    if is_lost_first:
        run.lose("n1")
        run.obey()
        run.wait(200)
    run.reboot("n1")
    run.obey()
    run.wait(700)
    assert (run.outcome, world(run)) == (None, ["n0", "n0", "n1", "n1"])


def test_a_spare_that_was_silent_at_the_wrong_moment_is_still_used():
    run = elastic(2, "2:3")
    run.join("b")
    run.cut("b")
    run.wait(6)
    run.reconnect("b")
    run.wait(6)
    run.obey()
    assert len(world(run)) == 6


def test_the_files_of_ranks_that_fall_away_go_to_rank_0_before_their_node_does():
    run = elastic(3, delayed=True)
    for _ in range(3):
        for node in ("n0", "n1", "n2"):
            run.deliver(node)
    run.drain("n2")
    run.obey()
    for node in ("n2", "n1", "n0") * 20:
        if not run.given_up:
            run.deliver(node, 1)
    assert run.given_up == ["n2"]
    assert (run.carried, run.state.carrying) == ([("n2", "n0")], set())


def test_a_drained_server_takes_a_node_of_the_trainers():
    roles = {"rollout": {"admission": "auto"}, "trainer": {}}
    run = elastic(4, "2:4", roles, allocation="sglang:d1t2+fsdp:d2")
    run.ready("rollout/0")
    run.drain("n0")
    run.obey()
    run.ready("rollout/0")
    assert (run.where()["rollout/0"], len(world(run, "trainer")), run.given_up) == ("n3", 4, ["n0"])
