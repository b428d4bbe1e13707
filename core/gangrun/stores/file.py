"""`file:///dir`: a store in a shared folder, with a file for each entry."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import parse_qs, quote, unquote, urlsplit

from gangrun.errors import NameResolveError
from gangrun.hooks import hookimpl
from gangrun.protocols import NameResolver
from gangrun.spec.values import seconds

_SUFFIX = ",entry"  # `quote` escapes commas, so no folder of ours ends in this.
_POLL = 0.1
_DEFAULT_TTL = "120"  # Twice the time for which NFS clients cache a file's age.


@hookimpl
def gangrun_name_resolvers() -> Mapping[str, Callable[[str], NameResolver]]:
    return {"file": FileStore}


class FileStore(NameResolver):
    """A `NameResolver` in a folder. Owners keep touching their files, and old ones are ignored."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        options = {name: values[-1] for name, values in parse_qs(parts.query).items()}
        self._root = os.path.normpath(unquote(parts.path))
        self._ttl = seconds(options.pop("ttl", _DEFAULT_TTL))
        if parts.netloc or not os.path.isabs(self._root):
            raise ValueError("expected three slashes and a whole path, as in file:///shared/names")
        if options or self._ttl < 1:
            raise ValueError("the only option is ttl, of 1 s or more, as in file:///names?ttl=60")
        self._lead = 0.0
        """By so many seconds, our files are dated ahead."""
        self._own: dict[str, str] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._toucher = threading.Thread(target=self._keep_fresh, name="gangrun-names", daemon=True)

    def keep_for(self, seconds: float) -> None:
        self._lead = max(seconds - self._ttl, 0)

    def put(self, key: str, value: str) -> None:
        with self._lock, self._explained():
            self._write(key, value)
            self._own[key] = value
            if self._toucher.ident is None:
                self._toucher.start()

    def delete(self, key: str) -> None:
        with self._lock, self._explained():
            self._own.pop(key, None)
            path = self._path(key) + _SUFFIX
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            with contextlib.suppress(OSError):
                while (path := os.path.dirname(path)) != self._root:
                    os.rmdir(path)

    def subtree(self, root: str) -> dict[str, str]:
        entries, oldest = {}, self._now() - self._ttl
        with self._explained():
            for folder, _, files in os.walk(self._path(root), onerror=_raise_unless_gone):
                for path in (os.path.join(folder, f) for f in files if f.endswith(_SUFFIX)):
                    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                        if os.fstat(file.fileno()).st_mtime > oldest:
                            key = os.path.relpath(path, self._root).removesuffix(_SUFFIX)
                            entries[unquote(key)] = file.read().decode()
        return entries

    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> dict[str, str]:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            with contextlib.suppress(NameResolveError):
                if (current := self.subtree(root)) != seen:
                    return current
            if time.monotonic() >= deadline:
                return dict(seen)
            time.sleep(_POLL)

    def close(self) -> None:
        self._closed.set()
        if self._toucher.ident is not None:
            self._toucher.join()
        for key in list(self._own):
            self.delete(key)

    def _path(self, key: str) -> str:
        parts = (quote(part, safe="") for part in key.split("/"))
        return os.path.join(self._root, *("%2E" + p[1:] if p[:1] == "." else p for p in parts))

    def _write(self, key: str, value: str) -> None:
        path = self._path(key)
        draft = f"{path},{os.urandom(4).hex()}"
        for tries_left in reversed(range(5)):
            try:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(draft, "xb") as file:
                    file.write(value.encode())
                self._touch(draft)
                os.replace(draft, path + _SUFFIX)
                return
            except FileNotFoundError:  # Another run has just removed an empty folder.
                if not tries_left:
                    raise
            finally:
                with contextlib.suppress(OSError):  # It is still there if the disk is full.
                    os.unlink(draft)

    def _touch(self, path: str) -> None:
        os.utime(path, (later := self._now() + self._lead, later) if self._lead else None)

    def _now(self) -> float:
        """The time by the file server's clock, since that is what stamps the files."""
        try:
            os.utime(self._root)
            return os.stat(self._root).st_mtime
        except OSError:
            return time.time()

    def _keep_fresh(self) -> None:
        while not self._closed.wait(self._ttl / 5):
            with self._lock:
                for key, value in self._own.items():
                    try:
                        self._touch(self._path(key) + _SUFFIX)
                    except OSError:
                        with contextlib.suppress(OSError):
                            self._write(key, value)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"cannot use the folder {self._root}: {error.strerror}"
            raise NameResolveError(f"{problem}; check that it is mounted and writable") from None


def _raise_unless_gone(error: OSError) -> None:
    """An outage must not pass for an empty store."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
