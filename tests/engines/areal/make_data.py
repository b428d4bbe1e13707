"""Writes a random tiny Qwen2, and sums in the form of GSM8K, to the current folder."""

import json
from pathlib import Path

import torch
from transformers import Qwen2Config, Qwen2ForCausalLM, Qwen2Tokenizer

words = ["<|endoftext|>", "<pad>", *"1234+?=\u0120"]  # Any other byte is dropped.
tokenizer = Qwen2Tokenizer(vocab={w: i for i, w in enumerate(words)}, merges=[], pad_token="<pad>")
tokenizer.chat_template = "{{ messages[0]['content'].split('\\n')[0] }}"
tokenizer.save_pretrained("model")
torch.manual_seed(0)
sizes = {"hidden_size": 128, "intermediate_size": 128, "max_position_embeddings": 256}
sizes |= dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 2)
tokens = {"vocab_size": len(words), "bos_token_id": None, "eos_token_id": 0, "pad_token_id": 1}
Qwen2ForCausalLM(Qwen2Config(**sizes, **tokens)).save_pretrained("model")

(data := Path("gsm8k")).mkdir()  # AReaL chooses its loader by this name.
pairs = [(1 + i % 2, 1 + i // 2 % 2) for i in range(64)]
rows = (json.dumps({"question": f"{a}+{b}=", "answer": str(a + b)}) + "\n" for a, b in pairs)
(data / "train.jsonl").write_text("".join(rows))
files = "[{split: train, path: train.jsonl}]"
(data / "README.md").write_text(
    f"---\nconfigs: [{{config_name: main, data_files: {files}}}]\n---\n"
)
