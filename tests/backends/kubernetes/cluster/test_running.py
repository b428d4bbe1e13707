"""Runs on real pods, through the faults of a cluster and the commands of a user."""

import json

import psutil
import pytest

from gangrun.testing.harness import eventually
from support.example import EXAMPLE, assert_it_learnt, events_of, latest_start, paced, take_steps
from support.outages import assert_whole_log, await_events, counter, kill_supervisor, status

pytestmark = pytest.mark.kubernetes

SAVER = """
    attempt = os.environ["GANGRUN_ATTEMPT"]
    on_sigterm(lambda: (time.sleep(1), print("saved", attempt), mark("saved"), quit(1)))
    mark(f"attempt{attempt}")
    await_mark("finish")
"""


def start_saver(harness, **keys):
    launch = harness.run({"t": {"grace": "1h", "command": harness.python(SAVER)}}, "--cpu", **keys)
    harness.await_mark("attempt0")
    return launch, await_events(launch, "started")[0]["node"]


def test_the_example_learns_through_an_eviction_and_a_restart_of_the_api_server(harness, namespace):
    settings = ["cpu=false", paced(harness.folder)]
    launch = harness.launch("--gpus-per-node", "2", "run.yaml", *settings, cwd=EXAMPLE)
    take_steps(launch, 5)
    trainer, first = latest_start(launch, "trainer/0"), latest_start(launch, "rollout/0")["node"]
    assert trainer["node"] != first
    namespace.evict(first)
    await_events(launch, "recovered")
    take_steps(launch, 10)
    assert latest_start(launch, "rollout/1")["node"] not in (first, trainer["node"])
    with namespace.cluster.without_api_server():
        await_events(launch, "node_unreachable", 2)
        take_steps(launch, 5)
    await_events(launch, "node_reconnected", 2)
    (harness.folder / "allowed").write_text("1000")
    assert_it_learnt(launch.ends_with(0))
    [lost] = events_of(launch, "node_lost")
    assert (lost["node"], lost["reason"][:19]) == (first, "it was evicted from")
    assert latest_start(launch, "trainer/0") == trainer


def test_a_deleted_pods_job_has_its_grace_and_goes_on_in_the_replacement(harness, namespace):
    launch, pod = start_saver(harness, cluster={"reconnect": 0})
    namespace.kubectl("delete", "pod", pod)  # This returns long before the hour is over.
    assert "to take its place" in status(harness, launch)["report"] or events_of(launch, "moved")
    harness.await_mark("attempt1")
    harness.mark("finish")
    assert f"{pod} was lost: it was deleted from" in launch.ends_with(0).stderr
    assert launch.log("t/0") == b"saved 0\n"
    assert latest_start(launch, "t/0")["node"] == events_of(launch, "node_joined")[0]["node"]


def test_a_pod_that_is_evicted_with_no_supervisor_gives_its_grace_too(harness, namespace):
    launch, pod = start_saver(harness)
    kill_supervisor(launch)
    (harness.folder / "pod.json").unlink()  # Adopting needs no template.
    namespace.evict(pod)
    harness.await_mark("saved")
    resumed = harness.resume(launch)
    harness.await_mark("attempt1")
    harness.mark("finish")
    resumed.ends_with(0)


def test_a_run_outlasts_its_login_and_its_job_still_goes(harness, namespace):
    launch, _ = start_saver(harness, cluster={"reconnect": 0, "node_timeout": 12})
    assert "activeDeadlineSeconds" not in namespace.get("jobs")[0]["spec"]
    namespace.kubectl("delete", "serviceaccount", "user")
    eventually(lambda: "still trying to reach the cluster" in launch.stderr)
    harness.mark("finish")
    assert "the Job will end by itself" in launch.ends_with(0).stderr
    eventually(lambda: not namespace.get("jobs"))


def test_a_deleted_job_ends_the_run_in_order(harness, namespace):
    launch, _ = start_saver(harness)
    namespace.kubectl("delete", "jobs", "--all")
    assert "was deleted" in launch.ends_with(1).record["report"]
    assert launch.log("t/0") == b"saved 0\n"


def test_pods_that_keep_failing_end_the_run(harness, namespace):
    [container] = namespace.cluster.template["spec"]["containers"]
    probe = {"exec": {"command": ["test", "!", "-e", f"{harness.folder}/sick.mark"]}}
    probe["timeoutSeconds"] = 60  # By default, one that takes a second has failed.
    probe |= {"periodSeconds": 1, "failureThreshold": 1, "terminationGracePeriodSeconds": 6}
    harness.site = namespace.site({"containers": [container | {"livenessProbe": probe}]})
    launch, pod = start_saver(harness)
    harness.mark("sick")
    assert "3 pods have failed" in launch.ends_with(1).record["report"]
    assert f"{pod} was lost: its kubelet is stopping it" in launch.stderr


def test_a_pod_that_is_killed_ends_the_run_with_its_reason(harness, namespace):
    if not namespace.cluster.folder:
        pytest.skip("only the test cluster's processes can be reached")
    launch, pod = start_saver(harness)
    hostname = pod.rpartition("-")[0]
    everything = psutil.process_iter(["cmdline", "environ", "create_time"])
    shells = (p for p in everything if "USR1" in str(p.info["cmdline"]))
    own = (p for p in shells if (p.info["environ"] or {}).get("HOSTNAME") == hostname)
    first = min(own, key=lambda p: p.info["create_time"])  # Its forks look the same at first.
    first.kill()  # As the kernel does to a container beyond its memory limit.
    report = launch.ends_with(1).record["report"]
    assert f"{pod} was lost: it ended on node" in report
    assert "code 137" in report


