"""The timeline in a real browser, and a run of real SGLang under real Prometheus."""

import contextlib
import json
import operator
import os
import shlex
import signal
import subprocess
import sys
from urllib.parse import quote

import pytest
from playwright.sync_api import sync_playwright

from gangrun.testing.harness import eventually
from support import CACHE, ROOT, free_port, isolated
from support.example import events_of, latest_start
from support.history import HOSTILE, write_history
from support.outages import status

pytestmark = [pytest.mark.engines, pytest.mark.timeout(900)]
TOOLS, RULES = CACHE / "viewers/usr", ROOT / "examples/prometheus/alerts.yml"
ASKS = """
    import urllib.request
    from gangrun import discovery
    body = json.dumps({"input_ids": [1, 2], "sampling_params": {"max_new_tokens": 40}}).encode()
    while True:
        for server in discovery.wait_for("rollout", count=1):
            request = urllib.request.Request(server.url + "/generate", body, {"Content-Type": "application/json"})
            with contextlib.suppress(OSError):
                urllib.request.urlopen(request, timeout=60).read()
        time.sleep(0.1)
"""  # noqa: E501


@contextlib.contextmanager
def browser(folder):
    """Chromium, in a network that has only loopback."""
    libraries = ":".join(
        map(str, [*TOOLS.glob("lib/*-linux-gnu"), *TOOLS.glob("lib/*/pulseaudio")])
    )
    fonts = f"<fontconfig><dir>{TOOLS}/share/fonts</dir><dir>/usr/share/fonts</dir></fontconfig>"
    (folder / "fonts.conf").write_text(fonts)
    env = [f"LD_LIBRARY_PATH={libraries}", f"FONTCONFIG_FILE={folder}/fonts.conf"]
    command = [*isolated(), "env", *env, f"{TOOLS}/lib/chromium/chromium"]
    (program := folder / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"')
    program.chmod(0o755)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_of_a_thousand_jobs_in_a_browser(harness, scheme):
    run, complaints = write_history(harness.folder / "run", 488, 512, 50), []
    with browser(harness.folder) as chromium:
        page = chromium.new_page(color_scheme=scheme, viewport={"width": 1280, "height": 1000})
        for kind in ("console", "pageerror", "requestfailed"):
            page.on(kind, lambda what: complaints.append(str(what)))
        page.goto("file://" + harness.command("timeline", run).strip())
        page.screenshot(path=harness.folder / f"{scheme}.png", full_page=True)
        box = page.locator("#chart").bounding_box()
        assert box["y"] + box["height"] < 1000
        page.get_by_text("Show all 50").click()
        row = page.locator("#costs tr", has_text="</script>")
        row.locator("summary").click()
        assert HOSTILE in row.locator("pre").inner_text()
        row.get_by_role("button").click()
        page.locator("#chart").hover(position={"x": 210 + (box["width"] - 210) / 2, "y": 30})
        assert page.locator("#tip").inner_text().startswith("run: restarting for 3 min")
        assert HOSTILE in page.locator("#tip").inner_text()
        page.get_by_text("Show the whole run").click()
        box = page.locator("#chart").bounding_box()
        page.mouse.move(box["x"] + 400, box["y"] + 30)
        page.mouse.down()
        page.mouse.move(box["x"] + 500, box["y"] + 30)
        page.mouse.up()
        assert page.locator("#reset").is_visible()
        assert (page.title(), page.locator("img").count(), complaints) == ("grpo: cancelled", 0, [])


def test_prometheus_follows_sglang_through_a_restart_and_a_scale(on, testbed, tiny_llama):
    def query(expression):
        url = f"http://{web}/api/v1/query?query={quote(expression)}"
        script = f"import urllib.request as web; print(web.urlopen({url!r}).read().decode())"
        answer = testbed.sh("login", shlex.join([sys.executable, "-c", script]), check=False)
        return (
            [float(own["value"][1]) for own in json.loads(answer)["data"]["result"]]
            if answer
            else []
        )

    def serving():
        return len(query("increase(sglang:generation_tokens_total[5s]) > 0"))

    harness, web, node = on("local"), f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    (folder := harness.folder / "prom").mkdir()
    scrapes = [
        {"job_name": "node", "static_configs": [{"targets": [node]}]},
        {"job_name": "servers", "file_sd_configs": [{"files": [f"{folder}/*.json"]}]},
    ]
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": scrapes,
        "rule_files": [str(RULES)],
    }
    (harness.folder / "prometheus.yml").write_text(json.dumps(config))
    only_ours = [
        "--collector.disable-defaults",
        "--collector.textfile",
        f"--collector.textfile.directory={folder}",
    ]
    servers = [
        [TOOLS / "bin/prometheus-node-exporter", f"--web.listen-address={node}", *only_ours],
        [
            TOOLS / "bin/prometheus",
            f"--web.listen-address={web}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
        ],
    ]
    rollout = tiny_llama | {
        "engine": "sglang",
        "admission": "auto",
        "restart": {"max": 1, "scope": "gang"},
    }
    roles = {"rollout": rollout, "t": {"command": harness.python(ASKS)}}
    with contextlib.ExitStack() as stack:
        for command in servers:
            process = subprocess.Popen(
                [*testbed.prefix(), *command], cwd=harness.folder, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
        launch = harness.run(roles, "--cpu", prometheus={"dir": str(folder)}, metrics_interval=1)
        eventually(lambda: serving() == 1, 400)
        eventually(lambda: "TOKENS/S" in harness.command("status", launch.directory))
        os.kill(latest_start(launch, "rollout/0")["pid"], signal.SIGKILL)
        harness.command("scale", launch.directory, "rollout", 2)
        eventually(lambda: events_of(launch, "recovered") and serving() == 2, 400)
        eventually(lambda: query('max(gangrun_job_attempt{role="rollout"})') == [1])
        # After a late scrape, a series has no value until the next.
        eventually(lambda: query('gangrun_goodput_seconds{part="training"} > 0'))
        eventually(lambda: query("node_textfile_scrape_error") == [0])
        load = operator.itemgetter("running_requests", "waiting_requests", "tokens_per_second")
        eventually(lambda: None not in load(status(harness, launch)["jobs"][0]))
        [metrics] = folder.glob("*.prom")
        subprocess.run(
            [TOOLS / "bin/promtool", "check", "metrics"], input=metrics.read_bytes(), check=True
        )
        subprocess.run([TOOLS / "bin/promtool", "check", "rules", RULES], check=True)
        harness.command("stop", launch.directory)
        launch.ends_with(143)
        assert list(folder.iterdir()) == []
