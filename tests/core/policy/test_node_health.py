"""Checking nodes before a start and after a failure, against a stand-in for NVIDIA's driver."""

import ctypes
import json
import os
import types

import pynvml
import pytest

from gangrun.agent.devices import nvml as ours
from gangrun.agent.devices.driver_reader import DriverReader
from gangrun.testing.harness import eventually
from support import nvml, python
from support.example import events_of

FAIL_ONCE = """
    attempt = os.environ["GANGRUN_ATTEMPT"]
    mark(f"attempt {attempt}", os.uname().nodename)
    attempt == "0" and (await_mark("fail"), quit(3))
"""
BY_NVIDIA = """
import json, pynvml as n
n.nvmlInit()
d = n.nvmlDeviceGetHandleByIndex(n.nvmlDeviceGetCount() - 1)
instances = (n.nvmlDeviceGetMigDeviceHandleByIndex(d, i) for i in range(n.nvmlDeviceGetMaxMigDeviceCount(d)))
errors = n.nvmlDeviceGetTotalEccErrors(d, n.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, n.NVML_VOLATILE_ECC)
print(json.dumps({
    "uuid": n.nvmlDeviceGetUUID(d),
    "model": n.nvmlDeviceGetName(d),
    "instances": {n.nvmlDeviceGetUUID(i): {"holders": [], "memory": n.nvmlDeviceGetMemoryInfo(i).used, "size": n.nvmlDeviceGetMemoryInfo(i).total} for i in instances},
    "error": "it needs a reset, to remap a row of memory" * (n.nvmlDeviceGetRemappedRows(d)[2:] == (1, 0)),
    "ecc_errors": errors,
    "is_numa_node": n.nvmlDeviceGetNumaNodeId(d) == 4,
    "cores": [bit for bit in range(64) if n.nvmlDeviceGetCpuAffinity(d, 1)[0] >> bit & 1],
    "holders": [[p.pid, p.usedGpuMemory or 0] for p in n.nvmlDeviceGetComputeRunningProcesses(d)],
    "memory": n.nvmlDeviceGetMemoryInfo(d).used,
    "size": n.nvmlDeviceGetMemoryInfo(d).total,
    "utilization": n.nvmlDeviceGetUtilizationRates(d).gpu / 100,
    "power": n.nvmlDeviceGetPowerUsage(d) // 1000,
    "temperature": n.nvmlDeviceGetTemperature(d, n.NVML_TEMPERATURE_GPU),
}))
"""  # noqa: E501


def failing_once(harness, *options, **cluster):
    role = {"gpus": 2, "command": harness.python(FAIL_ONCE)}
    launch = harness.run({"t": role}, "--max-restarts", "1", *options, cluster=cluster)
    harness.await_mark("attempt 0")
    return launch


def test_nvidias_own_binding_reads_the_same_as_ours(driver, tmp_path):
    driver.set(
        1, memory=70 << 30, utilization=93, power=412_000, temperature=61, ecc=2, cores=0b110
    )
    driver.set(1, remap_pending=1, numa=4, is_gb200=1)
    driver.set(1, instances=2, holders=f"11 {5 << 30}\n12 {2**64 - 1}")
    script = (
        "import json, gangrun.agent.devices.nvml as n; print(json.dumps(n.Nvml().devices()[1]))"
    )
    read = json.loads(python(tmp_path, "-c", script))
    assert read == json.loads(python(tmp_path, "-W", "ignore", "-c", BY_NVIDIA))
    assert (read["holders"], read["power"]) == ([[11, 5 << 30], [12, 0]], 412)


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        (ours.Memory, pynvml.c_nvmlMemory_t),
        (ours.Utilization, pynvml.c_nvmlUtilization_t),
        (ours.Process, pynvml.c_nvmlProcessInfo_t),
    ],
)
def test_our_structures_are_nvidias(mine, theirs):
    assert list(mine._fields_) == theirs._fields_
    assert ctypes.sizeof(mine) == ctypes.sizeof(theirs)


def test_the_stand_ins_codes_are_nvidias():
    assert nvml.NOT_LOADED == pynvml.NVML_ERROR_DRIVER_NOT_LOADED
    assert nvml.LOST == pynvml.NVML_ERROR_GPU_IS_LOST


