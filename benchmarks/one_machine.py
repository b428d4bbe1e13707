"""gangrun beside torchrun, TorchX and mpirun, on one machine."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from harness import (
    JOBS,
    alone,
    compare,
    floor,
    mpirun,
    output_of,
    random_pause,
    running,
    stamps,
    torchrun,
    torchx,
    whole,
    with_devices,
)

from gangrun.testing.harness import eventually

LINE, LINES = "step 0000001 loss 0.6931 reward 0.5000 lr 1.0e-06 tokens/s 12345.6", 250_000
REST = 30


def _exiting(launch, count, rounds, **others):
    work = ["--nproc-per-node", str(count), "--no-python", "true"]
    launchers = {"gangrun": [launch], "torchrun": torchrun(), "floor": floor()}
    contestants = {name: [*command, *work] for name, command in launchers.items()} | others
    timed = {name: whole(*alone(), *command) for name, command in contestants.items()}
    compare(f"{count} jobs that exit at once, whole command, s", rounds, **timed)


def start(launch):
    by_torchx = [*torchx(), "utils.sh", "--num_replicas", "8", "true"]
    _exiting(launch, 8, 11, torchx=by_torchx, mpirun=[*mpirun(), "-n", "8", "true"])


def many(launch):
    _exiting(launch, 256, 7)  # mpirun hangs on so many.


def failure(launch):
    def contestant(*command):
        def figures():
            job = [sys.executable, JOBS / "with_children.py", random_pause()]
            output = output_of(*alone(), *command, *job, fails=True)
            seconds = time.time() - stamps(output, "died")[0]
            return seconds, sum(map(_kill_if_left, stamps(output, "child")))

        return figures

    work = ["--nproc-per-node", "8", "--no-python"]
    compare(
        ["one of 8 jobs with children fails, until the command returns, s", "processes left"],
        rounds=9,
        gangrun=contestant(launch, *work),
        torchrun=contestant(*torchrun(), *work),
        mpirun=contestant(*mpirun(), "-n", "8"),
        floor=contestant(*floor(), *work),
    )


def _kill_if_left(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(int(pid))).status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return True
    return False


def logs(launch):
    job = [sys.executable, JOBS / "print_lines.py", str(LINES)]
    expected = set(output_of(*job).splitlines())
    # torchrun gives a script -u, and gangrun sets PYTHONUNBUFFERED.
    work = ["--nproc-per-node", "4", "--no-python", job[0], "-u", *job[1:]]

    def contestant(command, pattern):
        def figures():
            with tempfile.TemporaryDirectory() as folder:
                console = Path(folder, "console")
                seconds = _timed_into(console, *command(f"{folder}/run"), *work)
                shown = set(console.read_text().splitlines())
                whole_lines = sum(line[line.find("step") :] in expected for line in shown)
                stored = sum(path.read_text().count("\n") for path in Path(folder).glob(pattern))
            assert stored == 4 * LINES
            return seconds, 4 * LINES - whole_lines

        return figures

    compare(
        ["a million lines from 4 scripts, to files and the console, s", "lines lost or torn there"],
        rounds=5,
        gangrun=contestant(lambda run: [launch, "--run-dir", run], "run/logs/*"),
        torchrun=contestant(
            lambda run: [*torchrun(), "--tee", "3", "--log-dir", run], "run/**/stdout.log"
        ),
        floor=lambda: (_timed_into(os.devnull, *floor(), *work), 0),
    )


def _timed_into(path, *command):
    with open(path, "w") as console:
        began = time.perf_counter()
        subprocess.run([*alone(), *command], stdout=console, stderr=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began


def rest(launch):
    def contestant(*command):
        def figures():
            work = ["--nproc-per-node", "8", "--no-python", "sleep", "600"]
            with running(*alone(), *command, *work) as family:
                eventually(lambda: len(family("sleep")) == 8)
                time.sleep(5)  # The start's own records and timers are not rest.
                own = set(family("")) - set(family("sleep"))
                before = _nanoseconds(own)
                time.sleep(REST)
                return sum(map(_pss, own)), (_nanoseconds(own) - before) / (REST * 1e7)

        return figures

    compare(
        ["all but the 8 jobs, at rest: PSS, MB", "the same: % of a core"],
        rounds=1,
        gangrun=contestant(*with_devices(), launch),
        torchrun=contestant(*torchrun()),
    )


def volume(launch):
    print("\npeak memory of launcher, agent and keepers, by what 4 jobs print")
    for megabytes in (200, 2000):
        script = f"yes '{LINE}' | head -c {megabytes // 4}M; exec sleep 600"
        with tempfile.TemporaryDirectory() as folder:
            work = ["--run-dir", folder, "--nproc-per-node", "4", "--no-python", "sh", "-c", script]
            with running(launch, *work) as family:
                eventually(lambda: len(family("sleep")) == 4)
                own = set(family("")) - set(family("sleep"))
                print(f"  {megabytes:5} MB  {sum(map(_peak_megabytes, own)):.1f} MB")


def _peak_megabytes(process):
    """psutil has no peak of the resident memory."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _pss(process):
    return process.memory_full_info().pss / 2**20


def _nanoseconds(processes):
    """psutil's times come in hundredths of a second, which is too coarse for a run at rest."""
    threads = (f"/proc/{p.pid}/task/{t.id}/schedstat" for p in processes for t in p.threads())
    return sum(int(Path(path).read_text().split()[0]) for path in threads)
