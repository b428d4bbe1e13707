import re

import pytest

from gangrun import RoleSpec, RunState, events
from gangrun.policy import commands
from gangrun.policy.cause.root_cause import INVESTIGATION_TIMEOUT
from gangrun.policy.commands import Add, Interrupt, Remove
from gangrun.policy.gangs.lifecycle import Phase
from gangrun.policy.nodes import node_life
from support import ROOT, nodes
from support.simulation import Simulation

SERVER = {"service": True, "ready": {"tcp": True, "timeout": 100}}
RESET = "RuntimeError: [gloo] Connection closed by peer [10.0.0.1]:1234"


def test_roles_start_once_all_services_are_ready():
    run = Simulation({"s": SERVER | {"replicas": 2}, "t": {}, "early": {"after": []}})
    assert set(run.running) == {"s/0", "s/1", "early/0"}
    run.ready("s/1")
    assert (list(run.published), "t/0" in run.running) == ([("s", 1)], False)
    run.ready("s/0")
    assert "t/0" in run.running


def test_after_a_role_that_finishes_means_after_its_success():
    run = Simulation({"prepare": {}, "s": SERVER | {"after": ["prepare"]}, "t": {}})
    assert list(run.running) == ["prepare/0"]
    run.exit("prepare/0")
    assert list(run.running) == ["s/0"]

    run = Simulation({"t": {}, "evaluate": {"after": ["t"]}})
    run.exit("t/0", 3)
    assert (run.running, run.outcome.exit_code, run.supervisor.finished) == ({}, 3, True)


def test_shutdown_goes_from_users_to_what_they_use():
    run = Simulation({"s": SERVER, "router": SERVER | {"after": ["s"]}, "t": {"grace": 120}})
    run.ready("s/0", "router/0")
    run.send(Interrupt("got SIGTERM", 15))
    assert (run.stopping, len(run.published)) == ({"t/0": 120}, 2)
    run.exit("t/0", 1)
    assert (run.stopping, list(run.published)) == ({"router/0": 10}, [("s", 0)])
    run.obey()
    assert (run.outcome.state, run.outcome.exit_code) == (RunState.CANCELLED, 143)
    assert run.supervisor.finished


def test_a_hard_interrupt_kills_every_wave_at_once_and_keeps_the_first_outcome():
    run = Simulation({"s": {"service": True}, "t": {"size": 2}})
    run.exit("t/0", 5)
    run.send(Interrupt("got SIGINT", 2, hard=True))
    assert (run.stopping, run.outcome.exit_code) == ({"t/1": 0, "s/0": 0}, 5)


def test_services_alone_serve_until_stopped():
    run = Simulation({"s": SERVER})
    run.ready("s/0")
    run.wait(1e6)
    assert run.outcome is None


def test_a_service_may_exit_once_it_is_no_longer_needed():
    run = Simulation({"s": {"service": True}, "t": {}})
    run.send(events.Exited("t/0", 0))
    run.exit("s/0", 1)
    run.send(events.Ended("t/0"))
    assert (run.outcome.state, run.supervisor.finished) == (RunState.COMPLETED, True)


def test_a_slow_server_shows_progress_and_then_times_out():
    run = Simulation({"s": SERVER | {"replicas": 2}, "t": {}})
    run.ready("s/0")
    run.send(events.Probed("s/1", False, "/health says 503"))
    run.wait(99)
    assert run.said[1] == "waiting for s: 1 of 2 ready after 5.0 s (s/1: /health says 503)"
    assert run.outcome is None
    run.wait(2)
    assert "s/1 on n0 was not ready within 1 min 40 s (/health says 503)" in str(run.outcome.cause)
    assert run.outcome.exit_code == 1


def test_the_readiness_clock_starts_with_the_job():
    run = Simulation({"prepare": {}, "s": SERVER | {"after": ["prepare"]}, "t": {}})
    run.wait(1000)
    run.exit("prepare/0")
    run.wait(99)
    assert run.outcome is None


