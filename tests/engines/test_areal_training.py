"""AReaL as it is on PyPI, with real SGLang, on test hosts that have no route out."""

import contextlib
import importlib.metadata
import os
import shutil
import signal
import subprocess
from pathlib import Path

import attrs
import pytest

from gangrun.testing.harness import Harness, eventually
from support import ROOT, python
from support.example import events_of, latest_start

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1200)]

SCRIPTS = Path(__file__).with_name("areal")
OFFLINE = {"WANDB_MODE": "disabled", "SWANLAB_MODE": "disabled", "HF_HUB_OFFLINE": "1"}
# AReaL starts its own copy of SGLang's server, which needs a GPU. This starts the stock one.
PYTHON3 = """#!/bin/bash
[[ $2 == *sglang.launch_server ]] || exec {python} "$@"
while (($#)); do
    [[ $1 == --host ]] && export SGLANG_HOST_IP=$2
    [[ $1 =~ ^--(host|port|model-path|dtype|context-length)$ ]] && kept+=("$1" "$2")
    shift
done
PYTHONPATH={stand_in} exec {sglang} -m sglang.launch_server "${{kept[@]}}" --skip-tokenizer-init \\
    --device cpu --attention-backend torch_native --max-total-tokens 2048 --sleep-on-idle
"""


@pytest.fixture(scope="module")
def areal(python_with, tiny_llama, testbed, tmp_path_factory):
    """A folder with data, and an environment that has AReaL and this gangrun."""
    folder, base = tmp_path_factory.mktemp("areal"), Path(python_with("areal"))
    subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    sources = [ROOT / name for name in ("core", "backends", "plugins")]
    paths = [*sources, *base.parents[1].glob("lib/*/site-packages")]
    (packages / "more.pth").write_text("".join(f"{path}\n" for path in paths))
    for speed_up in paths[-1].glob("gc.pth"):
        shutil.copy(speed_up, packages)
    ours = importlib.metadata.distribution("gangrun").read_text("entry_points.txt")
    for name, version in (("gangrun", "0"), ("sglang", "0.5.23")):  # AReaL asks for its version.
        (info := packages / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}")
        (info / "entry_points.txt").write_text(ours * (name == "gangrun"))
    real, shim = (folder / "bin/python").resolve(), folder / "bin/python3"
    for link in folder.glob("bin/python*"):
        link.unlink()
    (folder / "bin/python").symlink_to(real)
    stock = {"sglang": tiny_llama["python"], "stand_in": tiny_llama["env"]["PYTHONPATH"]}
    shim.write_text(PYTHON3.format(python=folder / "bin/python", **stock))
    shim.chmod(0o755)
    how = {"executable": folder / "bin/python", "prefix": testbed.prefix(), "env": OFFLINE}
    python(folder, SCRIPTS / "make_data.py", **how)
    return folder


@pytest.fixture
def start(areal, tmp_path):
    """Runs a script on a site, through the `launch` of that environment."""
    shutil.copytree(SCRIPTS, tmp_path, dirs_exist_ok=True)
    env = {"DATA": str(areal), "OUT": str(tmp_path / "out"), "HF_HOME": str(areal / "hf")}
    env |= {**OFFLINE, "TORCH_COMPILE_DISABLE": "1", "OMP_NUM_THREADS": "1"}

    def start(site, *words):
        prefix = [*site.prefix, "sh", "-c", f'shift; exec {areal}/bin/python "$@"', "sh"]
        site = attrs.evolve(site, prefix=prefix, env=site.env | env)
        harness = stack.enter_context(contextlib.closing(Harness(site, tmp_path)))
        return harness, harness.launch(*(f"-e{k}={v}" for k, v in env.items()), *words)

    start.env = env
    with contextlib.ExitStack() as stack:
        yield start


def saved_weights(harness):
    files = harness.folder.glob("out/checkpoints/*/sums/first/default/epoch*/*.safetensors")
    return {file.parent.name.rpartition("step")[2]: file.read_bytes() for file in files}


def await_step(harness, launch, step):
    eventually(lambda: step in saved_weights(harness) or launch.process.poll() is not None, 900)
    assert launch.process.poll() is None, launch.stderr


def freeze_between_checkpoints(harness, launch, pid):
    """A step saves its weights, then overwrites the only checkpoint, and then logs its number."""
    os.kill(pid, signal.SIGSTOP)
    is_between = len(saved_weights(harness)) == launch.log("trainer/0").count(b"Train step ")
    if not is_between:
        os.kill(pid, signal.SIGCONT)
    return is_between


