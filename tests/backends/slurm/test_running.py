"""Runs on a real slurmctld, with slurmd on three nodes."""

import json
import re
import shutil
import signal

import pytest

from gangrun.testing.harness import Harness, eventually
from support.example import EXAMPLE, assert_it_learnt
from support.slurm import IDLE, WHERE, job_id, stage_on, within, wrap
from support.testbed import Testbed

OCCUPY = "sbatch --parsable --nodes=3 --exclusive --output=/dev/null"


@pytest.fixture
def harness(slurm, tmp_path):
    with stage_on(slurm, tmp_path) as harness:
        yield harness


@pytest.mark.slow
def test_the_example_learns_inside_an_allocation_of_two_nodes(harness, slurm):
    within(harness, "salloc", "--nodes=2")
    with slurm.etcd(harness.folder) as etcd:
        launch = harness.launch("--name-resolve", etcd.url, "run.yaml", cwd=EXAMPLE).ends_with(0)
    assert_it_learnt(launch)
    assert len({job["node"] for job in launch.record["jobs"]}) == 2


def test_a_small_run_gets_exactly_the_devices_that_slurm_granted(harness, slurm):
    neighbour = slurm.sh(
        "login", "sbatch --parsable -w node1 --gres=gpu:3 -o /dev/null --wrap 'sleep 99'"
    )
    eventually(lambda: slurm.queue() == [f"{neighbour.strip()} RUNNING"])
    roles = {"w": {"size": 2, "gpus": 1, "nodes": "node1", "command": harness.python(WHERE)}}
    harness.run(roles, "--gpus-per-node", "8").ends_with(0)
    assert [harness.await_mark(f"w.{n}") for n in range(2)] == [["node1", "3"], ["node1", "4"]]
    slurm.sh("login", f"scancel {neighbour}")


@pytest.mark.parametrize(
    "request_", ["--gpus=9", "--gres=gpu:5", "--gpus-per-node=5", "--ntasks=9 --gpus-per-task=1"]
)
def test_an_allocation_of_the_users_is_used_and_left_standing(harness, request_):
    then = 'SLURM_LABELIO=1 "$@" && srun --ntasks=2 true'
    within(harness, "salloc", "--nodes=2", *request_.split(), "sh", "-c", then, "sh")
    harness.run({"w": {"size": 9, "gpus": 1, "command": harness.python(WHERE)}}).ends_with(0)
    assert len({tuple(harness.await_mark(f"w.{n}")) for n in range(9)}) == 9


def test_several_tasks_are_refused_and_the_local_backend_gets_a_hint(slurm, tmp_path):
    harness = Harness(slurm.site(), tmp_path)
    within(harness, "salloc", "--nodes=2")
    assert (
        "--backend slurm would use the 2 nodes" in harness.launch("-m", "this").ends_with(0).stderr
    )
    within(harness, "srun")
    assert "started launch 2 times" in harness.launch("-m", "this").ends_with(2).stderr


def test_a_long_wait_shows_its_reason_and_costs_no_readiness_time(harness, slurm):
    blocker = slurm.sh("login", f"{OCCUPY} --time=10 --wrap 'sleep 600'")
    eventually(lambda: "RUNNING" in str(slurm.queue()))
    server = {
        "service": True,
        "ready": {"log": "up", "timeout": 3},
        "command": "sh -c 'echo up; sleep 99'",
    }
    launch = harness.run({"s": server, "t": {"command": "true"}}, slurm={"time": "5"})
    eventually(lambda: "waits in the queue (Resources); expected to start at 2" in launch.stderr)
    eventually(
        lambda: int(slurm.sh("login", f"squeue -h -j {blocker.strip()} -o %M").split(":")[1]) > 4
    )
    slurm.sh("login", f"scancel {blocker}")
    launch.ends_with(0)


