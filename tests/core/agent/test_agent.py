"""The agent and its keepers, in what the conformance suite cannot ask of every backend."""

import contextlib
import os
import shutil
import signal
import sys
import textwrap
from pathlib import Path

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gangrun
from gangrun import Job, JobState, Refusal, Request, events
from gangrun.agent import procs, wire
from gangrun.agent.probes import attempt
from gangrun.testing.harness import Harness, Site, eventually
from gangrun_local import LocalTransport
from support import isolated, need_root, python


class Shell(LocalTransport):
    """Reaches the node through some lines of shell, as a login would."""

    def __init__(self, lines):
        self.lines = lines

    def open(self, host, python_args):
        script = f'{self.lines}; exec "$@"'
        return gangrun.ProcessStream(["sh", "-c", script, "sh", sys.executable, *python_args])


@pytest.fixture
def launcher():
    with contextlib.closing(gangrun.AgentLauncher(Shell("echo Welcome; printf '\\0gang'"))) as made:
        made.acquire(Request(run_id="test"))
        yield made


def until(stream, kind, job):
    seen = []
    for event in stream:
        seen.append(event)
        if isinstance(event, kind) and event.job == job:
            return seen
    raise AssertionError(seen)


def job(name, script):
    return Job(name=name, node="localhost", argv=("sh", "-c", script), grace=0.2)


@given(st.lists(st.tuples(st.text(), st.binary())), st.integers(1, 50))
def test_frames_survive_any_cut(frames, size):
    data = b"".join(wire.encode({"text": text}, payload) for text, payload in frames)
    decoder = wire.Decoder()
    found = [f for at in range(0, len(data), size) for f in decoder.feed(data[at : at + size])]
    assert found == [({"text": text}, payload) for text, payload in frames]


@pytest.mark.parametrize("data", [b"bash: warning: setlocale", b"\0\0\0\2\0\0\0\0[]"])
def test_other_bytes_are_not_taken_for_frames(data):
    with pytest.raises(wire.WireError):
        wire.Decoder().feed(data)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_line_is_found_however_it_is_cut_or_ended(end):
    output = b"Not Ready" + end + b"Ready" + end
    for cut in range(len(output)):
        search = attempt.LogSearch("^Ready$")
        assert search.found_in(output[:cut]) or search.found_in(output[cut:])
    assert not attempt.LogSearch("^Ready$").found_in(b"Not Ready" + end)


def test_a_jobs_life_through_the_launcher_protocol(launcher):
    assert isinstance(launcher, gangrun.Launcher)
    assert launcher.find("a").state is JobState.NOT_FOUND
    stream = launcher.events()
    launcher.submit(job("a", "trap 'exit 4' USR1; echo up; while :; do sleep 0.05; done"))
    eventually(lambda: launcher.find("a").state is JobState.RUNNING)
    until(stream, events.Output, "a")
    launcher.signal("a", signal.SIGUSR1)
    assert until(stream, events.Ended, "a")[-2:] == [events.Exited("a", 4), events.Ended("a")]
    assert (launcher.find("a").state, launcher.find("a").exit_code) == (JobState.FAILED, 4)


def test_stopping_one_job_ends_its_daemons_and_not_its_neighbours(launcher):
    stream, daemons = launcher.events(), {}
    for name in ("a", "ab"):
        launcher.submit(
            job(name, "trap '' TERM; setsid -f sh -c 'echo $$; exec sleep 600'; sleep 600")
        )
        daemons[name] = int(until(stream, events.Output, name)[-1].data)
    launcher.stop("a", 0.1)
    until(stream, events.Ended, "a")
    assert [os.path.exists(f"/proc/{pid}") for pid in daemons.values()] == [False, True]
    assert [launcher.find(name).state for name in daemons] == [JobState.CANCELLED, JobState.RUNNING]


def test_a_flood_that_nobody_reads_is_bounded_and_holds_up_no_control_message(launcher):
    launcher.submit(job("flood", "yes"))
    launcher.submit(job("quiet", "sleep 0.5"))
    eventually(lambda: launcher.find("quiet").state is JobState.COMPLETED)
    launcher.pause_output(True)  # Otherwise our reading would let the flood go on.
    seen = until(launcher.events(), events.Ended, "quiet")
    assert sum(len(event.data) for event in seen if isinstance(event, events.Output)) < 1 << 20


