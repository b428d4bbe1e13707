"""What a run decides when links break and supervisors go, in simulated time."""

import errno
import signal
import time

import pytest

from gangrun import events
from gangrun.record import saved_state
from gangrun.runtime.driver import Driver
from gangrun.testing.harness import eventually
from support.example import events_of
from support.outages import await_events, kill_supervisor, status
from support.simulated_hosts import CONNECT_TIMEOUT, Stream

ADOPTABLE = {"reconnect": "10m"}
TRAINER = {"size": 2, "command": "count", "restart": {"max": 3}}


def running(sim, roles, *options, **cluster):
    launch = sim.run(roles, "--show", "none", *options, cluster=cluster)
    await_events(launch, "started", sum(role.get("size", 1) for role in roles.values()))
    return launch


def finish(sim, launch):
    for job in sim.hosts.jobs().values():
        job.exit(0)
    return launch.ends_with(0)


def attempts(sim):
    return {job.attempt for job in sim.hosts.jobs().values()}


def test_an_outage_of_almost_ten_minutes_costs_no_byte_and_is_no_hang(sim):
    launch = running(sim, {"t": TRAINER | {"size": 3, "hang_timeout": 30}}, **ADOPTABLE)
    sim.hosts["node2"].is_cut = True
    time.sleep(570)
    assert 0 < status(sim, launch)["unreachable"]["node2"] < 60
    sim.hosts["node2"].is_cut = False
    await_events(launch, "node_reconnected")
    time.sleep(60)
    finish(sim, launch)
    assert [launch.log(job.name) for job in sim.hosts.starts] == [
        job.printed for job in sim.hosts.starts
    ]
    assert [job.printed.count(b"\n") > 600 for job in sim.hosts.starts] == [True] * 3


def test_a_role_restarts_on_request_while_a_node_of_another_is_unreachable(sim):
    sim.hosts.gpus = 2
    roles = {name: {"command": "count", "gpus": 1, "nodes": [name]} for name in sim.hosts}
    launch = running(sim, roles, **ADOPTABLE)
    sim.hosts["node2"].is_cut = True
    await_events(launch, "node_unreachable")
    assert "node2 cannot be" in sim.command("restart", launch.directory, "node2", code=2)
    sim.command("restart", launch.directory, "node1")
    assert await_events(launch, "started", 4)[-1]["job"] == "node1/0"


def test_gangs_move_only_when_the_time_is_up_and_the_host_returns_as_a_spare(sim):
    trainer = TRAINER | {"command": "stubborn"}
    launch = running(sim, {"t": trainer}, spare_nodes=1, checks=["x"], **ADOPTABLE)
    lost = sim.hosts[sim.hosts.jobs()["t/1"].host]
    lost.is_cut = True
    time.sleep(600)
    assert len(sim.hosts.starts) == 2
    await_events(launch, "recovered")
    assert sim.hosts.jobs()["t/1"].host == "node3"
    assert events_of(launch, "node_lost")[0]["reason"] == "it was unreachable for 10 min"
    lost.is_cut, checks = False, lost.checks
    await_events(launch, "node_returned")
    eventually(lambda: lost.checks > checks)
    sim.hosts["node3"].crash()
    time.sleep(600)
    await_events(launch, "recovered", 2)
    assert sim.hosts.jobs()["t/1"].host == lost.name
    finish(sim, launch)


def test_a_failure_of_our_own_link_spends_no_spare_and_blames_no_node(sim):
    launch = running(sim, {"t": TRAINER}, spare_nodes=1)
    for machine in sim.hosts.values():
        machine.is_cut = True
    record = launch.ends_with(1).record
    assert "own link is suspect; mend it, and then `launch resume`" in record["report"]
    assert (record["cause"], events_of(launch, "moved")) == (None, [])
    eventually(lambda: not sim.hosts.agents())


def test_a_hang_is_reported_on_time_beside_a_link_that_flaps(sim):
    roles = {"t": {"command": "count", "hang_timeout": 60, "nodes": ["node1"]}}
    launch = running(sim, roles | {"other": {"command": "count", "nodes": ["node2"]}})
    sim.hosts.jobs()["t/0"].is_hung = True
    for _ in range(65):
        sim.hosts["node2"].hang_up()
        time.sleep(1)
    assert [failure["job"] for failure in events_of(launch, "failure")] == ["t/0"]


@pytest.mark.parametrize("culprit", [0, 1])
def test_a_rank_that_dies_with_no_supervisor_is_restarted_with_the_right_cause(sim, culprit):
    launch = running(sim, {"t": TRAINER}, **ADOPTABLE)
    kill_supervisor(launch)
    for rank, error in ((culprit, "ValueError: the loss is nan"), (1 - culprit, "KeyError: 'w'")):
        time.sleep(5)
        sim.hosts.jobs()[f"t/{rank}"].raises(error)
    launch = sim.resume(launch)
    await_events(launch, "recovered")
    [failure], [restart] = events_of(launch, "failure"), events_of(launch, "restart")
    assert (restart["job"], failure["lines"][-1]) == (f"t/{culprit}", "ValueError: the loss is nan")
    finish(sim, launch)


