import json

import pytest

from gangrun import Node, Refusal, SpecError
from gangrun.plan.validation import validate
from gangrun.registry import installed
from support import nodes, rendered

SITE = {"cluster_name": "c", "fileroot": "/files"}


@pytest.fixture
def cluster(tmp_path):
    def cluster(content):
        path = tmp_path / "cluster.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return {"cluster": {"config_path": str(path)}, "roles": {"t": {"command": "x"}}}

    return cluster


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_and_shape_of_an_ssh_cluster(cluster, encoding):
    site = json.dumps(SITE | {"cluster_type": "ssh", "n_nodes": 12}).encode(encoding)
    blueprint = validate(cluster(site), installed())
    assert blueprint.backend.hosts == ("slurmd-[01-12]",)
    assert (blueprint.spec.cluster.max_gpus_per_node, blueprint.spec.cluster.n_nodes) == (8, None)


def test_a_runs_own_keys_are_merged_into_the_sites(cluster):
    sections = {"slurm": {"args": {"gres": False}}, "ssh": {"hostfile": "theirs", "sync": True}}
    mine = {"slurm": {"args": {"exclusive": True}}, "ssh": {"hosts": "mine"}}
    keys = cluster(SITE | sections) | mine
    assert validate(keys | {"backend": "slurm"}, installed()).backend.args.keys() == {
        "gres",
        "exclusive",
    }
    ssh = validate(keys | {"backend": "ssh"}, installed()).backend
    assert (ssh.hosts, ssh.hostfile, ssh.sync) == (("mine",), None, True)


def test_a_run_may_choose_otherwise(cluster):
    spec = validate(
        cluster(SITE | {"cluster_type": "slurm"}) | {"backend": "local"}, installed()
    ).spec
    assert (spec.backend, spec.cluster.n_gpus_per_node) == ("local", None)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"cluster_name": "c"}, "fileroot: this key is required"),
        (SITE | {"gpu_imag": "x"}, "did you mean 'gpu_image'"),
        (b'{"a": 1,\n]', "line 2"),
        (b'{"a": 1, "a": 2}', "given twice"),
    ],
)
def test_mistakes_name_the_file(cluster, content, said):
    with pytest.raises(SpecError, match=f"cluster.config_path: .*cluster.json: .*{said}"):
        validate(cluster(content), installed())


def test_default_images_and_mounts_by_kind_of_role(cluster):
    images = {"gpu_image": "train.sif", "gpu_infer_image": "infer.sif", "cpu_image": "cpu.sif"}
    keys = cluster(SITE | images | {"default_mount": "/data:/data,/home"})
    roles = {"trainer": {"command": "python t.py"}, "bare": {"command": "x", "image": "none"}}
    jobs = rendered(
        keys | {"allocation": "sglang:d1+d1", "model": "m", "roles": keys["roles"] | roles}
    )
    assert " ".join(jobs["trainer/0"].argv) == (
        "apptainer exec --no-eval --nv --bind <cache> --bind /run --bind /data:/data,/home"
        " train.sif python3 t.py"
    )
    assert jobs["trainer/0"].env["APPTAINERENV_CUDA_VISIBLE_DEVICES"] == "1"
    assert "infer.sif" in jobs["rollout/0"].argv
    assert "cpu.sif" in jobs["t/0"].argv
    assert "--nv" not in jobs["t/0"].argv
    assert jobs["bare/0"].argv == ("x",)


def test_singularity_stands_in_and_no_runtime_is_a_refusal():
    keys = {"roles": {"t": {"command": "x", "gpus": 1, "image": "docker://x"}}}
    amd = Node(
        name="n", address="a", slots=1, visibility=("HIP_VISIBLE_DEVICES",), missing={"apptainer"}
    )
    job = rendered(keys, [amd])["t/0"]
    assert job.argv[:4] == ("singularity", "exec", "--no-eval", "--rocm")
    assert job.env["SINGULARITYENV_HIP_VISIBLE_DEVICES"] == "0"
    with pytest.raises(Refusal, match="no apptainer or singularity on n0"):
        rendered(keys, nodes(1, missing=frozenset({"apptainer", "singularity"})))


@pytest.mark.parametrize(
    "mine",
    [
        {"backend": "local"},
        {"backend": "ssh", "ssh": {"hosts": "a", "sync": False}},
        {"backend": "ssh", "backend_options": {"ssh": {"hostfile": "/etc/hostname"}}},
    ],
)
def test_a_spec_that_is_read_again_keeps_its_own_choices(cluster, mine):
    keys = cluster(SITE | {"cluster_type": "slurm", "ssh": {"sync": True}}) | mine
    first = validate(keys, installed())
    assert validate(first.portable_spec, installed()).backend == first.backend
