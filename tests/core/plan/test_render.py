import attrs
import pytest

from gangrun import Refusal, SpecError
from gangrun.plan.secrets import Secrets
from gangrun.policy import commands
from support import nodes, plan, rendered
from support.simulation import Simulation


def flags(job):
    return dict(zip(job.argv, job.argv[1:], strict=False))


def test_references():
    words = (
        "{host} {port} {port.rpc} {index}/{count} {b.host}:{b.port} {b.port.m} {b.addrs} {env.X}"
    )
    jobs = rendered(
        {
            "roles": {
                "a": {"size": 2, "ports": ["rpc"], "command": f"x {words}"},
                "b": {"replicas": 2, "ports": ["m"], "command": "y {a.port}"},
            }
        },
        nodes(0, 0, env={"X": "{port}"}),
    )
    assert " ".join(jobs["a/1"].argv) == (
        "x 10.0.0.1 2000 2020 1/2 10.0.0.0:3000 3020 10.0.0.0:3000,10.0.0.1:4000 {port}"
    )
    assert jobs["b/1"].argv == ("y", "1000")


def test_other_braces_stay_as_typed():
    words = ['{"a": {"b": 1}}', "${port}", "{}", "{0}", "{self.host}", "{a.state}", "{ port }"]
    job = rendered(
        {
            "roles": {"a": {"command": ["x", *words, {"text": "{port}"}]}},
            "env": {"T": {"text": "{port}"}},
        }
    )["a/0"]
    assert job.env["T"] == "{port}"
    assert job.argv == ("x", *words, "{port}")


def test_each_repeats_for_every_gang():
    each = {"each": "s", "args": ["--worker", "{index}@{host}:{port}", "{r.port}"]}
    roles = {"s": {"replicas": 2, "command": "x"}, "r": {"command": ["router", "{port}", each]}}
    assert " ".join(rendered({"roles": roles})["r/0"].argv) == (
        "router 3000 --worker 0@10.0.0.0:1000 3000 --worker 1@10.0.0.0:2000 3000"
    )


def test_args_become_flags():
    args = """{learning_rate: 1e-6, on: true, none: null, mode: off, -v: 2,
        sizes: [1, 2], json: {factor: 4.0, type: yarn, id: 007, quoted: "1"},
        word: "true", empty: ""}"""
    assert rendered({"roles": {"a": {"command": "x", "args": args}}})["a/0"].argv == (
        *("x", "--learning_rate", "1e-6", "--on", "--mode", "off", "-v", "2", "--sizes", "1", "2"),
        *("--json", '{"factor": 4.0, "type": "yarn", "id": "007", "quoted": "1"}'),
        *("--word", "true", "--empty", ""),
    )


def test_torch_ranks_see_their_roles_devices_on_their_node():
    roles = {
        "trainer": {"command": "python t.py", "python": "/env/python"},
        "rollout": {"model": "m"},
    }
    jobs = rendered({"allocation": "sglang:d2+fsdp:d6", "roles": roles}, nodes(4, 4, env={}))
    expected = {
        "RANK": "3", "LOCAL_RANK": "1", "GROUP_RANK": "1", "WORLD_SIZE": "6",
        "LOCAL_WORLD_SIZE": "4", "GROUP_WORLD_SIZE": "2", "MASTER_ADDR": "10.0.0.0",
        "MASTER_PORT": "3020", "TORCHELASTIC_USE_AGENT_STORE": "False", "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "0,1,2,3", "GANGRUN_ROLLOUT_ADDRS": "10.0.0.0:1000,10.0.0.0:2000",
    }  # fmt: skip
    assert {name: jobs["trainer/3"].env[name] for name in expected} == expected
    assert jobs["trainer/3"].argv == ("/env/python", "t.py")
    assert jobs["trainer/1"].env["CUDA_VISIBLE_DEVICES"] == "2,3"


def test_a_scripts_ranks_see_all_devices_in_their_order():
    jobs = rendered({"roles": {"t": {"engine": "torch", "command": "x", "nproc_per_node": 3}}})
    assert {job.env["CUDA_VISIBLE_DEVICES"] for job in jobs.values()} == {"0,1,2,3,4,5,6,7"}


def test_a_job_without_devices_sees_none():
    assert rendered({"roles": {"a": {"command": "x"}}})["a/0"].env["CUDA_VISIBLE_DEVICES"] == ""


