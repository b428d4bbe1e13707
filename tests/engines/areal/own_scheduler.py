"""A script that makes the scheduler itself, and outlives a worker."""

import asyncio
import os
import signal
import sys

from areal.api import Job
from areal.api.cli_args import SchedulingSpec, SchedulingStrategy, SFTConfig, load_expr_config
from areal.infra.scheduler.exceptions import WorkerFailedError

import gangrun
import gangrun_areal

config, _ = load_expr_config(sys.argv[1:], SFTConfig)
run = gangrun.launch({"cluster": {"n_gpus_per_node": 4}})
scheduler = gangrun_areal.Scheduler(config, run)
assert scheduler.n_gpus_per_node == 4

workers = scheduler.create_workers(Job("w", 2, [SchedulingSpec(gpu=1), SchedulingSpec(gpu=2)]))
within = SchedulingStrategy("colocation", "w", fork=False)
assert scheduler.create_workers(Job("within", 2, scheduling_strategy=within)) == workers
assert [job.devices for job in run.status().jobs] == [("0",), ("1", "2")]

os.kill(run.status().jobs[1].pid, signal.SIGKILL)
try:
    scheduler.call_engine("w/1", "anything")
except WorkerFailedError as error:
    print("failed:", error.worker_id, error.exit_code)
asyncio.run(scheduler.set_worker_env("w/0", {"A": "b"}))
print("w/0 lives on")
scheduler.delete_workers(reverse_order=True)
print("free:", len(run.nodes()[0].free_devices))
