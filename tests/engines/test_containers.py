"""Real Docker and Podman. After each test, no container may be left."""

import contextlib
import re
import signal
import sys
import time

import pytest

from gangrun.testing import BackendConformance
from gangrun.testing.harness import Harness, eventually
from support import ROOT
from support.containers import IMAGE, host_with, inside

pytestmark = pytest.mark.engines


@pytest.fixture(scope="module", params=["docker", "podman"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def bed(runtime):
    with host_with(runtime) as bed:
        yield bed


@pytest.fixture
def harness(bed, runtime, tmp_path):
    class InImage(Harness):
        def run(self, roles, *options, **keys):
            own = {"image": IMAGE, "container": runtime}
            if "gangrun" in str(roles):  # The image lacks it.
                own |= {"python": sys.executable, "mounts": [f"{ROOT}:{ROOT}:ro"]}
            return super().run({n: own | role for n, role in roles.items()}, *options, **keys)

    with contextlib.closing(InImage(bed.ssh_site("--hosts", "node1"), tmp_path)) as harness:
        yield harness
    eventually(lambda: not inside(bed, f"{runtime} ps --all --quiet"), 30)


class TestConformance:
    """The suite's tests of teardown, and of `launch why`."""

    suite = BackendConformance
    test_no_descendant_survives = suite.test_no_descendant_survives
    test_trainers_stop_first = suite.test_servers_outlast_a_trainer_that_saves_its_checkpoint
    test_grace = suite.test_a_job_has_its_grace_even_when_the_launcher_is_killed
    test_frozen_keeper = suite.test_a_job_whose_keeper_was_frozen_is_stopped_in_order
    test_second_ctrl_c = suite.test_a_second_ctrl_c_skips_the_grace
    test_why = suite.test_why_shows_a_jobs_stack_and_leaves_it_running


def test_a_job_gets_its_words_variables_mounts_and_limits(harness, bed, runtime):
    script = """
        import resource
        names = "HF_TOKEN", "OF_IMAGE", "CUDA_VISIBLE_DEVICES", "PYTHONPATH"
        mark("seen", [sys.argv[1], *map(os.getenv, names), open("/data,1/x").read()])
        host = os.uname().nodename, os.stat("/dev/shm").st_dev, os.access("/data,1", os.W_OK)
        mark("host", host)
        mark("lockable", resource.getrlimit(resource.RLIMIT_MEMLOCK)[0])
        await_mark("go")
        os.kill(os.getpid(), signal.SIGSEGV)
    """
    (data := harness.folder / "data").mkdir()
    (data / "x").write_text("mounted")
    awkward = "a 'b' \"$(id)\"\n$y é"
    role = {"command": [*harness.python(script), {"text": awkward}], "gpus": 2}
    role |= {"env": {"HF_TOKEN": "hf_se'cret\nof two lines"}, "mounts": ["data:/data,1:ro"]}
    launch = harness.run({"w": role}, "--gpus-per-node=2")
    seen = [awkward, role["env"]["HF_TOKEN"], "its own", "0,1", "/of/image", "mounted"]
    assert harness.await_mark("seen") == seen
    assert harness.await_mark("host") == ["node1", int(inside(bed, "stat -c %d /dev/shm")), False]
    most = inside(bed, "ulimit -l unlimited 2>/dev/null; ulimit -Hl").strip()
    assert harness.await_mark("lockable") == (-1 if most == "unlimited" else int(most) << 10)
    shown = inside(bed, f"{runtime} inspect $({runtime} ps -q); cat /proc/[0-9]*/cmdline || :")
    assert "of two lines" not in shown
    eventually(lambda: launch.record.get("roles"))  # Another container reads the versions.
    harness.mark("go")
    assert "was killed by SIGSEGV" in launch.ends_with(139).stderr
    assert inside(bed, f"{runtime} ps --all --quiet") == ""
    assert launch.record["roles"]["w"]["python_version"]


def test_a_slow_pull_shows_and_does_not_count_against_readiness(harness, bed, runtime):
    inside(bed, f"{runtime} rmi {IMAGE}", check=False)
    (slow := bed.folder / "registry/slow").touch()
    ready = {"tcp": True, "timeout": 12}
    server = {
        "service": True,
        "replicas": 2,
        "ready": ready,
        "command": harness.python("serve(); forever()"),
    }
    script = "from gangrun import discovery; print(fetch(discovery.servers('s')[0].address))"
    launch = harness.run({"s": server, "w": {"command": harness.python(script)}})
    eventually(lambda: "pull" in launch.stdout.lower())
    time.sleep(ready["timeout"] + 1)  # As long as a large image takes.
    slow.unlink()
    assert launch.ends_with(0).log("w/0").endswith(b"s.0\n")
    assert len(re.findall("Trying to pull|Unable to find", launch.stdout)) <= 1


def test_what_a_job_writes_is_kept_or_fails_at_once(harness):
    script = "touch $GANGRUN_RUN_DIR/kept && ! touch /lost"
    assert (
        harness.run({"w": {"command": ["sh", "-c", script]}}).ends_with(0).directory / "kept"
    ).exists()


def test_a_missing_image_or_program_is_named(harness):
    absent = harness.run({"w": {"image": "127.0.0.1:5000/none:1", "command": "true"}})
    assert "its container could not be started" in absent.ends_with(125).stderr
    assert "none" in absent.stdout
    assert "nothing: not found" in harness.run({"w": {"command": "nothing"}}).ends_with(127).stderr


def test_a_container_that_someone_removes_is_a_failure_and_restarts(harness, bed, runtime):
    script = "mark(os.environ['GANGRUN_ATTEMPT']); marked('1') or forever()"
    launch = harness.run({"w": {"command": harness.python(script), "restart": {"max": 1}}})
    harness.await_mark("0")
    eventually(lambda: launch.record.get("roles"))
    inside(bed, f"{runtime} kill $({runtime} ps -q)")
    assert "its container has ended" in launch.ends_with(0).stderr


def test_a_run_that_is_stopped_while_its_containers_start_leaves_none(harness, bed, runtime):
    launch = harness.run({"w": {"size": 4, "command": "sleep 600"}})
    eventually(lambda: inside(bed, f"{runtime} ps --all --quiet"))
    launch.send(signal.SIGTERM)
    launch.ends_with(143)
    assert inside(bed, f"{runtime} ps --all --quiet") == ""


def test_an_attached_job_has_a_terminal(harness):
    launch = harness.run({"w": {"command": harness.python("print(os.isatty(0))")}}, "--attach=w/0")
    assert launch.ends_with(0).log("w/0").endswith(b"True\n")


@pytest.mark.parametrize("runtime", ["docker"], indirect=True)
def test_files_belong_to_the_user(bed, runtime, tmp_path):
    role = {"image": IMAGE, "command": "touch made"}
    site = bed.ssh_site("--hosts", "guest@node1", "--set", "ssh.workdir=~/")
    with contextlib.closing(Harness(site, tmp_path)) as harness:
        harness.run({"w": role}).ends_with(0)
    assert (bed.folder / "home/guest/made").stat().st_uid == 4242


def test_the_agent_may_have_condas_python(harness, python_with):
    """That is built for an old glibc, and so lacks some calls."""
    python = f"--set=ssh.python={python_with('python3.10')}"
    assert harness.run({"w": {"command": "id"}}, python).ends_with(0).log("w/0").startswith(b"uid=")
