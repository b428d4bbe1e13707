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
SAVED = """
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
debug: false
downcast_bf16: 'no'
dynamo_config: {dynamo_backend: INDUCTOR, dynamo_use_dynamic: false}
enable_cpu_affinity: true
fsdp_config: {}
gpu_ids: all
machine_rank: 0
main_training_function: main
mixed_precision: bf16
num_machines: 1
num_processes: 3
rdzv_backend: static
same_network: true
tpu_env: []
use_cpu: false
"""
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
def _script(harness, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.folder / "me"))
    for name in ("HF_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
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
        ("--nnodes=1:4 --rdzv_endpoint head:29400", "run launch once for all nodes"),
        ("--nnodes=4:2", "write 2:4"),
        ("--numa-binding socket", "write `--numa-binding node`"),
        ("--master_port abc", "a port from 0 to 65535"),
        ("--use_fsdp", "launch --no-python accelerate launch"),
        ("--include elsewhere:0,1", "there is no host elsewhere"),
        ("--bind_cores_to_rank", "--numa-binding node"),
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
        ("PET_RDZV_ENDPOINT=head:29400", "t.py", "run launch once for all nodes"),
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
        "--mixed_precision bf16",
        "--num_gpus 2 --num_nodes 1 --no_local_rank",
        "--num_nodes 1",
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


def save(harness, text, home="me/.cache/huggingface"):
    (folder := harness.folder / home / "accelerate").mkdir(parents=True, exist_ok=True)
    (folder / "default_config.yaml").write_text(text)


def ranks_and_precision(harness, line, **more):
    jobs = dry_run(harness, "--gpus-per-node=4", *line.split(), "t.py", **more)
    return len(jobs), jobs["trainer/0"]["env"].get("ACCELERATE_MIXED_PRECISION")


def test_accelerates_lines_take_their_defaults_from_its_saved_config(harness):
    save(harness, SAVED)
    env = dry_run(harness, "--same_network", "t.py")["trainer/2"]["env"]
    assert {name: env[name] for name in env if name.startswith("ACCELERATE_")} == {
        "ACCELERATE_MIXED_PRECISION": "bf16",
        "ACCELERATE_DYNAMO_BACKEND": "INDUCTOR",
        "ACCELERATE_DYNAMO_USE_DYNAMIC": "false",
        "ACCELERATE_CPU_AFFINITY": "true",
    }
    for line, expected in {
        "--num_processes 2": (2, "bf16"),
        "--multi_gpu --mixed_precision no": (3, "no"),
        "--cpu --same_network": (1, None),
        "--nproc_per_node 2": (2, None),
    }.items():
        assert ranks_and_precision(harness, line) == expected
    for name, home in (("HF_HOME", "x"), ("XDG_CACHE_HOME", "x/huggingface")):
        save(harness, "distributed_type: NO\nmixed_precision: fp16", home)
        env = {name: str(harness.folder / "x")}
        assert ranks_and_precision(harness, "--same_network", env=env) == (1, "fp16")


@pytest.mark.parametrize(
    ("setting", "said", "line"),
    [
        ("distributed_type: FSDP", "launch --no-python accelerate launch", "--multi_gpu"),
        ("gpu_ids: 2,3", "put CUDA_VISIBLE_DEVICES=2,3 before", ""),
        ("machine_rank: 1", "add --machine_rank 0", "--machine_rank=0"),
        ("mixed_precision: bf17", "choose from", "--mixed_precision=no"),
        ("fp8_config: {backend: TE}", "fp8_config has no counterpart", "--cpu"),
        ("a: [", "expected YAML", "--cpu"),
    ],
)
def test_a_saved_config_that_cannot_be_followed_is_refused(harness, setting, said, line):
    save(harness, SAVED + setting)
    refusal = harness.command("--num_processes=2", "t.py", code=2)
    assert "default_config.yaml" in refusal
    assert said in refusal
    devices = {"CUDA_VISIBLE_DEVICES": "2,3"}
    assert len(dry_run(harness, "--num_processes=2", *line.split(), "t.py", env=devices)) == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("t.py fit", "t.py --local_rank=1 fit"),
        ("--module t fit", "-m t --local_rank=1 fit"),
        ("--no_python echo fit", "--local_rank=1 fit"),
        ("--no_local_rank t.py fit", "t.py fit"),
        ("t.py --no_local_rank", "t.py --local_rank=1 --no_local_rank"),
    ],
)
def test_deepspeeds_ranks_are_told_their_local_rank(harness, line, words):
    job = dry_run(harness, "--num_gpus=2", "--num_nodes=3", *line.split())["trainer/5"]
    assert job["argv"][1:] == words.split()
    assert [job["env"][n] for n in ("LOCAL_SIZE", "CROSS_RANK", "CROSS_SIZE")] == ["2", "2", "3"]


def test_deepspeeds_files_of_variables(harness):
    (harness.folder / "t.py").write_text(SCRIPT.replace("sys.argv[1]}", "sys.argv[2]}"))
    (harness.folder / "me").mkdir()
    (harness.folder / "me/.deepspeed_env").write_text("A=home\nB=home\n\n# A=no\nOWN=file\n")
    (harness.folder / ".deepspeed_env").write_text('B="x=1 y"\nC=${OWN}:$OWN\nD=file')
    words = ["--num_gpus=2", "--preload=json", "-eD=typed", "t.py", "out"]
    harness.launch(*words, env={"OWN": "shell"}).ends_with(0)
    args, env = json.loads((harness.folder / "out.1").read_text())
    assert args == ["--local_rank=1", "out"]
    assert [env[n] for n in (*"ABCD", "OWN")] == ["home", "x=1 y", "shell:shell", "typed", "shell"]
    (harness.folder / "other").write_text("A=$(hostname)")
    said = harness.launch(*words, env={"DS_ENV_FILE": "other"}).ends_with(2).stderr
    assert "other: line 1: write NAME=VALUE" in said


def test_a_line_that_may_be_deepspeeds_must_count_its_ranks(harness):
    assert "add --num_gpus N" in harness.command("t.py", "--deepspeed", "ds.json", code=2)
    [job] = dry_run(harness, "--nproc-per-node=1", "t.py", "--deepspeed", "ds.json").values()
    assert job["argv"][1:] == ["t.py", "--deepspeed", "ds.json"]


@pytest.mark.parametrize(
    ("script", "option", "words"),
    [
        ("p.add_argument('--local_rank')", "--nnodes=1", ["--local_rank=1"]),
        ('p.add_argument(\n    "--local-rank")', "--nnodes=1", ["--local-rank=1"]),
        ("p.add_argument('--local_rank')", "--use_env", []),
        ("p.add_argument('--local_rank', default=env['LOCAL_RANK'])", "--nnodes=1", []),
        ("# p.add_argument('--local_rank')", "--nnodes=1", []),
    ],
)
def test_a_script_for_the_old_launcher_is_told_its_local_rank(harness, script, option, words):
    (harness.folder / "t.py").write_text(script)
    jobs = dry_run(harness, "--nproc_per_node=2", option, "t.py", "x")
    assert jobs["trainer/1"]["argv"][1:] == ["t.py", *words, "x"]
