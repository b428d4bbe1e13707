"""The backend `ssh`: any hosts that `ssh HOST` reaches with a key."""

import fnmatch
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

import gangrun
from gangrun import Backend, Launcher, Node, Preview, Request, RunSpec, hookimpl

if TYPE_CHECKING:
    from gangrun_ssh.hosts import Target


@hookimpl
def gangrun_backends() -> Mapping[str, type[Backend]]:
    return {"ssh": Ssh}


@hookimpl
def gangrun_review(spec: RunSpec) -> Iterator[str]:
    if spec.backend != "ssh":
        return
    section = spec.backend_options.get("ssh", {})
    if spec.snapshot and section.get("workdir"):
        raise gangrun.Refusal("ssh.workdir: `snapshot` chooses the folder; remove one of them")
    patterns = section.get("forward") or ()
    forwarded = gangrun.forwarded_variables(
        [patterns] if isinstance(patterns, str) else map(str, patterns)
    )
    for name in fnmatch.filter(os.environ, "*_VISIBLE_DEVICES"):
        is_handled = name in forwarded or name in str(section.get("setup"))
        if os.environ[name] and not is_handled and not name.startswith("NVIDIA"):
            yield f"{name} does not reach the hosts; to use it there, add --set ssh.forward={name}"


@attrs.frozen(kw_only=True)
class Ssh(Backend):
    """The backend, whose fields are the `ssh` section. `docs/backends.md` explains each."""

    hosts: Sequence[str] = ()
    hostfile: str | None = None
    exclude: Sequence[str] = ()
    config: str | None = None
    python: str | None = None
    workdir: str | None = None
    sync: bool = False
    setup: Sequence[str] = ()
    forward: Sequence[str] = ()

    def _targets(self) -> list["Target"]:
        from gangrun_ssh import hosts

        found = hosts.read(self.hosts, self.hostfile)[0]
        return [target for target in found if target.name not in self.exclude]

    def check(self) -> Iterator[tuple[str, str]]:
        from gangrun_ssh import hosts

        if bool(self.hosts) == bool(self.hostfile):
            yield "hosts", "give either --hosts 'gpu[1-4]' or --hostfile FILE"
        else:
            key = "hostfile" if self.hostfile else "hosts"
            yield from ((key, mistake) for mistake in hosts.read(self.hosts, self.hostfile)[1])
        if self.exclude:
            names = {target.name for target in hosts.read(self.hosts, self.hostfile)[0]}
            if names and (unknown := sorted(set(self.exclude) - names)):
                yield "exclude", f"{unknown[0]} is not among the hosts; check its name"
            elif names and names <= set(self.exclude):
                yield "exclude", "it leaves no host; remove some"
        if self.config and not os.access(os.path.expanduser(self.config), os.R_OK):
            yield "config", f"cannot read {self.config}; give the path of an ssh_config file"
        if self.sync and self.workdir:
            yield "workdir", "`sync` chooses the folder; remove one of them"

    def preview(self, request: Request) -> Preview | None:
        from gangrun_ssh import hosts

        targets = hosts.choose(self._targets(), request)
        if request.gpus_per_node is None and any(target.slots is None for target in targets):
            return None
        python = self.python or sys.executable
        return Preview(
            [
                Node(
                    name=t.name,
                    address=t.host,
                    slots=request.gpus_per_node if t.slots is None else t.slots,
                    python=python,
                )
                for t in targets
            ]
        )

    def launcher(self) -> Launcher:
        from gangrun_ssh.transport import SshTransport

        shell = gangrun.RemoteShell(
            folder=self.workdir,
            python=self.python,
            env=gangrun.forwarded_variables(self.forward),
            setup=self.setup,
        )
        targets = self._targets()
        return gangrun.AgentLauncher(SshTransport(targets, self.config, shell, sync=self.sync))
