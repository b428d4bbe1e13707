"""A join and a drain over three SSH hosts, beside torchrun's elastic mode."""

import contextlib
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import JOBS, output_of, running, show, stamps

from gangrun.testing.harness import eventually
from support.testbed import Testbed

ROUNDS, TRAINING, PATIENCE = 3, 15, 90
RENDEZVOUS = "--rdzv-backend=c10d --rdzv-id=1 --rdzv-endpoint=node1:29400 --max-restarts=9"


def elastic(launch):
    def ours(bed, steps, stack):
        where = ["--backend=ssh", f"--set=ssh.config={bed.folder}/ssh_config", "--hosts=node[1-2]"]
        run, python = steps.with_name("run"), f"--set=roles.trainer.python={sys.executable}"
        work = ["--nnodes=2:3", f"--run-dir={run}", python, JOBS / "ddp.py", steps]
        stack.enter_context(running(*bed.prefix(), launch, *where, *work))
        return lambda verb: output_of(*bed.prefix(), launch, verb, run, "node3")

    def theirs(bed, steps, stack):
        def start(node):
            words = [
                Path(sys.executable).with_name("torchrun"),
                "--nnodes=2:3",
                *RENDEZVOUS.split(),
            ]
            command = [*bed.prefix(node), "env", "GLOO_SOCKET_IFNAME=eth0", *words]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            agents[node] = subprocess.Popen([*command, JOBS / "ddp.py", steps], **quiet)
            stack.callback(agents[node].wait)
            stack.callback(agents[node].terminate)

        agents = {}
        for node in ("node1", "node2"):
            start(node)
        return lambda verb: start("node3") if verb == "join" else agents["node3"].terminate()

    def theirs_on_three(bed, steps, stack):
        change = theirs(bed, steps, stack)
        change("join")
        return change

    joins, drains, starts = ({"gangrun": [], "torchrun": []} for _ in range(3))
    for _ in range(ROUNDS):
        with _training(ours, 2) as (change, steps, start):
            starts["gangrun"].append(start)
            joins["gangrun"].append(_join(change, steps))
            time.sleep(TRAINING)
            drains["gangrun"].append(_drain(change, steps))
        with _training(theirs, 2, 1) as (change, steps, _):
            joins["torchrun"].append(_join(change, steps))
        with _training(theirs_on_three, 3, 1) as (change, steps, start):
            starts["torchrun"].append(start)
            drains["torchrun"].append(_drain(change, steps))
    show(f"a join stops training for, s; inf is over {PATIENCE}", joins)
    show("from a drain to the next step, s", drains)
    show("a cold start, until the first step, s", starts)


@contextlib.contextmanager
def _training(contestant, size, seconds=TRAINING):
    with Testbed(3) as bed, contextlib.ExitStack() as stack:
        (steps := Path(tempfile.mkdtemp()) / "steps").touch()
        began, change = time.time(), contestant(bed, steps, stack)
        start = _first(steps, size, began) - began
        time.sleep(seconds)
        yield change, steps, start


def _join(change, steps):
    change("join")
    return _first(steps, 3, 0) - max(stamps(steps.read_text(), "size2"))


def _drain(change, steps):
    began, _ = time.time(), change("drain")
    return _first(steps, 2, began) - began


def _first(steps, size, after):
    def later():
        time.sleep(0.2)
        return [at for at in stamps(steps.read_text(), f"size{size}") if at > after]

    with contextlib.suppress(AssertionError):
        return min(eventually(later, PATIENCE))
    return math.inf
