"""Runs that share machines: leases on devices, waiting for them, and what a killed run leaves."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

import gangrun
from gangrun.testing.harness import Harness, eventually

HOLD = """
    mark(os.environ["WHO"] + f".{INDEX}", os.environ.get("CUDA_VISIBLE_DEVICES"))
    await_mark(os.environ["WHO"] + ".done")
"""
FAMILY = """
    start_family()
    mark("pids", [*gangruns_pids()[::-1], os.getpid()])
    forever()
"""


def start(harness, who, gpus, *options, role=None, **cluster):
    role = {"gpus": gpus, "command": harness.python(HOLD), **(role or {})}
    return harness.run({"t": role}, "-e", f"WHO={who}", *options, name=who, cluster=cluster)


def holding(harness, who, gpus, *options, **more):
    launch = start(harness, who, gpus, *options, **more)
    return launch, harness.await_mark(f"{who}.0")


def kill_all_of_gangrun(launch, pids):
    for signum in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (launch.process.pid, *pids):
            os.kill(pid, signum)
    launch.ends_with(-signal.SIGKILL)


def test_runs_get_free_devices_and_a_refusal_names_the_holders(harness, driver):
    first, one = holding(harness, "a", 1)
    second, other = holding(harness, "b", 1)
    assert {one, other} == {"0", "1"}
    said = start(harness, "c", 1).ends_with(2).stderr
    for launch, device in ((first, one), (second, other)):
        assert f"'s run {launch.record['id']} holds {device} on localhost" in said
    assert "cluster.wait_for_devices" in said
    assert "but has 2" in start(harness, "d", 3, wait_for_devices="1h").ends_with(2).stderr


def test_a_device_is_the_same_by_its_number_and_by_its_uuid(harness, driver, monkeypatch):
    holding(harness, "a", 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-00000001,GPU-00000002")
    assert holding(harness, "b", 1)[1] == "GPU-00000002"


def test_a_run_may_wait_share_or_give_up(harness, driver):
    first, _ = holding(harness, "a", 2)
    sharer, seen = holding(harness, "b", 1, share_devices=True)
    assert (seen, "this run shares devices" in sharer.stderr) == ("0", True)
    harness.mark("b.done")
    sharer.ends_with(0)
    assert "after 1.0 s, too few" in start(harness, "c", 1, wait_for_devices=1).ends_with(2).stderr
    waiter, quitter = (start(harness, who, 2, wait_for_devices="1h") for who in "de")
    eventually(lambda: all("waiting for up to" in one.stderr for one in (waiter, quitter)))
    quitter.send(signal.SIGINT)
    quitter.ends_with(130)
    assert not harness.marked("d.0")
    first.send(signal.SIGKILL)
    assert harness.await_mark("d.0") == "0,1"


def test_runs_that_wait_are_served_in_order(harness, driver):
    first, _ = holding(harness, "a", 1)
    waiting = []
    for who, gpus in (("large", 2), ("small", 1)):
        waiting.append(launch := start(harness, who, gpus, wait_for_devices="1h"))
        eventually(lambda launch=launch: "waiting for up to" in launch.stderr)
    ahead = f"run {waiting[0].record['id']}, which waits first, holds 1"
    assert ahead in waiting[1].stderr
    assert "which waits first" in start(harness, "hasty", 1).ends_with(2).stderr
    harness.mark("a.done")
    assert harness.await_mark("large.0") == "0,1"
    assert not harness.marked("small.0")
    harness.mark("large.done")
    assert harness.await_mark("small.0") == "0"
    assert holding(harness, "last", 1)[1] == "1"
    first.ends_with(0)


def test_in_a_container_the_runs_own_processes_are_not_taken_for_strangers(harness, driver):
    launch = start(harness, "a", 1, role={"service": True}, n_gpus_per_node=2)
    harness.await_mark("a.0")
    driver.set(0, holders=f"{2**22 + 1} {70 << 30}")  # No process here has such an id.
    harness.command("scale", "a", "t", 2)
    assert harness.await_mark("a.1") == "1"
    harness.command("stop", "a")
    assert "shares devices" not in launch.stderr
    assert f"process {2**22 + 1}" in start(harness, "b", 2).ends_with(2).stderr


def test_a_run_that_began_by_sharing_takes_the_lease_over(harness, driver):
    first, _ = holding(harness, "a", 2)
    second, _ = holding(harness, "b", 2, share_devices=True)
    harness.mark("a.done")
    first.ends_with(0)
    harness.mark("c.done")
    eventually(lambda: start(harness, "c", 1).process.wait() == 2)
    assert f"{second.record['id']} holds 0,1" in start(harness, "c", 1).ends_with(2).stderr


def test_a_detached_run_that_waits_returns_at_once_and_says_so(harness, driver):
    holding(harness, "a", 2)
    waiter = start(harness, "b", 1, "--detach", wait_for_devices="1h").ends_with(0)
    status = json.loads(harness.command("status", "b", "--json"))
    assert (status["state"], "too few devices" in status["report"]) == ("PENDING", True)
    harness.mark("a.done")
    harness.mark("b.done")
    assert waiter.await_end()["state"] == "COMPLETED"


def test_devices_that_are_only_declared_are_avoided_but_never_refused(harness):
    launches, seen = zip(
        *(holding(harness, who, 1, n_gpus_per_node=2) for who in "abc"), strict=True
    )
    assert seen == ("0", "1", "0")
    assert ["shares devices" in launch.stderr for launch in launches] == [False, False, True]
    assert "on localhost, the plan uses declared devices that no GPU driver" in launches[0].stderr


@pytest.mark.parametrize("megabytes", [300, 70_000])
def test_a_foreign_process_is_avoided_and_refuses_a_device_that_it_fills(
    harness, driver, megabytes
):
    driver.set(0, holders=f"{os.getpid()} {megabytes << 20}")
    named, is_full = f"process {os.getpid()}, with {megabytes} MB holds 0", megabytes > 300
    assert holding(harness, "a", 1)[1] == "1"
    if is_full:
        assert named in start(harness, "c", 1).ends_with(2).stderr
    launch, seen = holding(harness, "b", 1, share_devices=is_full)
    assert (seen, named in launch.stderr) == ("0", True)


@pytest.mark.parametrize("is_real", [True, False])
def test_scaling_takes_free_devices_and_gives_them_back(harness, request, is_real):
    if is_real:
        request.getfixturevalue("driver").set(count=3)
    service = {"service": True, "drain": 0}
    holding(harness, "a", 1, role=service, n_gpus_per_node=3)
    holding(harness, "b", 1, n_gpus_per_node=3)
    harness.command("scale", "a", "t", 2)
    assert harness.await_mark("a.1") == "2"
    if is_real:
        assert "other runs or faults keep it" in harness.command("scale", "a", "t", 3, code=2)
    harness.command("scale", "a", "t", 1)
    assert holding(harness, "c", 1, n_gpus_per_node=3, wait_for_devices="1h")[1] == "2"


def test_a_scheduler_client_holds_a_device_only_while_its_job_runs(harness, driver):
    holding(harness, "a", 1)
    with gangrun.SchedulerClient(log_dir=harness.folder) as client:
        client.submit("w", "printenv CUDA_VISIBLE_DEVICES; exec sleep 600", gpu=1)
        assert eventually((harness.folder / "w.log").read_text) == "1\n"
        with pytest.raises(gangrun.Refusal, match=r"run a-.* holds 0"):
            client.submit("more", "true", gpu=1)
        start(harness, "b", 1).ends_with(2)
        client.stop("w")
        assert holding(harness, "c", 1)[1] == "1"


def test_a_run_within_a_job_shares_out_that_jobs_devices(harness, driver):
    inner = "-m gangrun --allocation d2 --no-python printenv CUDA_VISIBLE_DEVICES"
    launch = harness.run({"t": {"gpus": 2, "command": f"{sys.executable} {inner}"}}).ends_with(0)
    assert launch.stdout.count("] 0,1\n") == 2


def test_a_lease_lasts_as_long_as_any_process_of_its_run(harness, driver):
    roles = {"t": {"gpus": 2, "grace": 0.2, "command": harness.python(FAMILY)}}
    launch = harness.run(roles, name="dead")
    pids = harness.await_mark("pids")
    left = psutil.Process(pids[-1]).children()[0].pid
    kill_all_of_gangrun(launch, pids[:-1])
    eventually(lambda: harness.alive() == ["t.0.child", "t.0.daemon"])
    said = start(harness, "next", 1).ends_with(2).stderr
    assert f"what is left of {psutil.Process().username()}'s run {launch.record['id']}" in said
    assert str(left) in said
    assert str(left) in harness.launch("--cpu", "--no-python", "true").ends_with(0).stderr
    bystander, _ = holding(harness, "bystander", 0)
    assert f"{left} (python" in harness.command("stop", "dead")
    assert (harness.alive(), bystander.process.poll()) == ([], None)
    assert holding(harness, "last", 2)[1] == "0,1"


def test_stop_ends_what_is_left_on_other_hosts(gpu_hosts):
    harness, _ = gpu_hosts
    script = """
        start_family()
        await_mark("now")
        signal_at_once([agent_pid(), os.getppid()], signal.SIGKILL)
        forever()
    """
    launch = harness.run({"t": {"size": 3, "grace": 0.2, "command": harness.python(script)}})
    eventually(lambda: len(harness.alive()) == 9 and launch.record["state"] == "RUNNING")
    launch.send(signal.SIGSTOP)
    harness.mark("now")
    eventually(lambda: len(harness.alive()) == 6)
    children = psutil.Process(launch.process.pid).children()
    [guardian] = [
        c for c in children if c.status() != "zombie" and "gangrun-guardian" in c.cmdline()
    ]
    guardian.kill()  # It would clear the hosts before `stop` does.
    launch.send(signal.SIGKILL)
    launch.ends_with(-signal.SIGKILL)
    assert harness.command("stop", launch.directory).count("ended what was left on node") == 3
    assert harness.alive() == []


def test_leases_hold_across_users(testbed, tmp_path):
    def run(user, code, *options):
        words = ["--hosts", f"{user}@node1", "--gpus-per-node", "2", "--set", "ssh.workdir=/"]
        harness = Harness(testbed.ssh_site(*words, "--set", "ssh.python=/usr/bin/python3"), folder)
        return harness.run({"t": {"gpus": 1, "command": ["sh", "-c", code]}}, *options)

    show, launches = "printenv CUDA_VISIBLE_DEVICES; exec sleep 600", []
    try:
        for number, user in enumerate(("root", "guest", "guest")):
            (folder := tmp_path / str(number)).mkdir()
            launches.append(run(user, show))
            eventually(lambda: launches[-1].stdout)
        assert [launch.stdout for launch in launches] == ["[t/0] 0\n", "[t/0] 1\n", "[t/0] 0\n"]
        assert f"root's run {launches[0].record['id']} holds 0" in launches[2].stderr
    finally:
        for launch in launches:
            launch.send(signal.SIGTERM)
            launch.process.wait()


def test_twenty_waiting_runs_share_three_hosts_and_no_device_is_held_twice(gpu_hosts):
    harness, _ = gpu_hosts
    script = """
        host = os.uname().nodename
        for device in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
            lock = os.open(f"{host}.{device}.lock", os.O_CREAT | os.O_WRONLY)
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await_mark("all are there")
        time.sleep(0.2)  # The work.
    """
    shapes = [(1, 1), (1, 2), (2, 1), (3, 1), (2, 2)] * 4
    launches = [
        harness.run(
            {"t": {"size": size, "gpus": gpus, "command": harness.python(script)}},
            cluster={"wait_for_devices": "1h"},
        )
        for size, gpus in shapes
    ]
    eventually(lambda: all("waiting" in one.stderr or "logs in" in one.stderr for one in launches))
    harness.mark("all are there")
    for launch in launches:
        assert "shares" not in launch.ends_with(0).stderr
    assert len(list(harness.folder.glob("*.lock"))) == 6


def test_scaling_passes_over_a_faulty_device(harness, driver):
    driver.set(count=3)
    driver.set(1, remap_pending=1)
    holding(harness, "a", 1, role={"service": True})
    harness.command("scale", "a", "t", 2)
    assert harness.await_mark("a.1") == "2"
    harness.command("scale", "a", "t", 3, code=2)


def test_a_process_on_one_mig_instance_leaves_the_others_free(harness, driver):
    driver.set(count=1)
    driver.set(0, instances=2, holders=f"{os.getpid()} 1")
    driver.set(100, holders=f"{os.getpid()} 1")
    launch, seen = holding(harness, "a", 1)
    assert (seen, "shares" in launch.stderr) == ("MIG-000000c9", False)


def test_the_doctor_minds_a_holder_only_if_the_run_would_not_fit(harness, driver):
    holding(harness, "a", 1)
    for gpus, verdict in ((1, "ok     "), (2, "PROBLEM")):
        words = [sys.executable, "-m", "gangrun", "doctor", "run0.json", f"roles.t.gpus={gpus}"]
        said = subprocess.run(words, cwd=harness.folder, capture_output=True, text=True).stdout
        assert re.search(f"{verdict} localhost: .* holds device 0", said), said


def test_a_bare_script_gets_the_free_devices_and_never_fewer_ranks(harness, driver):
    holding(harness, "a", 1)
    show = ["--no-python", "printenv", "CUDA_VISIBLE_DEVICES"]
    assert harness.launch(*show).ends_with(0).log("trainer/0") == b"1\n"
    for ranks in ("2", "gpu"):
        assert "holds 0" in harness.launch("--nproc-per-node", ranks, *show).ends_with(2).stderr
    shared = harness.launch("--set=cluster.share_devices=true", "--nproc-per-node=2", *show)
    assert shared.ends_with(0).log("trainer/1") == b"0,1\n"