def test_declared_devices_stay_within_an_inherited_mask():
    (node,) = nodes(0, env={"CUDA_VISIBLE_DEVICES": "4,5"})
    masked = [attrs.evolve(node, devices=("4", "5"))]
    keys = {"roles": {"a": {"command": "x", "gpus": 1}}, "cluster": {"n_gpus_per_node": 1}}
    assert rendered(keys, masked)["a/0"].env["CUDA_VISIBLE_DEVICES"] == "4"
    with pytest.raises(Refusal, match="allows only 2"):
        rendered({**keys, "cluster": {"n_gpus_per_node": 4}}, masked)


def test_a_proxy_is_kept_out_of_the_run():
    machines = nodes(0, 0, env={"http_proxy": "http://proxy", "NO_PROXY": "corp"})
    env = rendered({"roles": {"a": {"command": "x"}}}, machines)["a/0"].env
    assert env["no_proxy"] == env["NO_PROXY"] == "corp,localhost,127.0.0.1,10.0.0.0,10.0.0.1"


def test_sglang_servers_span_nodes_and_have_a_seed_each():
    args = {"mem_fraction_static": "0.8", "random_seed": "10", "any_new_flag": True}
    keys = {"allocation": "sglang:d2t4p2", "model": "m", "roles": {"rollout": {"args": args}}}
    jobs = rendered(keys, nodes(4, 4, 4, 4, env={}))
    expected = {
        "--model-path": "m", "--host": "10.0.0.3", "--port": "4000", "--tp-size": "4",
        "--pp-size": "2", "--nnodes": "2", "--node-rank": "1", "--random-seed": "11",
        "--dist-init-addr": "10.0.0.2:3020", "--mem-fraction-static": "0.8",
    }  # fmt: skip
    assert flags(jobs["rollout/3"]).items() >= expected.items()
    assert jobs["rollout/3"].argv[-1] == "--any-new-flag"
    assert jobs["rollout/3"].env["SGLANG_HOST_IP"] == "10.0.0.3"
    assert [flags(job)["--random-seed"] for job in jobs.values()] == ["10", "10", "11", "11"]
    assert [bool(job.ready) for job in jobs.values()] == [True, False, True, False]


def test_sglang_on_a_cpu_yields_to_the_users_flags():
    role = {"engine": "sglang", "model": "m", "args": {"dtype": "bfloat16"}}
    job = rendered({"cpu": True, "roles": {"s": role}})["s/0"]
    assert (flags(job)["--device"], flags(job)["--dtype"]) == ("cpu", "bfloat16")
    assert (job.argv.count("--dtype"), job.argv.count("--sleep-on-idle")) == (1, 1)


def test_sglang_refuses_flags_that_would_contradict_the_plan():
    role = {"engine": "sglang", "model": "m", "args": {"tp_size": 2, "port": 30000}}
    with pytest.raises(SpecError, match=r"(?s)remove --tp-size.*remove --port"):
        rendered({"roles": {"s": role}})


def test_a_command_replaces_the_engines_own_and_keeps_its_placement_and_probe():
    keys = {"allocation": "sglang:d2t2", "roles": {"rollout": {"command": "serve {port}"}}}
    job = rendered(keys)["rollout/1"]
    assert job.argv == ("serve", "2000")
    assert (job.env["CUDA_VISIBLE_DEVICES"], job.ready.http) == ("2,3", "/health")


def test_secrets_are_masked_wherever_they_stand():
    data = {
        "note": "copied: hunter2hunter2",
        "env": {
            "HF_TOKEN": "hunter2hunter2",
            "WANDB_API_KEY": "k",
            "TOKENIZERS_PARALLELISM": "true",
        },
        "argv": ["--api-key", "a", "--password=b", "--max-tokens", "9", "--eos-token", "</s>"],
        "args": {"api_key": "c", "input_key": "prompt"},
        "url": "etcd://root:d@head:2379",
    }
    assert Secrets().mask(data) == {
        "note": "copied: ***",
        "env": {"HF_TOKEN": "***", "WANDB_API_KEY": "***", "TOKENIZERS_PARALLELISM": "true"},
        "argv": ["--api-key", "***", "--password=***", "--max-tokens", "9", "--eos-token", "</s>"],
        "args": {"api_key": "***", "input_key": "prompt"},
        "url": "etcd://root:***@head:2379",
    }


@pytest.mark.parametrize(
    "text",
    [
        *("+wandb.api_key={}", "env.MY_KEY={}", '{{"api_key":"{}"}}', "serve --api-key {} --fast"),
        *("HF_TOKEN={} serve", "--wandb-key={}", "https://me:{}@host/path"),
    ],
)
def test_a_secret_within_a_word_is_masked_and_the_rest_is_not(text):
    assert Secrets().mask([text.format("0123456789abcdef")]) == [text.format("***")]


