"""vLLM's own wheel cannot serve on a CPU, but its parser runs there, and its start fails."""

import contextlib
import json

import pytest

from gangrun.testing.harness import Harness
from support import dry_run, isolated, nodes, python, rendered
from support.areal import V10, words

pytestmark = pytest.mark.engines

PARSE = """
import argparse, json, sys, vllm.platforms.cpu
vllm.platforms._current_platform = vllm.platforms.cpu.CpuPlatform()  # Old ones find no device.
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser = FlexibleArgumentParser()
serve = ServeSubcommand()
known = serve.subparser_init(parser.add_subparsers(dest="subparser"))._option_string_actions
results = []
for argv in json.loads(sys.argv[1]):
    assert {word for word in argv if word.startswith("--")} <= known.keys(), argv
    serve.validate(parsed := parser.parse_args(argv))
    results.append(vars(parsed))
print(json.dumps(results, default=str))
"""


@pytest.mark.parametrize("version", ["vllm-old", "vllm", "vllm-new"])
def test_our_command_lines_pass_vllms_parser(python_with, harness, version):
    keys = {"allocation": "vllm:t4p2", "model": "m"}
    keys["roles"] = {
        "rollout": {"args": {"gpu_memory_utilization": "0.8", "api_server_count": "2"}}
    }
    lines = [job.argv[3:] for job in rendered(keys, nodes(4, 4)).values()]
    lines.append(["serve", *dry_run(harness, *words(harness, V10))["llm_server/1"]["argv"][3:]])
    keys["roles"]["rollout"]["args"] = {"data_parallel_size": "4", "enable_expert_parallel": True}
    lines += [
        job.argv[3:] for job in rendered(keys | {"allocation": "vllm:t8"}, nodes(4, 4)).values()
    ]
    how = {"env": {"VLLM_TARGET_DEVICE": "cpu"}, "executable": python_with(version)}
    said = python(harness.folder, "-c", PARSE, json.dumps(lines), prefix=isolated(), **how)
    leader, follower, areal, *experts = json.loads(said.splitlines()[-1])
    names = "model_tag tensor_parallel_size pipeline_parallel_size nnodes node_rank headless"
    assert [leader[name] for name in names.split()] == ["m", 4, 2, 2, 0, False]
    assert [follower[name] for name in names.split()] == ["m", 4, 2, 2, 1, True]
    assert (leader["port"], leader["master_port"], follower["master_port"]) == (1000, 1020, 1020)
    assert leader["api_server_count"] == 2
    assert "--api-server-count" not in lines[1]  # A follower serves no API.
    assert (areal["seed"], areal["enable_prefix_caching"]) == (8, False)
    assert [(e["tensor_parallel_size"], e["data_parallel_size"]) for e in experts] == [(2, 4)] * 2


@pytest.mark.timeout(600)
def test_the_error_of_a_failed_start_is_found_above_its_wrappers(python_with, testbed, tmp_path):
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 128}
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_attention_heads": 2}))
    role = {"engine": "vllm", "python": python_with("vllm"), "model": str(tmp_path)}
    role["args"] = {"skip_tokenizer_init": True}
    role["env"] = {"VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}
    with contextlib.closing(Harness(testbed.site(), tmp_path)) as harness:
        launch = harness.run({"rollout": role}, "--cpu").ends_with(1, 550)
    assert b"See root cause above" in launch.log("rollout/0")
    cause = launch.record["cause"]
    assert (cause["job"], cause["advice"]) == ("rollout/0", None)
    assert cause["lines"][-1].startswith("AttributeError: '_OpNamespace' '_C' object"), cause
