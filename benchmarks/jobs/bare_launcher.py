"""The floor: the least that a launcher could do, with no log, no record and no grace.

It takes torchrun's options. When a rank fails, it kills each rank's process group.
"""

import argparse
import contextlib
import os
import signal
import sys

parser = argparse.ArgumentParser()
parser.add_argument("--nproc-per-node", type=int)
parser.add_argument("--max-restarts", type=int, default=0)
parser.add_argument("--no-python", action="store_true")
parser.add_argument("argv", nargs=argparse.REMAINDER)
options = parser.parse_args()
size = str(options.nproc_per_node)
os.environ |= {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "OMP_NUM_THREADS": "1"}


def start(rank, attempt):
    env = {"RANK": rank, "LOCAL_RANK": rank, "TORCHELASTIC_RESTART_COUNT": attempt}
    env |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500 + attempt}
    env = {name: str(value) for name, value in env.items()}
    argv = [sys.executable, "-u"] * (not options.no_python) + options.argv
    return os.posix_spawnp(argv[0], argv, os.environ | env, setsid=True)


for attempt in range(options.max_restarts + 1):
    ranks = [start(rank, attempt) for rank in range(options.nproc_per_node)]
    if not any(os.wait()[1] for _ in ranks):
        os._exit(0)
    for pid in ranks:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while os.wait():
            pass
os._exit(1)
