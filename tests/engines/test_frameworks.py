"""Stock TRL, Lightning and JAX, with scripts as their own manuals write them."""

import os
import re
import signal
from pathlib import Path

import psutil
import pytest

from gangrun.testing.harness import eventually
from support import python
from support.example import (
    MARK_IMPORT,
    await_imported_ahead,
    await_warm,
    events_of,
    latest_start,
    why,
)
from support.outages import status
from support.slurm import job_id

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
TRL = """
import os, time
from datasets import Dataset
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

def reward(completions, **_):
    while os.path.exists("out/checkpoint-2") and not os.path.exists("go"):
        time.sleep(0.1)
    return [float(text.startswith("2")) for text in completions]

config = GRPOConfig(
    "out", use_cpu=True, bf16=False, max_steps=4, save_steps=1, logging_steps=1, report_to=[],
    per_device_train_batch_size=4, num_generations=4, max_completion_length=2, disable_tqdm=True,
)
data = Dataset.from_dict({"prompt": ["1+1="] * 64})
trainer = GRPOTrainer("model", reward, args=config, train_dataset=data)
os.makedirs("out", exist_ok=True)  # Only rank 0 has, and another may be ahead of it.
checkpoint = get_last_checkpoint("out")
print("from", checkpoint)
print("until", trainer.train(resume_from_checkpoint=checkpoint).global_step)
"""
LIGHTNING = """
import os, time
import lightning, torch
from lightning.pytorch.callbacks import ModelCheckpoint

class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def on_train_start(self):
        print("from step", self.global_step)

    def training_step(self, batch, index):
        time.sleep(0.1)
        self.trainer.should_stop = os.environ["GANGRUN_ATTEMPT"] != "0"
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

saver = ModelCheckpoint("out", save_last=True, every_n_train_steps=5)
trainer = lightning.Trainer(
    accelerator="cpu", strategy="ddp", devices=1, num_nodes=2, max_epochs=-1, callbacks=[saver],
    logger=False, enable_progress_bar=False,
)
trainer.fit(Line(), torch.utils.data.DataLoader(torch.ones(100, 1)), ckpt_path="last")
"""
# gloo's threads may abort the exit, and they run for as long as the trainer holds their group.
END_GLOO = """
import gc, torch
del trainer
gc.collect()
torch.distributed.destroy_process_group()
"""
JAX = """
import jax, jax.numpy as jnp
from jax.experimental import multihost_utils

jax.distributed.initialize()
print("sum", multihost_utils.process_allgather(jnp.array(jax.process_index() + 1)).sum())
"""


def test_trl_resumes_from_its_checkpoint_after_a_killed_rank(on, frameworks, testbed):
    harness = on("ssh")
    how = {"executable": frameworks, "prefix": testbed.prefix(), "env": OFFLINE}
    python(harness.folder, Path(__file__).with_name("areal") / "make_data.py", **how)
    (harness.folder / "grpo.py").write_text(TRL + END_GLOO)
    options = ["--cpu", "--max-restarts", "1"]
    options += ["--num_machines", "2", "--num_processes", "2"]
    options += ["--set", f"roles.trainer.python={frameworks}"]
    launch = harness.launch(*options, *(f"-e{k}={v}" for k, v in OFFLINE.items()), "grpo.py")
    saved = harness.folder / "out/checkpoint-2"
    files = ("trainer_state.json", "rng_state_0.pth", "rng_state_1.pth")
    eventually(lambda: all((saved / n).exists() for n in files) or launch.process.poll(), 600)
    eventually(lambda: (saved / "trainer_state.json").read_text().endswith("}\n"))
    await_warm(launch, 600)
    assert not [stall for stall in why(harness, launch)["stalls"] if stall["culprits"]]
    testbed.kill("node2", latest_start(launch, "trainer/1")["pid"], signal.SIGKILL)
    eventually(lambda: events_of(launch, "recovered"))
    (harness.folder / "go").touch()
    log = launch.ends_with(0, 300).log("trainer/0").decode()
    assert re.findall(r"^(?:from|until) (.*)", log, re.M) == ["None", "out/checkpoint-2", "4"]
    assert [event["job"] for event in events_of(launch, "restart")] == ["trainer/1"]


