"""`guard.py LAUNCHER STEPS GRACE salloc ...`: gives an allocation up however the launcher ends.

A killed launcher's salloc would stay in the queue. So this runs in a session of its own, and
watches two pipes: one that the launcher holds, and one that its steps hold too.
"""

import os
import select
import signal
import subprocess
import sys


def guard(launcher: int, steps: int, grace: float, argv: list[str]) -> None:
    parent = os.getppid()
    salloc = subprocess.Popen(argv, stdin=subprocess.PIPE)
    os.close(1)  # So that the launcher sees these end when salloc does.
    os.close(2)
    while os.getppid() == parent and not select.select([launcher], [], [], 1)[0]:
        pass  # A fork of the launcher may hold the pipe open after it.
    if os.getppid() != parent or not os.read(launcher, 1):  # It left without a word.
        select.select([steps], [], [], grace)  # The agents are ending their jobs.
    assert salloc.stdin
    salloc.stdin.close()
    try:
        salloc.wait(0.2)  # If it has its nodes, its command now ends, and it completes the job.
    except subprocess.TimeoutExpired:
        salloc.send_signal(signal.SIGHUP)
        salloc.wait()


if __name__ == "__main__":
    guard(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4:])
