"""Runs on a Slurm that is set up as real sites are, with unequal nodes and a grace time."""

import contextlib
import json
import os
import re
import sys
import time

import psutil
import pytest

from gangrun.testing.harness import Harness, eventually
from support import ROOT
from support.example import events_of
from support.slurm import IDLE, WHERE, job_id, stage_on, within, wrap
from support.testbed import Testbed

NODES = """NodeName=node1 CPUs=32 RealMemory=256000
NodeName=node2 CPUs=32 RealMemory=256000 Gres=gpu:fake:4,shard:8 Features=big
NodeName=node3 CPUs=8 RealMemory=256000 Gres=gpu:fake:2 Features=small"""
PARTITIONS = """PartitionName=cpu Nodes=node1 Default=YES GraceTime=60
PartitionName=gpu Nodes=node[2-3] GraceTime=60"""
GRES = """NodeName=node2 Name=gpu Type=fake File=DEV/gpu[0-3]
NodeName=node2 Name=shard Count=8
NodeName=node3 Name=gpu Type=fake File=DEV/gpu[0-1]"""
SCRIPT = {"t": {"engine": "torch", "command": Harness.python(WHERE)}}
UNTIL_REQUEUED = f"os.environ['GANGRUN_ATTEMPT'] == '1' and quit(); on_sigterm(quit); {IDLE}"


@pytest.fixture(scope="module")
def bed():
    with Testbed(3, slurm=True, nodes=NODES, partitions=PARTITIONS, gres=GRES) as bed:
        yield bed


@pytest.fixture
def harness(bed, tmp_path):
    with stage_on(bed, tmp_path) as harness:
        yield harness
    bed.assert_empty_queue()


def in_batch(harness, bed, flags, roles, *, words="--backend slurm", **keys):
    """Submit a batch script of the user's own, which calls `launch`."""
    (harness.folder / "run.json").write_text(json.dumps({"roles": roles, **keys}))
    launch = f"{sys.executable} -m gangrun {words} --run-dir run$SLURM_ARRAY_TASK_ID run.json"
    script = f"{launch}; echo $? >code$SLURM_ARRAY_TASK_ID"
    submit = f"cd {harness.folder}; SLURM_TMPDIR=/scratch sbatch --parsable {flags}"
    return bed.sh("login", f"{submit} --wrap '{script}'").strip()


def preempt(bed, node="node1"):
    bed.sh("login", f"sbatch -w {node} --exclusive -o /dev/null --partition=urgent --wrap true")


def code_of(harness, task=""):
    path = harness.folder / f"code{task}"
    return int(eventually(lambda: path.exists() and path.read_text()))


@pytest.mark.parametrize(
    ("words", "env", "seen"),
    [
        (["--set", "slurm.args={partition: gpu}"], {}, ["node2", "0,1,2,3"]),
        ([], {"SALLOC_PARTITION": "gpu"}, ["node2", "0,1,2,3"]),
        (["--detach"], {"SBATCH_PARTITION": "gpu"}, ["node2", "0,1,2,3"]),
        (["--set", "slurm.args=-p gpu -C small"], {}, ["node3", "0,1"]),
        (["--set", "slurm={partition: gpu, exclude: node2}"], {}, ["node3", "0,1"]),
        (["--set", "slurm.args=[-pgpu, -wnode2, --gres=gpu:1]"], {}, ["node2", "0"]),
    ],
)
def test_the_request_is_sized_from_the_nodes_that_it_can_get(harness, words, env, seen):
    (harness.folder / "run.json").write_text(json.dumps({"roles": SCRIPT}))
    harness.launch(*words, "run.json", env=env).ends_with(0)
    assert harness.await_mark("t.0") == seen


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("stop", 0, ": COMPLETED"),
        ("status", 0, "COMPLETED"),
        ("restart", 2, "the run is COMPLETED, so it takes no commands"),
    ],
)
def test_a_run_may_end_while_a_command_is_on_its_way(harness, command, code, said):
    role = {"command": harness.python("mark('up'); await_mark('end')")}
    launch = harness.run({"t": role}, "--detach").ends_with(0)
    harness.await_mark("up")
    await_end = 'while [ -n "$(/usr/bin/squeue "$@")" ]; do sleep 0.1; done'
    wrap(harness, "squeue", f'case "$*" in *%B*) touch end.mark; {await_end};; esac')
    assert said in harness.command(command, launch.directory, code=code)


def test_a_partition_with_no_gpus_is_pointed_out(harness):
    hint = "these nodes have no GPUs; set slurm.partition to gpu"
    assert hint in harness.run(SCRIPT).ends_with(0).stderr
    assert hint in harness.run({"t": {"gpus": 1, "command": "true"}}).ends_with(2).stderr
    assert hint not in harness.run({"t": {"command": "true"}}).ends_with(0).stderr


