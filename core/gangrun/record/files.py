"""Appending to many files, with few of them open."""

import contextlib
import os
import threading
from collections.abc import Callable

_MOST_OPEN = 128
_LONGEST_LINE = 1 << 20


class Files:
    """Appends to files, from any thread. They are for the owner alone, since jobs print secrets."""

    def __init__(self, on_error: Callable[[str, OSError], None], folder_mode: int = 0o700) -> None:
        self._on_error, self._folder_mode = on_error, folder_mode
        self._open: dict[str, int] = {}
        self._unfinished: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def append(self, path: str, data: bytes) -> None:
        try:
            with self._lock:
                if path in self._open and not os.fstat(self._open[path]).st_nlink:
                    os.close(self._open.pop(path))
                fd = self._open.pop(path) if path in self._open else self._opened(path)
                self._open[path] = fd
                while data:
                    data = data[os.write(fd, data) :]
        except OSError as error:
            self._on_error(path, error)

    def append_lines(self, path: str, job: str, data: bytes | None) -> None:
        """Append whole lines to a file that several jobs share. None marks the job's end."""
        text = self._unfinished.pop(job, b"") + (data or b"")
        whole = text.rfind(b"\n") + 1
        if data is not None and whole < len(text) <= whole + _LONGEST_LINE:
            text, self._unfinished[job] = text[:whole], text[whole:]
        if text:
            self.append(path, text)

    def close_removed(self) -> None:
        """Let go of files that were removed or renamed. That frees their space."""
        with self._lock:
            for path, fd in list(self._open.items()):
                with contextlib.suppress(OSError):
                    if not (os.path.exists(path) and os.path.samestat(os.stat(path), os.fstat(fd))):
                        os.close(self._open.pop(path))

    def close(self) -> None:
        with self._lock:
            while self._open:
                with contextlib.suppress(OSError):
                    os.close(self._open.popitem()[1])

    def _opened(self, path: str) -> int:
        if len(self._open) >= _MOST_OPEN:
            os.close(self._open.pop(next(iter(self._open))))
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            os.makedirs(folder, self._folder_mode, exist_ok=True)
        return private(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
