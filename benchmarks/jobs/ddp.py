"""A DDP script that says when it takes each step, and in a world of what size."""

import os
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
steps = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
while True:
    model(torch.ones(8, 16)).sum().backward()
    optimizer.step()
    os.write(steps, f"size{dist.get_world_size()} {time.time()}\n".encode())
    time.sleep(0.02)  # As a step on a device would.
