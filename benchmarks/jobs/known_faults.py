"""Two ranks that load, train, crash, hang and save for known times. Rank 0 prints no step."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

attempt, rank = int(os.environ["GANGRUN_ATTEMPT"]), int(os.environ["RANK"])
signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
dist.init_process_group("gloo")
time.sleep(4)  # As loading a checkpoint would.
dist.barrier()
if not rank:
    print(f"began{attempt}", time.time())
for _ in range(100):
    dist.all_reduce(torch.ones(8))
    time.sleep(0.1)
if rank:
    print(f"ended{attempt}", time.time())
    if attempt == 0:
        raise ValueError("the loss is not a number")
    if attempt == 1:
        time.sleep(600)
dist.barrier()
sys.stdout.flush()
os._exit(0)
