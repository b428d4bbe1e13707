"""python benchmarks/run.py [NAME ...]: gangrun beside its peers, on the same work. Needs root."""

import os
import sys
import tempfile
from pathlib import Path

import faults
import harness

from gangrun.testing.stage import eventually
from support import isolated
from support.testbed import Testbed


def start(launch):
    # torchrun looks up its own address, so both run where there is only loopback.
    work = ["--nproc-per-node", "8", "--no-python", "true"]
    torchrun = [Path(sys.executable).with_name("torchrun"), "--master-addr", "127.0.0.1"]
    harness.compare(
        "8 jobs that exit at once, whole command",
        rounds=11,
        gangrun=harness.whole(*isolated(), launch, *work),
        torchrun=harness.whole(*isolated(), *torchrun, *work),
    )


def ssh(launch):
    with Testbed(64) as bed:
        config = bed.folder / "ssh_config"
        ours = [
            launch,
            "--backend",
            "ssh",
            "--set",
            f"ssh.config={config}",
            "--hosts",
            "node[1-64]",
        ]
        pdsh = ["pdsh", "-S", "-R", "ssh", "-w", "node[1-64]"]
        work = ["/usr/bin/python3", "-c", "pass"]
        harness.compare(
            "one job on each of 64 SSH hosts, whole command",
            rounds=5,
            gangrun=harness.whole(*bed.prefix(), *ours, "--no-python", *work),
            pdsh=harness.whole(*bed.prefix(), *pdsh, *work, env={"PDSH_SSH_ARGS": f"-F {config}"}),
        )


def slurm(launch):
    work = ["date", "+%s.%N"]
    with Testbed(4, slurm=True) as bed:
        ours = [launch, "--backend", "slurm", "--cpu", "--nnodes", "4", "--nproc-per-node", "8"]
        bare = ["srun", "--nodes=4", "--ntasks-per-node=8"]
        harness.compare(
            "8 jobs on each of 4 Slurm nodes, from submission until all run",
            rounds=7,
            gangrun=harness.until_last_stamp(
                *bed.prefix(), *ours, "--no-python", *work, env=bed.env
            ),
            srun=harness.until_last_stamp(*bed.prefix(), *bare, *work, env=bed.env),
        )


def status(launch):
    def output(*words):
        return harness.output_of([launch, *words], None).strip()

    run = output("--detach", "--cpu", "--nproc-per-node", "1000", "--no-python", "sleep", "600")
    try:
        eventually(lambda: "1000 ready" in output("status", run))
        events = Path(os.environ["GANGRUN_HOME"], run, "events.jsonl")
        with events.open("a") as file:
            file.writelines(events.read_text().splitlines(keepends=True)[-1:] * 100_000)
        title = "status of a live run with 1,000 jobs and 100,000 events"
        harness.compare(title, rounds=11, gangrun=harness.whole(launch, "status", run))
    finally:
        output("stop", run)


BENCHMARKS = {"start": start, "status": status, "ssh": ssh, "slurm": slurm}
BENCHMARKS |= {"recovery": faults.time_lost, "chaos": faults.chaos_run}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        launch = harness.install_wheel(Path(folder))
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](launch)