def test_the_error_of_a_server_that_came_and_went_in_an_outage_is_shown(sim):
    server = {"service": True, "ready": {"tcp": True}, "command": "slow", "nodes": ["node2"]}
    launch = running(sim, {"s": server})
    sim.hosts["node2"].is_cut = True
    (job := sim.hosts.jobs()["s/0"]).pass_probe()
    time.sleep(5)
    job.raises("ValueError: no such adapter")
    time.sleep(30)
    sim.hosts["node2"].is_cut = False
    assert launch.ends_with(1).record["cause"]["lines"][-1] == "ValueError: no such adapter"


def test_a_node_that_is_ahead_of_the_saved_state_starts_afresh(sim):
    launch = running(sim, {"t": TRAINER}, **ADOPTABLE)
    sim.disk_is_stalled = True
    sim.hosts.jobs()["t/0"].exit(1)
    eventually(lambda: attempts(sim) == {1})
    kill_supervisor(launch)
    sim.disk_is_stalled, unsaved = False, set(sim.hosts.jobs().values())
    launch = sim.resume(launch)
    await_events(launch, "recovered")
    assert "its agent is ahead of the saved state" in launch.stderr
    assert len(set(sim.hosts.jobs().values()) - unsaved) == 2
    finish(sim, launch)


def test_a_gang_moves_only_once_a_new_supervisor_would_know(sim):
    launch = running(sim, {"t": TRAINER}, spare_nodes=1, **ADOPTABLE)
    sim.disk_is_stalled = True
    sim.hosts["node2"].crash()
    sim.hosts["node2"].boot()
    time.sleep(60)
    assert (len(sim.hosts.starts), "a disk has stalled" in launch.stderr) == (2, True)
    sim.disk_is_stalled = False
    await_events(launch, "recovered")
    finish(sim, launch)


