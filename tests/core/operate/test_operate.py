"""Detach, look, scale, stop and attach, on every backend."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from gangrun.testing.harness import Harness, Site, eventually
from support.example import EXAMPLE, events_of, steps_done

SERVER = {"service": True, "gpus": 1, "drain": 0, "ready": {"http": "/"}}


@pytest.fixture(params=["local", "ssh", "slurm"])
def anywhere(request, tmp_path):
    if request.param == "local":
        site = Site(["--gpus-per-node", "3"])
    elif request.param == "ssh":
        site = request.getfixturevalue("testbed").ssh_site(
            "--hosts", "node[1-3]", "--gpus-per-node", "1"
        )
    else:
        site = request.getfixturevalue("slurm").site("--backend", "slurm", "--nnodes", "3")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        yield harness


def status(harness, run):
    return json.loads(harness.command("status", run, "--json"))


def ready(harness, run):
    return sorted(job["name"] for job in status(harness, run)["jobs"] if job["ready"])


def test_a_detached_run_from_start_to_stop(anywhere):
    harness = anywhere
    roles = {
        "s": SERVER | {"command": harness.python("be_alive(); serve(); forever()")},
        "t": {"size": 2, "command": harness.python("print('one\\ntwo'); be_alive(); forever()")},
    }
    launch = harness.run(roles, "--detach", name="night").ends_with(0)
    run_id = launch.stdout.strip()
    eventually(
        lambda: (
            harness.alive()
            == ["s.0", "t.0", "t.1"]
            == [n.replace("/", ".") for n in ready(harness, run_id)]
        )
    )
    (listed,) = json.loads(harness.command("ps", "--json"))
    assert (listed["id"], listed["state"]) == (run_id, "RUNNING")
    server = eventually(
        lambda: [job for job in status(harness, "night")["jobs"][:1] if job["memory"]]
    )[0]
    assert (server["state"], server["devices"], server["attempt"]) == ("RUNNING", ["0"], 0)
    assert f"{server['address']}  {server['pid']}" in harness.command("status", launch.directory)
    assert harness.command("logs", "night", "t/1") == "one\ntwo\n"
    assert harness.command("logs", "night", "t", "--tail", "1") == "[t/0] two\n[t/1] two\n"

    assert "s goes from 1 to 3" in harness.command("scale", "night", "s", 3)
    eventually(lambda: ready(harness, "night") == ["s/0", "s/1", "s/2", "t/0", "t/1"])
    places = {
        (job["node"], *job["devices"])
        for job in status(harness, "night")["jobs"]
        if job["role"] == "s"
    }
    assert len(places) == 3
    assert "but free are 0" in harness.command("scale", "night", "s", 4, code=2)
    harness.command("scale", "night", "s", 2)
    eventually(lambda: harness.alive() == ["s.0", "s.1", "t.0", "t.1"])

    assert harness.command("stop", "night") == f"{run_id}: CANCELLED\n"
    assert harness.alive() == []
    final = status(harness, "night")
    assert (final["exit_code"], {job["state"] for job in final["jobs"]}) == (143, {"CANCELLED"})
    assert "takes no commands" in harness.command("scale", "night", "s", 1, code=2)


def test_a_breakpoint_on_any_node_while_the_hang_timer_rests(anywhere):
    harness = anywhere
    script = """
        secret = 6 * 7
        if INDEX == 1:
            mark("terminal", sys.stdin.isatty())
            breakpoint()
    """
    roles = {"t": {"size": 2, "hang_timeout": 0.01, "command": harness.python(script)}}
    (harness.folder / "run.json").write_text(json.dumps({"roles": roles}))
    launch = harness.launch("--attach", "t/1", "run.json", stdin=subprocess.PIPE)
    eventually(lambda: launch.stdout.endswith("(Pdb) "))
    with launch.process.stdin as keyboard:
        keyboard.write(b"p secret\n")
        keyboard.flush()
        eventually(lambda: "42\n(Pdb) " in launch.stdout)
        keyboard.write(b"continue\n")
    launch.ends_with(0)
    assert harness.await_mark("terminal") is True


def test_input_that_ended_before_the_breakpoint_has_still_ended_there(harness):
    script = "import select; select.select([0], [], []); breakpoint(); forever()"
    launch = harness.run({"t": {"command": harness.python(script)}}, "--attach", "t/0")
    assert "BdbQuit" in launch.ends_with(1).stderr


def test_a_run_in_slurms_queue_can_be_seen_and_stopped(slurm, tmp_path):
    harness = Harness(slurm.site("--backend", "slurm"), tmp_path)
    harness.run({"t": {"command": "true"}}, "--detach", slurm={"args": {"hold": True}}).ends_with(0)
    assert status(harness, "run0")["state"] == "PENDING"
    assert harness.command("stop", "run0").endswith("CANCELLED\n")


def test_follow_and_watch_go_on_until_the_run_ends(harness):
    script = "print('early'); await_mark('go'); print('late', end='')"
    launch = harness.run({"t": {"command": harness.python(script)}}, "--detach").ends_with(0)
    command = [sys.executable, "-m", "gangrun"]
    with (
        subprocess.Popen(
            [*command, "logs", launch.directory, "-f"], stdout=subprocess.PIPE
        ) as logs,
        subprocess.Popen(
            [*command, "status", launch.directory, "--watch", "--json"], stdout=subprocess.PIPE
        ) as watch,
    ):
        assert logs.stdout.readline() == b"[t/0] early\n"
        assert json.loads(watch.stdout.readline())["state"] == "RUNNING"
        harness.mark("go")
        assert logs.stdout.read() == b"[t/0] late\n"
        assert json.loads(watch.stdout.readlines()[-1])["state"] == "COMPLETED"


@pytest.mark.slow
def test_the_example_takes_up_an_added_server_and_loses_no_request_to_a_removed_one(harness):
    settings = [
        "allocation=sglang:d1+fsdp:d2",
        "roles.trainer.args.steps=100000",
        "roles.rollout.drain=3",
    ]
    launch = harness.launch("run.yaml", *settings, cwd=EXAMPLE)
    eventually(lambda: steps_done(launch))
    harness.command("scale", "counting", "rollout", 2)
    eventually(lambda: events_of(launch, "admitted"))
    step = steps_done(launch)
    eventually(lambda: steps_done(launch) > step + 2)
    assert b"first request" in launch.log("rollout/1")
    harness.command("scale", "counting", "rollout", 1)
    eventually(
        lambda: [event for event in events_of(launch, "exited") if event["job"] == "rollout/1"]
    )
    step = steps_done(launch)
    eventually(lambda: steps_done(launch) > step + 2)
    assert "did not answer" not in launch.stdout
    assert "stale" not in launch.stdout
    assert not events_of(launch, "restart")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["status", "run1"], "there is no run 'run1'; did you mean 'run0'?"),
        (["logs", "run0", "t/7"], "did you mean 't/0'?"),
        (["scale", "run0", "t", "2"], "'t' is no service"),
        (["scale", "run0", "t", "many"], "expected a whole number"),
        (["stats", "run0"], "did you mean 'status'?"),
        (["stop"], "see launch stop --help"),
    ],
)
def test_bad_orders(harness, words, said):
    harness.run({"t": {"command": "sleep 600"}}, "--detach").ends_with(0)
    assert said in harness.command(*words, code=2)


def test_a_mistake_still_fails_in_the_foreground_when_detaching(harness):
    launch = harness.launch("--detach", "--allocation", "d2", "--no-python", "true").ends_with(2)
    assert "pass --cpu" in launch.stderr
    assert json.loads(harness.command("ps", "--json")) == []


def test_a_run_whose_directory_was_removed_can_still_be_stopped(harness):
    launch = harness.run({"t": {"command": harness.python("be_alive(); forever()")}})
    harness.await_mark("t.0.up")
    launch.directory.rename(harness.folder / "gone")
    eventually((launch.directory / "run.json").exists)
    harness.command("stop", "run0")
    launch.ends_with(143)


def test_a_frozen_supervisor_is_not_passed_off_as_live(harness):
    launch = harness.run({"t": {"command": harness.python("be_alive(); forever()")}})
    harness.await_mark("t.0.up")
    launch.send(signal.SIGSTOP)
    assert "does not answer; if it is suspended" in harness.command("status", "run0")


def test_a_run_whose_supervisor_died_is_lost_and_a_torn_record_still_opens(harness):
    launch = harness.run({"t": {"command": harness.python("be_alive(); forever()")}})
    harness.await_mark("t.0.up")
    launch.process.kill()
    launch.process.wait()
    with (launch.directory / "events.jsonl").open("a") as events:
        events.write('{"time": 17')
    found = status(harness, "run0")
    assert (found["state"], found["jobs"][0]["state"]) == ("LOST", "LOST")
    assert "LOST" in harness.command("ps")
    assert harness.command("timeline", "run0") == f"{launch.directory}/timeline.html\n"


def test_a_supervisor_is_known_by_its_pid_and_its_start_time(harness):
    launch = harness.run({"t": {"command": harness.python("be_alive(); forever()")}})
    harness.await_mark("t.0.up")
    eventually(lambda: "started" in launch.record["supervisor"])
    assert "RUNNING" in harness.command("ps")
    launch.process.kill()
    eventually(lambda: "LOST" in harness.command("ps"))  # It is a zombie, since nobody has waited.
    record = launch.record
    record["supervisor"]["pid"] = os.getpid()  # As if a stranger had been given its pid.
    (launch.directory / "run.json").write_text(json.dumps(record))
    assert "LOST" in harness.command("ps")


def test_another_user_can_neither_control_a_run_nor_read_it(testbed, tmp_path):
    shared = testbed.folder / f"run.{os.getpid()}"
    with contextlib.closing(Harness(testbed.site(), tmp_path)) as harness:
        harness.run(
            {"t": {"command": "sleep 600"}}, "--run-dir", str(shared), env={"HF_TOKEN": "x"}
        )
        where = eventually(lambda: "RUNNING" in harness.command("ps") and status(harness, shared))
        (harness.folder / "intrude.py").write_text(
            "import os, socket\n"
            "from gangrun.agent import wire\n"
            "os.setuid(4242)\n"
            f"print(os.access('{shared}', os.X_OK))\n"
            "line = socket.socket(socket.AF_UNIX)\n"
            f"line.connect(chr(0) + '{where['supervisor']['socket']}')\n"
            "try:\n"
            "    line.sendall(wire.encode({'op': 'stop', 'kill': True}))\n"
            "    print(bool(line.recv(9)))\n"
            "except ConnectionError:\n"
            "    print(False)\n"
        )
        assert testbed.sh("login", f"{sys.executable} {tmp_path}/intrude.py") == "False\nFalse\n"
        assert status(harness, shared)["state"] == "RUNNING"
