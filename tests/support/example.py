import json
import re
from concurrent.futures import ThreadPoolExecutor, wait

from gangrun.testing.harness import eventually
from support import ROOT

EXAMPLE = ROOT / "examples/rl"
MARK_IMPORT = "import os; os.mkdir(f'{__name__}.imported.{os.getpid()}')\n"
_PACED = """
import os, sys, time
def wait(event, args):
    if event == "os.rename" and (step := os.path.basename(args[1])).isdigit():
        while not os.path.exists({0!r}) or int(step) > int(open({0!r}).read() or 0):
            time.sleep(0.02)
sys.addaudithook(wait)
"""


def assert_it_learnt(launch):
    said = launch.log("trainer/0").decode()
    rewards = [float(value) for value in re.findall(r"mean reward ([\d.]+)", said)]
    assert rewards[0] < 0.25
    assert rewards[-1] > 0.7
    before, *_, after = (line.split() for line in re.findall(r"servers count: (.*)", said))
    right = ["".join(str((start + n) % 10) for n in range(4)) for start in range(10)]
    assert len(set(before) & set(right)) <= 1
    assert len(set(after) & set(right)) >= 5


def events_of(launch, kind):
    lines = (launch.directory / "events.jsonl").read_text().split("\n")[:-1]
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def latest_start(launch, job):
    """It waits for the first, since a job may print before its start is recorded."""
    return eventually(lambda: [e for e in events_of(launch, "started") if e["job"] == job])[-1]


def steps_done(launch):
    return max((int(path.name) for path in launch.directory.glob("weights/[0-9]*")), default=0)


def paced(folder):
    """An override under which each save of the trainer waits for `take_steps`."""
    (folder / "sitecustomize.py").write_text(_PACED.format(str(folder / "allowed")))
    return f"roles.trainer.env.PYTHONPATH={folder}"


def take_steps(launch, count):
    (launch.directory.parent / "allowed").write_text(str(target := steps_done(launch) + count))
    eventually(lambda: steps_done(launch) >= target)


def why(harness, launch):
    return json.loads(harness.command("why", launch.directory, "--json"))


def await_warm(launch, timeout=120):
    """Wait until every job has a standby ready."""

    def is_warm():
        assert launch.process.poll() is None, launch.stderr
        path = launch.directory / "run.json"  # It is empty while it only claims the folder.
        jobs = launch.record["jobs"] if path.exists() and path.stat().st_size else []
        return jobs and all(job["warm"] for job in jobs)

    eventually(is_warm, timeout)


def await_imported_ahead(folder, module, timeout=120):
    """Wait until a standby, too, has imported the module, which begins with `MARK_IMPORT`.

    If a job pauses between its imports, its standby is first ready with the earlier ones alone.
    """
    eventually(lambda: len(list(folder.glob(f"{module}.imported.*"))) > 1, timeout)


def learns_while_nodes_come_and_go(harness, new):
    """On two nodes at first. A third joins and gets a server, and then rank 0's is drained."""

    def statuses():
        return json.loads(harness.command("status", "--json", launch.directory))["nodes"]

    words = ["--nnodes=2", "run.yaml", paced(harness.folder), "roles.rollout.drain=2"]
    launch = harness.launch(*words, cwd=EXAMPLE)
    eventually(lambda: "rollout is ready" in launch.stderr or launch.process.poll(), 300)
    take_steps(launch, 3)
    harness.command("join", launch.directory, new)
    [joined] = eventually(lambda: [name for name, own in statuses().items() if own == "spare"])
    harness.command("scale", launch.directory, "rollout", 3)
    assert latest_start(launch, "rollout/2")["node"] == joined
    first = latest_start(launch, "trainer/0")["node"]
    with ThreadPoolExecutor() as pool:
        drained = pool.submit(harness.command, "drain", launch.directory, first)
        # The trainer admits servers only between steps, and must not finish meanwhile.
        while not wait([drained], 2).done:
            take_steps(launch, 1)
    assert f"given up: {first}" in drained.result()
    (harness.folder / "allowed").write_text("1000")
    assert_it_learnt(launch.ends_with(0))
    assert [b"did not answer" in launch.log(f"trainer/{n}") for n in range(2)] == [False, False]
    assert (len(events_of(launch, "restart")), events_of(launch, "failure")) == (1, [])
    eventually(lambda: not harness.site.holds_nodes())
