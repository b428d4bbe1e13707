"""An AReaL-style config, with real SGLang and a real etcd."""

import contextlib
import getpass

import pytest

from gangrun.testing.harness import Harness
from support.areal import V04, words

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

TRAINER = """
import etcd3, urllib.request
from job_helpers import *
root = f"{sys.argv[-1].partition('=')[2]}/sums/first/gen_servers"
host, port = sys.argv[-2].partition("=")[2].split(":")
found = [value.decode() for value, _ in etcd3.client(host, int(port)).get_prefix(root + "/")]
assert found == [os.environ["AREAL_LLM_SERVER_ADDRS"]], found
body = {"input_ids": [1, 2, 3], "sampling_params": {"max_new_tokens": 4, "ignore_eos": True}}
request = urllib.request.Request(
    f"http://{found[0]}/generate", json.dumps(body).encode(), {"Content-Type": "application/json"})
mark("tokens", json.load(urllib.request.urlopen(request))["output_ids"])
mark("info", json.loads(fetch(found[0], "/server_info")))
"""


def test_the_trainer_finds_sglang(testbed, tiny_llama, python_with, tmp_path):
    with (
        contextlib.closing(Harness(testbed.site(), tmp_path)) as harness,
        testbed.etcd(tmp_path) as etcd,
    ):
        line = words(
            harness,
            V04,
            *("allocation_mode=sglang:d1+d1", f"actor.path={tiny_llama['model']}"),
            *(
                "+sglang={skip_tokenizer_init:true,context_length:64,dtype:float32}",
                "~sglang.cuda_graph_bs",
            ),
            "cluster.name_resolve.type=etcd3",
            f"+cluster.name_resolve.etcd3_addr={etcd.url[7:]}",
            f"+user={getpass.getuser()}",
        )
        (tmp_path / "train.py").write_text(TRAINER)
        options = ["--cpu", "--set", f"roles.llm_server.python={tiny_llama['python']}"]
        options += ["--set", f"roles.trainer.python={python_with('etcd3')}"]
        options += [f"-e{name}={value}" for name, value in tiny_llama["env"].items()]
        harness.launch(*options, *line).ends_with(0, 800)
        assert etcd.entries() == {}
    assert len(harness.await_mark("tokens")) == 4
    info = harness.await_mark("info")
    assert (info["random_seed"], info["chunked_prefill_size"]) == (7, -1)
