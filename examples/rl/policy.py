"""A tiny GPT-2, saved in Hugging Face's format so that SGLang can load it too.

As a script, it writes a model with random weights to the folder given.
"""

import json
import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS, CONTEXT = 10, 64, 2, 64
WEIGHTS = "pytorch_model.bin"


class Linear(nn.Module):
    """GPT-2 stores its matrices transposed."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = nn.ModuleDict(
            {"c_attn": Linear(WIDTH, 3 * WIDTH), "c_proj": Linear(WIDTH, WIDTH)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": Linear(WIDTH, 4 * WIDTH), "c_proj": Linear(4 * WIDTH, WIDTH)}
        )

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.attn["c_attn"](self.ln_1(x)).unflatten(-1, (3, HEADS, -1))
        query, key, value = mixed.permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attn["c_proj"](heads.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return x + self.mlp["c_proj"](hidden)


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.h = nn.Sequential(Block())
        self.ln_f = nn.LayerNorm(WIDTH)
        nn.init.normal_(self.wte.weight, std=0.02)
        nn.init.normal_(self.wpe.weight, std=0.002)

    def forward(self, tokens: Tensor) -> Tensor:
        """The logits of the token after each of `tokens`."""
        x = self.wte(tokens) + self.wpe.weight[: tokens.shape[1]]
        return self.ln_f(self.h(x)) @ self.wte.weight.T

    def load(self, folder: Path) -> "Policy":
        self.load_state_dict(torch.load(folder / WEIGHTS, weights_only=True))
        return self

    def save(self, folder: Path) -> None:
        config = {
            "architectures": ["GPT2LMHeadModel"],
            "model_type": "gpt2",
            "vocab_size": VOCABULARY,
            "n_embd": WIDTH,
            "n_head": HEADS,
            "n_layer": len(self.h),
            "n_positions": CONTEXT,
            "bos_token_id": 0,
            "eos_token_id": 0,
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        torch.save(self.state_dict(), folder / WEIGHTS)


if __name__ == "__main__":
    torch.manual_seed(0)
    Policy().save(Path(sys.argv[1]))
