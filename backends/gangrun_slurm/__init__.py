"""The backend `slurm`: the whole run in one allocation."""

import os
from collections.abc import Iterator, Mapping

from gangrun import Backend, Refusal, RunSpec, hookimpl
from gangrun_slurm.backend import Slurm


@hookimpl
def gangrun_backends() -> Mapping[str, type[Backend]]:
    return {"slurm": Slurm}


@hookimpl
def gangrun_review(spec: RunSpec) -> Iterator[str]:
    tasks, nodes = (
        os.environ.get(f"SLURM_{name}", "") for name in ("STEP_NUM_TASKS", "JOB_NUM_NODES")
    )
    typed_at_a_terminal = "SLURM_PTY_PORT" in os.environ and os.isatty(0)
    if tasks.isdecimal() and int(tasks) > 1 and not typed_at_a_terminal:
        raise Refusal(
            f"srun has started launch {tasks} times, and each would start the whole run;"
            " run it once, without srun, and with --backend slurm"
        )
    if spec.backend == "slurm" and int(os.environ.get("SLURM_HET_SIZE", 1)) > 1:
        raise Refusal(
            "this is a heterogeneous job, and a run can use only one plain allocation;"
            " ask for all nodes in one, and choose among them with each role's `nodes`"
        )
    if spec.backend == "local" and nodes.isdecimal() and int(nodes) > 1:
        yield f"this run stays on one machine; --backend slurm would use the {nodes} nodes you hold"
