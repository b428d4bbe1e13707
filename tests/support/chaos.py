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
    import glob, job_helpers, psutil
    def standby():
        own = {k: os.environ[k] for k in ("GANGRUN_RUN_ID", "GANGRUN_ROLE", "GANGRUN_INDEX")}
        while True:
            for process in psutil.process_iter(["environ"]):
                if (own | {"GANGRUN_WARM": "standby"}).items() <= (process.info["environ"] or {}).items():
                    if process.pid != os.getpid() and process.ppid() != os.getpid():
                        return process
            time.sleep(0.1)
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
"""  # noqa: E501
# A job deals these itself. It then fails, so that each fault is followed by one recovery.
SIDE_FAULTS = {
    "freeze a keeper": "os.kill(os.getppid(), signal.SIGSTOP); quit(7)",
    "kill a keeper": "os.kill(os.getppid(), signal.SIGKILL)",
    "warn every process": "[os.kill(p, signal.SIGUSR1) for p in [*gangruns_pids(), os.getpid()]]",
    "kill a standby": "standby().kill(); quit(7)",
    "freeze a standby": "standby().suspend(); quit(7)",
    "remove a log": "print('gone'); quit(7)",
}
NODE_FAULTS = {
    "shut a node down": "os.kill(agent_pid(), signal.SIGTERM)",
    "kill an agent and its keepers": "signal_at_once([agent_pid(), *children_of(agent_pid())], 9)",
}
# With `cluster.reconnect`. These restart nothing, but for the job that fails in the last.
LINK_FAULTS = ["hang up", "restart sshd", "cut our own link"]
SUPERVISOR_FAULTS = ["kill the supervisor", "resume beside it", "fail with no supervisor"]
MOVE = "join a node, and drain another"
FAULTS = {"kill": signal.SIGKILL, "crash": signal.SIGUSR1, "terminate": signal.SIGTERM}
ENDINGS = {"finish": 0, "budget": 7, signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}


@contextlib.contextmanager
def site(backend):
    if backend == "local":
        yield Site(), None
        return
    with Testbed(4, slurm=backend == "slurm") as bed:
        options = ["--nnodes", "2", "--set", "cluster.spare_nodes=1"]
        if backend == "ssh":
            yield bed.ssh_site("--hosts", "node[1-3]", *options), bed
        else:
            yield bed.site("--backend", "slurm", *options), bed
            bed.assert_empty_queue()


def episode(site, bed, folder, seed, n_faults, *, reconnect=False):
    """One run. Returns how often each fault was dealt; the ending counts as one."""
    rng = random.Random(seed)
    ending = rng.choice(list(ENDINGS))
    outages = [*SUPERVISOR_FAULTS, *LINK_FAULTS * bool(bed)] * reconnect
    faults = [rng.choice([*FAULTS, "freeze", *SIDE_FAULTS, *outages]) for _ in range(n_faults - 1)]
    if bed:  # The first, so that the spare is still there.
        faults[0] = rng.choice(["cut", "crash a node", *NODE_FAULTS])
    faults[1:2] = [rng.choice(outages)] if reconnect else faults[1:2]
    if bed and n_faults > 2:
        faults[rng.randrange(2, n_faults - 1) if n_faults > 3 else 1] = MOVE
    victims = [rng.choice(JOBS[:2] if fault == "freeze" else JOBS) for fault in faults]
    common = {"grace": 0.2, "command": Harness.python(SCRIPT)}
    live = {"http": "/", "interval": 0.1, "timeout": 2, "failures": 2}
    roles = {
        "s": common
        | {"service": True, "replicas": 2, "drain": 0, "ready": {"http": "/"}, "live": live},
        "t": common | {"size": 3, "ready": {"log": "up"}, "restart": {"max": 99, "scope": "role"}},
        "last": common | {"service": True, "ready": {"log": "up"}, "beside": "t"},
    }
    roles["s"]["restart"] = {"max": 99, "scope": "gang"}
    roles["last"]["restart"] = {"max": 0, "scope": "gang"}
    with contextlib.closing(Harness(site, folder)) as harness:
        cluster = {"node_timeout": 4, "reconnect": 15 * reconnect}
        launch = harness.run(roles, "--cpu", cluster=cluster)
        harmed, recoveries = None, 0
        for dealt, (fault, victim) in enumerate(zip(faults, victims, strict=True)):
            _await_calm(harness, launch, recoveries)
            victim = _present(launch, victim)
            recoveries += fault not in outages or fault == SUPERVISOR_FAULTS[-1]
            if fault in LINK_FAULTS:
                node = latest_start(launch, victim)["node"]
                recoveries += _break_link(harness, launch, bed, fault, node, hangs=dealt % 2)
            elif fault in SUPERVISOR_FAULTS:
                launch = _replace_supervisor(harness, launch, bed, fault, victim)
            elif fault == MOVE:
                _move(harness, launch, latest_start(launch, f"t/{dealt % 3}")["node"])
            elif fault in ("cut", "crash a node"):
                harmed = fault, latest_start(launch, victim)["node"]
                bed.do(fault.split()[0], harmed[1])
            elif fault in SIDE_FAULTS | NODE_FAULTS:
                if fault == "remove a log":
                    (launch.directory / "logs" / f"{victim.replace('/', '.')}.log").unlink()
                harness.mark(f"order.{dealt}", [victim, (SIDE_FAULTS | NODE_FAULTS)[fault]])
            else:
                _hit(launch, bed, victim, FAULTS.get(fault, signal.SIGSTOP))
        _await_calm(harness, launch, recoveries)
        if ending == "finish":
            harness.mark("finish")
        elif ending == "budget":
            _hit(launch, bed, "last/0", signal.SIGUSR1)
        else:
            launch.send(ending)
        launch.ends_with(ENDINGS[ending])
        eventually(lambda: not harness.alive(), 60 if ending == signal.SIGKILL else 0)
    if harmed:
        bed.do("heal" if harmed[0] == "cut" else "boot", harmed[1])
    return Counter([*faults, f"end by {getattr(ending, 'name', ending)}"])


def _present(launch, job):
    """A server that has moved has another name."""
    phases = {(e["role"], e["gang"]): e["phase"] for e in events_of(launch, "gang")}
    servers = [f"s/{n}" for (role, n), phase in phases.items() if role == "s" and phase == "UP"]
    return servers[int(job[2:])] if job.startswith("s/") else job


def _move(harness, launch, node):
    is_ssh = "ssh" in harness.site.options
    harness.command("join", launch.directory, "node4" if is_ssh else "+1")
    eventually(lambda: "has joined" in launch.stderr)
    said = harness.command("drain", launch.directory, node, code=0 if is_ssh else None)
    # With no accounting, as here, Slurm resizes a job only once, perhaps for a crashed node.
    assert f"given up: {node}" in said or "the DB index is being set" in said, said


def _break_link(harness, launch, bed, fault, node, hangs):
    """Returns how many jobs have failed meanwhile."""

    def count(kind):
        return sum(event["node"] == node for event in events_of(launch, f"node_{kind}"))

    before = count("unreachable"), count("reconnected")
    with contextlib.ExitStack() as outage:
        if fault == "hang up":
            bed.hang_up(node)
        elif fault == "restart sshd":
            outage.enter_context(bed.without_sshd(node))
        else:
            bed.do("cut", "login")
            outage.callback(bed.do, "heal", "login")
        eventually(lambda: count("unreachable") > before[0])
        failures = fault == "restart sshd" and _work_elsewhere(harness, launch, bed, node, hangs)
    eventually(lambda: count("reconnected") > before[1])
    return failures


def _work_elsewhere(harness, launch, bed, silent, hangs):
    """A server is restarted, on request or for a hang.

    The outage lasts until that is done, so a delay would have the silent node lost.
    """
    losses = len(events_of(launch, "node_lost"))
    assert f"{silent}, out of contact" in harness.command("why", launch.directory)
    for job in (_present(launch, server) for server in JOBS[:2]):
        if (before := latest_start(launch, job))["node"] != silent:
            if hangs:
                _hit(launch, bed, job, signal.SIGSTOP)
            else:
                harness.command("restart", launch.directory, job)
            eventually(lambda job=job, before=before: latest_start(launch, job) != before)
            assert silent not in [lost["node"] for lost in events_of(launch, "node_lost")[losses:]]
            return hangs
    return 0


def _replace_supervisor(harness, launch, bed, fault, victim):
    resumes = launch.record.get("resumes", 0)
    if fault != "resume beside it":
        launch.send(signal.SIGKILL)
    if fault == "fail with no supervisor":
        _hit(launch, bed, victim, signal.SIGUSR1)
    newer = harness.resume(launch)
    launch.ends_with(1 if fault == "resume beside it" else -signal.SIGKILL)
    eventually(lambda: (now := newer.record).get("resumes", 0) > resumes and now["jobs"])
    return newer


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
        recovered &= set(phases.values()) <= {"UP", "ENDED"}
        recovered &= not launch.record["unreachable"]
        return recovered and [*phases.values()].count("UP") == 4 and len(harness.alive()) == 18

    eventually(calm)
