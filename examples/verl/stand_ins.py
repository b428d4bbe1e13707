"""What verl lacks on a CPU. Each of its processes imports this, by VERL_USE_EXTERNAL_MODULES."""

import os

import torch
from verl.plugin.platform import set_platform
from verl.plugin.platform.platform_cuda import PlatformCUDA
from verl.workers.rollout import base, replica


class Cpu(PlatformCUDA):
    """Tensors stay on the CPU. Ray still places each worker by a GPU, which is only a number."""

    device_name = vendor_name = "cpu"
    device_module = torch.cpu

    def current_device(self):
        return "cpu"

    def set_allocator_settings(self, settings):
        pass


set_platform(Cpu())
# verl calls these on the platform's module, and torch.cpu has none of them.
torch.cpu.empty_cache = lambda: None
torch.cpu.memory_allocated = torch.cpu.max_memory_allocated = lambda: 0
torch.cpu.memory_reserved = torch.cpu.max_memory_reserved = lambda: 0
# verl's FSDP engine works on a CPU, but is registered only for accelerators.
os.environ["VERL_ENGINE_DEVICE"] = "cuda"

base._ROLLOUT_REGISTRY["transformers", "async"] = "rollout.Rollout"
replica.RolloutReplicaRegistry.register("transformers", lambda: __import__("rollout").Replica)

if "WG_BACKEND" in os.environ:  # A worker. verl would name the CPU twice, which torch refuses.
    torch.distributed.init_process_group("gloo")
