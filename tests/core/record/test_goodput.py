"""Where a run's time went, for faults of known length in simulated time."""

import json
import signal

import pytest

from gangrun import events
from gangrun.policy import commands
from gangrun.record.goodput import account, in_words
from gangrun.record.spans import Spans
from gangrun.status import PARTS, RunState, RunStatus
from gangrun.testing.harness import eventually
from support import nodes
from support.ranks import rank
from support.simulation import Simulation

SERVER = {"service": True, "replicas": 2, "gpus": 1, "ready": {"tcp": True}}
SERVER |= {"restart": {"max": 9, "scope": "gang"}}
TRAINER = {"size": 2, "gpus": 2, "restart": {"max": 9, "scope": "role"}}


def begun(trainer=(), **keys):
    """After 1 s in a queue, servers load for 100 s, and the trainer for 50 s."""
    run = Simulation({"s": SERVER, "t": TRAINER | dict(trainer)}, nodes(4, 2, 4, env={}), **keys)
    run.wait(100)
    run.ready("s/0", "s/1")
    load(run, 50)
    return run


def load(run, seconds):
    run.print("t/0", "resuming from step 40\n")
    run.wait(seconds)
    run.print("t/0", "step 41 loss 2.0\n")
    run.print("t/0", "step 42 loss 1.9\n")


def found(run, *more):
    spans = Spans(0, run.blueprint.trainers)
    for event in (*run.records, *more):
        spans.take(event)
    result = account(spans, run.now)
    assert sum(result.goodput.values()) == pytest.approx(max(run.now, spans.time), abs=0.01)
    return result


def parts(**seconds):
    return pytest.approx(dict.fromkeys(PARTS, 0) | {"queued": 1} | seconds, abs=0.5)


def test_a_failure_costs_the_time_until_steps_move_again_on_all_devices():
    run = begun()
    run.wait(1000)
    run.raises("t/1", "ValueError: NaN")
    run.exit("t/1", 1)
    run.wait(20)
    run.obey()
    load(run, 70)
    run.wait(500)
    run.send(commands.Interrupt())
    run.wait(9)
    run.obey()
    result = found(run)
    assert result.goodput == parts(starting=150, training=1500, restarting=90, stopping=9)
    assert result.device_hours["training"] == pytest.approx(6 * 1500 / 3600, abs=0.001)
    [(incident, cost)] = result.costs.items()
    assert (cost.seconds, cost.device_hours) == pytest.approx((90, 6 * 90 / 3600), rel=0.01)
    assert incident.lines[-1] == "ValueError: NaN"
    assert in_words(RunStatus(state=RunState.CANCELLED, **result.as_status()).as_data()) == [
        "time: 86% training, 9% starting, 5% restarting, 1% stopping;"
        " 0.4 of 2.9 device hours were lost",
        "lost 90 s and 0.2 device hours: t/1 on n2 exited with code 1",
    ]


def test_a_restart_during_which_the_clock_is_set_back_is_accounted_for():
    run = begun()
    run.wait(1000)
    failure = {"event": "failure", "cause": "x", "job": "t/0", "gangs": [["t", 0]], "seconds": 5}
    phases = ({"event": "gang", "role": "t", "gang": 0, "phase": p} for p in ("STARTING", "UP"))
    result = found(run, failure | {"time": run.now}, *(phase | {"time": 0} for phase in phases))
    assert result.goodput["restarting"] == pytest.approx(5)


def test_a_servers_failure_costs_only_its_own_devices():
    run = begun()
    run.exit("s/1", -9)
    run.wait(360)
    run.ready("s/1")
    run.wait(40)
    result = found(run)
    assert result.goodput == parts(starting=150, training=400)
    assert [round(cost.device_hours, 3) for cost in result.costs.values()] == [0.1]


def test_a_hang_is_stalled_from_its_start_and_a_hold_lasts_until_the_restart():
    run = begun({"hang_timeout": 300, "restart": {"max": 0}, "on_failure": "hold"})
    run.wait(301)
    run.obey()
    run.wait(599)
    run.command(commands.Restart, None, ())
    load(run, 30)
    run.wait(10)
    assert found(run).goodput == parts(
        starting=150, stalled=300, held=600, restarting=30, training=10
    )