def test_a_key_that_is_a_plain_word_is_no_secret():
    data = {"env": {"ROLE_KEY": "trainer"}, "note": "the token is missing in trainer/0"}
    assert Secrets().mask(data) == data


def test_vllm_servers_span_nodes_and_have_a_seed_each():
    role = {"module": "mine", "args": {"seed": "10"}}
    keys = {"allocation": "vllm:d2t2p2", "model": "m", "roles": {"rollout": role}}
    jobs = rendered(keys, nodes(2, 2, 2, 2, env={}))
    leader, follower = (" ".join(jobs[f"rollout/{n}"].argv) for n in (2, 3))
    shape = "--tensor-parallel-size 2 --pipeline-parallel-size 2 --distributed-executor-backend mp"
    meeting = "--master-addr 10.0.0.2 --master-port 3020 --seed 11"
    assert leader == (
        f"python -m mine --model m --host 10.0.0.2 --port 3000 {shape}"
        f" --nnodes 2 --node-rank 0 {meeting}"
    )
    assert follower == (
        f"python -m vllm.entrypoints.cli.main serve m --headless {shape}"
        f" --nnodes 2 --node-rank 1 {meeting}"
    )
    assert [jobs["rollout/3"].env[name] for name in ("VLLM_HOST_IP", "VLLM_PORT")] == [
        "10.0.0.3",
        "4040",
    ]
    assert (jobs["rollout/2"].live.http, jobs["rollout/3"].ready) == ("/health", None)
    with pytest.raises(SpecError, match="remove --tensor-parallel-size"):
        rendered(keys | {"roles": {"rollout": {"args": ["--tensor_parallel_size=2"]}}})


def test_a_layout_comes_first_and_others_get_what_it_leaves():
    layout = [{"node": "n1", "devices": "1"}, {"node": "n0", "devices": ["0", "1"]}]
    roles = {"rest": {"command": "x", "gpus": 1}, "pinned": {"command": "x", "layout": layout}}
    jobs = rendered({"roles": roles}, nodes(2, 2, env={}))
    assert {name: (job.node, job.env["CUDA_VISIBLE_DEVICES"]) for name, job in jobs.items()} == {
        "rest/0": ("n1", "0"),
        "pinned/0": ("n1", "1"),
        "pinned/1": ("n0", "0,1"),
    }
    with pytest.raises(Refusal, match="n1 has no device 1, but 0"):
        rendered({"roles": roles}, nodes(2, 1))


@pytest.mark.parametrize(
    "data",
    [
        *({name: "SECRET"} for name in ("PGPASSWORD", "accessToken", "x-api-key", "clientSecret")),
        {"HF_TOKEN_WRITE": "SECRET0123456789abc"},
        {"AZURE_STORAGE_KEY": "SECRET/0123456789+abcdefghijklmnop=="},
        {"HEADERS": "Authorization=Bearer SECRET,x=1"},
        {"REPO": "https://SECRET0123456789abcdef@host/x.git"},
        {"URL": "https://host/x?sv=1&sig=SECRET0123456789abcdef&se=2"},
        {"ANY": "hf_SECRET0123456789abcdefghijklmnopqrst"},
        {"PEM": "-----BEGIN OPENSSH PRIVATE KEY-----\nSECRET\n-----END OPENSSH PRIVATE KEY-----"},
        ["--header", "Authorization: Basic SECRET"],
        ['{"accessToken": "SECRET and more"}'],
        ["--api-key", "SECRET", "SECRET0123456789abc"],
        *([flag, "SECRET.xyz"] for flag in ("--secret_value", "--signing_key", "--api-keys")),
        *([flag, "SECRET"] for flag in ("--API_KEY_PROD", "--db-pass")),
        ["api_key = SECRET"],
    ],
)
def test_a_secret_is_known_by_the_words_of_its_name_or_by_its_form(data):
    assert "SECRET" not in str(Secrets().mask(data))


def test_what_only_sounds_like_a_secret_stays():
    words = ["--max_tokens", "4096", "--maxNewTokens=9", "--token_budget", "100", "eosToken=</s>"]
    words += ["--password_file", "/etc/secrets/db_password_1", "ssh://git@host/a", "hf_model_dir=x"]
    words += ["/models/hf_Meta-Llama-3-8B-Instruct-v2-merged", "--forward_pass", "two"]
    words += ["--metric_key_prefix", "eval_gsm8k_pass_at_1"]
    words += ["--data.key=train/part-000001.parquet", "--api-key", "k", "train_config_2024_v1.yaml"]
    assert Secrets().mask(words) == [*words[:-2], "***", words[-1]]


