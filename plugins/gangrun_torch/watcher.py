"""What `launch why` and standbys know of torch. This runs in a job's Python, within the bootstrap.

It reads torch's Flight Recorder, which is private API, and the main thread's frames for the calls
that the recorder misses. It imports nothing that torch has not.
"""

from __future__ import annotations

import _thread
import contextlib
import json
import linecache
import math
import os
import re
import socket
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

_RECORDERS = ("_dump_nccl_trace_json", "_dump_fr_trace_json")
"""NCCL has a recorder of its own, which only a build with NCCL has a function for."""
_BLOCKING = re.compile(r"_?(all_|broadcast|reduce|gather|scatter|(monitored_)?barrier|send|recv)")
_SAME_SIZE = re.compile(r"all_?reduce$|reduce$|broadcast|_(all_gather|reduce_scatter)_base")
_OWN_NAME = re.compile(r"\d+|[0-9a-f]{40}")
"""A group with another name was made apart from the world, and numbers its ranks by itself."""
_MESSAGE = re.compile(r"isend|irecv")
_WAITER = re.compile(r"/torch/(distributed|autograd|nn/parallel)/")
_RAY_WORKER = "ray._private.worker", "main_loop"
"""The main thread stays here while other threads run an actor that is async, as verl's are."""
_STORE_TIMEOUT = 0.5
_KEPT, _MOST_SERIES, _SAMPLES, _WINDOW, _SHORTEST_WINDOW = 4, 6, 24, 300.0, 3.0
_NO_RECORDER = (
    "this torch has no Flight Recorder that gangrun can read, so only stacks are compared"
)
_Data = dict[str, Any]
_cached: tuple[object, list[_Data]] = None, []


def has_joined() -> bool:
    """It is called in a fresh fork, in which torch's locks may be held for good."""
    return bool((c10d := _c10d()) and c10d._world.pg_names)


def progress(frame: Any) -> tuple[object, object, bool]:
    """Who the process is, once it is a rank; what changes as it moves; and whether it waits."""
    if not (c10d := _c10d()):
        return None, None, False
    call, groups = _call(frame, c10d), dict(c10d._world.pg_names)
    status = [own for dump in _dumps(False) for own in dump.get("pg_status", {}).values()]
    is_pending = any(
        int(own["last_enqueued_collective"]) > int(own["last_completed_collective"])
        for own in status
    )
    counts = status, list(map(_sequence_number, groups)), call and call["name"]
    who = (_identity(c10d, call), len(groups)) if groups or call else None
    return who, counts, bool(_recorders()) and (is_pending or bool(call))


def describe(frame: Any, in_full: bool) -> _Data:
    """The process's record. Unless it is asked for `in_full`, it leaves the recorder unread."""
    global _cached
    if not (c10d := _c10d()):
        return {}
    if not _recorders() or "0" in map(
        os.getenv, ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
    ):
        return {"note": _NO_RECORDER}
    call = _call(frame, c10d)
    if not (identity := _identity(c10d, call)):
        return {}
    groups = {name: group for group, name in dict(c10d._world.pg_names).items()}
    if in_full and _cached[0] != (counts := progress(frame)[1]):
        _cached = counts, _entries(groups)
    members = {name: _members(c10d, group) for name, group in groups.items()}
    record = read(_cached[1] if in_full else [], members, is_blocked=_is_blocked())
    if c10d.is_initialized() and not (call and call["group"] == ""):
        record["done"][""] = [(c10d._world.group_count, "", "")]
    if call and not record["wait"]:
        if call["number"] == "next":
            done = record["done"].get(call["group"])
            call["number"] = done[-1][0] + 1 if done else 1
        record["wait"] = call if in_full else None
    return {"world": identity[0], "rank": identity[1], "size": identity[2], **record}


def since_first_step() -> float | None:
    """The seconds since rank 0's first reduction that has recurred, as that of gradients does."""
    group, first = (c10d := _c10d()) and c10d._world.default_pg, dict[str, int]()
    dumps = _dumps(True) if group and group.rank() == 0 else []
    for entry in (entry for dump in dumps for entry in dump.get("entries", ())):
        name, shape = _form(entry)
        if "reduce" in name and "barrier" not in name:
            if (key := f"{name} {shape}") in first:
                return time.time() - first[key] / 1e9
            first[key] = entry["time_created_ns"]
    return None


