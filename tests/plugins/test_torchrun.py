import json
import os

import pytest

from gangrun.testing.harness import Harness, Site
from gangrun_torch import torchrun
from support import dry_run, isolated, python

SCRIPT = """
import json, os, sys
json.dump([sys.argv[1:], dict(os.environ)], open(f"{sys.argv[1]}.{os.environ['RANK']}", "w"))
"""
ONLY_OURS = {
    *("PYTHONUNBUFFERED", "GLOO_SOCKET_IFNAME", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"),
}
ONLY_TORCHRUNS = {"TORCHELASTIC_SIGNALS_TO_HANDLE"}
DIFFERENT = {
    "ROLE_NAME": "trainer, where torchrun has `default`",
    "TORCHELASTIC_RUN_ID": "the run's own",
    "TORCHELASTIC_ERROR_FILE": "another folder",
    "TORCHELASTIC_USE_AGENT_STORE": "rank 0 hosts the store",
}


def test_a_script_sees_what_it_would_under_torchrun(tmp_path):
    (tmp_path / "t.py").write_text(SCRIPT)
    words = ["--nnodes=1", "--nproc_per_node", "2", "--max_restarts=3"]
    words += ["--master_addr", "127.0.0.1", "--master-port=29511", "t.py"]
    for name, module in (("theirs", "torch.distributed.run"), ("ours", "gangrun")):
        python(tmp_path, "-m", module, *words, name, "--nnodes", "a b", prefix=isolated())
    for rank in range(2):
        (their_args, theirs), (our_args, ours) = (
            json.loads((tmp_path / f"{name}.{rank}").read_text()) for name in ("theirs", "ours")
        )
        assert our_args[1:] == their_args[1:]
        added = {name for name in ours.keys() - theirs.keys() if not name.startswith("GANGRUN_")}
        assert added <= ONLY_OURS
        assert theirs.keys() - ours.keys() == ONLY_TORCHRUNS
        assert {n for n in ours.keys() & theirs.keys() if ours[n] != theirs[n]} == DIFFERENT.keys()


@pytest.fixture(autouse=True)
def _script(harness):
    (harness.folder / "t.py").write_text("import os; print(os.environ['RANK'])")


@pytest.mark.parametrize(
    "line",
    [
        "--standalone --nnodes=1 --nproc-per-node=2",
        "--nnodes 1:1 --node_rank 0 --nproc 2 --master_port 0 --tee 3 -r3",
        f"--nnode 1 --nproc_per_node 2 --rdzv_endpoint {os.uname().nodename}:29400",
        "--nproc_per_node=2 --use_env",
        "--rdzv-backend=c10d --rdzv_endpoint=localhost:0 --rdzv-id 5 --nproc_per_node=gpu",
    ],
)
def test_single_node_lines_work_as_typed(harness, line):
    assert len(dry_run(harness, "--gpus-per-node", "2", *line.split(), "t.py")) == 2


def test_its_log_options(harness):
    words = ["--nproc-per-node=3", "--log-dir", "out", "--local-ranks-filter=0,2", "t.py"]
    launch = harness.launch(*words).ends_with(0)
    assert sorted(launch.stdout.splitlines()) == ["[trainer/0] 0", "[trainer/2] 2"]
    assert (harness.folder / "out/trainer.1.log").read_text() == "1\n"


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("--nnodes 2 --node-rank 1", "run launch once for all nodes, with --backend ssh"),
        ("--rdzv_endpoint head:29400", "run launch once for all nodes"),
        ("--nnodes=1:4", "cluster.spare_nodes"),
        ("--numa-binding socket", "write `node`"),
        ("--master_port abc", "a port from 0 to 65535"),
        ("--config_file fsdp.yaml", "launch --no-python accelerate launch"),
        ("--include localhost:0,1", "CUDA_VISIBLE_DEVICES"),
        ("--num_machines 2 --machine_rank 1", "run launch once for all nodes"),
        ("--mixed_precision bf17", "choose from no, fp16, bf16, fp8"),
        ("--num_processes=", "--num_processes needs a value"),
    ],
)
def test_what_has_no_meaning_here_gets_a_remedy(harness, line, remedy):
    assert remedy in harness.command(*line.split(), "t.py", code=2)


