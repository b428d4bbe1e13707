import pytest

from support import CACHE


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
    return {
        "python": sglang_python,
        "model": f"{folder}/model",
        "args": {"skip_tokenizer_init": True},
        "env": {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1"},
    }