def test_a_taken_port_restarts_that_gang_and_those_who_were_told_its_address():
    router = {"service": True, "command": "router {s.addrs}"}
    run = Simulation({"s": SERVER | {"replicas": 2}, "router": router, "t": {"after": []}})
    before = dict(run.running)
    run.send(events.PortTaken("s/0", 1000))
    assert set(run.stopping) == {"t/0"}
    run.obey()
    assert len(run.submitted) == 4 + 3
    fresh = run.running["s/0"].env
    assert fresh["GANGRUN_PORT"] != before["s/0"].env["GANGRUN_PORT"]
    assert fresh["GANGRUN_ATTEMPT"] == "0"
    assert fresh["GANGRUN_PORT"] in run.running["router/0"].argv[1]
    assert run.running["s/1"] is before["s/1"]


def test_ports_that_are_taken_again_and_again_fail_the_run():
    run = Simulation({"s": SERVER})
    while not run.outcome:
        run.send(events.PortTaken("s/0", 1))
        run.obey()
    assert len(run.submitted) == 6
    assert "not its own" in run.outcome.cause.what


def test_a_plain_failure_stops_the_run_at_once():
    run = Simulation({"t": {"size": 2}})
    run.raises("t/0", "ValueError")
    run.exit("t/0", 1)
    assert list(run.stopping) == ["t/1"]


@pytest.mark.parametrize("consequence", [RESET, "MyError: a peer is missing", None])
def test_the_rank_that_raised_first_is_the_cause(consequence):
    run = Simulation({"t": {"size": 3}})
    run.raises("t/2", "ValueError: NaN")
    if consequence:
        run.raises("t/0", consequence)
    run.exit("t/0", 1)
    assert not run.stopping
    run.exit("t/2", 7)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("t/2", 7)


def test_a_reset_connection_waits_for_its_cause_but_not_for_ever():
    run = Simulation({"s": {"service": True}, "t": {}})
    run.raises("t/0", RESET)
    run.exit("t/0", 1)
    run.exit("s/0", -9)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("s/0", 137)

    run = Simulation({"s": {"service": True}, "t": {}})
    run.raises("t/0", RESET)
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == "t/0"


@pytest.mark.parametrize("second_error", [RESET, "KeyError"])
def test_a_rank_that_raised_first_is_the_cause_though_it_is_slow_to_exit(second_error):
    run = Simulation({"t": {"size": 2}})
    run.raises("t/1", "ValueError: NaN")
    run.raises("t/0", second_error)
    run.exit("t/0", 1)
    run.wait(INVESTIGATION_TIMEOUT)
    assert run.outcome.cause.job == "t/1"


@pytest.mark.parametrize(("silence", "chatter"), [(60, ""), (0, "step done\n" * 20)])
def test_an_exception_that_a_job_has_got_over_is_no_evidence(silence, chatter):
    run = Simulation({"t": {"size": 2}})
    run.raises("t/0", "ZeroDivisionError")
    run.raises("t/1", "ConnectionRefusedError")
    run.print("t/0", chatter)
    run.print("t/1", chatter)
    run.wait(silence)
    run.exit("t/1", -11)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("t/1", 139)


def test_a_server_that_raised_before_its_client_did_is_the_cause():
    run = Simulation({"s": {"service": True}, "t": {}})
    run.raises("s/0", "torch.OutOfMemoryError")
    run.raises("t/0", "KeyError: 'text'")
    run.exit("t/0", 1)
    run.exit("s/0", 7)
    assert (run.outcome.cause.job, run.outcome.exit_code) == ("s/0", 7)


def test_the_report_has_a_whole_chain_of_tracebacks_and_little_else():
    run = Simulation({"t": {}})
    run.print("t/0", "noise\n" * 500)
    run.raises("t/0", "KeyError\n" + "  detail\n" * 30)
    run.print("t/0", "During handling of the above exception, another exception occurred:\n\n")
    run.raises("t/0", "10%\r\x1b[31mValueError")
    run.exit("t/0", 1)
    lines = run.outcome.cause.lines
    assert (lines[1], lines[-1], "noise" in lines) == ("KeyError", "ValueError", False)


