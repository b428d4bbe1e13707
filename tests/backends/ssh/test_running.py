"""Runs on real sshd hosts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gangrun.testing.harness import Harness, eventually
from support import ROOT, python
from support.example import EXAMPLE, assert_it_learnt
from support.testbed import Testbed

DUMP = "mark(ME, dict(os.environ, cwd=os.getcwd(), python=sys.executable))"
SERVER = {"service": True, "ready": {"http": "/"}, "command": Harness.python("serve(); forever()")}
CLIENT = """
    from gangrun import discovery
    mark("reached", {s.host: fetch(s.address) for s in discovery.servers("s")})
"""


@pytest.fixture
def on(tmp_path):
    """A harness on some hosts of a testbed."""
    with contextlib.ExitStack() as stack:

        def on(bed, hosts="node[1-3]", *options, origin="login"):
            site = bed.ssh_site("--hosts", hosts, *options, host=origin)
            return stack.enter_context(contextlib.closing(Harness(site, tmp_path)))

        yield on


@pytest.fixture
def own_bed():
    with Testbed(3) as bed:
        yield bed


def through_gateway(bed):
    config = bed.folder / "ssh_config"
    config.write_text(f"Host node*\nProxyJump gateway\n{config.read_text()}")


@pytest.mark.slow
def test_the_example_learns_across_three_hosts(on, testbed):
    launch = on(testbed).launch("run.yaml", cwd=EXAMPLE)
    assert_it_learnt(launch.ends_with(0))
    busy = {job["node"] for job in launch.record["jobs"] if job["role"] != "init"}
    assert busy == {"node1", "node2", "node3"}


def test_all_unreachable_hosts_are_reported_at_once_and_nothing_is_left(on, own_bed):
    own_bed.do("cut", "node2")
    own_bed.sh(
        "node3", f"mount -t tmpfs none {sys.prefix}; mount --bind /dev/null /usr/bin/python3"
    )
    with (own_bed.folder / "ssh_config").open("a") as config:
        config.write("ConnectTimeout 3\n")
    harness = on(own_bed, "node1,node2,node3,nowhere,login:2200,nobody2@gateway")
    said = harness.launch("--no-python", "true").ends_with(2).stderr
    assert "node2: timed out" in said
    assert "node3: no Python was found" in said
    assert "nowhere: the name nowhere is unknown" in said
    assert "login: connection refused" in said
    assert "gateway: it accepted no key for nobody2" in said
    assert "5 problems" in said
    assert "gangrun" not in own_bed.sh("node1", "cat /proc/[0-9]*/comm", check=False)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("ssh.workdir=/no/where", "node1: no such folder: /no/where"),
        ("ssh.python=~/none", "node1: no Python at ~/none"),
        ("ssh.setup=echo cannot load; exit 3", "cannot load"),
        ("ssh.setup=. /no/activate\ntrue", "node1: setup line 1 gave code 1"),
        ("ssh.setup=[true, 'ls /no/where']", "node1: setup line 2 gave code 2\n  | ls: cannot"),
    ],
)
def test_bad_surroundings_are_a_refusal(on, testbed, setting, said):
    launch = on(testbed, "node1").launch("--set", setting, "--no-python", "true")
    assert said in launch.ends_with(2).stderr


def test_ctrl_c_while_a_host_is_silent(on, own_bed):
    own_bed.do("cut", "node2")
    launch = on(own_bed).launch("--no-python", "true")
    eventually(lambda: "gangrun-agent" in own_bed.sh("node1", "cat /proc/[0-9]*/comm", check=False))
    launch.send(signal.SIGINT)
    launch.ends_with(130)


def test_the_folder_the_interpreter_setup_and_forwarded_variables(on, testbed):
    harness = on(testbed, "node1")
    awkward = 'it\'s "$x" `id`\n\\n é' + os.fsdecode(b"\xff")
    given = {"WANDB_NOTES": awkward, "NCCL_DEBUG": "WARN", "MINE_1": "1", "HF_TOKEN": "hf_0123456"}
    setup = [
        "read stolen || echo loading",
        "export NCCL_DEBUG=$NCCL_DEBUG,INFO AT=$PWD API=key-789",
    ]
    script = f"""
        {DUMP}
        import subprocess
        ps = subprocess.run("cat /proc/*/cmdline", shell=True, capture_output=True)
        mark("ps", str(ps.stdout))
    """
    keys = {
        "ssh": {"setup": setup, "forward": "MINE_*"},
        "roles": {"w": {"command": harness.python(script)}},
    }
    (harness.folder / "run.json").write_text(json.dumps(keys))
    harness.launch("run.json", env={**given, "OTHER": "1"}).ends_with(0)
    seen = harness.await_mark("w.0")
    assert seen.items() >= {**given, "NCCL_DEBUG": "WARN,INFO", "AT": str(harness.folder)}.items()
    assert (seen["cwd"], seen["python"]) == (str(harness.folder), sys.executable)
    assert not {"OTHER", "GANGRUN_SCRIPT"} & seen.keys()
    shown = harness.await_mark("ps")
    assert [word for word in ("sshd", "hf_0123", "key-789") if word in shown] == ["sshd"]


def test_an_environment_that_setup_activates_gives_the_interpreter(on, testbed):
    harness = on(testbed, "node1")
    testbed.sh("node1", f"/usr/bin/python3 -m venv --without-pip {harness.folder}/env")
    harness.run(
        {"w": {"command": harness.python(DUMP)}}, ssh={"setup": ". env/bin/activate"}
    ).ends_with(0)
    assert harness.await_mark("w.0")["python"] == f"{harness.folder}/env/bin/python3"


def test_bare_hosts_behind_a_jump_host_as_an_ordinary_user(on, own_bed):
    through_gateway(own_bed)
    noise = "echo Welcome; echo 'mesg: no tty' >&2; printf 'no newline'"
    (own_bed.folder / "home/guest/.bashrc").write_text(noise)
    for node in own_bed.nodes:
        hidden = [sys.prefix, ROOT / "core", "/tmp"]
        own_bed.sh(node, "; ".join(f"mount -t tmpfs none {folder}" for folder in hidden))
    harness = on(own_bed, "guest@node[1-2]", origin="outside")
    script = "print(os.getuid(), sys.executable, fetch(os.environ['GANGRUN_S_ADDRS']))"
    (harness.folder / "train.py").write_text(f"from job_helpers import *\n{script}")
    roles = {"s": SERVER, "t": {"command": ["python", "train.py"]}}
    assert "jobs there run in /" in harness.run(roles).ends_with(2).stderr
    launch = harness.run(roles, ssh={"sync": True}).ends_with(0)
    assert launch.log("t/0") == b"4242 /usr/bin/python3 s.0\n"
    assert [job["node"] for job in launch.record["jobs"]] == ["node1", "node2"]


def test_sync_copies_what_git_would_keep_and_only_what_changed(on, testbed):
    harness = on(testbed, "node1,node2", "--set", "ssh.sync=true")
    tree = harness.folder / "tree"
    files = {".gitignore": "*.bin\n/data/\n", "sub/.gitignore": "!keep.bin\n", ".git/HEAD": ""}
    files |= dict.fromkeys(
        ["same", "edited", "gone/file", "w.bin", "data/x", "sub/keep.bin", "é x"], "1"
    )
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    (tree / "link").symlink_to("same")
    (tree / "list").write_text(
        "#!/bin/sh\npwd; find . ! -type d -printf '%P:%i\\n'; cat edited >out"
    )
    (tree / "list").chmod(0o755)

    def listing():
        launch = harness.launch("--no-python", "./list", cwd=tree).ends_with(0)
        (folder, *rows), (other, *_) = (
            launch.log(f"trainer/{n}").decode().splitlines() for n in (0, 1)
        )
        assert folder == other  # They share a home.
        return folder, dict(row.split(":") for row in rows)

    _, before = listing()
    kept = {".gitignore", "sub/.gitignore", "same", "edited", "sub/keep.bin", "é x", "link", "list"}
    assert before.keys() - {"out"} == kept | {"gone/file"}
    (tree / "edited").write_text("2")
    (tree / "gone/file").unlink()
    folder, after = listing()
    assert after.keys() == kept | {"out"}
    assert {name for name in kept if after[name] != before[name]} == {"edited"}
    assert (tree / folder / "out").read_text() == "2"


def test_sync_uses_the_named_python_on_a_host_that_has_no_other(on, own_bed):
    harness = on(own_bed, "node1", "--set", "ssh.sync=true")
    only = harness.folder / "only-python"
    shutil.copy("/usr/bin/python3", only)
    hide = f"mount -t tmpfs none {sys.prefix}; touch {harness.folder}/empty; for name in"
    pythons = "/usr/bin/python3 /usr/bin/python /usr/local/bin/python3 /usr/local/bin/python"
    own_bed.sh(
        "node1",
        f"{hide} {pythons}; do [ ! -e $name ] || mount --bind {harness.folder}/empty $name; done",
    )
    (code := harness.folder / "code").mkdir()
    assert "no Python" in harness.launch("--no-python", "true", cwd=code).ends_with(2).stderr
    harness.launch(f"--set=ssh.python={only}", "--no-python", "true", cwd=code).ends_with(0)


def test_a_restart_says_where_a_jobs_file_is_in_the_way(on, testbed):
    harness = on(testbed, "node1", "--set", "ssh.sync=true")
    (code := harness.folder / "code").mkdir()
    (code / "t.py").write_text(
        "import os, time; os.mkdir('b'); print(os.getcwd()); time.sleep(600)"
    )
    launch = harness.launch("t.py", cwd=code)
    copy = Path(eventually(lambda: launch.stdout.strip()).split()[1])
    (code / "t.py").write_text("")
    (code / "b").touch()
    said = harness.command("restart", launch.directory)
    assert f"changed b; the job's stays in node1:{copy}" in said
    launch.ends_with(0)
    assert (copy / "b").is_dir()


def test_hosts_with_different_numbers_of_devices(testbed, tmp_path):
    (tmp_path / "hosts").write_text("node1 slots=1\nnode2 slots=2\nnode3 slots=8")
    harness = Harness(testbed.ssh_site("--hostfile", "hosts", "--nnodes", "2"), tmp_path)
    harness.run({"trainer": {"command": harness.python(DUMP)}}, allocation="d3").ends_with(0)
    seen = [harness.await_mark(f"trainer.{rank}") for rank in range(3)]
    assert [env["CUDA_VISIBLE_DEVICES"] for env in seen] == ["0", "0,1", "0,1"]
    assert [env["GANGRUN_HOST"] for env in seen] == ["10.77.0.2", "10.77.0.3", "10.77.0.3"]


def test_one_machine_under_two_names_is_refused(on, testbed):
    harness = on(testbed, "node1,node1:2222", "--set", "ssh.setup=export CUDA_VISIBLE_DEVICES=0")
    assert "the same machine" in harness.launch("--no-python", "true").ends_with(2).stderr


def test_addresses_that_peers_reach_whatever_names_say(on, own_bed):
    through_gateway(own_bed)
    for number, node in enumerate(own_bed.nodes):
        own_bed.sh(
            node,
            f"""echo 127.0.1.1 {node} >/etc/hosts
            ip link add docker0 up type veth peer name other; ip link set other up
            ip addr add 172.17.0.1/16 dev docker0; ip route add default dev docker0
            ip addr add 10.99.0.{number + 1}/24 dev eth0""",
        )
    harness = on(own_bed, origin="outside")
    roles = {"s": {**SERVER, "replicas": 3}, "t": {"command": harness.python(CLIENT)}}
    for interface, first in (
        (None, "10.77.0.2"),
        ("eth0", "10.77.0.2"),
        ("10.99.0.0/16", "10.99.0.1"),
    ):
        harness.run(roles, cluster={"interface": interface}).ends_with(0)
        reached = harness.await_mark("reached")
        assert (len(reached), reached[first]) == (3, "s.0")


def test_a_proxy_on_the_hosts_is_bypassed(on, testbed):
    harness = on(testbed, "node[1-3]", "--set", "ssh.setup=export http_proxy=http://127.0.0.1:9")
    with testbed.etcd(harness.folder) as etcd:
        roles = {"s": {**SERVER, "replicas": 2}, "t": {"command": harness.python(CLIENT)}}
        harness.run(roles, name_resolve=etcd.url).ends_with(0)
    assert sorted(harness.await_mark("reached").values()) == ["s.0", "s.1"]


def three_families(harness, node_timeout):
    role = {
        "size": 3,
        "grace": 0.5,
        "command": harness.python("start_family(); await_mark('done')"),
    }
    launch = harness.run({"w": role}, cluster={"node_timeout": node_timeout})
    eventually(lambda: len(harness.alive()) == 9)
    return launch


def test_a_short_silence_harms_nothing(on, own_bed):
    harness = on(own_bed)
    launch = three_families(harness, 30)
    own_bed.do("cut", "node2")
    time.sleep(3)  # The silence.
    own_bed.do("heal", "node2")
    harness.mark("done")
    launch.ends_with(0)


@pytest.mark.parametrize("fault", ["cut", "crash"])
def test_a_host_that_vanishes_is_named_and_ends_its_own_jobs(on, own_bed, fault):
    harness = on(own_bed)
    launch = three_families(harness, 5)
    own_bed.do(fault, "node2")
    assert "cause: node2 was lost" in launch.ends_with(1).stderr
    eventually(lambda: not harness.alive(), 30)


@pytest.mark.parametrize(
    "route", ["ProxyJump gateway", "ProxyCommand ssh -F CONFIG -W %h:%p gateway"]
)
@pytest.mark.slow
def test_fifty_hosts_behind_one_jump_host_all_print_at_once(on, route):
    with Testbed(50) as bed:
        config = bed.folder / "ssh_config"
        route = route.replace("CONFIG", str(config))
        config.write_text(
            f"KexAlgorithms curve25519-sha256\nHost node*\n{route}\n{config.read_text()}"
        )
        harness = on(bed, "node[1-50]", origin="outside")
        size = 2_000_000 if "Jump" in route else 1000  # Four times what may be under way.
        flood = f"yes {'x' * 200} | head -c {size}"
        launch = harness.launch(
            "--no-python", "sh", "-c", flood, stdout=subprocess.DEVNULL
        ).ends_with(0, 280)
    logs = list((launch.directory / "logs").iterdir())
    assert [log.stat().st_size for log in logs] == [size] * 50
    for log in logs:
        log.unlink()


def test_the_advice_on_choosing_devices_works(testbed, tmp_path):
    harness = Harness(testbed.ssh_site("--hosts", "node1"), tmp_path)
    words, env = ["--no-python", "printenv", "CUDA_VISIBLE_DEVICES"], {"CUDA_VISIBLE_DEVICES": "5"}
    advice = harness.launch(*words, env=env).ends_with(1).stderr.partition(", add ")[2].split()[:2]
    launch = harness.launch(*advice, *words, env=env).ends_with(0)
    assert launch.stdout == "[trainer/0] 5\n"
    assert "does not reach" not in launch.stderr
    by_pattern = harness.launch("--set", "ssh.forward=CUDA_*", *words, env=env).ends_with(0)
    assert "does not reach" not in by_pattern.stderr


def test_a_program_that_ends_without_a_stop_has_its_run_stopped_in_order(testbed, tmp_path):
    harness = Harness(testbed.site(), tmp_path)
    job = harness.python("on_sigterm(lambda: (print('saved'), quit())); be_alive(); forever()")
    ssh = {"hosts": "node1", "config": f"{testbed.folder}/ssh_config"}
    spec = {"backend": "ssh", "ssh": ssh, "run_dir": "run", "roles": {"t": {"command": job}}}
    program = (
        f"import gangrun, job_helpers; gangrun.launch({spec}); job_helpers.await_mark('t.0.up')"
    )
    said = python(tmp_path, "-c", program, prefix=testbed.prefix(), env=testbed.env)
    assert ("[t/0] saved" in said, "lost" in said) == (True, False)
    assert json.loads((tmp_path / "run/run.json").read_text())["state"] == "CANCELLED"


def test_with_no_reconnect_a_host_whose_connection_is_closed_stops_its_jobs_in_order(on, testbed):
    trainer = """
        on_sigterm(lambda: (time.sleep(4), mark("saved", fetch(address)), quit()))
        address = os.environ["GANGRUN_S_ADDRS"]
        with open(f"/proc/{agent_pid()}/stat") as stat:
            os.kill(int(stat.read().split()[3]), signal.SIGKILL)  # This connection's sshd.
        forever()
    """
    harness, roles = on(testbed, "node1"), {"s": SERVER, "t": {"command": Harness.python(trainer)}}
    launch = harness.run(roles, cluster={"reconnect": 0}).ends_with(1)
    assert harness.await_mark("saved") == "s.0"
    assert "ended what was left" not in launch.stderr


def test_a_frozen_agent_leaves_nothing(on, testbed):
    harness = on(testbed, "node1")
    script = "start_family(); mark('agent', agent_pid()); forever()"
    role = {"grace": 0.1, "command": harness.python(script)}
    launch = harness.run({"t": role}, cluster={"node_timeout": 5})
    testbed.kill("node1", harness.await_mark("agent"), signal.SIGSTOP)
    assert "node1 was lost: it was unreachable" in launch.ends_with(1).stderr
    eventually(lambda: not (harness.alive() or harness.survivors()))


def own_disk(bed, node, folder, files):
    """Give a host another folder at the same path."""
    (disk := folder.with_name(f"disk-{node}")).mkdir()
    for name, text in files.items():
        (disk / name).parent.mkdir(parents=True, exist_ok=True)
        (disk / name).write_text(text)
    bed.sh(node, f"mount --bind {disk} {folder}")
    return disk


def test_hosts_must_have_the_launched_script_and_its_modules(on, own_bed):
    harness = on(own_bed, "node[1-2]")
    script = "import time\nfrom lib import (\n  model,  # ours\n)\nprint(1); time.sleep(600)"
    files = {
        "t.py": script,
        "lib/model.py": "from .deep import x",
        "lib/deep.py": "x = 1",
        "u.py": "",
    }
    (code := harness.folder / "code").mkdir()
    for name, text in files.items():
        (code / name).parent.mkdir(exist_ok=True)
        (code / name).write_text(text)
    disk = own_disk(own_bed, "node2", code, files | {"lib/deep.py": "x = 0", "u.py": "unused"})
    (code / "run.sh").write_text("python3 t.py")
    (disk / "run.sh").write_text("python3 t.py")
    later = ["--set=roles.init.command=true", "--set=roles.trainer.after=init", "t.py"]
    in_shells = [
        ["--no-python", "sh", *words] for words in (["-c", "python t.py && :"], ["run.sh"])
    ]
    for words in (["t.py"], ["-m", "cProfile", "-m", "t"], later, *in_shells):
        said = harness.launch(*words, cwd=code).ends_with(2).stderr
        assert "on node2, lib/deep.py differs from the one that you launched" in said
        assert "ssh.sync" in said
    (disk / "lib/deep.py").write_text("x = 1")
    launch = harness.launch("t.py", cwd=code)
    eventually(lambda: launch.stdout.count("1\n") == 2)
    (code / "t.py").write_text("")
    assert "on node2, t.py differs" in harness.command("restart", launch.directory, code=2)
    (harness.folder / "t.py").write_text("neither's")
    said = harness.launch("--set", f"ssh.workdir={code}", "t.py").ends_with(2).stderr
    assert "on node2, t.py differs from node1's" in said


def test_a_namesake_in_the_home_folder_is_not_run(on, own_bed):
    harness = on(own_bed, "node1")
    (code := harness.folder / "hidden/code").mkdir(parents=True)
    for folder in (code, Path(own_bed.env["HOME"])):
        (folder / "t.py").write_text("")
    own_bed.sh("node1", f"mount -t tmpfs none {code.parent}")
    for words in (["t.py"], ["-m", "t"]):
        assert "ssh.sync" in harness.launch(*words, cwd=code).ends_with(2).stderr
    harness.launch("--set", "ssh.workdir=~/", "t.py", cwd=code).ends_with(0)


MOVER = """
import os, pathlib, sys
file = pathlib.Path("checkpoint")
print(step := int(file.read_text()) if file.exists() else 0)
file.write_text(str(step + 1))
sys.exit(int(os.environ["GANGRUN_ATTEMPT"]) < 3)
"""


@pytest.mark.parametrize("case", ["one home", "two homes", "no copy"])
def test_a_gang_that_moves_takes_its_checkpoint_along_or_says_that_it_cannot(on, own_bed, case):
    harness = on(own_bed, "node[1-2]", "--set", f"ssh.sync={case != 'no copy'}")
    (code := harness.folder / "code").mkdir()
    (code / "t.py").write_text(MOVER)
    (cache := Path(own_bed.env["HOME"], ".cache")).mkdir(exist_ok=True)
    if case != "one home":
        own_disk(own_bed, "node2", code if case == "no copy" else cache, {"t.py": MOVER})
    words = ["--max-restarts", "3", "--set", "cluster.spare_nodes=1", "t.py"]
    launch = harness.launch(*words, cwd=code).ends_with(0)
    last, said = (b"0", "starts without the") if case == "no copy" else (b"3", "has the")
    assert launch.log("trainer/0").split() == [b"0", b"1", b"2", last]
    assert f"node2 {said} files that jobs wrote on node1" in launch.stderr
    if case != "no copy":
        assert "[trainer/0] 4\n" in harness.command(
            "rerun", launch.directory, "restart.max=0", code=1
        )
