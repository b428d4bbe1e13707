import json
import signal
import subprocess
import sys

import pytest

import gangrun
from gangrun.testing.harness import eventually


def dry_run(harness, *words, **more):
    return json.loads(harness.launch("--dry-run", "--json", *words, **more).ends_with(0).stdout)


@pytest.fixture(autouse=True)
def _script(harness):
    (harness.folder / "train.py").write_text("import sys; print(sys.argv[1:])")


def test_a_whole_rl_launch_from_flags(harness):
    shape = ["--nnodes", "2", "--gpus_per_node=8", "--allocation", "sglang:d4t2+fsdp[actor]:d8"]
    plan = dry_run(harness, *shape, "--model", "Qwen/Qwen3-8B", "train.py", "--cpu", "--", "{port}")
    jobs = {job["name"]: job for job in plan["jobs"]}
    assert list(jobs) == [f"rollout/{n}" for n in range(4)] + [f"actor/{n}" for n in range(8)]
    server, rank = jobs["rollout/3"], jobs["actor/7"]
    assert (server["engine"], server["node"], server["devices"]) == ("sglang", "node0", ["6", "7"])
    assert (rank["role"], rank["node"], rank["env"]["RANK"]) == ("actor", "node1", "7")
    assert rank["argv"] == [sys.executable, "train.py", "--cpu", "--", "{port}"]
    assert not (harness.folder / "run0").exists()


def test_the_table_for_people_masks_secrets_too(harness):
    words = ["--gpus-per-node", "4", "--allocation", "sglang:d1t2", "--model", "[bold]m"]
    launch = harness.launch(
        "--dry-run", *words, "--set", "roles.rollout.args.api_key=hunter2hunter2"
    )
    table = launch.ends_with(0).stdout
    assert "rollout/0 sglang localhost 0,1" in " ".join(table.split())
    assert "--model-path '[bold]m'" in table
    assert "2 of 4 devices will stay idle" in table
    assert "hunter2" not in table


def test_options_and_overrides_beat_the_run_file(harness):
    (harness.folder / "run.yaml").write_text(
        "env: {A: file, B: file}\nroles: {t: {command: 'true'}}"
    )
    plan = dry_run(
        harness, "-e", "A=1,b=2", "run.yaml", "env.B=007", "--name", "x", "roles.t.size=2"
    )
    assert plan["name"] == "x"
    assert [(job["env"]["A"], job["env"]["B"]) for job in plan["jobs"]] == [("1,b=2", "007")] * 2


@pytest.mark.parametrize(
    "words", [["train.py"], ["-m", "train"], ["--no-python", sys.executable, "train.py"]]
)
def test_scripts_modules_and_programs(harness, words):
    launch = harness.launch("--nproc_per_node", "2", *words, "-h", "a=b").ends_with(0)
    assert sorted(launch.stdout.splitlines()) == [f"[trainer/{n}] ['-h', 'a=b']" for n in range(2)]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--allocation", "fsdp:d2", "train.py"], "pass --cpu"),
        (["--allocation", "fsdp:d2x", "train.py"], "fsdp:d2x\n           ^"),
        (["--alocation", "d2", "train.py"], "did you mean --allocation?"),
        (["--allocation", "fsdp[a]:d1+fsdp[b]:d1", "train.py"], "needs one trainer"),
        (["--nnodes", "2", "train.py"], "the backend local has one node"),
        (["--nnodes"], "expected one argument"),
        (["-e", "X", "train.py"], "NAME=VALUE"),
        (["--set", "cpu", "train.py"], "key=value"),
        (["--set", "cluster.interface=ib9", "train.py"], "it has lo 127.0.0.1/8"),
        (["--run-dir", "/proc/none", "train.py"], "cannot write to /proc/none"),
        (["trian.py"], "there is no ./trian.py on localhost"),
        (["--no-python", "no-such-program"], "there is no no-such-program"),
        (["sh", "train.py"], "add --no-python"),
        (["--hosts", "a,b", "train.py"], "add --backend ssh"),
        (["missing.yaml"], "cannot read missing.yaml"),
        (["--cpu"], "nothing to run"),
    ],
)
def test_bad_input_is_refused_with_its_remedy_and_leaves_no_trace(harness, words, said):
    launch = harness.launch(*words).ends_with(2)
    assert said in launch.stderr
    assert "Traceback" not in launch.stderr
    assert not launch.stdout
    assert not launch.directory.exists()


