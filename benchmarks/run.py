"""python benchmarks/run.py [NAME ...]: gangrun beside its peers, on the same work. Needs root."""

import sys
import tempfile
from pathlib import Path

import cluster
import elastic
import faults
import harness
import interfaces
import one_machine
import restarts
import scale
import stalls

BENCHMARKS = {
    name: getattr(module, name)
    for module, names in (
        (one_machine, "start many failure logs rest volume"),
        (restarts, "restart loaders trl sglang edit spare"),
        (elastic, "elastic"),
        (stalls, "steps why verdict"),
        (cluster, "ssh copy adopt slurm kubernetes discovery fleet"),
        (scale, "scale status"),
        (interfaces, "api commands"),
        (faults, "recovery goodput chaos"),
    )
    for name in names.split()
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"there is no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    with tempfile.TemporaryDirectory() as folder:
        launch = harness.install_wheel(Path(folder))
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name](launch)
