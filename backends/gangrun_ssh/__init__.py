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
    """The backend, whose fields are the `ssh` section."""

    hosts: Sequence[str] = ()
    """The hosts, as in `gpu[01-16],user@head:2222,[fd00::1]:22`."""
    hostfile: str | None = None
    """A file with a host on each line, and `#` comments. To use N devices of one, add `slots=N` or
    `max_slots=N`, or name it N times."""
    exclude: Sequence[str] = ()
    """Hosts of the list or the file to leave out."""
    config: str | None = None
    """An ssh_config file, in place of your own."""
    python: str | None = None
    """The interpreter. By default, the first that exists of one that `setup` activates, the path of
    your own, and `python3`."""
    workdir: str | None = None
    """Where jobs run. By default, the current folder; on a host that lacks it, the home folder,
    where a relative script is refused."""
    sync: bool = False
    """Copy the current folder to each host, and run there."""
    setup: Sequence[str] = ()
    """Lines for a login bash on each host, such as `conda activate rl`. Jobs inherit the result. A
    stop does not interrupt a line."""
    forward: Sequence[str] = ()
    """More of your variables for the hosts, such as `[MY_*, http_proxy]`."""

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
