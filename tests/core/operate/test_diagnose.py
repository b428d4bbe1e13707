"""The commands that only look: doctor, plugins, schema, timeline and the views."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from gangrun.operate import views
from gangrun.testing.harness import Harness
from support import ROOT
from support.history import HOSTILE, page_data, write_history
from support.testbed import Testbed


def test_the_doctor_names_each_problem_once_with_its_remedy(tmp_path):
    with Testbed(2) as bed, bed.etcd(tmp_path) as etcd:
        bed.sh("node2", "mount -t tmpfs -o size=64m none /dev/shm; ip route add prohibit 10.77.0.2")
        harness = Harness(bed.site(), tmp_path)
        setup = "ulimit -n 1024; [ $HOSTNAME = node2 ] || export http_proxy=http://127.0.0.1:9"
        words = [*bed.ssh_site("--hosts", "node[1-2]").options, "--set", f"ssh.setup={setup}"]
        words += [
            "--cpu",
            "--allocation",
            "sglang:d1+d1",
            "--model",
            "m",
            "--name-resolve",
            etcd.url,
        ]
        said = harness.command("doctor", *words, "-m", "train", code=1)
    for expected in (
        "ok      node2: trainer has torch 2.",
        "has no sglang; install it, or set roles.rollout.python",
        "PROBLEM node2: /dev/shm has 63 MB free",
        "PROBLEM node2: cannot reach node1 at 10.77.0.2:",
        "PROBLEM node1: the open-file limit is 1024",
        "PROBLEM node1: http_proxy is set",
    ):
        assert said.count(expected) == 1, said
    assert "etcd" not in said


def test_the_doctor_and_a_dry_run_find_what_would_be_refused(harness):
    words = "--set", "notify=nowhere", "--no-python", "true"
    assert "notify: entry 1 is no URL" in harness.command("doctor", *words, code=1)
    assert "notify: entry 1 is no URL" in harness.command("--dry-run", *words, code=2)
    assert "takes real nodes" in harness.command("doctor", "--dry-run", *words, code=2)
    assert "pass --cpu" in harness.command("doctor", "--allocation", "d1", "-m", "x", code=1)


def test_plugins_are_listed_with_their_package_and_broken_ones_with_the_reason(harness):
    info = harness.folder / "extra-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1")
    (info / "entry_points.txt").write_text("[gangrun]\nbroken = no_such_module")
    said = " ".join(harness.command("plugins").split())
    for expected in ("backend slurm gangrun 0.", "engine sglang gangrun", "resolver etcd gangrun"):
        assert expected in said
    assert "broken did not load: ModuleNotFoundError" in said


def test_the_schema_takes_our_run_files_and_refuses_slips(harness):
    schema = json.loads(harness.command("schema"))
    manual = (ROOT / "docs/run-file.md").read_text() + (ROOT / "docs/recovery.md").read_text()
    samples = [block.partition("```")[0] for block in manual.split("```yaml")[1:]]
    samples += [path.read_text() for path in ROOT.glob("examples/rl/*.yaml")]
    assert len(samples) >= 4
    for sample in samples:
        jsonschema.validate(yaml.safe_load(sample), schema)
    for slip in ("bakend: ssh", "slurm: {partion: x}", "roles: {a: {restart: {scope: all}}}"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(slip), schema)


def test_the_page_and_the_trace_show_one_history(harness):
    run = write_history(harness.folder / "run", servers=4, ranks=4, restarts=4)
    data = page_data(Path(harness.command("timeline", run).strip()))
    assert [name for name, _ in data["groups"]] == ["run", "rollout", "actor", "nodes"]
    assert data["costs"][0]["lines"][-1] == f"ValueError: {HOSTILE}"
    [(joined, _, _), (_, left, last)] = dict(data["groups"][-1][1])["spot"]
    assert (0 < joined < left <= data["length"], last) == (True, "draining")
    trace = json.loads(Path(harness.command("timeline", run, "--format=trace").strip()).read_text())
    named = {kind: [e["name"] for e in trace["traceEvents"] if e["ph"] == kind] for kind in "XiC"}
    assert [named["X"].count(job) for job in ("actor/0", "restarting")] == [3, 6]
    assert (len(named["i"]), set(named["C"])) == (4, {"devices busy", "running requests"})


def test_a_thousand_jobs_fit_a_screen_with_those_in_trouble_first():
    job = {"role": "t", "state": "RUNNING", "ready": True, "node": "n", "devices": ["0"], "pid": 1}
    jobs = [
        {**job, "name": f"t/{n}", "attempt": 0, "address": "a", "exit_code": None}
        for n in range(1000)
    ]
    jobs[777] |= {"state": "FAILED", "ready": False, "exit_code": 137}
    run = {"id": "x", "state": "RUNNING", "exit_code": None, "backend": "ssh", "directory": "/"}
    lines = views.status(
        {
            **run,
            "jobs": jobs,
            "report": "",
            "unreachable": {},
            "nodes": {},
            "goodput": {},
            "device_hours": {},
        },
        height=24,
    )
    assert len(lines) <= 24
    assert "999 ready, 1 failed" in lines[3]
    assert lines[6].startswith("t/777  failed (137)")


def test_the_console_shows_the_chosen_jobs(harness):
    roles = {name: {"size": 2, "command": "echo hello"} for name in "abc"}
    shown = harness.run(roles, "--show", "a,b/1").ends_with(0).stdout.split()[::2]
    assert sorted(shown) == ["[a/0]", "[a/1]", "[b/1]"]


@pytest.mark.parametrize(("option", "job"), [("show", "a/2"), ("show", "s/x"), ("attach", "s/1")])
def test_a_job_that_cannot_be_shown_or_attached_is_refused(harness, option, job):
    roles = {"a": {"size": 2, "command": "true"}, "s": {"service": True, "command": "sleep 600"}}
    said = harness.run(roles, f"--{option}", job).ends_with(2).stderr
    assert f"{option}: there is no job {job}" in said
    harness.run(roles, "--show", "s/1").ends_with(0)  # `scale` may add it.


def test_help_teaches_by_example_without_colour(harness):
    for words in (["--help"], ["scale", "--help"]):
        said = harness.command(*words)
        assert "examples:\n  launch " in said
        assert "\x1b" not in said


def test_the_doctor_finds_a_missing_model_or_module_and_knows_paddles_gpu_build(harness):
    (info := harness.folder / "paddlepaddle_gpu-3.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: paddlepaddle-gpu\nVersion: 3.0")
    (harness.folder / "mine").mkdir()
    (harness.folder / "mine/train.py").touch()
    roles = {"s": {"engine": "sglang", "model": "./no/model", "command": "true"}}
    for name, module in (("a", "mine.train"), ("b", "mine.trian"), ("c", "json.tool")):
        roles[name] = {"engine": "paddle", "command": ["python", "-u", "-m", module]}
    env = {"PYTHONPATH": "{env.PWD}/mine:{env.PYTHONPATH}"}
    roles["d"] = {"engine": "paddle", "command": ["python", "-m", "train"], "env": env}
    harness.site.env["PWD"] = str(harness.folder)
    (harness.folder / "run.json").write_text(json.dumps({"roles": roles}))
    said = harness.command("doctor", "--cpu", "run.json", code=1)
    assert "there is no model at ./no/model; copy it there, or set roles.s.model" in said
    assert "a has paddlepaddle 3.0" in said
    assert (said.count("has no module"), "has no module mine.trian" in said) == (1, True)
