"""`preload`: jobs that are forked must behave as ones that were started."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

import gangrun
from gangrun.testing.harness import Harness, eventually
from support import need_program, nodes
from support.simulation import Simulation


@pytest.fixture(autouse=True)
def _module(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os\n"
        "LOG = open('imports.txt', 'a', buffering=1)\n"
        "print('imported with RANK', os.environ.get('RANK'), file=LOG)\n"
        "os.environ['SET_BY_IMPORT'] = '1'\n"
    )


def imports(harness):
    return (harness.folder / "imports.txt").read_text().splitlines()


@pytest.mark.parametrize(
    "program",
    [["sub/seen.py"], ["-u", "-X", "dev", "-m", "sub.seen"], ["-c", "import sub.seen"], ["sub"]],
)
def test_a_forked_job_sees_what_a_started_one_would(harness, program):
    (harness.folder / "sub").mkdir()
    (harness.folder / "sub/__main__.py").write_text("import seen")
    (harness.folder / "sub/seen.py").write_text(
        "import gc, json, os, resource, signal, sys, slow\n"
        "main = sys.modules['__main__']\n"
        "skip = ('GANGRUN', 'MASTER_PORT', 'TORCHELASTIC')\n"
        "json.dump([sys.argv, sys.path, __name__, getattr(main, '__file__', None),\n"
        "    [name for name in vars(main) if '__' not in name], sys.stdin.read(), gc.isenabled(),\n"
        "    {k: v for k, v in os.environ.items() if not k.startswith(skip)}, sys.flags.dev_mode,\n"
        "    [str(signal.getsignal(n)) for n in range(1, 32)], len(os.listdir('/proc/self/fd')),\n"
        "    resource.getrlimit(resource.RLIMIT_NOFILE)], sys.stdout, sort_keys=True)\n"
    )
    role = {"engine": "torch", "size": 2, "command": ["python", *program, "a b", "{index}"]}
    role["env"] = {"PYTHONPATH": str(harness.folder), "PYTHONWARNINGS": "ignore"}
    started = harness.run({"w": role}).ends_with(0)
    forked = harness.run({"w": role | {"preload": ["slow"]}}).ends_with(0)
    for job in ("w/0", "w/1"):
        assert forked.log(job) == started.log(job)
    assert imports(harness)[2:] == ["imported with RANK None"]


def test_ranks_have_their_own_seeds_and_form_a_group_again_after_a_failure(harness):
    script = """
        import random, slow, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.all_reduce(total := torch.ones(1))
        dist.destroy_process_group()  # Or gloo's threads may abort the exit.
        attempt = os.environ["GANGRUN_ATTEMPT"]
        mark(f"{ME}.{attempt}", [total.item(), random.random(), torch.rand(1).item()])
        await_mark(f"w.0.{attempt}", f"w.1.{attempt}")
        sys.exit(attempt == "0")
    """
    role = {"engine": "torch", "size": 2, "preload": "torch,slow", "restart": {"max": 1}}
    harness.run({"w": role | {"command": harness.python(script)}}).ends_with(0)
    seen = [harness.await_mark(f"w.{rank}.{attempt}") for rank in (0, 1) for attempt in (0, 1)]
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [1, 4, 4]
    assert (seen[0][0], len(imports(harness))) == (2, 1)


@pytest.mark.parametrize(
    ("ending", "code", "said"),
    [
        ("sys.exit(7)", 7, "exited with code 7"),
        ("1 / 0", 1, 'code 1\n  |   File "<string>", line 7, in <module>\n  | ZeroDivisionError'),
        ("os.kill(os.getpid(), signal.SIGINT); forever()", 130, "KeyboardInterrupt"),
    ],
)
def test_a_forked_job_shuts_down_in_full_and_has_its_own_exit_code(harness, ending, code, said):
    script = f"""
        import atexit, slow
        atexit.register(print, "at exit", file=slow.LOG)
        unflushed = open("unflushed", "w"); unflushed.write("whole")
        threading.Timer(0.1, lambda: print("thread", file=slow.LOG)).start()
        {ending}
    """
    launch = harness.run({"w": {"preload": "slow", "command": harness.python(script)}}).ends_with(
        code
    )
    assert said in launch.stderr
    assert imports(harness)[1:] == ["thread", "at exit"]
    assert (harness.folder / "unflushed").read_text() == "whole"


@pytest.mark.parametrize("ending", ["", "raise SystemExit"])
@pytest.mark.parametrize("writer", ["script", "module"])
def test_a_file_that_a_global_holds_is_closed_at_a_forked_jobs_exit(harness, writer, ending):
    # A function and its module's globals are a cycle, which only the collector frees.
    logger = "out = open('metrics', 'w')\ndef log(text): out.write(text)"
    (harness.folder / "logger.py").write_text(logger if writer == "module" else "")
    script = f"from logger import *\n{logger if writer == 'script' else ''}\nlog('0.1')\n{ending}"
    harness.run({"w": {"preload": "logger", "command": ["python", "-c", script]}}).ends_with(0)
    assert (harness.folder / "metrics").read_text() == "0.1"


@pytest.mark.parametrize(
    ("victim", "code", "said"),
    [
        ("launcher", -signal.SIGKILL, ""),
        ("keeper", 137, "its keeper process was killed"),
        ("server", 137, "lost its fork server, which was killed by SIGKILL"),
        ("agent", 1, "localhost was lost"),
        ("nobody", 0, "completed"),
    ],
)
def test_nothing_is_left_of_the_jobs_or_of_what_an_import_started(harness, victim, code, said):
    (harness.folder / "daemon.py").write_text(
        "import job_helpers as h\nh.ME = 'import'\nh.start_family()\nh.ME = h.ROLE"
    )
    script = """
        import job_helpers
        job_helpers.ME = f"w.{os.environ['GANGRUN_INDEX']}"
        start_family()
        line = [os.getppid()]
        for _ in range(3):
            line.append(int(open(f"/proc/{line[-1]}/stat").read().rpartition(")")[2].split()[1]))
        mark(job_helpers.ME, {"keeper": line[0], "server": line[1], "agent": line[3]})
        await_mark("nobody")
    """
    role = {"size": 2, "grace": 0.5, "preload": "daemon", "command": harness.python(script)}
    launch = harness.run({"w": role})
    pids = harness.await_mark("w.0") | harness.await_mark("w.1") | {"launcher": launch.process.pid}
    assert len(harness.alive()) == 9
    os.kill(pids[victim], signal.SIGKILL) if victim in pids else harness.mark(victim)
    assert said in launch.ends_with(code).stderr
    if victim == "launcher":
        eventually(lambda: not harness.alive(), 30)
    assert harness.alive() == []


def test_a_forked_job_gets_one_sigterm_and_its_grace_when_the_launcher_is_killed(harness):
    script = """
        heard = []
        on_sigterm(lambda: heard.append(1))
        be_alive()
        until(lambda: heard)
        time.sleep(1)  # The work that the grace is for.
        mark("saved", len(heard))
    """
    launch = harness.run({"w": {"preload": "slow", "grace": 60, "command": harness.python(script)}})
    harness.await_mark("w.0.up")
    launch.send(signal.SIGKILL)
    assert harness.await_mark("saved") == 1


@pytest.mark.parametrize("module", ["missing", "cuda_user", "quitter"])
def test_a_module_that_will_not_do_ends_the_run_while_the_servers_still_load(harness, module):
    (harness.folder / "driver.c").write_text(
        "static int up; int cuInit(int flags) { up = 1; return 0; }\n"
        "int cuDeviceGetCount(int *count) { return up ? 0 : 3; }\n"
    )
    build = "-shared -nostdlib -Wl,-soname,libcuda.so.1 -o driver.so driver.c"
    subprocess.run([need_program("tcc"), *build.split()], cwd=harness.folder, check=True)
    (harness.folder / "quitter.py").write_text("raise SystemExit(0)")
    (harness.folder / "cuda.py").write_text(
        "import ctypes, threading\n"
        "driver = ctypes.CDLL('./driver.so')\n"
        "threading.Thread(target=threading.Event().wait).start()"
    )
    (harness.folder / "cuda_user.py").write_text("import cuda; cuda.driver.cuInit(0)")
    server = {"service": True, "ready": {"tcp": True}, "command": "sleep 600"}
    trainer = {"preload": ["cuda", module], "command": harness.python("mark('ran')")}
    said = harness.run({"s": server, "t": trainer}, restart={"max": 3}).ends_with(1).stderr
    expected = {
        "missing": "No module named 'missing'",
        "quitter": "quitter exits when it is imported",
        "cuda_user": "cuda_user has initialised CUDA",
    }
    assert expected[module] in said.rpartition("cause: t.preload/0")[2]
    assert not harness.marked("ran")


def test_what_an_import_has_made_lasts_as_long_as_the_server(harness):
    (harness.folder / "maker.py").write_text(
        "import multiprocessing, os, sys, tempfile, time\n"
        "ARGV, FOLDER = sys.argv[1:], tempfile.TemporaryDirectory(dir='.')\n"
        "HELPER = multiprocessing.get_context('fork').Process(target=time.sleep, args=[600])\n"
        "HELPER.daemon = True; HELPER.start()"
    )
    script = """
        import maker
        os.kill(maker.HELPER.pid, 0)
        mark("seen", [maker.ARGV, os.path.abspath(maker.FOLDER.name)])
        assert os.path.isdir(maker.FOLDER.name)
        sys.exit(os.environ["GANGRUN_ATTEMPT"] == "0")
    """
    role = {"preload": "maker", "restart": {"max": 1}, "command": [*harness.python(script), "--lr"]}
    launch = harness.run({"w": role}).ends_with(0)
    arguments, folder = harness.await_mark("seen")
    assert (arguments, os.path.exists(folder), launch.log("w/0")) == (["--lr"], False, b"")
    assert "importing maker" in harness.command("logs", launch.directory, "w.preload/0")


def test_a_forked_job_that_hangs_gives_its_stack(harness):
    role = {"preload": "slow", "hang_timeout": 2, "command": harness.python("forever()")}
    assert "in forever" in harness.run({"w": role}).ends_with(1).stderr


def test_a_run_whose_fork_hangs_can_be_stopped(harness):
    (harness.folder / "stuck.py").write_text(
        "import os, job_helpers\n"
        "os.register_at_fork(before=lambda: (job_helpers.mark('forking'), job_helpers.forever()))"
    )
    launch = harness.run({"w": {"preload": "stuck", "grace": "1h", "command": "python -c pass"}})
    harness.await_mark("forking")
    launch.send(signal.SIGINT)
    launch.ends_with(130)


def test_many_jobs_with_large_environments_are_all_forked(harness):
    role = {"size": 40, "preload": "slow", "env": {"A": "{index}" + "x" * 100_000}}
    role["command"] = ["python", "-c", "import os; print(os.environ['A'].rstrip('x'))"]
    launch = harness.run({"w": role}).ends_with(0)
    assert [int(launch.log(f"w/{index}")) for index in range(40)] == list(range(40))


def test_each_ssh_host_imports_once_in_the_roles_own_interpreter(testbed, tmp_path):
    with contextlib.closing(Harness(testbed.ssh_site("--hosts", "node[1-2]"), tmp_path)) as harness:
        role = {"nproc_per_node": 2, "preload": "slow", "python": f"{tmp_path}/other"}
        (tmp_path / "other").symlink_to(os.path.realpath(sys.executable))
        role["command"] = harness.python("print(sys.executable)")
        launch = harness.run({"w": role}).ends_with(0)
    assert launch.log("w/3") == f"{tmp_path}/other\n".encode()
    assert len(imports(harness)) == 2


def test_functions_are_forked_too_and_a_finished_role_gives_its_server_up():
    def seen():
        with open(f"/proc/{os.getppid()}/stat") as stat:
            return "wave" in sys.modules, stat.read().split()[3]

    with gangrun.launch({}, console=False) as run:
        for _ in range(2):
            run.add("f", {"function": seen, "preload": "wave", "size": 2})
            ((imported, server),) = set(run.results("f"))
            assert imported
            eventually(lambda server=server: not os.path.exists(f"/proc/{server}"))
            run.remove("f")


def test_imports_wait_for_a_role_that_may_build_the_code_and_have_a_time_limit():
    trainer = {"command": "python t.py", "preload": "torch", "after": ["build"]}
    run = Simulation({"build": {}, "t": trainer}, nodes(0, env={}))
    assert list(run.running) == ["build/0"]
    run.exit("build/0")
    assert list(run.running) == ["t.preload/0"]
    run.wait(1201)
    assert "has not made its imports within 20 min" in str(run.outcome.cause)


def test_a_dead_server_is_replaced_and_a_launcher_that_cannot_fork_does_without():
    run = Simulation({"t": {"command": "python t.py", "preload": "torch", "restart": {"max": 1}}})
    run.ready("t.preload/0")
    assert run.running["t/0"].forked_from == "t.preload/0"
    run.exit("t.preload/0", -9)
    run.obey()
    bare = run.running["t.preload/1"].argv
    done = subprocess.run([sys.executable, *bare[1:]], stdin=subprocess.DEVNULL)
    run.exit("t.preload/1", done.returncode)
    assert run.running["t/0"].forked_from is None


@pytest.mark.parametrize(
    ("role", "remedy"),
    [
        ({"command": "bash t.sh", "preload": "torch"}, "a command of `python`"),
        ({"command": "python -i t.py", "preload": "torch"}, "a command of `python`"),
        ({"command": "python t.py", "preload": "flash-attn"}, "not a module's name"),
    ],
)
def test_mistakes(role, remedy):
    with pytest.raises(gangrun.SpecError, match=remedy):
        gangrun.load({"roles": {"t": role}})