TRL_LOSSES = """
import os
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

config = GRPOConfig(
    "out", use_cpu=True, bf16=False, max_steps=3, save_strategy="no", logging_steps=1, report_to=[],
    per_device_train_batch_size=4, num_generations=4, max_completion_length=4, disable_tqdm=True,
)
def reward(completion_ids, **_):
    return [float(sum(ids) % 3) for ids in completion_ids]

data = Dataset.from_dict({"prompt": ["1+1="] * 64})
trainer = GRPOTrainer("model", reward, args=config, train_dataset=data)
trainer.train()
losses = [entry[key] for entry in trainer.state.log_history[:3] for key in ("loss", "grad_norm")]
"""
LIGHTNING_LOSSES = """
import lightning, torch

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())

    def training_step(self, batch, index):
        losses.append((loss := self.layers(batch).square().mean()).item())
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

lightning.seed_everything(1)
losses, data = [], torch.utils.data.DataLoader(torch.randn(64, 4), 8, shuffle=True)
quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
lightning.Trainer(accelerator="cpu", max_steps=6, **quiet).fit(Net(), data)
"""
REPORT_LOSSES = """
import os, time, last
print("losses", [float(loss).hex() for loss in losses], "of process", os.getpid(), flush=True)
while os.environ["GANGRUN_ATTEMPT"] == "0":
    time.sleep(1)
"""


@pytest.mark.parametrize("script", [TRL_LOSSES, LIGHTNING_LOSSES], ids=["trl", "lightning"])
def test_a_warm_start_gives_the_losses_of_a_cold_one_bit_for_bit(on, frameworks, testbed, script):
    harness = on("local")
    how = {"executable": frameworks, "prefix": testbed.prefix(), "env": OFFLINE}
    python(harness.folder, Path(__file__).with_name("areal") / "make_data.py", **how)
    (harness.folder / "t.py").write_text(script + REPORT_LOSSES)
    (packages := harness.folder / "site-packages").mkdir()
    (packages / "last.py").write_text(MARK_IMPORT)
    env = OFFLINE | {"PYTHONPATH": str(packages)}
    role = {"python": frameworks, "command": "python t.py", "env": env, "restart": {"max": 1}}
    launch = harness.run({"t": role}, "--cpu")
    await_imported_ahead(harness.folder, "last", 600)
    eventually(lambda: b"losses" in launch.log("t/0"), 600)
    eventually(lambda: status(harness, launch)["jobs"][0]["warm"], 600)  # The record may lag.
    earlier = set(psutil.pids())
    os.kill(latest_start(launch, "t/0")["pid"], signal.SIGKILL)
    log = launch.ends_with(0, 300).log("t/0").decode()
    (cold, _), (warm, pid) = re.findall(r"^losses (.*) of process (\d+)", log, re.M)
    assert (warm, int(pid) in earlier, "afresh" in log) == (cold, True, False)
    assert len(set(cold.split())) > 2


def test_lightning_goes_on_from_its_checkpoint_after_the_time_limit(on, frameworks, slurm):
    harness = on("slurm")
    (harness.folder / "fit.py").write_text(LIGHTNING + END_GLOO)
    roles = {"t": {"engine": "torch", "python": frameworks, "command": "python fit.py", "grace": 5}}
    section = {"time": "10", "signal": "USR1@15", "requeue": True}
    launch = harness.run(roles, "--detach", "--cpu", "--nnodes", "2", slurm=section).ends_with(0)
    eventually((harness.folder / "out/last.ckpt").exists, 300)
    # The limit is read once a minute, and the warning needs 15 s more.
    slurm.sh("login", f"scontrol update job={job_id(slurm)} EndTime=now+90")
    assert "the run completed" in harness.command("wait", launch.directory)
    first, second = map(int, re.findall(r"from step (\d+)", launch.log("t/0").decode()))
    assert (first, second % 5) == (0, 0)
    assert second >= 5


@pytest.mark.parametrize("backend", ["local", "ssh", "slurm"])
def test_jax_sums_across_its_processes(on, frameworks, backend):
    harness = on(backend)
    (harness.folder / "sum.py").write_text(JAX)
    role = {"engine": "jax", "python": frameworks, "command": "python sum.py", "size": 2}
    launch = harness.run({"j": role}, "--cpu", *["--nnodes", "2"] * (backend != "local"))
    assert launch.ends_with(0).stdout.count("] sum 3\n") == 2
    assert len({job["node"] for job in launch.record["jobs"]}) == (1 if backend == "local" else 2)
