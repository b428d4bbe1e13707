"""`cluster.reconnect`: a run rides out its links' failures, on real SSH hosts."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

from gangrun.testing.harness import Harness, eventually
from support.example import events_of, latest_start
from support.outages import RECONNECT, assert_whole_log, await_events, counter, server, status
from support.testbed import Testbed


@pytest.fixture
def bed():
    with Testbed(3) as made:
        yield made


@pytest.fixture
def hosts(bed, tmp_path):
    with contextlib.closing(Harness(bed.ssh_site("--hosts", "node[1-3]"), tmp_path)) as harness:
        yield harness


def test_no_byte_is_lost_or_repeated_and_silence_is_no_hang(bed, hosts):
    launch = hosts.run({"t": counter(size=3, hang_timeout=6)}, "--show", "none", cluster=RECONNECT)
    await_events(launch, "started", 3)
    for breaks in range(1, 4):
        bed.hang_up("node2")
        await_events(launch, "node_reconnected", breaks)
    bed.do("cut", "login")
    eventually(lambda: "all 3 nodes are silent, so this machine's own link" in launch.stderr)
    eventually(lambda: max(status(hosts, launch)["unreachable"].values()) < 600 - 8)
    assert "node1 is unreachable, and is lost in 9 min" in hosts.command("status", launch.directory)
    assert "cannot be reached" in hosts.command("restart", launch.directory, code=2)
    bed.do("heal", "login")
    eventually(lambda: "all nodes answer again" in launch.stderr)
    hosts.mark("finish")
    launch.ends_with(0)
    for index in range(3):
        assert_whole_log(hosts, launch, f"t/{index}")
    assert len(events_of(launch, "started")) == 3
    assert not (launch.directory / "state.json").exists()
    eventually(lambda: not hosts.survivors())


def test_jobs_go_on_printing_and_discovering_during_an_outage(bed, hosts):
    script = """
        import gangrun
        from gangrun import discovery
        mark("up")
        await_mark("cut")
        for block in range(300):
            os.write(1, b"%07d\\n" % block * 12500)
            gangrun.heartbeat()
        mark("seen", [len(discovery.servers("s")), discovery.admit(discovery.servers("s")[0])])
        mark("later", len(next(found for found in discovery.watch("s") if len(found) > 2)))
    """
    roles = {"s": server(replicas=2), "t": {"command": hosts.python(script)}}
    launch = hosts.run(roles, "--show", "none", cluster=RECONNECT)
    hosts.await_mark("up")
    bed.do("cut", "login")
    hosts.mark("cut")
    assert hosts.await_mark("seen") == [2, False]
    bed.do("heal", "login")
    await_events(launch, "node_reconnected", 3)
    hosts.command("scale", launch.directory, "s", 3)
    assert hosts.await_mark("later") == 3
    assert launch.ends_with(0).log("t/0") == b"".join(b"%07d\n" % n * 12500 for n in range(300))


def test_a_host_that_answers_with_no_agent_is_replaced_at_once_even_by_itself(bed, hosts):
    launch = hosts.run({"t": counter(size=3)}, "--gpus-per-node", "1", cluster=RECONNECT)
    await_events(launch, "started", 3)
    node = latest_start(launch, "t/1")["node"]
    bed.do("crash", node)
    bed.do("boot", node)
    [restart] = await_events(launch, "restart")
    assert restart["cause"] == f"{node} was lost: its agent is gone"
    await_events(launch, "recovered")
    assert latest_start(launch, "t/1")["node"] == node
    hosts.mark("finish")
    launch.ends_with(0)


def test_a_run_can_be_interrupted_while_a_node_is_unreachable_and_stop_ends_the_rest(bed, hosts):
    launch = hosts.run({"t": counter(size=3)}, "--show", "none", cluster=RECONNECT)
    for index in range(3):
        hosts.await_mark(f"t.{index}.up")
    bed.do("cut", node := latest_start(launch, "t/1")["node"])
    launch.send(signal.SIGINT)
    assert (
        f"{node} cannot be reached, so its jobs may run for 9 min" in launch.ends_with(130).stderr
    )
    assert hosts.alive() == ["t.1.0"]
    fast = bed.folder / "ssh_config"
    fast.write_text(f"ConnectTimeout 1\n{fast.read_text()}")
    assert "may go on there for" in hosts.command("stop", launch.directory, code=1)
    assert "resume it then" in hosts.command("resume", launch.directory, code=2)
    bed.do("heal", node)
    hosts.command("stop", launch.directory)
    eventually(lambda: not hosts.survivors())


def test_copied_code_is_renewed_over_a_new_connection_through_a_jump_host(bed, tmp_path):
    site = bed.ssh_site("--hosts", "node1", "--set", "ssh.sync=true", host="outside")
    with (bed.folder / "ssh_config").open("a") as config:
        config.write("Host node*\nProxyJump gateway\n")
    (code := tmp_path / "code").mkdir()
    (code / "t.py").write_text("import time; print('old', __file__); time.sleep(600)")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        launch = harness.launch(f"--set=cluster={json.dumps(RECONNECT)}", "t.py", cwd=code)
        eventually(lambda: "old" in launch.stdout and launch.log("trainer/0"))
        bed.hang_up("login")
        await_events(launch, "node_reconnected")
        launch.send(signal.SIGKILL)
        (code / "t.py").write_text("print('new')")
        harness.resume(launch)
        await_events(launch, "resumed")
        eventually(lambda: not status(harness, launch)["unreachable"])
        assert "old" in Path(launch.log("trainer/0").split()[1].decode()).read_text()
        harness.command("restart", launch.directory)
        assert launch.await_end()["state"] == "COMPLETED"
        assert launch.log("trainer/0").split()[::2] == [b"old", b"new"]


def test_a_jump_host_whose_connection_has_fallen_silent_gets_a_new_one(bed, tmp_path):
    site = bed.ssh_site("--hosts", "node1", host="outside")
    config = bed.folder / "ssh_config"
    config.write_text(f"ConnectTimeout 2\n{config.read_text()}Host node*\nProxyJump gateway\n")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        launch = harness.run({"t": counter()}, "--show", "none", cluster=RECONNECT)
        harness.await_mark("t.0.up")
        with bed.frozen_sessions("login"):
            await_events(launch, "node_reconnected")
            harness.mark("finish")
            assert_whole_log(harness, launch.ends_with(0), "t/0")


@pytest.mark.parametrize("options", [[], ["--detach"]], ids=["foreground", "detached"])
def test_with_no_key_set_a_closed_connection_is_opened_again(bed, tmp_path, options):
    with contextlib.closing(Harness(bed.ssh_site("--hosts", "node1"), tmp_path)) as harness:
        script = "print('before'); mark('up'); await_mark('back'); print('after')"
        launch = harness.run({"t": {"command": harness.python(script)}}, *options)
        harness.await_mark("up")
        assert (launch.directory / "state.json").exists() == bool(options)
        bed.hang_up("node1")
        await_events(launch, "node_reconnected")
        harness.mark("back")
        assert (launch.await_end()["exit_code"], launch.log("t/0")) == (0, b"before\nafter\n")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["--backend=slurm", "--set=cluster.reconnect=30m"], "Slurm ends a step together with"),
        (["--set=cluster.reconnect=5"], "at least as long as cluster.node_timeout"),
    ],
)
def test_what_cannot_work_is_refused(harness, words, remedy):
    assert remedy in harness.command(*words, "--no-python", "true", code=2)
