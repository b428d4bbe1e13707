"""How soon a run goes on after a rank has died, beside torchrun and NVIDIA's ft_launcher."""

import os
import sys
import tempfile
import time
from pathlib import Path

from harness import (
    CACHE,
    JOBS,
    ROOT,
    alone,
    compare,
    floor,
    ft_launcher,
    output_of,
    random_pause,
    running,
    stamps,
    torchrun,
    with_devices,
)

from gangrun.testing.harness import eventually

DIES_ONCE = """
if [ "$TORCHELASTIC_RESTART_COUNT" = 1 ]; then
    [ "$RANK" != 3 ] || date "+replaced %s.%N"
elif [ "$RANK" = 3 ]; then
    sleep "$0"; date "+died %s.%N"; exit 1
else
    exec sleep 600
fi
"""
OFFLINE = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def restart(launch):
    def contestant(*command):
        def seconds():
            work = ["--nproc-per-node", "8", "--max-restarts", "1", "--no-python"]
            output = output_of(*alone(), *command, *work, "sh", "-c", DIES_ONCE, random_pause())
            return stamps(output, "replaced")[0] - stamps(output, "died")[0]

        return seconds

    compare(
        "one of 8 dies, until its replacement runs, s",
        rounds=7,
        gangrun=contestant(launch),
        devices=contestant(*with_devices(), launch),
        torchrun=contestant(*torchrun()),
        ft_launcher=contestant(*ft_launcher()),
        floor=contestant(*floor()),
    )


def edit(launch):
    folder = Path(tempfile.mkdtemp())
    (folder / "train.py").write_text("import time; print('first', time.time()); time.sleep(600)")
    log = folder / "run/logs/trainer.0.log"

    def seconds():
        seen, began = len(stamps(log.read_text(), "first")), time.time()
        output_of(launch, "restart", folder / "run", "trainer")
        return eventually(lambda: stamps(log.read_text(), "first")[seen:])[0] - began

    work = ["--run-dir", folder / "run", "--nproc-per-node", "4", folder / "train.py"]
    with running(launch, *work):
        eventually(lambda: log.exists() and log.read_text())
        compare("from `launch restart` to the first line of 4 new ranks, s", 11, gangrun=seconds)


def preload(launch):
    title = "4 ranks with loader workers"
    _training(launch, title, "with_loader.py", 4, sys.executable, "torch", rounds=5)


def trl(launch):
    python = CACHE / "frameworks/bin/python"
    make_model = [python, ROOT / "tests/engines/areal/make_data.py"]
    output_of(*alone(), *make_model, env=OFFLINE, cwd=os.environ["TMPDIR"])
    _training(launch, "2 ranks of TRL", "grpo.py", 2, python, "trl.trainer.grpo_trainer", rounds=3)


def _training(launch, title, script, ranks, python, modules, rounds):
    def contestant(*command):
        def seconds():
            work = [f"--nproc-per-node={ranks}", "--max-restarts=1", JOBS / script, random_pause()]
            began, folder = time.time(), tempfile.mkdtemp()
            output = output_of(*alone(), *command, *work, env=OFFLINE, cwd=folder)
            first, second = (max(stamps(output, f"step{attempt}")) for attempt in (0, 1))
            return first - began, second - stamps(output, "died")[0]

        return seconds

    ours = [launch, f"--set=roles.trainer.python={python}"]
    compare(
        [f"{title}, until the first step, s", "a rank is killed, until the next step, s"],
        rounds,
        preload=contestant(*ours, "--preload", modules),
        without=contestant(*ours),
        torchrun=contestant(*torchrun(python)),
        ft_launcher=contestant(*ft_launcher(python)),
        floor=contestant(*floor(python), "--preload", modules),
    )
