"""The backend `local`: this machine."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence

import attrs

import gangrun
from gangrun import (
    Backend,
    Host,
    Launcher,
    Node,
    Preview,
    Refusal,
    Request,
    Stream,
    Transport,
    hookimpl,
)
from gangrun.events import Event

_NAME = "localhost"
_ALONE = "the backend local has one node; for more, start a run with --backend"


@hookimpl
def gangrun_backends() -> Mapping[str, type[Backend]]:
    return {"local": Local}


@attrs.frozen
class Local(Backend):
    """The backend. It has no options."""

    def launcher(self) -> Launcher:
        return gangrun.AgentLauncher(LocalTransport())

    def preview(self, request: Request) -> Preview | None:
        if (request.min_nodes or request.n_nodes or 1) == 1:
            return None
        names = (f"node{number}" for number in range(request.n_nodes or 1))
        nodes = [Node(name=name, address=name, python=sys.executable) for name in names]
        return Preview(nodes, f"To run this, choose a backend that has {len(nodes)} nodes.")


class LocalTransport(Transport):
    """Runs one agent, as a child process."""

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        if (least := request.min_nodes or request.n_nodes or 1) > 1:
            raise Refusal(
                f"cluster.n_nodes is {least}, but the backend local has one node;"
                " choose another with --backend"
            )
        return [Host(_NAME, local=True)]

    def hosts_named(self, names: Sequence[str]) -> Sequence[Host]:
        raise Refusal(_ALONE)

    def request_hosts(self, count: int) -> None:
        raise Refusal(_ALONE)

    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        return gangrun.ProcessStream([sys.executable, *python_args], os.environ)
