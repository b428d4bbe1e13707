"""What it costs that gangrun can say who hangs, and how soon it does."""

import contextlib
import json
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from harness import JOBS, alone, compare, output_of, running, stamps

from gangrun.policy.stalls import stacks, stragglers
from gangrun.policy.stalls.verdict import judge
from gangrun.testing.harness import eventually
from gangrun.why import Stall, Why
from support.ranks import entry, of_entries

PYTHON = f"--set=roles.trainer.python={sys.executable}"
TURN = 0.05
HANGS = """
import time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(100):
    dist.all_reduce(torch.ones(1))
time.sleep(3600) if dist.get_rank() == 37 else dist.barrier()
"""


def steps(launch):
    """The machine's speed drifts by more than a standby costs, so that is frozen now and then."""

    def ratio(*options):
        run = Path(tempfile.mkdtemp())
        work = [f"--run-dir={run}", PYTHON, "-eOMP_NUM_THREADS=1", *options, JOBS / "steps.py"]
        with running(*alone(), launch, *work, "2500") as family:
            standby = eventually(lambda: [p for p in family("python") if _is_standby(p)])[0]
            turns = list(_take_turns(standby))
            eventually(lambda: not family("python"))
        ends = stamps((run / "logs/trainer.0.log").read_text(), "step")

        def mean(spans):
            within = (e - b for b, e in pairwise(ends) if any(s < b < e < t for s, t in spans))
            return statistics.mean(within)

        return mean(turns[::2]) / mean(turns[1::2])

    def step(*options):
        command = [*alone(), launch, PYTHON, "-eOMP_NUM_THREADS=1", *options, JOBS / "steps.py"]
        ends = stamps(output_of(*command, "1000"), "step")
        return (ends[-1] - ends[0]) * 1000 / (len(ends) - 1)

    title = "a step while a standby imports, over one while that is frozen"
    compare(title, 5, gangrun=lambda: ratio("--max-restarts=1"))
    off = "--set=roles.trainer.inspect=false"
    compare("one rank's step, with a core free, ms", 9, gangrun=step, off=lambda: step(off))


def _is_standby(process):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process.pid}/oom_score_adj").read_text() == "1000\n"


def _take_turns(standby):
    """The spans in which it imports, each with one in which it is frozen, until it is done."""
    while True:
        spent, began = sum(standby.cpu_times()), time.time()
        time.sleep(TURN)
        if sum(standby.cpu_times()) == spent:
            return
        yield began, time.time()
        began, _ = time.time(), standby.suspend()
        time.sleep(TURN)
        yield began, time.time()
        standby.resume()


def why(launch):
    (script := Path(tempfile.mkdtemp()) / "train.py").write_text(HANGS)
    work = ["--run-dir", run := script.with_name("run"), "--nproc-per-node=64", PYTHON, script]

    def seconds():
        pid = json.loads((run / "run.json").read_text())["supervisor"]["pid"]
        began = time.perf_counter()
        answer = output_of("nsenter", f"--net=/proc/{pid}/ns/net", launch, "why", run)
        return "trainer/37 has not entered barrier" in answer and time.perf_counter() - began

    with running(*alone(), launch, *work):
        eventually(lambda: (run / "events.jsonl").exists() and seconds(), 900)
        compare("`launch why` for 64 ranks that hang, whole command, s", 9, gangrun=seconds)


def verdict(_):
    done = [entry("all_reduce", n, size=n % 4, at=n * 0.3) for n in range(400)]
    hung = [*done, entry("all_reduce", 400, retired=False)]
    usual, odd = (of_entries(0, 10_000, own) for own in (hung, done))
    jobs = {f"t/{n}": [(odd if n == 7777 else usual) | {"rank": n}] for n in range(10_000)}

    def timed(work):
        def seconds():
            began = time.perf_counter()
            work()
            return time.perf_counter() - began

        return seconds

    def explain():
        texts = {job: stacks.text(own) for job, own in jobs.items()}
        assert str(Why([Stall("t", *judge(jobs)[:3], texts)])).startswith("t/7777 has not")

    title = "a verdict over 10,000 ranks' records, s"
    compare(title, 5, hang=timed(explain), stragglers=timed(lambda: stragglers.find(jobs)))
