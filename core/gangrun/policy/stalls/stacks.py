"""A job's processes and their stacks in words, and the jobs whose stacks differ from the rest."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gangrun.policy.stalls.verdict import Process

_STATES = {
    "R": "running",
    "S": "asleep",
    "D": "waiting for a disk or a driver",
    "T": "stopped by a signal",
    "t": "stopped by a debugger",
    "Z": "ended",
}
_LIBRARY = re.compile(r"-packages/|/lib(64)?/python\d|^<frozen ")
_COLLECTIVE = re.compile(r"all_?reduce|all_?gather|reduce_scatter|barrier|broadcast|_run_backward")
_PACKAGE = re.compile(r"(?<=-packages/)[^/]+")
_Frames = Sequence[Sequence[Any]]


def text(processes: Sequence[Process], *, whole: bool = False) -> str:
    """The most telling come first, since a screen has room for few. Like processes stand once."""
    ordered = sorted(processes, key=_interest, reverse=True)
    blocks = Counter("\n".join(_process(process, whole)) for process in ordered)
    lines = (f"{count} x {block}" if count > 1 else block for block, count in blocks.items())
    return "\n".join(lines) or "its processes could not be seen"


def is_stopped(processes: Sequence[Process]) -> bool:
    return any(process["state"] in ("T", "t") for process in processes)


def unlike_the_rest(processes: Mapping[str, Sequence[Process]], *, surely: bool) -> list[str]:
    """With no records: the jobs that are stopped, or are somewhere else than the most.

    It is only sure of the latter if those seem to be in a collective.
    """
    if stopped := [job for job, own in processes.items() if is_stopped(own)]:
        return stopped
    jobs: dict[str, list[str]] = {}
    for job, own in processes.items():
        jobs.setdefault(str([p["threads"][0] for p in own if p.get("threads")]), []).append(job)

    def weight(frames: str) -> tuple[bool, int]:
        return bool(_COLLECTIVE.search(frames)), 0 if surely else len(jobs[frames])

    most = max(map(weight, jobs), default=(False, 0))
    return [job for frames, own in jobs.items() if weight(frames) < most for job in own]


def _interest(process: Process) -> tuple[bool, ...]:
    threads = process.get("threads") or ()
    is_users = any(map(_has_own_code, threads))
    return is_stopped([process]), bool(process.get("done")), is_users, bool(threads)


def _process(process: Process, whole: bool) -> Iterator[str]:
    state = _STATES.get(process["state"], "ended")
    is_holding = process.get("is_silent") and process.get("threads")
    yield f"{process['name']}, {state}" + " with the GIL held" * bool(is_holding)
    main, *others = process.get("threads") or [()]
    yield from _frames(main, whole)
    # An installed trainer has no code of the user's, and may work beside an idle main thread.
    is_installed = "rank" in process and not _has_own_code(main)
    deepest = max([main, *others], key=len) if is_installed else None
    for frames in others:
        if whole or frames is deepest or _has_own_code(frames):
            yield "  another thread:"
            yield from (f"  {line}" for line in _frames(frames, whole))


def _frames(frames: _Frames, whole: bool) -> Iterator[str]:
    """The user's own, from the innermost on, and then where in a library that one is."""
    if whole:
        yield from (f"  {file}:{line} in {name}" for file, line, name in frames)
        return
    own = [n for n, (file, *_) in enumerate(frames) if not _is_library(file)]
    yield from (f"  {_place(*frames[n])}" for n in own)
    if shown := frames[: min(own[0], 1)] if own else [*frames[:1], *_caller(frames)]:
        yield f"  within {', from '.join(_place(*frame) for frame in shown)}"


def _caller(frames: _Frames) -> _Frames:
    """The frame that has called into the innermost package, or else the next one."""
    packages = [_PACKAGE.findall(file) for file, *_ in frames]
    outside = [f for f, name in zip(frames, packages, strict=True) if name not in ([], packages[0])]
    return outside[:1] or frames[1:2]


def _has_own_code(frames: _Frames) -> bool:
    return not all(_is_library(file) for file, *_ in frames)


@functools.lru_cache(maxsize=4096)
def _is_library(file: str) -> bool:
    return bool(_LIBRARY.search(file))


def _place(file: str, line: int, name: str) -> str:
    return f"{file.rpartition('/')[2]}:{line} in {name}"
