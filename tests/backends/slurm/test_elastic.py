"""Nodes that join and leave a run on Slurm."""

import pytest

from gangrun.testing.harness import eventually
from support.example import events_of, learns_while_nodes_come_and_go
from support.outages import await_events
from support.slurm import stage_on, wrap

SERVER = {"service": True, "gpus": 8, "drain": 0, "command": "sleep 600"}


def held(slurm):
    return slurm.sh("login", "squeue --noheader --sort=i --states=R,PD --format='%T %N'").split()


def occupy(slurm, nodes):
    other = f"sbatch --parsable -o /dev/null -w {nodes} --exclusive --wrap 'sleep 600'"
    number = slurm.sh("login", other).strip()
    eventually(lambda: f"{number} RUNNING" in slurm.queue())
    return number


@pytest.mark.slow
def test_the_example_learns_while_nodes_come_and_go(slurm, tmp_path):
    with stage_on(slurm, tmp_path) as harness:
        learns_while_nodes_come_and_go(harness, "+1")


def test_scale_waits_in_the_queue_and_the_end_of_that_job_ends_no_run(slurm, tmp_path):
    other = occupy(slurm, "node[2-3]")
    with stage_on(slurm, tmp_path) as harness:
        launch = harness.run({"s": SERVER})
        await_events(launch, "started")
        assert "as nodes come" in harness.command("scale", launch.directory, "s", 3)
        assert "waiting for 2 more nodes" in harness.command("status", launch.directory)
        assert "as in +2" in harness.command("join", launch.directory, "node2", code=2)
        slurm.sh("login", f"scancel {other}")
        await_events(launch, "started", 3)
        harness.command("scale", launch.directory, "s", 2)
        await_events(launch, "node_left")
        eventually(
            lambda: held(slurm) in (["RUNNING", "node1", "RUNNING", f"node{n}"] for n in "23")
        )
        slurm.sh("login", f"scancel {max(int(line.split()[0]) for line in slurm.queue())}")
        await_events(launch, "node_lost")
        harness.command("join", launch.directory, "+1")
        await_events(launch, "node_joined", 3)
        harness.command("stop", launch.directory)
        assert len(events_of(launch.ends_with(143), "started")) == 3


def test_an_elastic_run_takes_what_is_free_and_shrinks_its_job(slurm, tmp_path):
    other = occupy(slurm, "node3")
    with stage_on(slurm, tmp_path) as harness:
        busy = "echo Job update not available right now, try again in a bit >&2 && exit 1"
        wrap(harness, "scontrol", f'echo "$*" | grep -q NodeList= && mkdir was_busy 2>&- && {busy}')
        launch = harness.run({"t": {"engine": "torch", "command": "sleep 600"}}, "--nnodes=1:3")
        await_events(launch, "started", 2)
        harness.command("drain", launch.directory, "node1")
        assert held(slurm) == ["RUNNING", "node3", "RUNNING", "node2"]
        assert (tmp_path / "was_busy").exists()
        assert await_events(launch, "started", 3)[-1]["node"] == "node2"
        harness.command("join", launch.directory, "+2")
        assert "PENDING" in held(slurm)
        launch.send(9)
        eventually(lambda: slurm.queue() == [f"{other} RUNNING"])
        assert not list(tmp_path.glob("slurm_job*"))
    slurm.sh("login", f"scancel {other}")


def test_a_detached_run_says_that_its_supervisors_node_stays(slurm, tmp_path):
    with stage_on(slurm, tmp_path) as harness:
        role = {"engine": "torch", "command": "sleep 600"}
        launch = harness.run({"t": role}, "--detach", "--nnodes=1:2").ends_with(0)
        await_events(launch, "started", 2)
        said = harness.command("drain", launch.directory, "node1", code=2)
        assert "node1 is empty, but stays in Slurm job" in said
        assert "joined: node1" in harness.command("join", launch.directory, "node1")