def _entries(groups: _Data) -> list[_Data]:
    """Those of the groups that are there now. A new world has the names of the one before it."""
    before = {name: _sequence_number(group) for name, group in groups.items()}
    entries = [entry for dump in _dumps(True) for entry in dump.get("entries", ())]
    found = []
    for name, group in groups.items():
        own = [entry for entry in entries if entry["process_group"][0] == name]
        own = [entry for entry in own if entry["pg_id"] == own[-1]["pg_id"]]
        last, count = own[-1]["collective_seq_id"] if own else 0, _sequence_number(group)
        if count is None or last <= count:
            has_messages = (before[name] or 0) > last
            found += [entry | {"has_messages": has_messages} for entry in own]
    return found


def read(entries: list[_Data], members: dict[str, list[int]], *, is_blocked: bool = True) -> _Data:
    """A record's `wait`, `done` and `steps`, from the recorder's entries and each group's ranks."""
    by_group: dict[str, list[_Data]] = {}
    for entry in sorted(entries, key=lambda entry: entry["time_created_ns"]):
        if entry["process_group"][0] in members:  # Or else it has been destroyed.
            by_group.setdefault(entry["process_group"][0], []).append(entry)
    done, steps, waits = {}, _Data(), []
    talking = {e["process_group"][0] for e in entries if e["is_p2p"] or e.get("has_messages")}
    stages = {rank for group in talking for rank in members.get(group, ())}
    for group, own in by_group.items():
        # NCCL never retires the parts of a batch, but only the entry that closes it.
        last = max((n for n, entry in enumerate(own) if _has_ended(entry)), default=-1)
        is_ordered = not own[-1]["profiling_name"].startswith("gloo")
        pending = [entry for entry in own[(last + 1) * is_ordered :] if not _has_ended(entry)]
        calls = [entry for entry in own[: last + 1] if _has_ended(entry) and not entry["is_p2p"]]
        if pending and (is_ordered or is_blocked):
            waits.append((pending[0]["time_created_ns"], _wait(pending, members[group])))
        else:
            calls += pending
        if calls:
            done[group] = [(entry["collective_seq_id"], *_form(entry)) for entry in calls[-_KEPT:]]
        if len(stages.intersection(members[group])) < 2:  # A pipeline's stages come in turn.
            steps |= {f"{group} {members[group][:1]} {k}": v for k, v in _steps(calls).items()}
    wait = min(waits, key=lambda wait: wait[0])[1] if waits else None
    return {"wait": wait, "done": done, "steps": dict(list(steps.items())[:_MOST_SERIES])}


def settings() -> list[object]:
    """What the program has set in torch, and a later import may depend on."""
    torch = sys.modules["torch"]
    return [str(torch.get_default_dtype()), torch.is_grad_enabled(), has_joined()]


def difference(recorded: list[object] | None) -> str:
    """In a standby, what the job had set before the next import, and the standby has not."""
    has_changed = bool(recorded and recorded[:2] != settings()[:2])
    return "torch's default type, or its gradient mode" * has_changed


def before_import(recorded: list[object] | None) -> Callable[[], str]:
    """In a standby. The result is called after the import, and says why it was not safe, if so."""
    torch, asked = sys.modules["torch"], list[bool]()
    seed = bytes(torch.default_generator.get_state().tolist())
    if is_watched := bool(recorded and recorded[2] and (c10d := _c10d())):
        usual = vars(world := type(c10d._world))["default_pg"]
        world.default_pg = property(lambda _: asked.append(not _is_default()), usual.fset)

    def problem() -> str:
        if is_watched:
            world.default_pg = usual
        if seed != bytes(torch.default_generator.get_state().tolist()):
            return "uses or seeds torch's random generator"
        return "asks for its rank, which a standby lacks" * any(asked)

    return problem


def _is_default() -> bool:
    """torch's own functions have `group=group.WORLD`, for which None does as well."""
    reader, caller = sys._getframe(2), sys._getframe(3)
    is_in_function = caller.f_code.co_flags & 1  # CO_OPTIMIZED
    is_torch = caller.f_globals.get("__name__", "").startswith("torch.")
    return reader.f_code.co_name == "WORLD" and is_torch and not is_in_function


