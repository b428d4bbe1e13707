"""What needs a real NVIDIA device. `make test-gpu` runs these, on the first one that is visible.

The jobs need only torch. `GPU_PYTHON` names an interpreter that has it, if not this one.
"""

import os
import signal
import subprocess
import sys
import time

import pytest

from gangrun.record import metrics
from gangrun.testing.harness import eventually
from support.example import await_warm, latest_start

pytestmark = pytest.mark.gpu

DEVICE = os.environ["GPU_TEST_DEVICES"].split(",")[0]
GIGABYTE = 1 << 30
FILL = "held = torch.empty(torch.cuda.mem_get_info()[0] * 3 // 4, dtype=torch.uint8, device='cuda')"


@pytest.fixture
def run(harness, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", DEVICE)

    def run(*lines, interval=10, **keys):
        command = harness.python("\n".join(["import torch", *lines]))
        role = {
            "engine": "torch",
            "gpus": 1,
            "python": os.environ.get("GPU_PYTHON", sys.executable),
        }
        return harness.run({"t": role | {"command": command} | keys}, metrics_interval=interval)

    return run


def nvidia_smi(field):
    query = [
        "nvidia-smi",
        f"--id={DEVICE}",
        f"--query-gpu={field}",
        "--format=csv,noheader,nounits",
    ]
    return subprocess.check_output(query, text=True).strip()


def test_devices_are_detected(harness, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    listed = subprocess.check_output(["nvidia-smi", "-L"], text=True).splitlines()
    launch = harness.launch("--no-python", "printenv", "CUDA_VISIBLE_DEVICES").ends_with(0)
    assert len(launch.log("trainer/0").split(b",")) == len(listed)
    assert "declared" not in launch.stderr


def test_a_rank_reduces_with_nccl(run):
    launch = run(
        "torch.cuda.set_device(int(os.environ['LOCAL_RANK']))",
        "torch.distributed.init_process_group('nccl')",
        "torch.distributed.all_reduce(total := torch.full([1], 7, device='cuda'))",
        "print('total', total.item())",
        "torch.distributed.destroy_process_group()",
    )
    assert b"total 7\n" in launch.ends_with(0).log("t/0")


def test_a_standby_holds_no_device_memory_and_restarts_the_job(harness, run):
    launch = run(
        "torch.ones(1, device='cuda').item()",
        "mark(os.environ['GANGRUN_ATTEMPT'], time.time())",
        "forever()",
        restart={"max": 1},
    )
    harness.await_mark("0")
    used = int(nvidia_smi("memory.used"))
    await_warm(launch)
    assert int(nvidia_smi("memory.used")) < used + 32
    killed_at = time.time()
    os.kill(latest_start(launch, "t/0")["pid"], signal.SIGKILL)
    print(f"the restart took {harness.await_mark('1') - killed_at:.2f} s")


def test_why_names_the_rank_that_nccl_waits_for(harness, monkeypatch):
    if len(devices := os.environ["GPU_TEST_DEVICES"].split(",")) < 2:
        pytest.skip("NCCL needs a device for each rank; name two in CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(devices[:2]))
    script = """
        import torch, torch.distributed as dist
        torch.cuda.set_device(rank := int(os.environ["RANK"]))
        dist.init_process_group("nccl")
        dist.all_reduce(x := torch.ones(4, device="cuda"))
        mark(f"reduced {rank}", x.sum().item())
        rank and await_mark("go")
        dist.all_reduce(x)
        print(x.sum().item())
        dist.destroy_process_group()
    """
    python = os.environ.get("GPU_PYTHON", sys.executable)
    role = {"engine": "torch", "size": 2, "python": python, "command": harness.python(script)}
    launch = harness.run({"t": role})
    harness.await_mark("reduced 1")
    expected = "t/1 has not entered all_reduce 2, in which 1 rank has waited"
    eventually(lambda: expected in harness.command("why", launch.directory))
    harness.mark("go")
    launch.ends_with(0)


def test_memory_is_free_after_the_run(harness, run):
    before = int(nvidia_smi("memory.used"))
    launch = run("os.fork() and forever()", "os.setsid()", FILL, "mark('full')", "forever()")
    harness.await_mark("full")
    assert int(nvidia_smi("memory.used")) > before + 1024
    harness.command("stop", launch.directory)
    assert int(nvidia_smi("memory.used")) < before + 256


def test_memory_is_free_at_a_restart(harness, run):
    launch = run(
        "mark(attempt := os.environ['GANGRUN_ATTEMPT'], torch.cuda.mem_get_info()[0])",
        FILL,
        "attempt == '0' and os.kill(os.getpid(), signal.SIGKILL)",
        restart={"max": 1},
    )
    assert "starting anyway" not in launch.ends_with(0).stderr
    assert harness.await_mark("1") > harness.await_mark("0") - GIGABYTE


def test_a_busy_device_shows_in_the_metrics(harness, run):
    launch = run(
        "x = torch.rand(8192, 8192, device='cuda')",
        "while not marked('done'): (x @ x).sum().item()",
        interval=0.5,
    )

    def busy():
        taken = (one["devices"].get(DEVICE, {}) for one in metrics.samples(str(launch.directory)))
        return [device for device in taken if device.get("utilization", 0) > 0.5]

    device = eventually(busy)[0]
    assert device["memory"] > GIGABYTE / 4
    assert device["power"] > 5 < device["temperature"]
    harness.mark("done")
    assert "sat idle" in launch.ends_with(0).stderr


@pytest.mark.parametrize(
    ("line", "error", "advice"),
    [
        ("torch.empty(1 << 42, device='cuda')", "out of memory", "memory"),
        (
            "torch.zeros(4, device='cuda')[torch.tensor([9], device='cuda')].item()",
            "device-side assert",
            "CUDA_LAUNCH_BLOCKING",
        ),
    ],
)
def test_the_report_explains_a_devices_error(run, line, error, advice):
    launch = run(line)
    assert launch.process.wait() != 0
    assert error in "\n".join(launch.record["cause"]["lines"])
    assert advice in launch.record["cause"]["advice"]
