"""Stock TRL, which resumes from its checkpoint. In the first attempt, rank 1 is killed."""

import os
import signal
import sys
import time

import torch.distributed as dist
from datasets import Dataset
from transformers import TrainerCallback
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
# As in with_loader.py: otherwise torchrun's second attempt can hang.
store, rank, size = next(dist.rendezvous("env://"))
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size)


class Stopwatch(TrainerCallback):
    def on_optimizer_step(self, args, state, control, **_):
        if state.global_step == (0 if attempt == "0" else 2):
            os.write(1, f"\nstep{attempt} {time.time()}\n".encode())
        if (attempt, args.process_index, state.global_step) == ("0", 1, 2):
            time.sleep(float(sys.argv[1]))  # As longer steps on a device would.
            os.write(1, f"\ndied {time.time()}\n".encode())
            os.kill(os.getpid(), signal.SIGKILL)


def reward(completions, **_):
    return [float(text.startswith("2")) for text in completions]


sizes = {"per_device_train_batch_size": 4, "num_generations": 4, "max_completion_length": 2}
config = GRPOConfig("out", use_cpu=True, bf16=False, max_steps=3, save_steps=2, **sizes)
data = Dataset.from_dict({"prompt": ["1+1="] * 64})
trainer = GRPOTrainer("../model", reward, config, train_dataset=data, callbacks=[Stopwatch()])
os.makedirs("out", exist_ok=True)
trainer.train(resume_from_checkpoint=get_last_checkpoint("out"))
dist.barrier()
os._exit(0)  # gloo's threads may abort an orderly exit.
