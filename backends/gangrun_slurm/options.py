"""The keys of a run file's `slurm` section."""

from collections.abc import Sequence
from typing import Any

import attrs

from gangrun import Count, Size


@attrs.frozen(kw_only=True)
class Options:
    """The `slurm` section. `docs/backends.md` explains each key."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    time: str | None = None
    constraint: str | None = None
    reservation: str | None = None
    nodelist: Sequence[str] = ()
    exclude: Sequence[str] = ()
    cpus_per_gpu: Count = 4
    mem_per_gpu: Size | None = None
    args: Any = ()
    srun_args: Any = ()
    setup: Sequence[str] = ()
    python: str | None = None
    signal: str | None = None
    requeue: bool | None = None
