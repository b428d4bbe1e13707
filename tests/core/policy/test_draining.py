"""`launch drain`, `join` and `scale` across nodes, in simulated time."""

import json

import pytest

from gangrun import Refusal, events
from gangrun.policy import commands, state_json
from gangrun.policy.gangs.scaling import Shortage
from support import nodes
from support.simulation import Simulation

SERVER = {"engine": "sglang", "replicas": 2, "gpus": 2, "admission": "auto"}
TRAINER = {"size": 2, "gpus": 1}


def running(roles, *sizes, **keys):
    run = Simulation(roles, nodes(*sizes, env={}, can_leave=True), **keys)
    all_ready(run)
    return run


def all_ready(run):
    run.ready(*(name for name, job in list(run.running.items()) if job.ready))


def kinds(run, kind):
    return [record for record in run.records if record["event"] == kind]


def test_a_server_leaves_only_once_its_successor_serves():
    run = running({"s": SERVER, "t": TRAINER}, 2, 2, 2)
    run.add("new")
    node = run.where()["s/1"]
    assert "s/1 leaves once s/2 on new serves" in run.drain(node)
    run.wait(300)
    assert (set(run.published), run.stopping) == ({("s", 0), ("s", 1)}, {})
    run.ready("s/2")
    assert (set(run.published), run.stopping) == ({("s", 0), ("s", 2)}, {})
    left = run.command(commands.AwaitNode, node, "left")
    run.wait(10)  # For its last requests.
    assert (run.given_up, left in run.replies) == ([], False)
    run.obey()
    assert (run.given_up, run.replies[left], kinds(run, "restart")) == ([node], None, [])
    run.command(commands.Scale, "s", 1)
    assert set(run.published) == {("s", 0)}


def test_a_successor_must_be_admitted_first():
    run = running({"s": SERVER | {"admission": "manual"}, "t": TRAINER}, 2, 2, 2)
    run.add("new")
    run.drain(run.where()["s/0"])
    run.ready("s/2")
    run.wait(100)
    assert set(run.published) == {("s", 0), ("s", 1)}
    run.command(commands.Admit, "s", 2, 0)
    assert set(run.published) == {("s", 1), ("s", 2)}


def test_with_no_admission_the_trainer_restarts_with_the_server_and_so_updates_it():
    run = running({"s": SERVER | {"admission": None}, "t": TRAINER}, 2, 2, 2)
    run.add("new")
    run.drain(run.where()["s/0"])
    assert set(run.stopping) == {"t/0", "t/1"}
    run.obey()
    all_ready(run)
    assert (run.where()["s/0"], run.running["s/1"].env["GANGRUN_ATTEMPT"]) == ("new", "0")
    assert "new:" in run.running["t/0"].env["GANGRUN_S_ADDRS"]


def test_rank_0_moves_with_its_grace_and_its_files_and_spends_no_budget():
    run = running({"t": {"engine": "torch", "size": 4, "gpus": 1}}, 2, 2)
    run.add("new")
    run.drain("n0")
    assert run.stopping == dict.fromkeys(["t/0", "t/1", "t/2", "t/3"], 30)
    run.obey()
    assert run.where() == {"t/0": "new", "t/1": "new", "t/2": "n1", "t/3": "n1"}
    assert run.running["t/3"].env["MASTER_ADDR"] == "new"
    assert (run.carried, run.given_up, run.outcome) == ([("n0", "new")], ["n0"], None)


def test_with_no_room_a_server_is_removed_if_enough_are_left():
    run = running({"s": SERVER, "t": TRAINER}, 2, 2, 2)
    assert "s/0 is removed" in run.drain(run.where()["s/0"])
    assert "no other node has room for s/1" in str(run.drain(run.where()["s/1"]))


@pytest.mark.parametrize(
    ("names", "why"),
    [
        (["n2"], "no other node has room for t/0, t/1; first add one with `launch join id`"),
        (["n0", "n1"], "no other node has room for s/1"),
        (["n0", "n7"], "the run has no node 'n7'"),
    ],
)
def test_a_drain_that_is_refused_changes_nothing(names, why):
    run = running({"s": SERVER, "t": TRAINER}, 2, 2, 2)

    def state():
        saved = json.loads(state_json.dumps(run.state, run.blueprint.plugins))
        return saved | {"now": 0}

    before = state()
    assert why in str(run.drain(*names))
    assert state() == before


def test_a_backend_that_cannot_give_a_node_up_refuses():
    run = Simulation({"t": {}}, nodes(0, 0, env={}))
    assert "this backend cannot give up n1" in str(run.drain("n1"))


