"""The recipes, with stand-ins for the programs that need a GPU or are the user's own."""

import pytest

from gangrun.testing.harness import eventually
from support import ROOT

pytestmark = [pytest.mark.engines, pytest.mark.timeout(600)]

RECIPES = ROOT / "examples/recipes"
# As in SGLang and vLLM, a path with a slash at its end is only redirected.
SERVER = """
import http.server
from job_helpers import *
def flag(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"disaggregation_mode": flag("--disaggregation-mode"), "text": ROLE})
        self.send_response(307 if self.path[1:].endswith("/") else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())
    def do_POST(self):
        mark(ROLE, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()
http.server.ThreadingHTTPServer((flag("--host"), int(flag("--port"))), Handler).serve_forever()
"""


def write(harness, name, source, python="/usr/bin/env python3"):
    (path := harness.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{python}\nfrom job_helpers import *\n{source}")
    path.chmod(0o755)


def test_trl(on, frameworks):
    harness = on("ssh", "node[1-3]")
    write(harness, "trl", SERVER, frameworks)
    # A node's ranks share one pipe, where what they print can be mixed within a line.
    script = """
import accelerate, torch
accelerator = accelerate.Accelerator()
total = accelerator.reduce(torch.ones(1)).item()
answer = json.loads(fetch(sys.argv[-1].removeprefix("http://"), "/health"))
mark(f"rank{accelerator.process_index}", [total, answer["text"]])
torch.distributed.destroy_process_group()
"""
    write(harness, "grpo.py", script)
    fewer = (RECIPES / "trl.yaml").read_text().replace("--num_processes 16", "--num_processes 4")
    (harness.folder / "trl.yaml").write_text(fewer)
    settings = [f"roles.trainer.python={frameworks}", "env.ACCELERATE_USE_CPU=true"]
    settings += [f"roles.vllm.env.PATH={harness.folder}:{{env.PATH}}", "env.OMP_NUM_THREADS=1"]
    harness.launch("trl.yaml", *settings).ends_with(0, 500)
    assert [harness.await_mark(f"rank{rank}") for rank in range(4)] == [[4, "vllm"]] * 4


def test_prefill_and_decode(on, sglang_python):
    harness = on("slurm")
    write(harness, "stand-in/sglang/launch_server.py", SERVER)
    script = """
import urllib.request as web
body = json.dumps({"text": "1+1="}).encode()
request = web.Request(f"{sys.argv[-1]}/generate", body, {"Content-Type": "application/json"})
print("from", json.load(web.urlopen(request))["text"])
"""
    write(harness, "train.py", script)
    settings = [f"roles.{role}.env.PYTHONPATH=stand-in" for role in ("prefill", "decode")]
    settings += [f"roles.router.python={sglang_python}", "env.HF_HUB_OFFLINE=1"]
    launch = harness.launch(RECIPES / "prefill-decode.yaml", *settings).ends_with(0, 500)
    assert launch.stdout.count("from decode") == 8
    assert harness.await_mark("prefill")["bootstrap_port"]


def test_an_orchestrator_and_sandboxes(on):
    harness = on("slurm")
    write(harness, "stand-in/vllm/entrypoints/cli/main.py", SERVER)
    write(harness, "sandbox.py", "serve(); forever()")
    orchestrator = """
serve()
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
mark("reached", [fetch(a, "/health") for key in ("--servers", "--sandboxes") for a in given[key].split(",")])
await_mark("actor")
"""  # noqa: E501
    write(harness, "orchestrate.py", orchestrator)
    write(harness, "train.py", "await_mark('reached'); INDEX or mark('actor', fetch(sys.argv[-1]))")
    setting = "roles.rollout.env.PYTHONPATH=stand-in"
    harness.launch(RECIPES / "orchestrator.yaml", setting).ends_with(0)
    assert len(harness.await_mark("reached")) == 2 + 16
    assert harness.await_mark("actor") == "orchestrator.0"


def test_verl_gets_its_sixteen_devices(on, frameworks, quiet_ray):
    harness = on("slurm")
    script = """
import ray
given = dict(word.split("=") for word in sys.argv[1:])
ray.init()
bundles = [{"GPU": 1}] * int(given["trainer.n_gpus_per_node"])
groups = [ray.util.placement_group(bundles, "STRICT_PACK") for _ in range(int(given["trainer.nnodes"]))]
assert all(group.wait(60) for group in groups)
print("placed on", ray.cluster_resources()["GPU"])
"""  # noqa: E501
    write(harness, "verl/trainer/main_ppo.py", script)
    settings = [f"roles.{role}.python={frameworks}" for role in ("ray", "driver")]
    settings += ["roles.ray.args={include_dashboard: 'False', object_store_memory: 100000000}"]
    options = [f"-e{name}={value}" for name, value in quiet_ray.items()]
    recipe = ROOT / "examples/verl/run.yaml"
    launch = harness.launch(*options, recipe, *settings).ends_with(0, 500)
    assert "placed on 16.0\n" in launch.stdout
    eventually(lambda: not harness.survivors())
