"""The tutorial's files are saved and its commands are run, as a reader would do."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


def follow(heading, folder, prefix=(), env=None):
    """Save all files up to the end of this section, run its commands, and compare their output."""
    start = PAGE.index(f"# {heading}\n")
    end = f"{PAGE}\n##".index("\n##", start)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | (env or {})
    compared, said = 0, ""
    for block in BLOCK.finditer(PAGE, 0, end):
        language, text = block.groups()
        if language in ("python", "yaml"):
            (folder / text.split()[1]).write_text(text)
        elif block.start() > start and language == "sh":
            how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            done = subprocess.run([*prefix, "bash", "-ec", text], cwd=folder, env=env, **how)
            said = done.stdout
            assert done.returncode == 0, said
        elif block.start() > start:
            assert [line for line in text.splitlines() if line not in said] == [], said
            compared += 1
    assert compared


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "tutorial").mkdir()
    return folder


def latest_run(folder):
    return json.loads(max(folder.parent.glob("home/tutorial-*/run.json")).read_text())


@pytest.mark.slow
@pytest.mark.parametrize("heading", ["1. A torchrun script", "2. Servers and a trainer"])
def test_on_one_machine(folder, heading):
    follow(heading, folder)


@pytest.mark.slow
def test_over_ssh(folder, testbed, tmp_path):
    site = {"cluster_name": "c", "fileroot": str(tmp_path / "runs")}
    site["ssh"] = {"config": f"{testbed.folder}/ssh_config"}
    (tmp_path / "site.json").write_text(json.dumps(site))
    env = testbed.env | {"CLUSTER_SPEC_PATH": str(tmp_path / "site.json")}
    follow("Over SSH", folder, testbed.prefix(), env)
    assert [job["node"] for job in latest_run(folder)["jobs"]] == ["node1", "node2"] * 2


@pytest.mark.slow
def test_on_slurm(folder, slurm):
    for heading in ("On Slurm", "In the background"):
        follow(heading, folder, slurm.prefix(), slurm.env)
    assert len({job["node"] for job in latest_run(folder)["jobs"]}) == 2


@pytest.mark.slow
def test_surviving_a_failure(folder):
    follow("4. Surviving a failure", folder)
    assert [job["attempt"] for job in latest_run(folder)["jobs"][1:]] == [0, 0, 0]
