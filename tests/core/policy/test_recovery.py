"""Recovery with real processes."""

import contextlib
import os
import signal
import sys

import pytest

from gangrun.testing.harness import Harness, eventually
from support import chaos
from support.example import EXAMPLE, assert_it_learnt, events_of, latest_start, steps_done
from support.testbed import Testbed


def test_a_restart_ends_the_gangs_own_daemons_first_and_keeps_its_address(harness):
    script = """
        import glob
        def held(path):
            try:
                fcntl.lockf(open(path), fcntl.LOCK_SH | fcntl.LOCK_NB)
            except OSError:
                return True
        if os.environ["GANGRUN_ATTEMPT"] == "1":
            mark("found", sorted(filter(held, glob.glob("*.daemon.alive"))))
        else:
            start_family()
        serve()
        mark(f"{ME}.{os.environ['GANGRUN_ATTEMPT']}", [os.getpid(), os.environ["GANGRUN_PORT"]])
        forever()
    """
    role = {"service": True, "replicas": 2, "grace": 1, "ready": {"http": "/"}}
    role |= {"restart": {"max": 1, "scope": "gang"}, "command": harness.python(script)}
    launch = harness.run({"s": role})
    eventually(lambda: "is ready" in launch.stderr)
    pid, port = harness.await_mark("s.0.0")
    os.kill(pid, signal.SIGKILL)
    assert harness.await_mark("found") == ["s.1.daemon.alive"]
    assert harness.await_mark("s.0.1")[1] == port


def test_a_busy_server_is_left_alone_and_a_dead_one_is_not(harness):
    script = """
        probes = []
        def status(path):
            if path == "/live":
                probes.append(path)
                mark(f"probe {len(probes)}")
            return 503 if path == "/live" and (len(probes) % 3 or marked("dead")) else 200
        mark(f"attempt {os.environ['GANGRUN_ATTEMPT']}")
        serve(status)
        forever()
    """
    role = {"service": True, "ready": {"http": "/"}, "live": {"http": "/live", "interval": 0.05}}
    launch = harness.run({"s": role | {"command": harness.python(script)}}, "--max-restarts", "1")
    harness.await_mark("probe 12")
    assert not harness.marked("attempt 1")
    harness.mark("dead")
    assert "stopped answering (/live says 503, 3 times in a row)" in launch.ends_with(1).stderr
    assert harness.marked("attempt 1")


def test_a_hang_saves_every_stack_and_names_the_odd_rank(harness):
    (harness.folder / "train.py").write_text(
        "import os, threading, time\n"
        "def all_reduce(): time.sleep(600)\n"
        "def load_batch(): time.sleep(600)\n"
        "threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
        "load_batch() if os.environ['RANK'] == '2' else all_reduce()\n"
    )
    python = os.path.realpath(sys.executable)  # It has no gangrun.
    words = ["--nproc-per-node", "4", "--set", "roles.trainer.hang_timeout=4", "--no-python"]
    launch = harness.launch(
        *words, "sh", "-c", f"{python} train.py; :", env={"PATH": "/usr/bin:/bin"}
    )
    report = launch.ends_with(1).stderr.rpartition("cause: ")[2]
    assert "trainer/2 on localhost hung: no output for 4.0 s; unlike the rest: trainer/2" in report
    assert "train.py:3 in load_batch" in report
    stacks = [path.read_text() for path in launch.directory.glob("logs/*.stack")]
    assert sum("all_reduce" in stack for stack in stacks) == 3
    assert {job["exit_code"] for job in launch.record["jobs"]} == {143}


def test_heartbeats_keep_a_silent_job_alive(harness):
    script = "import gangrun\nfor _ in range(80): gangrun.heartbeat(); time.sleep(0.1)"
    harness.run({"t": {"hang_timeout": 5, "command": harness.python(script)}}).ends_with(0)


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_the_example_learns_through_every_kind_of_fault(tmp_path):
    settings = ["cluster.spare_nodes=2", "cluster.node_timeout=12", "roles.trainer.hang_timeout=30"]
    settings += ["roles.trainer.grace=1", "roles.rollout.grace=1", "roles.trainer.restart.max=10"]
    # The trainer reads its number of steps at each start, so that it outlasts the faults.
    (steps := tmp_path / "steps").write_text("100000")
    train = f"{sys.executable} train.py --weights $GANGRUN_RUN_DIR/weights --timeout 15"
    settings += [f"roles.trainer.command=bash -c 'exec {train} --steps $(<{steps})'"]
    with (
        Testbed(5) as bed,
        bed.etcd(tmp_path) as etcd,
        contextlib.closing(Harness(bed.ssh_site("--hosts", "node[1-5]"), tmp_path)) as harness,
    ):
        launch = harness.launch("--name-resolve", etcd.url, "run.yaml", *settings, cwd=EXAMPLE)

        def hit(job, signum):
            start = latest_start(launch, job)
            bed.kill(start["node"], start["pid"], signum)

        def kill_a_rank_near_the_end():
            steps.write_text(str(max(steps_done(launch) + 30, 80)))
            hit("trainer/1", signal.SIGKILL)

        def restart_etcd():
            etcd.kill()
            etcd.start()

        for fault, awaited in (
            (lambda: hit("rollout/0", signal.SIGKILL), "recovered"),
            (lambda: hit("trainer/0", signal.SIGSTOP), "recovered"),
            (lambda: bed.do("crash", latest_start(launch, "rollout/1")["node"]), "moved"),
            (lambda: bed.do("cut", latest_start(launch, "trainer/1")["node"]), "moved"),
            (restart_etcd, None),
            (kill_a_rank_near_the_end, "recovered"),
        ):
            step = steps_done(launch)
            eventually(lambda: steps_done(launch) > step + 1 or launch.process.poll(), 200)  # noqa: B023
            before = len(events_of(launch, awaited))
            assert launch.process.poll() is None, launch.stderr
            fault()
            eventually(lambda: not awaited or len(events_of(launch, awaited)) > before)  # noqa: B023
        launch.ends_with(0, 400)
    assert_it_learnt(launch)
    assert "dropped stale samples" not in launch.stdout
    assert "admitted" in launch.stdout
    assert "stopped by a signal" in (launch.directory / "logs/trainer.0.stack").read_text()


@pytest.mark.parametrize("backend", ["local", "ssh", "slurm", "ssh, reconnecting"])
def test_a_short_chaos_run(backend, tmp_path):
    with chaos.site(backend.partition(",")[0]) as (site, bed):
        assert chaos.episode(site, bed, tmp_path, 1, 6, reconnect="," in backend).total() == 6