def before_start() -> None:
    """Have a warm rank wait for rank 0's store. If it came first, torch would pause for 0.5 s."""
    module: Any = sys.modules.get("torch.distributed.rendezvous")
    if not (usual := getattr(module, "_torchelastic_use_agent_store", None)):
        return

    def after_waiting() -> Any:  # This is what torch calls last before it connects.
        module._torchelastic_use_agent_store, until = usual, time.monotonic() + _STORE_TIMEOUT
        while os.getenv("RANK", "0") != "0" and time.monotonic() < until:
            with contextlib.suppress(OSError, KeyError, ValueError):
                address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
                socket.create_connection(address, _STORE_TIMEOUT).close()
                break
            time.sleep(0.005)
        return usual()

    module._torchelastic_use_agent_store = after_waiting


def _has_ended(entry: _Data) -> bool:
    return bool(entry["retired"] or entry["state"] == "completed")


def _form(entry: _Data) -> tuple[str, str]:
    """The collective's name and, if all ranks must agree on it, its shape."""
    name = entry["profiling_name"].partition(":")[2].partition(" ")[0]
    if not _SAME_SIZE.match(name):
        return name, ""
    sizes = (str(math.prod(sizes)) for sizes in entry["input_sizes"])
    return name, ", ".join(map(" x ".join, zip(sizes, entry["input_dtypes"])))


def _wait(pending: list[_Data], members: list[int]) -> _Data:
    first, (name, shape) = pending[0], _form(pending[0])
    group, about = first["process_group"]
    if not first["is_p2p"]:
        return _waiting(name, group, first["collective_seq_id"], members, about) | {"shape": shape}
    found = (re.search(r"(?:->|<-)(\d+)$", entry["profiling_name"]) for entry in pending)
    peers = {members[int(peer[1])] for peer in found if peer and members}
    return _waiting(name, group, None, peers, about)


def _waiting(name: str, group: str, number: object, peers: Iterable[int], about: str = "") -> _Data:
    where = f"group {group[:8] if _OWN_NAME.fullmatch(group) else group}"
    where += f" ({about})" * (about not in ("", "undefined", "default_pg"))
    return {
        "name": name,
        "shape": "",
        "group": group,
        "where": where * (group not in ("", "0")),
        "number": number,
        "peers": _ranges(sorted(peers)),
    }


def _ranges(ranks: list[int]) -> list[tuple[int, int, int]]:
    """A group's ranks are nearly always evenly spaced, and there may be thousands."""
    step = ranks[1] - ranks[0] if ranks[1:] else 1
    if ranks and ranks == list(range(ranks[0], ranks[-1] + 1, step)):
        return [(ranks[0], ranks[-1] + 1, step)]
    return [(rank, rank + 1, 1) for rank in ranks]


