"""`--debug`, and the logger behind it."""

import logging

import pytest

import gangrun
from gangrun.testing import FakeLauncher

SECRETS = ["hf_0123456789abcdef", "sk-a'b\\c-123456", "s3c"]
COMMAND = ["sh", "-c", "echo $HF_TOKEN; exit 3", "--api-key", SECRETS[1], "--password", SECRETS[2]]


@pytest.mark.parametrize(
    ("backend", "calls"),
    [
        ("local", ["gangrun running"]),
        ("ssh", ["connecting to root@"]),
        ("slurm", ["running salloc", "running srun"]),
        ("detached", ["sbatch --parsable", "running srun", "scontrol --details show job"]),
    ],
)
def test_it_has_events_actions_and_scheduler_calls_but_no_secret(backend, calls, request, harness):
    if backend == "ssh":
        harness.site = request.getfixturevalue("testbed").ssh_site("--hosts", "node1")
    elif backend != "local":
        harness.site = request.getfixturevalue("slurm").site("--backend", "slurm")
    options = ["--debug", *["--detach"] * (backend == "detached")]
    launch = harness.run({"w": {"command": COMMAND, "env": {"HF_TOKEN": SECRETS[0]}}}, *options)
    launch.ends_with(0 if backend == "detached" else 3).await_end()
    log = (launch.directory / "debug.log").read_text()
    for text in ("event Exited", "action Submit", '"--api-key", "***"', *calls):
        assert text in log
    assert [part for part in (SECRETS[0], "c-123456", SECRETS[2]) if part in log] == []


def test_gangrun_is_silent_unless_asked_and_a_run_logs_only_itself(caplog):
    def run(**keys):
        fake = FakeLauncher(exits={"quick/0": [0]})
        return gangrun.launch(keys, launcher=fake, console=False)

    quick = {"quick": {"command": "x"}}
    with run(debug=True) as debugged, run(roles=quick) as other:
        other.wait()
        debugged.add("x", {"command": "x", "env": {"DSN": "hunter2"}})
    assert "event Interrupt" in (log := (debugged.directory / "debug.log").read_text())
    assert "quick" not in log
    assert "hunter2" not in log
    assert not (other.directory / "debug.log").exists()
    run(roles=quick).wait()
    assert caplog.records == []
    with caplog.at_level(logging.DEBUG, "gangrun"):
        run(roles=quick).wait()
    assert "action Submit" in caplog.text
