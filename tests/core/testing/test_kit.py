"""The kit for plugin authors: it passes a stranger's good backend, and fails bad ones."""

import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, install_plugin, python

OPENSSH = ROOT / "examples/gangrun-openssh"
SUITE = """
import pytest
from gangrun.testing import BackendConformance, Site

class TestIt(BackendConformance):
    @pytest.fixture
    def site(self):
        return Site(["--backend", "faulty"])
"""
FAULTY = """
import contextlib, os, socket
from gangrun import events
from gangrun_local import LocalTransport

class Faulty(gangrun.AgentLauncher):
{}

@attrs.frozen
class Backend(gangrun.Backend):
    def launcher(self):
        return Faulty(LocalTransport())

@gangrun.hookimpl
def gangrun_backends():
    return dict(faulty=Backend)
"""
SUBMIT = """
    def submit(self, job):
        super().submit(attrs.evolve(job, {}))
"""
REPORT = """
    def events(self):
        for event in super().events():
            yield attrs.evolve(event, {}) if isinstance(event, events.{}) else event
"""
FAULTS = {
    "test_servers_outlast": """
    def stop(self, job, grace):
        super().stop(job, 0)
    """,
    "test_a_twin_run": """
    def events(self):
        for event in super().events():
            if isinstance(event, events.Started):
                print(event.pid, file=open("pids", "a"), flush=True)
            yield event

    def close(self):
        import job_helpers
        for pid in map(int, open("pids")):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, 9)
            job_helpers.until(lambda: not os.path.exists(f"/proc/{pid}"))
        super().close()
    """,
    "test_the_exit_code": REPORT.format("code=1", "Exited"),
    "test_a_server_that_dies": REPORT.format("data=b''", "Output"),
    "test_arguments_and_variables": SUBMIT.format("argv=tuple(filter(None, job.argv))"),
    "test_each_device": SUBMIT.format("env={**job.env, 'CUDA_VISIBLE_DEVICES': '0'}"),
    "test_a_server_is_listed": REPORT.format("ok=True", "Probed"),
    "test_logs_have_every_byte": REPORT.format("data=event.data.replace(b'\\xff', b'?')", "Output"),
    "test_there_is_no_control_port": """
    listener = socket.create_server(("127.0.0.1", 0))
    """,
}


@pytest.mark.parametrize("guarantee", range(1, 10))
def test_the_suite_fails_a_backend_that_breaks(tmp_path, guarantee):
    check, fault = list(FAULTS.items())[guarantee - 1]
    install_plugin(tmp_path, FAULTY.format(fault))
    (tmp_path / "test_it.py").write_text(SUITE)
    words = ["-m", "pytest", "-k", check]
    said = python(tmp_path, *words, code=1, env={"PYTHONPATH": str(tmp_path)})
    assert re.search(r"= \d failed, \d+ (passed, \d+ )?deselected", said)
    assert "AssertionError" in said.partition("short test summary")[0]
    assert "the plugin" not in said


def test_survivors_are_counted_with_no_help_from_them(harness):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=harness.folder):
        assert harness.survivors() == [["cat"]]
    assert harness.survivors() == []


def test_signal_at_once_passes_over_a_process_that_has_ended(harness):
    script = """
        (ended := os.fork()) or quit()
        os.waitpid(ended, 0)
        (victim := os.fork()) or forever()
        signal_at_once([ended, victim], signal.SIGKILL)
        os.waitpid(victim, 0)
    """
    harness.run({"w": {"command": harness.python(script)}}).ends_with(0)


def test_the_suite_fails_a_store_that_matches_by_prefix(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "from gangrun.stores.builtin import BuiltInStore\n"
        "from gangrun.testing import ResolverConformance\n"
        "class Sloppy(BuiltInStore):\n"
        "    def subtree(self, root):\n"
        "        return {k: v for k, v in self._entries.items() if k.startswith(root)}\n"
        "class TestIt(ResolverConformance):\n"
        "    @pytest.fixture\n"
        "    def connect(self):\n"
        "        return lambda store=Sloppy(): store\n"
    )
    said = python(tmp_path, "-m", "pytest", "-k", "whole_names or replaced", code=1)
    assert "1 failed, 1 passed" in said


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_the_openssh_example_passes_the_suite_in_a_clean_environment(testbed, tmp_path):
    assert sum(len(file.read_text().splitlines()) for file in OPENSSH.glob("*.*")) < 150
    python(tmp_path, "-m", "venv", "--without-pip", "venv")
    clean = tmp_path / "venv/bin/python"
    python(tmp_path, "-m", "pip", "--python", clean, "install", f"{ROOT}[testing]", OPENSSH)
    (tmp_path / "bin").mkdir()
    (ssh := tmp_path / "bin/ssh").write_text(
        f'#!/bin/sh\nexec /usr/bin/ssh -F {testbed.folder}/ssh_config "$@"'
    )
    ssh.chmod(0o755)
    env = {"OPENSSH_HOSTS": "node[1-2]", "PATH": f"{ssh.parent}:/usr/bin:/bin"}
    words = ["-m", "pytest", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/t", OPENSSH]
    said = python(tmp_path, *words, env=env, prefix=testbed.prefix(), executable=clean)
    assert re.search(r"= \d\d passed", said), said


def test_under_nohup_a_launch_from_any_thread_still_hears_a_hangup(harness):
    role = {"command": harness.python("mark('up'); forever()")}
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with ThreadPoolExecutor() as pool:
            launch = pool.submit(harness.run, {"t": role}).result()
    finally:
        signal.signal(signal.SIGHUP, before)
    harness.await_mark("up")
    launch.send(signal.SIGHUP)
    launch.ends_with(129)
