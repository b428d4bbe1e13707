"""Editing and running again: `restart`, `hold`, `snapshot`, `rerun` and `wait`, on each backend."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import attrs
import pytest

from gangrun.testing.harness import Harness, Site, eventually
from support.example import events_of, latest_start

SERVER = {"service": True, "ready": {"tcp": True}, "command": Harness.python("serve(); forever()")}
TRAINER = """
import os, sys, time
attempt = os.environ["GANGRUN_ATTEMPT"]
print({version!r}, attempt, *sys.argv[1:], os.environ.get("X", "-"))
{then}
"""
IDLE = "time.sleep(600)"


class Project:
    """A folder of code beside the harness's own files, and one run at a time that uses it."""

    def __init__(self, harness):
        self.harness, self.folder = harness, harness.folder / "project"
        self.folder.mkdir()
        (self.folder / "job_helpers.py").write_text((harness.folder / "job_helpers.py").read_text())

    def write(self, version, then=IDLE):
        (self.folder / "train.py").write_text(TRAINER.format(version=version, then=then))

    def describe(self, trainer=None, **keys):
        trainer = {"command": "python train.py", **(trainer or {})}
        keys = {"roles": {"s": SERVER, "t": trainer}} | keys
        (self.folder / "run.json").write_text(json.dumps(keys))

    def start(self, trainer=None, *words, **keys):
        self.describe(trainer, **keys)
        self.run = self.harness.launch("--detach", "run.json", *words, cwd=self.folder).ends_with(0)
        return self.run

    def do(self, verb, *words, code=0):
        return self.harness.command(verb, self.run.directory, *words, code=code)

    def shows(self, line, job="t/0"):
        log = self.run.directory / "logs" / f"{job.replace('/', '.')}.log"
        eventually(lambda: log.exists() and line in log.read_text().splitlines())

    def git(self, *words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *who, *words], cwd=self.folder, text=True).strip()


@pytest.fixture
def project(harness):
    return Project(harness)


@pytest.fixture(params=["local", "ssh", "ssh with sync", "slurm"])
def anywhere(request, tmp_path):
    if request.param == "local":
        site = Site()
    elif request.param == "slurm":
        site = request.getfixturevalue("slurm").site("--backend", "slurm", "--nnodes", "2")
    else:
        sync = f"ssh.sync={'sync' in request.param}"
        site = request.getfixturevalue("testbed").ssh_site("--hosts", "node[1-2]", "--set", sync)
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        yield Project(harness)


def test_a_typo_is_held_and_mended_while_the_server_stays_warm(anywhere):
    anywhere.write("first")
    run = anywhere.start({"on_failure": "hold"})
    anywhere.shows("first 0 -")
    anywhere.write("second", "typo")
    assert "there is no ./trian.py" in anywhere.do(
        "restart", "t", "command=python trian.py", code=2
    )
    assert not events_of(run, "restart")
    assert anywhere.do("restart", "t", "args.lr=3", "env.X=x") == "restarting t\n"
    anywhere.shows("second 1 --lr 3 x")
    eventually(lambda: run.record["cause"])
    status = anywhere.do("status")
    assert "the run holds for up to 30 min" in status
    assert "NameError: name 'typo' is not defined" in status
    assert "RUNNING (held)" in anywhere.harness.command("ps")
    anywhere.write("third", "")
    anywhere.do("restart")
    assert "the run completed" in anywhere.do("wait")
    anywhere.shows("third 2 --lr 3 x")
    assert [event["job"] for event in events_of(run, "started")].count("s/0") == 1
    assert (run.record["cause"], run.record["failures"]) == (None, [])


def test_only_a_restart_on_request_changes_a_snapshot_and_rerun_uses_it(anywhere):
    anywhere.write("first", "os.path.exists(sys.argv[1]) or time.sleep(1) or sys.exit(1)")
    done = anywhere.harness.folder / "done"
    trainer = {"restart": {"max": 999, "scope": "role"}, "args": [str(done)]}
    run = anywhere.start(trainer, snapshot=True)
    anywhere.write("second", "os.path.exists(sys.argv[1]) or time.sleep(600)")
    seen = len(events_of(run, "restart"))
    anywhere.shows(f"first {seen + 1} {done} -")
    anywhere.do("restart", "t")
    eventually(lambda: b"second" in run.log("t/0"))
    anywhere.do("stop")
    anywhere.write("third")
    done.touch()
    again = anywhere.harness.folder / "again"
    anywhere.do("rerun", "--detach", "env.X=y", "--run-dir", again)
    anywhere.harness.command("wait", again)
    assert (again / "logs/t.0.log").read_text() == f"second 0 {done} y\n"


