"""`launch(spec)`, within a host program."""

import asyncio
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import threading

import pytest

import gangrun
from gangrun import JobState, Refusal, RoleSpec, RunError, RunSpec, RunState, SpecError
from gangrun.testing import FakeLauncher
from gangrun.testing.harness import eventually
from support import ROOT, python

SERVICE = {"command": "x", "service": True, "ready": {"tcp": True}, "drain": 0}


def launch(roles, launcher=None, **keys):
    return gangrun.launch({"roles": roles, **keys}, console=False, launcher=launcher)


@pytest.mark.parametrize("backend", ["local", "ssh", "slurm"])
def test_the_embedded_framework_learns(backend, request, tmp_path):
    words, where = [ROOT / "examples/embed/framework.py", backend], {}
    if backend != "local":
        bed = request.getfixturevalue("testbed" if backend == "ssh" else "slurm")
        where = {"prefix": bed.prefix(), "env": bed.env}
        words += ["hosts=node[1-3]", f"config={bed.folder}/ssh_config"] * (backend == "ssh")
    said = python(tmp_path, *words, **where)
    before, after = map(float, re.findall(r"reward \w+: (.*)", said))
    assert before < 0.5
    assert after > 0.8
    assert "trainer/0 said last: mean reward" in said


def test_roles_come_and_go_on_the_devices_that_the_run_holds():
    fake = FakeLauncher(nodes=2, gpus_per_node=2, exits={"once/*": [0]})
    with launch({}, fake) as run:
        run.add("a", SERVICE | {"replicas": 3, "gpus": 1})
        servers = run.endpoints("a")
        with pytest.raises(Refusal, match="needs 1 x 2 = 2 devices"):
            run.add("b", SERVICE | {"gpus": 2})
        with pytest.raises(Refusal, match="has a role 'a' already"):
            run.add("a", SERVICE)
        with pytest.raises(SpecError, match=r"roles.b.gpu: unknown key; did you mean 'gpus'"):
            run.add("b", {"gpu": 1})
        with pytest.raises(SpecError, match="there is no role 'aa'"):
            run.add("b", SERVICE | {"after": "aa"})
        run.add("once", {"command": ["x", "{a.addrs}"], "gpus": 1})
        assert run.results("once") == [None]
        assert fake.jobs["once/0"].argv[1] == ",".join(server.address for server in servers)
        run.scale("a", 4)  # The device of a role that has finished is free.
        assert len(run.endpoints("a")) == 4
        with pytest.raises(Refusal, match="'a' is named by once"):
            run.remove("a")
        run.remove("once")
        run.remove("a")
        assert (run.status().state, run.status().jobs) == (RunState.RUNNING, ())
        run.add("a", SERVICE | {"replicas": 2, "gpus": 2})
        assert {server.host for server in run.endpoints("a")} == {"node0.invalid", "node1.invalid"}
    kinds = [event["event"] for event in run.events()]
    assert (kinds.count("role_added"), kinds.count("role_removed"), kinds[-1]) == (3, 2, "end")


def test_a_run_waits_for_the_roles_that_were_added_to_it():
    fake = FakeLauncher()
    with launch({"first": {"command": "x"}}, fake) as run:
        run.add("second", {"command": "x"})
        run.endpoints("second")
        fake.exit("first/0")
        run.results("first")
        assert run.status().state is RunState.RUNNING
        with pytest.raises(TimeoutError, match="second runs on after"):
            run.results("second", 0.01)
        fake.exit("second/0")
        assert run.wait().state is RunState.COMPLETED
        assert run.results("second") == [None]


def test_jobs_discover_a_service_that_was_added():
    def look():
        return [server.address for server in gangrun.discovery.wait_for("late")]

    with launch({}) as run:
        run.add("late", {"service": True, "command": "sleep 600"})
        run.add("looker", {"function": look})
        assert run.results("looker") == [[run.endpoints("late")[0].address]]


def test_scripted_exits_and_lost_nodes_meet_the_real_policy():
    fake = FakeLauncher(nodes=2, exits={"s/1": [9, 9]})
    roles = {"s": SERVICE | {"replicas": 2, "restart": {"max": 2, "scope": "gang"}}}
    with launch(roles, fake) as run:
        assert [server.attempt for server in run.endpoints("s")] == [0, 2]
        fake.lose("node1")
        assert "node1 was lost" in run.wait().report
        for late in (lambda: run.endpoints("s"), lambda: run.add("t", SERVICE)):
            with pytest.raises(RunError, match="node1 was lost"):
                late()
    assert [job.state for job in run.status().jobs] == [JobState.CANCELLED, JobState.LOST]


def test_a_refusal_reaches_whoever_waits():
    with launch({"s": SERVICE | {"gpus": 9}}, FakeLauncher()) as run:
        with pytest.raises(RunError, match="needs 9 devices"):
            run.endpoints("s")
        assert (run.wait().exit_code, list(run.events())) == (2, [])


