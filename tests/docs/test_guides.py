"""The code in the manual is run."""

import re

import pytest

from support import ROOT, install_plugin, python

DEVICES = "each_device or too_few_devices"


def blocks(page):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("number", range(len(blocks("embedding.md"))))
def test_embedding(tmp_path, number):
    source = blocks("embedding.md")[number]
    assert "assert" in source
    (tmp_path / "test_guide.py").write_text(source)
    python(tmp_path, *(["-m", "pytest"] if "def test_" in source else []), "test_guide.py")


def test_the_small_backend(harness):
    install_plugin(harness.folder, blocks("plugins.md")[0])
    words = ["--backend=pretend", "--hosts=n[1-3]", "--no-python", "printenv", "WORLD_SIZE"]
    assert harness.launch(*words).ends_with(0).log("trainer/2") == b"3\n"
    fewer = harness.launch("--nnodes=2", "--gpus-per-node=1", *words)
    assert fewer.ends_with(0).log("trainer/1") == b"2\n"


def test_plugins(harness):
    backend, suite, plugin = blocks("plugins.md")
    install_plugin(harness.folder, backend, "pretend")
    (harness.folder / "test_guide.py").write_text(suite)
    installed = {"PYTHONPATH": str(harness.folder)}
    assert "2 passed" in python(harness.folder, "-m", "pytest", "-k", DEVICES, env=installed)
    install_plugin(harness.folder, plugin)
    script = 'print(os.environ["WANDB_RUN_GROUP"], fetch(os.environ["GANGRUN_S_ADDRS"]))'
    roles = {"s": {"engine": "files", "model": "."}, "t": {"command": harness.python(script)}}
    launch = harness.run(roles, "--cpu").ends_with(0)
    assert launch.log("t/0").decode().startswith(launch.record["id"])
    assert b"extra.py" in launch.log("t/0")
    assert "the pager says COMPLETED" in launch.stdout


def test_discovery_and_admission(harness):
    finding, admitting = *blocks("discovery.md"), *blocks("recovery.md")
    (harness.folder / "guide.py").write_text(f"{finding}    break\n{admitting}")
    server = {"service": True, "replicas": 4, "command": "sleep 600"}
    launch = harness.run({"rollout": server, "t": {"command": "python guide.py"}}).ends_with(0)
    assert launch.log("t/0").count(b"http://") == 4
