"""Hosts that join and leave a run over SSH."""

import contextlib
import re

import pytest

from gangrun.testing.harness import Harness, eventually
from support.example import events_of, learns_while_nodes_come_and_go
from support.outages import await_events
from support.testbed import Testbed

DDP = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).double())
optimizer, done = torch.optim.SGD(model.parameters(), 0.01), 0
if os.path.exists("checkpoint.pt"):
    weights, done = torch.load("checkpoint.pt")
    model.load_state_dict(weights)
for step in range(done + 1, 41):
    while step > int(open("allowed").read() or 0):
        time.sleep(0.02)
    batch = torch.randn(6, 4, generator=torch.Generator().manual_seed(step)).double()
    optimizer.zero_grad()
    own = batch[dist.get_rank() :: dist.get_world_size()]
    (model(own) - own.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 0:
        torch.save((model.state_dict(), step), "draft.pt")
        os.rename("draft.pt", "checkpoint.pt")
        print(f"step {step} of {dist.get_world_size()}: {model.module.weight.sum():.9f}")
os._exit(0)
"""


def on(bed, folder, hosts, *options):
    return contextlib.closing(Harness(bed.ssh_site("--hosts", hosts, *options), folder))


@pytest.mark.slow
def test_the_example_learns_while_hosts_come_and_go(testbed, tmp_path):
    with on(testbed, tmp_path, "node[1-2]") as harness:
        learns_while_nodes_come_and_go(harness, "node3")


@pytest.mark.slow
def test_ddp_goes_through_2_3_2_and_1_nodes_and_ends_as_a_calm_run_does(tmp_path):
    def steps():
        logged = (launch.directory / "logs/trainer.0.log").exists() and launch.log("trainer/0")
        return re.findall(rb"step (\d+) of (\d): (\S+)", logged or b"")

    def train_until(step, size):
        (tmp_path / "allowed").write_text(str(step))
        eventually(lambda: (b"%d" % step, b"%d" % size) in [line[:2] for line in steps()])

    (tmp_path / "train.py").write_text(DDP)
    line = ["--nnodes=1:3", "--rdzv-backend=c10d", "--rdzv-endpoint=node1:29400", "--cpu"]
    line += ["--set=cluster.node_timeout=12", "--set=roles.trainer.grace=1", "train.py"]
    with Testbed(3) as bed, on(bed, tmp_path, "node[1-2]") as harness:
        launch = harness.launch(*line)
        train_until(10, 2)
        harness.command("join", launch.directory, "node3")
        await_events(launch, "resized")
        train_until(20, 3)
        harness.command("drain", launch.directory, "node1")
        train_until(30, 2)
        bed.do("crash", "node2")
        train_until(40, 1)
        assert len(events_of(launch.ends_with(0), "restart")) == 3
        last = steps()[-1]
        (tmp_path / "checkpoint.pt").unlink()
        launch = harness.launch(*line).ends_with(0)  # It starts without the host that is down.
        assert "going on without node2" in launch.stderr
        assert steps()[-1] == last


def test_a_bad_host_is_refused_and_a_good_one_gets_todays_code(testbed, tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "t.sh").write_text("echo first; echo 7 >checkpoint; exec sleep 600")
    keys = ["--set=ssh.sync=true", "--set=cluster.checks=[[sh, -c, 'test $(uname -n) != node3']]"]
    with on(testbed, tmp_path, "node1", *keys) as harness:
        launch = harness.launch("--no-python", "sh", "./t.sh", cwd=code)
        await_events(launch, "started")
        for words, why in (
            (["nowhere", "node2"], "the name nowhere is unknown"),
            (["node3"], "node3 cannot join the run: it failed its check"),
            (["node1"], "the run has node1 already"),
            (["+1"], "nodes are added by name"),
            (["2"], "as in +2"),
            (["a;b"], "is not a host"),
        ):
            assert why in harness.command("join", launch.directory, *words, code=2)
        assert "has room" in harness.command("drain", launch.directory, "node1", code=2)
        assert "gangrun" not in testbed.sh("node2", "cat /proc/[0-9]*/comm", check=False)
        (code / "t.sh").write_text("echo second $(uname -n) $(cat checkpoint)")
        harness.command("join", launch.directory, "node2")
        harness.command("drain", launch.directory, "node1", code=None)  # The run may end first.
        assert launch.ends_with(0).log("trainer/0") == b"first\nsecond node2 7\n"


def test_scale_gives_an_empty_host_up_and_takes_it_again(gpu_hosts):
    harness, _ = gpu_hosts
    role = {"service": True, "replicas": 2, "gpus": 2, "drain": 0, "command": "sleep 600"}
    launch = harness.run({"s": role}, "--nnodes=2")
    await_events(launch, "started", 2)
    assert "added by name" in harness.command("scale", launch.directory, "s", 3, code=2)
    harness.command("scale", launch.directory, "s", 1)
    assert await_events(launch, "node_left")[0]["node"] == "node2"
    harness.command("scale", launch.directory, "s", 2)
    assert await_events(launch, "started", 3)[-1]["node"] == "node2"
