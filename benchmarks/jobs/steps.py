"""A rank that takes so many small steps on its core, and prints when each has ended."""

import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
torch.optim.SGD(model.parameters(), 0.1)  # It imports as much again as torch does.
ends = []
for _ in range(int(sys.argv[1])):
    model(torch.ones(512, 512)).sum().backward()
    ends.append(time.time())
print(*(f"step {end}" for end in ends), sep="\n")
dist.destroy_process_group()
