"""Real SGLang, on the CPU, on test hosts that have no route out."""

import contextlib
import json
import os
import shutil
import signal
import sys

import psutil
import pytest

from gangrun.testing.harness import Harness, eventually
from support import nodes, rendered
from support.example import EXAMPLE, assert_it_learnt, events_of, latest_start, paced, take_steps

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

ASK = """
    import urllib.request
    from gangrun import discovery
    (server,) = discovery.servers("rollout")
    body = {"input_ids": [1, 2, 3], "sampling_params": {"max_new_tokens": 4, "ignore_eos": True}}
    request = urllib.request.Request(
        server.url + "/generate", json.dumps(body).encode(), {"Content-Type": "application/json"})
    mark("tokens", json.load(urllib.request.urlopen(request))["output_ids"])
    mark("info", json.loads(fetch(server.address, "/server_info")))
"""


@pytest.fixture
def harness(testbed, tmp_path):
    with contextlib.closing(
        Harness(testbed.site("-e", "TORCH_COMPILE_DISABLE=1"), tmp_path)
    ) as harness:
        yield harness


def test_the_example_learns_while_a_server_is_killed_and_another_is_paused(
    harness, testbed, sglang_python
):
    live = "roles.rollout.live={interval: 0.5, timeout: 10, failures: 2}"
    words = [f"roles.rollout.python={sglang_python}", live, paced(harness.folder)]
    with testbed.etcd(harness.folder) as etcd:
        launch = harness.launch("--name-resolve", etcd.url, "sglang.yaml", *words, cwd=EXAMPLE)
        eventually(lambda: "rollout is ready" in launch.stderr, 600)
        take_steps(launch, 3)
        # A pause would abort a request, so wait until the trainer stands at its next save.
        eventually((launch.directory / "weights/draft/optimizer").exists)
        ranks = [latest_start(launch, f"trainer/{rank}") for rank in range(2)]
        os.kill(latest_start(launch, "rollout/1")["pid"], signal.SIGKILL)
        pause(harness, testbed, f"http://{launch.record['jobs'][0]['address']}")
        take_steps(launch, 3)
        eventually(lambda: events_of(launch, "recovered"), 600)
        (harness.folder / "allowed").write_text("1000")
        launch.ends_with(0, 600)
        assert etcd.entries() == {}
    assert_it_learnt(launch)  # That includes what SGLang generates, before and after the updates.
    assert events_of(launch, "admitted")
    assert [event["job"] for event in events_of(launch, "restart")] == ["rollout/1"]
    assert [latest_start(launch, f"trainer/{rank}") for rank in range(2)] == ranks
    assert b"stale" not in launch.log("trainer/1")
    assert b"crashed" not in launch.log("rollout/0")


def pause(harness, testbed, url):
    (harness.folder / "pause.py").write_text(
        "import time, urllib.error, urllib.request as web\n"
        "def post(path, headers={'Content-Type': 'application/json'}):\n"
        f"    web.urlopen(web.Request('{url}' + path, b'{{}}', headers))\n"
        "post('/pause_generation')\n"
        "for _ in range(30):\n"
        "    try:\n"
        f"        print(web.urlopen('{url}/ready').status)\n"
        "    except urllib.error.HTTPError as error:\n"
        "        print(error.code)\n"
        "    time.sleep(1)\n"
        "post('/continue_generation')\n"
    )
    # It is unready for longer than two probes could take, even if each ran into its time-out.
    assert testbed.sh("login", f"{sys.executable} {harness.folder}/pause.py") == "503\n" * 30


def test_a_tensor_parallel_server(harness, tiny_llama):
    roles = {"rollout": tiny_llama, "trainer": {"command": harness.python(ASK)}}
    harness.run(roles, "--cpu", allocation="sglang:t2+cpu").ends_with(0, 800)
    assert len(harness.await_mark("tokens")) == 4
    assert harness.await_mark("info")["tp_size"] == 2


def test_one_server_spans_two_hosts(testbed, tiny_llama, tmp_path):
    site = testbed.ssh_site("--hosts", "node[1-3]", "--cpu", "--gpus-per-node", "1")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        roles = {"rollout": tiny_llama, "trainer": {"command": harness.python(ASK)}}
        launch = harness.run(roles, allocation="sglang:t2+cpu").ends_with(0, 800)
    assert [job["node"] for job in launch.record["jobs"]] == testbed.nodes
    assert len(harness.await_mark("tokens")) == 4
    assert harness.await_mark("info")["nnodes"] == 2


KINDS = "tensor", "pipeline"
OLD_DP = {"dp_size": "2", "enable_dp_attention": True}
SEEDING = {"remote_instance_weight_loader_start_seed_via_transfer_engine": True}


@pytest.mark.parametrize(
    ("version", "own"),
    [("sglang-old", OLD_DP), ("sglang", OLD_DP | SEEDING), ("sglang-new", {"attn_dp_size": "2"})],
)
def test_our_flags_are_exactly_those_of_sglangs_parser(
    testbed, python_with, tmp_path, version, own
):
    sglang_python = python_with(version)
    features = {"disaggregation_mode": "prefill", "mem_fraction_static": "0.8", **own}
    keys = {"allocation": "sglang:t4p2", "model": "m", "roles": {"rollout": {"args": features}}}
    jobs = [rendered(keys | {"cpu": cpu}, nodes(4, 4))["rollout/0"] for cpu in (False, True)]
    (tmp_path / "parse.py").write_text(
        "import argparse, json\n"
        "from sglang.srt.server_args import ServerArgs\n"
        "parser = argparse.ArgumentParser(allow_abbrev=False)\n"
        "ServerArgs.add_cli_args(parser)\n"
        f"parsed = [vars(parser.parse_args(argv)) for argv in {[job.argv[3:] for job in jobs]}]\n"
        "print(json.dumps(parsed, default=str))\n"
    )
    output = testbed.sh("login", f"{sglang_python} {tmp_path}/parse.py")
    on_gpus, on_cpu = json.loads(output.splitlines()[-1])
    sizes = [on_gpus.get(f"{k[0]}p_size") or on_gpus[f"{k}_parallel_size"] for k in KINDS]
    assert [*sizes, on_gpus["nnodes"], on_gpus["port"]] == [4, 2, 2, 1000]
    assert on_gpus["disaggregation_bootstrap_port"] != 8998
    assert on_cpu["device"] == "cpu"


def test_the_error_of_a_failed_start_is_shown(harness, tiny_llama):
    model = shutil.copytree(tiny_llama["model"], harness.folder / "model")
    (model / "model.safetensors").write_text("half a download")
    rollout = tiny_llama | {"engine": "sglang", "model": str(model)}
    cause = harness.run({"rollout": rollout}, "--cpu").ends_with(137, 800).record["cause"]
    assert (cause["job"], cause["advice"]) == ("rollout/0", None)
    assert "SafetensorError" in "".join(cause["lines"]), cause


def test_a_scheduler_that_dies_under_a_client_is_the_cause(harness, tiny_llama):
    client = harness.python("while True:" + ASK)
    rollout = tiny_llama | {"engine": "sglang"}
    launch = harness.run({"rollout": rollout, "t": {"command": client}}, "--cpu")
    eventually(lambda: harness.marked("tokens"), 600)
    children = psutil.Process(latest_start(launch, "rollout/0")["pid"]).children()
    next(child for child in children if "scheduler" in str(child.cmdline())).kill()
    cause = launch.ends_with(137).record["cause"]
    assert cause["job"] == "rollout/0"
    assert "crashed with exit code -9" in "".join(cause["lines"]), cause
    assert b"CUDA coredumps" not in launch.log("rollout/0")