@pytest.mark.parametrize(("signum", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_pending_request_is_withdrawn_however_the_launcher_ends(harness, slurm, signum, code):
    launch = harness.run({"w": {"command": "true"}}, slurm={"args": {"begin": "now+1hour"}})
    eventually(lambda: "waits in the queue (BeginTime)" in launch.stderr)
    launch.send(signum)
    launch.ends_with(code)


@pytest.mark.parametrize("options", [(), ("--detach",)])
def test_a_refused_request_shows_slurms_words_and_its_flag_can_be_dropped(harness, options):
    roles = {"w": {"command": "true", "mem": "9T"}}
    launch = harness.run(roles, *options).ends_with(2)
    assert "Memory specification can not be satisfied" in launch.stderr
    assert not launch.directory.exists()
    launch = harness.run(roles, *options, slurm={"args": {"mem": False}}).ends_with(0)
    assert launch.await_end()["exit_code"] == 0


def test_a_refused_step_shows_slurms_words(harness):
    launch = harness.run({"w": {"command": "true"}}, slurm={"srun_args": "--container-image=x"})
    assert "unrecognized option '--container-image=x'" in launch.ends_with(2).stderr


def test_one_step_a_node_few_questions_and_no_false_failure(harness, slurm):
    wrap(harness, "srun", "echo >>steps")
    forgets = "echo 'slurm_load_jobs error: Invalid job id specified' >&2"
    wrap(harness, "squeue", f"echo >>polls; [ $(wc -l <polls) -le 2 ] || {forgets}; exit 1")
    launch = harness.run(
        {"w": {"size": 12, "command": harness.python("await_mark('go')")}}, "--nnodes", "3"
    )
    polls = harness.folder / "polls"
    eventually(lambda: polls.exists() and len(polls.read_text()) >= 3)
    harness.mark("go")
    launch.ends_with(0)
    assert len((harness.folder / "steps").read_text()) == 3
    assert len(polls.read_text()) < 8


@pytest.mark.parametrize("options", [(), ("--detach",)])
def test_scancel_is_reported_as_such_even_if_jobs_exit_with_0(harness, slurm, options):
    script = f"on_sigterm(lambda: (time.sleep(INDEX * 2), print('saved'), quit(0))); {IDLE}"
    launch = harness.run(
        {"w": {"size": 2, "command": harness.python(script)}}, "--nnodes", "2", *options
    )
    eventually(lambda: len(harness.alive()) == 2)
    slurm.sh("login", f"scancel {job_id(slurm)}")
    record = launch.ends_with(0 if options else 1).await_end()
    assert (record["state"], record["exit_code"]) == ("CANCELLED", 1)
    assert record["report"].split("\n")[0].endswith("was cancelled")
    assert launch.log("w/1").startswith(b"saved\n")


def test_a_request_that_is_cancelled_in_the_queue(harness, slurm):
    launch = harness.run({"w": {"command": "true"}}, slurm={"args": {"begin": "now+1hour"}})
    eventually(lambda: "waits in the queue" in launch.stderr)
    slurm.sh("login", f"scancel {job_id(slurm)}")
    assert "was cancelled\n" in launch.ends_with(1).stderr


def test_gpus_that_slurm_has_not_granted_are_not_used(harness):
    roles = {"w": {"gpus": 1, "command": "true"}}
    assert (
        "there are gpu:fake:8"
        in harness.run(roles, cluster={"gpu_type": "a100"}).ends_with(2).stderr
    )
    within(harness, "salloc")
    assert "none was found" in harness.run(roles, "--gpus-per-node", "8").ends_with(2).stderr


def test_a_suspended_job_is_waited_for(harness, slurm):
    command = harness.python("mark('up'); await_mark('resumed')")
    launch = harness.run({"w": {"command": command}}, cluster={"node_timeout": 3})
    harness.await_mark("up")
    slurm.sh("login", f"scontrol suspend {job_id(slurm)}")
    eventually(lambda: "is suspended" in launch.stderr)
    slurm.sh("login", f"scontrol resume {job_id(slurm)}")
    harness.mark("resumed")
    launch.ends_with(0)


def test_preemption_in_the_foreground_leaves_a_saving_job_alone(harness, slurm):
    script = f"on_sigterm(lambda: (time.sleep(1), mark('saved'), quit())); {IDLE}"
    launch = harness.run({"w": {"command": harness.python(script)}}, slurm={"signal": "USR1"})
    harness.await_mark("w.0.up")
    slurm.sh("login", f"{OCCUPY} --partition=urgent --wrap true")
    assert "was preempted\n" in launch.ends_with(1).stderr
    assert harness.marked("saved")


def test_a_preempted_run_is_requeued_and_goes_on_in_its_directory(harness, slurm):
    script = f"""
        print("attempt", os.environ["GANGRUN_ATTEMPT"])
        if not marked("checkpoint"):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            signal.signal(signal.SIGUSR1, lambda *_: (mark("checkpoint"), quit(1)))
            {IDLE}
    """
    roles = {"w": {"command": harness.python(script)}}
    launch = harness.run(roles, "--detach", "--nnodes", "2", slurm={"signal": "USR1"}).ends_with(0)
    harness.await_mark("w.0.up")
    slurm.sh("login", f"{OCCUPY} --partition=urgent --wrap true")
    assert launch.await_end()["state"] == "COMPLETED"
    assert launch.log("w/0") == b"attempt 0\nattempt 1\n"
    assert "was preempted, and is requeued" in (launch.directory / "supervisor.log").read_text()


@pytest.mark.parametrize("requeue", [False, True])
@pytest.mark.slow
def test_the_time_limit_comes_with_a_warning_and_an_orderly_stop(harness, slurm, requeue):
    # Slurm's shortest limit is a minute, so it is cut before the watch first looks at it.
    running = "/usr/bin/squeue -h -t running $3 | grep -q ."
    wrap(
        harness, "squeue", f"{running} && mkdir cut && scontrol update job=${{3#*=}} EndTime=now+55"
    )
    # The SIGTERM of a requeue may reach the scontrol that asked for it. Here it always does.
    wrap(harness, "scontrol", '[ $1 = requeue ] && /usr/bin/scontrol "$@" && kill $$ && exit')
    script = f"""
        signal.signal(signal.SIGUSR1, lambda *_: mark("warned"))
        server = os.environ["GANGRUN_S_ADDRS"]
        fetch(server)  # Its imports would use up the grace period.
        on_sigterm(lambda: (mark("saved", [marked("warned"), fetch(server)]), quit()))
        marked("saved") and quit()
        {IDLE}
    """
    server = {
        "service": True,
        "ready": {"tcp": True},
        "command": harness.python("serve(); forever()"),
    }
    roles = {"s": server | {"grace": 1}, "t": {"grace": 10, "command": harness.python(script)}}
    section = {"time": "10", "signal": "USR1@25", "requeue": requeue}
    launch = harness.run(roles, *["--detach"] * requeue, slurm=section).ends_with(
        0 if requeue else 1
    )
    assert harness.await_mark("saved") == [True, "s.0"]
    record = launch.await_end()
    assert record["report"].split("\n")[0].endswith("is at its time limit") != requeue
    assert (record["exit_code"], record["jobs"][1]["attempt"]) == ((0, 1) if requeue else (1, 0))


def test_a_detached_run_in_the_queue_returns_with_its_reason(harness, slurm):
    section = {"args": {"hold": True}}
    launch = harness.run({"w": {"command": "true"}}, "--detach", slurm=section).ends_with(0)
    assert ("JobHeld" in launch.stderr, launch.stdout) == (True, f"{launch.record['id']}\n")
    assert f"it is the slurm job {job_id(slurm)}\n" in launch.stderr
    slurm.sh("login", f"scontrol release {job_id(slurm)}")
    assert launch.await_end()["state"] == "COMPLETED"


def test_detaching_needs_shared_storage(harness):
    private = "/dev/shm/run"  # Each test host has a /dev/shm of its own.
    launch = harness.run({"w": {"command": "true"}}, "--detach", "--run-dir", private).ends_with(2)
    assert "on storage that the nodes share" in launch.stderr


@pytest.mark.parametrize("victim", ["a node", "the supervisor's node"])
@pytest.mark.slow
def test_a_crashed_node_ends_the_run_and_frees_the_allocation(tmp_path, victim):
    with Testbed(2, slurm=True) as bed, stage_on(bed, tmp_path) as harness:
        role = {"size": 2, "grace": 0.5, "command": harness.python("start_family(); forever()")}
        options = () if victim == "a node" else ("--detach",)
        launch = harness.run({"w": role}, *options, cluster={"n_nodes": 2, "node_timeout": 10})
        eventually(lambda: len(harness.alive()) == 6)
        bed.do("crash", "node1")
        if victim == "a node":
            assert "cause: node1 was lost" in launch.ends_with(1).stderr
        eventually(lambda: not harness.alive())
        bed.assert_empty_queue()


def test_the_cluster_file_sets_the_site_up_once(slurm, tmp_path):
    site = {"cluster_name": "c", "fileroot": str(tmp_path / "root"), "cluster_type": "slurm"}
    site |= {"gpu_type": "fake", "n_nodes": 3, "env": {"A": "site", "B": "site"}}
    (tmp_path / "c.json").write_text(json.dumps(site | {"slurm": {"partition": "urgent"}}))
    harness = Harness(slurm.site(), tmp_path)
    words = [
        "--run-dir=",
        "-e",
        "B=mine",
        "--allocation",
        "d1",
        "--no-python",
        shutil.which("sh"),
        "-c",
    ]
    launch = harness.launch(
        *words, "echo $A $B $SLURM_JOB_PARTITION", env={"CLUSTER_SPEC_PATH": "c.json"}
    )
    assert launch.ends_with(0).stdout == "[trainer/0] site mine urgent\n"
    assert len(list(tmp_path.glob("root/gangrun-root/*/run.json"))) == 1


def test_a_trainer_with_no_handler_for_the_warning_is_stopped_in_order(harness):
    running = "/usr/bin/squeue -h -t running $3 | grep -q ."
    cut = "scontrol update job=${3#*=} EndTime=now+22"
    wrap(harness, "squeue", f"{running} && mkdir cut && {cut}")
    roles = {"t": {"grace": 3, "command": harness.python(f"on_sigterm(quit); {IDLE}")}}
    launch = harness.run(roles, slurm={"time": "10", "signal": "USR1@11"}).ends_with(1)
    assert "no trainer catches SIGUSR1" in launch.stderr
    assert re.search(r"the run ended after .* is at its time limit\n", launch.stderr)
    assert launch.record["jobs"][0]["exit_code"] == 0


def test_a_run_whose_scancel_fails_is_not_recorded_as_stopped(harness):
    wrap(
        harness,
        "scancel",
        "mkdir failed && echo 'Unable to contact slurm controller' >&2 && exit 1",
    )
    later = {"args": {"begin": "now+3600"}}
    launch = harness.run({"t": {"command": "true"}}, "--detach", slurm=later).ends_with(0)
    assert "Unable to contact" in harness.command("stop", launch.directory, code=2)
    assert launch.record["state"] == "PENDING"
    harness.command("stop", launch.directory)
    assert launch.record["state"] == "CANCELLED"


def test_a_requeue_that_cannot_happen_is_pointed_out(harness):
    launch = harness.run({"t": {"command": "true"}}, slurm={"requeue": True}).ends_with(0)
    assert "slurm.requeue has no effect" in launch.stderr
    assert re.search(r"Slurm job \d+ has node\d", launch.stderr)
