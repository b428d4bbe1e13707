"""A single-controller RL framework in a page: this process decides, and gangrun makes its workers.

    python framework.py                      on this machine
    python framework.py ssh hosts='gpu[1-2]'
    python framework.py slurm partition=gpu

The policy is a preference for each arm of a bandit. Servers pull arms, and trainers turn what the
pulls earned into a gradient.
"""

import asyncio
import functools
import json
import math
import os
import random
import sys
from collections.abc import Callable, Sequence
from socketserver import StreamRequestHandler, TCPServer
from typing import Any

import gangrun
from gangrun.discovery import Server

PAYOUTS = (0.1, 0.2, 0.9, 0.3, 0.1)
STEPS, PULLS, LEARNING_RATE = 60, 64, 2.0
Pull = tuple[int, float]


def chances(weights: Sequence[float]) -> list[float]:
    return [math.exp(weight) / sum(map(math.exp, weights)) for weight in weights]


def sample(weights: Sequence[float], seed: int) -> list[Pull]:
    dice = random.Random(seed)
    heat = float(os.environ.get("TEMPERATURE", 1))
    arms = dice.choices(range(len(weights)), chances([w / heat for w in weights]), k=PULLS)
    return [(arm, float(dice.random() < PAYOUTS[arm])) for arm in arms]


def gradient(weights: Sequence[float], pulls: Sequence[Pull]) -> list[float]:
    mean = sum(reward for _, reward in pulls) / len(pulls)
    print(f"mean reward {mean:.2f}")
    return [
        sum((reward - mean) * ((pulled == arm) - chance) for pulled, reward in pulls) / len(pulls)
        for arm, chance in enumerate(chances(weights))
    ]


def evaluate(weights: Sequence[float]) -> float:
    return sum(reward for _, reward in sample(weights, int(os.environ["GANGRUN_INDEX"]))) / PULLS


def serve(method: Callable[..., object]) -> None:
    """A worker: it answers each line of JSON arguments with the method's result."""

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            if line := self.rfile.readline():  # A probe sends none.
                self.wfile.write(json.dumps(method(*json.loads(line))).encode())

    address = os.environ["GANGRUN_HOST"], int(os.environ["GANGRUN_PORT"])
    TCPServer(address, Handler).serve_forever()


async def call(run: gangrun.AsyncRun, worker: Server, *args: object) -> Any:
    try:
        reader, writer = await asyncio.open_connection(worker.host, worker.port)
        writer.write(json.dumps(args).encode() + b"\n")
        answer = await reader.read()
        writer.close()
        return json.loads(answer)
    except (OSError, ValueError):
        await asyncio.wait_for(run.watch(worker.role), 10)  # It raises what befell the worker.
        raise


async def hire(
    run: gangrun.AsyncRun, role: str, method: Callable[..., object], **keys: Any
) -> list[Server]:
    spec = gangrun.RoleSpec(
        function=functools.partial(serve, method),
        service=True,
        ready=gangrun.ReadySpec(tcp=True),
        on_failure="continue",
        drain=0,
        **keys,
    )
    await run.add(role, spec)
    return await run.endpoints(role)


async def score(run: gangrun.AsyncRun, weights: Sequence[float]) -> float:
    await run.add("judge", {"function": functools.partial(evaluate, weights), "size": 2})
    scores: list[float] = await run.results("judge")
    await run.remove("judge")
    return sum(scores) / len(scores)


async def main(backend: str = "local", *settings: str) -> None:
    options = dict(setting.split("=", 1) for setting in settings)
    spec = gangrun.RunSpec(backend=backend, backend_options={backend: options}, cpu=True)
    async with gangrun.launch(spec, console=False) as run:
        for node in await run.nodes():
            print(f"{node.name} has {len(node.free_devices)} free devices")
        # One server explores more than the other. Each has a trainer on its node and devices.
        heats = [gangrun.ReplicaSpec(env={"TEMPERATURE": heat}) for heat in ("1", "2")]
        servers = await hire(run, "rollout", sample, per_replica=heats)
        trainers = await hire(run, "trainer", gradient, replicas=2, colocate="rollout")
        weights = [0.0] * len(PAYOUTS)
        print(f"reward before: {await score(run, weights):.2f}")
        for step in range(STEPS):
            batches = await asyncio.gather(
                *(call(run, s, weights, step * len(servers) + s.index) for s in servers)
            )
            parts = await asyncio.gather(
                *(call(run, t, weights, batch) for t, batch in zip(trainers, batches, strict=True))
            )
            weights = [w + LEARNING_RATE * sum(g) for w, *g in zip(weights, *parts, strict=True)]
        print(f"trainer/0 said last: {await run.log('trainer/0', lines=1)}", end="")
        await run.remove("trainer", last=["trainer/0"])  # Rank 0 often hosts the others' store.
        print(f"reward after: {await score(run, weights):.2f}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
