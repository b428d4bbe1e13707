"""A rank that trains with two data-loader workers. In the first attempt, rank 3 is killed."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

attempt, rank = os.environ["TORCHELASTIC_RESTART_COUNT"], int(os.environ["RANK"])
# torchrun's store outlives an attempt, and would hand the next one the old addresses.
store, _, size = next(dist.rendezvous("env://"))
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size)

dies_at = time.time() + float(sys.argv[1])
for step, batch in enumerate(DataLoader(torch.ones(100_000, 16), batch_size=8, num_workers=2)):
    dist.all_reduce(batch.sum())
    if not step:
        os.write(1, f"step{attempt} {time.time()}\n".encode())
    if attempt != "0" and step:
        break
    if attempt == "0" and rank == 3 and step and time.time() > dies_at:
        os.write(1, f"died {time.time()}\n".encode())
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.01)  # As a step on a device would.
dist.destroy_process_group()
