"""Runs under faults. They need torch and the test kit, and so use this checkout's own gangrun."""

import contextlib
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

from gangrun.testing.harness import Harness, Site, eventually
from support.chaos import episode, site
from support.example import EXAMPLE, latest_start, steps_done

SCHEDULE = {60: "rollout/0", 160: "trainer/1", 260: "rollout/1", 360: "trainer/0"}
EPISODES = [  # The backend, whether it reconnects, the first seed, and how many.
    *[("local", False, 0, 20), ("ssh", False, 100, 14), ("slurm", False, 200, 14)],
    *[("local", True, 300, 22), *(("ssh", True, seed, 10) for seed in (400, 500, 600))],
]
STEPS, ROUNDS = 460, 3


def recovery(_):
    whole_run = [f"roles.{role}.restart.scope=run" for role in ("rollout", "trainer")]
    contestants = {"calm": ({}, []), "by role": (SCHEDULE, []), "whole run": (SCHEDULE, whole_run)}
    turns = [{name: _seconds(*how) for name, how in contestants.items()} for _ in range(ROUNDS)]
    calm, by_role, whole = (statistics.median(turn[name] for turn in turns) for name in contestants)
    print(f"\ntime lost to {len(SCHEDULE)} kills, beyond a calm {calm:.1f} s (median of {ROUNDS})")
    print(f"  by role    {by_role - calm:6.1f} s")
    print(
        f"  whole run  {whole - calm:6.1f} s  by role loses {(by_role - calm) / (whole - calm):.2f}"
    )


def _seconds(schedule, settings):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Harness(Site(), Path(folder))) as runner,
    ):
        began = time.perf_counter()
        launch = runner.launch(
            "run.yaml", f"roles.trainer.args.steps={STEPS}", *settings, cwd=EXAMPLE
        )
        for step, job in schedule.items():
            eventually(lambda step=step: steps_done(launch) >= step)
            os.kill(latest_start(launch, job)["pid"], signal.SIGKILL)
        launch.ends_with(0)
        return time.perf_counter() - began


def chaos(_):
    def episodes(backend, reconnect, first_seed, count):
        dealt = Counter()
        for seed in range(first_seed, first_seed + count):
            with site(backend) as (where, bed), tempfile.TemporaryDirectory() as folder:
                dealt += episode(where, bed, Path(folder), seed, 10, reconnect=reconnect)
        return dealt

    with ThreadPoolExecutor() as pool:
        dealt = sum(pool.map(episodes, *zip(*EPISODES, strict=True)), Counter())
    print(f"\n{dealt.total()} faults, with no survivor, no hang and no wrong exit code")
    for fault, count in dealt.most_common():
        print(f"  {count:3} {fault}")


def goodput(launch):
    """A crash, and then a hang that `hang_timeout` ends after 10 s."""
    run = Path(tempfile.mkdtemp()) / "run"
    keys = [f"--set=roles.trainer.{key}" for key in (f"python={sys.executable}", "hang_timeout=10")]
    work = ["--nproc-per-node=2", "--max-restarts=2", harness.JOBS / "known_faults.py"]
    offline = [*harness.alone(), "env", "GLOO_SOCKET_IFNAME=lo"]
    output = harness.output_of(*offline, launch, f"--run-dir={run}", *keys, *work)
    record = json.loads((run / "run.json").read_text())
    began, ended = (
        [harness.stamps(output, f"{at}{n}")[0] for n in range(3)] for at in ("began", "ended")
    )
    truth = {
        "starting": began[0] - record["created"],
        "training": sum(ended) - sum(began),
        "stalled": 10,
        "restarting": began[1] - ended[0] + began[2] - ended[1] - 10,
    }
    length = sum(record["goodput"].values())
    print(f"\nthe parts of a run of {length:.1f} s, by gangrun and by the script's own clock")
    for part, seconds in record["goodput"].items():
        error = abs(seconds - truth.get(part, 0)) / length
        print(
            f"  {part:12} {seconds:6.2f} {truth.get(part, 0):6.2f}  off by {error:.1%} of the run"
        )