def test_an_edit_does_not_reach_a_queued_run_with_a_snapshot(slurm, tmp_path):
    with contextlib.closing(Harness(slurm.site("--backend", "slurm"), tmp_path)) as harness:
        (project := Project(harness)).write("first", "")
        project.start(None, "slurm.args={hold: true}", snapshot=True)
        project.write("second", "")
        slurm.sh("login", f"scontrol release {slurm.queue()[0].split()[0]}")
        project.do("wait")
        project.shows("first 0 -")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["tt"], "the run has no role or job 'tt'; did you mean 't'?"),
        (["t/1"], "no role or job 't/1'"),
        (["t", "gpus=2"], "gpus: a restart changes only a role's `command`, `args` and `env`"),
        (["t", "roles.s.env.X=1"], "that role is not restarted"),
        (["args.lr=1"], "name its role, as in roles.s.args"),
        (["t", "args.at={s.prot}"], "roles.t.args"),
        (["t", "env.GANGRUN_ROLE=x"], "gangrun sets this for each job"),
        (["t", "command="], "say what to run"),
        (["t", "lr"], "'lr' is not an override"),
    ],
)
def test_a_mistake_in_a_restart_stops_nothing(project, words, said):
    project.write("first")
    run = project.start()
    assert said in project.do("restart", *words, code=2)
    assert "STOPPING" not in [event["phase"] for event in events_of(run, "gang")]


def test_a_restart_spends_no_budget_and_may_be_of_one_job_or_of_all(project):
    project.write("first")
    run = project.start({"replicas": 2, "restart": {"max": 1, "scope": "gang"}})
    project.shows("first 0 -", "t/1")
    assert project.do("restart", "t/1") == "restarting t/1\n"
    project.shows("first 1 -", "t/1")
    assert "the changes hold for t/0 too" in project.do("restart", "t/1", "env.Y=1")
    project.shows("first 2 -", "t/1")
    assert project.do("restart", "env.X=all") == "restarting the run\n"
    project.shows("first 1 all")
    eventually(lambda: len(events_of(run, "started")) == 8)
    os.kill(latest_start(run, "t/0")["pid"], signal.SIGKILL)
    project.shows("first 2 all")


def test_a_restart_takes_up_edits_of_the_run_file(project):
    project.write("first")
    project.start({"args": {"a": 1, "b": 2, "c": 3}}, "roles.t.args.c=mine")
    project.shows("first 0 --a 1 --b 2 --c mine -")
    project.describe({"args": {"a": 9, "c": 3}, "grace": 1}, env={"X": "x"})
    said = project.do("restart", "t")
    project.shows("first 1 --c mine --a 9 x")
    assert "t takes env.X, args.a, no args.b from" in said
    assert "beyond `command`, `args` and `env` need a new run" in said
    project.do("restart", "t", "args.a=typed")
    assert "t takes " not in project.do("restart", "t")
    project.shows("first 3 --c mine --a typed x")
    project.describe({"arg": {"a": 9}})
    assert "roles.t.arg: unknown key; did you mean 'args'?" in project.do("restart", "t", code=2)
    (project.folder / "run.json").write_text("roles: [")
    assert "run.json: line " in project.do("restart", "t", code=2)


def test_a_restart_renews_the_imports_and_a_typo_in_them_is_held(project):
    library = project.folder / "library.py"
    library.write_text("VERSION = 'old'")
    project.write("t", f"import library; print(library.VERSION); {IDLE}")
    run = project.start({"replicas": 2, "on_failure": "hold"})
    project.shows("old", "t/0")
    project.shows("old", "t/1")
    other = latest_start(run, "t/1")["pid"]
    library.write_text("VERSION = typo")
    project.do("restart", "t/0")
    assert "NameError" in "".join(eventually(lambda: events_of(run, "held"))[0]["lines"])
    library.write_text("VERSION = 'mended'")
    project.do("restart")
    project.shows("mended")
    os.kill(other, 0)
    assert {event["job"] for event in events_of(run, "exited")} == {"t/0"}