@pytest.mark.parametrize(
    ("device", "fault", "said"),
    [
        (None, {"error": nvml.NOT_LOADED}, "its driver fails: Driver Not Loaded"),
        (None, {"hang": 1}, "its driver fails: no answer in 3 s"),
        (None, {"count": 1}, "device 1 is missing"),
        (1, {"error": nvml.LOST}, "device 1 is faulty (GPU is lost)"),
        (0, {"ecc": 2}, "device 0 is faulty (new uncorrectable ECC errors: 2)"),
        (0, {"remap_failed": 1}, "device 0 is faulty (it has no spare rows of memory left)"),
        (0, {"retiring": 1}, "device 0 is faulty (it needs a reset, to retire a page of memory)"),
    ],
)
def test_a_node_that_fails_its_check_after_a_failure_is_named(harness, driver, device, fault, said):
    launch = failing_once(harness, check_timeout=3, node_timeout=2)
    driver.set(device, **fault)
    harness.mark("fail")
    report = launch.ends_with(1).stderr.rpartition("gangrun: ")[2]
    assert f"cause: localhost failed its check: {said}" in report
    assert not harness.marked("attempt 1")
    eventually(lambda: not harness.survivors())


def test_a_faulty_device_refuses_only_a_run_that_would_use_it(harness, driver):
    driver.set(0, remap_pending=1)
    driver.set(1, ecc=1)  # It was contained long ago.
    launch = harness.run({"t": {"gpus": 1, "command": "printenv CUDA_VISIBLE_DEVICES"}})
    assert launch.ends_with(0).log("t/0") == b"1\n"
    said = harness.run({"t": {"gpus": 2, "command": "touch started"}}).ends_with(2).stderr
    assert "localhost failed its check: device 0 is faulty" in said
    assert not (harness.folder / "started").exists()
    assert "device 0 is faulty" in harness.command("doctor", "--no-python", "true", code=1)


def test_the_page_cache_in_a_devices_memory_holds_up_no_restart(harness, driver):
    driver.set(0, numa=2)
    launch = failing_once(harness, check_timeout=600)
    driver.set(0, memory=70 << 30)
    harness.mark("fail")
    assert "in use by no living process" not in launch.ends_with(0).stderr


def test_devices_that_report_no_memory_still_give_their_other_figures(harness, driver):
    for device in (0, 1):
        driver.set(device, no_memory=1, utilization=93)
    launch = harness.run({"t": {"gpus": 2, "command": "sleep 600"}}, metrics_interval=0.1)
    path = launch.directory / "metrics.jsonl"
    eventually(lambda: path.exists() and '"utilization":0.93' in path.read_text().replace(" ", ""))


def test_devices_that_a_cgroup_hides_are_not_counted(harness, driver):
    driver.set(1, hidden=1)
    harness.run({"t": {"gpus": 1, "command": "true"}}).ends_with(0)
    harness.run({"t": {"gpus": 2, "command": "true"}}).ends_with(2)


def test_a_node_whose_nvidia_smi_fails_is_not_healthy(harness, monkeypatch):
    tool = harness.folder / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'Failed to initialize NVML: Unknown Error'; exit 255")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{harness.folder}:{os.environ['PATH']}")
    roles = {"t": {"gpus": 1, "command": "true"}}
    launch = harness.run(roles, "--gpus-per-node", "1").ends_with(2)
    assert "failed its check: its driver fails: nvidia-smi says: Failed to" in launch.stderr
    harness.run(roles, "--cpu").ends_with(0)


def test_a_spare_takes_over_from_a_node_that_fails_at_once(gpu_hosts):
    harness, drivers = gpu_hosts
    drivers["node1"].set(0, remap_pending=1)
    launch = failing_once(harness, "--nnodes", "1", spare_nodes=2)
    assert harness.await_mark("attempt 0") == "node2"
    drivers["node2"].set(1, error=nvml.LOST)
    harness.mark("fail")
    assert harness.await_mark("attempt 1") == "node3"
    launch.ends_with(0)
    assert [event["node"] for event in events_of(launch, "quarantined")] == ["node1", "node2"]


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("echo $GANGRUN_DEVICES is too hot; exit 4", "exited with code 4; mend it"),
        ("echo 0 is too hot; setsid sleep 600 & sleep 600", "did not end within 2 s; mend it"),
    ],
)
def test_each_of_the_users_checks_must_pass(harness, driver, check, said):
    cluster = {"checks": ["true", ["sh", "-c", check]], "check_timeout": 2}
    launch = harness.run({"t": {"gpus": 1, "command": "true"}}, cluster=cluster).ends_with(2)
    assert f"localhost failed its check: `sh -c {check}` {said}" in launch.stderr
    assert launch.stderr.endswith("| 0 is too hot\n")
    assert harness.survivors() == []
    assert "is too hot" in harness.command("doctor", "run0.json", code=1)


