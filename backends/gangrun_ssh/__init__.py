"""The backend `ssh`: any hosts that `ssh HOST` reaches with a key."""

import fnmatch
import os
import sys
from collections.abc import Iterator, Mapping, Sequence

import attrs

import gangrun
from gangrun import Backend, Launcher, Node, Preview, Request, RunSpec, hookimpl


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
    config: str | None = None
    python: str | None = None
    workdir: str | None = None
    sync: bool = False
    setup: Sequence[str] = ()
    forward: Sequence[str] = ()

    def check(self) -> Iterator[tuple[str, str]]:
        from gangrun_ssh import hosts

        if bool(self.hosts) == bool(self.hostfile):
            yield "hosts", "give either --hosts 'gpu[1-4]' or --hostfile FILE"
        else:
            key = "hostfile" if self.hostfile else "hosts"
            yield from ((key, mistake) for mistake in hosts.read(self.hosts, self.hostfile)[1])
        if self.config and not os.access(os.path.expanduser(self.config), os.R_OK):
            yield "config", f"cannot read {self.config}; give the path of an ssh_config file"
        if self.sync and self.workdir:
            yield "workdir", "`sync` chooses the folder; remove one of them"

    def preview(self, request: Request) -> Preview | None:
        from gangrun_ssh import hosts

        targets = hosts.choose(hosts.read(self.hosts, self.hostfile)[0], request)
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
        from gangrun_ssh import hosts
        from gangrun_ssh.transport import SshTransport

        shell = gangrun.RemoteShell(
            folder=self.workdir,
            python=self.python,
            env=gangrun.forwarded_variables(self.forward),
            setup=self.setup,
        )
        targets = hosts.read(self.hosts, self.hostfile)[0]
        return gangrun.AgentLauncher(SshTransport(targets, self.config, shell, sync=self.sync))