def test_a_stall_that_passes_counts_from_when_the_ranks_began_to_wait():
    run = begun()
    run.wait(103)
    waiting = rank(0, 2, "all_reduce") | {"idle": 3}
    run.processes = {"t/0": [waiting | {"idle": 30}], "t/1": [rank(1, 2)]}
    run.send(events.RankWaits("t/0", waiting))
    run.wait(197)
    run.send(events.RankWaits("t/0", rank(0, 2) | {"waited": 200}))
    run.wait(100)
    assert found(run).goodput == parts(starting=150, training=200, stalled=200)


def test_a_nodes_silence_counts_once_the_node_is_lost():
    run = begun(cluster={"spare_nodes": 1})
    run.cut(node := run.where()["t/0"])
    run.wait(60)
    run.lose(node)
    run.expire(node)
    run.obey()
    run.wait(94)
    load(run, 6)
    assert found(run).goodput == parts(starting=150, stalled=60, restarting=100)


@pytest.mark.parametrize("sign", ["none", "heartbeat", "collective"])
def test_the_first_step_shows_in_other_ways_too_or_else_a_start_ends_with_the_processes(sign):
    run = Simulation({"t": {}})
    run.wait(40)
    run.beat("t/0") if sign == "heartbeat" else None
    run.wait(60)
    run.send(events.Stepped("t/0", 60)) if sign == "collective" else None
    loading = 40 * (sign != "none")
    assert found(run).goodput == parts(starting=loading, training=100 - loading)


def test_a_run_with_no_supervisor_and_no_job_holds_no_device():
    run = begun()
    seen, again = run.now + 50, run.now + 1050
    resumed = {"event": "resumed", "adopted": False, "last_seen": seen, "time": again}
    start = {"event": "gang", "role": "t", "gang": 0, "phase": "STARTING", "attempt": 1}
    run.now = again + 7
    result = found(run, resumed, start | {"time": again})
    assert result.goodput == parts(starting=150, training=50, queued=1001, restarting=7)
    assert result.device_hours["queued"] == 0


def test_an_old_failure_is_not_charged_with_a_later_scale_or_resume():
    run = begun()
    run.exit("t/1", 1)
    run.wait(20)
    run.obey()
    load(run, 70)
    for replicas in (1, 2):
        run.wait(1000)
        run.send(commands.Scale(replicas, "s", replicas))
        run.wait(60)
        run.obey()
    run.ready("s/1")
    resumed = {"event": "resumed", "time": run.now + 500, "adopted": False, "last_seen": run.now}
    again = {"event": "gang", "role": "t", "gang": 0, "phase": "RESERVING", "attempt": 2}
    later = {"event": "ending", "time": run.now + 530}
    costs = found(run, resumed, again | {"time": run.now + 500}, later).costs.values()
    assert {cost.what[:8]: round(cost.seconds) for cost in costs} == {
        "t/1 on n": 90,
        "the run ": 30,
    }


def test_roles_that_prepare_and_evaluate_do_not_train():
    roles = {"prepare": {}, "t": {"after": ["prepare"]}, "evaluate": {"after": ["t"]}}
    run = Simulation(roles)
    run.wait(100)
    run.exit("prepare/0", 0)
    load(run, 50)
    run.wait(30)
    run.exit("t/0", 0)
    run.wait(200)
    assert found(run).goodput == parts(starting=150, training=30, stopping=200)


@pytest.mark.parametrize(("seconds", "training"), [(40, 0), (4000, 8000)])
def test_a_trainer_that_keeps_failing_soon_with_no_step_has_not_trained(seconds, training):
    run = Simulation({"t": {"restart": {"max": 1}}})
    for _ in range(2):
        run.wait(seconds)
        run.exit("t/0", 1)
    assert found(run).goodput["training"] == pytest.approx(training, abs=0.5)


def test_a_killed_runs_goodput_stays_as_it_was_through_a_stop(harness):
    def goodput():
        return json.loads(harness.command("status", launch.directory, "--json"))["goodput"]

    launch = harness.run({"t": {"command": harness.python("be_alive(); forever()")}})
    eventually(lambda: harness.alive() and goodput()["training"] > 2.5)
    launch.send(signal.SIGKILL)
    launch.ends_with(-signal.SIGKILL)
    before = goodput()
    harness.command("stop", launch.directory)
    assert goodput() == before
