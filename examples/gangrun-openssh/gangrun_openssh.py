"""The backend `openssh`: the system's ssh, and so Kerberos and shared connections too."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs

import gangrun
from gangrun.events import Event


@gangrun.hookimpl
def gangrun_backends() -> Mapping[str, type[gangrun.Backend]]:
    return {"openssh": OpenSsh}


@attrs.frozen(kw_only=True)
class OpenSsh(gangrun.Backend):
    """The fields are the keys of the section `openssh`. `--hosts` sets the first."""

    hosts: Sequence[str] = ()
    options: Sequence[str] = ()
    python: str | None = None
    setup: Sequence[str] = ()
    forward: Sequence[str] = ("NCCL_", "HF_", "WANDB_")

    def check(self) -> Iterator[tuple[str, str]]:
        try:
            if not self.names():
                yield "hosts", "name some, as in --hosts 'gpu[1-4]'"
        except ValueError as error:
            yield "hosts", str(error)

    def names(self) -> list[str]:
        return list(dict.fromkeys(gangrun.expand_hosts(",".join(self.hosts))))

    def launcher(self) -> gangrun.Launcher:
        return gangrun.AgentLauncher(OpenSshTransport(self))


class OpenSshTransport(gangrun.Transport):
    def __init__(self, backend: OpenSsh) -> None:
        self._backend = backend

    def obtain(
        self, request: gangrun.Request, notify: Callable[[Event], None]
    ) -> Sequence[gangrun.Host]:
        return [gangrun.Host(name) for name in self._backend.names()[: request.n_nodes]]

    def open(self, host: gangrun.Host, python_args: Sequence[str]) -> gangrun.Stream:
        backend = self._backend
        env = {k: v for k, v in os.environ.items() if k.startswith(tuple(backend.forward))}
        shell = gangrun.RemoteShell(python=backend.python, setup=backend.setup, env=env)
        # It cannot prompt. For a second factor, log in first with a ControlMaster.
        ssh = ["ssh", "-T", "-o", "BatchMode=yes", *backend.options, "--", host.name]
        stream = gangrun.ProcessStream([*ssh, f"exec {shlex.join(shell.COMMAND)}"])
        with contextlib.suppress(OSError):  # If ssh has failed, gangrun shows what it said.
            stream.write(shell.script(python_args))
        return stream

    def close(self) -> None:
        """Nothing was borrowed, and gangrun closes the streams."""
