import contextlib
import getpass
import json
import os
import signal
import socket

import pytest

import gangrun
import gangrun_areal
from support import dry_run, flag, python
from support.areal import V03, V04, V10, words
from support.outages import await_events, kill_supervisor

TRIAL = f"{getpass.getuser()}/sums/first"
SERVER = "from job_helpers import *; serve(); forever()"
PAUSED_SERVER = """
import http.server
from job_helpers import *
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    def do_POST(self):
        mark("resumed", self.path)
        self.do_GET()
http.server.HTTPServer(("127.0.0.1", int(os.environ["GANGRUN_PORT"])), Handler).serve_forever()
"""


def stand_in(harness, trainer):
    """A server that only answers, in SGLang's place. tests/engines has the real one."""
    (harness.folder / "sglang").mkdir()
    (harness.folder / "sglang/launch_server.py").write_text(SERVER)
    (harness.folder / "train.py").write_text(f"from job_helpers import *\n{trainer}")


def test_v03(harness):
    line = words(harness, V03, "seed=20", "+new.key=a b", "~vllm", "++sglang.dtype=half")
    jobs = dry_run(harness, *line)
    servers, trainer = [jobs[f"llm_server/{n}"] for n in range(2)], jobs["trainer/3"]
    assert (len(jobs), trainer["node"], trainer["argv"][1:]) == (6, "node1", line)
    assert [flag(server, "--random-seed") for server in servers] == ["20", "21"]
    argv = " ".join(servers[0]["argv"])
    for part in ("-path tiny", "--tp-size 2", "--trust-remote-code", "--dtype half", "-bs 1 2"):
        assert part in argv
    for default in ("--chunked-prefill-size -1", "--context-length 32768", "-static 0.9"):
        assert default in argv
    assert not [word for word in ("radix", "max-running", "torchao") if word in argv]
    expected = {
        "AREAL_LLM_SERVER_ADDRS": ",".join(f"{s['node']}:{flag(s, '--port')}" for s in servers),
        **dict.fromkeys(("AREAL_RECOVER_RUN", "NCCL_CUMEM_ENABLE", "NCCL_NVLS_ENABLE"), "0"),
        **dict.fromkeys(("AREAL_SPMD_MODE", "CUDA_DEVICE_MAX_CONNECTIONS"), "1"),
        "TOKENIZERS_PARALLELISM": "true",
        "OMP_NUM_THREADS": "8",
    }
    assert expected.items() <= trainer["env"].items()
    assert {"TRITON_CACHE_DIR", "VLLM_CACHE_ROOT", "PYTORCH_KERNEL_CACHE_PATH"} <= servers[0][
        "env"
    ].keys()
    assert list(dry_run(harness, *words(harness, V03, "server_only=true"))) == list(jobs)[:2]