def test_asyncio_waits_with_no_thread_and_no_blocked_loop():
    fake = FakeLauncher()

    async def end_it(run):
        async for event in run.events():
            if event["event"] == "started":
                fake.exit("w/0", 3, "no luck\n")
        return event

    async def main():
        async with launch({"w": {"command": "x"}}, fake) as run:
            await run.endpoints("w")
            threads = threading.active_count()
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(run.results("w"), 0.01)
            assert threading.active_count() <= threads
            return await asyncio.gather(run, end_it(run))

    status, last = asyncio.run(main())
    assert (status.exit_code, last["event"]) == (3, "end")
    assert "no luck" in status.report


class TestFunctions:
    def test_each_rank_hands_back_its_value(self):
        async def work(base):
            return {"rank": base + int(os.environ["RANK"]), "data": bytes(3_000_000)}

        role = RoleSpec(engine="torch", size=3, function=functools.partial(work, 10))
        with gangrun.launch(RunSpec(roles={"w": role}), console=False) as run:
            assert [value["rank"] for value in run.results("w")] == [10, 11, 12]
        assert "the function" in (run.directory / "run.json").read_text()

    def test_an_exception_comes_back_with_its_remote_traceback(self):
        def work():
            if os.environ["GANGRUN_INDEX"] == "0":
                signal.pause()
            raise KeyError("the missing key")

        with launch({"w": {"function": work, "size": 2}}) as run:
            with pytest.raises(KeyError, match="the missing key") as raised:
                run.results("w")
            assert re.match(
                r"w/1 raised this:\nTraceback.*\n.*, in work", str(raised.value.__cause__)
            )
            assert list(map(type, run.results("w", return_exceptions=True))) == [RunError, KeyError]

    def test_what_cannot_travel_is_named(self):
        lock = threading.Lock()
        with pytest.raises(SpecError, match=r"roles.w.function: .* cannot pickle '_thread.lock'"):
            launch({"w": {"function": lambda: lock}})
        with pytest.raises(SpecError, match="only a Python program can give a function"):
            launch({"w": {"function": "main:train"}})
        with pytest.raises(SpecError, match="takes no `command`"):
            launch({"w": {"function": print, "command": "x"}})
        for function, why in (
            (lambda: threading.Lock(), "cannot be sent"),
            (lambda: bytes(40 << 20), "over 32 MB"),
        ):
            with launch({"w": {"function": function}}) as run, pytest.raises(ValueError, match=why):
                run.results("w")

        class Awkward(Exception):
            def __init__(self, a, b):
                super().__init__(f"{a} and {b}")

        def work():
            raise Awkward(1, 2)

        with launch({"w": {"function": work}}) as run, pytest.raises(RunError, match="1 and 2"):
            run.results("w")

    def test_a_node_without_the_callers_code_says_so(self, tmp_path, monkeypatch):
        (tmp_path / "code").mkdir()
        (tmp_path / "code/only_here.py").write_text("def work(): return 7")
        monkeypatch.syspath_prepend(tmp_path / "code")
        role = {"function": __import__("only_here").work}
        with launch({"w": role}) as run:
            assert run.results("w") == [7]
        shutil.rmtree(tmp_path / "code")
        with launch({"w": role}) as run, pytest.raises(RunError, match="needs the caller's code"):
            run.results("w")

    def test_a_node_without_gangrun_or_with_another_python_says_so(self, tmp_path):
        (bare := tmp_path / "bare").write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"')
        bare.chmod(0o755)
        (tmp_path / "sitecustomize.py").write_text(
            "import sys, gangrun.in_job.function; sys.version_info = (3, 99, 0)"
        )
        for keys, why in (
            ({"python": str(bare)}, "a function needs gangrun in"),
            ({"env": {"PYTHONPATH": str(tmp_path)}}, "is 3.99; set the role's `python`"),
        ):
            with (
                launch({"w": {"function": print, **keys}}) as run,
                pytest.raises(RunError, match=why),
            ):
                run.results("w")


@pytest.mark.slow
def test_many_runs_leak_nothing_and_reap_no_child_of_the_host(tmp_path):
    script = """if True:
        import gc, os, subprocess, threading, time
        from concurrent.futures import ThreadPoolExecutor
        import gangrun
        from gangrun.agent.procs import descendants

        def once(n):
            roles = {"w": {"command": ["sh", "-c", f"exit {n % 3}"]}}
            roles["s"] = {"service": True, "command": "sleep 600"}
            with gangrun.launch({"roles": roles}, console=n % 2) as run:
                assert run.wait().exit_code == n % 3

        def held():
            return threading.active_count(), os.listdir("/proc/self/fd"), descendants(os.getpid())

        gc.disable()  # A leak that a collection would mend is one all the same.
        own = subprocess.Popen(["sh", "-c", "exit 42"])
        before = held()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(once, range(8)))
        for n in range(200):
            once(n)
        assert held() == before, (held(), before, threading.enumerate())
        assert own.wait() == 42
    """
    assert python(tmp_path, "-W", "error", "-c", script).count("the run completed") > 30


