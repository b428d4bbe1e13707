"""Ranks' records, made by the torch plugin from Flight Recorder entries in NCCL's form."""

from gangrun_torch import watcher


def entry(name, number, group="0", *, size=8, at=None, retired=True, backend="nccl"):
    """With the fields that ProcessGroupNCCL gives it. A message's name is as in `send 0->1`."""
    is_p2p = name.startswith(("send", "recv"))
    return {
        "collective_seq_id": number,
        "p2p_seq_id": number * is_p2p,
        "is_p2p": is_p2p,
        "input_dtypes": ["BFloat16"],
        "input_sizes": [[size]],
        "process_group": [group, "default_pg" if group == "0" else "undefined"],
        "profiling_name": f"{backend}:{name}",
        "retired": retired,
        "state": "completed" if retired and backend == "nccl" else "scheduled",
        "time_created_ns": int((number if at is None else at) * 1e9),
    }


def process(*frames, state="S", **more):
    stack = [("/job/train.py", 7, name) for name in frames]
    return {"pid": 1, "name": "python", "state": state, "threads": [stack], **more}


def of_entries(number, size, entries, groups=(), idle=40.0, frames=("step",), **more):
    members = {"0": list(range(size))} | {
        g: own for g, own in dict(groups).items() if number in own
    }
    record = {"world": "", "rank": number, "size": size, **watcher.read(entries, members)}
    return process(*frames, idle=idle, clock=0.0, **{"is_silent": False, **record, **more})


def rank(number, size, waits_in=None, **more):
    """One that has made 40 all-reduces, and may wait in its next call."""
    pending = [entry(waits_in, 41, retired=False)] if waits_in else []
    return of_entries(number, size, [entry("all_reduce", 40), *pending], **more)
