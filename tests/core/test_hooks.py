"""Strangers' plugins, good and bad, installed as packages are."""

import json
import re
import time
import types

import pytest

import gangrun
from gangrun.registry import installed
from gangrun.testing.harness import eventually
from support import dry_run, install_plugin, python

BACKEND = """
    from gangrun_local import Local

    @attrs.frozen(kw_only=True)
    class Mine(Local):
        queue: str = "batch"
        patience: gangrun.Duration = 1.0

        def launcher(self):
            print("queue", self.queue, self.patience, flush=True)
            return super().launcher()

    @gangrun.hookimpl
    def gangrun_backends():
        return {"mine": Mine}
"""
TRUE = ["--no-python", "true"]


def test_a_backends_fields_get_validation_set_and_the_schema(harness):
    install_plugin(harness.folder, BACKEND)
    launch = harness.launch("--backend", "mine", "--set", "mine.patience=2m", *TRUE).ends_with(0)
    assert "queue batch 120.0" in launch.stdout
    said = harness.launch("--set", "mine={qeue: a, patience: soon}", *TRUE).ends_with(2).stderr
    assert "mine.qeue: unknown key; did you mean 'queue'?" in said
    assert "mine.patience: expected seconds" in said
    schema = json.loads(harness.command("schema"))["properties"]
    assert list(schema["mine"]["properties"]) == ["queue", "patience"]


def test_an_allocation_syntax_with_an_engine_of_its_own(harness):
    install_plugin(
        harness.folder,
        """
        class Echo(gangrun.Engine):
            server = True
            def check(self, role):
                return ()
            def render(self, job):
                return gangrun.Program(["echo", str(job.role.tp), job.own.address()])

        @gangrun.hookimpl
        def gangrun_engines():
            return {"echo": Echo()}

        @gangrun.hookimpl
        def gangrun_allocation(text):
            if text.endswith(" echoes"):
                if not text[0].isdecimal():
                    raise gangrun.Refusal("say how many")
                part = gangrun.Component(engine="echo", dp=int(text[0]), tp=2, inference=True)
                return gangrun.Allocation(((part,),))
        """,
    )
    jobs = dry_run(harness, "--gpus-per-node", "4", "--allocation", "2 echoes").values()
    assert [(job["name"], job["argv"][:2], job["devices"]) for job in jobs] == [
        ("rollout/0", ["echo", "2"], ["0", "1"]),
        ("rollout/1", ["echo", "2"], ["2", "3"]),
    ]
    assert "allocation: say how many" in harness.command("--allocation", "some echoes", code=2)
    assert len(dry_run(harness, "--cpu", "--allocation", "fsdp:d3", *TRUE)) == 3


def test_formats_options_commands_and_variables(harness):
    install_plugin(
        harness.folder,
        """
        @gangrun.hookimpl
        def gangrun_config(argv, given, say):
            if argv[0].endswith(".words"):
                say(f"reading words for {given['name']}")
                return {"name": "lost", "roles": {"w": {"command": open(argv[0]).read().split()}}}

        @gangrun.hookimpl
        def gangrun_option(argv):
            return ["-e", "LOUD=1", *argv[1:]] if argv[0] == "--loud" else None

        @gangrun.hookimpl
        def gangrun_environment(job):
            return {"WHO": f"{job.role.name} {job.attempt}", "LOUD": "0"}

        @gangrun.hookimpl
        def gangrun_commands():
            return {"greet": lambda argv: print("hello", *argv) or 5}
        """,
    )
    (harness.folder / "a.words").write_text("printenv WHO LOUD")
    launch = harness.launch("--loud", "--name", "mine", "a.words").ends_with(0)
    assert "reading words for mine" in launch.stderr
    assert (launch.record["name"], launch.log("w/0")) == ("mine", b"w 0\n1\n")
    assert harness.command("greet", "you", code=5) == "hello you\n"
    assert "did you mean 'greet'?" in harness.command("gret", code=2)
    assert "command greet extra 1" in " ".join(harness.command("plugins").split())


def test_tryfirst_comes_first_and_trylast_last_but_neither_takes_over_a_name(harness):
    for name, mark in (("a", "trylast=True"), ("b", ""), ("c", "tryfirst=True")):
        source = f"""
            @gangrun.hookimpl({mark})
            def gangrun_review():
                yield "hint of {name}"

            @gangrun.hookimpl({mark})
            def gangrun_commands():
                return dict(stop=print)
        """
        install_plugin(harness.folder, source, name)
    said = harness.launch(*TRUE).ends_with(0).stderr
    assert re.findall(r"hint of (.)", said) == ["c", "b", "a"]
    assert re.findall(r"'stop' of the plugin (.) .* is a name in use", said) == ["a", "b", "c"]


