import sys

from areal import PPOTrainer
from areal.api.cli_args import GRPOConfig, load_expr_config
from areal.dataset import get_custom_dataset
from areal.utils.hf_utils import load_hf_tokenizer

if __name__ == "__main__":
    config, _ = load_expr_config(sys.argv[1:], GRPOConfig)
    tokenizer = load_hf_tokenizer(config.tokenizer_path)
    settings = {"reward_fn": "rewards.first_digit", "gconfig": config.gconfig}
    with PPOTrainer(
        config, get_custom_dataset("train", config.train_dataset, tokenizer)
    ) as trainer:
        trainer.train(
            workflow="areal.workflow.rlvr.RLVRWorkflow",
            workflow_kwargs={**settings, "tokenizer": config.tokenizer_path},
        )
