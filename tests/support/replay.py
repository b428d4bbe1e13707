"""Replaying a written failure, from `data/failures`, in a `Simulation`."""

import yaml

from gangrun.policy.outcome import final_report
from support import ROOT
from support.simulation import Simulation

FAILURES = {
    f"{path.stem}:{name}": case
    for path in sorted((ROOT / "tests/data/failures").glob("*.yaml"))
    for name, case in yaml.safe_load(path.read_text())["cases"].items()
}


def replay(case, pieces=lambda text: [text.encode()]):
    """The outcome and the report. `pieces` turns what a job prints into the chunks that arrive."""
    run = Simulation(case["roles"])
    began = run.now
    for entry in case["timeline"]:
        run.wait(max(began + entry["at"] - run.now, 0))
        jobs = entry["job"] if isinstance(entry["job"], list) else [entry["job"]]
        for job in jobs:
            if run.outcome:
                break
            for piece in pieces(entry["prints"]) if "prints" in entry else ():
                run.print(job, piece, takes_time=False)
            if "exits" in entry:
                run.exit(job, entry["exits"])
    run.wait(30)
    return run.outcome, final_report(run.outcome, [], 1, 0, [], None, [], [])
