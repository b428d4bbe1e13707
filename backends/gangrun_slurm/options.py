"""The keys of a run file's `slurm` section."""

from collections.abc import Sequence
from typing import Any

import attrs

from gangrun import Count, Size


@attrs.frozen(kw_only=True)
class Options:
    """The `slurm` section."""

    partition: str | None = None
    """As in `sbatch`."""
    account: str | None = None
    """As in `sbatch`."""
    qos: str | None = None
    """As in `sbatch`."""
    time: str | None = None
    """The time limit, as for Slurm, where a bare number is minutes; or like `36h`."""
    constraint: str | None = None
    """As in `sbatch`."""
    reservation: str | None = None
    """As in `sbatch`."""
    nodelist: Sequence[str] = ()
    """As in `sbatch`."""
    exclude: Sequence[str] = ()
    """As in `sbatch`."""
    cpus_per_gpu: Count = 4
    """The cores to request for roles with no `cpus`. Each job with no GPU adds one, except the
    first on a node with GPUs."""
    mem_per_gpu: Size | None = None
    """The memory to request for roles with no `mem`; a job with no GPU adds 2G. By default the
    site's, or 32G if any role has `mem`."""
    args: Any = ()
    """Flags to add, replace or drop in the request, as in `{exclusive: true, gres: false}`; or a
    list of words."""
    srun_args: Any = ()
    """The same for the steps."""
    setup: Sequence[str] = ()
    """As for ssh. Jobs also inherit the variables of `launch`, but for Slurm's on ranks, binding
    and the step."""
    python: str | None = None
    """As for ssh."""
    signal: str | None = None
    """A warning for the trainers before the time limit, as in `USR1@5m`."""
    requeue: bool | None = None
    """Whether a detached run is queued again after preemption and at its time limit. By default,
    the partition's rule for preemption holds."""
