"""verl's own GRPO, as `examples/verl` runs it on a CPU."""

import contextlib
import os
import re
import shutil

import psutil
import pytest

from gangrun.testing.harness import Harness, eventually
from support import ROOT, python
from support.testbed import Testbed

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

ON_A_CPU = [
    "cluster.n_gpus_per_node=1",
    "roles.ray.args={num_cpus: 6, object_store_memory: 100000000, include_dashboard: false}",
    "env.HF_HUB_OFFLINE=1",
    "env.VERL_USE_EXTERNAL_MODULES=stand_ins",
    "roles.driver.args=[+size=tiny, --config-dir=.]",
]


def start(harness, bed, verl, env, *settings):
    shutil.copytree(ROOT / "examples/verl", harness.folder, dirs_exist_ok=True)
    python(harness.folder, "task.py", executable=verl, prefix=bed.prefix())
    options = [f"-e{name}={value}" for name, value in env.items()]
    pythons = [f"roles.{role}.python={verl}" for role in ("ray", "driver")]
    return harness.launch(*options, "run.yaml", *pythons, *ON_A_CPU, *settings)


def shard(harness, step, rank):
    """Where that rank will save its weights."""
    folder = harness.folder / f"checkpoints/global_step_{step}/actor"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"model_world_size_2_rank_{rank}.pt"


def until(launch, condition):
    """A start takes a minute, or several on a busy machine."""
    eventually(lambda: condition() or launch.process.poll() is not None, 400)
    assert launch.process.poll() is None, launch.stderr


def worker(harness, rank):
    for process in psutil.process_iter(["cwd", "name"]):
        is_ours = process.info["cwd"] == str(harness.folder)
        is_worker = is_ours and process.info["name"].startswith("ray::WorkerDict")
        if is_worker and process.environ()["RANK"] == str(rank):
            return process
    return pytest.fail(f"no worker has rank {rank}")


def rewards(launch):
    """Each step that verl has logged, with its mean reward."""
    found = re.findall(rb"step:(\d+) - .*critic/score/mean:([\d.]+)", launch.log("driver/0"))
    return [(int(step), float(reward)) for step, reward in found]


def test_a_worker_hangs_is_killed_and_later_raises(on, testbed, python_with, quiet_ray):
    harness = on("ssh")
    os.mkfifo(pipe := shard(harness, 2, rank=1))  # Nobody reads it, so the rank hangs there.
    shard(harness, 3, rank=1).mkdir()
    launch = start(harness, testbed, python_with("verl"), quiet_ray, "restart.max=1")
    until(launch, shard(harness, 2, rank=0).exists)
    stuck = worker(harness, rank=1)
    job = f"ray/{stuck.environ()['GANGRUN_INDEX']}"
    assert worker(harness, rank=0).environ()["GANGRUN_HOST"] != stuck.environ()["GANGRUN_HOST"]

    def why():
        return harness.command("why", launch.directory)

    until(launch, lambda: f"{job} has not entered barrier" in why())
    assert re.search(r"within serialization.py.*, from fsdp_checkpoint_manager.py", why())
    stuck.suspend()
    until(launch, lambda: f"{job} is stopped by a signal" in why())
    pipe.unlink()
    stuck.kill()

    launch.ends_with(1, 500)
    assert "ActorDiedError" in launch.stderr
    assert re.search(rb"Resuming from \S+/global_step_1,", launch.log("driver/0"))
    assert [step for step, _ in rewards(launch)] == [1, 2]
    shown = "\n".join(launch.record["cause"]["lines"])
    assert "in ray::WorkerDict.actor_rollout_save_checkpoint()" in shown
    assert re.search("RuntimeError: .*Is a directory", shown)
    eventually(lambda: not harness.survivors())


@pytest.mark.long
@pytest.mark.parametrize("lost", ["node1", "node2"], ids=["head", "other"])
def test_a_spare_takes_over_and_the_model_learns(python_with, quiet_ray, tmp_path, lost):
    verl = python_with("verl")
    with Testbed(3) as bed:
        site = bed.ssh_site("--hosts", "node[1-3]")
        with contextlib.closing(Harness(site, tmp_path)) as harness:
            os.mkfifo(pipe := shard(harness, 3, rank=1))
            settings = ["cluster.spare_nodes=1", "cluster.node_timeout=20"]
            launch = start(harness, bed, verl, quiet_ray, *settings)
            until(launch, lambda: shard(harness, 3, rank=0).exists() and rewards(launch)[1:])
            bed.do("crash", lost)
            pipe.unlink()
            launch.ends_with(0, 600)
            assert f"the spare node3 takes over from {lost}" in launch.stderr
            steps, means = zip(*rewards(launch), strict=True)
            assert steps == tuple(range(1, 11))
            assert means[-1] > means[0] + 0.2
            eventually(lambda: not harness.survivors())
