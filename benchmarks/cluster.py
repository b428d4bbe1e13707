"""Over SSH, Slurm and etcd, on test hosts that share this machine's cores."""

import contextlib
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import CACHE, JOBS, compare, output_of, show, stamps, whole

from gangrun.testing.harness import Harness
from support import kubebed
from support.etcd import Etcd
from support.testbed import Testbed

PYTHON = ["/usr/bin/python3", "-c", "pass"]
SERVER = """
import os, socket, time
time.sleep(12 + int(os.environ["GANGRUN_INDEX"]) * 0.437)  # As a model's loading would.
listener = socket.create_server((os.environ["GANGRUN_HOST"], int(os.environ["GANGRUN_PORT"])))
print("listens" + os.environ["GANGRUN_INDEX"], time.time())
while True:
    with listener.accept()[0] as caller:
        caller.recv(4096)
        caller.send(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
"""
WATCHER = """
import itertools, sys, time
from gangrun import discovery
polls = (time.sleep(1) or discovery.servers("s") for _ in itertools.count())
known = set()
for servers in discovery.watch("s") if sys.argv[1] == "watch" else polls:
    for index in {server.index for server in servers} - known:
        print(f"{sys.argv[1]}{index}", time.time())
        known.add(index)
    if len(known) == 21:
        break
"""


def _over_ssh(launch, bed, *words):
    config, hosts = f"--set=ssh.config={bed.folder}/ssh_config", f"node[1-{len(bed.nodes)}]"
    return [*bed.prefix(), launch, "--backend=ssh", config, "--hosts", hosts, *words]