def test_the_restart_hook_comes_between_the_old_jobs_and_the_new(harness):
    plugin = """
        import job_helpers

        @gangrun.hookimpl
        def gangrun_restart(run_id, roles, whole_run, store):
            seen = store.subtree(f"gangrun/v1/{run_id}/servers")
            job_helpers.mark("hook", [roles, whole_run, len(seen), job_helpers.marked("t.1")])
    """
    install_plugin(harness.folder, plugin)
    script = 'mark("t." + os.environ["GANGRUN_ATTEMPT"]); quit(not marked("t.1"))'
    trainer = {"command": harness.python(script), "restart": {"max": 1, "scope": "role"}}
    harness.run({"s": {"service": True, "command": "sleep 600"}, "t": trainer}).ends_with(0)
    assert harness.await_mark("hook") == [["t"], False, 1, False]


def test_a_stuck_event_hook_delays_neither_supervision_nor_other_plugins(harness):
    stuck = """
        import job_helpers

        @gangrun.hookimpl
        def gangrun_event():
            job_helpers.await_mark("w.1")
    """
    recorder = """
        import json

        @gangrun.hookimpl
        def gangrun_event(run_id, event):
            print(json.dumps(event), file=open(f"{run_id}.heard", "a"), flush=True)
    """
    install_plugin(harness.folder, stuck, "stuck")
    install_plugin(harness.folder, recorder, "recorder")
    script = 'mark("w." + os.environ["GANGRUN_ATTEMPT"]); quit(not marked("w.1"))'
    launch = harness.run({"w": {"command": harness.python(script)}}, "--max-restarts=1").ends_with(
        0
    )
    heard = (harness.folder / f"{launch.record['id']}.heard").read_text()
    assert heard == (launch.directory / "events.jsonl").read_text()
    assert '"restart"' in heard


@pytest.mark.parametrize(
    ("first", "last", "others", "is_heard"),
    [(4, 4, 0, True), (60, 0, 0, False), (0, 60, 0, False), (4, 4, 4, False)],
)
def test_an_event_hook_that_began_late_has_its_time_for_the_end(sim, first, last, others, is_heard):
    heard = []

    @gangrun.hookimpl
    def gangrun_event(event):
        time.sleep(last if event["event"] == "end" else others if heard else first)
        heard.append(event["event"])

    plugins, module = installed()._manager, types.ModuleType("slow")
    module.gangrun_event = gangrun_event
    name = plugins.register(module, "slow")
    try:
        launch = sim.run({"t": {"command": "count"}})
        for job in eventually(sim.hosts.jobs).values():
            job.exit(0)
        began = time.monotonic()
        said = launch.ends_with(0).stderr
    finally:
        plugins.unregister(name=name)
    assert ("end" in heard, "slow has not taken the last" not in said) == (is_heard, is_heard)
    assert time.monotonic() - began < 11


@pytest.mark.parametrize(
    "hook",
    ["backends", "engines", "commands", "allocation", "config", "review", "environment", "event"],
)
def test_a_hook_that_raises_costs_one_warning(harness, hook):
    install_plugin(harness.folder, f"@gangrun.hookimpl\ndef gangrun_{hook}(): 1 / 0")
    (harness.folder / "t.py").touch()
    said = harness.launch("--cpu", "--allocation", "d2", "t.py").ends_with(0).stderr
    assert said.count(f"extra (extra) failed in gangrun_{hook}: ZeroDivisionError") == 1


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        (
            "def gangrun_backends(): return {'local': None}",
            "'local' of the plugin extra (extra) is a",
        ),
        ("def gangrun_commands(): return {'stop': print}", "is a name in use"),
        ("def gangrun_backends(): return {'x': dict}", "must be an attrs class"),
        ("def gangrun_engines(): return {'x': gangrun.Engine}", "must be an instance"),
        ("def gangrun_engines(): return ['x']", "must give its engines by name"),
        ("def gangrun_backend(): pass", "unknown hook 'gangrun_backend'"),
        ("def gangrun_review(run): pass", "did not load"),
        ("def gangrun_review(): pass\nexit(3)", "did not load: SystemExit(3)"),
    ],
)
def test_a_faulty_offer_is_reported_and_the_run_goes_on(harness, source, warning):
    install_plugin(harness.folder, f"@gangrun.hookimpl\n{source}")
    assert warning in harness.launch(*TRUE).ends_with(0).stderr


def test_importing_loads_no_heavy_library_and_has_no_side_effect(tmp_path):
    script = """if True:
        import signal, sys, threading
        def state():
            return threading.active_count(), list(map(signal.getsignal, signal.valid_signals()))
        before = state()
        from gangrun import *
        testing.FakeLauncher, testing.Workers
        assert state() == before
        launch({"roles": {"w": {"command": "true"}}}, console=False).wait()
        assert state() == before
        print(sys.modules.keys() & {"torch", "paramiko", "requests", "rich", "pytest", "omegaconf"})
    """
    assert python(tmp_path, "-c", script) == "set()\n"