def test_the_failure_of_a_server_that_is_leaving_costs_nothing():
    run = running({"s": SERVER, "t": TRAINER}, 2, 2, 2)
    run.add("new")
    run.drain(node := run.where()["s/0"])
    run.exit("s/0", -9)
    run.wait(6)
    assert (run.outcome, run.given_up) == (None, [node])


def test_a_schedulers_notice_is_a_drain_that_waits_only_so_long():
    run = running({"s": SERVER, "t": TRAINER}, 2, 2, 2, 2, cluster={"spare_nodes": 1})
    run.evict(run.where()["s/0"], 0)
    assert (run.where()["s/2"], len(run.published), run.stopping) == ("n3", 2, {})
    run.wait(71)
    assert (set(run.stopping), kinds(run, "failure")) == ({"s/0"}, [])


def test_scale_asks_for_the_nodes_that_it_lacks_and_uses_them_as_they_come():
    run = running({"s": SERVER, "t": TRAINER}, 4, 4)
    shortage = run.replies[run.command(commands.Scale, "s", 6)]
    assert (type(shortage), shortage.nodes, len(run.running)) == (Shortage, 2, 4)
    run.command(commands.Expect, 2, False)
    assert "as nodes come" in run.replies[run.command(commands.Scale, "s", 6)]
    assert run.where()["s/2"] == "n1"
    run.join("a")
    run.join("b")
    assert [run.where()[f"s/{n}"] for n in (3, 4, 5)] == ["a", "a", "b"]
    all_ready(run)
    run.command(commands.Scale, "s", 4)
    run.wait(10)
    run.obey()
    run.wait(1)
    assert run.given_up == ["b"]


def test_a_service_stays_smaller_if_its_nodes_are_denied():
    run = running({"s": SERVER, "t": TRAINER}, 4, 2)
    run.command(commands.Expect, 1, False)
    run.command(commands.Scale, "s", 3)
    run.send(events.NodesDenied(1, "the job was cancelled"))
    assert run.said[-1] == "no more nodes are coming, so s stays smaller"
    assert isinstance(run.replies[run.command(commands.Scale, "s", 3)], Shortage)


def test_the_loss_of_servers_that_scale_has_added_ends_no_run():
    run = running({"s": SERVER, "t": TRAINER}, 4, 2)
    run.add("spot")
    run.command(commands.Scale, "s", 4)
    run.lose("spot")
    assert (run.outcome, run.stopping) == (None, {})


def test_only_a_node_that_nobody_has_asked_for_is_given_up_for_lack_of_work():
    run = running({"t": TRAINER}, 2)
    run.join("replacement")
    run.wait(61)
    run.command(commands.Expect, 1, True)
    run.join("invited")
    run.wait(600)
    assert run.given_up == ["replacement"]


def test_a_replacement_is_kept_while_the_node_that_it_may_be_for_is_silent():
    run = running({"t": TRAINER}, 2, cluster={"reconnect": 600})
    run.cut("n0")
    run.join("replacement")
    run.wait(300)
    assert run.given_up == []


@pytest.mark.parametrize(
    ("facts", "why"),
    [
        ({"missing": frozenset(["x"])}, "there is no x on bad"),
        ({"taken": ("0", "1")}, "it has no free device"),
        ({"has_driver": True}, "it failed its check: it is hot"),
        ({"address": "127.0.0.1"}, "loopback"),
    ],
)
def test_a_bad_host_is_refused_and_given_up_and_may_come_again(facts, why):
    run = running({"t": TRAINER}, 2)
    run.faulty.add("bad")
    run.add("bad", **facts)
    refusal = run.replies[run.command(commands.AwaitNode, "bad", "joined")]
    assert isinstance(refusal, Refusal)
    assert why in str(refusal)
    assert (run.given_up, run.stopping, run.outcome) == (["bad"], {}, None)
    run.add("bad")
    assert run.replies[run.command(commands.AwaitNode, "bad", "joined")] is None


@pytest.mark.parametrize("fault", [lambda run: run.exit("s/2", 1), lambda run: run.lose("new")])
def test_a_successor_that_fails_calls_the_drain_off_and_costs_nothing(fault):
    run = running({"s": SERVER, "t": TRAINER}, 2, 2, 2)
    run.add("new")
    run.drain(node := run.where()["s/0"])
    left = run.command(commands.AwaitNode, node, "left")
    fault(run)
    run.wait(200)
    assert f"the drain of {node} is called off: s/0 must stay" in str(run.replies[left])
    assert (run.outcome, run.given_up, set(run.published)) == (None, [], {("s", 0), ("s", 1)})