def _timed(command):
    """The seconds until the last job was started, and until the command had returned."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        output_of(*command(f"--run-dir={folder}"))
        ended = time.time()
        events = map(json.loads, Path(folder, "events.jsonl").read_text().splitlines())
        return max(e["time"] for e in events if e["event"] == "started") - began, ended - began


def ssh(launch):
    with Testbed(64) as bed:
        config = {"PDSH_SSH_ARGS": f"-F {bed.folder}/ssh_config"}
        pdsh = whole(
            *bed.prefix(), *["pdsh", "-S", "-R", "ssh", "-w", "node[1-64]"], *PYTHON, env=config
        )
        bare = [Path(launch).with_name("python"), JOBS / "bare_ssh.py", bed.folder / "ssh_config"]
        floor = whole(*bed.prefix(), *bare, shlex.join(PYTHON), *bed.nodes)
        compare(
            ["64 SSH hosts, until all jobs run, beside pdsh's whole command, s", "both whole, s"],
            rounds=5,
            gangrun=lambda: _timed(lambda run: _over_ssh(launch, bed, run, "--no-python", *PYTHON)),
            pdsh=lambda: [pdsh()] * 2,
            floor=lambda: [floor()] * 2,
        )


def copy(launch):
    """Each host has a folder of its own, as if it had its own disk."""
    with Testbed(64) as bed, tempfile.TemporaryDirectory() as top:
        code, chance = Path(top, "code"), random.Random(0)
        for number in range(10_000):
            (file := code / f"p{number % 20}/m{number % 500}/f{number}.py").parent.mkdir(
                parents=True, exist_ok=True
            )
            file.write_text("x = 1\n" * int(chance.expovariate(1 / 300)))
        python = Path(top, "python")
        home = f"XDG_CACHE_HOME={top}/ours/$(uname -n)"
        python.write_text(f'#!/bin/sh\n{home} exec {PYTHON[0]} "$@"\n')
        python.chmod(0o755)
        own_disk = f"--set=ssh.python={python}"
        ours = _over_ssh(launch, bed, "--set=ssh.sync=true", own_disk, "--no-python", "true")
        peer, shell = CACHE / "peers/rsync/usr", f"ssh -F {bed.folder}/ssh_config"
        rsync = f"env LD_LIBRARY_PATH={next(peer.glob('lib/*-gnu'))} {peer}/bin/rsync"
        each = [*rsync.split(), "-a", "-e", shell, f"--rsync-path={rsync}", "./", f"%h:{top}/%h"]
        theirs = [*bed.prefix(), "pdsh", "-S", "-f64", "-R", "exec", "-w", "node[1-64]", *each]
        for title in ("the first copy of 10,000 files to 64 hosts", "the second, with no change"):
            times = {}
            for name, command in (("gangrun", ours), ("rsync", theirs)):
                os.sync()
                began, _ = time.perf_counter(), output_of(*command, cwd=code)
                times[name] = [time.perf_counter() - began]
            show(f"{title}, whole command, s (once)", times)
        assert sum(file.endswith(".py") for *_, own in os.walk(top) for file in own) == 129 * 10_000


def kubernetes(_):
    """The cluster's pods have this checkout's gangrun, so that is also what starts them."""
    with tempfile.TemporaryDirectory() as folder, kubebed.own_cluster(Path(folder)) as cluster:

        def contestant(pods):
            def seconds():
                work = Path(tempfile.mkdtemp(dir=folder))
                with (
                    contextlib.closing(kubebed.Namespace(cluster, work)) as namespace,
                    contextlib.closing(Harness(namespace.site(), work)) as harness,
                ):
                    began = time.time()
                    words = ["--cpu", f"--nnodes={pods}", "--no-python", "date", "+runs %s.%N"]
                    return max(stamps(harness.launch(*words).ends_with(0).stdout, "runs")) - began

            return seconds

        title = "from the command until a job runs in each pod, s"
        compare(title, 3, **{f"{n} pods": contestant(n) for n in (10, 1)})


def adopt(launch):
    def until_all(kind, run, *command):
        """The command, and the seconds until there were 64 events of this kind."""
        began, path = time.time(), Path(run, "events.jsonl")
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        mark = f'"event": "{kind}"'
        while (text := path.read_text() if path.exists() else "").count(mark) < 64:
            time.sleep(0.2)
        last = json.loads([line for line in text.splitlines() if mark in line][-1])
        return process, last["time"] - began

    def turn():
        with tempfile.TemporaryDirectory() as run:
            work = [
                f"--run-dir={run}",
                "--set=cluster.reconnect=10m",
                "--no-python",
                "sleep",
                "600",
            ]
            first, starting = until_all("started", run, *_over_ssh(launch, bed, *work))
            first.kill()
            first.wait()
            second, adopting = until_all(
                "node_reconnected", run, *bed.prefix(), launch, "resume", run
            )
            second.terminate()
            second.wait()
        return adopting, starting

    with Testbed(64) as bed:
        turns = list(zip(*(turn() for _ in range(5)), strict=True))
    times = dict(zip(("adopting", "starting"), turns, strict=True))
    show("64 SSH hosts, from the command until all jobs run under it, s (median of 5)", times)


def fleet(launch):
    work = ["--cpu", "--nproc-per-node=8", "--no-python", "sleep", "60"]
    with Testbed(250) as bed:
        started, ended = _timed(lambda run: _over_ssh(launch, bed, run, *work))
    print("\n2,000 jobs of 60 s on 250 SSH hosts")
    print(f"  all run after {started:.1f} s, and the command returns 0 after {ended:.1f} s")


def slurm(launch):
    def contestant(*command):
        def seconds():
            began = time.time()
            output = output_of(*bed.prefix(), *command, "date", "+runs %s.%N", env=bed.env)
            return max(stamps(output, "runs")) - began

        return seconds

    ours = "--backend=slurm --cpu --nnodes=4 --nproc-per-node=8 --no-python"
    with Testbed(4, slurm=True) as bed:
        compare(
            "8 jobs on each of 4 Slurm nodes, from the command until all run, s",
            rounds=7,
            gangrun=contestant(launch, *ours.split()),
            srun=contestant("srun", "--nodes=4", "--ntasks-per-node=8"),
        )


def discovery(launch):
    folder = Path(os.environ["TMPDIR"])
    server = {"service": True, "replicas": 21, "ready": {"http": "/health"}}
    roles = {"s": server | {"command": [sys.executable, "-c", {"text": SERVER}]}}
    for way in ("watch", "poll"):
        roles[way] = {"after": [], "command": ["python", "-c", {"text": WATCHER}, way]}
    (folder / "discovery.json").write_text(json.dumps({"roles": roles}))
    with Etcd(folder / "etcd") as etcd:
        output = output_of(launch, "--name-resolve", etcd.url, folder / "discovery.json")
    delays = {
        name: [stamps(output, f"{way}{n}")[0] - stamps(output, f"listens{n}")[0] for n in range(21)]
        for name, way in (("gangrun", "watch"), ("1 s poll", "poll"))
    }
    show("a server listens, until a watcher knows through etcd, s (median of 21)", delays)
