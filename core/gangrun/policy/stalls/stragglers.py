"""Finding the ranks that steadily come late to their collectives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from gangrun.policy.stalls.verdict import Process

_LEAST_SLOWDOWN = 0.09
"""A true tenth is measured as a little less."""
_LEAST_STEPS, _LEAST_LAG = 8, 0.002
_Member = tuple[str, float, dict[int, float]]
"""A job, the time of its step, and when it entered each collective of a series."""


def find(processes: Mapping[str, Sequence[Process]]) -> dict[str, float]:
    """For each straggler's job, how much longer its work takes than its peers'."""
    series: dict[tuple[str, str], list[_Member]] = defaultdict(list)
    for job, own in processes.items():
        for process in own:
            for name, (period, numbers, times) in process.get("steps", {}).items():
                clock = process["clock"]
                entered = dict(zip(numbers, [time + clock for time in times], strict=True))
                series[process["world"], name].append((job, period, entered))
    found: dict[str, float] = {}
    held_up: set[str] = set()
    for members in series.values():
        if late := _late(members):
            found |= {job: max(found.get(job, 0), own) for job, own in late.items()}
            # One that waits for a straggler here is late elsewhere through no fault of its own.
            held_up.update(job for job, *_ in members if job not in late)
    return {job: round(own, 2) for job, own in found.items() if job not in held_up}


def _late(members: Sequence[_Member]) -> dict[str, float]:
    columns: dict[int, list[float]] = defaultdict(list)
    for _, _, entered in members:
        for number, time in entered.items():
            columns[number].append(time)
    least = max(len(members) // 2, 2)
    usual = {n: sorted(own)[(len(own) - 1) // 2] for n, own in columns.items() if len(own) >= least}
    late = {}
    for job, period, entered in members:
        lags = sorted([time - usual[number] for number, time in entered.items() if number in usual])
        if len(lags) >= _LEAST_STEPS:
            low, lag = lags[len(lags) // 8], lags[len(lags) // 2]
            slowdown = lag / max(period - lag, _LEAST_LAG)
            if slowdown >= _LEAST_SLOWDOWN and lag >= _LEAST_LAG and low >= lag / 2:
                late[job] = slowdown
    return late
