"""A host's ssh_config settings, as `ssh -G` prints them. Only OpenSSH reads all its syntax."""

import os
import pwd
import re
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence

import attrs

from gangrun_ssh.hosts import Target

_USUAL = {
    "identityfile": ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"],
    "userknownhostsfile": ["~/.ssh/known_hosts"],
    "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
}
_CONNECT_TIMEOUT = 15.0


class Unreachable(Exception):
    """Why a host cannot be used, and what to do about it."""


@attrs.frozen
class Settings:
    """What OpenSSH would use to connect to one host."""

    target: Target
    _values: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, target: Target, config: str | None, via: Sequence[Target] = ()) -> "Settings":
        config = config and os.path.expanduser(config)
        if not shutil.which("ssh"):
            if config or os.path.exists(f"{_account().pw_dir}/.ssh/config"):
                raise Unreachable("ssh_config can be read only by `ssh`; install OpenSSH's client")
            return cls(target, _USUAL)
        options = {"-F": config, "-l": target.user, "-p": target.port}
        options["-J"] = ",".join(map(str, via))
        words = [str(word) for pair in options.items() if pair[1] for word in pair]
        answer = subprocess.run(
            ["ssh", "-G", "-T", *words, "--", target.host],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if answer.returncode:
            raise Unreachable(f"ssh_config is wrong: {' '.join(answer.stderr.split())}")
        values: dict[str, list[str]] = {}
        for key, _, value in (line.partition(" ") for line in answer.stdout.splitlines()):
            values.setdefault(key, []).append(value)
        return cls(target, values)

    @property
    def hostname(self) -> str:
        return self.get("hostname") or self.target.host

    @property
    def port(self) -> int:
        return int(self.get("port") or self.target.port or 22)

    @property
    def user(self) -> str:
        return self.get("user") or self.target.user or _account().pw_name

    @property
    def timeout(self) -> float:
        return float(self.get("connecttimeout") or 0) or _CONNECT_TIMEOUT

    @property
    def jumps(self) -> tuple[Target, ...]:
        hops = (self.expand(self.get("proxyjump"))).split(",")
        return tuple(Target.parse(hop.removeprefix("ssh://")) for hop in hops if hop)

    def get(self, key: str) -> str:
        value = self._values.get(key, [""])[0]
        return "" if value == "none" else value

    def paths(self, key: str) -> list[str]:
        values = self._values.get(key, [])
        listed = (
            self._split(value) if key.endswith("knownhostsfile") else [value] for value in values
        )
        return [self.expand(path, is_path=True) for paths in listed for path in paths]

    def _split(self, paths: str) -> list[str]:
        """`ssh -G` prints a list of paths without their quotes. A space may be part of a name."""
        found: list[str] = []
        for word in paths.split(" "):
            alone = (self.expand(path, is_path=True) for path in [word, *found[-1:]])
            if (
                not found
                or word.startswith(("/", "~", "%", "$"))
                or any(map(os.path.isfile, alone))
            ):
                found.append(word)
            else:
                found[-1] += f" {word}"
        return found

    def expand(self, text: str, *, is_path: bool = False, **more: str) -> str:
        account = _account()
        tokens = {
            "%": "%",
            "d": account.pw_dir,
            "h": self.hostname,
            "i": account.pw_uid,
            "k": self.get("hostkeyalias") or self.target.host,
            "L": socket.gethostname().partition(".")[0],
            "l": socket.gethostname(),
            "n": self.target.host,
            "p": self.port,
            "r": self.user,
            "u": account.pw_name,
            **more,
        }
        if is_path:  # OpenSSH takes the home from the account, whatever HOME says.
            text = os.path.expandvars(os.path.expanduser(re.sub(r"^~(?=/)", "%d", text)))
        return re.sub(r"%(.)", lambda token: str(tokens.get(token[1], token[0])), text)


def _account() -> pwd.struct_passwd:
    return pwd.getpwuid(os.getuid())
