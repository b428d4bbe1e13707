"""`launch resume`: a run outlives its supervisor."""

import contextlib
import os
import re
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from gangrun import discovery
from gangrun.testing.harness import Harness, Launch, eventually
from support import python
from support.example import (
    EXAMPLE,
    assert_it_learnt,
    events_of,
    latest_start,
    paced,
    take_steps,
)
from support.outages import (
    RECONNECT,
    assert_whole_log,
    await_events,
    counter,
    kill_supervisor,
    server,
    status,
)
from support.slurm import stage_on
from support.testbed import Testbed

SECRET = "hf_" + "a1" * 20


def test_status_is_true_and_stop_ends_a_run_that_has_no_supervisor(harness):
    saver = 'on_sigterm(lambda: (print("saved"), quit())); be_alive(); forever()'
    roles = {"s": server(), "t": {"command": harness.python(saver)}}
    launch = harness.run(roles, cluster=RECONNECT, env={"HF_TOKEN": SECRET})
    harness.await_mark("t.0.up")
    eventually(lambda: launch.record["jobs"])
    kill_supervisor(launch)
    now = status(harness, launch)
    assert now["state"] == "UNSUPERVISED"
    assert 500 < now["unreachable"]["localhost"] <= 600
    assert "launch resume" in now["report"]
    assert "launch resume" in harness.command("scale", launch.directory, "s", 2, code=2)
    files = [path for path in launch.directory.rglob("*") if path.is_file()]
    [kept] = [path for path in files if SECRET.encode() in path.read_bytes()]
    assert (kept.name, stat.S_IMODE(kept.stat().st_mode)) == ("state.json", 0o600)
    assert harness.command("stop", launch.directory).startswith(f"{now['id']}: CANCELLED")
    assert (launch.log("t/0"), harness.alive(), kept.exists()) == (b"saved\n", [], False)
    eventually(lambda: not harness.survivors())


def test_when_the_time_is_up_nothing_is_left_and_no_secret(harness):
    launch = harness.run({"t": counter()}, cluster=RECONNECT | {"reconnect": 3})
    harness.await_mark("t.0.up")
    kill_supervisor(launch)
    eventually(lambda: not harness.survivors())
    assert not (launch.directory / "state.json").exists()
    assert status(harness, launch)["state"] == "LOST"


@pytest.mark.parametrize("store", ["built-in", "etcd", "file"])
def test_budgets_addresses_admissions_and_entries_stay(harness, request, tmp_path, store):
    url = f"file://{tmp_path}/names?ttl=1"
    url = f"{request.getfixturevalue('etcd').url}?ttl=2" if store == "etcd" else url
    watcher = """
        from gangrun import discovery
        for number, found in enumerate(discovery.watch("s")):
            mark("view", [number, [server.address for server in found]])
    """
    servers = server(replicas=2, admission="manual", restart={"max": 1, "scope": "gang"})
    roles = {
        "s": servers,
        "t": {"command": harness.python(watcher)},
        "clock": counter(log_file="copy"),
    }
    keys = {} if store == "built-in" else {"name_resolve": url}
    launch = harness.run(roles, "--show", "none", cluster=RECONNECT, **keys)
    harness.await_mark("view")
    os.kill(latest_start(launch, "s/1")["pid"], signal.SIGKILL)
    await_events(launch, "recovered")
    before = eventually(lambda: (view := harness.await_mark("view"))[0] == 1 and view)
    jobs = status(harness, launch)["jobs"]
    kill_supervisor(launch)
    eventually(lambda: status(harness, launch)["unreachable"]["localhost"] < 600 - 4)
    launch = harness.resume(launch)
    await_events(launch, "node_reconnected")
    same = ("name", "pid", "address", "attempt")
    assert [[j[key] for key in same] for j in status(harness, launch)["jobs"]] == [
        [job[key] for key in same] for job in jobs
    ]
    assert harness.await_mark("view") == before
    if keys:
        outside = discovery.Discovery(url, launch.record["id"])
        assert eventually(lambda: [s.index for s in outside.waiting("s")]) == [1]
    harness.mark("finish")
    harness.await_mark("clock.0.count")
    os.kill(jobs[0]["pid"], signal.SIGKILL)
    assert "s has had its 1 restart" in launch.ends_with(137).stderr
    assert_whole_log(harness, launch, "clock/0")
    assert (harness.folder / "copy").read_bytes().endswith(launch.log("clock/0")[-9999:])
    assert not keys or outside.waiting("s") == outside.servers("s") == []