@pytest.mark.parametrize("is_mended", [True, False])
def test_on_a_read_only_disk_a_gang_moves_once_the_old_save_cannot_be_adopted(sim, is_mended):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    launch = running(sim, {"t": TRAINER}, spare_nodes=1, **ADOPTABLE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(saved_state, "write", refuse)
        patch.setattr(saved_state, "remove", lambda _: None)
        sim.hosts["node2"].crash()
        sim.hosts["node2"].boot()
        time.sleep(60)
        assert (len(sim.hosts.starts), "a disk is read-only" in launch.stderr) == (2, True)
        assert not sim.hosts.jobs()
        patch.undo() if is_mended else time.sleep(540)
        eventually(lambda: attempts(sim) == {1}, 10)
    await_events(launch, "recovered")
    finish(sim, launch)


def test_a_gang_leaves_a_node_that_shuts_down_at_once(sim):
    launch = running(sim, {"t": TRAINER}, spare_nodes=1)
    sim.hosts.jobs()["t/0"].agent.end.report_signal("SIGTERM")
    began = sim.time.now
    sim.time.until(lambda: attempts(sim) == {1}, 5)
    assert sim.time.now - began < 0.3
    await_events(launch, "recovered")
    finish(sim, launch)


def test_a_signal_that_reaches_the_launcher_after_its_nodes_is_the_reason(sim, monkeypatch):
    launch = running(sim, {"t": TRAINER | {"restart": {"max": 0}}})
    monkeypatch.setattr("socket.gethostname", lambda: "node1")
    sim.hosts.jobs()["t/1"].agent.end.report_signal("SIGTERM")
    time.sleep(0.3)
    launch.send(signal.SIGTERM)
    launch.ends_with(143)


def test_a_signal_whose_handler_runs_only_when_a_nodes_news_comes_is_the_reason(sim, monkeypatch):
    next_event = Driver._next_event

    def wake(driver):
        if isinstance(event := next_event(driver), events.NodeLeaving):
            launch.process.handlers[signal.SIGTERM](signal.SIGTERM, None)
        return event

    monkeypatch.setattr(Driver, "_next_event", wake)
    launch = running(sim, {"t": TRAINER | {"restart": {"max": 0}}})
    sim.hosts.jobs()["t/1"].agent.end.report_signal("SIGTERM")
    assert launch.ends_with(143).stderr.count("stopping the run") == 1


def test_a_job_is_stopped_in_a_disk_stall_although_a_new_one_waits_for_its_node(sim):
    server = {"service": True, "ready": {"tcp": True}, "command": "x", "nodes": ["node1"]}
    launch = running(sim, {"s": server, "t": {"command": "x", "nodes": ["node1"]}}, **ADOPTABLE)
    sim.disk_is_stalled = True
    sim.command("scale", launch.directory, "s", 2)
    sim.command("restart", launch.directory, "t")
    eventually(lambda: "t/0" not in sim.hosts.jobs() or sim.hosts.jobs()["t/0"].attempt, 10)
    assert "s/1" not in sim.hosts.jobs()
    sim.disk_is_stalled = False
    eventually(lambda: len(sim.hosts.jobs()) == 3)


def test_a_start_that_was_not_saved_is_gone_before_the_next_begins(sim):
    launch = running(sim, {"t": TRAINER | {"command": "stubborn"}}, **ADOPTABLE)
    sim.hosts.jobs()["t/0"].exit(1)
    sim.hosts.jobs()["t/1"].exit(1)
    eventually(lambda: attempts(sim) == {1})
    for job in sim.hosts.jobs().values():
        job.exit(1)
    eventually(lambda: "RESTING" in [event["phase"] for event in events_of(launch, "gang")])
    sim.time.until(lambda: '"RESTING"' in (launch.directory / "state.json").read_text(), 0.5)
    sim.disk_is_stalled = True
    eventually(lambda: attempts(sim) == {2})
    kill_supervisor(launch)
    sim.disk_is_stalled, sim.hosts["node1"].is_cut = False, True
    unsaved = set(sim.hosts.jobs().values())
    launch = sim.resume(launch)
    time.sleep(120)
    assert set(sim.hosts.jobs().values()) <= unsaved
    sim.hosts["node1"].is_cut = False
    eventually(lambda: len(set(sim.hosts.jobs().values()) - unsaved) == 2)


def test_a_stop_that_cannot_record_the_end_does_not_succeed(sim):
    kill_supervisor(launch := running(sim, {"t": TRAINER}, **ADOPTABLE))
    sim.disk_is_stalled = sim.hosts["node2"].is_cut = True
    assert "still recorded" in sim.command("stop", launch.directory, code=1)
    sim.disk_is_stalled = sim.hosts["node2"].is_cut = False
    sim.command("stop", launch.directory)
    assert not sim.hosts.jobs()


def test_a_new_supervisor_does_not_suspect_its_link_before_any_node_could_answer(sim):
    launch = running(sim, {"t": TRAINER}, **ADOPTABLE)
    sim.hosts["node2"].is_cut = True
    await_events(launch, "node_unreachable")
    time.sleep(5)
    kill_supervisor(launch)
    time.sleep(5)
    await_events(launch := sim.resume(launch), "node_reconnected", 2)
    assert "own link is suspect" not in launch.stderr


def test_with_no_key_a_live_run_is_refused_and_a_killed_one_starts_again(sim):
    launch = running(sim, {"t": TRAINER | {"command": "stubborn"}})
    assert "under its supervisor" in sim.command("resume", launch.directory, code=2)
    kill_supervisor(launch)
    launch = sim.resume(launch)
    eventually(lambda: attempts(sim) == {1})
    launch.send(signal.SIGTERM)
    launch.ends_with(143)


def test_a_killed_launch_clears_its_nodes_within_seconds(sim):
    kill_supervisor(running(sim, {"t": TRAINER}))
    eventually(lambda: not sim.hosts.agents(), 2)


@pytest.fixture
def lost_goodbyes(monkeypatch):
    """Each stream closes just as the launcher says goodbye on it."""
    write = Stream.write
    monkeypatch.setattr(
        Stream, "write", lambda s, data: s.hang_up() if b'"goodbye"' in data else write(s, data)
    )


def test_agents_that_miss_the_goodbye_end_with_the_run(sim, lost_goodbyes):
    finish(sim, running(sim, {"t": TRAINER}, **ADOPTABLE))
    assert not sim.hosts.agents()


def test_an_agent_that_misses_the_goodbye_ends_when_its_node_is_drained(sim, lost_goodbyes):
    launch = running(sim, {"t": TRAINER}, spare_nodes=1, **ADOPTABLE)
    sim.command("drain", launch.directory, "node3")
    await_events(launch, "node_left")
    assert not sim.hosts["node3"].agents


def test_agents_that_answer_the_goodbye_cost_no_further_connection(sim):
    finish(sim, running(sim, {"t": TRAINER}, **ADOPTABLE))
    assert [len(machine.streams) for machine in sim.hosts.values()] == [1, 1, 1]


def test_a_spare_that_has_just_died_holds_up_the_end_for_no_new_connection(sim):
    launch = running(sim, {"t": TRAINER}, spare_nodes=1)
    sim.hosts["node3"].crash()
    began = time.monotonic()
    finish(sim, launch)
    assert time.monotonic() - began < CONNECT_TIMEOUT
