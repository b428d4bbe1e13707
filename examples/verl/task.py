"""A task for a tiny model: whatever the prompt, say 7. As a script, it makes the model and data."""

from pathlib import Path

WORDS = ["<end>", *"0123456789"]


def compute_score(solution_str, ground_truth, **_):
    """verl's reward: the share of the four words that are right."""
    return solution_str.split().count(ground_truth) / 4


def make_model():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed

    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<end>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", pad_token="<end>"
    )
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    tokenizer.save_pretrained("model")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(WORDS), num_hidden_layers=1, eos_token_id=0, **sizes)
    set_seed(0)
    LlamaForCausalLM(config).save_pretrained("model")


def make_data():
    import pandas

    rows = [
        {
            "data_source": "sevens",
            "prompt": [{"role": "user", "content": " ".join(str(number))}],
            "reward_model": {"ground_truth": "7"},
            "extra_info": {"index": number},
        }
        for number in range(100)
    ]
    Path("data").mkdir(exist_ok=True)
    pandas.DataFrame(rows[:90]).to_parquet("data/train.parquet")
    pandas.DataFrame(rows[90:]).to_parquet("data/test.parquet")


if __name__ == "__main__":
    make_model()
    make_data()