def test_later_commands_keep_to_the_runs_own_namespace(harness, namespace):
    launch = harness.run({"t": counter(), "s": {"command": "sleep 600"}}, "--cpu", "--detach")
    launch.ends_with(0)
    config = json.loads(namespace.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "elsewhere"
    namespace.kubeconfig.write_text(json.dumps(config | {"current-context": ""}))
    harness.await_mark("t.0.up")
    harness.command("restart", launch.directory, "s")
    await_events(launch, "started", 3)
    harness.resume(launch, "--detach").ends_with(0)
    await_events(launch, "node_reconnected")
    harness.mark("finish")
    eventually(lambda: status(harness, launch)["jobs"][0]["state"] == "COMPLETED")
    assert harness.command("logs", launch.directory, "t/0").startswith("1 x\n")
    harness.command("stop", launch.directory)
    assert_whole_log(harness, launch, "t/0")
    eventually(lambda: not namespace.left())

    harness.resume(launch, "--detach").ends_with(0)
    await_events(launch, "started", 4)
    assert len(namespace.left()) == 2
    harness.command("stop", launch.directory)


def test_stop_releases_the_pods_of_a_killed_launcher(harness, namespace):
    script = 'on_sigterm(lambda: mark("told")); be_alive(); forever()'
    role = {"grace": 3, "command": harness.python(script)}
    launch = harness.run({"t": role}, "--cpu", cluster={"reconnect": 0})
    harness.await_mark("t.0.up")
    eventually(lambda: launch.record.get("leftovers"))
    kill_supervisor(launch)
    harness.await_mark("told")
    assert "may be left" not in harness.command("stop", launch.directory)
    assert (harness.alive(), namespace.get("jobs")) == ([], [])


def test_a_bare_image_gets_the_code_and_the_secrets_which_show_nowhere(harness, namespace):
    secret, code = "hf_0123456789abcdef", harness.folder / "code"
    code.mkdir()
    (code / "train.py").write_text(
        "import os, subprocess, time\n"
        "lines = subprocess.getoutput('cat /proc/*/cmdline')\n"
        "assert 'train.py' in lines\n"
        "token, size = os.environ['HF_TOKEN'], os.statvfs('/dev/shm')\n"
        "print(token[::-1], token in lines, size.f_blocks * size.f_frsize > 1 << 28, end=' ')\n"
        "print(os.environ['HF_HOME'])\n"
        "time.sleep(600)\n"
    )
    container = {"resources": {"requests": {"cpu": "10m"}}}
    container["securityContext"] = {"runAsUser": 1000, "readOnlyRootFilesystem": True}
    container["env"] = [{"name": "HF_HOME", "value": "/its/own"}]
    harness.site = namespace.site({"containers": [container], "volumes": []}, sync="null")
    env = {"HF_TOKEN": secret, "HF_HOME": "/ours"}
    launch = harness.launch("--cpu", "--debug", "train.py", cwd=code, env=env)
    pod = await_events(launch, "started")[0]["node"]
    eventually(lambda: launch.log("trainer/0").endswith(b"\n"))
    assert launch.log("trainer/0").decode() == f"{secret[::-1]} False True /its/own\n"
    seen = [namespace.kubectl("get", "jobs,pods,events", "-oyaml"), namespace.kubectl("logs", pod)]
    assert secret not in "".join([*seen, (launch.directory / "debug.log").read_text()])
    (code / "train.py").write_text("print('mended')")
    harness.command("restart", launch.directory)
    assert launch.ends_with(0).log("trainer/0").endswith(b"mended\n")


CHECKPOINTER = """
import pathlib, signal, sys, time
file = pathlib.Path("checkpoint.pt")
step = int(file.read_text()) if file.exists() else 0
signal.signal(signal.SIGTERM, lambda *_: (file.write_text(str(step + 10)), sys.exit(1)))
file.write_text(str(step + 1))
print("from", step)
sys.exit(int(sys.argv[1])) if sys.argv[1:] else time.sleep(600)
"""


@pytest.fixture
def checkpointer(harness, namespace):
    harness.site = namespace.site(sync="null")
    (code := harness.folder / "code").mkdir()
    (code / "train.py").write_text(CHECKPOINTER)
    return lambda *args: harness.launch("--cpu", "train.py", *args, cwd=code)


def await_step(launch, step):
    await_events(launch, "started")
    eventually(lambda: f"from {step}\n".encode() in launch.log("trainer/0"))
    return latest_start(launch, "trainer/0")["node"]


def fetched(launch):
    assert f"fetched from nodes: {launch.directory}/outputs" in launch.record["report"]
    pod = latest_start(launch, "trainer/0")["node"]
    return {file.name: file.read_text() for file in (launch.directory / "outputs" / pod).iterdir()}


@pytest.mark.parametrize("code", [0, 3])
def test_a_checkpoint_outlives_its_pod(checkpointer, code):
    assert fetched(checkpointer(str(code)).ends_with(code)) == {"checkpoint.pt": "1"}


def test_a_checkpoint_follows_an_eviction_a_stop_and_a_resume(harness, namespace, checkpointer):
    launch = checkpointer()
    namespace.evict(await_step(launch, 0))
    await_step(launch, 10)
    harness.command("stop", launch.directory)
    assert fetched(launch.ends_with(143)) == {"checkpoint.pt": "20"}
    resumed = harness.resume(launch)
    await_step(resumed, 20)
    harness.command("stop", launch.directory)
    assert fetched(resumed.ends_with(143)) == {"checkpoint.pt": "30"}
