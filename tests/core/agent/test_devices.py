import json

import pytest

from gangrun.agent.devices.detection import CUDA, HIP, ROCR, find, reader

ASCEND, XPU = "ASCEND_RT_VISIBLE_DEVICES", "XPU_VISIBLE_DEVICES"
MIG = """GPU 0: NVIDIA A100 (UUID: GPU-aa)
  MIG 3g.20gb     Device  0: (UUID: MIG-a0)
  MIG 3g.20gb     Device  1: (UUID: MIG-a1)
GPU 1: NVIDIA A100 (UUID: GPU-bb)"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("env", "variable", "tokens"),
    [
        ({}, CUDA, []),
        ({CUDA: "4, 5,5,7"}, CUDA, ["4", "5", "7"]),
        ({CUDA: "1,-1,2"}, CUDA, ["1"]),
        ({CUDA: "NoDevFiles"}, CUDA, []),
        ({CUDA: "2,3", ROCR: "2,3"}, CUDA, ["2", "3"]),
        ({HIP: "2,3"}, HIP, ["2", "3"]),
        ({ROCR: "4,5,6,7", HIP: "3,0"}, ROCR, ["7", "4"]),
        ({ASCEND: "6,7"}, ASCEND, ["6", "7"]),
        ({XPU: "1"}, XPU, ["1"]),
    ],
)
def test_an_inherited_variable_gives_the_devices(tmp_path, env, variable, tokens):
    found, variables = find(env, None, str(tmp_path))
    assert (variables[0], found) == (variable, tokens)


@pytest.mark.parametrize(
    ("prefix", "variable"), [("nvidia", CUDA), ("davinci", ASCEND), ("xpu", XPU)]
)
def test_device_files_are_counted(tmp_path, prefix, variable):
    for name in ("2", "5", "ctl", "_manager"):
        write(tmp_path / "dev" / f"{prefix}{name}")
    assert find({"PATH": ""}, None, str(tmp_path)) == (["0", "1"], [variable])


def test_amd_devices_are_those_with_a_render_node(tmp_path):
    for name in ("kfd", "dri/renderD128", "dri/renderD129"):
        write(tmp_path / "dev" / name)
    for node, minor in enumerate((0, 128, 129, 130)):
        properties = tmp_path / f"sys/class/kfd/kfd/topology/nodes/{node}/properties"
        write(properties, f"simd_count 4\ndrm_render_minor {minor}\n")
    assert find({}, None, str(tmp_path)) == (["0", "1"], [HIP, ROCR, CUDA])
    assert find({CUDA: "1", ROCR: "1"}, None, str(tmp_path)) == (["1"], [ROCR, HIP, CUDA])


@pytest.mark.parametrize(
    ("listing", "tokens"),
    [(MIG, ["MIG-a0", "MIG-a1", "GPU-bb"]), ("GPU 0: H100 (UUID: GPU-aa)", ["0"])],
)
def test_nvidia_smi_is_asked_where_there_is_one(tmp_path, listing, tokens):
    write(tmp_path / "nvidia-smi", f"#!/bin/sh\necho '{listing}'").chmod(0o755)
    env = {"PATH": str(tmp_path)}
    assert find(env, reader(env)()["devices"], str(tmp_path))[0] == tokens


@pytest.mark.parametrize(
    ("env", "masks"),
    [
        ({CUDA: "4,5,6,7"}, [{CUDA: "4,5"}, {CUDA: "6,7"}]),
        (
            {CUDA: "GPU-a,GPU-b,MIG-c,MIG-GPU-d/1/0"},
            [{CUDA: "GPU-a,GPU-b"}, {CUDA: "MIG-c,MIG-GPU-d/1/0"}],
        ),
        ({ROCR: "1,3,5,7,9", HIP: "1,2,3,4"}, [{HIP: "3,5"}, {HIP: "7,9"}]),
        ({ROCR: "GPU-a,GPU-b,GPU-c,GPU-d"}, [{ROCR: "GPU-a,GPU-b"}, {ROCR: "GPU-c,GPU-d"}]),
        ({CUDA: "0,1,2,3", ROCR: "0,1,2,3"}, [{CUDA: "0,1"}, {CUDA: "2,3"}]),
    ],
)
def test_jobs_get_slices_of_the_inherited_tokens_in_one_mask(harness, monkeypatch, env, masks):
    monkeypatch.delenv(CUDA)
    script = "mark(ME, {k: v for k, v in os.environ.items() if k in sys.argv})"
    role = {"replicas": 2, "gpus": 2, "command": [*harness.python(script), CUDA, HIP, ROCR]}
    (harness.folder / "run.json").write_text(json.dumps({"roles": {"w": role}}))
    harness.launch("run.json", env=env).ends_with(0)
    assert [harness.await_mark(f"w.{index}") for index in range(2)] == masks
