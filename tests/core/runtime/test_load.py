"""Servers' load, who waits for whom, and the files for Prometheus."""

import json
import os
import re
import signal

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gangrun import JobState
from gangrun.runtime.recording.balance import Balance
from gangrun.status import JobStatus
from gangrun.testing.harness import eventually
from support import rendered
from support.example import latest_start, why

VLLM = """
    import http.server
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            lines = ["# HELP vllm:num_requests_running 9", *["other 1"] * 20000]
            lines += [f'vllm:num_requests_running{{engine="{n}",model="a}} b"}} 2.0' for n in "01"]
            lines += ["vllm:num_requests_waiting 7.0", "vllm:num_requests_waiting_by_reason 7"]
            lines += [f"vllm:generation_tokens_total {time.monotonic() * 100}"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write("\\n".join(lines).encode() if self.path == "/metrics" else b"")
    address = os.environ["GANGRUN_HOST"], int(os.environ["GANGRUN_PORT"])
    http.server.HTTPServer(address, Page).serve_forever()
"""


def test_load_is_shown_and_prometheus_follows_the_servers(harness):
    def targets():
        found = [json.loads(path.read_text()) for path in folder.glob("*.json")]
        return {own["labels"]["index"]: own["targets"] for own in (found or [[]])[0]}

    (folder := harness.folder / "prom").mkdir()
    server = {"engine": "vllm", "command": harness.python(VLLM), "admission": "manual"}
    roles = {"s": server | {"restart": {"max": 1, "scope": "gang"}}, "t": {"command": "sleep 600"}}
    keys = {"name": 'a "b"\\', "metrics_interval": 0.2, "prometheus": {"dir": str(folder)}}
    launch = harness.run(roles, "--cpu", **keys)
    first = eventually(targets)
    eventually(lambda: why(harness, launch)["balance"])
    assert re.search(r"TOKENS/S\ns .* 4 +7 +\d+\n", harness.command("status", launch.directory))
    harness.command("scale", launch.directory, "s", 2)
    os.kill(latest_start(launch, "s/0")["pid"], signal.SIGKILL)
    eventually(lambda: len(now := targets()) == 2 and now["0"] != first["0"])
    [text] = (path.read_text() for path in folder.glob("*.prom"))
    metrics = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert {sample.labels["run_name"] for sample in metrics["gangrun_goodput_seconds"]} == {
        keys["name"]
    }
    assert [sample.value for sample in metrics["gangrun_job_attempt"]] == [1, 0, 0]
    harness.command("stop", launch.directory)
    assert re.search(
        r"t has waited for s \d+% of the time, with \d+ req", launch.ends_with(143).stderr
    )
    assert list(folder.iterdir()) == []


def test_a_folder_that_cannot_be_written_is_refused(harness):
    said = harness.command("--set=prometheus.dir=nowhere", "--no-python", "true", code=2)
    assert "prometheus.dir: nowhere is no folder" in said


@pytest.mark.parametrize(
    ("samples", "verdict"),
    [
        ([(0, 0.9)] * 8 + [(5, 0.9)] * 2, "s has waited for t 80% of the time, with no request"),
        ([(5, 0.0)] * 7 + [(0, 0.9)] * 3, "t has waited for s 70% of the time, with 5 requests"),
        ([(5, 0.9)] * 10, ""),
        ([(0, 0.0)] * 10, ""),
        ([(5, 0.0)] * 3, ""),
    ],
)
def test_who_has_mostly_waited(samples, verdict):
    def job(role, **use):
        usual = dict.fromkeys(("pid", "address", "exit_code")) | {"node": "n", "devices": ()}
        return JobStatus(
            name=role, role=role, state=JobState.RUNNING, ready=True, attempt=0, **usual, **use
        )

    balance = Balance({"t"})
    for requests, busy in samples:
        ranks = [job("t", cpu=1, device_utilization=own) for own in (busy, 1)]
        balance.add([job("s", running_requests=requests), *ranks])
    assert balance.verdict()[: len(verdict) or None] == verdict


@pytest.mark.parametrize(("args", "is_on"), [({}, True), ({"enable_metrics": False}, False)])
def test_sglang_has_its_metrics_on_unless_told_otherwise(args, is_on):
    job = rendered({"allocation": "sglang:d1", "model": "m", "roles": {"rollout": {"args": args}}})
    assert ("--enable-metrics" in job["rollout/0"].argv, bool(job["rollout/0"].metrics)) == (
        is_on,
    ) * 2


def test_sglangs_requests_count_once_and_its_tokens_while_they_are_made(harness):
    page = """[f'sglang:num_running_reqs{{tp="0",priority="{p}"}} 3' for p in ("", 1)]
            lines += ['sglang:num_queue_reqs{tp="0"} 5', "sglang:generation_tokens_total 0"]
            for mode, n in (("decode", 100), ("prefill_cache", 9000)):
                lines += [f'sglang:realtime_tokens_total{{mode="{mode}"}} {time.monotonic() * n}']
    """
    script = re.sub(r'(?s)\["# HELP.*100}"\]', lambda _: page.strip(), VLLM)
    server = {"engine": "sglang", "command": [*harness.python(script), "--enable-metrics"]}
    roles = {"s": server, "t": {"command": "sleep 600"}}
    launch = harness.run(roles, "--cpu", metrics_interval=0.2)
    eventually(lambda: launch.directory.joinpath("metrics.jsonl").exists())
    eventually(lambda: re.search(r" 3 +5 +\d{2,3}\n", harness.command("status", launch.directory)))