def test_an_agent_that_cannot_start_is_a_refusal_with_its_words():
    launcher = gangrun.AgentLauncher(Shell("echo 'no such module' >&2; exit 1"))
    with (
        contextlib.closing(launcher),
        pytest.raises(Refusal, match=r"localhost: no agent started\n.*no such module"),
    ):
        launcher.acquire(Request(run_id="test"))


def test_a_killed_keeper_leaves_nothing(harness):
    script = "start_family(); await_mark('go'); os.kill(os.getppid(), signal.SIGKILL); forever()"
    launch = harness.run({"w": {"command": harness.python(script)}})
    harness.await_mark("w.0.up")
    harness.mark("go")
    assert "its keeper process was killed" in launch.ends_with(137).stderr
    assert harness.alive() == []


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGTERM])
def test_the_command_outlasts_the_jobs_of_a_dead_agent_and_its_scratch_folder(harness, signum):
    script = f"""
        start_family(stubborn=True)
        mark("scratch", os.path.dirname(os.environ["TORCHELASTIC_ERROR_FILE"]))
        os.kill(agent_pid(), {signum})
        forever()
    """
    launch = harness.run({"w": {"engine": "torch", "grace": 1, "command": harness.python(script)}})
    assert "localhost was lost" in launch.ends_with(1).stderr
    assert harness.alive() == []
    assert not os.path.exists(harness.await_mark("scratch"))


@pytest.mark.parametrize(
    ("stops_its_children", "first"), [(False, b"child\n"), (True, b"parent\n")]
)
def test_a_program_may_be_left_to_stop_its_own_children(launcher, stops_its_children, first):
    child = "trap 'echo child; exit' TERM; echo up; while :; do sleep 0.05; done"
    script = f"exec 2>&-; trap : TERM; ({child}) & wait; sleep 1; echo parent"
    stream = launcher.events()
    launcher.submit(attrs.evolve(job("a", script), stops_its_children=stops_its_children, grace=60))
    until(stream, events.Output, "a")
    launcher.stop("a", 60)
    said = [event.data for event in until(stream, events.Ended, "a") if hasattr(event, "data")]
    assert b"".join(said).startswith(first)
    assert b"child" in b"".join(said)


KEEPER_WITH_NO_TIME_LIMIT = """
import os, sys
from gangrun.agent.process import keeper
keeper._FILTER_TIMEOUT = 1e6
argv = ["bash", "-c", sys.argv[1]]
spec = keeper.JobSpec(argv, dict(os.environ), 0.1, False, False, "none", (), (), None)
channel, _, fds = keeper.open_descriptors(spec, os.open(os.devnull, os.O_RDONLY))
if not os.fork():
    keeper.run(spec, fds, 0, None)
os.close(fds.channel)
print(b"".join(iter(lambda: os.read(channel, 999), b"")))
"""


@pytest.mark.parametrize("start", ["trap '' TERM", "exec > >(sort)", "exec 5> >(sleep 600)"])
def test_a_death_is_reported_without_waiting_for_the_jobs_children(tmp_path, start):
    script = f"{start}; sleep 600 & until grep -q sleep /proc/$!/comm; do :; done; kill -9 $$"
    assert "exited" in python(tmp_path, "-c", KEEPER_WITH_NO_TIME_LIMIT, script)


@pytest.mark.parametrize("filter_", ["sleep 0.05; cat", "sort"])
def test_a_filter_may_finish_writing_a_jobs_last_words(harness, filter_):
    script = f"exec > >({filter_}); sleep 600 & echo last words; exit 3"
    assert "| last words" in harness.launch("--no-python", "bash", "-c", script).ends_with(3).stderr


def test_a_daemon_with_a_pipe_as_its_input_is_no_filter(tmp_path):
    script = """
        import os, subprocess as s
        from gangrun.agent.process import filters
        cats = [s.Popen("cat", stdin=s.PIPE, start_new_session=own) for own in (False, True)]
        print(filters.find(os.getsid(0)) == [cats[0].pid])
    """
    assert python(tmp_path, "-c", textwrap.dedent(script)).strip() == "True"


