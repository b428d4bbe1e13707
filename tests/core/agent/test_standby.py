"""A job that a standby has become must do just what a new process would."""

import contextlib
import json
import os
import re
import signal
import subprocess
import textwrap

import psutil
import pytest
import yaml

from gangrun.testing.harness import Harness, eventually
from support import ROOT, need_program, need_root
from support.example import MARK_IMPORT, await_imported_ahead, await_warm, latest_start
from support.outages import await_events

END = """
import os as _os, time as _time
_attempt = _os.environ["GANGRUN_ATTEMPT"]
print("attempt", _attempt, "is done", flush=True)
while _attempt == "0":
    _time.sleep(600)
"""
SCRIPTS = yaml.safe_load((ROOT / "tests/data/awkward_scripts.yaml").read_text())


def project(folder, library, script):
    """A role whose script imports `lib` from installed packages. Each import leaves a mark."""
    (packages := folder / "site-packages").mkdir(parents=True)
    mark = f"import os; os.mkdir('{folder}/imported.' + os.urandom(8).hex())\n"
    (packages / "lib.py").write_text(mark + library)
    (folder / "own.py").write_text("import os; X = os.path.exists('restarted')")
    (folder / "t.py").write_text(
        f"{script}\nif __name__ == '__main__':{textwrap.indent(END, '    ')}"
    )
    return {
        "command": ["python", str(folder / "t.py"), "an argument"],
        "env": {"PYTHONPATH": str(packages)},
        "restart": {"max": 1, "scope": "role"},
    }


def standbys(launch):
    found = psutil.Process(launch.process.pid).children(recursive=True)
    with contextlib.suppress(psutil.Error):
        return [own for own in found if own.environ().get("GANGRUN_WARM") == "standby"]
    return standbys(launch)


def restarted(launch, job):
    os.kill(latest_start(launch, job)["pid"], signal.SIGKILL)


def debug_log(launch):
    path = launch.directory / "debug.log"
    return path.read_text() if path.exists() else ""


def latest_warmth(launch):
    event = json.loads(re.findall(r"event Warm (.*)\n", debug_log(launch))[-1])
    return event["is_warm"], event["why"]


def test_awkward_scripts_do_the_same_warm_as_cold(harness):
    roles = {n: project(harness.folder / n, c["lib"], c["script"]) for n, c in SCRIPTS.items()}

    def marks():
        return {name: len(list(harness.folder.glob(f"{name}/imported.*"))) for name in roles}

    def second_starts(is_warm):
        (harness.folder / "restarted").unlink(missing_ok=True)
        launch = harness.run({n: role | {"warm": is_warm} for n, role in roles.items()}, debug=True)
        await_events(launch, "started", len(roles))
        eventually(lambda: all(b"is done" in launch.log(f"{name}/0") for name in roles))
        settled = r'Warm .*"(\w+)/0", "is_warm": (?:true|.*"is_final": true)'
        eventually(lambda: not is_warm or {*re.findall(settled, debug_log(launch))} == {*roles})
        before = marks()
        (harness.folder / "restarted").touch()
        for name in roles:
            restarted(launch, f"{name}/0")
        launch.ends_with(0)
        logs = {name: launch.log(f"{name}/0").partition(b"0 is done\n")[2] for name in roles}
        return logs, {name for name, count in marks().items() if count == before[name]}

    (cold, none), (warm, ahead) = second_starts(False), second_starts(True)
    assert (warm, none) == (cold, set())
    assert ahead == {name for name, case in SCRIPTS.items() if case["ahead"]}


@pytest.fixture
def warm(harness):
    """Starts a script that prints `lib.X`, and waits for its standby."""

    def start(library="X = 'old'", script="import lib\nprint(lib.X)", **keys):
        role = project(harness.folder / "code", library, script) | keys
        await_warm(launch := harness.run({"t": role}, debug=True))
        [standby] = standbys(launch)
        return launch, standby

    return start


def second_start(launch):
    output = launch.ends_with(0).log("t/0").decode().partition("0 is done\n")[2]
    return output.splitlines()[0], latest_start(launch, "t/0")["pid"]