def test_a_refusal_for_cores_gives_the_numbers(harness):
    launch = harness.run(SCRIPT, slurm={"partition": "gpu", "cpus_per_gpu": 10}).ends_with(2)
    assert "needs 40 cores on a node, and the largest has 32; lower slurm.cpus" in launch.stderr


def test_shards_of_a_gpu_count_as_that_gpu(harness):
    within(harness, "salloc", "--partition=gpu", "--gres=shard:2")
    harness.run({"t": {"gpus": 1, "command": harness.python(WHERE)}}).ends_with(0)
    assert harness.await_mark("t.0") == ["node2", "0"]


def test_a_heterogeneous_job_is_refused(harness):
    within(harness, "salloc", "--partition=cpu", ":", "--partition=gpu")
    assert "this is a heterogeneous job" in harness.run(SCRIPT).ends_with(2).stderr


def test_each_task_of_an_array_has_its_own_nodes_and_variables(harness, bed):
    script = """
        task = os.environ["SLURM_ARRAY_TASK_ID"]
        mark(f"{task}.{INDEX}", dict(os.environ))
        await_mark("0.0", "1.0")
    """
    roles = {"t": {"engine": "torch", "command": harness.python(script)}}
    in_batch(harness, bed, "--array=0-1 --exclusive --partition=gpu --cpus-per-task=2", roles)
    assert [code_of(harness, task) for task in range(2)] == [0, 0]
    first, second = (harness.await_mark(f"{task}.0") for task in range(2))
    assert {first["SLURMD_NODENAME"], second["SLURMD_NODENAME"]} == {"node2", "node3"}
    assert first["WORLD_SIZE"] == second["WORLD_SIZE"] == "1"
    kept = [first[f"SLURM_{name}"] for name in ("SUBMIT_DIR", "TMPDIR", "CPUS_PER_TASK")]
    assert kept == [str(harness.folder), "/scratch", "2"]
    assert not {"SLURM_PROCID", "SLURM_NTASKS"} & first.keys()


def test_slurms_own_warning_leaves_a_trainer_to_save(harness, bed):
    script = f"""
        signal.signal(signal.SIGUSR1, lambda *_: (time.sleep(1), print("saved"), quit()))
        {IDLE}
    """
    job = in_batch(harness, bed, "", {"t": {"command": harness.python(script)}})
    eventually(lambda: harness.marked("t.0.up"))
    bed.sh("login", f"scancel --signal=USR1 {job}")
    assert code_of(harness) == 0
    assert (harness.folder / "run/logs/t.0.log").read_text() == "saved\n"


def test_scancel_of_a_local_run_keeps_what_its_jobs_then_print(harness, bed):
    script = f"on_sigterm(lambda: (time.sleep(1), print('saved'), quit())); {IDLE}"
    job = in_batch(harness, bed, "", {"t": {"command": harness.python(script)}}, words="")
    eventually(lambda: harness.marked("t.0.up"))
    bed.sh("login", f"scancel {job}")
    record = harness.folder / "run/run.json"
    assert eventually(lambda: json.loads(record.read_text())["exit_code"]) == 143
    assert (harness.folder / "run/logs/t.0.log").read_text().startswith("saved\n")


@pytest.mark.parametrize("requeue", [True, None])
def test_a_run_that_is_preempted_with_a_grace_time_returns_each_time(harness, bed, requeue):
    script = f"""
        attempt = os.environ["GANGRUN_ATTEMPT"]
        attempt == "{1 + bool(requeue)}" and quit()
        on_sigterm(quit)
        be_alive(attempt)
        forever()
    """
    roles = {"t": {"command": harness.python(script)}}
    launch = harness.run(roles, "--detach", slurm={"requeue": requeue}).ends_with(0)
    for attempt in range(1 + bool(requeue)):
        harness.await_mark(f"{attempt}.up")
        preempt(bed)
    assert launch.await_end()["state"] == "COMPLETED"
    said = (launch.directory / "supervisor.log").read_text()
    assert said.count("was preempted, and is requeued\n") == 1 + bool(requeue)
    assert not events_of(launch, "node_lost")


def test_a_preempted_run_returns_although_a_node_is_slow_to_take_the_signal(harness, bed):
    """Until each node has answered, squeue calls the job SIGNALING, and not RUNNING."""
    roles = {"t": {"size": 2, "gpus": 1, "command": harness.python(UNTIL_REQUEUED)}}
    cluster = {"n_nodes": 2, "n_gpus_per_node": 1}
    launch = harness.run(roles, "--detach", cluster=cluster, slurm={"partition": "gpu"})
    launch.ends_with(0)
    eventually(lambda: len(harness.alive()) == 2)
    log = launch.directory / "supervisor.log"
    with bed.frozen_slurmd("node3"):
        preempt(bed, "node2")
        eventually(lambda: "was preempted" in log.read_text())
        assert "was preempted, and is requeued" in log.read_text()
    assert launch.await_end()["state"] == "COMPLETED"