@pytest.mark.parametrize("unit", ["key{}=1,", "token{}=", "a{}.", "://{}:", "Bearer {}", "hf_{}"])
def test_masking_a_long_word_is_not_quadratic(unit):
    """Quadratic work on these 2 MB would take hours, far beyond the suite's own time limit."""
    assert Secrets().mask(["".join(map(unit.format, range(200_000)))])


def test_an_ipv6_address_gets_brackets_where_a_port_or_a_scheme_meets_it():
    words = ["{host}", "{host}:{port}", "http://{t.host}/", "[{host}]:80", "{host}:80"]
    node = attrs.evolve(nodes(0, env={"http_proxy": "p"})[0], address="fd00::1")
    job = rendered({"roles": {"t": {"command": ["x", *words]}}}, [node])["t/0"]
    in_brackets = ["[fd00::1]:1000", "http://[fd00::1]/", "[fd00::1]:80", "[fd00::1]:80"]
    assert job.argv[1:] == ("fd00::1", *in_brackets)
    assert job.env["no_proxy"].endswith(",fd00::1,[fd00::1]")


def test_an_inference_server_outlasts_a_warning_to_every_process(harness):
    (harness.folder / "server.py").write_text(
        "from job_helpers import *; os.kill(os.getpid(), signal.SIGUSR1); serve(); forever()"
    )
    server = {"engine": "sglang", "module": "server", "model": "m"}
    harness.run({"s": server, "t": {"command": "true"}}, "--cpu").ends_with(0)


def test_a_path_that_a_role_extends_keeps_its_pythons_folder():
    role = {"python": "/env/bin/python", "command": "tool", "env": {"PATH": "/own:{env.PATH}"}}
    job = rendered({"roles": {"t": role}}, nodes(0, env={"PATH": "/bin"}))["t/0"]
    assert job.env["PATH"] == "/own:/env/bin:/bin"


@pytest.mark.parametrize(("engine", "flag"), [("sglang", "--random-seed"), ("vllm", "--seed")])
def test_each_start_of_each_server_has_a_seed_of_its_own(engine, flag):
    role = {"engine": engine, "replicas": 3, "model": "m", "command": [], "args": [flag, "40"]}
    run = Simulation({"rollout": role}, nodes(3, env={}))
    for _ in range(3):
        run.command(commands.Restart, "rollout", ())
        run.obey()
    seeds = [int(job.argv[job.argv.index(flag) + 1]) for job in run.submitted]
    assert (seeds[:3], len(set(seeds))) == ([40, 41, 42], 12)


def test_a_router_comes_after_the_servers_and_takes_no_list_of_them():
    keys = {"allocation": "sglang[a]:d1+sglang[b]:d1", "model": "m"}
    job = rendered(keys | {"roles": {"r": {"engine": "sglang-router"}}})["r/0"]
    assert (job.env["GANGRUN_ROUTER_ROLES"], job.env["CUDA_VISIBLE_DEVICES"]) == ("a,b", "")
    with pytest.raises(SpecError, match="remove --worker-urls: its workers are the roles in"):
        rendered(keys | {"roles": {"r": {"engine": "sglang-router", "args": {"worker_urls": "x"}}}})
    with pytest.raises(SpecError, match="the run has no inference server"):
        rendered({"roles": {"r": {"engine": "sglang-router"}}})


def test_a_servers_flags_may_have_underscores():
    words = ["--data_parallel_size", "2", "--enable_expert_parallel"]
    keys = {"allocation": "vllm:t4", "model": "m", "roles": {"rollout": {"args": words}}}
    argv = rendered(keys)["rollout/0"].argv
    assert argv[argv.index("--tensor-parallel-size") + 1] == "2"


def test_sglang_takes_a_dp_size_of_one_only():
    def with_size(size):
        return {"roles": {"s": {"engine": "sglang", "model": "m", "args": {"dp_size": size}}}}

    assert flags(rendered(with_size(1))["s/0"])["--dp-size"] == "1"
    with pytest.raises(SpecError, match="run more servers"):
        rendered(with_size(2))


def test_a_slip_for_a_jobs_own_reference_is_pointed_out():
    command = ["x", "{prot}", "{Host}", "{ports}", "{port}", "{name}", "{post}", {"text": "{hots}"}]
    notes = plan({"roles": {"t": {"command": command}}}, nodes(0))[1].notes
    assert [note.split()[2] for note in notes] == ["{prot}", "{Host}", "{ports}"]


def test_a_trainer_has_as_long_to_save_as_under_torchrun():
    roles = {"t": {}, "s": {"service": True}, "own": {"grace": 0}}
    jobs = rendered({"roles": {name: {"command": "x", **keys} for name, keys in roles.items()}})
    assert [job.grace for job in jobs.values()] == [30, 10, 0]