def test_a_clean_up_behind_a_wrapper_may_start_helpers(harness):
    script = """
        import subprocess
        def save():
            until(lambda: os.getppid() != wrapper)
            mark("helper", subprocess.run("(true &); sleep 0.2", shell=True).returncode)
            quit()
        wrapper = os.getppid()
        on_sigterm(save)
        mark("up")
        forever()
    """
    command = ["sh", "-c", '"$0" "$@"; :', sys.executable, *harness.python(script)[1:]]
    launch = harness.run({"w": {"grace": 60, "command": command}})
    harness.await_mark("up")
    launch.send(signal.SIGTERM)
    launch.ends_with(143)
    assert harness.await_mark("helper") == 0


def test_a_stopped_job_still_gets_its_sigterm(harness):
    script = "on_sigterm(lambda: quit(0)); mark('pid', os.getpid()); forever()"
    launch = harness.run({"w": {"grace": "1h", "command": harness.python(script)}})
    os.kill(harness.await_mark("pid"), signal.SIGSTOP)
    launch.send(signal.SIGTERM)
    launch.ends_with(143)


def test_a_job_inherits_no_descriptor_and_no_ignored_signal(harness):
    script = "ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    launch = harness.launch("--no-python", "sh", "-c", script).ends_with(0)
    *descriptors, _, blocked, _, ignored = launch.log("trainer/0").split()
    assert descriptors == [b"0", b"1", b"2"]
    usable = sum(
        1 << (signum - 1) for signum in signal.valid_signals()
    )  # libc keeps two to itself.
    assert (int(blocked, 16) | int(ignored, 16)) & usable == 0


def test_trees_are_found_on_kernels_that_list_no_children(harness, monkeypatch):
    launch = harness.run(
        {"w": {"grace": 0, "command": harness.python("start_family(); forever()")}}
    )
    harness.await_mark("w.0.up")

    def scanned():
        with monkeypatch.context() as patch:
            patch.setattr(procs, "_KERNEL_LISTS_CHILDREN", False)
            return sorted(procs.descendants(launch.process.pid))

    # The process that asks for the role's versions may end between the two.
    eventually(lambda: scanned() == sorted(procs.descendants(launch.process.pid)))
    assert len(scanned()) >= 5


def test_another_user_gets_no_answer_from_the_job_socket(harness):
    need_root()
    script = """
        import socket
        from gangrun.agent import wire
        def ask():
            line = socket.socket(socket.AF_UNIX)
            line.connect("\\0" + os.environ["GANGRUN_SOCKET"])
            try:
                line.sendall(wire.encode({"op": "subtree", "root": "gangrun"}))
                return bool(line.recv(100))
            except ConnectionError:
                return False
        assert ask()
        os.setuid(65534)
        assert not ask()
    """
    harness.run({"w": {"command": harness.python(script)}}).ends_with(0)


@pytest.fixture
def small_cgroup():
    need_root()
    rows = (line.split(":") for line in Path("/proc/self/cgroup").read_text().split())
    own = {controller: path for _, controller, path in rows}
    if "memory" in own:
        parent, limits = (
            Path(f"/sys/fs/cgroup/memory{own['memory']}"),
            {"memory.limit_in_bytes": "64M"},
        )
    else:
        parent, limits = (
            Path(f"/sys/fs/cgroup{own['']}"),
            {"memory.max": "64M", "memory.swap.max": "0"},
        )
        parent = parent.parent if own[""] != "/" else parent
    group = parent / f"gangrun-test-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        try:
            group.mkdir()
            stack.callback(group.rmdir)
            for name, value in limits.items():
                (group / name).write_text(value)
        except OSError as error:
            pytest.skip(f"needs a memory cgroup of its own: {error}")
        yield group


def test_the_out_of_memory_killer_is_named(harness, small_cgroup):
    script = f"""
        with open("{small_cgroup}/cgroup.procs", "w") as members:
            members.write("0")
        hoard = [b"x" * 2**20 for _ in range(2048)]
    """
    launch = harness.run({"w": {"command": harness.python(script)}}).ends_with(137)
    assert "killed by SIGKILL (likely by the kernel, for lack of memory)" in launch.stderr


