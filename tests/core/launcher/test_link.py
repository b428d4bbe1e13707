"""The link and the supervisor together, under seeded schedules of faults, in simulated time."""

import random

import pytest

from gangrun.plan.validation import validate
from gangrun.policy import commands
from gangrun.registry import installed
from support import nodes
from support.linked_run import PATIENCE, World

HANG, GRACE = 6, 2
ON_TIME = 5
"""For the back-off, the check, the saves, and the streams' turns."""
SERVICE = {"service": True, "command": "x", "grace": GRACE, "restart": {"max": 99, "scope": "gang"}}
KEYS = {
    "roles": {
        "calm": SERVICE | {"nodes": ["n0"], "hang_timeout": HANG},
        "b": SERVICE | {"nodes": ["n1", "n2"]},
    },
    "cluster": {"spare_nodes": 1, "node_timeout": 4, "reconnect": PATIENCE, "checks": ["x"]},
}
FAULTS = [
    "close",
    "cut",
    "heal",
    "stall",
    "flow",
    "crash b",
    "crash",
    "hang",
    "ask",
    "kill",
    "resume",
]


def disturb(world, fault, rng):
    """No fault but the supervisor's own touches the link to n0."""
    agent = world.agents[rng.choice(["n1", "n1", "n2"])]
    if fault == "close":
        agent.stream.is_closed = True
    elif fault in ("cut", "heal"):
        (world.cut.add if fault == "cut" else world.cut.discard)(agent.name)
    elif fault in ("stall", "flow"):
        agent.stream.is_stalled = fault == "stall"
    elif fault == "crash b" and agent.jobs:
        agent.exit("b/0", 1)
    elif fault == "ask":
        for launch in world.launches:
            launch.handle(commands.Restart(0, "b", ()))
    elif fault == "kill":
        world.kill()
    elif fault == "resume":
        world.resume()


def run_schedule(blueprint, seed):
    rng, world = random.Random(seed), World(blueprint, nodes(0, 0, 0, env={}))
    calm, rate, own_faults, due = world.agents["n0"], rng.choice([0.2, 0.5, 1]), 2, None
    for second in range(45):
        fault = rng.choice(FAULTS) if rng.random() < rate and second < 35 else None
        if not world.launches and (fault or rng.random() < 0.5 or second % 4 == 0):
            fault = "resume"
        if fault in ("crash", "hang") and own_faults and calm.jobs and not due:
            wait = ON_TIME + (HANG + GRACE + 2) * (fault == "hang")
            own_faults, due = own_faults - 1, [calm.jobs["calm/0"], world.now + wait, wait]
            calm.exit("calm/0", 1) if fault == "crash" else calm.hung.add("calm/0")
        disturb(world, fault, rng)
        may_stall = iter([rng.random() < 0.7])
        world.tick(lambda may_stall=may_stall: next(may_stall, True))
        if world.launches and rng.random() < 0.1:
            world.launches[-1].save()
        if due and (fault in ("kill", "resume") or not world.launches):
            due[1] = world.now + due[2] + 2
        if due and calm.jobs.get("calm/0", due[0]) != due[0]:
            due = None
        is_ending = any(launch.supervisor.state.outcome for launch in world.launches)
        assert not due or world.now <= due[1] or is_ending, "another node has delayed a restart"
    finish(world)


def finish(world):
    """Once all is well again, the run stops with nothing left, and its logs are whole."""
    world.cut.clear()
    if not world.launches:
        world.resume()
    launch = world.launches[-1]
    launch.handle(commands.Interrupt())
    for _ in range(3 * PATIENCE):
        world.tick(lambda: True)
        if launch.supervisor.finished and not any(agent.jobs for agent in world.agents.values()):
            break
    else:
        pytest.fail("the run does not end")
    has_gaps = launch.supervisor.time_to_clear() or any(
        c.is_lost or c.is_in_outage for c in launch.contacts.values()
    )
    for start, printed in world.printed.items():
        assert printed.startswith(launch.logs[start])
        assert printed == launch.logs[start] or (has_gaps and world.started[start] == "b/0")


@pytest.mark.parametrize(
    "seeds",
    [
        range(200),
        *(
            pytest.param(range(n, n + 1000), marks=pytest.mark.slow)
            for n in range(200, 10_200, 1000)
        ),
    ],
    ids=lambda seeds: f"from {seeds.start}",
)
def test_no_byte_is_lost_no_job_runs_twice_and_no_node_waits_for_another(seeds):
    blueprint = validate(KEYS, installed())
    for seed in seeds:
        try:
            run_schedule(blueprint, seed)
        except BaseException:
            print(f"the seed is {seed}")
            raise