@pytest.mark.parametrize(
    ("file", "old", "new", "printed", "stays_warm"),
    [
        ("t.py", "print(lib.X)", "print('edited')", "edited", True),
        ("t.py", "import lib", "import os; os.environ['A'] = 'set'\nimport lib", "set", False),
        ("site-packages/lib.py", "'old'", "'upgraded'", "upgraded", False),
        ("lib.py", "", "X = 'own'", "own", False),
    ],
)
def test_an_edit_counts_at_the_next_start(harness, warm, file, old, new, printed, stays_warm):
    launch, standby = warm("X = os.getenv('A', 'old')")
    path = harness.folder / "code" / file
    path.write_text(path.read_text().replace(old, new) if old else new)
    harness.command("restart", launch.directory)
    output, pid = second_start(launch)
    assert (output, pid == standby.pid) == (printed, stays_warm)


@pytest.mark.parametrize(
    ("override", "printed", "stays_warm"),
    [
        ("env.A=1", "--port 1000", False),
        ("args.port=2000", "--port 2000", True),
        ("args.port=1", "--port 1", False),
    ],
)
def test_a_restart_with_other_keys(harness, warm, override, printed, stays_warm):
    script = "import lib, sys\nassert sys.argv[-1] in open('/proc/self/cmdline').read()\n"
    launch, standby = warm(script=script + "print(*sys.argv[2:])", args={"port": 1000})
    harness.command("restart", launch.directory, "t", override)
    output, pid = second_start(launch)
    assert (output, pid == standby.pid) == (printed, stays_warm)