def test_v04_on_slurm(harness):
    launch = harness.launch("--dry-run", "--json", "--backend", "slurm", *words(harness, V04))
    plan = json.loads(launch.ends_with(0).stdout)
    assert launch.stderr.count("\n") == 1
    assert "x.yaml is an AReaL config" in launch.stderr
    trainer = plan["jobs"][-1]
    assert " ".join(trainer["argv"]).count("--bind /a:/a --bind /b:/b t.sif python3 train.py") == 1
    expected = {"A": "1", "LIST": "x,y", "MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "3"}
    assert expected.items() <= trainer["env"].items()
    for part in ("--nodes=2", "--cpus-per-task=12", "--gres=gpu:4", "--mem=131072M", "--hint=x"):
        assert part in plan["request"]
    assert "pmi2" not in plan["request"]


def test_v10_with_vllm(harness):
    jobs = dry_run(harness, "--allocation", "vllm:d2t2+d4", *words(harness, V10))
    server = jobs["rollout/1"]
    assert server["argv"][1:5] == [
        "-m",
        "areal.engine.vllm_ext.areal_vllm_server",
        "--model",
        "tiny",
    ]
    assert flag(server, "--worker-extension-cls").startswith("areal.engine.vllm_ext.")
    assert (flag(server, "--seed"), server["env"]["B"]) == ("8", "{port}")
    assert "NCCL_CUMEM_ENABLE" not in jobs["trainer/0"]["env"]
    older = dry_run(harness, *words(harness, V04, "allocation_mode=vllm:d1+cpu"))
    assert older["llm_server/0"]["argv"][2] == "areal.thirdparty.vllm.areal_vllm_server"
    assert older["trainer/0"]["devices"] == []
    halves = words(harness, V10, "~actor.backend", "+allocation_mode=vllm:d2t2+d2")
    assert list(dry_run(harness, *halves))[-1] == "trainer/1"
    said = harness.command("--dry-run", *words(harness, V10, "+actor.use_lora=true"))
    assert "running its single controller, for LoRA" in said


def test_defaults_lists_a_cluster_file_and_offload(harness):
    line = words(harness, V10)
    (harness.folder / "x.yaml").rename(harness.folder / "base.yaml")
    (harness.folder / "x.yaml").write_text("defaults: [base, _self_]\nenable_offload: true")
    site = {"cluster_name": "c", "fileroot": "/site", "cluster_type": "ssh", "n_gpus_per_node": 4}
    (harness.folder / "site.json").write_text(json.dumps(site))
    (harness.folder / "torch_memory_saver").mkdir()
    (harness.folder / "torch_memory_saver/__init__.py").touch()
    trainer = dry_run(harness, *line, "+cluster.config_path=site.json")["trainer/0"]
    assert (trainer["node"], trainer["env"]["GANGRUN_RUN_DIR"][:1]) == ("slurmd-02", "/")
    assert "Could not override 'sed'" in harness.command(*line, "sed=1", code=2)
    assert trainer["env"]["LD_PRELOAD"].startswith(f"{harness.folder}/torch_memory_saver_hook")
    assert trainer["env"]["TMS_INIT_ENABLE"] == trainer["env"]["TMS_INIT_ENABLE_CPU_BACKUP"] == "1"


@pytest.mark.parametrize(
    ("options", "config", "override", "said"),
    [
        (
            "",
            V10,
            "+allocation_mode=vllm:d1+d4",
            "it differs from rollout.backend and actor.backend",
        ),
        (
            "--allocation=vllm:d1+d4",
            V10,
            "seed=1",
            "--allocation differs from what the script reads",
        ),
        ("", V10, "actor.scheduling_spec.0.exclude=[a]", "exclude: expected one string"),
        ("", V03, "sed=1", "Could not override 'sed'"),
        ("", V03, "trial_name=..", "trial_name: it names a folder"),
        ("", V03, "allocation_mode=sglang:d9+d4", "needs 13 devices"),
        ("", V03, "cluster.name_resolve.type=ray", "as by adding cluster.name_resolve.type=nfs ++"),
        ("", V10, "+rollout.return_routed_experts=true", "only for sglang"),
        ("", V10, "areal.mode=controller", "put --set areal.mode=controller before the script"),
        ("--set=areal.mode=control", V10, "seed=1", "areal.mode: "),
        ("--set=areal.mode=controller", V04, "seed=1", "the single controller is for AReaL v1.0"),
        ("--set=areal.mode=controller --nproc-per-node=2", V10, "seed=1", "is one controller"),
        ("", V04, "+post_exit_hook=ls", "`launch wait`, with LOG_DIR=/"),
        ("", V10, "scheduler.type=slurm", "put --backend slurm before the script"),
        ("", V10, "scheduler.type=ray", "put --backend ssh --hosts LIST before the script"),
        ("--set=areal.mode=spmd", V10, "+actor.use_lora=true", "drop areal.mode=spmd"),
        ("--set=areal.mode=controller", V10, "+server_only=true", "server_only: remove it"),
        ("--model=other", V10, "seed=1", "drop --model"),
        ("", V10, "+vllm.async_scheduling=false", "llm_server.args.no_async_scheduling=true"),
        ("--backend=slurm", V10, "rollout.scheduling_spec=[{cpu:1}]", "the roles differ"),
        ("--backend=slurm", V10, "+actor.scheduling_spec.0.image=a.sif", "within the image"),
        ("--backend=slurm", V04, "launcher.slurm.srun_additional_args='--chdir /x'", "--chdir"),
        ("", V04, "recover.mode=always", "recover.mode: choose from"),
        ("", V10, "enable_offload=true", "install torch_memory_saver"),
        ("", f"mode: ray{V03}", "seed=1", "AReaL's older system"),
    ],
    ids=lambda value: str(value)[:20].strip(),
)
def test_mistakes(harness, options, config, override, said):
    assert said in harness.command(
        "--dry-run", *options.split(), *words(harness, config, override), code=2
    )


def test_a_config_of_another_kind_is_the_scripts_own(harness):
    for config in ("experiment_name: a\ntrial_name: b\nmode: train", "defaults: [missing]", "a: ["):
        assert list(dry_run(harness, *words(harness, config))) == ["trainer/0"]
    words(harness, V03)
    assert "write launch SCRIPT --config x.yaml" in harness.command("x.yaml", code=2)


def test_a_restart_clears_the_trial_and_tells_the_trainers_to_recover(harness):
    line = words(harness, V04, "allocation_mode=sglang:d2+d1")
    trial = harness.folder / "names" / TRIAL
    (trial / "gen_servers/stale").mkdir(parents=True)
    (trial / "gen_servers/stale/ENTRY").write_text("gone:1")
    (neighbour := trial.with_name("first2")).mkdir()
    (checkpoint := trial / "model.bin").touch()
    stand_in(
        harness,
        f"""
import pathlib
from gangrun import discovery
trial = pathlib.Path("{trial}")
found = sorted(path.read_text() for path in trial.rglob("ENTRY"))
assert found == sorted(os.environ["AREAL_LLM_SERVER_ADDRS"].split(","))
assert found == sorted(server.address for server in discovery.servers("llm_server"))
(trial / "ENTRY").write_text("left by a trainer")
print("recover", os.environ["AREAL_RECOVER_RUN"])
quit(os.environ["GANGRUN_ATTEMPT"] == "0")
""",
    )
    harness.launch("--cpu", *line).ends_with(0)
    assert (harness.folder / "logs" / TRIAL / "trainer.log").read_text() == "recover 0\nrecover 1\n"
    assert not list(trial.glob("gen_servers/*"))
    assert neighbour.exists()
    assert checkpoint.exists()


def test_a_live_trial_is_neither_shared_nor_scaled_but_a_killed_one_is_free(harness):
    line = ["--cpu", *words(harness, V10, "rollout.backend=sglang:d1", "actor.backend=fsdp:d1")]
    stand_in(harness, "mark('up'); await_mark('go')")
    first = harness.launch(*line)
    harness.await_mark("up")
    assert f"is in use by the run {first.record['id']}" in harness.launch(*line).ends_with(2).stderr
    assert len(list((harness.folder / "names" / TRIAL).rglob("ENTRY"))) == 1
    assert "is fixed by" in harness.command("scale", first.directory, "llm_server", 2, code=2)
    first.send(signal.SIGKILL)
    first.ends_with(-signal.SIGKILL)
    harness.mark("go")
    harness.launch(*line).ends_with(0)


def test_an_adopted_trial_keeps_its_trainers_entries(harness):
    line = words(harness, V10, "rollout.backend=sglang:d1", "actor.backend=fsdp:d1")
    stand_in(harness, "mark('up'); await_mark('go')")
    launch = harness.launch("--cpu", "--set", "cluster.reconnect=10m", *line)
    harness.await_mark("up")
    (entry := harness.folder / "names" / TRIAL / "ENTRY").write_text("put by a trainer")
    kill_supervisor(launch)
    resumed = harness.resume(launch)
    await_events(resumed, "node_reconnected")
    assert entry.exists()
    harness.mark("go")
    resumed.ends_with(0)


def test_a_trial_is_free_if_its_holders_pid_now_belongs_to_another_process(tmp_path):
    def claim(run):
        store = gangrun.name_resolver(f"areal+nfs://{tmp_path}?trial=u/e/t")
        with contextlib.closing(store):
            store.put(f"gangrun/v1/{run}/about/services", "[]")

    with contextlib.closing(gangrun.name_resolver(f"file://{tmp_path}/.gangrun")) as locks:
        locks.put("gangrun/areal/u/e/t/old", f"{socket.gethostname()} {os.getpid()} 0.01")
        claim("new")
        locks.put("gangrun/areal/u/e/t/old", f"{socket.gethostname()} {os.getpid()}")
        with pytest.raises(gangrun.NameResolveError, match="in use by the run old"):
            claim("new")


@pytest.mark.parametrize(
    ("override", "script", "is_controller"),
    [
        ("seed=1", "# areal.workflow.openai.math_agent", False),
        ("seed=1", "workflow = 'areal.workflow.openai.math_agent.MathAgent'", True),
        ("+rollout.agent.mode=inline", "", True),
        ("+actor.use_lora=true", "", True),
        ("+actor._version=v2", "", True),
        ("++actor.weight_update_mode=awex", "", True),
        ("~actor", "", True),
        ("scheduler.type=local", "", True),
    ],
)
def test_the_controller_is_chosen_only_where_it_is_needed(harness, override, script, is_controller):
    line = words(harness, V10, override, "rollout.scheduling_spec=[{gpu:1}]")
    (harness.folder / "train.py").write_text(script)
    assert ("controller/0" in dry_run(harness, *line)) == is_controller


@pytest.mark.parametrize(
    "how",
    [
        "++actor.weight_update_mode=awex",
        "++rollout.scheduling_strategy={type:colocation,target:actor}",
    ],
)
def test_fewer_servers_divide_the_devices_of_the_actor(harness, how):
    shapes = "rollout.backend=sglang:d2t2", "actor.backend=fsdp:d4", "scheduler.type=local"
    line = words(harness, V10, how, *shapes, "+actor.scheduling_spec.0.gpu=1")
    jobs = dry_run(harness, "--backend", "slurm", *line)
    servers, ranks = ([j for n, j in jobs.items() if n.startswith(r)] for r in ("rollout", "actor"))
    assert [job["devices"] for job in ranks] == [["0"], ["1"]] * 2
    assert [job["devices"] for job in servers] == [["0", "1"]] * 2
    assert [job["node"] for job in servers] == [job["node"] for job in ranks[::2]]


def test_a_dry_run_shows_the_workers_that_the_config_implies(harness):
    ref = "+ref={backend:'fsdp:d4',scheduling_strategy:{type:colocation,target:actor}}"
    line = words(harness, V10, ref, "+actor.scheduling_spec.0.gpu=1", "+rollout.agent.mode=inline")
    jobs = dry_run(harness, "--backend", "slurm", *line, "+train_dataset.path=x")
    places = {}
    for job in jobs.values():
        places.setdefault(job["role"], []).append((job["node"], *job["devices"]))
    assert places["ref"] == places["actor"] == [("<node0>", str(n)) for n in range(4)]
    assert places["rollout"] == [("<node1>", "0", "1"), ("<node1>", "2", "3")]
    assert places["eval-rollout"] == places["proxy-eval-rollout"] == places["rollout"]
    assert len(places["data-data"]) == len(places["controller"]) == 1
    assert jobs["controller/0"]["argv"][3:-2] == line


def test_spmd_honours_the_launchers_keys(harness):
    beside = "+rollout.scheduling_strategy={type:colocation,target:actor}"
    more = [
        "+rollout.return_routed_experts=true",
        "+actor.megatron.use_deterministic_algorithms=true",
        "+sglang.trust_remote_code=false",
    ]
    line = words(harness, V10, "rollout.backend=sglang:d2p2", beside, *more, "+post_exit_hook=")
    jobs = dry_run(harness, *line)
    assert (jobs["llm_server/1"]["devices"], jobs["trainer/3"]["devices"]) == (["2", "3"], ["3"])
    assert jobs["llm_server/0"]["node"] == jobs["trainer/0"]["node"]
    assert "--enable-return-routed-experts" in (argv := jobs["llm_server/0"]["argv"])
    assert argv[2] == "areal.experimental.inference_service.sglang.launch_server"
    assert jobs["trainer/0"]["env"]["NVTE_ALLOW_NONDETERMINISTIC_ALGO"] == "0"
    assert "--trust-remote-code" not in argv
    alone = words(harness, V10, "~actor", "vllm.model=m", "rollout.scheduling_spec=[]")
    assert list(dry_run(harness, "--set", "areal.mode=spmd", *alone))[-1] == "trainer/0"


def test_slurm_gets_the_roles_set_up_lines_as_they_stand(harness, monkeypatch):
    lines = "actor.scheduling_spec.0.additional_bash_cmds=[a,b,a]"
    srun = "+actor.scheduling_spec.0.srun_additional_args='--unbuffered -K --chdir $PWD'"
    argv = words(harness, V10, lines, srun, "scheduler.type=slurm")
    monkeypatch.chdir(harness.folder)
    keys = gangrun_areal.gangrun_config(argv, {"backend": "slurm"}, print)
    assert keys["slurm"] == {"exclude": ["n9"], "setup": ["a", "b", "a"]}


def test_areals_launcher_and_a_stray_mode_are_refused_with_the_right_line(harness):
    said = harness.command("-m", "areal.infra.launcher.slurm", *words(harness, V10), code=2)
    assert "write launch --backend slurm train.py --config x.yaml" in said
    said = harness.command("--set", "areal.mode=controller", "train.py", code=2)
    assert "with a config of AReaL's" in said


def test_a_trainer_that_restarts_alone_finds_no_entries_and_no_paused_server(harness):
    line = words(harness, V04, "allocation_mode=sglang:d1+d1")
    entry = harness.folder / "names" / TRIAL / "ENTRY"
    script = (
        f"assert not os.path.exists('{entry}'); open('{entry}', 'w'); quit(not marked('resumed'))"
    )
    stand_in(harness, f"assert sys.argv[1:] == {line[1:]} and __name__ == '__main__'\n{script}")
    (harness.folder / "sglang/launch_server.py").write_text(PAUSED_SERVER)
    launch = harness.launch("--cpu", "--set", "roles.trainer.restart.scope=role", *line)
    assert [job["attempt"] for job in launch.ends_with(0).record["jobs"]] == [0, 1]
    assert harness.await_mark("resumed") == "/continue_generation"


def test_areal_is_imported_only_for_the_scheduler(tmp_path):
    python(tmp_path, "-c", "import gangrun_areal")
    said = python(tmp_path, "-c", "from gangrun_areal import Scheduler", code=1)
    assert "No module named 'areal'" in said
