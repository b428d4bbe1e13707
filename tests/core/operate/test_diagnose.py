"""The commands that only look: doctor, plugins, schema, timeline and the views."""

import json
from html.parser import HTMLParser

import jsonschema
import pytest
import yaml

from gangrun.operate import views
from gangrun.testing.harness import Harness
from support import ROOT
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


def test_the_timeline_has_every_span_and_job_text_stays_text(harness):
    hostile = '"><script>alert(1)</script>'
    script = f"print({hostile!r}); quit(3)"
    roles = {
        "s": {
            "service": True,
            "ready": {"tcp": True},
            "command": harness.python("serve(); forever()"),
        }
    }
    roles["t"] = {"restart": {"max": 1, "scope": "role"}, "command": harness.python(script)}
    harness.run(roles).ends_with(3)
    harness.command("timeline", "run0", "-o", "page.html")
    tags, text, page = [], [], HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = text.append
    page.feed((harness.folder / "page.html").read_text())
    spans = [(found["class"], found["title"]) for _, found in tags if "title" in found]
    assert {kind for kind, _ in spans} >= {"queued", "starting", "ready", "failed", "restarting"}
    assert [("exited with code 3" in title) for kind, title in spans if kind == "failed"] == [
        True
    ] * 2
    assert hostile in "".join(text)
    assert not [tag for tag, found in tags if tag == "script" or {"src", "href"} & found.keys()]


def test_a_thousand_jobs_fit_a_screen_with_those_in_trouble_first():
    job = {"role": "t", "state": "RUNNING", "ready": True, "node": "n", "devices": ["0"], "pid": 1}
    jobs = [
        {**job, "name": f"t/{n}", "attempt": 0, "address": "a", "exit_code": None}
        for n in range(1000)
    ]
    jobs[777] |= {"state": "FAILED", "ready": False, "exit_code": 137}
    run = {"id": "x", "state": "RUNNING", "exit_code": None, "backend": "ssh", "directory": "/"}
    lines = views.status(
        {**run, "jobs": jobs, "report": "", "unreachable": {}, "nodes": {}}, height=24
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