def test_an_endpoint_on_this_machine_is_accepted_by_its_address(tmp_path):
    harness = Harness(Site(prefix=isolated("ip address add 10.9.0.1/32 dev lo")), tmp_path)
    for address, code in (("10.9.0.1", 0), ("10.9.0.2", 2)):
        harness.launch("--rdzv_endpoint", f"{address}:29500", "-m", "this").ends_with(code)


def test_torchruns_variables_act_as_its_options_and_the_command_line_wins(harness):
    env = {"PET_NPROC_PER_NODE": "3", "PET_MAX_RESTARTS": "2", "PET_MASTER_PORT": "29511"}
    env |= {"PET_MODULE": "1", "PET_NO_PYTHON": "0", "PET_NODE_RANK": "0", "PET_NNODES": "1:1"}
    env |= {"PET_STANDALONE": "1", "PET_RDZV_ENDPOINT": "head:1", "PYTHON_EXEC": "/bin/sh"}
    job = dry_run(harness, "t", env=env)["trainer/2"]
    assert job["argv"] == ["/bin/sh", "-m", "t"]
    assert (job["env"]["TORCHELASTIC_MAX_RESTARTS"], job["env"]["MASTER_PORT"]) == ("2", "29511")
    for typed in ("--nproc_per_node=2", "--nproc=2", "--set=roles.trainer.nproc_per_node=2"):
        assert len(dry_run(harness, typed, "t", env=env)) == 2
    assert dry_run(harness, "--node_rank=0", "t.py", env={"PET_NODE_RANK": "1"})


def test_every_variable_that_torchrun_reads_is_known():
    from torch.distributed import argparse_util, run

    kinds = argparse_util.env | argparse_util.check_env
    actions = (action for action in run.get_args_parser()._actions if isinstance(action, kinds))
    assert {f"PET_{action.dest.upper()}" for action in actions} <= torchrun._VARIABLES.keys()


@pytest.mark.parametrize(
    ("setting", "target", "said"),
    [
        ("PET_NODE_RANK=1", "t.py", "PET_NODE_RANK=1: --node-rank has no meaning here"),
        ("PET_NNODES=2", "t.py", "PET_NNODES=2"),
        ("PET_NNODES=1:4", "t.py", "cluster.spare_nodes"),
        ("PET_VIRTUAL_LOCAL_RANK=1", "t.py", "use LOCAL_RANK"),
        ("PET_STANDALONE=true", "t.py", "set it to 1 or 0"),
        ("PET_NPROC_PER_NODE=2", "r.yaml", "unset PET_NPROC_PER_NODE"),
        ("PET_NODE_RANK=1", "r.yaml", "one launch for all nodes"),
    ],
)
def test_variables_that_cannot_be_followed_are_named(harness, setting, target, said):
    (harness.folder / "r.yaml").write_text("roles: {t: {command: python t.py}}")
    assert said in harness.launch(target, env=dict([setting.split("=")])).ends_with(2).stderr


def test_variables_that_ask_for_nothing_more_are_let_be(harness):
    (harness.folder / "r.yaml").write_text("roles: {t: {command: python t.py}}")
    pod = {"PET_NNODES": "1", "PET_NODE_RANK": "0", "PET_MASTER_ADDR": "pod-0"}
    assert len(dry_run(harness, "r.yaml", env=pod)) == 1
    pod["PET_NPROC_PER_NODE"] = "3"
    assert len(dry_run(harness, "r.yaml", "--nproc-per-node=2", env=pod)) == 2
    in_a_rank = pod | {"TORCHELASTIC_USE_AGENT_STORE": "True"}
    assert len(dry_run(harness, "t.py", env=in_a_rank)) == 1


@pytest.mark.parametrize(
    "line",
    [
        "--num_processes 2 --num_machines 1 --machine_rank 0 --same_network",
        "--multi_gpu --main_process_port=29500",
        "--num_gpus 2 --num_nodes 1 --no_local_rank",
    ],
)
def test_the_lines_of_accelerate_and_deepspeed_work_as_typed(harness, line):
    assert len(dry_run(harness, "--gpus-per-node", "2", *line.split(), "t.py")) == 2


def test_accelerates_options_become_its_variables(harness):
    words = ["--mixed_precision", "BF16", "--dynamo_backend=inductor", "t.py", "--use_fsdp"]
    [job] = dry_run(harness, *words).values()
    assert job["env"]["ACCELERATE_MIXED_PRECISION"] == "bf16"
    assert job["env"]["ACCELERATE_DYNAMO_BACKEND"] == "INDUCTOR"
    assert job["argv"][-1] == "--use_fsdp"
