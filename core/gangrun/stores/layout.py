"""Version 1 of the keys and values that a run publishes. `docs/discovery.md` is its contract."""

import json
from collections.abc import Mapping

import attrs

from gangrun.jobs import address_of


@attrs.frozen(kw_only=True)
class Server:
    """One gang of a service, as discovery offers it."""

    role: str
    index: int
    host: str
    port: int
    ports: Mapping[str, int] = attrs.field(factory=dict, hash=False)
    """Its named ports."""
    attempt: int = 0

    @property
    def address(self) -> str:
        return address_of(self.host, self.port)

    @property
    def url(self) -> str:
        return f"http://{self.address}"


def run_root(run_id: str) -> str:
    return f"gangrun/v1/{run_id}"


def about_root(run_id: str) -> str:
    return f"{run_root(run_id)}/about"


def about_entry(run_id: str, name: str, value: object) -> tuple[str, str]:
    return f"{about_root(run_id)}/{name}", json.dumps(value)


def services_in(about: Mapping[str, str]) -> list[str] | None:
    return next((json.loads(v) for k, v in about.items() if k.endswith("/services")), None)


def servers_root(run_id: str, role: str, *, waiting: bool = False) -> str:
    return f"{run_root(run_id)}/{'waiting' if waiting else 'servers'}/{role}"


def server_key(run_id: str, role: str, index: int, *, waiting: bool = False) -> str:
    return f"{servers_root(run_id, role, waiting=waiting)}/{index}"


def encode(server: Server) -> str:
    return json.dumps({"address": server.address, **attrs.asdict(server)})


def decode(entries: Mapping[str, str]) -> list[Server]:
    known = attrs.fields_dict(Server)  # A later release may add fields.
    values = map(json.loads, entries.values())
    servers = (Server(**{key: value[key] for key in known if key in value}) for value in values)
    return sorted(servers, key=lambda server: server.index)
