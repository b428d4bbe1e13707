import json

import pytest

from support import dry_run


@pytest.fixture(autouse=True)
def _script(harness):
    (harness.folder / "t.py").write_text("import os; print(os.environ.get('http_proxy'))")


def paddle(harness, line, gpus=4, **more):
    return dry_run(
        harness, f"--gpus-per-node={gpus}", "paddle", *line.split(), "t.py", "--", **more
    )


def column(jobs, variable, role="trainer"):
    return [job["env"].get(variable) for job in jobs.values() if job["role"] == role]


def test_collective_on_two_hosts(harness):
    line = "--ips 10.9.0.1,10.9.0.2 --gpus 0,1,2,3 --nproc_per_node 2"
    jobs = paddle(harness, line, env={"FLAGS_START_PORT": "6170", "WITH_COVERAGE": "ON"})
    endpoints = ["10.9.0.1:6170", "10.9.0.1:6171", "10.9.0.2:6170", "10.9.0.2:6171"]
    assert column(jobs, "PADDLE_CURRENT_ENDPOINT") == endpoints
    last = jobs["trainer/3"]
    assert " ".join(last["argv"][1:]) == "-u -m coverage run --branch -p t.py --"
    expected = {
        "PADDLE_TRAINER_ID": "3",
        "PADDLE_TRAINERS_NUM": "4",
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_RANK_IN_NODE": "1",
        "PADDLE_LOCAL_DEVICE_IDS": "2,3",
        "PADDLE_WORLD_DEVICE_IDS": "0:1,2:3,0:1,2:3",
        "PADDLE_DISTRI_BACKEND": "nccl",
        "FLAGS_selected_gpus": "2,3",
        "FLAGS_selected_accelerators": "2,3",
        "POD_IP": "10.9.0.2",
    }
    assert expected.items() <= last["env"].items()


def test_device_numbers_are_positions_in_the_mask(harness):
    jobs = paddle(harness, "--gpus 7,5", env={"CUDA_VISIBLE_DEVICES": "4,5,6,7"})
    assert column(jobs, "CUDA_VISIBLE_DEVICES") == ["7,5", "7,5"]
    assert column(jobs, "FLAGS_selected_gpus") == ["0", "1"]
    assert column(paddle(harness, ""), "FLAGS_selected_gpus") == ["0", "1", "2", "3"]
    assert column(paddle(harness, "--nproc_per_node=2"), "FLAGS_selected_gpus") == ["0,1", "2,3"]


def test_xpus_and_cpus(harness):
    jobs = paddle(harness, "--xpus 0,1", env={"XPU_VISIBLE_DEVICES": "0,1,2,3"})
    assert column(jobs, "FLAGS_selected_xpus") == ["0", "1"]
    assert column(jobs, "XPU_VISIBLE_DEVICES") == ["0,1"] * 2
    assert column(jobs, "FLAGS_selected_gpus") == [None, None]
    jobs = paddle(harness, "--backend gloo --nproc_per_node 2")
    assert column(jobs, "PADDLE_DISTRI_BACKEND") == ["gloo"] * 2
    assert column(jobs, "FLAGS_selected_accelerators") == [None, None]


def test_topology_and_rank_mapping_files(harness):
    mapping = [
        {"addr": "10.9.0.1", "ranks": {"2": [3]}},
        {"addr": "10.9.0.2", "ranks": {"1": [0], "0": [2]}},
    ]
    (harness.folder / "map.json").write_text(json.dumps(mapping), "utf-16")
    (harness.folder / "topo.json").write_text(json.dumps({"machines": mapping}))
    jobs = paddle(harness, "--rank_mapping_path map.json", env={"PADDLE_PORT": "7000"})
    assert [job["devices"] for job in jobs.values()] == [["2"], ["0"], ["3"]]
    endpoints = ["10.9.0.2:7000", "10.9.0.2:7001", "10.9.0.1:7000"]
    assert column(jobs, "PADDLE_CURRENT_ENDPOINT") == endpoints
    jobs = paddle(harness, "--cluster_topo_path topo.json --gpus 1")
    assert column(jobs, "CUDA_VISIBLE_DEVICES") == ["1", "1"]
    assert [job["node"] for job in jobs.values()] == ["10.9.0.1", "10.9.0.2"]
    assert column(jobs, "PADDLE_NEED_RANK_MAPPING") == ["True"] * 2


