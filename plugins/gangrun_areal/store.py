"""A store that also keeps a run's servers where AReaL's trainers look for them."""

import contextlib
import json
import os
import re
import shutil
import socket
from collections.abc import Iterator, Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from gangrun import NameResolveError, NameResolver, name_resolver

_OF_RUN = re.compile(r"gangrun/v1/([^/]+)/")
_SERVER = re.compile(r"gangrun/v1/[^/]+/servers/([^/]+)/([0-9]+)")


class TrialStore(NameResolver):
    """`areal+nfs:///ROOT?trial=USER/EXPERIMENT/TRIAL`, or `areal+etcd://HOST:PORT?trial=...`.

    The option `trainer` names the role at whose restart the trial's entries are cleared, and with
    `servers=none` the run's services are not shown to AReaL.
    """

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        self._trial, self.trainer = options.get("trial", ""), options.get("trainer")
        self._publishes = options.get("servers") != "none"
        names = self._trial.split("/")
        if len(names) != 3 or {"", ".", ".."} & set(names):
            raise ValueError("expected the option ?trial=USER/EXPERIMENT/TRIAL")
        self._root = unquote(parts.path) if parts.scheme == "areal+nfs" else None
        inner = f"file://{parts.path}/.gangrun" if self._root else f"etcd://{parts.netloc}"
        self._store = name_resolver(inner)
        self.endpoints = self._store.endpoints
        self._servers: set[str] = set()
        self._claimed = False

    def begin(self, run_id: str) -> None:
        self._claim(run_id)
        self.clear()

    def keep_for(self, seconds: float) -> None:
        self._store.keep_for(seconds)

    def put(self, key: str, value: str) -> None:
        if not self._claimed and (run := _OF_RUN.match(key)):  # It has been adopted.
            self._claim(run[1])
        if self._publishes and (server := _SERVER.fullmatch(key)):
            self._publish(self._entry(server), json.loads(value)["address"])
        self._store.put(key, value)

    def delete(self, key: str) -> None:
        if server := _SERVER.fullmatch(key):
            self._withdraw(self._entry(server))
        self._store.delete(key)

    def subtree(self, root: str) -> dict[str, str]:
        return self._store.subtree(root)

    def watch(self, root: str, seen: Mapping[str, str], timeout: float | None) -> dict[str, str]:
        return self._store.watch(root, seen, timeout)

    def close(self) -> None:
        for name in list(self._servers) if self._root else ():  # etcd's go with their lease.
            self._withdraw(name)
        self._store.close()

    def _entry(self, server: re.Match[str]) -> str:
        return f"{self._trial}/gen_servers/{server[1]}-{server[2]}"

    def _claim(self, run_id: str) -> None:
        """Ours is put first, so that of two runs at least one sees the other."""
        root = f"gangrun/areal/{self._trial}"
        self._store.put(f"{root}/{run_id}", f"{socket.gethostname()} {_identity(os.getpid())}")
        for key, holder in self._store.subtree(root).items():
            host, pid, *started = holder.split()  # Earlier releases noted no start time.
            is_there = _identity(int(pid)).split()[: 1 + len(started)] == [pid, *started]
            is_gone = host == socket.gethostname() and not is_there
            if (other := key.rpartition("/")[2]) != run_id and not is_gone:
                raise NameResolveError(
                    f"the trial {self._trial} is in use by the run {other}, on {host};"
                    " stop that, or choose another trial_name"
                )
        self._claimed = True

    def clear(self) -> None:
        """Remove what earlier jobs of the trial have published, or a trainer would take it."""
        if self._root is None:
            for key in self._store.subtree(self._trial).keys() - self._servers:
                self._store.delete(key)
            return
        # Entries alone, since AReaL keeps checkpoints and logs under the same three names.
        for folder, _, files in os.walk(os.path.join(self._root, self._trial), topdown=False):
            with self._explained(), contextlib.suppress(FileNotFoundError):
                if "ENTRY" in files and os.path.relpath(folder, self._root) not in self._servers:
                    os.unlink(os.path.join(folder, "ENTRY"))
            with contextlib.suppress(OSError):
                os.rmdir(folder)

    def _publish(self, name: str, address: str) -> None:
        self._servers.add(name)
        if self._root is None:
            self._store.put(name, address)
            return
        folder = os.path.join(self._root, name)
        with self._explained():
            os.makedirs(folder, exist_ok=True)
            with open(f"{folder}/ENTRY.draft", "w") as file:
                file.write(address)
            os.replace(f"{folder}/ENTRY.draft", f"{folder}/ENTRY")

    def _withdraw(self, name: str) -> None:
        if self._root is None:
            self._store.delete(name)
        else:
            shutil.rmtree(os.path.join(self._root, name), ignore_errors=True)
        self._servers.discard(name)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise NameResolveError(f"cannot write to {error.filename}: {error.strerror}") from None


def _identity(pid: int) -> str:
    """A process's pid and its start in seconds from boot; or nothing, if it has ended."""
    import psutil

    with contextlib.suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return f"{pid} {process.create_time() - psutil.boot_time():.2f}"
    return ""