@pytest.mark.parametrize("older_is", ["awake", "frozen", "frozen and interrupted"])
def test_of_two_supervisors_the_older_ends_without_harm(harness, older_is):
    older = harness.run({"t": counter(size=2)}, "--show", "none", cluster=RECONNECT)
    await_events(older, "started", 2)
    older.send(0 if older_is == "awake" else signal.SIGSTOP)
    newer = harness.resume(older)
    await_events(newer, "node_reconnected")
    older.send(signal.SIGCONT)
    while "interrupted" in older_is and older.process.poll() is None:
        older.process.send_signal(signal.SIGINT)
    if "interrupted" not in older_is:
        assert "a newer supervisor has taken the run over" in older.ends_with(1).stderr
    assert status(harness, newer)["state"] == "RUNNING"
    harness.mark("finish")
    newer.ends_with(0)
    assert [event["state"] for event in events_of(newer, "end")] == ["COMPLETED"]
    assert_whole_log(harness, newer, "t/0")


def test_a_local_run_is_adopted_only_on_its_own_machine(testbed, harness):
    launch = harness.run({"t": counter()}, "--show", "none", cluster=RECONNECT)
    eventually(lambda: harness.marked("t.0.up") and launch.record.get("local_to"))
    elsewhere = Harness(testbed.site(host="node1"), harness.folder)
    for command in ("resume", "stop"):
        assert "run the command there" in elsewhere.command(command, launch.directory, code=2)
    harness.mark("finish")
    launch.ends_with(0)


def test_a_supervisor_that_was_taken_for_lost_ends_its_jobs_and_writes_nothing(testbed, harness):
    older = harness.run({"t": counter()}, "--show", "none")
    await_events(older, "started")
    older.send(signal.SIGSTOP)
    os.utime(older.directory / "run.json", (0, 0))
    with contextlib.closing(Harness(testbed.site(host="node1"), harness.folder)) as elsewhere:
        newer = elsewhere.resume(older)
        await_events(newer, "started", 2)
        older.send(signal.SIGCONT)
        older.ends_with(143)
        eventually(lambda: harness.alive() == ["t.0.1"])
        assert (newer.record["state"], events_of(newer, "end")) == ("RUNNING", [])
        harness.mark("finish")
        newer.ends_with(0)


def test_a_detached_supervisor_is_resumed_a_bounded_number_of_times(harness):
    launch = harness.run({"t": counter()}, "--detach", cluster=RECONNECT).ends_with(0)
    harness.await_mark("t.0.up")
    for crashes in range(6):
        eventually(lambda n=crashes: launch.record.get("resumes", 0) == n and launch.record["jobs"])
        os.kill(launch.record["supervisor"]["pid"], signal.SIGKILL)
    eventually(lambda: status(harness, launch)["state"] == "UNSUPERVISED")
    harness.resume(launch, "--detach").ends_with(0)
    harness.mark("finish")
    assert "the run completed" in harness.command("wait", launch.directory)
    assert_whole_log(harness, launch, "t/0")


def test_a_controllers_roles_and_calls_go_on(harness):
    script = """
        import gangrun
        run = gangrun.current_run()
        run.add("w", {"service": True, "command": "sleep 600"})
        mark("added", run.endpoints("w")[0].address)
        run.watch("w")
    """
    launch = harness.run(
        {"c": {"controller": True, "command": harness.python(script)}}, cluster=RECONNECT
    )
    address = harness.await_mark("added")
    kill_supervisor(launch)
    launch = harness.resume(launch)
    await_events(launch, "node_reconnected")
    assert status(harness, launch)["jobs"][1]["address"] == address
    harness.command("stop", launch.directory)
    launch.ends_with(143)


