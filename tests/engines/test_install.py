"""A wheel and a git URL, each in a new environment of the oldest and the newest Python."""

import json
import subprocess

import pytest

from support import ROOT, python

pytestmark = pytest.mark.engines

TRAINER = "from gangrun import discovery; print(len(discovery.wait_for('s')), 'server')"
RUN = {
    "slurm": {"args": {"exclusive": True}},
    "roles": {
        "s": {"service": True, "command": "sleep 600"},
        "t": {"engine": "torch", "preload": ["json"], "command": ["python", "-c", TRAINER]},
    },
}


@pytest.mark.parametrize(("version", "source"), [("3.10", "wheel"), ("3.13", "git")])
def test_it_installs_and_runs(python_with, tmp_path, version, source):
    base = python_with(f"python{version}")
    python(tmp_path, "-m", "venv", "--without-pip", "venv", executable=base)
    pip = ["-m", "pip", "--python", tmp_path / "venv/bin/python", "install", "--no-compile"]
    if source == "wheel":
        python(tmp_path, "-m", "pip", "wheel", "--no-deps", ROOT)
    python(tmp_path, *pip, next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"), executable=base)

    def launch(*words):
        command = [tmp_path / "venv/bin/launch", *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    (tmp_path / "run.json").write_text(json.dumps(RUN))
    assert launch("--show", "t/0", "run.json", "cluster.reconnect=10m") == "[t/0] 1 server\n"
    assert "COMPLETED" in launch("status", "run")
    assert "did not load" not in launch("plugins")
    assert "salloc" in launch("--dry-run", "--backend", "slurm", "run.json")
