"""SGLang's real router, on test hosts that have no route out."""

import contextlib
import json
import os
import signal
import sys

import pytest

from gangrun.testing.harness import Harness, eventually
from support.example import latest_start

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]

TRAINER = """
import json, os, time, urllib.request as web
body = {"input_ids": [1, 2, 3], "sampling_params": {"max_new_tokens": 4, "ignore_eos": True}}
url = f"http://{os.environ['GANGRUN_ROUTER_ADDRS']}/generate"
answer = web.urlopen(web.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"}))
print("tokens:", len(json.load(answer)["output_ids"]))
time.sleep(900)
"""  # noqa: E501
# This job writes down both views, and admits servers when it is told to.
OBSERVER = """
    from gangrun import discovery
    while True:
        workers = json.loads(fetch(os.environ["GANGRUN_ROUTER_ADDRS"], "/workers"))["workers"]
        roles = sys.argv[1:]
        listed = [server for role in roles for server in discovery.servers(role)]
        waiting = [server for role in roles for server in discovery.waiting(role)]
        routed = sorted([w["url"], w["worker_type"], w.get("bootstrap_port")] for w in workers if w["is_healthy"])
        mark("views", [routed, sorted(server.url for server in listed), len(waiting)])
        for server in waiting * marked("admit"):
            discovery.admit(server)
        time.sleep(0.1)
"""  # noqa: E501
STAND_IN = """
    import http.server
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"disaggregation_mode": ROLE}).encode())
    address = os.environ["GANGRUN_HOST"], int(os.environ["GANGRUN_PORT"])
    http.server.ThreadingHTTPServer(address, Handler).serve_forever()
"""


@pytest.fixture
def harness(testbed, tmp_path):
    with contextlib.closing(Harness(testbed.site(), tmp_path)) as harness:
        yield harness


def observer(*roles):
    command = [*Harness.python(OBSERVER), *roles]
    return {"service": True, "after": ["router"], "python": sys.executable, "command": command}


def router(python, **keys):
    return {"engine": "sglang-router", "python": python, "env": {"HF_HUB_OFFLINE": "1"}, **keys}


def await_views(harness, offered, waiting=0):
    def agree():
        routed, listed, held_back = harness.await_mark("views")
        is_equal = [url for url, *_ in routed] == listed
        return is_equal and (len(listed), held_back) == (offered, waiting) and [routed]

    return eventually(lambda: harness.marked("views") and agree(), 600)[0]


def test_the_daily_loop_behind_the_router(harness, tiny_llama, sglang_python):
    (script := harness.folder / "train.py").write_text(f"typo\n{TRAINER}")
    rules = {"admission": "manual", "drain": 0}
    roles = {
        "rollout": tiny_llama | {"engine": "sglang"} | rules,
        "router": router(sglang_python),
        "observer": observer("rollout"),
        "t": {"command": "python train.py", "on_failure": "hold"},
    }
    launch = harness.run(roles, "--cpu")
    eventually(lambda: "the run holds" in launch.stderr, 600)
    await_views(harness, 1)
    first = latest_start(launch, "rollout/0")

    script.write_text(TRAINER)
    harness.command("restart", launch.directory)
    eventually(lambda: b"tokens: 4" in launch.log("t/0"))
    await_views(harness, 1)

    harness.command("scale", launch.directory, "rollout", 2)
    await_views(harness, 1, waiting=1)
    harness.mark("admit")
    await_views(harness, 2)

    harness.command("scale", launch.directory, "rollout", 1)
    await_views(harness, 1)

    assert latest_start(launch, "rollout/0") == first
    launch.send(signal.SIGTERM)
    launch.ends_with(143)
    eventually(lambda: not harness.survivors())


def test_prefill_and_decode_servers_keep_their_kinds_with_any_store(harness, sglang_python):
    server = {"service": True, "ready": {"tcp": True}, "command": harness.python(STAND_IN)}
    roles = {
        "prefill": server | {"ports": ["bootstrap"]},
        "decode": server | {"restart": {"max": 1, "scope": "gang"}, "admission": "manual"},
        "router": router(sglang_python, after="prefill,decode", args={"pd_disaggregation": True}),
        "observer": observer("prefill", "decode"),
    }
    launch = harness.run(roles, name_resolve=f"file://{harness.folder}/names")
    kinds = {kind: port for _, kind, port in await_views(harness, 2)}
    (entry,) = harness.folder.glob("names/**/prefill/*")
    assert kinds == {"prefill": json.loads(entry.read_text())["ports"]["bootstrap"], "decode": None}
    os.kill(latest_start(launch, "decode/0")["pid"], signal.SIGKILL)
    await_views(harness, 1, waiting=1)
    harness.mark("admit")
    assert {kind for _, kind, _ in await_views(harness, 2)} == kinds.keys()
    launch.send(signal.SIGTERM)
    launch.ends_with(143)
