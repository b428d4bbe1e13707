"""`launch why` on real processes: that it does no harm, and each kind of hang in torch."""

import os
import signal
import sys

import pytest

import gangrun
from gangrun.testing.harness import eventually
from support import python
from support.example import events_of, latest_start, why
from support.outages import await_events

SURROUNDINGS = """
import json, os, signal, subprocess, sys, threading
child = [sys.executable, "-c", "import sys; print(sys.path, hasattr(sys, 'customized'))"]
own = getattr(sys.modules.get("sitecustomize"), "__file__", None)
print(sys.path, own, threading.enumerate()[1:], signal.pthread_sigmask(signal.SIG_BLOCK, ()))
print(os.getenv('PYTHONPATH') or None)
print(subprocess.check_output(child), bool(os.fork() or os._exit(0)), file=sys.stderr)
sys.exit(3)
"""


def running(harness, script, **keys):
    launch = harness.run({"t": {"command": harness.python(script), **keys}})
    harness.await_mark("there")
    await_events(launch, "started")
    return launch


@pytest.mark.parametrize("has_own", [False, True])
def test_a_job_finds_its_python_as_it_would_be_without_us(harness, has_own):
    (harness.folder / "t.py").write_text(SURROUNDINGS)
    (harness.folder / "lib").mkdir()
    (harness.folder / "lib/sitecustomize.py").write_text("import sys; sys.customized = True")
    env = {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(harness.folder / "lib") * has_own}
    launch = harness.launch("t.py", env=env).ends_with(3)
    assert launch.log("trainer/0").decode() == python(harness.folder, "t.py", code=3, env=env)


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("signal.pause()", "asleep"),
        ("ctypes.CDLL(None).pause()", "asleep"),
        ("ctypes.PyDLL(None).pause()", "asleep with the GIL held"),
        ("while True: pass", "running"),
        ("sum(range(10**15))", "running with the GIL held"),
    ],
)
def test_a_stack_is_had_with_no_call_cut_short(harness, line, state):
    script = f"import ctypes\ndef stuck():\n mark('there')\n {line}\nstuck(); mark('woken')"
    launch = running(harness, script)
    eventually(lambda: f", {state}\n" in harness.command("why", launch.directory))
    assert "in stuck" in harness.command("why", launch.directory)
    assert (harness.marked("woken"), launch.process.poll(), launch.log("t/0")) == (False, None, b"")


def test_our_thread_can_be_found_before_the_job_can_keep_the_gil(harness):
    script = "import os; print([[*open(f'/proc/{t}/comm')] for t in os.listdir('/proc/self/task')])"
    launch = harness.run({"t": {"command": [sys.executable, "-c", script], "size": 8}}).ends_with(0)
    assert all(b"gangrun:" in launch.log(f"t/{rank}") for rank in range(8))


def test_a_job_that_reuses_our_descriptor_gets_nothing_written_there(harness):
    script = """
        import ctypes
        os.closerange(3, 99)
        files = [open(f"own{n}", "w") for n in range(9)]
        mark("there")
        ctypes.PyDLL(None).pause()
    """
    assert "asleep" in harness.command("why", running(harness, script).directory)
    assert {file.read_text() for file in harness.folder.glob("own*")} == {""}


def test_with_inspect_off_nothing_of_ours_runs_in_the_job(harness):
    script = (
        "mark('there', [os.listdir('/proc/self/task')[1:], os.getenv('PYTHONPATH')]); forever()"
    )
    launch = running(harness, script, inspect=False)
    assert harness.await_mark("there") == [[], os.getenv("PYTHONPATH")]
    assert "in forever" not in (answer := harness.command("why", launch.directory))
    assert "t/0: python" in answer


def test_why_from_python_masks_secrets_and_ends_with_the_run(harness):
    script = (
        "import os, time\nexec(f'def {os.environ[\"HF_TOKEN\"]}(): time.sleep(600)')\nhf_abcdefgh()"
    )
    (file := harness.folder / "t.py").write_text(script)
    role = {"command": ["python", str(file)], "env": {"HF_TOKEN": "hf_abcdefgh"}}
    with gangrun.launch({"roles": {"t": role}}, console=False) as run:
        eventually(lambda: "in ***" in str(run.why()))
    with pytest.raises(gangrun.RunError):
        run.why()
    assert "waits for nothing" in harness.command("why", run.directory, code=2)


HANGS = """
import ctypes, os, signal
from job_helpers import await_mark, mark
rank = int(os.environ["RANK"])
import torch, torch.distributed as dist

def download(): await_mark("init")
def sleep_in(kind): rank == 2 and await_mark(kind)
def hold_gil():
    fd = os.open("gil", os.O_RDWR)
    ctypes.PyDLL(None).read(fd, ctypes.create_string_buffer(1), 1)

rank == 2 and download()
dist.init_process_group("gloo")
left, right = dist.new_group([0, 1]), dist.new_group([1, 2])
x = torch.ones(4)
sleep_in("chain")
for group in [right] * (rank > 0) + [left] * (rank < 2):
    dist.all_reduce(x, group=group)
sleep_in("message")
rank < 2 and dist.recv(x, rank + 1)
rank > 0 and dist.send(x, rank - 1)
rank == 2 and hold_gil()
dist.barrier()
rank == 2 and os.kill(os.getpid(), signal.SIGSTOP)
dist.all_reduce(x)
dist.broadcast(x, 0) if rank == 2 else dist.all_reduce(x)
"""


