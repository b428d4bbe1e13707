"""The Slurm backend as the core sees it: checks, a launcher, a batch system and a preview."""

import contextlib
import sys
from collections.abc import Iterator

import gangrun
from gangrun import Backend, Batch, Launcher, Node, Preview, Request
from gangrun_slurm.options import Options


class Slurm(Options, Backend):
    """The backend. Its fields are those of `Options`."""

    cannot_reconnect = "Slurm ends a step together with its stream; use --detach and slurm.requeue"

    def check(self) -> Iterator[tuple[str, str]]:
        from gangrun_slurm import flags

        for key, read in (
            ("time", flags.time_limit),
            ("signal", flags.warning),
            ("args", flags.changes),
            ("srun_args", flags.changes),
        ):
            try:
                if value := getattr(self, key):
                    read(value)
            except ValueError as error:
                yield key, str(error)
        with contextlib.suppress(ValueError):
            if flags.changes(self.args).get("array"):
                yield "args", "all tasks would share one run; call launch from your array's script"

    def launcher(self) -> Launcher:
        from gangrun_slurm.transport import SlurmTransport

        return gangrun.AgentLauncher(SlurmTransport(self))

    def batch(self) -> Batch:
        from gangrun_slurm.batch import SlurmBatch

        return SlurmBatch(self)

    def preview(self, request: Request) -> Preview:
        from gangrun_slurm import batch, flags

        shape = flags.shape_of(self, request, ask_slurm=False)
        others = (f"<node{number}>" for number in range(len(shape.named), len(shape.nodes)))
        nodes = [
            Node(name=n, address=n, slots=shape.gpus_per_node, python=self.python or sys.executable)
            for n in (*shape.named, *others)
        ]
        return Preview(nodes, batch.preview(self, request, shape))