def test_workers_share_devices_in_turn_beside_coordinators(harness):
    jobs = paddle(harness, "--server_num 2 --worker_num 3 --coordinator_num 1", gpus=2)
    assert column(jobs, "CUDA_VISIBLE_DEVICES", "worker") == ["0", "1", "0"]
    assert column(jobs, "FLAGS_selected_gpus", "worker") == ["0"] * 3
    assert column(jobs, "PADDLE_TRAINER_ID", "worker") == ["0", "1", "2"]
    for role, kind, variable in (
        ("server", "PSERVER", "PADDLE_PSERVERS_IP_PORT_LIST"),
        ("worker", "TRAINER", "PADDLE_TRAINER_ENDPOINTS"),
        ("coordinator", "COORDINATOR", "PADDLE_COORDINATOR_ENDPOINTS"),
    ):
        own = ",".join(f"127.0.0.1:{port}" for port in column(jobs, "PADDLE_PORT", role))
        assert {job["env"][variable] for job in jobs.values()} == {own}
        assert set(column(jobs, "TRAINING_ROLE", role)) == {kind}
    expected = {"PADDLE_COORDINATOR_NUM": "1", "PADDLE_TRAINER_ID": "0", "PADDLE_TRAINERS_NUM": "3"}
    expected |= {"PADDLE_WITH_GLOO": "0", "PADDLE_GLOO_RENDEZVOUS": "3", "POD_IP": "127.0.0.1"}
    assert expected.items() <= jobs["coordinator/0"]["env"].items()
    jobs = paddle(
        harness, "--server_num 1 --worker_num 3 --gpus 3,1", env={"FLAGS_START_PORT": "70"}
    )
    assert [job["env"]["PADDLE_PORT"] for job in jobs.values()] == ["70", "71", "72", "73"]
    assert column(jobs, "CUDA_VISIBLE_DEVICES", "worker") == ["3", "1", "3"]


def test_heterogeneous_stages(harness):
    line = "--servers 10.9.0.1:1 --workers 10.9.0.1:2,10.9.0.2:3 --http_port 9"
    jobs = paddle(harness, f"{line} --heter_workers 10.9.0.2:4;10.9.0.1:5 --heter_devices gpu;cpu")
    assert [job["node"][-1] + job["env"]["PADDLE_PORT"] for job in jobs.values()] == [
        *("11", "12", "23", "24", "15")
    ]
    chain = [
        [job["devices"], *(job["env"][name] for name in ("STAGE_ID", "HETER_DEVICE_TYPE"))]
        + [job["env"][f"PADDLE_{side}_HETER_TRAINER_IP_PORT_LIST"] for side in ("PREVIOUS", "NEXT")]
        for job in map(jobs.get, ("worker/1", "heter2/0", "heter3/0"))
    ]
    assert chain == [
        [[], "1", "cpu", "", "10.9.0.2:4"],
        [["0"], "2", "gpu", "10.9.0.1:2,10.9.0.2:3", "10.9.0.1:5"],
        [[], "3", "cpu", "10.9.0.2:4", ""],
    ]
    for job in jobs.values():
        assert job["env"]["PADDLE_ALL_HETER_TRAINER_IP_PORT_LIST"] == "10.9.0.2:4,10.9.0.1:5"
        assert job["env"]["PADDLE_GLOO_HTTP_ENDPOINT"] == "10.9.0.1:9"
    last = jobs["heter3/0"]["env"]
    assert (last["PADDLE_STAGE_TRAINERS_NUM"], last["STAGE_NUM"]) == ("[2, 1, 1]", "3")
    assert "PADDLE_COORDINATOR_ENDPOINTS" not in last


