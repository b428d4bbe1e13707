"""From the addresses in Paddle's flags to a backend and its nodes."""

import socket
from collections.abc import Iterable, Mapping
from typing import Any

from gangrun import Refusal

_LOCAL = "localhost"


class Hosts:
    """The addresses on a Paddle command line, and the backend that reaches them."""

    def __init__(self, addresses: Iterable[str], given: Mapping[str, Any]) -> None:
        self._addresses = list(dict.fromkeys(addresses))
        chosen = given.get("backend")
        self.is_local = chosen in (None, "local") and all(map(_is_own, self._addresses))
        self._backend = chosen or "ssh"
        if chosen == "local" and not self.is_local:
            raise Refusal("paddle: not all of those addresses are ours; drop --backend local")
        loopback = list(filter(_is_loopback, self._addresses))
        if loopback and not self.is_local and len(loopback) < len(self._addresses):
            raise Refusal(f"paddle: other hosts cannot reach {loopback[0]}; give its real address")

    def node(self, address: str) -> str:
        return _LOCAL if self.is_local else address

    def keys(self) -> dict[str, Any]:
        if not self.is_local:
            hosts = {"ssh": {"hosts": self._addresses}} if self._backend == "ssh" else {}
            return {"backend": self._backend, **hosts} if self._addresses else {}
        public = [a for a in self._addresses if not _is_loopback(a) and a[0].isdecimal()]
        return {"backend": "local", "cluster": {"interface": public[0] if public else None}}


def _is_loopback(address: str) -> bool:
    return address == _LOCAL or address.startswith("127.")


def _is_own(address: str) -> bool:
    """Only an address of ours can be bound. A name would need a name server, so none is tried."""
    if _is_loopback(address) or address == socket.gethostname():
        return True
    try:
        socket.inet_aton(address)
        with socket.socket() as trial:
            trial.bind((address, 0))
    except (OSError, ValueError):
        return False
    return True
