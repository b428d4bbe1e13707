"""What the backend `kubernetes` does without a cluster."""

import json
import re

import pytest
import yaml

from gangrun import Refusal
from gangrun_kubernetes.manifest import CONTAINER
from gangrun_kubernetes.status import Pod, Status
from support.kubebed import MANUAL

SERVERS_AND_TRAINER = {
    "s": {"service": True, "replicas": 2, "gpus": 4, "command": "serve", "grace": 20},
    "t": {"size": 8, "gpus": 1, "command": "train --token SECRET", "mem": "10G", "grace": 100},
}


def dry_run(harness, template=None, roles=SERVERS_AND_TRAINER, name="run", **section):
    if template is not None:
        (harness.folder / "pod.yaml").write_bytes(template.encode())
        section["pod_template"] = "pod.yaml"
    keys = {"backend": "kubernetes", "kubernetes": {"image": "rl:1", **section}, "name": name}
    return harness.run(roles, "--dry-run", "--json", **keys)


def job_of(launch):
    return yaml.safe_load(json.loads(launch.ends_with(0).stdout)["request"])


def test_the_job_has_what_the_plan_needs_and_no_command_of_the_run(harness):
    job = job_of(dry_run(harness, name="My_Run." + "x" * 50, labels={"queue": "a"}))
    pod = job["spec"]["template"]["spec"]
    assert re.fullmatch(r"my-run-x{23}-[0-9a-f]{8}", job["metadata"]["name"])
    assert (job["spec"]["parallelism"], job["metadata"]["labels"]["queue"]) == (2, "a")
    assert pod["containers"][0]["resources"] == {
        "requests": {"cpu": 32, "memory": f"{8 * 32 << 10}Mi"},
        "limits": {"nvidia.com/gpu": 8},
    }
    assert pod["terminationGracePeriodSeconds"] > 100 + 20
    assert "SECRET" not in json.dumps(job)


@pytest.mark.parametrize("saved", ["{}", "\ufeff---\r\nkind: Pod\r\nmetadata:\r\n{}"])
def test_the_manuals_template_is_kept(harness, saved):
    template = re.search(r"```yaml\n(spec:.*?)```", MANUAL, re.DOTALL)[1]
    pod = job_of(dry_run(harness, saved.format(template)))["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert [mount["mountPath"] for mount in container["volumeMounts"]][:2] == ["/data", "/dev/shm"]
    assert container["resources"] == {
        "requests": {"cpu": 32},
        "limits": {"memory": "400Gi", "rdma/ib": 1, "nvidia.com/gpu": 8},
    }
    assert pod["imagePullSecrets"] == [{"name": "registry"}]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"image": None}, "kubernetes.image: name one"),
        ({"sync": True, "workdir": "/w"}, "remove one of them"),
        ({"pod_template": "missing.yaml"}, "cannot read"),
        ({"template": "spec: ["}, "pod.yaml: line 2"),
        ({"template": "volumes: []"}, "with `spec:`"),
        ({"template": "metadata: {namespace: a}"}, "set kubernetes.namespace"),
        ({"template": "kind: Job"}, "must describe a pod"),
        ({"template": "spec: {containers: {name: a}}"}, "`containers` must be a list"),
        ({"template": "spec: {containers: [{command: [a]}]}"}, "remove `command`"),
        ({"template": "spec: {hostPID: true}"}, "remove `hostPID`"),
        (
            {"template": "spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}"},
            "--gpus-per-node",
        ),
        ({"roles": {"t": {"command": "x", "nodes": ["a"]}}}, "pods get new names"),
    ],
)
def test_refusals(harness, keys, said):
    assert said in dry_run(harness, **keys).ends_with(2).stderr


def test_the_jobs_labels_win_over_the_templates(harness):
    job = job_of(dry_run(harness, "metadata: {labels: {queue: a, team: b}}", labels={"queue": "c"}))
    assert job["metadata"]["labels"].items() >= {"queue": "c", "team": "b"}.items()


@pytest.mark.parametrize(
    ("about", "is_stopped"),
    [
        ({}, True),
        ({"fieldPath": "spec.containers{a}"}, True),
        ({"fieldPath": "spec.containers{b}"}, False),
    ],
)
def test_a_sidecars_end_is_not_the_pods(about, is_stopped):
    metadata = {"name": "p", "annotations": {CONTAINER: "a"}}
    pod = Pod(
        {"metadata": metadata, "spec": {"containers": [{"name": "a"}, {"name": "b"}]}, "status": {}}
    )
    assert pod.is_stopped_by({"reason": "Killing", "involvedObject": about}) == is_stopped


def status_of(*statuses):
    def pod(number, status):
        metadata = {"name": f"p{number}", "annotations": {CONTAINER: "a"}}
        spec = {"containers": [{"name": "a"}], "nodeName": "m"}
        return Pod({"metadata": metadata, "spec": spec, "status": status})

    job = {"metadata": {}, "spec": {}, "status": {}}
    return Status("j", job, [pod(*entry) for entry in enumerate(statuses)])


def container(phase, **state):
    return {"phase": phase, "containerStatuses": [{"name": "a", "state": state}]}


def test_only_an_image_that_is_missing_or_denied_is_given_up_at_once():
    def pulling(message):
        waiting = {"reason": "ImagePullBackOff", "message": message}
        return status_of(container("Pending", waiting=waiting)).why_waiting([], ())

    assert pulling("503 Service Unavailable").startswith("waiting for p0")
    with pytest.raises(Refusal, match=r"check kubernetes\.image"):
        pulling("pull access denied")


def test_pods_that_their_machine_rejects_are_waited_out():
    rejected = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no device"}
    status = status_of(*[rejected] * 5)
    assert (status.ending(), "no device" in status.why_waiting([], ())) == (None, True)


def test_a_pod_beyond_its_memory_is_left_to_the_restart_budget():
    status = status_of(
        *[container("Failed", terminated={"reason": "OOMKilled", "exitCode": 137})] * 5
    )
    loss = status.loss("p0", 900)
    assert (status.ending(), loss.replaced_within, loss.spends_budget) == (None, 900, True)


def test_memory_is_requested_even_if_nothing_states_any(harness):
    pod = job_of(dry_run(harness, roles={"t": {"gpus": 2, "command": "x"}}))["spec"]["template"]
    assert pod["spec"]["containers"][0]["resources"]["requests"]["memory"] == f"{16 << 10}Mi"