def test_a_program_that_cannot_be_run_fails_as_in_a_shell(harness):
    launch = harness.launch("--no-python", "./train.py").ends_with(126)
    assert "cannot run ./train.py: Permission denied" in launch.stderr


def test_the_run_directory_is_complete_and_never_overwritten(harness):
    first = harness.launch("train.py").ends_with(0)
    assert (first.record["format"], first.record["state"]) == (1, "COMPLETED")
    assert first.record["jobs"][0].items() >= {"name": "trainer/0", "state": "COMPLETED"}.items()
    lines = (first.directory / "events.jsonl").read_text().splitlines()
    assert {"started", "exited", "end"} <= {json.loads(line)["event"] for line in lines}
    second = harness.launch("--run-dir", str(first.directory), "train.py", "again").ends_with(2)
    assert "already holds a run" in second.stderr
    assert first.log("trainer/0") == b"[]\n"


def test_a_file_of_the_users_is_not_taken_for_ours(harness):
    (harness.folder / "events.jsonl").write_text("mine")
    harness.launch("--run-dir", ".", "train.py").ends_with(2)
    assert (harness.folder / "events.jsonl").read_text() == "mine"


def test_a_bar_that_never_ends_its_line_is_shown_now_and_then(harness):
    script = """
        while not marked("seen"):
            print("\\rtraining", end="")
            time.sleep(0.1)
    """
    launch = harness.run({"w": {"command": harness.python(script)}})
    eventually(lambda: launch.stdout == "[w/0] training\n")
    harness.mark("seen")
    launch.ends_with(0)


def test_progress_bars_reach_the_console_as_one_line_and_the_log_whole(harness):
    launch = harness.launch("--no-python", "printf", r"1%%\r50%%\r100%%\ndos\r\n").ends_with(0)
    assert launch.stdout == "[trainer/0] 100%\n[trainer/0] dos\n"
    assert launch.log("trainer/0") == b"1%\r50%\r100%\ndos\r\n"


def test_a_suspended_launcher_keeps_its_local_run(harness):
    script = "mark('up'); await_mark('suspended'); time.sleep(2); mark('outlasted the time-out')"
    launch = harness.run({"w": {"command": harness.python(script)}}, cluster={"node_timeout": 1})
    harness.await_mark("up")
    launch.send(signal.SIGSTOP)
    harness.mark("suspended")
    harness.await_mark("outlasted the time-out")
    launch.send(signal.SIGCONT)
    launch.ends_with(0)


def test_from_python(tmp_path):
    spec = gangrun.RunSpec(roles={"w": gangrun.RoleSpec(command=["sleep", "600"])})
    with gangrun.launch(spec, console=False) as run:
        eventually(lambda: any(job.ready for job in run.status().jobs))
        with pytest.raises(TimeoutError):
            run.wait(0.01)
    assert run.directory.parent == tmp_path / "home"
    assert run.status().state is gangrun.RunState.CANCELLED
    assert run.status().jobs[0].state is gangrun.JobState.CANCELLED


def test_every_public_name_loads_and_none_brings_a_heavy_library():
    script = """
import sys, gangrun
[getattr(gangrun, name) for name in gangrun.__all__]
gangrun.registry.installed()
print(*{"torch", "paramiko", "requests", "rich", "yaml"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"\n"


def test_rerun_takes_stars_that_were_typed_for_no_secret(harness):
    launch = harness.launch("--no-python", "echo", "*** start ***").ends_with(0)
    assert "] *** start ***" in harness.command("rerun", launch.directory)


def test_a_backends_key_after_a_script_is_pointed_out(harness):
    words = ["--dry-run", "--backend", "slurm", "t.py", "slurm.time=10", "slurm.log", "lr=1"]
    said = harness.launch(*words).ends_with(0).stderr
    assert "slurm.time goes to t.py; if it is meant for gangrun, put --set slurm.time=" in said
    assert said.count("goes to") == 1
