"""The command lines of container runtimes."""

import pytest

from gangrun import Refusal
from support import nodes, rendered

NODE = {"env": {"HOME": "/home/u"}, "user": (7, 8, 9), "present": ("0",), "limits": {"memlock": -1}}
AMD = {"visibility": ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")}


def job(role=(), lacks=(), **facts):
    keys = {"roles": {"t": {"image": "rl:1", "gpus": 1, "command": "x", **dict(role)}}}
    return rendered(keys, nodes(1, **NODE | facts, missing=frozenset(lacks)))["t/0"]


@pytest.mark.parametrize(
    ("role", "lacks", "program"),
    [
        ({}, [], "docker"),
        ({}, ["docker"], "podman"),
        ({}, ["/var/run/docker.sock"], "podman"),
        ({"container": "podman"}, [], "podman"),
        ({"image": "rl.sif"}, [], "apptainer"),
        ({"image": "docker://rl:1"}, ["apptainer"], "singularity"),
        ({"image": "docker://rl:1", "container": "docker"}, [], "docker"),
    ],
)
def test_the_image_and_the_node_choose_the_runtime(role, lacks, program):
    own = job(role, lacks)
    assert (own.container.start if own.container else own.argv)[0] == program


@pytest.mark.parametrize(
    ("lacks", "facts", "words"),
    [
        ([], {}, "--gpus=all --user=7:8 --group-add=9 --ulimit=memlock=-1:-1"),
        ([], AMD, "--device=/dev/kfd --device=/dev/dri --device=/dev/infiniband"),
        (["docker"], {}, "--device=nvidia.com/gpu=all --user=0:0 --group-add=keep-groups"),
    ],
)
def test_a_container_gets_its_devices_and_its_user(lacks, facts, words):
    assert set(words.split()) <= set(job(lacks=lacks, **facts).container.start)


@pytest.mark.parametrize(
    ("role", "lacks", "facts", "said"),
    [
        ({}, ["docker", "podman"], {}, "there is no docker or podman on n0"),
        ({}, [], {"env": {"SLURM_JOB_ID": "1"}}, "would escape this Slurm job"),
        ({}, ["/var/run/docker.sock", "podman"], {}, "rootless Docker lacks the node's network"),
        ({}, [], {"visibility": ("XPU_VISIBLE_DEVICES",)}, "only NVIDIA's and AMD's devices"),
        ({"container": "dokcer"}, [], {}, "did you mean 'docker'"),
        ({"container": "docker", "image": None}, [], {}, "add an `image`"),
        ({"env": {"a.b": "1"}}, [], {}, "the variable a.b cannot be passed"),
        ({"mounts": ["/a:/b:z"]}, [], {}, "write the mount /a:/b:z as"),
    ],
)
def test_what_cannot_run_is_refused(role, lacks, facts, said):
    with pytest.raises(Refusal, match=said):
        job(role, lacks, **facts)