def assert_trained(harness, launch, steps):
    launch.ends_with(0, 1100)
    assert len(set(saved_weights(harness).values())) == steps
    eventually(lambda: not harness.survivors())


def test_spmd_grpo_resumes_beside_the_server_that_it_had_paused(start, testbed, tiny_llama):
    settings = {"llm_server.python": tiny_llama["python"], "trainer.restart.scope": "role"}
    settings["llm_server.env.PYTHONPATH"] = tiny_llama["env"]["PYTHONPATH"]
    options = ["--cpu", *(f"--set=roles.{key}={value}" for key, value in settings.items())]
    line = ["grpo.py", "--config", "grpo.yaml", "recover.mode=auto", "total_train_steps=6"]
    harness, launch = start(testbed.site(), *options, *line)
    await_step(harness, launch, "1")
    trainer, server = latest_start(launch, "trainer/0"), latest_start(launch, "llm_server/0")
    eventually(lambda: freeze_between_checkpoints(harness, launch, trainer["pid"]))
    url = f"http://{launch.record['jobs'][0]['address']}/pause_generation"
    pause = f"import requests; requests.post('{url}', json={{}}).raise_for_status()"
    python(harness.folder, "-c", pause, prefix=testbed.prefix())
    os.kill(trainer["pid"], signal.SIGKILL)
    assert_trained(harness, launch, 6)
    assert latest_start(launch, "llm_server/0") == server
    assert [event["roles"] for event in events_of(launch, "restart")] == [["trainer"]]
    assert launch.log("trainer/0").count(b"Train step 1/") == 1


def test_sft_with_a_detached_controller_on_slurm(start, slurm):
    options = ["--detach", "--gpus-per-node", "1", "--set", "areal.mode=controller"]
    harness, launch = start(
        slurm.site("--backend", "slurm"), *options, "sft.py", "--config=sft.yaml"
    )
    launch.ends_with(0)
    assert "the run completed" in harness.command("wait", launch.directory)
    assert_trained(harness, launch, 3)
    nodes = {event["job"]: event["node"] for event in events_of(launch, "started")}
    assert nodes.keys() == {"controller/0", "data-data/0", "actor/0", "actor/1"}
    assert nodes["actor/0"] != nodes["actor/1"]
    assert [e["job"] for e in events_of(launch, "exited")][1:3] == ["actor/1", "actor/0"]
    assert "[controller/0] " in harness.command("logs", launch.directory)


def test_grpo_with_a_controller_and_a_colocated_role_over_ssh(start, testbed):
    options = ["--gpus-per-node", "1", "--set", "areal.mode=controller"]
    line = ["grpo.py", "--config", "grpo.yaml", "actor.kl_ctl=0.01"]
    harness, launch = start(testbed.ssh_site("--hosts", "node[1-2]"), *options, *line)
    assert_trained(harness, launch, 3)
    nodes = {event["job"]: event["node"] for event in events_of(launch, "started")}
    assert nodes["ref/0"] == nodes["actor/0"] != nodes["rollout/0"] == nodes["eval-rollout/0"]
    assert list(harness.folder.glob("out/logs/*/sums/first/ref.log"))


@pytest.mark.parametrize("victim", ["actor/1", "controller/0"])
def test_a_death_is_named_and_leaves_nothing(start, testbed, victim):
    line = ["sft.py", "--config=sft.yaml", "total_train_steps=999", "+total_train_epochs=99"]
    line.append("+train_dataset.scheduling_spec=null")
    harness, launch = start(testbed.site(), "--cpu", "--set", "areal.mode=controller", *line)
    await_step(harness, launch, "0")
    os.kill(latest_start(launch, victim)["pid"], signal.SIGKILL)
    assert launch.ends_with(137).record["cause"]["job"] == victim
    named = b"WorkerFailedError: Worker 'actor/1' failed with exit code 137"
    assert (named in launch.log("controller/0")) == (victim == "actor/1")
    eventually(lambda: not harness.survivors())


def test_a_script_with_a_scheduler_of_its_own(start, areal, testbed, tmp_path):
    how = {"executable": areal / "bin/python", "prefix": testbed.prefix(), "env": start.env}
    said = python(tmp_path, "own_scheduler.py", "--config=sft.yaml", **how)
    for line in ("failed: w/1 137", "w/0 lives on", "free: 4"):
        assert f"{line}\n" in said