def test_a_lost_node_fails_the_run_only_if_it_was_needed():
    run = Simulation({"a": {}, "b": {}}, nodes(0, 0, 0, env={}))
    run.send(events.NodeLost("n2", "silent"))
    assert run.outcome is None
    run.send(events.NodeLost("n1", "silent"))
    assert (str(run.outcome.cause), list(run.stopping)) == ("n1 was lost: silent", ["a/0"])
    run.obey()
    assert run.supervisor.finished


def test_a_process_that_outlasts_sigkill_does_not_hang_the_run():
    run = Simulation({"s": {"service": True}, "t": {}})
    run.exit("t/0")
    run.wait(100)
    assert run.supervisor.finished
    assert (run.outcome.exit_code, run.outcome.cause.job) == (1, "s/0")


def test_ports_that_were_meant_for_a_removed_role_are_not_given_to_its_successor():
    run = Simulation({}, delayed=True)
    run.command(Add, "x", RoleSpec(command=["x"]))
    run.command(Remove, "x")
    run.command(Add, "x", RoleSpec(command=["x", "{port.rpc}"], ports={"rpc": 1}))
    while not run.running:
        run.deliver("n0")
    assert run.running["x/0"].argv[1] == str(run.ports["n0", "x/0"]["rpc"])


def test_a_role_that_is_being_removed_can_be_named_by_no_new_one():
    run = Simulation({"s": {"service": True}, "t": {}})
    run.command(Remove, "s")
    refusal = run.replies[run.command(Add, "x", RoleSpec(command=["x", "{s.port}"]))]
    assert str(refusal) == "'x' names s, which is being removed"
    run.command(Add, "x", RoleSpec(command=["x"]))
    assert "x/0" in run.running


def test_a_role_does_not_inherit_the_preload_of_a_removed_one():
    run = Simulation({"t": {}})
    run.command(Add, "x", RoleSpec(command=["python", "p.py"], preload=["json"], after=["t"]))
    run.command(Remove, "x")
    run.command(Add, "x", RoleSpec(command=["python", "p.py"]))
    assert list(run.running) == ["t/0", "x/0"]


def test_an_illegal_transition_raises():
    run = Simulation({"t": {}})
    with pytest.raises(RuntimeError, match="from UP to STARTING"):
        run.state.set_phase(run.state.gangs["t"][0], Phase.STARTING)


def test_the_manuals_diagram_of_a_nodes_life_is_the_table_of_transitions():
    drawn = re.findall(r"(\w+) --> (.+)", (ROOT / "docs/architecture.md").read_text())
    table = {a.value: {b.value for b in own} for a, own in node_life.TRANSITIONS.items() if own}
    assert {status: set(following.split(" & ")) for status, following in drawn} == table


def test_word_of_an_eviction_outranks_the_failure_that_it_caused_even_if_it_comes_last():
    run = Simulation({"t": {}})
    run.exit("t/0", -15)
    late = [events.Ended("t/0"), events.Evicted("it was cancelled", cancelled=True)]
    final = run.supervisor.final_outcome(run.outcome, late)
    assert (final.state, final.cause) == (RunState.CANCELLED, None)


def test_the_policy_opens_no_file():
    """import-linter sees only imports, and `open` needs none."""
    sources = [path.read_text() for path in (ROOT / "core/gangrun/policy").glob("*.py")]
    assert sources
    assert not re.search(r"\b(open|print|input)\(", "".join(sources))


@pytest.mark.parametrize("last", [["w/0", "w/1"], ["w/0", "w/1", "w/2", "w/3"]])
def test_whole_gangs_are_removed_last_even_if_that_is_asked_twice(last):
    run = Simulation({"w": {"service": True, "size": 2, "replicas": 3, "drain": 0}})
    asked = [run.command(commands.Remove, "w", last) for _ in range(2)]
    assert not run.stopping.keys() & set(last)
    run.obey()
    assert (run.running, run.outcome, list(run.replies)) == ({}, None, asked)


def test_an_engines_advice_is_given_for_a_plain_last_line_too():
    run = Simulation({"t": {}})
    run.print("t/0", "Decode out of memory\n")
    run.exit("t/0", 1)
    assert "SGLang's cache is full" in run.outcome.cause.advice
