"""No trainer gets a server with stale weights, or one that is open to others, unasked."""

import pytest

from gangrun import Refusal, SpecError, events
from gangrun.policy import commands
from support import nodes, plan, rendered
from support.simulation import Simulation

SERVER = {"engine": "sglang", "replicas": 2}
ALONE = {"restart": {"max": 3, "scope": "gang"}}
CHOICES = "`admission: manual`.*`admission: auto`"


def running(trainer=None, **server):
    run = Simulation({"s": SERVER | server, "t": trainer or {}}, nodes(4, env={}))
    run.ready("s/0", "s/1")
    return run


@pytest.mark.parametrize("keys", [ALONE, {"on_failure": "hold"}, {"min_ready": 1}])
def test_a_server_that_may_come_up_beside_a_trainer_needs_a_choice(keys):
    with pytest.raises(SpecError, match=f"roles.s.admission: .*{CHOICES}"):
        running(**keys)
    assert "t/0" in running(**keys, admission="auto").running
    assert "s/0" in Simulation({"s": SERVER | keys}, nodes(4, env={})).running  # No trainer.


@pytest.mark.parametrize(
    "command",
    [(commands.Scale, "s", 3), (commands.Restart, "s", ()), (commands.Restart, "s/1", ())],
)
def test_so_does_a_command_that_brings_one_up(command):
    run = running()
    with pytest.raises(Refusal, match=CHOICES):
        raise run.replies[run.command(*command)]
    assert (len(run.submitted), run.stopping) == (3, {})
    run = running(admission="auto")
    assert isinstance(run.replies[run.command(*command)], str)


def test_restarting_everything_and_scaling_down_need_none():
    run = running()
    for command in ((commands.Scale, "s", 1), (commands.Restart, None, ())):
        assert isinstance(run.replies[run.command(*command)], str)


@pytest.mark.parametrize("how", ["crash", "command"])
def test_a_waiting_server_has_a_new_address_is_shown_and_can_be_admitted_by_hand(how):
    run = running(**ALONE, admission="manual")
    old = run.published["s", 1].port
    run.exit("s/1", 1) if how == "crash" else run.command(commands.Restart, "s/1", ())
    run.obey()
    run.ready("s/1")
    assert run.waiting["s", 1].port != old
    assert [job.name for job in run.state.job_statuses() if job.waits_for_admission] == ["s/1"]
    assert [job.name for job in run.submitted].count("t/0") == 1
    run.wait(61)
    assert "`launch admit id s/1`" in run.said[-1]
    assert "s/1 does" in str(run.replies[run.command(commands.AdmitByHand, "s/0")])
    assert run.replies[run.command(commands.AdmitByHand, "s/1")] == "admitted s/1, as asked"
    assert (list(run.waiting), len(run.published)) == ([], 2)


def test_servers_of_all_roles_have_seeds_of_their_own():
    server = SERVER | {"model": "m", "args": {"random_seed": "5"}}
    jobs = rendered({"roles": {"a": server, "b": server}}).values()
    seeds = [job.argv[job.argv.index("--random-seed") + 1] for job in jobs]
    assert (seeds[:2], len(set(seeds))) == (["5", "6"], 4)


@pytest.mark.parametrize(
    ("sizes", "roles", "cluster", "is_private"),
    [
        ((4,), {"t": {"command": "x"}}, {}, True),
        ((4, 4), {"t": {"command": "x", "beside": "s"}}, {}, True),
        ((1, 1), {"t": {"command": "x"}}, {}, False),
        ((4,), {}, {}, False),
        ((4,), {"t": {"command": "x", "controller": True}}, {}, False),
        ((4, 4), {"t": {"command": "x"}}, {"spare_nodes": 1}, False),
        ((4,), {"t": {"command": "x"}}, {"interface": "eth0"}, False),
    ],
)
def test_a_server_is_on_the_network_only_if_it_must_be(sizes, roles, cluster, is_private):
    keys = {"roles": {"s": SERVER | {"model": "m"}, **roles}, "cluster": cluster}
    jobs = rendered(keys, on := nodes(*sizes, env={}))
    host = "127.0.0.1" if is_private else "10.0.0.0"
    server = jobs["s/0"]
    assert server.argv[server.argv.index("--host") + 1] == server.ready.host == host
    assert all(job.env["GANGRUN_S_ADDRS"].startswith(f"{host}:") for job in jobs.values())
    warnings = [note for note in plan(keys, on)[1].notes if "roles.s.args.api_key" in note]
    assert len(warnings) == (not is_private)


def test_a_gang_that_moves_waits_for_its_files():
    roles = {"t": {"restart": {"max": 1}}}
    run = Simulation(roles, nodes(0, 0, env={}), delayed=True, cluster={"spare_nodes": 1})
    while run.in_flight["n0"]:
        run.deliver("n0")
    run.lose("n0")
    run.expire("n0")
    run.wait(200)
    run.deliver("n1", 1)
    assert (run.carried, run.running) == ([("n0", "n1")], {})
    run.deliver("n1", 1)
    assert run.running["t/0"].node == "n1"


def test_a_restart_is_refused_if_a_role_that_must_follow_is_on_a_silent_node():
    server = {"service": True, "nodes": ["n0"], "admission": "manual"}
    trainer = {"command": ["x", "{s.addrs}"], "nodes": ["n1"]}
    run = Simulation({"s": server, "t": trainer}, nodes(0, 0, env={}), cluster={"reconnect": 600})
    run.send(events.NodeUnreachable("n1", "cut"))
    assert "n1 cannot be reached" in str(run.replies[run.command(commands.Restart, "s", (), {})])
    assert not run.stopping
