"""The nine guarantees, as tests that any backend can be put through."""

import contextlib
import json
import os
import signal
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from gangrun.testing import props
from gangrun.testing.stage import Launch, Site, Stage, eventually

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
    def stage(self, site: Site, tmp_path: Path) -> Iterator[Stage]:
        # Under nohup, `launch` would inherit that SIGHUP is ignored. It inherits no handler.
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
            signal.signal(signal.SIGHUP, lambda *_: None)
        with contextlib.closing(Stage(site, tmp_path)) as stage:
            yield stage

    # 1. Nothing is left.

    @pytest.mark.parametrize(
        ("ending", "code"),
        [
            *(("success", 0), ("crash", 3), ("agent killed", 1)),
            *(("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("ignored SIGTERM", 143)),
            ("SIGKILL", -signal.SIGKILL),
        ],
    )
    def test_no_descendant_survives(self, stage: Stage, ending: str, code: int) -> None:
        script = f"""
            start_family(stubborn={ending == "ignored SIGTERM"})
            until(lambda: marked("success") or INDEX == 5 and marked("crash")
                or INDEX == 5 and marked("agent killed"))
            if marked("agent killed") and agent_pid() == os.getppid():
                quit(1)  # This backend has none.
            if marked("agent killed"):
                os.kill(agent_pid(), signal.SIGKILL)
                forever()
            quit(3 * marked("crash"))
        """
        launch = stage.run({"w": {"size": 8, "grace": 0.5, "command": stage.python(script)}})
        for index in range(8):
            stage.await_mark(f"w.{index}.up")
        assert len(stage.alive()) == 24
        if "SIG" in ending:
            launch.send(signal.Signals[ending.split()[-1]])
        else:
            stage.mark(ending)
        launch.ends_with(code)
        if ending in ("SIGKILL", "agent killed"):
            eventually(lambda: not stage.alive(), 30)
        assert stage.alive() == []

    def test_servers_outlast_a_trainer_that_saves_its_checkpoint(self, stage: Stage) -> None:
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
        launch = stage.run(
            {
                "server": {
                    "service": True,
                    "ready": {"tcp": True},
                    "command": stage.python(server),
                },
                "trainer": {"grace": 60, "command": stage.python(trainer)},
            }
        )
        stage.await_mark("training")
        launch.send(signal.SIGTERM)
        launch.ends_with(143)
        assert stage.await_mark("checkpoint") == "server.0"
        assert stage.await_mark("stopped") is True

    def test_a_job_has_its_grace_even_when_the_launcher_is_killed(self, stage: Stage) -> None:
        script = """
            on_sigterm(lambda: (print("saving" * 500_000), mark("checkpoint"), quit()))
            be_alive()
            forever()
        """
        launch = stage.run({"w": {"grace": 60, "command": stage.python(script)}})
        stage.await_mark("w.0.up")
        launch.send(signal.SIGKILL)
        eventually(lambda: not stage.alive(), 30)
        assert stage.marked("checkpoint")

    def test_a_second_ctrl_c_skips_the_grace(self, stage: Stage) -> None:
        script = 'on_sigterm(lambda: mark("warned")); be_alive(); forever()'
        launch = stage.run({"w": {"grace": "1h", "command": stage.python(script)}})
        stage.await_mark("w.0.up")
        launch.send(signal.SIGINT)
        stage.await_mark("warned")
        assert stage.alive() == ["w.0"]
        launch.send(signal.SIGINT)
        launch.ends_with(130)
        assert stage.alive() == []

    def test_services_run_until_every_other_role_has_finished(self, stage: Stage) -> None:
        evaluation = """
            await_mark("trainer is gone")
            mark("score", fetch(os.environ["GANGRUN_SERVER_ADDRS"]))
        """
        server = stage.python("be_alive(); serve(); forever()")
        launch = stage.run(
            {
                "server": {"service": True, "ready": {"http": "/"}, "command": server},
                "trainer": {"command": stage.python("be_alive()")},
                "eval": {"command": stage.python(evaluation)},
            }
        )
        stage.await_mark("trainer.0.up")
        eventually(lambda: stage.alive() == ["server.0"])
        stage.mark("trainer is gone")
        launch.ends_with(0)
        assert stage.await_mark("score") == "server.0"
        assert stage.alive() == []

    # 2. Nothing else is touched.

    def test_a_twin_run_is_left_alone(self, stage: Stage) -> None:
        script = """
            be_alive(os.environ["WHO"])
            serve()
            forever()
        """
        roles = {"w": {"service": True, "ready": {"tcp": True}, "command": stage.python(script)}}
        first, second = (stage.run(roles, "-e", f"WHO={who}", name="twin") for who in "ab")
        for who in "ab":
            stage.await_mark(f"{who}.up")
        first.send(signal.SIGTERM)
        first.ends_with(143)
        assert stage.alive() == ["b"]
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
        self, stage: Stage, script: str, service: bool, code: int, said: str
    ) -> None:
        bystander = stage.python("on_sigterm(lambda: quit(9)); be_alive(); forever()")
        culprit = stage.python(f"await_mark('other.0.up'); {script}")
        launch = stage.run(
            {"other": {"command": bystander}, "w": {"service": service, "command": culprit}}
        )
        assert said in _report(launch.ends_with(code))
        assert launch.record["exit_code"] == code

    # 4. The cause comes last on the screen.

    def test_the_cause_is_the_rank_that_raised_though_others_exit_first(self, stage: Stage) -> None:
        script = """
            import atexit
            if INDEX == 5:
                atexit.register(lambda: (mark("hung up"), await_mark("gone"), quit(17)))
                raise ValueError("the loss is not a number")
            be_alive()
            await_mark("hung up")
            raise ConnectionResetError(104, "Connection reset by peer")
        """
        launch = stage.run({"w": {"size": 8, "command": stage.python(script)}})
        for index in set(range(8)) - {5}:
            stage.await_mark(f"w.{index}.up")
        eventually(lambda: not stage.alive())
        stage.mark("gone")
        report = _report(launch.ends_with(17))
        node = launch.record["jobs"][5]["node"]
        assert f"w/5 on {node} exited with code 17" in report
        assert "ValueError: the loss is not a number" in report
        assert "7 other jobs failed as a consequence" in report
        assert "Connection reset" not in report
        assert report.rstrip().endswith(str(launch.directory / "logs" / "w.5.log"))

    def test_a_server_that_dies_while_loading_fails_the_run_at_once(self, stage: Stage) -> None:
        server = stage.python("print('no such model'); quit(4)")
        launch = stage.run(
            {
                "s": {"service": True, "ready": {"tcp": True, "timeout": "20m"}, "command": server},
                "trainer": {"command": stage.python("mark('trained')")},
            }
        )
        assert "no such model" in _report(launch.ends_with(4))
        assert not stage.marked("trained")

    # 5. Arguments and environment arrive byte for byte.

    def test_arguments_and_variables_arrive_unchanged(self, stage: Stage) -> None:
        (stage.folder / "echo.py").write_text(
            "from props import *\nmark('seen', [sys.argv[1:], dict(os.environ)])"
        )
        variables = {f"V{n}": text for n, text in enumerate(_AWKWARD) if text != "{port}"}
        settings = [word for pair in variables.items() for word in ("-e", "=".join(pair))]
        stage.launch(*settings, "echo.py", *_AWKWARD).ends_with(0)
        arguments, environment = stage.await_mark("seen")
        assert arguments == _AWKWARD
        assert {name: environment.get(name) for name in variables} == variables

    # 6. No device is handed out twice.

    def test_each_device_has_one_owner(self, stage: Stage) -> None:
        script = """
            mark(ME, [os.environ["GANGRUN_HOST"], os.environ["CUDA_VISIBLE_DEVICES"]])
            await_mark("a.0", "a.1", "b.0")
        """
        command = stage.python(script)
        roles = {
            "a": {"size": 2, "gpus": 1, "command": command},
            "b": {"gpus": 2, "command": command},
        }
        stage.run(roles, "--gpus-per-node", "4").ends_with(0)
        seen = map(stage.await_mark, ("a.0", "a.1", "b.0"))
        devices = [(host, device) for host, mask in seen for device in mask.split(",")]
        assert len(devices) == len(set(devices)) == 4

    def test_too_few_devices_is_a_refusal_with_the_sum(self, stage: Stage) -> None:
        command = stage.python("mark('started')")
        roles = {"a": {"gpus": 1, "command": command}, "b": {"gpus": 2, "command": command}}
        launch = stage.run(roles, "--nnodes", "1", "--gpus-per-node", "2").ends_with(2)
        assert "3 devices (a 1 + b 2)" in launch.stderr
        assert not stage.marked("started")

    # 7. Discovery lists only servers that are ready.

    def test_a_server_is_listed_only_once_it_is_healthy(self, stage: Stage) -> None:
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
        probe = {"http": "/health"}
        launch = stage.run(
            {
                "s": {
                    "service": True,
                    "replicas": 2,
                    "ready": probe,
                    "command": stage.python(server),
                },
                "watcher": {"after": [], "command": stage.python(watcher)},
                "trainer": {"command": stage.python(trainer)},
            }
        )
        assert stage.await_mark("early") == ["s.0"]
        stage.mark("warm")
        launch.ends_with(0)
        assert stage.await_mark("late") == ["s.0", "s.1"]
        waited, discovered, from_variable = stage.await_mark("trainer")
        assert waited
        assert discovered == from_variable

    # 8. Logs are whole.

    def test_logs_have_every_byte_and_console_lines_are_whole(self, stage: Stage) -> None:
        script = """
            for n in range(5000):
                os.write(1, b"%d says " % INDEX)
                os.write(2, b"%d\\n" % n)
            os.write(1, b"\\xff\\0 no newline")
        """
        launch = stage.run({"w": {"size": 4, "command": stage.python(script)}}).ends_with(0)
        shown = launch.stdout.splitlines()
        assert len(shown) == 4 * 5001
        for index in range(4):
            lines, prefix = [f"{index} says {n}" for n in range(5000)], f"[w/{index}] "
            assert launch.log(f"w/{index}") == "\n".join(lines).encode() + b"\n\xff\0 no newline"
            own = [line.removeprefix(prefix) for line in shown if line.startswith(prefix)]
            assert own[:-1] == lines

    @pytest.mark.parametrize("console", ["stuck", "closed"])
    def test_a_bad_console_holds_up_no_job(self, stage: Stage, console: str) -> None:
        (stage.folder / "run.json").write_text(
            json.dumps({"roles": {"w": {"command": stage.python(_FLOOD)}}})
        )
        launch = stage.launch("run.json", stdout=subprocess.PIPE)
        assert launch.process.stdout
        with launch.process.stdout as pipe:
            if console == "closed":
                pipe.close()
            stage.await_mark("flooded")
            launch.ends_with(0)
        assert len(launch.log("w/0")) == 40_000_000

    # 9. Nobody else gets in.

    def test_there_is_no_control_port_and_no_secret_to_read(self, stage: Stage) -> None:
        secret = "hf_0123456789abcdef"
        script = """
            print("the token is", os.environ["HF_TOKEN"])
            commands = [open(f"/proc/{p}/cmdline").read() for p in (os.getppid(), agent_pid())]
            mark("node", [tcp_ports_of(os.getppid()) + tcp_ports_of(agent_pid()), commands])
            await_mark("seen")
            quit(1)
        """
        launch = stage.run({"w": {"command": stage.python(script)}}, env={"HF_TOKEN": secret})
        ports, commands = stage.await_mark("node")
        assert ports == props.tcp_ports_of(launch.process.pid) == []
        stage.mark("seen")
        assert "the token is ***" in _report(launch.ends_with(1))
        records = [(launch.directory / name).read_text() for name in ("run.json", "events.jsonl")]
        assert not [text for text in (*records, *commands, launch.stderr) if secret in text]
        for path in (launch.directory, *launch.directory.rglob("*")):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


def _report(launch: Launch) -> str:
    """The last thing that gangrun said."""
    return launch.stderr.rpartition("gangrun: ")[2]