@pytest.mark.parametrize("backend", ["local", "slurm"])
def test_killing_the_host_leaves_no_job_though_a_fork_of_it_lives_on(backend, harness, request):
    bed = request.getfixturevalue("slurm") if backend == "slurm" else None
    role = {"command": harness.python("start_family(); forever()"), "grace": 0.1}
    keys = {"roles": {"w": role}, "backend": backend, "cluster": {"node_timeout": 5}}
    script = f"""if True:
        import os, gangrun, job_helpers
        gangrun.launch({keys}).endpoints("w")
        if not os.fork():
            job_helpers.be_alive("fork")
            job_helpers.await_mark("over")
            os._exit(0)
        job_helpers.forever()
    """
    command = [*(bed.prefix() if bed else ()), sys.executable, "-c", script]
    host = subprocess.Popen(command, cwd=harness.folder, env=os.environ | (bed.env if bed else {}))
    try:
        eventually(lambda: len(harness.alive()) == 4)
        host.kill()
        eventually(lambda: harness.alive() == ["fork"] and not (bed and bed.queue()))
    finally:
        host.kill()
        host.wait()
        harness.mark("over")


def test_a_wrong_type_is_refused_and_the_run_goes_on():
    with launch({"s": SERVICE}, FakeLauncher()) as run:
        for call, *args in ((run.scale, "s", 2.0), (run.remove, None), (run.add, 1, SERVICE)):
            with pytest.raises(Refusal):
                call(*args)
        assert len(run.endpoints("s")) == 1
    for spec, launcher in (("run.yaml", None), ({}, FakeLauncher), ({}, "local")):
        with pytest.raises(SpecError):
            gangrun.launch(spec, launcher=launcher)


def test_a_role_inherits_nothing_from_an_earlier_one_of_its_name():
    with launch({}, FakeLauncher(exits={"x/0": [1, None, 1]})) as run:
        for _ in range(2):
            run.add("x", SERVICE | {"restart": {"max": 1, "scope": "role"}})
            assert run.endpoints("x")[0].attempt == 1
            run.remove("x")
    with launch({}) as run:
        run.add("a", {"function": lambda: "old"})
        assert run.results("a") == ["old"]
        run.remove("a")
        run.add("gate", {"command": "sleep 600"})
        run.add("a", {"function": lambda: "new", "after": "gate"})
    assert list(map(type, run.results("a", return_exceptions=True))) == [RunError]


def test_a_fork_that_exits_leaves_the_run_alone(tmp_path):
    program = """if True:
        import os, sys, gangrun
        with gangrun.launch({"roles": {"s": {"command": "sleep 600", "service": True}}}) as run:
            run.endpoints("s")
            if not (pid := os.fork()):
                try:
                    run.wait()
                except gangrun.RunError as error:
                    sys.exit(str(error))
            assert os.waitpid(pid, 0)[1] == 256
            assert run.status().state is gangrun.RunState.RUNNING
    """
    assert "can control this run, and not its fork" in python(tmp_path, "-c", program)


def test_a_refusal_in_mid_run_fails_the_run_and_keeps_its_record():
    class Refusing(FakeLauncher):
        def submit(self, job):
            if job.name in self.jobs:
                raise gangrun.Refusal("the quota is spent")
            super().submit(job)

    spec = {"roles": {"t": {"command": "x"}}, "restart": {"max": 1}}
    run = gangrun.launch(spec, console=False, launcher=Refusing(exits={"t/0": [1]}))
    assert (run.wait().state.name, run.status().exit_code) == ("FAILED", 1)
    assert "the quota is spent" in (run.directory / "run.json").read_text()


def test_a_restart_refuses_a_change_that_per_replica_would_hide():
    spec = {"roles": {"t": {"command": "x", "per_replica": [{"args": {"a": 1}}]}}}
    with gangrun.launch(spec, console=False, launcher=FakeLauncher()) as run:
        run.endpoints("t")
        with pytest.raises(gangrun.SpecError, match="`per_replica` replaces it"):
            run.restart("t", "args=[--b]")


def test_nodes_join_and_leave_from_python():
    keys = {"roles": {"s": {"command": "x", "service": True, "gpus": 8, "drain": 0}}}
    with gangrun.launch(keys, launcher=FakeLauncher(), console=False) as run:
        run.join("spot")
        run.drain("node0")
        run.scale("s", 2)
        eventually(lambda: sum(job.ready for job in run.status().jobs) == 2)
        assert run.status().nodes == {"node0": "left", "spot": "healthy", "node2": "healthy"}
        for mistake in (run.join, lambda: run.join(2), lambda: run.drain("node0")):
            with pytest.raises(gangrun.Refusal):
                mistake()
