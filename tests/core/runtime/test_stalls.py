"""Stalled and full disks, stuck stores, a lack of threads, and a suspended launcher."""

import contextlib
import json
import os
import signal
import sys
import threading

import pytest

import gangrun
from gangrun import discovery
from gangrun.runtime.publisher import Publisher
from gangrun.stores.builtin import BuiltInStore
from gangrun.testing import FakeLauncher
from gangrun.testing.harness import Harness, eventually
from support import install_plugin, isolated, python

SERVER = {
    "service": True,
    "restart": {"max": 3, "scope": "gang"},
    "command": Harness.python(
        'print("listening"); mark("s" + os.environ["GANGRUN_ATTEMPT"], os.getpid()); forever()'
    ),
}


def stalled(path):
    """A pipe that nobody reads. Whoever opens it to write waits, as on a hung NFS mount."""
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(path)
    return path


def assert_a_dead_server_is_restarted(harness):
    os.kill(harness.await_mark("s0"), signal.SIGKILL)
    harness.await_mark("s1")


def test_a_stalled_run_directory_delays_no_restart_no_discovery_and_no_signal(harness):
    stalled(harness.folder / "run0/logs/s.0.log")
    trainer = """
        from gangrun import discovery
        be_alive()
        until(lambda: [s for s in discovery.servers("s") if s.attempt])
        mark("discovered")
        forever()
    """
    launch = harness.run({"s": SERVER, "t": {"command": harness.python(trainer)}})
    assert_a_dead_server_is_restarted(harness)
    harness.await_mark("discovered")
    launch.send(signal.SIGTERM)
    assert "a disk has stalled" in launch.ends_with(143).stderr
    assert harness.alive() == []


def test_a_stalled_log_file_holds_a_flood_back_but_loses_no_byte_and_is_no_hang(harness):
    pipe = stalled(harness.folder / "t.log")
    trainer = """
        import gangrun
        for _ in range(400):
            gangrun.heartbeat()
            os.write(1, (b"x" * 999 + b"\\n") * 100)
        mark("flooded")
    """
    role = {"command": harness.python(trainer), "hang_timeout": 4, "log_file": str(pipe)}
    timer = {"command": harness.python("time.sleep(6); mark('late')")}  # Longer than the time-out.
    server = SERVER | {"ready": {"log": "listening"}}
    launch = harness.run({"s": server, "t": role, "timer": timer}, "--show", "none")
    harness.await_mark("late")
    assert not harness.marked("flooded")
    assert_a_dead_server_is_restarted(harness)
    eventually(lambda: "s is up again" in launch.stderr)
    assert len(pipe.read_bytes()) == len(launch.ends_with(0).log("t/0")) == 40_000_000


def test_a_launcher_that_cannot_pause_its_output_is_not_held_up_by_a_stalled_disk(tmp_path):
    pipe, fake = stalled(tmp_path / "t.log"), FakeLauncher()
    role = {"command": "x", "log_file": str(pipe), "restart": {"max": 1}}
    with gangrun.launch({"roles": {"t": role}}, launcher=fake, console=False) as run:
        run.endpoints("t")
        fake.exit("t/0", 1, "x\n" * 10_000_000)
        next(event for event in run.events() if event["event"] == "recovered")
        fake.exit("t/0")
        assert len(pipe.read_bytes()) == 20_000_000


def on_a_small_disk(folder, script):
    (folder / "disk").mkdir()
    prefix = isolated(f"mount -t tmpfs -o size=256k none {folder}/disk")
    script = f'launch() {{ {sys.executable} -m gangrun --run-dir disk/run "$@"; }}; {script}'
    return python(folder, "-c", script, executable="sh", prefix=prefix)


@pytest.mark.parametrize(("width", "jobs"), [(10, 1), (900, 0)])
def test_the_outcome_survives_a_full_disk_even_with_a_report_that_does_not_fit(
    tmp_path, width, jobs
):
    (tmp_path / "t.py").write_text(
        f"for n in range({1_000_000 // width}): print(n, 'é' * {width})\nexit(7)"
    )
    said = on_a_small_disk(tmp_path, "launch --show none t.py; cat disk/run/run.json")
    record = json.loads(said.splitlines()[-1])
    assert (record["state"], record["exit_code"], len(record["jobs"])) == ("FAILED", 7, jobs)
    assert "exited with code 7" in record["report"]
    assert said.count("No space left on device") == 1


def test_a_run_that_cannot_write_its_record_is_refused(tmp_path):
    script = (
        "cat /dev/zero >disk/filler; launch --no-python touch started; echo $? $(ls -A disk home)"
    )
    said = on_a_small_disk(tmp_path, script)
    assert "cannot write to" in said
    assert said.endswith("2 disk: filler home:\n")
    assert not (tmp_path / "started").exists()


def test_commands_restarts_and_teardown_need_no_new_thread(harness):
    plugin = """
        import threading, job_helpers

        @gangrun.hookimpl
        def gangrun_event(event):
            if event["event"] == "started":
                threading.stack_size(1 << 60)  # No system grants a thread of that size.
                try:
                    threading.Thread().start()
                except RuntimeError:
                    job_helpers.mark("no threads")
    """
    install_plugin(harness.folder, plugin)
    launch = harness.run({"s": SERVER})
    harness.await_mark("no threads")
    assert_a_dead_server_is_restarted(harness)
    assert "RUNNING" in harness.command("status", launch.directory)
    assert "from 1 to 2" in harness.command("scale", launch.directory, "s", 2)
    harness.command("stop", launch.directory)
    assert "could not" not in launch.ends_with(143).stderr


