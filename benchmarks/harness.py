"""What the benchmarks share: an installed wheel, and fair turns."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import SERVERS  # noqa: E402

os.environ["PATH"] += f":{SERVERS}/usr/bin:{SERVERS}/usr/sbin:/usr/sbin:/sbin"


def install_wheel(folder):
    """The path of `launch`, installed as users have it: an editable install starts differently."""
    subprocess.run([ROOT / "scripts/make-venv", folder / "venv"], check=True)
    install = [folder / "venv/bin/pip", "install", "--quiet", ROOT]
    subprocess.run(install, check=True, stderr=subprocess.DEVNULL)
    os.environ["GANGRUN_HOME"] = str(folder / "runs")
    return str(folder / "venv/bin/launch")


def output_of(command, env):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def whole(*command, env=None):
    """A contestant that is timed from its start to its exit."""

    def seconds():
        began = time.perf_counter()
        output_of(command, env)
        return time.perf_counter() - began

    return seconds


def until_last_stamp(*command, env=None):
    """A contestant whose jobs each print the time."""

    def seconds():
        began = time.time()
        return max(float(line.split()[-1]) for line in output_of(command, env).splitlines()) - began

    return seconds


def compare(title, rounds, **contestants):
    """Each takes its turn in every round, after one round to warm up. The first is ours."""
    turns = [{name: run() for name, run in contestants.items()} for _ in range(rounds + 1)][1:]
    medians = {name: statistics.median(turn[name] for turn in turns) for name in contestants}
    ours = next(iter(medians.values()))
    print(f"\n{title} (median of {rounds})")
    for name, median in medians.items():
        ratio = "" if median is ours else f"gangrun takes {ours / median:.2f} of this"
        print(f"  {name:10} {median:6.3f} s  {ratio}")
