import contextlib
import shutil

import pytest

from gangrun.testing.harness import Harness
from support import CACHE, ROOT


@pytest.fixture(scope="session")
def python_with():
    def find(engine):
        python = CACHE / engine / "bin/python"
        return str(python) if python.exists() else pytest.skip(f"`make test-engines` gets {engine}")

    return find


@pytest.fixture(scope="session")
def sglang_python(python_with):
    return python_with("sglang")


@pytest.fixture(scope="session")
def tiny_llama(sglang_python, testbed, tmp_path_factory):
    """The keys of a role that serves a random Llama, which unlike GPT-2 can be split on a CPU."""
    folder = tmp_path_factory.mktemp("llama")
    (folder / "build.py").write_text(
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        "config = LlamaConfig(vocab_size=128, hidden_size=128, intermediate_size=128,\n"
        "    num_hidden_layers=2, num_attention_heads=2, max_position_embeddings=64)\n"
        f"LlamaForCausalLM(config).save_pretrained('{folder}/model')\n"
    )
    testbed.sh("login", f"{sglang_python} {folder}/build.py")
    # SGLang's rotary embedding imports this from vLLM, and on a CPU never calls it.
    (folder / "vllm").mkdir()
    (folder / "vllm/_custom_ops.py").write_text("rotary_embedding = None")
    # torch.compile would double the time of each start.
    return {
        "python": sglang_python,
        "model": f"{folder}/model",
        "args": {"skip_tokenizer_init": True},
        "env": {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1", "TORCH_COMPILE_DISABLE": "1"},
    }


@pytest.fixture(scope="session")
def frameworks(python_with):
    """An interpreter with Ray, TRL, accelerate, Lightning and JAX."""
    return python_with("frameworks")


@pytest.fixture
def on(request, tmp_path):
    """Makes a harness for `local`, `ssh` or `slurm`, on test hosts that have no route out."""

    def harness(backend, hosts="node[1-2]"):
        bed = request.getfixturevalue("slurm" if backend == "slurm" else "testbed")
        site = (
            bed.ssh_site("--hosts", hosts) if backend == "ssh" else bed.site("--backend", backend)
        )
        return stack.enter_context(contextlib.closing(Harness(site, tmp_path)))

    with contextlib.ExitStack() as stack:
        yield harness


@pytest.fixture
def quiet_ray(tmp_path):
    """Variables under which Ray contacts no outside address."""
    home = shutil.copytree(ROOT / "examples/ray-offline", tmp_path / "ray-home")
    env = {"RAY_OVERRIDE_RESOURCES": '{"TPU": 0}', "GRPC_DNS_RESOLVER": "native"}
    return env | {"HOME": str(home), "PYTHONPATH": str(home)}