@pytest.mark.parametrize("ending", ["stop", "time", "signal"])
def test_a_hold_ends_with_the_failure(project, ending):
    project.write("first", "sys.exit(7)")
    project.describe({"on_failure": "hold", "hold_timeout": 0.5 if ending == "time" else "1h"})
    run = project.run = project.harness.launch("run.json", cwd=project.folder)
    eventually(lambda: "`launch restart " in run.stderr)
    if ending == "stop":
        project.do("stop")
    elif ending == "signal":
        run.send(signal.SIGINT)
    report = run.ends_with(code := 130 if ending == "signal" else 7).stderr.rpartition("gangrun: ")
    assert "t/0 on localhost exited with code 7" in report[2]
    project.do("wait", code=code)
    assert "launch rerun" in project.do("restart", code=2)


def test_wait_returns_when_a_supervisor_is_lost(project):
    project.write("first")
    os.kill(project.start(cluster={"reconnect": 0}).record["supervisor"]["pid"], signal.SIGKILL)
    assert "is gone" in project.do("wait", code=1)


def test_the_record_says_what_ran(project):
    project.write("first", "")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        project.git(*words)
    for is_dirty in (False, True):
        words = ["-e", "HF_TOKEN=abcdefgh", "train.py"]
        record = project.harness.launch(*words, cwd=project.folder).ends_with(0).record
        assert record["git"] == {"commit": project.git("rev-parse", "HEAD"), "dirty": is_dirty}
        project.write("second", "")
    assert record["folder"] == str(project.folder)
    assert record["argv"][-3:] == ["-e", "HF_TOKEN=***", "train.py"]
    assert f"gangrun {record['version']}\n" == project.harness.command("--version")
    project.write("third")
    run = project.start({"engine": "torch"})
    roles = eventually(lambda: len(found := run.record.get("roles", {})) == 2 and found)
    assert roles["t"].pop("engine_version").startswith("2.13.0")
    python = {"python": sys.executable, "python_version": sys.version.split()[0]}
    assert roles["t"] == {"engine": "torch", **python}


def test_a_snapshot_links_what_git_ignores_and_refuses_too_much(project):
    (project.folder / ".gitignore").write_text("/data/\n")
    (project.folder / "data").mkdir()
    (project.folder / "data/set").write_text("rows")
    (project.harness.folder / "outside").write_text("linked")
    (project.folder / "link").symlink_to("../outside")
    project.write("first", "print(open('data/set').read(), open('link').read(), os.getcwd())")
    run = project.start(snapshot=True)
    project.shows(f"rows linked {run.directory}/code")
    assert (run.directory / "code/data").is_symlink()
    with (project.folder / "weights").open("w") as weights:
        weights.truncate(300_000_000)
    refused = project.harness.launch("run.json", cwd=project.folder).ends_with(2)
    assert "over 200 MB, with weights (300 MB)" in refused.stderr
    assert not refused.directory.exists()


def test_a_snapshot_keeps_no_secret_and_loses_nothing_to_a_restart(project):
    (project.folder / "score").write_text("none")
    project.write("first", f"print(open('score').read()); open('score', 'w').write('1'); {IDLE}")
    run = project.start(snapshot=True, env={"HF_TOKEN": "the token"})
    copy = run.directory / "code"
    eventually(lambda: (copy / "score").read_text() == "1")
    assert (copy / "run.json").is_symlink()
    (project.folder / "train.py").rename(project.folder / "moved.py")
    assert "there is no ./train.py" in project.do("restart", "t", code=2)
    assert ((copy / "train.py").exists(), (copy / "moved.py").exists()) == (True, False)
    project.do("restart", "t", "command=python moved.py")
    project.shows("1")
    project.do("stop")
    again = project.harness.folder / "again"
    project.do("rerun", "--detach", "--run-dir", again, "env.HF_TOKEN=another one")
    project.run = attrs.evolve(run, directory=again)
    try:
        project.shows("1")
        project.describe({"args": "new"}, snapshot=True, env={"HF_TOKEN": "the token"})
        assert "t takes args from" in project.do("restart", "t")
    finally:
        project.do("stop")


