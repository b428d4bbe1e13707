"""Runs that do not get their pods at once, or at all."""

import json
import signal

import pytest

from gangrun.testing.harness import eventually

pytestmark = pytest.mark.kubernetes

MARK = {"t": {"command": "touch started.mark"}}
NOWHERE = {"nodeSelector": {"no-such": "label"}}


def refusal(harness, *options, roles=MARK, **keys):
    said = harness.run(roles, "--cpu", *options, **keys).ends_with(2).stderr
    assert not harness.marked("started")
    return said


def test_an_image_that_cannot_be_pulled(harness, namespace):
    harness.site = namespace.site(image="127.0.0.1:9/missing:1")
    said = refusal(harness, cluster={"start_timeout": 10})
    assert "check kubernetes.image" in said
    assert "127.0.0.1:9/missing:1" in said


def test_a_quota(harness, namespace):
    namespace.kubectl("create", "quota", "small", "--hard=pods=1")
    said = refusal(harness, "--nnodes", "2")
    assert "ask for less" in said
    assert "exceeded quota: small" in said


def test_a_missing_right(harness, namespace):
    patch = [{"op": "remove", "path": "/rules/2"}, {"op": "remove", "path": "/rules/0/verbs/4"}]
    namespace.kubectl("patch", "role", "user", "--type=json", f"--patch={json.dumps(patch)}")
    assert "you may not delete jobs, create pods/exec" in refusal(harness)
    assert namespace.get("events") == []


def test_mistakes_that_only_the_cluster_sees(harness, namespace):
    harness.site = namespace.site({"nodeSelecter": {"a": "b"}})
    assert 'unknown field "spec.template.spec.nodeSelecter"' in refusal(harness)
    harness.site = namespace.site(python="python0")
    assert "no Python at python0" in refusal(harness)
    harness.site = namespace.site(context="typo")
    assert "typo" in refusal(harness)


def test_a_run_that_gets_only_some_pods_gives_them_up(harness, namespace):
    machine = namespace.get("nodes")[0]["metadata"]["name"]
    harness.site = namespace.site(
        {"nodeSelector": {"kubernetes.io/hostname": machine}}, pod_timeout=15
    )
    role = {"size": 2, "gpus": 8, "command": "true"}
    said = harness.run({"t": role}).ends_with(2).stderr
    assert "only 1 of 2 pods ran after 15 s" in said
    assert "waiting for a machine with 10m cpu, 10Mi memory, 8 nvidia.com/gpu" in said
    assert "Insufficient nvidia.com/gpu" in said


@pytest.mark.parametrize(("signum", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_queued_pods_are_released(harness, namespace, signum, code):
    harness.site = namespace.site(NOWHERE)
    launch = harness.run(MARK, "--cpu", cluster={"node_timeout": 1})
    eventually(lambda: "didn't match Pod's node affinity/selector" in launch.stderr)
    assert len(namespace.left()) == 2
    launch.send(signum)
    launch.ends_with(code)
    eventually(lambda: not namespace.left())


def test_stop_takes_a_killed_run_out_of_a_queue_that_says_nothing(harness, namespace):
    harness.site = namespace.site({"schedulerName": "absent"})
    launch = harness.run(MARK, "--cpu", cluster={"node_timeout": "1h"})
    eventually(lambda: "no scheduler has answered" in launch.stderr)
    launch.send(signal.SIGKILL)
    launch.ends_with(-signal.SIGKILL)
    harness.command("stop", launch.directory)
    assert namespace.get("jobs") == []


def test_an_eviction_during_the_setup_is_named(harness, namespace):
    harness.site = namespace.site(setup="touch setup.mark; sleep 600")
    launch = harness.run(MARK, "--cpu")
    eventually(lambda: harness.marked("setup"))
    namespace.evict(namespace.get("pods")[0]["metadata"]["name"])
    assert "was lost before the run began: it was" in launch.ends_with(2).stderr


def test_a_queue_admits_the_run_and_preempts_it(harness, namespace):
    def suspend(value):
        [job] = (name for name in namespace.left() if name.startswith("job"))
        namespace.kubectl("patch", job, f"--patch={json.dumps({'spec': {'suspend': value}})}")

    gated = namespace.site({"schedulingGates": [{"name": "example.com/test"}]})
    harness.site = gated
    script = 'on_sigterm(lambda: (print("saved"), quit(1))); be_alive(); forever()'
    launch = harness.run({"t": {"command": harness.python(script)}}, "--cpu", "--detach")
    eventually(lambda: len(namespace.left()) == 2)
    suspend(True)
    launch.ends_with(0)
    eventually(lambda: "to be admitted" in harness.command("status", launch.directory))
    eventually(lambda: len(namespace.left()) == 1)
    suspend(False)
    [pod] = eventually(lambda: namespace.get("pods"))
    ungate = '--patch=[{"op": "remove", "path": "/spec/schedulingGates"}]'
    namespace.kubectl("patch", "pod", pod["metadata"]["name"], "--type=json", ungate)
    harness.await_mark("t.0.up")
    suspend(True)
    assert "was suspended" in launch.await_end()["report"]
    assert (launch.record["exit_code"], launch.log("t/0")) == (1, b"saved\n")
