"""What a single-controller framework needs: placing workers, watching them, and removing them."""

import asyncio
import json
import os
import signal
import textwrap

import pytest

import gangrun
from gangrun import JobFailed, Refusal, RunError
from gangrun.testing import FakeLauncher
from gangrun.testing.harness import eventually
from support import dry_run, nodes, rendered
from support.example import events_of, latest_start

WORKER = {"command": "x", "service": True, "drain": 0}
PROLOGUE = """
import gangrun
run = gangrun.current_run()
code = {"text": "from job_helpers import *; print('hello', INDEX); serve(); forever()"}
worker = {"command": ["python", "-c", code], "service": True, "ready": {"tcp": True}, "drain": 0}
worker |= {"replicas": 2, "on_failure": "continue", "restart": {"max": 0}}
"""


def places(run, role):
    return [(job.node, *job.devices) for job in run.status().jobs if job.role == role]


def controller(harness, code, **keys):
    command = harness.python(PROLOGUE + textwrap.dedent(code))
    return {"c": {"controller": True, "command": command, **keys}}


def test_a_colocated_role_of_another_size_divides_the_devices():
    with gangrun.launch({}, console=False, launcher=FakeLauncher(nodes=2, gpus_per_node=4)) as run:
        run.add("a", WORKER | {"replicas": 4, "gpus": 2})
        run.add("fewer", WORKER | {"colocate": "a", "replicas": 2})
        run.add("more", WORKER | {"colocate": "a", "replicas": 8})
        assert places(run, "fewer") == [(f"node{n}", *"0123") for n in range(2)]
        assert places(run, "more") == [(f"node{n}", d) for n in range(2) for d in "0123"]
        for replicas in (1, 3, 12):
            with pytest.raises(Refusal, match="an equal part of the devices, on one node"):
                run.add("odd", WORKER | {"colocate": "a", "replicas": replicas})


def test_a_colocated_role_has_its_targets_places_job_by_job():
    with gangrun.launch({}, console=False, launcher=FakeLauncher(nodes=2, gpus_per_node=4)) as run:
        run.add("a", WORKER | {"per_replica": [{"gpus": 3}, {"gpus": 2}, {"gpus": 1}]})
        run.add("b", WORKER | {"colocate": "a", "replicas": 3})
        expected = [("node0", "0", "1", "2"), ("node1", "0", "1"), ("node0", "3")]
        assert places(run, "a") == places(run, "b") == expected
        run.remove("a")
        assert [node.free_devices for node in run.nodes()] == [[], ["2", "3"]]
        with pytest.raises(Refusal, match="b has 3 jobs, and this role 1"):
            run.add("c", WORKER | {"colocate": "b"})
        with pytest.raises(Refusal, match="fixed by its `colocate`"):
            run.scale("b", 2)


def test_replicas_may_differ_and_a_role_may_share_all_that_a_script_takes():
    own = [{"args": {"lr": 1}, "env": {"A": "own"}}, {"command": "y {t.port}", "gpus": 2}]
    roles = {"w": {"command": "x", "env": {"A": "usual"}, "per_replica": own}}
    roles |= {"s": {"command": "s", "colocate": "t"}, "t": {"engine": "torch", "command": "t"}}
    jobs = rendered({"roles": roles}, nodes(4, env={}))
    seen = [(j.argv, j.env.get("A"), j.env["CUDA_VISIBLE_DEVICES"]) for j in jobs.values()]
    assert seen == [
        (("x", "--lr", "1"), "own", ""),
        (("y", "4000"), "usual", "0,1"),
        (("s",), None, "2,3"),
        (("t",), None, "2,3"),
    ]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"colocate": "w"}, "ends up beside itself"),
        ({"colocate": "t", "gpus": 1}, "remove `nodes`, `beside` and `gpus`"),
        ({"colocate": "tt"}, "did you mean 't'"),
        ({"per_replica": [{}], "replicas": 2}, "one entry for each of the 2"),
        ({"per_replica": [{"grace": 1}]}, "per_replica.0.grace: unknown key"),
        ({"per_replica": [{"args": ["{t.prot}"]}]}, "prot"),
        ({"per_replica": [{}], "engine": "torch"}, "only `replicas`, `size` and `gpus`"),
        ({"after": "p"}, "'p', which is a placeholder"),
    ],
)
def test_mistakes(keys, said):
    roles = {"t": WORKER, "p": WORKER | {"placeholder": True}, "w": WORKER | keys}
    with pytest.raises(gangrun.SpecError, match=said):
        gangrun.load({"roles": roles})


def test_a_placeholder_is_planned_and_keeps_its_devices_for_the_role_of_its_name(harness):
    roles = {"p": WORKER | {"placeholder": True, "gpus": 2}}
    (harness.folder / "run.json").write_text(json.dumps({"roles": roles}))
    planned = dry_run(harness, "--backend", "slurm", "--gpus-per-node", "4", "run.json")
    assert planned["p/0"]["devices"] == ["0", "1"]
    with gangrun.launch({"roles": roles}, launcher=FakeLauncher(gpus_per_node=4)) as run:
        run.add("other", WORKER | {"gpus": 1})
        run.add("p", WORKER | {"gpus": 1, "replicas": 2})
        assert places(run, "other") == [("node0", "2")]
        assert places(run, "p") == [("node0", "0"), ("node0", "1")]
        assert run.spec.roles["p"].gpus == 2


