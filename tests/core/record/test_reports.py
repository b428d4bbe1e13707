"""What gangrun's own words must say, and what they must not pass on."""

import pytest

from gangrun.plan.secrets import Secrets
from gangrun.testing.harness import eventually

KEY = "madeUp0123456789abcdef"


def test_a_checks_key_and_escapes_reach_no_message_and_no_record(harness):
    printed = r"\033]0;title\007\033[2Jbad madeUp01\033[1m23456789abcdef\033[0m link"
    (harness.folder / "check.sh").write_text(f"test ! -e broken || ! printf '{printed}'")
    cluster = {"checks": [["sh", "check.sh", "--api-key", KEY]]}
    roles = {"t": {"command": ["sh", "-c", "touch broken; exit 1"], "restart": {"max": 1}}}
    launch = harness.run(roles, cluster=cluster).ends_with(1)
    harness.command("timeline", launch.directory)
    files = [
        (launch.directory / name).read_text()
        for name in ("run.json", "events.jsonl", "timeline.html")
    ]
    doctor = harness.command("doctor", "run0.json", code=1)
    for text in (launch.stderr, doctor, *files):
        assert not [bad for bad in (KEY[:8], "\x1b", "\\u001b", "\x07", "0;title") if bad in text]
    assert "bad *** link" in launch.stderr
    assert "bad *** link" in doctor


@pytest.mark.parametrize(
    "env",
    [
        {"SLACK_WEBHOOK_URL": f"https://chat.example/{KEY}"},
        {"ALERTS": f"https://hooks.slack.com/services/T0/B0/{KEY}"},
        {"A": f"https://discord.com/api/webhooks/12/{KEY}"},
        {"A": f"https://x.webhook.office.com/webhookb2/{KEY}/IncomingWebhook/1"},
        {"A": f"https://open.feishu.cn/open-apis/bot/v2/hook/{KEY}"},
        {"A": f"curl https://api.telegram.org/bot1:{KEY}/sendMessage"},
    ],
)
def test_a_webhooks_url_is_a_secret_under_any_name(env):
    secrets = Secrets()
    assert KEY not in str(secrets.mask({"env": env}))
    assert KEY not in secrets.clean(f"cannot post to {next(iter(env.values()))}")


def test_a_part_of_a_secret_is_masked_too():
    (secrets := Secrets()).learn({"WEBHOOK": "https://a.example/T0/B0/0a1b2c3d4e5f", "TOKEN": KEY})
    assert secrets.clean("with url: /T0/B0/0a1b2c3d4e5f") == "with url: /***"
    assert secrets.clean(f"x {KEY[:-2]} ... {KEY[3:]} y") == "x *** ... *** y"


def test_other_urls_are_no_secrets():
    env = {"A": "https://github.com/a/hooks/tree/main", "HOOK": "https://example.com/docs"}
    assert Secrets().mask(env) == env


@pytest.mark.parametrize("shell", ["exec", ""], ids=["itself", "a child"])
def test_the_report_names_a_job_that_needed_sigkill(harness, shell):
    deaf = f"""{shell} sh -c 'trap "" TERM; touch up; exec sleep 600'; exit"""
    roles = {"t": {"command": ["sh", "-c", deaf], "grace": 0.2}, "u": {"command": "sleep 600"}}
    launch = harness.run(roles, "--detach").ends_with(0)
    eventually((harness.folder / "up").exists)
    harness.command("stop", launch.directory)
    assert "\n  t/0 needed SIGKILL" in harness.command("wait", launch.directory, code=143)