def end_while_preempted(harness, bed):
    """The job ends before Slurm's signal reaches the agent, so only the run's end asks Slurm."""
    script = "os.environ['GANGRUN_ATTEMPT'] == '1' and quit(); mark('up'); await_mark('end')"
    launch = harness.run({"t": {"command": harness.python(script)}}, "--detach").ends_with(0)
    harness.await_mark("up")
    (harness.folder / "fail").mkdir()
    with bed.frozen_slurmd("node1"):
        preempt(bed)
        eventually(lambda: "SIGNALING" in str(bed.queue()))
        harness.mark("end")
        eventually(lambda: "the run ended" in (launch.directory / "supervisor.log").read_text())
    return launch.await_end()


@pytest.mark.parametrize("words", ["show job", "show partition", "requeue"])
def test_a_preempted_run_returns_although_scontrol_fails_once(harness, bed, words):
    wrap(harness, "scontrol", f'echo "$*" | grep -q "{words}" && rmdir fail && exit 1')
    assert end_while_preempted(harness, bed)["state"] == "COMPLETED"
    assert not (harness.folder / "fail").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("show partition", "was preempted, and scontrol did not say whether to requeue it"),
        ("requeue", "was preempted, and was not requeued: no controller"),
    ],
)
def test_a_preempted_run_says_why_it_cannot_return(harness, bed, words, said):
    wrap(harness, "scontrol", f'echo "$*" | grep -q "{words}" && echo no controller >&2 && exit 1')
    record = end_while_preempted(harness, bed)
    assert record["state"] == "FAILED"
    assert said in record["report"]


def test_a_run_that_is_stopped_while_it_is_preempted_does_not_return(harness, bed):
    script = f"on_sigterm(lambda: mark('preempted')); {IDLE}"
    roles = {"t": {"grace": 60, "command": harness.python(script)}}
    launch = harness.run(roles, "--detach", slurm={"requeue": True}).ends_with(0)
    harness.await_mark("t.0.up")
    preempt(bed)
    eventually(lambda: "preempted" in (launch.directory / "supervisor.log").read_text())
    assert harness.command("stop", "--kill", launch.directory).endswith(": CANCELLED\n")


@pytest.mark.parametrize("options", [(), ("--detach",)])
def test_a_suspended_run_can_be_stopped(harness, bed, options):
    launch = harness.run({"t": {"command": harness.python(IDLE)}}, *options)
    harness.await_mark("t.0.up")
    eventually(lambda: launch.record["state"] == "RUNNING")
    bed.sh("login", f"scontrol suspend {job_id(bed)}")
    jobs = (
        p for p in psutil.process_iter(["cwd", "cmdline"]) if p.info["cwd"] == str(harness.folder)
    )
    job = next(process for process in jobs if IDLE in str(process.info["cmdline"]))
    eventually(lambda: job.status() == psutil.STATUS_STOPPED)
    if options:
        os.utime(launch.directory / "run.json", (0, 0))  # As after a long suspension.
        assert "is SUSPENDED" in harness.command("status", launch.directory)
    assert harness.command("stop", launch.directory).endswith(": CANCELLED\n")
    eventually(lambda: not harness.alive())


def test_time_spent_suspended_counts_toward_no_timer(harness, bed):
    script = "mark('up'); until(lambda: print('step') or marked('resumed'))"
    launch = harness.run({"t": {"hang_timeout": 3, "command": harness.python(script)}})
    harness.await_mark("up")
    bed.sh("login", f"scontrol suspend {job_id(bed)}")
    eventually(lambda: "is suspended" in launch.stderr)
    log = launch.directory / "logs/t.0.log"
    eventually(lambda: time.time() - log.stat().st_mtime > 5)
    bed.sh("login", f"scontrol resume {job_id(bed)}")
    harness.mark("resumed")
    launch.ends_with(0)


def test_a_slow_node_is_waited_for_as_long_as_the_run_says(harness):
    wrap(harness, "srun", "sleep 2")
    roles = {"t": {"command": "true"}}
    launch = harness.run(roles, cluster={"start_timeout": 1}).ends_with(2)
    assert "no answer in 1.0 s; see cluster.start_timeout" in launch.stderr
    harness.run(roles, cluster={"node_timeout": 1}).ends_with(0)


