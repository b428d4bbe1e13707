"""The directory of a long run with many failures, made in simulated time."""

import json
import math
import random
import re

from gangrun import events
from gangrun.policy import commands
from support import nodes
from support.simulation import Simulation

HOSTILE = "</script><img src=x onerror=\"document.title='taken'\"><!--"
START = 1_798_300_000


def page_data(path):
    return json.loads(re.search(r'json">(.*?)</script>', path.read_text())[1])


def write_history(folder, servers, ranks, restarts):
    rng, restart = random.Random(0), {"max": restarts}
    server = {"service": True, "replicas": servers, "gpus": 1, "ready": {"tcp": True}}
    roles = {
        "rollout": server | {"restart": restart | {"scope": "gang"}},
        "actor": {"size": ranks, "gpus": 1, "restart": restart | {"scope": "role"}},
    }
    on = nodes(*[8] * math.ceil((servers + ranks) / 8), env={}, can_leave=True)
    run, samples = Simulation(roles, on), []

    def passes(seconds, busy):
        for _ in range(seconds // 60):
            run.wait(60)
            load = {"running_requests": busy * rng.randint(40, 60) // 90}
            devices = {"0": {"utilization": busy / 100 * rng.uniform(0.8, 1), "roles": ["actor"]}}
            own = {"node": "n0", "jobs": {"rollout/0": load}, "devices": devices}
            samples.append({"time": run.now, **own})

    passes(300, 0)
    run.ready(*run.running)
    for number in range(restarts):
        passes(180, 0)
        run.send(events.Stepped("actor/0", 0))
        passes(rng.randint(600, 3000), 90)
        job = f"actor/{rng.randrange(ranks)}" if number % 2 else f"rollout/{rng.randrange(servers)}"
        run.raises(job, f"ValueError: {HOSTILE}" if number == 1 else "torch.OutOfMemoryError: full")
        run.exit(job, 1)
        run.obey()
        if not number % 2:
            passes(240, 80)
            run.ready(job)
        if number == restarts // 2:
            run.add("spot")
    run.drain("spot")
    run.send(commands.Interrupt())
    run.obey()
    folder.mkdir()
    end = {"event": "end", "time": run.now, "state": "CANCELLED"}
    for name, lines in (("events", [*run.records, end]), ("metrics", samples)):
        shifted = (json.dumps(line | {"time": START + line["time"]}) + "\n" for line in lines)
        (folder / f"{name}.jsonl").write_text("".join(shifted))
    manifest = {"format": 1, "id": "grpo", "name": "grpo", "backend": "local", "created": START}
    manifest |= {"state": "CANCELLED", "exit_code": 143, "report": HOSTILE, "jobs": []}
    manifest |= {"spec": {"metrics_interval": 60}, "trainers": ["actor"]}
    (folder / "run.json").write_text(json.dumps(manifest))
    return folder
