"""The conformance suite for backends: tests of the guarantees that the README gives.

A test that a backend cannot take is skipped by name, with what the backend lacks.
"""

import contextlib
import json
import os
import shutil
import signal
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

import psutil
import pytest

from gangrun.registry import installed
from gangrun.testing.harness import Harness, Launch, Site, eventually

_AWKWARD = [
    *("it's", 'say "hi"', '{"a": {"b": [1, 2]}}', "$x ${HOME} $(id) `id`", "two\nlines", ""),
    *(" ", "--", "-m", "a=b,c=d", "*", "\\", "é日本", os.fsdecode(b"\xff\xfe"), "{port}", "1e-6"),
]
_FLOOD = """
    for chunk in range(400):
        os.write(1, (b"x" * 999 + b"\\n") * 100)
    mark("flooded")
"""


class BackendConformance:
    """Subclass it as `TestSomething`, and give it a fixture `site` that returns a `Site`."""

    @pytest.fixture
    def harness(self, site: Site, tmp_path: Path) -> Iterator[Harness]:
        with contextlib.closing(Harness(site, tmp_path)) as harness:
            yield harness

    # 1. Nothing is left.

    @pytest.mark.parametrize(
        ("ending", "code"),
        [
            *(("success", 0), ("crash", 3), ("agent killed", 1), ("keepers killed too", 1)),
            *(("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("ignored SIGTERM", 143)),
            ("SIGKILL", -signal.SIGKILL),
        ],
    )
    def test_no_descendant_survives(self, harness: Harness, ending: str, code: int) -> None:
        script = f"""
            start_family(stubborn={ending == "ignored SIGTERM"})
            until(lambda: marked({ending!r}) and (INDEX == 5 or marked("success")))
            if {"killed" not in ending}:
                quit(3 * marked("crash"))
            if agent_pid() == os.getppid():
                quit(1)  # This backend has none.
            victims = [agent_pid(), *children_of(agent_pid()) * marked("keepers killed too")]
            signal_at_once(victims, signal.SIGKILL)
            forever()
        """
        role = {"size": 8, "grace": 0.5, "command": harness.python(script)}
        launch = harness.run({"w": role}, cluster=_not_adoptable(harness))
        for index in range(8):
            harness.await_mark(f"w.{index}.up")
        assert len(harness.alive()) == 24
        if "SIG" in ending:
            launch.send(signal.Signals[ending.split()[-1]])
        else:
            harness.mark(ending)
        launch.ends_with(code)
        if ending in ("SIGKILL", "agent killed"):
            eventually(lambda: not harness.alive(), 30)
        assert harness.alive() == []
        eventually(lambda: not harness.survivors())
        eventually(lambda: not harness.site.holds_nodes())

    @pytest.mark.parametrize(("signum", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
    def test_servers_outlast_a_trainer_that_saves_its_checkpoint(
        self, harness: Harness, signum: int, code: int
    ) -> None:
        trainer = """
            def save():
                time.sleep(1)  # The work that the grace is for.
                mark("checkpoint", fetch(os.environ["GANGRUN_SERVER_ADDRS"]))
                quit()
            on_sigterm(save)
            mark("training")
            forever()
        """
        server = """
            on_sigterm(lambda: (mark("stopped", marked("checkpoint")), quit()))
            serve()
            forever()
        """
        service = {"service": True, "ready": {"tcp": True}, "command": harness.python(server)}
        saver = {"grace": 60, "command": harness.python(trainer)}
        launch = harness.run({"server": service, "trainer": saver}, cluster=_not_adoptable(harness))
        harness.await_mark("training")
        launch.send(signum)
        launch.ends_with(code)
        assert harness.await_mark("checkpoint") == "server.0"
        assert harness.await_mark("stopped") is True

    def test_a_job_has_its_grace_even_when_the_launcher_is_killed(self, harness: Harness) -> None:
        script = """
            on_sigterm(lambda: (print("saving" * 500_000), mark("checkpoint"), quit()))
            be_alive()
            forever()
        """
        role = {"grace": 60, "command": harness.python(script)}
        launch = harness.run({"w": role}, cluster=_not_adoptable(harness))
        harness.await_mark("w.0.up")
        launch.send(signal.SIGKILL)
        eventually(lambda: not harness.alive(), 30)
        assert harness.marked("checkpoint")

    def test_a_signal_to_every_process_ends_none_of_gangruns(self, harness: Harness) -> None:
        script = """
            names = "HUP INT QUIT USR1 USR2 ALRM XCPU RTMIN"
            for signum in (signal.Signals[f"SIG{name}"] for name in names.split()):
                for pid in gangruns_pids():
                    os.kill(pid, signum)
            from gangrun import discovery
            discovery.servers("s")  # The agent and the supervisor still answer.
        """
        server = {"service": True, "command": "sleep 600"}
        harness.run({"s": server, "w": {"command": harness.python(script)}}).ends_with(0)

    def test_a_job_whose_keeper_was_frozen_is_stopped_in_order(self, harness: Harness) -> None:
        script = """
            on_sigterm(lambda: (mark("saved"), quit()))
            for keeper in gangruns_pids()[:1]:
                os.kill(keeper, signal.SIGSTOP)
            be_alive()
            forever()
        """
        launch = harness.run({"w": {"grace": "1h", "command": harness.python(script)}})
        harness.await_mark("w.0.up")
        launch.send(signal.SIGTERM)
        launch.ends_with(143)
        assert harness.marked("saved")

    def test_a_second_ctrl_c_skips_the_grace(self, harness: Harness) -> None:
        script = 'on_sigterm(lambda: mark("warned")); be_alive(); forever()'
        launch = harness.run({"w": {"grace": "1h", "command": harness.python(script)}})
        harness.await_mark("w.0.up")
        launch.send(signal.SIGINT)
        harness.await_mark("warned")
        assert harness.alive() == ["w.0"]
        launch.send(signal.SIGINT)
        launch.ends_with(130)
        assert harness.alive() == []

    def test_services_run_until_every_other_role_has_finished(self, harness: Harness) -> None:
        evaluation = """
            await_mark("trainer is gone")
            mark("score", fetch(os.environ["GANGRUN_SERVER_ADDRS"]))
        """
        server = harness.python("be_alive(); serve(); forever()")
        service = {"service": True, "ready": {"http": "/"}, "command": server}
        trainer = {"command": harness.python("be_alive()")}
        evaluator = {"command": harness.python(evaluation)}
        launch = harness.run({"server": service, "trainer": trainer, "eval": evaluator})
        harness.await_mark("trainer.0.up")
        eventually(lambda: harness.alive() == ["server.0"])
        harness.mark("trainer is gone")
        launch.ends_with(0)
        assert harness.await_mark("score") == "server.0"
        assert harness.alive() == []

    def test_with_reconnect_jobs_outlive_their_supervisor_and_are_adopted(
        self, harness: Harness
    ) -> None:
        script = """
            start_family()
            print("before")
            await_mark("killed")
            print("meanwhile")
            mark(f"{ME}.printed")
            await_mark("resumed")
            print("after")
        """
        role = {"size": 2, "grace": 0.5, "command": harness.python(script)}
        launch = _killed_with_reconnect(harness, role, "10m")
        harness.mark("killed")
        harness.await_mark("w.1.printed")
        resumed = harness.resume(launch)
        harness.mark("resumed")
        assert resumed.ends_with(0).log("w/1") == b"before\nmeanwhile\nafter\n"
        assert harness.alive() == []
        eventually(lambda: not (harness.survivors() or harness.site.holds_nodes()))

    def test_with_reconnect_nothing_is_left_once_the_time_is_up(self, harness: Harness) -> None:
        role = {"size": 2, "grace": 0.5, "command": harness.python("start_family(); forever()")}
        _killed_with_reconnect(harness, role, "4s")
        eventually(lambda: not (harness.alive() or harness.survivors()))
        eventually(lambda: not harness.site.holds_nodes())

    # 2. Nothing else is touched.

    def test_a_twin_run_is_left_alone(self, harness: Harness) -> None:
        script = """
            be_alive(os.environ["WHO"])
            serve()
            forever()
        """
        roles = {"w": {"service": True, "ready": {"tcp": True}, "command": harness.python(script)}}
        first, second = (harness.run(roles, "-e", f"WHO={who}", name="twin") for who in "ab")
        for who in "ab":
            harness.await_mark(f"{who}.up")
        first.send(signal.SIGTERM)
        first.ends_with(143)
        assert harness.alive() == ["b"]
        second.send(signal.SIGINT)
        second.ends_with(130)

    # 3. The exit code is true.

    @pytest.mark.parametrize(
        ("script", "service", "code", "said"),
        [
            ("quit(7)", False, 7, "exited with code 7"),
            ("os.kill(os.getpid(), signal.SIGKILL)", False, 137, "was killed by SIGKILL"),
            ("quit(0)", True, 1, "exited with code 0 while it was needed"),
        ],
    )
    def test_the_exit_code_is_that_of_the_cause(
        self, harness: Harness, script: str, service: bool, code: int, said: str
    ) -> None:
        bystander = harness.python("on_sigterm(lambda: quit(9)); be_alive(); forever()")
        culprit = harness.python(f"await_mark('other.0.up'); {script}")
        roles = {"other": {"command": bystander}, "w": {"service": service, "command": culprit}}
        launch = harness.run(roles)
        assert said in _report(launch.ends_with(code))
        assert launch.record["exit_code"] == code

    # 4. The cause comes last on the screen.

    def test_the_cause_is_the_rank_that_raised_though_others_exit_first(
        self, harness: Harness
    ) -> None:
        script = """
            import atexit
            mark(ME)
            if INDEX == 5:
                await_mark(*(f"w.{index}" for index in range(8)))
                atexit.register(lambda: (mark("hung up"), await_mark("gone"), quit(17)))
                raise ValueError("the loss is not a number")
            await_mark("hung up")
            raise ConnectionResetError(104, "Connection reset by peer")
        """
        launch = harness.run({"w": {"size": 8, "command": harness.python(script)}})
        harness.await_mark("hung up")
        # A job whose exit is reported after the cause's counts as stopped.
        events = launch.directory / "events.jsonl"
        eventually(lambda: events.exists() and events.read_text().count('"event": "exited"') >= 7)
        harness.mark("gone")
        report = _report(launch.ends_with(17))
        node = launch.record["jobs"][5]["node"]
        assert f"w/5 on {node} exited with code 17" in report
        assert "ValueError: the loss is not a number" in report
        assert "7 other jobs failed as a consequence" in report
        assert "Connection reset" not in report
        assert report.rstrip().endswith(str(launch.directory / "logs" / "w.5.log"))

    def test_a_server_that_dies_while_loading_fails_the_run_at_once(self, harness: Harness) -> None:
        server = harness.python("print('no such model'); quit(4)")
        service = {"service": True, "ready": {"tcp": True, "timeout": "20m"}, "command": server}
        trainer = {"command": harness.python("mark('trained')")}
        launch = harness.run({"s": service, "trainer": trainer})
        assert "no such model" in _report(launch.ends_with(4))
        assert not harness.marked("trained")

    # 5. Arguments and environment arrive byte for byte.

    def test_arguments_and_variables_arrive_unchanged(self, harness: Harness) -> None:
        (harness.folder / "echo.py").write_text(
            "from job_helpers import *\nmark('seen', [sys.argv[1:], dict(os.environ)])"
        )
        variables = {f"V{n}": text for n, text in enumerate(_AWKWARD) if text != "{port}"}
        settings = [word for pair in variables.items() for word in ("-e", "=".join(pair))]
        harness.launch(*settings, "echo.py", *_AWKWARD).ends_with(0)
        arguments, environment = harness.await_mark("seen")
        assert arguments == _AWKWARD
        assert {name: environment.get(name) for name in variables} == variables

    def test_a_roles_own_python_brings_its_programs(self, harness: Harness) -> None:
        (folder := harness.folder / "venv/bin").mkdir(parents=True)
        for name in ("python", "tool"):
            (folder / name).write_text("#!/bin/sh\necho its own")
            (folder / name).chmod(0o755)
        launch = harness.run({"w": {"python": "venv/bin/python", "command": "tool"}})
        assert launch.ends_with(0).log("w/0") == b"its own\n"

    # 6. No device is handed out twice.

    def test_each_device_has_one_owner(self, harness: Harness) -> None:
        script = """
            mark(ME, [os.environ["GANGRUN_HOST"], os.environ["CUDA_VISIBLE_DEVICES"]])
            await_mark("a.0", "a.1", "b.0")
        """
        command = harness.python(script)
        a, b = {"size": 2, "gpus": 1, "command": command}, {"gpus": 2, "command": command}
        harness.run({"a": a, "b": b}, "--gpus-per-node", "4").ends_with(0)
        seen = map(harness.await_mark, ("a.0", "a.1", "b.0"))
        devices = [(host, device) for host, mask in seen for device in mask.split(",")]
        assert len(devices) == len(set(devices)) == 4

    def test_two_runs_on_one_node_get_different_devices(self, harness: Harness) -> None:
        script = """
            where = [os.environ[name] for name in ("GANGRUN_HOST", "CUDA_VISIBLE_DEVICES")]
            mark(os.environ["WHO"], where)
            await_mark("a", "b")
        """
        roles, launches = {"w": {"gpus": 1, "command": harness.python(script)}}, []
        for who in "ab":
            launches.append(harness.run(roles, "--nnodes=1", "--gpus-per-node=2", f"-eWHO={who}"))
            harness.await_mark(who)
        assert harness.await_mark("a") != harness.await_mark("b")
        for launch in launches:
            launch.ends_with(0)

    def test_too_few_devices_is_a_refusal_with_the_sum(self, harness: Harness) -> None:
        command = harness.python("mark('started')")
        roles = {"a": {"gpus": 1, "command": command}, "b": {"gpus": 2, "command": command}}
        launch = harness.run(roles, "--nnodes", "1", "--gpus-per-node", "2").ends_with(2)
        assert "3 devices (a 1 + b 2)" in launch.stderr
        assert not harness.marked("started")

    # 7. Discovery lists only servers that are ready.

    def test_a_server_is_listed_only_once_it_is_healthy(self, harness: Harness) -> None:
        server = """
            def status(path):
                if INDEX == 1 and not marked("warm"):
                    mark("probed in vain")
                    return 503
                return 200
            serve(status)
            forever()
        """
        watcher = """
            from gangrun import discovery
            await_mark("probed in vain")
            mark("early", [fetch(s.address) for s in discovery.wait_for("s", 1)])
            mark("late", [fetch(s.address) for s in discovery.wait_for("s", 2)])
        """
        trainer = """
            from gangrun import discovery
            mark("trainer", [marked("warm"), [s.address for s in discovery.servers("s")],
                os.environ["GANGRUN_S_ADDRS"].split(",")])
        """
        service = {"service": True, "replicas": 2, "ready": {"http": "/health"}}
        roles = {
            "s": service | {"command": harness.python(server)},
            "watcher": {"after": [], "command": harness.python(watcher)},
            "trainer": {"command": harness.python(trainer)},
        }
        launch = harness.run(roles)
        assert harness.await_mark("early") == ["s.0"]
        harness.mark("warm")
        launch.ends_with(0)
        assert harness.await_mark("late") == ["s.0", "s.1"]
        waited, discovered, from_variable = harness.await_mark("trainer")
        assert waited
        assert discovered == from_variable

    def test_a_progress_bar_does_not_hold_up_the_search_for_a_line(self, harness: Harness) -> None:
        server = """
            for n in range(20_000):
                os.write(2, b"\\rloading %d " % n + b"#" * 70)
            print("started")
            forever()
        """
        service = {
            "service": True,
            "ready": {"log": ".*started"},
            "command": harness.python(server),
        }
        harness.run({"s": service, "t": {"command": "true"}}, "--show", "none").ends_with(0)

    # 8. Logs are whole.

    def test_a_removed_log_frees_its_space_and_begins_again(self, harness: Harness) -> None:
        script = "print('before'); await_mark('removed'); print('after')"
        launch = harness.run({"w": {"command": harness.python(script)}})
        log = launch.directory / "logs" / "w.0.log"
        eventually(lambda: log.exists() and log.read_text() == "before\n")
        shutil.rmtree(log.parent)
        held = Path(f"/proc/{launch.process.pid}/fd")
        eventually(lambda: not any(str(log) in os.path.realpath(fd) for fd in held.iterdir()))
        harness.mark("removed")
        assert launch.ends_with(0).log("w/0") == b"after\n"

    def test_each_attempt_is_marked_in_launch_logs(self, harness: Harness) -> None:
        script = "print('try', end=''); quit(os.environ['GANGRUN_ATTEMPT'] == '0')"
        launch = harness.run({"w": {"command": harness.python(script)}}, "--max-restarts", "1")
        assert launch.ends_with(0).log("w/0") == b"trytry"
        shown = harness.command("logs", launch.directory, "w/0")
        assert shown == "--- attempt 0 ---\ntry\n--- attempt 1 ---\ntry"

    def test_logs_have_every_byte_and_console_lines_are_whole(self, harness: Harness) -> None:
        script = """
            for n in range(5000):
                os.write(1, b"%d says " % INDEX)
                os.write(2, b"%d\\n" % n)
            os.write(1, b"\\xff\\0 no newline")
        """
        launch = harness.run({"w": {"size": 4, "command": harness.python(script)}}).ends_with(0)
        shown = launch.stdout.splitlines()
        assert len(shown) == 4 * 5001
        for index in range(4):
            lines, prefix = [f"{index} says {n}" for n in range(5000)], f"[w/{index}] "
            assert launch.log(f"w/{index}") == "\n".join(lines).encode() + b"\n\xff\0 no newline"
            own = [line.removeprefix(prefix) for line in shown if line.startswith(prefix)]
            assert own[:-1] == lines

    @pytest.mark.parametrize("launcher_too", [False, True])
    def test_what_jobs_print_while_a_node_shuts_down_is_logged(
        self, harness: Harness, launcher_too: bool
    ) -> None:
        script = """
            on_sigterm(lambda: (time.sleep(1), print("saved"), quit(1)))
            be_alive()
            await_mark("shutdown")
            for pid in [*gangruns_pids()[::-1], os.getpid()]:
                os.kill(pid, signal.SIGTERM)
            forever()
        """
        launch = harness.run({"w": {"grace": 60, "command": harness.python(script)}})
        harness.await_mark("w.0.up")
        if launcher_too:
            launch.send(signal.SIGTERM)
        harness.mark("shutdown")
        assert launch.ends_with(143 if launcher_too else 1).log("w/0").startswith(b"saved\n")

    @pytest.mark.parametrize("console", ["stuck", "closed"])
    def test_a_bad_console_holds_up_no_job(self, harness: Harness, console: str) -> None:
        (harness.folder / "run.json").write_text(
            json.dumps({"roles": {"w": {"command": harness.python(_FLOOD)}}})
        )
        launch = harness.launch("run.json", stdout=subprocess.PIPE)
        assert launch.process.stdout
        with launch.process.stdout as pipe:
            if console == "closed":
                pipe.close()
            harness.await_mark("flooded")
            launch.ends_with(0)
        assert len(launch.log("w/0")) == 40_000_000

    # 9. Nobody else gets in.

    def test_there_is_no_control_port_and_no_secret_to_read(self, harness: Harness) -> None:
        secret = "hf_0123456789abcdef"
        script = """
            print("the token is", os.environ["HF_TOKEN"])
            commands = [open(f"/proc/{p}/cmdline").read() for p in (os.getppid(), agent_pid())]
            mark("node", [tcp_ports_of(os.getppid()) + tcp_ports_of(agent_pid()), commands])
            await_mark("seen")
            quit(1)
        """
        launch = harness.run({"w": {"command": harness.python(script)}}, env={"HF_TOKEN": secret})
        ports, commands = harness.await_mark("node")
        sockets = psutil.Process(launch.process.pid).net_connections("tcp")
        assert ports == [s.laddr for s in sockets if s.status == psutil.CONN_LISTEN] == []
        harness.mark("seen")
        assert "the token is ***" in _report(launch.ends_with(1))
        records = [(launch.directory / name).read_text() for name in ("run.json", "events.jsonl")]
        assert not [text for text in (*records, *commands, launch.stderr) if secret in text]
        for path in (launch.directory, *launch.directory.rglob("*")):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path

    def test_why_shows_a_jobs_stack_and_leaves_it_running(self, harness: Harness) -> None:
        script = "def load_batch(): mark('loading'); await_mark('go')\nload_batch()"
        launch = harness.run({"t": {"command": harness.python(script)}})
        harness.await_mark("loading")
        eventually(lambda: "ready" in harness.command("status", launch.directory))
        if "could not be seen" in (answer := harness.command("why", launch.directory)):
            pytest.skip("the backend lacks `dump`, or `can_dump`")
        assert "in load_batch" in answer
        harness.mark("go")
        launch.ends_with(0)

    # 10. What a job writes is kept.

    def test_the_next_attempt_finds_a_checkpoint_in_the_copy_of_the_code(
        self, harness: Harness
    ) -> None:
        (code := harness.folder / "code").mkdir()
        (code / "step").write_text("0")
        (code / "t.sh").write_text("step=$(cat step); echo $((step + 1)) >step; exit $((1 - step))")
        launch = harness.launch(
            "--nnodes=1", "--set=snapshot=true", "--no-python", "sh", "t.sh", cwd=code
        )
        if launch.process.wait() == 2 and "snapshot" in launch.stderr:
            pytest.skip(f"the backend lacks snapshots: {_report(launch).strip()}")
        harness.resume(launch.ends_with(1)).ends_with(0)

    # They hold for nodes that come and go, too.

    @pytest.mark.parametrize("ending", ["SIGKILL", "resume"])
    def test_a_node_joins_and_the_first_is_drained(self, harness: Harness, ending: str) -> None:
        script = """
            on_sigterm(lambda: (mark("saved"), quit(1)))
            be_alive(f"attempt{os.environ['GANGRUN_ATTEMPT']}")
            mark(f"up{os.environ['GANGRUN_ATTEMPT']}", marked("saved"))
            await_mark("finish")
        """
        cluster = {"reconnect": "10m"} if ending == "resume" else _not_adoptable(harness)
        launch = harness.run(
            {"t": {"command": harness.python(script)}}, "--nnodes=1", cluster=cluster
        )
        eventually(lambda: harness.marked("up0") or launch.process.poll())
        if launch.process.poll():
            pytest.skip(f"the backend lacks adoption: {_report(launch.ends_with(2)).strip()}")

        def nodes() -> dict[str, str]:
            return dict(json.loads(harness.command("status", "--json", launch.directory))["nodes"])

        [first] = eventually(nodes)
        said = harness.command("join", launch.directory, harness.site.joins, code=None)
        if not said.startswith(("joined", "asked")):
            assert harness.alive() == ["attempt0"]
            pytest.skip(f"the backend lacks joining: {said.strip()}")
        eventually(lambda: "spare" in nodes().values())
        harness.command("drain", launch.directory, first)
        assert harness.await_mark("up1"), "the trainer has had no time to save"
        assert harness.alive() == ["attempt1"]
        launch.send(signal.SIGKILL)
        launch.ends_with(-signal.SIGKILL)
        if ending == "resume":
            launch = harness.resume(launch)
            eventually(lambda: "adopting" in launch.stderr and not launch.record["unreachable"])
            harness.mark("finish")
            assert sorted(launch.ends_with(0).record["nodes"].values()) == ["healthy", "left"]
            assert not harness.marked("up2")
        eventually(lambda: not (harness.alive() or harness.survivors()))
        eventually(lambda: not harness.site.holds_nodes())


def _report(launch: Launch) -> str:
    """The last thing that gangrun said."""
    return launch.stderr.rpartition("gangrun: ")[2]


def _not_adoptable(harness: Harness) -> dict[str, int]:
    """The default settings, unless those have the jobs wait for a new supervisor."""
    options = [*harness.site.options, "", ""]
    name = options[options.index("--backend") + 1] if "--backend" in options else ""
    backend = installed().backends.get(name)
    return {"reconnect": 0} if backend and backend.default_reconnect else {}


def _killed_with_reconnect(harness: Harness, role: object, time: str) -> Launch:
    """A run whose `launch` was killed. A backend may refuse the key, with nothing started."""
    launch = harness.run({"w": role}, cluster={"reconnect": time, "node_timeout": 4})
    eventually(lambda: len(harness.alive()) == 6 or launch.process.poll())
    if launch.process.poll():
        assert "cluster.reconnect: " in launch.ends_with(2).stderr
        assert harness.alive() == []
        pytest.skip(f"the backend lacks adoption: {_report(launch).strip()}")
    launch.send(signal.SIGKILL)
    return launch.ends_with(-signal.SIGKILL)