def test_logs_are_numbered_across_the_run_and_a_dead_server_fails_it(harness):
    (harness.folder / "t.py").write_text(
        "from job_helpers import *\n"
        "print(ROLE, os.environ.get('http_proxy')); mark(ME)\n"
        "if ROLE == 'server': await_mark('worker.0', 'heter2.0', 'heter2.1', 'heter3.0')\n"
        "if ROLE == 'server': quit(5)\n"
        "if ROLE != 'heter2': forever()"
    )
    line = (
        "paddle --server_num 1 --worker_num 1 --heter_worker_num 2;1 --heter_devices cpu;cpu t.py"
    )
    harness.launch(*line.split(), env={"http_proxy": "http://127.0.0.1:9"}).ends_with(5)
    logs = {path.name: path.read_text() for path in (harness.folder / "log").iterdir()}
    assert logs.keys() == {"serverlog.0", "workerlog.0", "heterlog.0", "heterlog.1", "heterlog.2"}
    assert logs["heterlog.2"] == "heter3 None\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--gpus 0,1,2 --nproc_per_node 2", "3 devices do not divide among 2"),
        ("--nproc_per_node 3", "the 4 devices of localhost do not divide among 3"),
        ("--gpus 9", "localhost has no device 9"),
        ("--server_num 2 --servers 127.0.0.1:1 --worker_num 1", "is 2, but its list has 1"),
        ("--servers 127.0.0.1:7 --workers 127.0.0.1:7", "127.0.0.1:7 is named twice"),
        ("--servers 127.0.0.1:99999 --worker_num 1", "is no endpoint"),
        ("--server_num 1", "and --worker_num or --workers"),
        ("--ips 10.9.0.1 --worker_num 1", "--ips is for collective mode"),
        ("--ips 10.9.0.1,127.0.0.1", "other hosts cannot reach 127.0.0.1"),
        ("--server_num 1 --worker_num 1 --heter_worker_num 1;1 --heter_devices gpu", "every stage"),
        ("--rank_mapping_path t.py", "t.py: Expecting value"),
        ("--hosts a", "launch's own options go before `paddle`"),
    ],
)
def test_mistakes(harness, line, said):
    words = ["--dry-run", "--gpus-per-node=4", "paddle", *line.split(), "t.py"]
    assert said in harness.command(*words, code=2)


def test_help(harness):
    assert "--heter_devices" in harness.command("paddle", "--help")


@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        ("--run_mode collective --server_num 1 --worker_num 1", "--run_mode collective"),
        ("--cluster_topo_path topo.json --nproc_per_node 2", "--nproc_per_node"),
    ],
)
def test_a_flag_that_is_ignored_is_named(harness, line, ignored):
    (harness.folder / "topo.json").write_text('{"machines": [{"addr": "127.0.0.1"}]}')
    launch = harness.launch("--dry-run", "paddle", *line.split(), "t.py").ends_with(0)
    assert f"{ignored} is ignored" in launch.stderr


def test_workers_have_barriers_unless_told_otherwise(harness):
    line = "--server_num 1 --worker_num 1 --heter_worker_num 1 --heter_devices cpu"
    jobs = paddle(harness, line)
    assert [job["env"]["PADDLE_WITH_GLOO"] for job in jobs.values()] == ["1", "1", "0"]
    jobs = paddle(harness, line, env={"PADDLE_WITH_GLOO": "0"})
    assert {job["env"]["PADDLE_WITH_GLOO"] for job in jobs.values()} == {"0"}


def test_the_launchers_variables_beat_its_flags_or_are_refused(harness):
    env = {"PADDLE_DEVICES": "2,3", "PADDLE_NNODES": "1"}
    assert column(paddle(harness, "--gpus 0", env=env), "CUDA_VISIBLE_DEVICES") == ["2,3"] * 2
    jobs = paddle(harness, "", env={"PADDLE_SERVER_NUM": "1", "PADDLE_TRAINER_NUM": "2"})
    assert list(jobs) == ["server/0", "worker/0", "worker/1"]
    said = harness.launch("paddle", "t.py", env={"PADDLE_NNODES": "2"}).ends_with(2).stderr
    assert "PADDLE_NNODES has no counterpart; unset it, and run launch once" in said
