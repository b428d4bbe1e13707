"""`launch logs`: printing and following jobs' logs."""

import contextlib
import os
import time
from typing import BinaryIO

import attrs

from gangrun.errors import Refusal
from gangrun.jobs import role_of
from gangrun.operate.run_client import RunClient
from gangrun.record import attempts
from gangrun.record.directory import LOGS
from gangrun.record.reader import start_of_tail
from gangrun.wording import did_you_mean

_CHUNK = 1 << 20
_POLL, _STATE_POLL = 0.1, 2.0


def show(
    run: RunClient, wanted: str | None, out: BinaryIO, *, follow: bool, tail: int | None
) -> None:
    """Copy one job's log as it is, or several with each line's job in front."""
    names = {*_logs(run), *(job[key] for job in run.manifest["jobs"] for key in ("name", "role"))}
    if wanted and names and wanted not in names:
        raise Refusal(f"the run has no job or role '{wanted}'; {did_you_mean(wanted, names)}")

    def chosen() -> dict[str, str]:
        return {job: p for job, p in _logs(run).items() if wanted in (None, job, role_of(job))}

    paths = chosen().items() if tail is not None else ()
    readers = {job: _Reader(path, start_of_tail(path, tail or 0)) for job, path in paths}
    active, asked = follow, 0.0
    while True:
        if active and time.monotonic() - asked > _STATE_POLL:
            active, asked = run.state().active, time.monotonic()
        starts = attempts.starts(run.path, logs := chosen())
        for job, path in logs.items():
            prefix = b"" if job == wanted else f"[{job}] ".encode()
            reader = readers.setdefault(job, _Reader(path))
            with contextlib.suppress(FileNotFoundError):
                reader.copy(out, prefix, starts.get(job, []), to_the_end=not active)
        out.flush()
        if not active:
            return
        time.sleep(_POLL)


def _logs(run: RunClient) -> dict[str, str]:
    folder = os.path.join(run.path, LOGS)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    parts = (name.rsplit(".", 2) for name in names if name.count(".") >= 2)
    jobs = sorted((role, int(n)) for role, n, kind in parts if kind == "log" and n.isdecimal())
    return {f"{role}/{n}": os.path.join(folder, f"{role}.{n}.log") for role, n in jobs}


@attrs.define
class _Reader:
    """How far one log has been printed."""

    path: str
    offset: int = 0
    _place: dict[str, int] | None = None
    _marked: set[tuple[int, int]] = attrs.Factory(set)
    _is_mid_line: bool = False

    def copy(
        self, out: BinaryIO, prefix: bytes, starts: list[tuple[int, int]], *, to_the_end: bool
    ) -> None:
        """Print what is new, with a line at the start of each attempt."""
        if self._place and self._place != attempts.place(self.path, self.offset):
            self.offset = 0  # It was removed or cut, and has begun again.
        with open(self.path, "rb") as file:
            for offset, attempt in starts:
                if offset >= self.offset and (offset, attempt) not in self._marked:
                    self._copy(file, out, prefix, offset, to_the_end=True)
                    self._marked.add((offset, attempt))
                    out.write(
                        b"\n" * self._is_mid_line + prefix + b"--- attempt %d ---\n" % attempt
                    )
                    self._is_mid_line = False
            self._copy(file, out, prefix, os.fstat(file.fileno()).st_size, to_the_end=to_the_end)
        self._place = attempts.place(self.path, self.offset)

    def _copy(
        self, file: BinaryIO, out: BinaryIO, prefix: bytes, end: int, *, to_the_end: bool
    ) -> None:
        """A prefixed line waits for its end."""
        while data := os.pread(file.fileno(), min(_CHUNK, max(end - self.offset, 0)), self.offset):
            if prefix:
                whole = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
                if not (data := whole or (data if to_the_end or len(data) == _CHUNK else b"")):
                    break
                text = data.removesuffix(b"\n")
                if b"\r" in text:  # Of a progress bar, only its latest state.
                    lines = (line.rstrip(b"\r").rpartition(b"\r")[2] for line in text.split(b"\n"))
                    text = b"\n".join(lines)
                out.writelines((prefix, text.replace(b"\n", b"\n" + prefix), b"\n"))
            else:
                out.write(data)
                self._is_mid_line = not data.endswith(b"\n")
            self.offset += len(data)