BAD_STORE = """
    import job_helpers
    from gangrun.stores.file import FileStore

    class Bad(FileStore):
        def put(self, key, value):
            if "/servers/" in key and not job_helpers.marked("mended"):
                {}
            super().put(key, value)

    @gangrun.hookimpl
    def gangrun_name_resolvers():
        return dict(bad=Bad)
"""


def test_a_stuck_store_delays_no_restart_and_no_signal(harness):
    install_plugin(harness.folder, BAD_STORE.format("job_helpers.forever()"))
    launch = harness.run({"s": SERVER}, name_resolve=f"bad://{harness.folder}/names")
    assert_a_dead_server_is_restarted(harness)
    launch.send(signal.SIGINT)
    launch.ends_with(130)


def test_discovery_catches_up_after_any_error_of_the_store(harness):
    install_plugin(harness.folder, BAD_STORE.format("raise KeyError('a bug')"))
    launch = harness.run({"s": SERVER}, name_resolve=f"bad://{harness.folder}/names")
    eventually(lambda: "the store failed: KeyError('a bug')" in launch.stderr)
    harness.mark("mended")
    view = discovery.Discovery(f"file://{harness.folder}/names", launch.record["id"])
    assert view.wait_for("s", timeout=60)


def test_an_entry_that_cannot_be_written_keeps_no_dead_server_listed(tmp_path):
    fake, url = FakeLauncher(), f"file://{tmp_path}/names"
    role = {
        "command": "x",
        "service": True,
        "replicas": 2,
        "drain": 0,
        "restart": SERVER["restart"],
    }
    keys = {"roles": {"s": role | {"ready": {"tcp": True}}}, "name_resolve": url}
    with gangrun.launch(keys, launcher=fake, console=False) as run:
        run.endpoints("s")
        folder = tmp_path / f"names/gangrun/v1/{run.id}/servers/s"
        (folder / "2,entry").mkdir()  # No file can take its place.
        run.scale("s", 3)
        run.endpoints("s")
        run.scale("s", 1)
        eventually(lambda: sorted(os.listdir(folder)) == ["0,entry", "2,entry"])


def test_a_server_that_logs_is_not_failed_for_the_time_that_the_launcher_was_suspended(harness):
    server = """
        def status(path):
            os.write(1, b"x" * 999_999 + b"\\n")
            return 200
        serve(status)
        until(lambda: threading.active_count() > 6)  # A thread for each probe that it has missed.
        mark("missed")
        forever()
    """
    live = {"interval": 0.1, "timeout": 1, "failures": 3}
    role = {
        "service": True,
        "ready": {"http": "/"},
        "live": live,
        "command": harness.python(server),
    }
    trainer = {"command": harness.python("mark('up'); await_mark('resumed')")}
    launch = harness.run({"s": role, "t": trainer}, "--show", "none")
    harness.await_mark("up")
    with contextlib.ExitStack() as stack:
        launch.send(signal.SIGSTOP)
        stack.callback(launch.send, signal.SIGCONT)
        harness.await_mark("missed")
    harness.mark("resumed")
    launch.ends_with(0)


def test_an_error_in_one_write_or_one_command_ends_no_thread(monkeypatch, harness):
    class Faulty(FakeLauncher):
        def measure(self):
            raise KeyError("a bug")

    def fail(_):
        harness.mark("failed")
        raise OSError(24, "Too many open files")

    monkeypatch.setattr("gangrun.record.writer.RunWriter.note_process", fail)
    with gangrun.launch({"roles": {"t": {"command": "x"}}}, launcher=Faulty()) as run:
        eventually(lambda: harness.marked("failed"))
        harness.command("status", run.directory)
        harness.command("stop", run.directory)
    assert json.loads((run.directory / "run.json").read_text())["state"] == "CANCELLED"


def test_a_file_that_cannot_be_closed_holds_up_no_end(monkeypatch):
    disk_is_back = threading.Event()
    monkeypatch.setattr("gangrun.record.files.Files.close", lambda _: disk_is_back.wait())
    fake = FakeLauncher(exits={"t/0": [0]})
    assert gangrun.launch({"roles": {"t": {"command": "x"}}}, launcher=fake).wait(60).exit_code == 0
    disk_is_back.set()


def test_after_an_interrupt_no_change_to_the_store_is_waited_for():
    store_is_back = threading.Event()
    publisher = Publisher(BuiltInStore(), pytest.fail, lambda: None, lambda: False)
    publisher.stop_waiting()
    publisher.call("key", store_is_back.wait)
    assert not publisher.is_catching_up
    store_is_back.set()
    publisher.close()


def test_a_log_file_gets_the_unfinished_line_of_a_job_whose_node_is_lost(tmp_path):
    spec = {"roles": {"t": {"command": "x", "log_file": str(tmp_path / "t.log")}}}
    with gangrun.launch(spec, console=False, launcher=(fake := FakeLauncher())) as run:
        run.endpoints("t")
        fake.write("t/0", b"half a li")
        fake.lose("node0")
        run.wait()
    assert (tmp_path / "t.log").read_text() == "half a li"
