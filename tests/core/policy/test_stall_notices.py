"""Notices, `hang_timeout` and the answers of `launch why`, in simulated time."""

import pytest

from gangrun import events
from gangrun.policy.commands import Explain
from support import nodes
from support.ranks import process, rank
from support.simulation import Simulation

TIMED_OUT = "RuntimeError: Timed out waiting 20000ms for recv operation to complete"


def gang(**keys):
    return Simulation({"t": {"size": 3, **keys}})


def wait_in(run, calls, seconds):
    """The ranks wait in these calls, or in none, and say so after 3 s."""
    for passed in range(1, seconds + 1):
        run.wait(1)
        for n, call in enumerate(calls):
            frames = ["step" if call else "save"]
            run.processes[f"t/{n}"] = [own := rank(n, 3, call, idle=passed, frames=frames)]
            if call and passed % 30 == 3:
                run.send(events.RankWaits(f"t/{n}", own))


def move_on(run, waited):
    run.send(*(events.RankWaits(f"t/{n}", rank(n, 3, idle=0, waited=waited)) for n in (1, 2)))
    run.wait(2)


def news(run):
    return [record["event"] for record in run.records if record["event"] in ("stalled", "moving")]


def why(run):
    return run.replies[run.command(Explain)]


SAVING = [None, "all_reduce", "all_reduce"]


def test_one_notice_after_30_s_and_one_when_it_moves():
    run = gang()
    wait_in(run, SAVING, 28)
    assert (run.asked, news(run)) == ([], [])
    move_on(run, 28)
    wait_in(run, SAVING, 135)
    assert (run.asked, news(run)) == ([], []), "it is not yet five times the longest so far"
    run = gang()
    wait_in(run, SAVING, 300)
    [stalled] = [record for record in run.records if record["event"] == "stalled"]
    assert (stalled["culprits"], round(stalled["time"] - run.state.began)) == (["t/0"], 30)
    assert "t is stalled: t/0 has not entered all_reduce 41" in run.said[-1]
    move_on(run, 300)
    assert (news(run), run.outcome, run.stopping) == (["stalled", "moving"], None, {})


def test_a_mismatch_is_told_within_10_s():
    run = gang()
    wait_in(run, ["all_reduce", "broadcast", "all_reduce"], 6)
    assert "t/1 called broadcast 41" in run.said[-1]


def test_an_idle_servers_ranks_get_no_notice():
    run = gang(service=True)
    wait_in(run, SAVING, 100)
    assert (news(run), why(run).stalls) == ([], [])


def test_why_names_the_culprit_and_shows_its_stack_first():
    run = gang()
    wait_in(run, SAVING, 4)
    assert why(run).stalls == []
    wait_in(run, SAVING, 6)
    assert str(why(run)).splitlines() == [
        "t/0 has not entered all_reduce 41, in which 2 ranks have waited for 6.0 s",
        "",
        "t/0: python, asleep",
        "  train.py:7 in save",
        "t/1, t/2: python, asleep",
        "  train.py:7 in step",
    ]


def test_on_several_nodes_the_culprits_node_is_named():
    run = Simulation({"t": {"size": 3, "gpus": 1}}, nodes(1, 1, 1, env={}))
    wait_in(run, ["all_reduce", None, "all_reduce"], 32)
    assert str(why(run)).splitlines()[0].endswith("have waited for 32 s; look at n1")
    assert "; look at n1; see `launch why" in run.said[-1]


def test_ranks_that_all_wait_for_something_outside_are_not_blamed():
    run = gang()
    wait_in(run, [None] * 3, 100)
    [stall] = why(run).stalls
    assert (stall.culprits, news(run)) == ([], [])
    assert "something outside" in stall.what


def test_the_verdict_is_the_cause_when_torch_times_out():
    run = gang()
    wait_in(run, SAVING, 20)
    run.raises("t/1", TIMED_OUT)
    move_on(run, 20)
    run.exit("t/1", 1)
    run.wait(10)
    assert run.outcome.cause.job == "t/0"
    assert "has not entered all_reduce 41" in run.outcome.cause.what
    assert not run.state.longest_waits


def test_collectives_count_as_progress_until_they_stop():
    run = gang(hang_timeout=20)
    run.processes = {f"t/{n}": [rank(n, 3, idle=0.5)] for n in range(3)}
    run.wait(200)
    assert not run.outcome
    wait_in(run, ["barrier", None, "barrier"], 22)
    assert run.outcome.cause.job == "t/1"
    assert "hung: no output for 20 s; t/1 has not entered barrier 41" in str(run.outcome.cause)


@pytest.mark.parametrize(
    ("frames", "verdict"),
    [
        (["all_reduce", "load"], "unlike the rest: t/1"),
        (["step", "step", None], "unlike the rest: t/2"),
        (["step", "load"], "no output for 10 s"),
    ],
)
def test_who_is_named_for_a_hang_by_stacks_alone(frames, verdict):
    run = Simulation({"t": {"size": len(frames), "hang_timeout": 10}})
    run.processes = {f"t/{n}": [process(frame)] for n, frame in enumerate(frames) if frame}
    run.wait(60)
    assert run.outcome.cause.what.endswith(verdict)


def test_a_hang_is_judged_by_heartbeats_once_there_are_any():
    run = gang(hang_timeout=100)
    run.wait(90)
    run.print("t/1", "progress")
    run.wait(90)
    run.beat("t/0")
    run.wait(90)
    run.print("t/1", "chatter")
    assert not run.asked
    run.wait(11)
    assert "hung: no heartbeat for 1 min 40 s" in str(run.outcome.cause)


def test_why_explains_the_runs_own_waits():
    server = {"service": True, "ready": {"tcp": True}, "admission": "manual", "nodes": ["n1"]}
    server["restart"] = {"max": 1, "scope": "gang"}
    roles = {"s": server, "t": {"on_failure": "hold", "nodes": ["n0"]}}
    run = Simulation(roles, nodes(0, 0, env={}))

    def said():
        return [stall.what for stall in why(run).stalls if not stall.culprits]

    run.send(events.Probed("s/0", False, "/health says 503"))
    assert said() == [
        "s/0 waits to be ready (/health says 503)",
        "t/0 waits for s, which must come first",
    ]
    run.ready("s/0")
    assert said() == []
    run.exit("s/0", 1)
    run.ready("s/0")
    assert said() == ["s/0 waits for admission, by a trainer or by `launch admit id s`"]
    run.exit("t/0", 1)
    run.cut("n1")
    assert "s/0 waits for n1, out of contact" in said()[0]
    assert "t/0 waits on hold, since t/0 on n0 exited with code 1" in said()[1]