def blames(harness, launch, *words):
    def verdict():
        assert launch.process.poll() is None, launch.stderr
        stalls = why(harness, launch)["stalls"]
        return next((one for one in stalls if all(word in str(one) for word in words)), None)

    return eventually(verdict)


@pytest.mark.slow
def test_each_kind_of_hang_in_an_unchanged_script(harness):
    (harness.folder / "t.py").write_text(HANGS)
    os.mkfifo(harness.folder / "gil")
    launch = harness.launch("--nproc-per-node", "3", "t.py")
    await_events(launch, "started", 3)
    pid = latest_start(launch, "trainer/2")["pid"]
    for words, release in [
        (("not entered init_process_group, in which 2", "in download"), "init"),
        (("all_reduce 1 of group 2", "holds up 1 more rank", "in sleep_in"), "chain"),
        (("in recv for trainer/2", "holds up 1 more rank"), "message"),
        (("barrier 1, in which 2", "holds the GIL", "in hold_gil"), "gil"),
        (("in which 2", "is stopped by a signal"), "signal"),
        (("trainer/2 called broadcast 3, where 2 ranks called all_reduce 3",), "end"),
    ]:
        stall = blames(harness, launch, *words)
        assert (stall["culprits"], stall["waiting"]) == (["trainer/2"], ["trainer/0", "trainer/1"])
        if release == "gil":
            (harness.folder / "gil").write_text("x")
        elif release == "signal":
            os.kill(pid, signal.SIGCONT)
        else:
            harness.mark(release)
    eventually(lambda: any("called broadcast 3" in e["what"] for e in events_of(launch, "stalled")))
    assert "trainer is stalled" in harness.command("status", launch.directory)


SLOW_SAVE = """
import datetime, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
group = dist.new_group(timeout=datetime.timedelta(seconds=int(sys.argv[1])))
def save(): time.sleep(600)
save() if dist.get_rank() == 1 else dist.barrier(group)
"""


@pytest.mark.slow
def test_ranks_under_a_shell_and_torchrun(harness):
    (harness.folder / "t.py").write_text(SLOW_SAVE)
    nested = f"{sys.executable} -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
    role = {"command": ["sh", "-c", nested + " --master-port {port} t.py 600; exit $?"]}
    launch = harness.run({"inner": role}, "--cpu", env={"GLOO_SOCKET_IFNAME": "lo"})
    await_events(launch, "started")
    blames(harness, launch, "rank 1 in inner/0 has not entered barrier 1 of group 1", "in save")


@pytest.mark.slow
def test_the_end_by_torchs_timeout_names_the_absent_rank(harness):
    (harness.folder / "t.py").write_text(SLOW_SAVE)
    cause = harness.launch("--nproc-per-node", "2", "t.py", "12").ends_with(1).record["cause"]
    assert cause["job"] == "trainer/1"
    assert "until they timed out: trainer/1 has not entered barrier 1" in cause["what"]


A_SECOND_WORLD = """
import gc, time, weakref, torch, torch.distributed as dist
from job_helpers import await_mark, mark, until
dist.init_process_group("gloo")
rank, x = dist.get_rank(), torch.ones(4)
for _ in range(20):
    dist.all_reduce(x)
dist.destroy_process_group()
dist.init_process_group("gloo", "file://" + __file__ + ".store", rank=rank, world_size=2)

def step():
    big = torch.ones(9)
    rank == 1 and await_mark("second")
    dist.all_reduce(x, async_op=True).wait()
    return weakref.ref(big)

gc.disable()
seen = step()
until(lambda: seen() is None)
mark(f"freed{rank}", True)
other = dist.new_group()
if rank == 0:
    pending = dist.all_reduce(x, group=other, async_op=True)
    time.sleep(600)
dist.barrier()
"""


@pytest.mark.slow
def test_a_second_world_and_a_call_that_is_pending_while_its_rank_works_on(harness):
    (harness.folder / "t.py").write_text(A_SECOND_WORLD)
    launch = harness.launch("--nproc-per-node", "2", "t.py")
    await_events(launch, "started", 2)
    blames(harness, launch, "trainer/1 has not entered all_reduce 1,")
    harness.mark("second")
    assert harness.await_mark("freed0"), "a look at the rank has kept its tensor alive"
    blames(harness, launch, "trainer/0 has not entered barrier 2,")


def test_our_thread_is_never_ended_by_pythons_shutdown(harness):
    """That takes `pthread_exit`, which aborts in an image with no libgcc_s."""
    script = """
        class Slow:
            def __del__(self, sleep=time.sleep, listdir=os.listdir, write=os.write):
                sleep(1.2)  # The thread would wake within a second.
                write(1, b"%d threads" % len(listdir("/proc/self/task")))
        slow = Slow()
    """
    launch = harness.run({"t": {"command": harness.python(script)}}).ends_with(0)
    assert launch.log("t/0") == b"2 threads"


def test_frames_that_move_are_never_dumped(harness):
    """Threads that pass the GIL among themselves keep ours waiting too."""
    script = """
        import ctypes, threading
        def work():
            while True:
                ctypes.PyDLL(None).usleep(1000)
                sum(range(10**6))
        for _ in range(8):
            threading.Thread(target=work, daemon=True).start()
        mark("busy")
        forever()
    """
    launch = harness.run({"t": {"command": harness.python(script)}})
    harness.await_mark("busy")
    assert "with the GIL held" not in harness.command("why", launch.directory)
    assert launch.process.poll() is None