def test_a_host_that_cannot_see_the_snapshot_refuses(testbed, tmp_path):
    hide = f"ssh.setup=mount -t tmpfs none {tmp_path}/run0"
    harness = Harness(testbed.ssh_site("--hosts", "node1", "--set", hide), tmp_path)
    try:
        launch = harness.launch("--set", "snapshot=true", "--no-python", "true").ends_with(2)
    finally:
        testbed.sh("node1", f"umount {tmp_path}/run0", check=False)
    assert "it cannot see the snapshot" in launch.stderr


def test_rerun_asks_for_secrets_again(project):
    harness, show = project.harness, "print(os.environ['HF_TOKEN'])"
    project.write("first", show)
    project.start({"args": {"api_key": "the key"}}, "env.HF_TOKEN=the token")
    project.do("wait")
    assert "the token" not in (project.run.directory / "run.json").read_text()
    assert "add roles.t.args.api_key=... env.HF_TOKEN=..., or" in project.do("rerun", code=2)
    harness.site.env["HF_TOKEN"] = "inherited"
    said = project.do("rerun", "roles.t.args.api_key=typed")
    assert "[t/0] first 0 --api_key typed -\n[t/0] inherited\n" in said
    assert f"this runs today's code in {project.folder}" in said
    keyboard, terminal = os.openpty()
    words = [sys.executable, "-m", "gangrun", "rerun", project.run.directory]
    how = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = os.environ | {"HF_TOKEN": "x"}
    with subprocess.Popen(words, env=env, start_new_session=True, **how) as asking:
        assert asking.stderr.read(22) == b"roles.t.args.api_key: "
        os.write(keyboard, b"answered\n")
        assert b"--api_key answered" in asking.communicate()[0]
    os.close(keyboard)
    os.close(terminal)


def test_a_second_run_from_one_folder_leaves_a_live_runs_copy_alone(testbed, tmp_path):
    site = testbed.ssh_site("--hosts", "node1", "--set", "ssh.sync=true")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        (project := Project(harness)).write(
            "first", f"open('old', 'a').close(); print('up'); {IDLE}"
        )
        first = project.start({"restart": {"max": 1, "scope": "role"}})
        project.shows("up")
        project.write(
            "second", "print(*sorted(set(os.listdir()) - {'__pycache__'})); open('new', 'w')"
        )
        project.start()
        project.do("wait")
        project.shows("job_helpers.py old run.json train.py")
        testbed.kill("node1", latest_start(first, "t/0")["pid"], signal.SIGKILL)
        project.run = first
        project.shows("first 1 -")
        project.do("stop")
        project.start()
        project.shows("job_helpers.py new old run.json train.py")


def test_restart_resume_and_rerun_go_on_from_the_last_checkpoint(anywhere):
    count = "n = int(open('step').read()); open('step', 'w').write(str(n + 1)); print('at', n)"
    (anywhere.folder / "step").write_text("0")
    anywhere.write("v", f"{count}; {IDLE}")
    run = anywhere.start(snapshot=True)
    anywhere.shows("at 0")
    anywhere.do("restart", "t")
    anywhere.shows("at 1")
    anywhere.do("stop")
    anywhere.do("resume", "--detach")
    anywhere.shows("at 2")
    anywhere.do("stop")
    anywhere.do("rerun", "--detach", "--run-dir", again := anywhere.harness.folder / "again")
    anywhere.run = attrs.evolve(run, directory=again)
    try:
        anywhere.shows("at 3")
    finally:
        anywhere.do("stop")


def test_an_absolute_path_does_not_bypass_the_snapshot(project):
    (project.folder / "src").mkdir()
    (project.folder / "src/model.py").touch()
    (script := project.folder / "t.py").write_text("import model; print(__file__, model.__file__)")
    env = {"PYTHONPATH": str(project.folder / "src")}
    run = project.harness.launch("--set=snapshot=true", str(script), cwd=project.folder, env=env)
    files = run.ends_with(0).log("trainer/0").decode().split()
    assert [file.startswith(f"{run.directory}/code/") for file in files] == [True, True]