@pytest.mark.parametrize("signum", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_frozen_standby_only_means_a_cold_start(warm, signum):
    launch, standby = warm()
    assert standby.environ()["GANGRUN_ATTEMPT"] == "1"
    assert open(f"/proc/{standby.pid}/oom_score_adj").read() == "1000\n"  # noqa: SIM115
    standby.send_signal(signum)
    restarted(launch, "t/0")
    assert second_start(launch)[0] == "old"
    assert (standby.is_running(), len(await_events(launch, "failure"))) == (False, 1)


def test_a_killed_launch_leaves_no_standby(harness, warm):
    warm()[0].send(signal.SIGKILL)
    eventually(lambda: not harness.survivors())


def test_the_warming_ends_at_an_import_that_would_touch_a_device(harness, warm):
    (harness.folder / "driver.c").write_text(
        "char *getenv(char *); static int up;\n"
        'int cuInit(int flags) { up = 1; return *getenv("CUDA_VISIBLE_DEVICES"); }\n'
        "int cuDeviceGetCount(int *count) { return up ? 0 : 3; }\n"
    )
    build = "-shared -nostdlib -Wl,-soname,libcuda.so.1 -o driver.so driver.c"
    subprocess.run([need_program("tcc"), *build.split()], cwd=harness.folder, check=True)
    (packages := harness.folder / "more/site-packages").mkdir(parents=True)
    (packages / "eager.py").write_text(
        "import ctypes, os\nos.mkdir(f\"saw.{ctypes.CDLL('./driver.so').cuInit(0)}.{os.getpid()}\")"
    )
    script = f"import lib, sys\nsys.path.append('{packages}')\nimport eager\nprint(lib.X)"
    harness.site = type(harness.site)(env={"CUDA_VISIBLE_DEVICES": "0"})
    launch, standby = warm(script=script, gpus=1)
    assert "the import of eager touches a device" in debug_log(launch)
    assert sorted(path.name.split(".")[1] for path in harness.folder.glob("saw.*")) == ["0", "48"]
    restarted(launch, "t/0")
    assert second_start(launch) == ("old", standby.pid)


@pytest.mark.parametrize("rest", ["if lib.X:\n    import late", "lib.os.chdir('/')\nimport late"])
def test_a_standby_that_stops_before_an_import_keeps_those_that_it_has_made(harness, warm, rest):
    (packages := harness.folder / "more/site-packages").mkdir(parents=True)
    (packages / "late.py").write_text("print('late')")
    launch, standby = warm(script=f"import lib, sys\nsys.path.append('{packages}')\n{rest}")
    assert "the import of late " in debug_log(launch)
    restarted(launch, "t/0")
    assert second_start(launch) == ("late", standby.pid)
    assert len(list(harness.folder.glob("code/imported.*"))) == 2


def test_under_a_tight_memory_limit_there_is_none(harness):
    need_root()
    (fake := harness.folder / "cgroup/memory").mkdir(parents=True)
    for name in ("memory/memory.limit_in_bytes", "memory.max"):
        (fake.parent / name).write_text(str(1 << 40))
    prefix = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'mount --bind {fake.parent} /sys/fs/cgroup; exec "$@"',
        "sh",
    ]
    harness.site = type(harness.site)(prefix=prefix)
    launch = harness.run({"t": project(harness.folder / "code", "", "import lib")}, debug=True)
    await_warm(launch)
    for name in ("memory/memory.usage_in_bytes", "memory.current"):
        (fake.parent / name).write_text(str((1 << 40) * 9 // 10))
    eventually(lambda: not standbys(launch))
    eventually(lambda: "too little memory is free" in debug_log(launch))
    restarted(launch, "t/0")
    launch.ends_with(0)


def test_preload_imports_while_the_server_loads(harness):
    role = project(harness.folder / "code", "X = os.environ['RANK']", "import lib; print(lib.X)")
    role |= {"engine": "torch", "size": 2, "preload": "lib,own", "restart": {"max": 0}}
    server = {"service": True, "ready": {"log": "up"}}
    server["command"] = harness.python("await_mark('go'); print('up'); forever()")
    launch = harness.run({"s": server, "t": role})
    eventually(lambda: "preload stops short, since the import of own" in launch.stderr)
    eventually(lambda: sum(job["warm"] for job in launch.record["jobs"]) == 2)
    pids = {own.pid for own in standbys(launch)}
    harness.mark("go")
    assert {latest_start(launch, f"t/{rank}")["pid"] for rank in range(2)} == pids
    eventually(lambda: launch.log("t/1").startswith(b"1\n"))


def test_a_gang_moves_to_a_warm_spare(testbed, tmp_path):
    with contextlib.closing(Harness(testbed.ssh_site("--hosts", "node[1-3]"), tmp_path)) as harness:
        script = (
            "import lib, os, sys; sys.path.append('.'); from job_helpers import agent_pid, mark"
        )
        script += "\nmark(rank := os.environ['RANK'], agent_pid()); print(rank)"
        role = project(tmp_path / "code", "", script)
        role |= {"engine": "torch", "nproc_per_node": 1}
        launch = harness.run({"t": role}, cluster={"spare_nodes": 1}, debug=True)
        eventually(lambda: debug_log(launch).count('"is_warm": true') == 3)
        before = set(tmp_path.glob("code/imported.*"))
        testbed.kill("node1", harness.await_mark("0"), signal.SIGTERM)
        assert launch.ends_with(0).log("t/0").endswith(b"0\nattempt 1 is done\n")
        assert latest_start(launch, "t/0")["node"] == "node3"
        assert "starts cold" not in debug_log(launch)
        assert set(tmp_path.glob("code/imported.*")) == before


@pytest.mark.slow
@pytest.mark.parametrize(("line", "is_whole"), [("pass", True), ("dist.is_initialized()", False)])
def test_imports_after_init_process_group_are_made_ahead_unless_they_look_at_it(
    harness, line, is_whole
):
    script = (
        "import lib, torch, torch.distributed as dist\ndist.init_process_group('gloo')\n"
        "torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))\nlib.later()\n"
    )
    role = project(harness.folder / "t", "def later(): import late", script)
    (harness.folder / "t/site-packages/late.py").write_text(
        f"{MARK_IMPORT}import torch.distributed as dist; {line}"
    )
    launch = harness.run({"t": role | {"engine": "torch", "nproc_per_node": 1}}, debug=True)
    await_imported_ahead(harness.folder, "late")
    why = "" if is_whole else "the import of late asks for its rank, which a standby lacks"
    await_warm(launch)
    eventually(lambda: latest_warmth(launch) == (True, why))
