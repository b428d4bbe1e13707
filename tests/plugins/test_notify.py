"""Webhooks, against receivers on loopback."""

import http.server
import json
import socket
import socketserver
import threading

import pytest

from gangrun.testing.harness import eventually
from gangrun_notify.webhooks import Webhook, close
from support import free_port

SHOUT = "print('<!channel> @here ``` <http://a|b>', os.environ['HF_TOKEN']); quit(7)"


@pytest.fixture
def receiver():
    posts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            is_busy = "busy" in self.path and len(posts) == 1
            self.send_response(429 if is_busy else 200 if "good" in self.path else 404)
            self.end_headers()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", posts
        server.shutdown()


def test_a_failure_a_hold_and_the_end_are_posted_as_text_and_as_data(harness, receiver):
    url, posts = receiver
    role = {"on_failure": "hold", "command": harness.python(SHOUT)}
    options = ["--debug", "-e", "HF_TOKEN=abcdefgh", f"--set=notify={url}/good/T0KEN"]
    launch = harness.run({"t": role}, *options)
    eventually(lambda: len(posts) == 2)
    harness.command("stop", launch.directory)
    launch.ends_with(7)
    assert [post["event"] for post in posts] == ["failure", "held", "end"]
    for post in posts:
        assert (post["run"], post["cause"]) == (launch.record["id"], launch.record["cause"])
        assert "&lt;!channel&gt; @\u200bhere ''' &lt;http://a|b&gt; ***" in post["text"]
    assert (posts[-1]["state"], posts[-1]["exit_code"]) == ("FAILED", 7)
    kept = [path for path in launch.directory.rglob("*") if path.is_file()]
    assert not [path for path in kept if "T0KEN" in path.read_text()]
    assert "T0KEN" not in harness.command("--dry-run", "--json", *options, "run0.json")


def test_discord_and_teams_get_their_own_forms(harness, receiver):
    url, posts = receiver
    urls = [f"{url}/api/webhooks/1/good", f"{url}/good/triggers/manual/paths/invoke?sig=x"]
    script = "for n in range(9): print(n, '[a](b) @everyone ``` \U0001f600' * 20)\nquit(7)"
    harness.run({"t": {"command": harness.python(script)}}, notify=urls).ends_with(7)
    [*_, discord], [*_, teams] = ([p for p in posts if key in p] for key in ("content", "type"))
    assert len(discord["content"].encode("utf-16-le")) <= 2 * 2000
    assert (discord["content"].count("```"), discord["allowed_mentions"]) == (2, {"parse": []})
    runs = [block["inlines"][0] for block in teams["attachments"][0]["content"]["body"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    assert "has ended: FAILED" in runs[0]["text"]


def test_a_busy_receiver_gets_the_message_again(harness, receiver):
    url, posts = receiver
    launch = harness.run({"t": {"command": "true"}}, notify=[f"{url}/good/busy"]).ends_with(0)
    assert ([post["event"] for post in posts], "webhook" in launch.stderr) == (["end"] * 2, False)


def test_a_lost_node_is_posted_once(harness, receiver):
    url, posts = receiver
    role = {"command": harness.python("os.kill(agent_pid(), signal.SIGKILL); forever()")}
    harness.site.env["HOOK"] = f"{url}/good"
    harness.run({"t": role}, notify=["{env.HOOK}"]).ends_with(1)
    assert [(post["event"], post["cause"]["node"]) for post in posts] == [
        ("node_lost", "localhost"),
        ("end", "localhost"),
    ]


def test_each_dead_receiver_costs_one_warning_and_holds_up_no_other(harness, receiver):
    url, posts = receiver
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = silent.getsockname()[1], free_port()
        urls = [
            *(f"http://127.0.0.1:{port}/T0KEN" for port in ports),
            f"{url}/T0KEN",
            f"{url}/good",
        ]
        launch = harness.run({"t": {"command": "false"}}, notify=urls).ends_with(1)
    assert [launch.stderr.count(f"webhook {number} ") for number in (1, 2, 3, 4)] == [1, 1, 1, 0]
    assert ("T0KEN" in launch.stderr, "plugin" in launch.stderr, len(posts)) == (False, False, 4)


@pytest.mark.parametrize(
    "url", ["h/T0KEN", "http://h/T0KEN/{env.UNSET}", "http://h/T0KEN,http://i"]
)
def test_what_is_no_url_is_refused(harness, url):
    launch = harness.run({"t": {"command": "true"}}, notify=[url]).ends_with(2)
    assert ("notify: entry 1 " in launch.stderr, "T0KEN" in launch.stderr) == (True, False)


def test_a_silent_receiver_costs_one_thread_however_many_messages_wait():
    said = []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        webhook = Webhook(f"http://127.0.0.1:{silent.getsockname()[1]}", 1, said.append)
        for number in range(2000):
            webhook.post({"number": number})
        assert [thread.name for thread in threading.enumerate()].count("gangrun-notify") == 1
    close([webhook])
    assert said == ["notify: webhook 1 is too slow, and may miss messages"]
