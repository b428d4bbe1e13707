"""The tables of `launch ps` and `launch status`. rich would need a second for 1,000 rows."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gangrun.record import goodput
from gangrun.status import RunState
from gangrun.wording import listed, span

_Status = Mapping[str, Any]
_USE = {"CPU": "cpu", "MEMORY": "memory"}
_OF_DEVICES = {"BUSY": "device_utilization", "DEVICE MEMORY": "device_memory"}
_LOAD = {
    "RUNNING": "running_requests",
    "WAITING": "waiting_requests",
    "TOKENS/S": "tokens_per_second",
}
_URGENCY = {
    "awaiting admission": 0,
    "failed": 0,
    "lost": 0,
    "pending": 1,
    "running": 1,
    "cancelled": 3,
    "removed": 3,
}


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [
        ["-" if c in (None, "") else str(c) for c in row[: len(headings)]]
        for row in (headings, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def runs(summaries: Sequence[_Status]) -> list[str]:
    keys = ("id", "state", "exit_code", "backend", "jobs")
    shown = ({**run, "state": run["state"] + " (held)" * run["held"]} for run in summaries)
    rows = [(*(run[key] for key in keys), _when(run["created"])) for run in shown]
    return table(("RUN", "STATE", "CODE", "BACKEND", "JOBS", "STARTED"), rows)


def status(run: _Status, height: int | None = None) -> list[str]:
    """The lines of a run's status. If `height` is too small, jobs in trouble are listed first."""
    jobs: Sequence[_Status] = run["jobs"]
    code = "" if run["exit_code"] is None else f" with code {run['exit_code']}"
    lines = [f"{run['id']}: {run['state']}{code}, on {run['backend']}, in {run['directory']}", ""]
    if run["state"] in ("RUNNING", "STOPPING"):
        silent = run["unreachable"].items()
        lines[1:1] = (f"{node} is unreachable, and is lost in {span(s)}" for node, s in silent)
        for kind in ("lost", "draining", "quarantined", "suspect", "spare"):
            if names := [name for name, own in run["nodes"].items() if own == kind]:
                lines.insert(1, f"{kind}: {listed(names)}")
    has_devices = any(job.get("device_memory") is not None for job in jobs)
    has_load = any(job.get("running_requests") is not None for job in jobs)
    use = _USE | (_OF_DEVICES if has_devices else {}) | (_LOAD if has_load else {})
    if RunState[run["state"]].active or "\n  time: " not in run["report"]:
        lines[-1:-1] = goodput.in_words(run)
    roles: dict[str, list[_Status]] = {}
    for job in jobs:
        roles.setdefault(job["role"], []).append(job)
    headings = ("ROLE", "JOBS", "NODES", "DEVICES", *use)
    lines += table(headings, [_role_row(*role, use) for role in roles.items()])
    room = len(jobs) if height is None else max(0, height - len(lines) - 4)
    if room < len(jobs):
        jobs = sorted(jobs, key=lambda job: (_URGENCY.get(_state(job), 2), -job["attempt"]))
    headings_ = ("JOB", "STATE", "NODE", "DEVICES", "ADDRESS", "PID", "ATTEMPT", *use)
    lines += ["", *table(headings_, [_job_row(job, use) for job in jobs[:room]])]
    if room < len(jobs):
        lines.append(f"and {len(jobs) - room} more")
    return [*lines, "", *run["report"].splitlines()] if run["report"] and height is None else lines


def _role_row(role: str, jobs: Sequence[_Status], use: Mapping[str, str]) -> Sequence[object]:
    states = ", ".join(f"{count} {state}" for state, count in Counter(map(_state, jobs)).items())
    jobs = [job for job in jobs if _state(job) != "removed"]
    nodes, devices = {job["node"] for job in jobs}, sum(len(job["devices"]) for job in jobs)
    return role, states, len(nodes), devices, *_usage(jobs, use)


def _job_row(job: _Status, use: Mapping[str, str]) -> Sequence[object]:
    state = _state(job) + (f" ({job['exit_code']})" if job["exit_code"] else "")
    where = job["node"], ",".join(job["devices"]), job["address"], job["pid"]
    return (
        job["name"],
        state,
        *where,
        f"{job['attempt']}" + ", warm" * job.get("warm", False),
        *_usage([job], use),
    )


def _state(job: _Status) -> str:
    if job.get("removed"):
        return "draining" if job["state"] == "RUNNING" else "removed"
    if job.get("waits_for_admission"):
        return "awaiting admission"
    return "ready" if job["ready"] else str(job["state"]).lower()


def _usage(jobs: Sequence[_Status], use: Mapping[str, str]) -> Iterator[str]:
    for key in use.values():
        if not (values := [job[key] for job in jobs if job.get(key) is not None]):
            yield ""
        elif key.endswith("memory"):
            yield _size(sum(values))
        elif key in _LOAD.values():
            yield f"{sum(values):,.0f}"
        else:
            yield f"{sum(values) / (1 if key == 'cpu' else len(values)):.0%}"


def _size(size: int) -> str:
    return f"{size / 2**30:.1f}G" if size >= 2**30 else f"{size / 2**20:.0f}M"


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
