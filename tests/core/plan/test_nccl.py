"""What NCCL and the engines need of a job's devices, limits and variables."""

import os
import resource

import attrs
import pytest

from gangrun import SpecError
from gangrun.testing.harness import Harness, Site
from support import nodes, plan, rendered

TRAINER = {"trainer": {"command": "x"}}


def nccl(rollout=None, on=None, engine="sglang", **keys):
    roles = TRAINER | {"rollout": rollout or {}}
    keys |= {"allocation": f"{engine}:d1+d1", "model": "m", "roles": roles}
    env = rendered(keys, on)["trainer/0"].env
    return env.get("NCCL_CUMEM_ENABLE"), env.get("NCCL_NVLS_ENABLE")


def test_a_trainer_gets_sglangs_nccl_settings_unless_the_user_has_others():
    assert nccl() == ("0", "0")
    assert nccl({"args": {"enable_nccl_nvls": True}}) == ("0", "1")
    assert nccl({"env": {"NCCL_CUMEM_ENABLE": "1"}}) == ("1", "0")
    assert nccl(env={"NCCL_NVLS_ENABLE": "2"}) == ("0", "2")
    assert nccl(on=nodes(8, env={"NCCL_CUMEM_ENABLE": "1"})) == (None, "0")
    assert nccl(engine="vllm") == (None, None)


@pytest.mark.parametrize(
    ("model", "rollout", "value"),
    [
        ("NVIDIA H100", {}, "0"),
        ("NVIDIA H100", {"args": {"moe_a2a_backend": "flashinfer_megamoe"}}, "1"),
        ("NVIDIA GB200", {}, "1"),
        ("NVIDIA GB200", {"env": {"NCCL_CUMEM_ENABLE": "0"}}, "0"),
    ],
)
def test_servers_and_trainers_agree_on_cumem_in_any_version(model, rollout, value):
    keys = {"allocation": "sglang:d1+d1", "model": "m", "roles": TRAINER | {"rollout": rollout}}
    jobs = rendered(keys, nodes(2, model=model))
    assert [job.env["NCCL_CUMEM_ENABLE"] for job in jobs.values()] == [value] * 2


def test_a_gb200_is_known_by_its_name(harness, driver):
    driver.set(0, is_gb200=1)
    launch = harness.launch("--no-python", "printenv", "NCCL_CUMEM_ENABLE").ends_with(0)
    assert launch.log("trainer/0") == b"1\n"


def test_the_soft_limit_of_locked_memory_is_raised_and_a_low_hard_one_is_reported(tmp_path):
    harness = Harness(Site(prefix=["prlimit", "--memlock=4096:65536"]), tmp_path)
    assert resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] != 65536
    assert harness.launch("--no-python", "sh", "-c", "ulimit -l").ends_with(0).stdout[-3:] == "64\n"
    said = harness.command("doctor", "--gpus-per-node", "1", "--no-python", "true", code=1)
    assert "at most 64 KB of memory can be locked" in said


def test_each_rank_on_mig_gets_its_own_instance(harness, driver):
    driver.set(count=1)
    driver.set(0, instances=2)
    show = ["sh", "-c", "echo $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES"]
    launch = harness.launch("--nproc-per-node", "gpu", "--no-python", *show).ends_with(0)
    seen = [launch.log(f"trainer/{rank}") for rank in range(2)]
    assert seen == [b"0 0 MIG-00000065\n", b"1 0 MIG-000000c9\n"]


@pytest.mark.parametrize(
    ("engine", "key"), [("sglang", "mem_fraction_static"), ("vllm", "gpu_memory_utilization")]
)
def test_a_server_that_shares_devices_is_told_to_take_a_share_of_their_memory(engine, key):
    def notes(allocation, args):
        keys = {"allocation": allocation, "model": "m", "roles": TRAINER | {"rollout": args}}
        return " ".join(plan(keys, nodes(2))[1].notes)

    assert f"as in roles.rollout.args.{key}=0.45" in notes(f"{engine}:d2|d2", {})
    assert notes(f"{engine}:d2|d2", {"args": {key: "0.4"}}) == notes(f"{engine}:d1+d1", {}) == ""


@pytest.mark.parametrize("first", ["CUDA", "HIP", "ROCR"])
def test_an_amd_node_gets_rocm_whichever_variable_it_inherited(first):
    names = dict.fromkeys(f"{name}_VISIBLE_DEVICES" for name in (first, "ROCR", "HIP", "CUDA"))
    node = attrs.evolve(nodes(1)[0], visibility=tuple(names))
    job = rendered({"roles": {"t": {"gpus": 1, "image": "x.sif", "command": "x"}}}, [node])["t/0"]
    assert ("--rocm" in job.argv, "--nv" in job.argv) == (True, False)


@pytest.mark.parametrize(
    "words",
    [
        ["--numa-binding", "node"],
        ["--set=roles.trainer.bind=numa", "--set=roles.trainer.preload=json"],
    ],
)
def test_a_job_is_bound_to_the_cores_next_to_its_device(harness, driver, words):
    cores = sorted(os.sched_getaffinity(0))[:2]
    for device in range(2):
        driver.set(device, cores=1 << cores[-1 - device % len(cores)] | 1 << 63)
    (harness.folder / "show.py").write_text("import os; print(*os.sched_getaffinity(0))")
    launch = harness.launch("--nproc-per-node", "2", *words, "show.py").ends_with(0)
    assert [int(launch.log(f"trainer/{rank}")) for rank in range(2)] == [cores[-1], cores[0]]


def test_a_binding_that_cannot_be_made_is_not_passed_over(harness):
    launch = harness.run({"t": {"bind": "numa", "command": "true"}}).ends_with(0)
    assert "not every job of t is bound" in launch.stderr


def test_vllms_data_parallel_attention_is_one_server():
    def server(**args):
        keys = {"allocation": "vllm:t8", "model": "m", "roles": {"rollout": {"args": args}}}
        return " ".join(rendered(keys)["rollout/0"].argv)

    line = server(data_parallel_size="4", enable_expert_parallel=True)
    assert "--tensor-parallel-size 2 " in line
    assert "--data-parallel-size 4 --enable-expert-parallel" in line
    with pytest.raises(SpecError, match="needs --enable-expert-parallel; or run more servers"):
        server(data_parallel_size="4")
    with pytest.raises(SpecError, match="must divide the server's 8 devices"):
        server(data_parallel_size="3", enable_expert_parallel=True)
