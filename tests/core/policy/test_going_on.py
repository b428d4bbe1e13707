"""Runs that go on without some gangs: `on_failure: continue` and `min_ready`."""

import asyncio
import os
import signal

import pytest

import gangrun
from gangrun import RunState, SpecError
from gangrun.policy import commands
from gangrun.testing.harness import eventually
from support import nodes
from support.example import latest_start
from support.simulation import Simulation

SERVERS = {"service": True, "replicas": 3, "gpus": 1, "ready": {"tcp": True}, "min_ready": 2}


def test_a_failed_trial_is_listed_and_the_rest_go_on(harness):
    trial = "INDEX == 1 and 1 / 0; await_mark('go')"
    roles = {"trial": {"replicas": 3, "on_failure": "continue", "command": harness.python(trial)}}
    launch = harness.run(roles | {"sum": {"after": ["trial"], "command": "echo summed"}})
    eventually(lambda: "the run goes on without trial/1" in launch.stderr)
    harness.mark("go")
    failed = "failed: trial/1 on localhost exited with code 1: ZeroDivisionError: division by zero"
    assert launch.ends_with(0).stderr.endswith(f"\n  {failed}\n")
    assert [failure["job"] for failure in launch.record["failures"]] == ["trial/1"]
    assert launch.log("sum/0") == b"summed\n"


def test_a_run_in_which_nothing_succeeds_has_failed(harness):
    roles = {"t": {"replicas": 2, "on_failure": "continue", "command": "sh -c 'exit 3'"}}
    assert "nothing succeeded" in harness.run(roles).ends_with(3).stderr


def test_an_earlier_trials_failure_is_no_consequence_of_the_cause(harness):
    roles = {"trial": {"on_failure": "continue", "command": "false"}}
    launch = harness.run(roles | {"t": {"command": harness.python("await_mark('go'); quit(3)")}})
    eventually(lambda: "the run goes on without trial/0" in launch.stderr)
    harness.mark("go")
    report = launch.ends_with(3).record["report"]
    assert "failed: trial/0" in report
    assert "consequence" not in report


def test_a_role_does_not_start_if_nothing_before_it_has_succeeded(harness):
    first = {"replicas": 2, "on_failure": "continue", "command": "sh -c 'exit 3'"}
    launch = harness.run({"first": first, "then": {"after": "first", "command": "true"}})
    assert launch.ends_with(3).record["jobs"][2]["pid"] is None


def test_a_trainer_starts_and_goes_on_with_some_of_its_servers(harness):
    server = "INDEX == 2 and await_mark('late'); serve(); forever()"
    trainer = """
        from gangrun import discovery
        for servers in discovery.watch("s"):
            mark("".join(str(server.index) for server in servers))
    """
    roles = {"s": SERVERS | {"command": harness.python(server)}}
    launch = harness.run(roles | {"t": {"command": harness.python(trainer)}}, "--cpu")
    harness.await_mark("01")
    harness.mark("late")
    harness.await_mark("012")
    os.kill(latest_start(launch, "s/0")["pid"], signal.SIGKILL)
    harness.await_mark("12")
    os.kill(latest_start(launch, "s/1")["pid"], signal.SIGKILL)
    report = launch.ends_with(137).stderr.rpartition("gangrun: ")[2]
    assert report.index("failed: s/0") < report.index("cause: s/1")


def test_a_run_does_without_the_servers_of_a_lost_node():
    trainer = {"gpus": 1, "nodes": ["n0"], "restart": {"max": 1, "scope": "role"}}
    run = Simulation({"s": SERVERS, "t": trainer}, nodes(2, 1, 1, env={}))
    run.ready("s/0", "s/1", "s/2")
    run.lose("n1")
    run.exit("t/0", 1)
    assert len(run.running["t/0"].env["GANGRUN_S_ADDRS"].split(",")) == len(run.published) == 2
    assert "fewer gangs than its `min_ready`" in str(
        run.replies[run.command(commands.Scale, "s", 1)]
    )
    run.lose("n2")
    assert (run.outcome.state, run.outcome.cause.node) == (RunState.FAILED, "n2")


def test_a_server_that_the_trainer_did_not_wait_for_needs_admission():
    run = Simulation({"s": SERVERS | {"admission": "manual"}, "t": {}}, nodes(4, env={}))
    run.ready("s/2", "s/0", "s/1")
    assert (list(run.published), list(run.waiting)) == ([("s", 2), ("s", 0)], [("s", 1)])


def test_a_server_that_was_added_holds_up_no_restart():
    servers = {"service": True, "ready": {"tcp": True}}
    run = Simulation({"s": servers, "t": {"restart": {"max": 1, "scope": "role"}}})
    run.ready("s/0")
    run.command(commands.Scale, "s", 2)
    run.exit("t/0", 1)
    assert run.running["t/0"].env["GANGRUN_ATTEMPT"] == "1"


@pytest.mark.parametrize(
    ("role", "said"),
    [
        ({"min_ready": 1}, "only a service has it"),
        ({"service": True, "min_ready": 2}, "the role has only 1 gang"),
        ({"hold_timeout": 5}, "it takes `on_failure: hold`"),
        ({"on_failure": "ignore"}, "choose from continue, end, hold"),
    ],
)
def test_a_setting_that_could_not_work_is_refused(role, said):
    with pytest.raises(SpecError, match=said):
        Simulation({"t": role})


def test_a_program_gets_each_workers_result_and_may_restart_one():
    def work():
        if os.environ["GANGRUN_INDEX"] == "2" and "MENDED" not in os.environ:
            os._exit(9)
        return 6 // int(os.environ["GANGRUN_INDEX"])

    async def mend(run):
        await run.restart("w/2", "env.MENDED=1")
        return await run.results("w", return_exceptions=True)

    with gangrun.launch({}, console=False) as run:
        run.add("w", {"function": work, "replicas": 3, "on_failure": "continue"})
        with pytest.raises(ZeroDivisionError):
            run.results("w")
        _, value, error = run.results("w", return_exceptions=True)
        assert (value, str(error)) == (6, "w/2 on localhost exited with code 9")
        assert asyncio.run(mend(run.aio))[1:] == [6, 3]
        assert [failure.job for failure in run.status().failures] == ["w/0"]
        with pytest.raises(SpecError, match="a restart changes only"):
            run.restart("w", "size=2")
