"""`launch logs`: printing and following jobs' logs."""

import os
import time
from typing import BinaryIO

from gangrun.errors import Refusal, did_you_mean
from gangrun.operate.run_client import RunClient
from gangrun.record.directory import LOGS

_CHUNK = 1 << 20
_POLL, _STATE_POLL = 0.1, 2.0


def show(
    run: RunClient, wanted: str | None, out: BinaryIO, *, follow: bool, tail: int | None
) -> None:
    """Copy one job's log as it is, or several with each line's job in front."""
    names = {*_logs(run), *(job[key] for job in run.manifest["jobs"] for key in ("name", "role"))}
    if wanted and names and wanted not in names:
        raise Refusal(f"the run has no job or role '{wanted}'; {did_you_mean(wanted, names)}")
    paths = _logs(run).items() if tail is not None else ()
    offsets = {job: _start_of_tail(path, tail or 0) for job, path in paths}
    active, asked = follow, 0.0
    while True:
        if active and time.monotonic() - asked > _STATE_POLL:
            active, asked = run.state().active, time.monotonic()
        for job, path in _logs(run).items():
            if wanted in (None, job, job.partition("/")[0]):
                prefix = b"" if job == wanted else f"[{job}] ".encode()
                offsets[job] = _copy(path, offsets.get(job, 0), prefix, out, to_the_end=not active)
        out.flush()
        if not active:
            return
        time.sleep(_POLL)


def _logs(run: RunClient) -> dict[str, str]:
    folder = os.path.join(run.path, LOGS)
    parts = (name.rsplit(".", 2) for name in os.listdir(folder) if name.count(".") >= 2)
    jobs = sorted((role, int(n)) for role, n, kind in parts if kind == "log" and n.isdecimal())
    return {f"{role}/{n}": os.path.join(folder, f"{role}.{n}.log") for role, n in jobs}


def _copy(path: str, offset: int, prefix: bytes, out: BinaryIO, *, to_the_end: bool) -> int:
    """Copy a log from `offset` on, and return the new offset. A prefixed line waits for its end."""
    with open(path, "rb") as file:
        while data := os.pread(file.fileno(), _CHUNK, offset):
            if prefix:
                whole = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
                if not (data := whole or (data if to_the_end or len(data) == _CHUNK else b"")):
                    break
                lines = data.removesuffix(b"\n").split(b"\n")
                # Of a progress bar, only its latest state.
                latest = (line.rstrip(b"\r").rpartition(b"\r")[2] for line in lines)
                out.write(b"".join(prefix + line + b"\n" for line in latest))
            else:
                out.write(data)
            offset += len(data)
    return offset


def _start_of_tail(path: str, lines: int) -> int:
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        if not lines:
            return end
        end -= 1  # The last newline ends a line, and starts none.
        while end > 0:
            start = max(0, end - _CHUNK)
            data = os.pread(file.fileno(), end - start, start)
            if (found := data.count(b"\n")) >= lines:
                return start + len(data.rsplit(b"\n", lines)[0]) + 1
            lines, end = lines - found, start
    return 0