def test_a_full_disk_costs_one_warning(tmp_path):
    (tmp_path / "run0").mkdir()
    harness = Harness(
        Site(prefix=isolated(f"mount -t tmpfs -o size=64k none {tmp_path}/run0")), tmp_path
    )
    launch = harness.launch("--no-python", shutil.which("seq"), "100000").ends_with(0)
    assert launch.stderr.count("No space left on device") == 1
    assert launch.stdout.endswith("] 100000\n")


def test_a_backend_that_gives_too_few_hosts_or_one_twice_is_refused():
    class Careless(LocalTransport):
        def obtain(self, request, notify):
            return [gangrun.Host("a")] * (request.n_nodes - 1)

    for count, said in ((2, "n_nodes is 2, but the backend has given a;"), (3, "a is named twice")):
        spec = {"cluster": {"n_nodes": count}}
        run = gangrun.launch(spec, console=False, launcher=gangrun.AgentLauncher(Careless()))
        assert said in run.wait().report


def test_a_keeper_in_a_debugger_is_killed_with_its_job(harness):
    script = """
        import ctypes
        keeper = os.getppid()
        if not os.fork():
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            mark("attached", ctypes.CDLL(None).ptrace(16, keeper, 0, 0))
        be_alive(str(os.getpid()))
        forever()
    """
    need_root()
    launch = harness.run({"w": {"grace": 0.1, "command": harness.python(script)}})
    assert harness.await_mark("attached") == 0
    launch.send(signal.SIGTERM)
    launch.ends_with(143)
    assert harness.alive() == []


@pytest.mark.parametrize("in_shell", [True, False])
def test_a_warning_to_launch_reaches_the_process_that_catches_it_once(harness, in_shell):
    script = """
        signal.signal(signal.SIGUSR1, lambda *_: print("warned", flush=True))
        os.fork() or forever()  # As a data loader's worker, it has the handler too.
        mark("pids", [os.getppid(), agent_pid()])
        await_mark("done")
    """
    command = harness.python(script)
    if in_shell:
        command = ["bash", "-c", 'trap : EXIT; "$0" "$@"; :', sys.executable, *command[1:]]
    roles = {"t": {"command": command}, "deaf": {"command": "sleep 600"}}
    launch = harness.run(roles)
    for pid in () if in_shell else harness.await_mark("pids"):
        os.kill(pid, signal.SIGUSR2)
    harness.await_mark("pids")
    launch.send(signal.SIGUSR1)
    eventually(lambda: launch.log("t/0"))
    harness.mark("done")
    eventually(lambda: launch.record["jobs"][0]["state"] == "COMPLETED")
    launch.send(signal.SIGTERM)
    assert launch.ends_with(143).log("t/0") == b"warned\n"


def test_a_warning_that_no_trainer_catches_stops_the_run_in_order(harness):
    script = "on_sigterm(lambda: (mark('saved'), quit())); be_alive(); forever()"
    launch = harness.run({"t": {"command": harness.python(script)}})
    harness.await_mark("t.0.up")
    eventually(lambda: '"started"' in (launch.directory / "events.jsonl").read_text())
    launch.send(signal.SIGUSR1)
    assert "no trainer catches SIGUSR1" in launch.ends_with(138).stderr
    assert harness.marked("saved")


def test_time_spent_suspended_is_not_taken_from_a_jobs_grace(tmp_path):
    script = """if True:
        import os, time
        from gangrun.agent.loop import Loop
        loop, fired, began = Loop(), [], time.monotonic()
        loop.later(1.5, lambda: fired.append(time.monotonic() - began))
        os.system(f"(sleep 0.2; kill -STOP {os.getpid()}; sleep 3; kill -CONT {os.getpid()}) &")
        loop.run_until(lambda: fired)
        assert fired[0] > 3.6, fired
    """
    python(tmp_path, "-c", script)


def test_a_slow_pattern_does_not_stall_the_search():
    bar = b"x" * 60_000
    assert attempt.LogSearch(".*Started").found_in(bar * 9 + b" Started")
    search = attempt.LogSearch("(x+)+y")
    with pytest.raises(TimeoutError):
        search.found_in(bar)
    assert search.found_in(b"xy")
    assert search.found_in(bar + b"\nxy\n")
    assert attempt.LogSearch("(?i).*started").found_in(bar * 9 + b" Started")
