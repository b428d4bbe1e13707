"""Real DeepSpeed, from its own command line."""

import contextlib
import signal

import pytest

from gangrun.testing.harness import Harness, eventually
from support.example import latest_start

pytestmark = pytest.mark.engines

ZERO = """
import argparse, os, time
import deepspeed, torch

parser = deepspeed.add_config_arguments(argparse.ArgumentParser())
parser.add_argument("--local_rank", type=int, required=True)
args = parser.parse_args()
deepspeed.comm.torch.build_shm_op = lambda: None  # It would need a compiler.
deepspeed.init_distributed("gloo")
torch.manual_seed(0)
model = torch.nn.Linear(8, 8)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
engine, *_ = deepspeed.initialize(args=args, model=model, optimizer=optimizer)
engine.load_checkpoint("saved")
print("from", engine.global_steps, "of", engine.world_size, "stage", engine.zero_optimization_stage())
while engine.global_steps < 6:
    engine.backward(loss := engine(torch.ones(1, 8)).square().mean())
    engine.step()
    engine.save_checkpoint("saved")
    print("step", engine.global_steps, loss.item())
    while engine.global_steps == 3 and not os.path.exists("go"):
        time.sleep(0.05)
"""  # noqa: E501


def test_zero_runs_on_two_hosts_and_resumes(python_with, testbed, tmp_path):
    (tmp_path / "train.py").write_text(ZERO)
    (tmp_path / "hostfile").write_text("node1 slots=1\nbroken slots=1\nnode2 slots=1\n")
    config = '{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 2}}'
    (tmp_path / "ds.json").write_text(config)
    (tmp_path / ".deepspeed_env").write_text("DS_ACCELERATOR=cpu\nOMP_NUM_THREADS=1\n")
    here = f"ssh.config={testbed.folder}/ssh_config", f"ssh.python={python_with('deepspeed')}"
    site = testbed.site(*(f"--set={key}" for key in here))
    line = "--hostfile hostfile -e broken train.py --deepspeed --deepspeed_config ds.json"
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        first = harness.launch(*line.split())
        eventually(lambda: first.stdout.count("step 3") == 2 or first.process.poll() is not None)
        testbed.kill("node2", latest_start(first, "trainer/1")["pid"], signal.SIGKILL)
        assert first.ends_with(137).stdout.count("from 0 of 2 stage 2") == 2
        (tmp_path / "go").touch()
        said = harness.resume(first).ends_with(0).stdout
    assert said.count("from 3 of 2") == said.count("step 6") == 2
    losses = [float(line.split()[-1]) for line in said.splitlines() if "0] step" in line]
    assert losses == sorted(set(losses), reverse=True)