def test_the_users_checks_run_again_after_a_failure(harness):
    launch = failing_once(harness, "--cpu", checks=["test ! -e fail.mark"])
    harness.mark("fail")
    assert "failed its check: `test ! -e fail.mark`" in launch.ends_with(1).stderr


def test_a_restart_waits_for_the_memory_of_the_dead(harness, driver):
    driver.set(0, memory=1 << 30)  # A display, say.
    launch = failing_once(harness, check_timeout="1h")
    driver.set(0, memory=41 << 30)
    before = driver.listings()
    harness.mark("fail")
    eventually(lambda: driver.listings() > before + 10)
    assert not harness.marked("attempt 1")
    driver.set(0, memory=1 << 30)
    assert "starting anyway" not in launch.ends_with(0).stderr


def test_the_timer_of_an_answered_question_does_not_fail_the_next(monkeypatch):
    monkeypatch.setattr("gangrun.agent.devices.detection.reader", lambda env: dict)
    monkeypatch.setattr(DriverReader, "_send", lambda reader: None)
    timers, answers = [], []
    loop = types.SimpleNamespace(later=lambda delay, timer: timers.append(timer))
    reader = DriverReader(loop, {}, is_wanted=True)
    reader.ask(2, answers.append)
    reader._on_answer({"devices": [], "error": ""})
    reader.ask(2, answers.append)
    timers[0]()
    assert [answer["error"] for answer in answers] == [""]
    timers[1]()
    assert [answer["error"] for answer in answers] == ["", "no answer in 2 s"]


def test_a_restart_stops_waiting_for_memory_that_is_never_freed(harness, driver):
    launch = failing_once(harness, check_timeout=2)
    driver.set(0, memory=40 << 30)
    harness.mark("fail")
    waited = "device 0 still has 40960 MB in use by no living process, after 2 s; starting anyway"
    assert waited in launch.ends_with(0).stderr


def test_a_restart_does_not_wait_for_the_memory_of_a_living_process(harness, driver):
    launch = failing_once(harness, check_timeout="1h")
    driver.set(0, memory=40 << 30, holders=f"{os.getpid()} {40 << 30}")
    harness.mark("fail")
    launch.ends_with(0)


def test_a_broken_sensor_is_no_fault(harness, driver):
    driver.set(0, sensors=999)
    harness.run({"t": {"gpus": 2, "command": "true"}}).ends_with(0)


def test_declared_devices_are_only_warned_of_where_no_driver_is_loaded(harness, driver):
    driver.set(error=nvml.NOT_LOADED)
    launch = harness.run({"t": {"gpus": 1, "command": "true"}}, "--gpus-per-node", "8")
    assert "Driver Not Loaded" in launch.ends_with(0).stderr
    assert "its driver shows no device" in harness.command("doctor", "--no-python", "true", code=1)


def test_a_run_on_the_cpu_does_not_ask_the_driver(harness, driver):
    driver.set(error=nvml.LOST)
    assert "its driver" not in harness.launch("--cpu", "--no-python", "true").ends_with(0).stderr


def test_a_check_sees_only_the_runs_devices_and_has_no_shell(harness, driver):
    roles, mask = {"t": {"gpus": 1, "command": "true"}}, 'test "$CUDA_VISIBLE_DEVICES" = 0'
    harness.run(roles, cluster={"checks": [["sh", "-c", mask]]}).ends_with(0)
    launch = harness.run(roles, cluster={"checks": ["echo 3 | grep 8"]}).ends_with(2)
    assert "`|` needs a shell" in launch.stderr
