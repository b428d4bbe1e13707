"""Large runs. As a script, it carries one through the real planner and supervisor."""

import json
import os
import sys
import time
from pathlib import Path

import gangrun
from gangrun.testing import FakeLauncher

ROUNDS = 5


def scale(launch):
    import harness

    def contestant(jobs):
        python = Path(launch).with_name("python")
        return lambda: json.loads(harness.output_of(python, __file__, str(jobs)))

    titles = ["planner and supervisor, with failures: s", "the same: MB beyond the imports"]
    harness.compare(titles, ROUNDS, **{f"{n} jobs": contestant(n) for n in (10_000, 1000)})


def status(launch):
    import harness

    from gangrun.testing.harness import eventually
    from support.history import write_history

    def output(*words):
        return harness.output_of(launch, *words).strip()

    run = output("--detach", "--cpu", "--nproc-per-node", "1000", "--no-python", "sleep", "600")
    try:
        eventually(lambda: "1000 ready" in output("status", run))
        title = "status of a live run with 1,000 jobs, s"
        harness.compare(title, rounds=11, gangrun=harness.whole(launch, "status", run))
    finally:
        output("stop", run)
    stored = write_history(Path(os.environ["GANGRUN_HOME"], "long"), 488, 512, 186)
    size = (stored / "events.jsonl").read_text().count("\n")
    harness.compare(
        f"a stored run of 1,000 jobs and {size:,} events, whose run.json lacks its goodput, s",
        rounds=5,
        status=harness.whole(launch, "status", stored),
        timeline=harness.whole(launch, "timeline", stored),
        trace=harness.whole(launch, "timeline", stored, "--format=trace"),
    )


def carry(jobs):
    """Half are servers, of which one in fifty fails in turn. Then a rank fails."""
    half = jobs // 2
    fake = FakeLauncher(nodes=jobs // 8)
    spec = {
        "allocation": f"sglang:d{half}+fsdp:d{half}",
        "model": "m",
        "env": {"https_proxy": "http://proxy.invalid"},
        "roles": {
            "rollout": {"restart": {"max": jobs, "scope": "gang"}, "admission": "auto"},
            "trainer": {"command": "train", "restart": {"max": 1, "scope": "role"}},
        },
    }
    with gangrun.launch(spec, launcher=fake, console=False) as run:
        events = run.events()
        run.endpoints("trainer")
        for job in [*(f"rollout/{index}" for index in range(0, half, 50)), "trainer/3"]:
            fake.exit(job, 1)
            next(event for event in events if event["event"] == "recovered")
        for index in range(half):
            fake.exit(f"trainer/{index}")
        assert run.wait().exit_code == 0


def _megabytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


if __name__ == "__main__":
    carry(16)  # It makes the imports.
    before, began = _megabytes(), time.perf_counter()
    carry(int(sys.argv[1]))
    print(json.dumps([time.perf_counter() - began, _megabytes() - before]))