@pytest.mark.parametrize("backend", ["local", "slurm"])
def test_with_nothing_left_the_unfinished_roles_start_again(request, harness, tmp_path, backend):
    script = "print(attempt := os.environ['GANGRUN_ATTEMPT']); quit(3 * (attempt == '0'))"
    roles = {"init": {"command": "echo once"}, "s": server()}
    roles["t"] = {"after": ["init", "s"], "command": harness.python(script)}
    detach = ["--detach"] * (backend == "slurm")
    with contextlib.ExitStack() as stack:
        if detach:
            harness = stack.enter_context(stage_on(request.getfixturevalue("slurm"), tmp_path))
        launch = harness.run(roles, "--cpu", *detach, env={"HF_TOKEN": SECRET})
        launch.ends_with(0 if detach else 3)
        failed = launch.await_end()
        assert "add env.HF_TOKEN=..." in harness.command("resume", launch.directory, code=2)
        token = f"env.HF_TOKEN={SECRET}"
        harness.resume(launch, *detach, token, "roles.s.command=missing").process.wait()
        if not detach:
            assert launch.record == failed | {"resumes": 1}
            assert [event["state"] for event in events_of(launch, "end")] == ["FAILED"]
        launch.await_end()
        program = "roles.s.command=python -m http.server -b {host} {port}"
        harness.resume(launch, *detach, token, program).ends_with(0)
        assert (launch.await_end()["state"], launch.record["id"]) == ("COMPLETED", failed["id"])
        assert (launch.log("init/0"), launch.log("t/0")) == (b"once\n", b"0\n1\n")
        assert "has completed" in harness.command("resume", launch.directory, code=2)


def test_without_the_key_a_live_run_is_refused_and_a_killed_one_starts_again(harness):
    launch = harness.run({"t": counter()}, "--show", "none")
    await_events(launch, "started")
    assert "under its supervisor" in harness.command("resume", launch.directory, code=2)
    kill_supervisor(launch)
    launch = harness.resume(launch)
    eventually(lambda: harness.alive() == ["t.0.1"])
    launch.send(signal.SIGTERM)
    launch.ends_with(143)


@pytest.mark.slow
def test_the_example_learns_through_every_loss_of_its_links_and_its_supervisor(tmp_path):
    with (
        Testbed(3) as bed,
        contextlib.closing(Harness(bed.ssh_site("--hosts", "node[1-3]"), tmp_path)) as harness,
    ):
        settings = ["cluster.reconnect=10m", "cluster.node_timeout=2"]
        settings += ["roles.rollout.nodes=node[2-3]", paced(tmp_path)]
        launch = harness.launch("run.yaml", *settings, cwd=EXAMPLE)

        def goes_on():
            take_steps(launch, 5)

        def time_left():
            now = status(harness, launch)
            return min(now["unreachable"].values(), default=601 * (now["state"] == "RUNNING"))

        goes_on()
        bed.hang_up("node1")
        await_events(launch, "node_reconnected")
        bed.do("cut", "login")
        eventually(lambda: time_left() < 600 - 3 * 2)
        goes_on()
        bed.do("heal", "login")
        eventually(lambda: time_left() > 600)
        with bed.without_sshd("node2"):
            eventually(lambda: time_left() <= 600)
            goes_on()
        eventually(lambda: time_left() > 600)
        kill_supervisor(launch)
        goes_on()
        harness.resume(launch)
        eventually(lambda: time_left() > 600)
        bed.do("crash", "login")
        goes_on()
        harness.site = bed.ssh_site(host="node3")
        (tmp_path / "allowed").write_text("1000")
        assert_it_learnt(harness.resume(launch).ends_with(0))
    starts = [event["job"] for event in events_of(launch, "started")]
    assert sorted(starts) == ["init/0", "rollout/0", "rollout/1", "trainer/0", "trainer/1"]
    steps = re.findall(rb"^step +(\d+)", launch.log("trainer/0"), re.M)
    assert list(map(int, steps)) == [1, *range(5, 61, 5)]
    assert len({job["node"] for job in launch.record["jobs"]}) == 3


def test_a_program_whose_run_is_taken_over_keeps_no_connection(testbed, tmp_path):
    ssh = {"hosts": "node1", "config": f"{testbed.folder}/ssh_config"}
    spec = {"roles": {"t": counter()}, "cluster": RECONNECT, "backend": "ssh", "ssh": ssh}
    program = f"""
import gangrun, psutil
gangrun.launch({spec!r} | dict(run_dir="run0"), console=False).wait()
print("connections:", len(psutil.Process().net_connections("tcp")))
"""
    with (
        contextlib.closing(Harness(testbed.site(), tmp_path)) as harness,
        ThreadPoolExecutor() as pool,
    ):
        said = pool.submit(python, tmp_path, "-c", program, prefix=testbed.prefix())
        harness.await_mark("t.0.up")
        newer = harness.resume(Launch(None, tmp_path / "run0"))
        assert "connections: 0" in said.result()
        harness.mark("finish")
        newer.ends_with(0)
