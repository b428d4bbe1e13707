"""Which jobs get a standby, and for how long, in simulated time."""

import pytest

import gangrun
from gangrun import events
from gangrun.policy.commands import Scale
from support import nodes
from support.simulation import Simulation

SCRIPT = {"command": "python t.py"}
BUDGET = SCRIPT | {"restart": {"max": 1, "scope": "gang"}}


def settle(run):
    run.send(*(events.Imported(name, {}) for name in run.running))


@pytest.mark.parametrize(
    ("role", "has_one"),
    [
        (BUDGET, True),
        (SCRIPT | {"on_failure": "hold"}, True),
        (SCRIPT, False),
        (BUDGET | {"warm": False}, False),
        (BUDGET | {"inspect": False}, False),
        (BUDGET | {"command": "bash t.sh"}, False),
        (BUDGET | {"command": "python -uI t.py"}, False),
    ],
)
def test_a_python_that_can_restart_gets_one_with_its_next_variables(role, has_one):
    settle(run := Simulation({"t": role}))
    assert list(run.standbys) == [("t/0", "n0")] * has_one
    if has_one:
        run.send(events.Warm("n0", "t/0", True))
        assert next(run.state.job_statuses()).warm
    if has_one and "restart" in role:
        run.exit("t/0", 1)
        assert run.running["t/0"].env == run.standbys["t/0", "n0"].env
        assert not next(run.state.job_statuses()).warm


def test_a_spare_has_those_of_one_node_and_none_outlasts_its_use():
    roles = {"t": BUDGET | {"engine": "torch", "nproc_per_node": 2, "gpus": 1}}
    roles["s"] = BUDGET | {"service": True, "replicas": 2, "nodes": ["n0"], "after": ["t"]}
    roles["t"]["ready"] = {"tcp": True}
    run = Simulation(roles, nodes(2, 2, 2, env={}), cluster={"spare_nodes": 1})
    run.ready("t/0")
    settle(run)
    assert [job for job, node in run.standbys if node == "n2" and job[0] == "t"] == ["t/2", "t/3"]
    run.command(Scale, "s", 1)
    run.wait(6)
    assert sorted(job for job, node in run.standbys if node == "n0") == ["s/0", "t/0", "t/1"]


def test_preload_begins_while_servers_load_but_not_while_a_role_may_install():
    server, trainer = {"service": True, "ready": {"tcp": True}}, SCRIPT | {"preload": "torch"}
    run = Simulation({"s": server, "t": trainer})
    assert (list(run.running), list(run.standbys)) == (["s/0"], [("t/0", "n0")])
    run.send(events.Warm("n0", "t/0", False, "the import of torch fails", True))
    assert run.said[-1] == "roles.t.preload stops short, since the import of torch fails"
    assert not Simulation({"build": {}, "t": trainer | {"after": ["build"]}}).standbys


@pytest.mark.parametrize(
    ("role", "remedy"),
    [
        ({"command": "bash t.sh", "preload": "torch"}, "a command of `python`"),
        ({"command": "python -I t.py", "preload": "torch"}, "a command of `python`"),
        ({"command": "python t.py", "preload": "flash-attn"}, "not a module's name"),
        ({"command": "python t.py", "preload": "torch", "warm": False}, "it takes a standby"),
    ],
)
def test_mistakes(role, remedy):
    with pytest.raises(gangrun.SpecError, match=remedy):
        gangrun.load({"roles": {"t": role}})