def test_a_placeholders_devices_are_leased(harness, driver):
    kept = {"p": {"command": "true", "placeholder": True, "gpus": 1}}
    harness.run(controller(harness, "run.nodes(); mark('up'); forever()") | kept)
    harness.await_mark("up")
    with gangrun.launch({}) as run:
        eventually(lambda: run.nodes()[0].free_devices == ["1"])


def test_some_jobs_are_removed_last(harness, monkeypatch):
    slow = """
        signal.signal(15, lambda *_: (mark(f"term{INDEX}"), await_mark("go"), os._exit(0)))
        serve()
        forever()
    """
    role = WORKER | {"command": harness.python(slow), "replicas": 3, "ready": {"tcp": True}}

    async def main():
        async with gangrun.launch({"roles": {"w": role | {"grace": 600}}}) as run:
            await run.endpoints("w")
            with pytest.raises(Refusal, match="has no job w/3"):
                await run.remove("w", last=["w/3"])
            removal = asyncio.gather(run.remove("w", last=["w/0"]), run.watch("w"))
            for mark in ("term1", "term2"):
                await asyncio.to_thread(harness.await_mark, mark)
            assert not harness.marked("term0")
            harness.mark("go")
            await removal
            assert harness.marked("term0")

    monkeypatch.chdir(harness.folder)
    asyncio.run(main())


def test_a_workers_failure_is_raised_while_the_rest_live_on():
    script = "import os, time; print('a'); time.sleep(600 / int(os.getenv('GANGRUN_INDEX')))"
    role = {"command": ["python", "-c", script], "replicas": 2, "on_failure": "continue"}
    with gangrun.launch({}, console=False) as run:
        run.add("w", role | {"service": True})
        with pytest.raises(
            JobFailed, match=r"w/0 on localhost exited(.|\n)*ZeroDivision"
        ) as caught:
            run.watch("w")
        assert (caught.value.cause.job, caught.value.cause.exit_code) == ("w/0", 1)
        assert [server.index for server in run.endpoints("w")] == [1]
        assert run.log("w/0", 1) == "ZeroDivisionError: division by zero\n"
        with pytest.raises(Refusal, match="cannot read the log of w/7"):
            run.log("w/7")
        run.add("last", {"command": "false"})
        with pytest.raises(JobFailed, match="last/0"):
            run.watch("last")
    assert run.log("w/0").startswith("a\n")


def test_a_controller_that_restarts_finds_its_workers_gone(harness):
    script = """
        run.add("w", worker)
        assert len(run.endpoints("w")) == 2 and [node.name for node in run.nodes()] == ["localhost"]
        marked("up0") or (mark("up0"), forever())
        assert run.log("w/1").count("hello 1") == 2
        run.scale("w", 1)
        try:
            run.watch("w", timeout=0)
        except TimeoutError:
            run.remove("w", last=["w/0"])
        assert [job.name for job in run.status().jobs] == ["c/0"]
    """
    launch = harness.run(controller(harness, script), "--max-restarts", "1")
    harness.await_mark("up0")
    os.kill(latest_start(launch, "c/0")["pid"], signal.SIGKILL)
    launch.ends_with(0)
    assert len(events_of(launch, "role_removed")) == 2
    eventually(lambda: not harness.survivors())


@pytest.mark.parametrize(
    ("then", "cause"), [("raise", "w/1"), ("run.add('w', worker); 1 / 0", "c/0")]
)
def test_a_worker_is_the_cause_of_its_controllers_failure_unless_replaced(harness, then, cause):
    script = f"""
        run.add("w", worker)
        run.endpoints("w")
        os.kill(run.status().jobs[2].pid, 9)
        try:
            run.watch("w")
        except gangrun.JobFailed:
            run.remove("w")
            {then}
    """
    launch = harness.run(controller(harness, script)).ends_with(137 if cause == "w/1" else 1)
    assert launch.record["cause"]["job"] == cause


def test_only_a_controller_may_control_its_run(harness):
    launch = harness.run(controller(harness, "", controller=False)).ends_with(1)
    assert "c/0 may not control its run; set roles.c.controller=true" in launch.stderr
    with pytest.raises(RunError, match="not a job of a gangrun run"):
        gangrun.current_run()


def test_a_wait_that_has_timed_out_is_forgotten(harness, monkeypatch):
    script = """
        run.add("w", worker)
        try:
            run.watch("w", timeout=0.1)
        except TimeoutError:
            mark("timed-out"), forever()
    """
    monkeypatch.chdir(harness.folder)
    with gangrun.launch({"roles": controller(harness, script)}, console=False) as run:
        harness.await_mark("timed-out")
        with pytest.raises(TimeoutError):
            run.watch("w", timeout=0.1)
        eventually(lambda: not run._driver._state.waiters)
