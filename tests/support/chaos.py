"""Seeded faults against a real run, which must leave no survivor, not hang, and end truthfully."""

import contextlib
import os
import random
import signal
from collections import Counter

from gangrun.testing.harness import Harness, Site, eventually
from support.example import events_of, latest_start
from support.testbed import Testbed

JOBS = ["s/0", "s/1", "t/0", "t/1", "t/2"]
SCRIPT = """
    import glob, job_helpers
    job_helpers.ME = ME = f"{ME}.{os.getpid()}.{os.urandom(3).hex()}"
    signal.signal(signal.SIGUSR1, lambda *_: quit(7))
    start_family()
    serve()
    print("up")
    while not (ROLE == "t" and marked("finish")):
        time.sleep(0.05)
        for order in glob.glob("order.*.mark"):
            with contextlib.suppress(FileNotFoundError):
                victim, code = json.load(open(order))
                if victim == f"{ROLE}/{INDEX}":
                    os.unlink(order)
                    exec(code)
"""
# A job deals these itself. It then fails, so that each fault is followed by one recovery.
SIDE_FAULTS = {
    "freeze a keeper": "os.kill(os.getppid(), signal.SIGSTOP); quit(7)",
    "kill a keeper": "os.kill(os.getppid(), signal.SIGKILL)",
    "warn every process": "[os.kill(p, signal.SIGUSR1) for p in [*gangruns_pids(), os.getpid()]]",
    "remove a log": "print('gone'); quit(7)",
}
NODE_FAULTS = {
    "shut a node down": "os.kill(agent_pid(), signal.SIGTERM)",
    "kill an agent and its keepers": "signal_at_once([agent_pid(), *children_of(agent_pid())], 9)",
}
FAULTS = {"kill": signal.SIGKILL, "crash": signal.SIGUSR1, "terminate": signal.SIGTERM}
ENDINGS = {"finish": 0, "budget": 7, signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}


@contextlib.contextmanager
def site(backend):
    if backend == "local":
        yield Site(), None
        return
    with Testbed(3, slurm=backend == "slurm") as bed:
        options = ["--nnodes", "2", "--set", "cluster.spare_nodes=1"]
        if backend == "ssh":
            yield bed.ssh_site("--hosts", "node[1-3]", *options), bed
        else:
            yield bed.site("--backend", "slurm", *options), bed
            bed.assert_empty_queue()


def episode(site, bed, folder, seed, n_faults):
    """One run. Returns how often each fault was dealt; the ending counts as one."""
    rng = random.Random(seed)
    ending = rng.choice(list(ENDINGS))
    faults = [rng.choice([*FAULTS, "freeze", *SIDE_FAULTS]) for _ in range(n_faults - 1)]
    if bed:  # The first, so that the spare is still there.
        faults[0] = rng.choice(["cut", "crash a node", *NODE_FAULTS])
    victims = [rng.choice(JOBS[:2] if fault == "freeze" else JOBS) for fault in faults]
    common = {"grace": 0.2, "command": Harness.python(SCRIPT)}
    live = {"http": "/", "interval": 0.1, "timeout": 2, "failures": 2}
    roles = {
        "s": common | {"service": True, "replicas": 2, "ready": {"http": "/"}, "live": live},
        "t": common | {"size": 3, "ready": {"log": "up"}, "restart": {"max": 99, "scope": "role"}},
        "last": common | {"service": True, "ready": {"log": "up"}, "beside": "t"},
    }
    roles["s"]["restart"] = {"max": 99, "scope": "gang"}
    roles["last"]["restart"] = {"max": 0, "scope": "gang"}
    with contextlib.closing(Harness(site, folder)) as harness:
        launch = harness.run(roles, "--cpu", cluster={"node_timeout": 4})
        harmed = None
        for dealt, (fault, victim) in enumerate(zip(faults, victims, strict=True)):
            _await_calm(harness, launch, dealt)
            if fault in ("cut", "crash a node"):
                harmed = fault, latest_start(launch, victim)["node"]
                bed.do(fault.split()[0], harmed[1])
            elif fault in SIDE_FAULTS | NODE_FAULTS:
                if fault == "remove a log":
                    (launch.directory / "logs" / f"{victim.replace('/', '.')}.log").unlink()
                harness.mark(f"order.{dealt}", [victim, (SIDE_FAULTS | NODE_FAULTS)[fault]])
            else:
                _hit(launch, bed, victim, FAULTS.get(fault, signal.SIGSTOP))
        _await_calm(harness, launch, len(faults))
        if ending == "finish":
            harness.mark("finish")
        elif ending == "budget":
            _hit(launch, bed, "last/0", signal.SIGUSR1)
        else:
            launch.send(ending)
        launch.ends_with(ENDINGS[ending])
        eventually(lambda: not harness.alive(), 30 if ending == signal.SIGKILL else 0)
    if harmed:
        bed.do("heal" if harmed[0] == "cut" else "boot", harmed[1])
    return Counter([*faults, f"end by {getattr(ending, 'name', ending)}"])


def _hit(launch, bed, job, signum):
    start = latest_start(launch, job)
    bed.kill(start["node"], start["pid"], signum) if bed else os.kill(start["pid"], signum)


def _await_calm(harness, launch, recoveries):
    """All six jobs are up, each with its child and its daemon, and no other process is."""

    def calm():
        assert launch.process.poll() is None, launch.stderr
        if not (launch.directory / "events.jsonl").exists():
            return False
        phases = {(e["role"], e["gang"]): e["phase"] for e in events_of(launch, "gang")}
        recovered = len(events_of(launch, "recovered")) >= recoveries
        return recovered and set(phases.values()) == {"UP"} and len(harness.alive()) == 18

    eventually(calm)