def _steps(calls: list[_Data]) -> _Data:
    """The times of the collectives that come once in a step: those at the edges of a burst.

    A rank's lag shows again in each bucket of its gradients, but costs the others only once.
    """
    times = [entry["time_created_ns"] / 1e9 for entry in calls]
    first = min(sum(at < times[-1] - _WINDOW for at in times), max(len(times) - _SAMPLES, 0))
    calls, times = calls[first:], times[first:]
    gaps = [later - earlier for earlier, later in zip(times, times[1:])]
    rest, long = sum(gaps) / 5, 0.0
    for long in sorted(gaps, reverse=True):  # A fifth of the time passes in gaps this long.
        if (rest := rest - long) < 0:
            break
    series: dict[str, list[tuple[int, float]]] = {}
    for entry, at, before, after in zip(calls, times, [0.0, *gaps], [*gaps, 0.0]):
        if max(before, after) > long / 2:
            name = f"{_form(entry)[0]} {entry['input_sizes']} {before > long / 2}"
            series.setdefault(name, []).append((entry["collective_seq_id"], at))
    found = {}
    for name, own in series.items():
        if len(own) > _KEPT and own[-1][1] - own[0][1] >= _SHORTEST_WINDOW:
            periods = sorted(later[1] - earlier[1] for earlier, later in zip(own, own[1:]))
            # All ranks scatter the numbers alike, and so choose the same samples.
            chosen = sorted(own, key=lambda call: call[0] * 2654435761 % 2**32)[:_SAMPLES]
            found[name] = periods[len(periods) // 2], *map(list, zip(*chosen))
    return found


def _c10d() -> Any:
    module = sys.modules.get("torch.distributed.distributed_c10d")
    return module if module and not getattr(module.__spec__, "_initializing", False) else None


def _recorders() -> list[Any]:
    native = sys.modules["torch"]._C._distributed_c10d
    return [getattr(native, name) for name in _RECORDERS if hasattr(native, name)]


def _dumps(with_entries: bool) -> list[_Data]:
    return [json.loads(dump(with_entries, False)) for dump in _recorders()]


def _sequence_number(group: Any) -> int | None:
    """gloo counts its messages here, and in no record."""
    try:
        return int(group._get_sequence_number_for_group())
    except (RuntimeError, AttributeError):
        return None


def _members(c10d: Any, group: Any) -> list[int]:
    is_own = _OWN_NAME.fullmatch(c10d._world.pg_names.get(group, ""))
    return list(c10d._world.pg_group_ranks.get(group, ())) if is_own else []


def _identity(c10d: Any, call: _Data | None) -> tuple[str, int, int] | None:
    world = os.getenv("MASTER_PORT", "")
    if group := c10d._world.default_pg:
        return world, group.rank(), group.size()
    if call and "rank" in call:
        return world, call["rank"], call["size"]
    rank, size = os.getenv("RANK", ""), os.getenv("WORLD_SIZE", "")
    return (world, int(rank), int(size)) if rank.isdecimal() and size.isdecimal() else None


def _call(main: Any, c10d: Any) -> _Data | None:
    """The blocking call of torch's that the main thread is in, by its frames."""
    if not (main and (main.f_globals.get("__name__"), main.f_code.co_name) == _RAY_WORKER):
        return _call_in(main, c10d)
    return next(filter(None, (_call_in(frame, c10d) for frame in _other_threads())), None)


def _call_in(innermost: Any, c10d: Any) -> _Data | None:
    frame = innermost
    while frame:
        if frame.f_globals is vars(c10d):
            name = frame.f_code.co_name
            if name in ("init_process_group", "_new_group_with_tag"):
                return _meeting(name, frame.f_locals, c10d)
            if frame is innermost and _BLOCKING.match(name) and not name.endswith("_object"):
                return _collective(name, frame.f_locals, c10d)
        frame = frame.f_back
    return _message(innermost) if innermost and c10d._world.default_pg else None


def _meeting(name: str, given: _Data, c10d: Any) -> _Data | None:
    if name != "init_process_group":
        ranks = given.get("ranks") or range(c10d.get_world_size())
        return _waiting("new_group", "", c10d._world.group_count, ranks)
    rank, size = (
        given[key] if given.get(key, -1) >= 0 else int(os.getenv(key.upper()) or -1)
        for key in ("rank", "world_size")
    )
    return _waiting(name, "", 0, range(size)) | {"rank": rank, "size": size} if rank >= 0 else None


def _collective(name: str, given: _Data, c10d: Any) -> _Data | None:
    """gloo records no message, and NCCL no call until it has connected the group."""
    group = given.get("group") or c10d._world.default_pg
    if (known := c10d._world.pg_names.get(group)) is None:
        return None
    members = _members(c10d, group)
    if name not in ("send", "recv"):
        return _waiting(name, known, "next", members)
    key = "dst" if name == "send" else "src"
    if given.get(key) is not None:
        return _waiting(name, known, None, [given[key]] * bool(members))
    if given.get(f"group_{key}") is not None:
        return _waiting(name, known, None, members[given[f"group_{key}"] :][:1])
    return _waiting(name, "", None, ())


def _message(frame: Any) -> _Data | None:
    """A wait for the result of `isend` or `irecv`, whose peer gloo does not tell."""
    # To read the locals of the user's frame would keep its tensors alive.
    text = "".join(linecache.getlines(frame.f_code.co_filename)) if _awaits(frame) else ""
    return _waiting("a wait for a message", "", None, ()) if _MESSAGE.search(text) else None


def _awaits(frame: Any) -> bool:
    return ".wait()" in linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)


def _is_blocked() -> bool:
    """gloo may have a call pending while the program works on. With NCCL, there is no telling."""
    return any(_awaits(own) or _WAITER.search(own.f_code.co_filename) for own in _other_threads())


def _other_threads() -> list[Any]:
    frames = sys._current_frames()
    del frames[_thread.get_ident()]  # This frame would hold itself, and so all the others.
    return list(frames.values())
