import sys

from areal import SFTTrainer
from areal.api.cli_args import SFTConfig, load_expr_config
from areal.dataset import get_custom_dataset
from areal.utils.hf_utils import load_hf_tokenizer

if __name__ == "__main__":
    config, _ = load_expr_config(sys.argv[1:], SFTConfig)
    tokenizer = load_hf_tokenizer(config.tokenizer_path)
    with SFTTrainer(
        config, get_custom_dataset("train", config.train_dataset, tokenizer)
    ) as trainer:
        trainer.train()
