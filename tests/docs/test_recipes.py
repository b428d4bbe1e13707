"""The manual's recipes work as they are written."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gangrun.testing.harness import eventually
from support import ROOT

PAGE = (ROOT / "docs/recipes.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def shell(harness, script, prefix=(), **env):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | env
    subprocess.run([*prefix, "bash", "-ec", script], cwd=harness.folder, env=env, check=True)


def test_the_debug_loop(harness):
    start, _, edit, restart, with_override = blocks("sh")[0].splitlines()
    roles = {"rollout": {"service": True, "command": "sleep 600"}}
    roles["actor"] = {"command": "python train.py"}
    (harness.folder / "run.yaml").write_text(json.dumps({"name": "grpo", "roles": roles}))
    (harness.folder / "train.py").write_text("typo")
    (harness.folder / "mended").write_text("import sys, time; print(sys.argv); time.sleep(600)")
    shell(harness, start)
    try:
        eventually(lambda: "NameError" in harness.command("status", "grpo"))
        shell(harness, f"{edit}\n{restart}", EDITOR="cp mended")
        shell(harness, with_override)
        eventually(lambda: "'--lr', '3e-6'" in harness.command("logs", "grpo", "actor/0"))
        jobs = json.loads(harness.command("status", "grpo", "--json"))["jobs"]
        assert [job["attempt"] for job in jobs] == [0, 2]
    finally:
        harness.command("stop", "grpo")


@pytest.mark.slow
def test_the_sweep(harness, testbed):
    site = {"cluster_name": "c", "fileroot": str(harness.folder), "n_gpus_per_node": 8}
    site["ssh"] = {"config": f"{testbed.folder}/ssh_config"}
    (harness.folder / "site.json").write_text(json.dumps(site))
    (harness.folder / "train.py").write_text("from job_helpers import *; await_mark('go')")
    try:
        shell(harness, blocks("sh")[1], testbed.prefix(), CLUSTER_SPEC_PATH="site.json")
        runs = json.loads(harness.command("ps", "--json"))
        assert sorted(run["state"] for run in runs) == ["PENDING", *["RUNNING"] * 4]
    finally:
        harness.mark("go")
    for run in runs:
        harness.command("wait", run["id"])


@pytest.mark.parametrize("number", range(len(blocks("yaml"))))
def test_the_keys_are_valid(harness, number):
    keys = yaml.safe_load(blocks("yaml")[number])
    keys["roles"]["actor"]["command"] = "true"
    (harness.folder / "run.yaml").write_text(json.dumps(keys))
    harness.launch("--dry-run", "run.yaml", env={"WEBHOOK": "http://127.0.0.1:9"}).ends_with(0)


@pytest.mark.slow
def test_all_ranks_save_at_one_step_on_a_warning_and_on_a_stop(harness):
    (harness.folder / "train.py").write_text(
        f"{blocks('python')[0]}\n"
        "dist.init_process_group('gloo')\n"
        "print('training')\n"
        "for step in range(10**9):\n"
        "    after_each_step(lambda: print('saved', step), 'cpu')\n"
    )
    launch = harness.launch("--nproc-per-node", "2", "train.py")
    eventually(lambda: launch.stdout.count("training") == 2)
    launch.send(signal.SIGUSR1)
    eventually(lambda: launch.stdout.count("saved") >= 2)
    before = launch.stdout.count("saved")
    launch.send(signal.SIGTERM)
    launch.ends_with(143)
    saves = [re.findall(rb"saved \d+", launch.log(f"trainer/{rank}")) for rank in range(2)]
    assert saves[0] == saves[1]
    assert 2 * len(saves[0]) > before