def test_under_pyxis_the_images_path_and_python_are_kept(harness):
    """There is no Pyxis here. This srun replaces PATH as its images do, and runs no container."""
    image = harness.folder / "image"
    image.mkdir()
    (image / "python3").symlink_to(sys._base_executable)
    plain = (
        'for word; do shift; case $word in --container-*) ;; *) set -- "$@" "$word";; esac; done'
    )
    wrap(harness, "srun", f"env >srun.env; {plain}; PATH={image}:/usr/bin:/bin")
    kept = {
        "NVIDIA_VISIBLE_DEVICES": "all",
        "MELLANOX_VISIBLE_DEVICES": "all",
        "SLURM_NETWORK": "job_vni",
    }
    harness.site.env.update(kept)
    script = "mark('seen', [sys.executable, os.environ['PATH']])"
    section = {"srun_args": {"container-image": "x"}, "setup": ["true"]}
    harness.run({"t": {"command": harness.python(script)}}, slurm=section).ends_with(0)
    assert harness.await_mark("seen") == [f"{image}/python3", f"{image}:/usr/bin:/bin"]
    given = (harness.folder / "srun.env").read_text().splitlines()
    assert {f"{name}={value}" for name, value in kept.items()} <= set(given)


@pytest.mark.parametrize("options", [(), ("--detach",)])
def test_every_command_names_the_cluster_on_a_site_with_several(harness, options):
    """That needs slurmdbd. These commands note the flag, and then do without it."""
    plain = 'for word; do shift; case $word in --clusters=*) ;; *) set -- "$@" "$word";; esac; done'
    for program in ("salloc", "srun", "squeue", "sinfo", "scontrol"):
        wrap(harness, program, f'echo "{program} $*" | head -n 1 >>calls; {plain}')
    wrap(harness, "sbatch", f'{plain}; echo "$(/usr/bin/sbatch "$@");testbed"; exit')
    section = {"args": {"clusters": "testbed"}}
    launch = harness.run({"t": {"command": harness.python(IDLE)}}, *options, slurm=section)
    harness.await_mark("t.0.up")
    if options:  # Within the job, the supervisor's own cluster is the right one.
        (harness.folder / "calls").write_text("")
    harness.command("stop", launch.directory)
    calls = (harness.folder / "calls").read_text().splitlines()
    outside = [call for call in calls if "gangrun-control" in call or "%B" in call or not options]
    assert "srun" in {call.split()[0] for call in outside}
    assert all("--clusters=testbed" in call for call in outside), outside


def test_steps_follow_a_job_that_a_federation_has_given_to_a_sibling(harness):
    """That needs slurmdbd. This salloc has the variable that it would set for such a job."""
    plain = 'for word; do shift; case $word in --clusters=*) ;; *) set -- "$@" "$word";; esac; done'
    wrap(harness, "srun", f'echo "$*" >>calls; {plain}')
    wrap(harness, "squeue", plain)
    remote = 'case $word in sh) set -- "$@" env SLURM_WORKING_CLUSTER=testbed:login:6817;; esac'
    wrap(harness, "salloc", f'for word; do shift; {remote}; set -- "$@" "$word"; done')
    harness.run({"t": {"command": "true"}}).ends_with(0)
    assert "--clusters=testbed" in (harness.folder / "calls").read_text()


@pytest.mark.slow
def test_the_allocation_is_released_after_the_login_host_has_crashed(tmp_path):
    """Slurm hides a partition from all but root, so these commands ask as an ordinary user."""
    hidden = "PartitionName=main Nodes=ALL Default=YES Hidden=YES"
    with Testbed(3, slurm=True, partitions=hidden) as bed:
        site = bed.site("--backend", "slurm", "--nnodes", "2", host="node3")
        with contextlib.closing(Harness(site, tmp_path)) as harness:
            as_guest = "exec setpriv --reuid=4242 --regid=4242 --clear-groups"
            wrap(harness, "squeue", f'{as_guest} /usr/bin/squeue "$@"')
            role = {"size": 2, "command": harness.python(IDLE)}
            harness.run({"t": role}, cluster={"node_timeout": 10}, slurm={"exclude": "node3"})
            eventually(lambda: len(harness.alive()) == 2)
            bed.do("cut", "node3")
            bed.do("crash", "node3")
            eventually(lambda: not harness.alive())
            bed.assert_empty_queue()


def test_the_manuals_sbatch_script_runs(slurm, tmp_path):
    script = re.findall(r"```sh\n(#!.*?)```", (ROOT / "docs/moving.md").read_text(), re.S)[-1]
    (tmp_path / "job.sh").write_text(script)
    (tmp_path / "train.py").write_text("import os; print('rank', os.environ['RANK'])")
    slurm.sh("login", f"cd {tmp_path}; PATH={sys.prefix}/bin:$PATH sbatch -W -o out job.sh")
    ranks = re.findall(r"rank (\d+)", (tmp_path / "out").read_text())
    assert sorted(map(int, ranks)) == list(range(16))
