"""Where runs are kept, and what their files are called."""

import getpass
import os
import re
import time

from gangrun.spec.model import RunSpec

FORMAT = 1
MANIFEST, EVENTS, LOGS, MESSAGES = "run.json", "events.jsonl", "logs", "supervisor.log"
BATCH, DEBUG, ATTEMPTS = "batch.id", "debug.log", "attempts.jsonl"
METRICS, CODE, STATE = "metrics.jsonl", "code", "state.json"
_INDEX = re.compile(r"\{index(\+[0-9]{1,9})?\}")
REWRITE = 30.0
"""A live run's manifest is written at least this often, for its goodput."""


def new_run_id(name: str) -> str:
    """A unique id, which is safe in a path and in a store's key."""
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:48] or "run"
    return f"{slug}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def home() -> str:
    """The folder that has every run of this user, or a link to it."""
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return _whole(os.environ.get("GANGRUN_HOME") or os.path.join(state, "gangrun"))


def path_for(run_id: str, spec: RunSpec) -> str:
    shared = spec.cluster.fileroot
    root = shared and os.path.join(shared, f"gangrun-{getpass.getuser()}")
    return _whole(spec.run_dir or os.path.join(root or home(), run_id))


def log_path(directory: str, job: str) -> str:
    return f"{directory}/{LOGS}/{job.replace('/', '.')}.log"


def claim_path(directory: str, supervisor: int) -> str:
    """The file that a run's later supervisor creates before anything else. The first has none."""
    return f"{directory}/supervisor.{supervisor}.claim"


def copy_path(log_file: str, job: str) -> str:
    """Where a role's `log_file` puts a job's output."""
    index = int(job.partition("/")[2])
    return os.path.expanduser(_INDEX.sub(lambda found: str(index + int(found[1] or 0)), log_file))


def _whole(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
