"""Pods that join and leave a run."""

import pytest

from gangrun.testing.harness import eventually
from support.example import events_of, learns_while_nodes_come_and_go
from support.outages import await_events

pytestmark = pytest.mark.kubernetes


def test_the_example_learns_while_pods_come_and_go(harness):
    learns_while_nodes_come_and_go(harness, "+1")


def test_an_elastic_run_starts_with_the_pods_that_fit_and_gives_one_up(harness, namespace):
    role = {"engine": "torch", "gpus": 8, "command": "sleep 600"}
    launch = harness.run({"t": role}, "--nnodes=1:3")
    first = await_events(launch, "started")[0]["node"]
    # If the second pod is slow, the run starts without it and then grows.
    eventually(lambda: "t/1" in {event["job"] for event in events_of(launch, "started")})
    earlier = len(events_of(launch, "resized"))
    harness.command("drain", launch.directory, first)
    # The third pod gets the machine that the first has left.
    resized = await_events(launch, "resized", earlier + 2)[earlier:]
    assert [event["size"] for event in resized] == [1, 2]
    phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in namespace.get("pods")}
    assert (phases.pop(first), [*phases.values()]) == ("Succeeded", ["Running"] * 2)
    harness.command("stop", launch.directory)
    eventually(lambda: not namespace.left())
