"""The hosts that the user names, in a list or in a hostfile."""

import ipaddress
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs

from gangrun import Refusal, Request, expand_hosts, read_text

_TARGET = re.compile(
    r"(?:(?P<user>[^-\s][^\s]*)@)?"
    r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>\w[\w.+-]*))(?::(?P<port>[0-9]{1,5}))?"
)
_SLOTS = re.compile(r"(?i)(max[-_])?slots=([0-9]{1,4})")
_MOST_MISTAKES, _MOST_HOSTS, _MOST_ENTRIES = 20, 10_000, 100_000
_SSH_PORT = 22


@attrs.frozen
class Target:
    """One host as the user has named it."""

    host: str
    user: str | None = None
    port: int | None = None
    slots: int | None = None
    name: str = ""
    """The node's name: the host, with the port or the user only if another has that host too."""

    @classmethod
    def parse(cls, text: str) -> "Target":
        """`[user@]host[:port]`, where an IPv6 address needs brackets only before a port."""
        user, at, rest = text.rpartition("@")
        bare_ipv6 = rest.count(":") > 1 and "[" not in rest
        found = _TARGET.fullmatch(f"{user}{at}[{rest}]" if bare_ipv6 else text)
        if not found or (found["bracketed"] and not _is_address(found["bracketed"])):
            raise ValueError(f"'{text}' is not a host; write name, user@name:port or [::1]:22")
        port = int(found["port"]) if found["port"] else None
        if port is not None and not _SSH_PORT <= port < 65536:
            raise ValueError(f"in '{text}', {port} is no SSH port; for devices, write slots={port}")
        return cls(found["host"] or found["bracketed"], found["user"], port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host and self.port else self.host
        return (
            (f"{self.user}@" if self.user else "") + host + (f":{self.port}" if self.port else "")
        )


def read(listed: Sequence[str], hostfile: str | None) -> tuple[list[Target], list[str]]:
    """The hosts, and the mistakes in them."""
    mistakes: list[str] = []
    try:
        lines = list(_numbered(hostfile)) if hostfile else [("", item) for item in listed]
    except ValueError as error:
        return [], [str(error)]
    targets: dict[str, Target] = {}
    entries = itertools.count(1)
    for where, line in lines:
        if len(mistakes) >= _MOST_MISTAKES:
            break
        try:
            for target in _entry(line, one_item=bool(hostfile)):
                if next(entries) > _MOST_ENTRIES or len(targets) > _MOST_HOSTS:
                    return [], [f"{where}there are over {_MOST_HOSTS:,} hosts; check the ranges"]
                earlier = targets.get(str(target))
                targets[str(target)] = _merged(earlier, target, hostfile) if earlier else target
        except ValueError as error:
            mistakes.append(f"{where}{error}")
    if not targets and not mistakes:
        mistakes.append(f"{hostfile or 'the list'} names no host; add some")
    uses = Counter(target.host for target in targets.values())
    named = [attrs.evolve(t, name=t.host if uses[t.host] == 1 else k) for k, t in targets.items()]
    return named, mistakes


def choose(targets: Sequence[Target], request: Request) -> Sequence[Target]:
    if (least := request.min_nodes or request.n_nodes or 0) > len(targets):
        raise Refusal(
            f"cluster.n_nodes is {least}, but the hosts are only {len(targets)};"
            " name more, or ask for fewer"
        )
    return targets[: request.n_nodes]


def _numbered(path: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if entry := line.partition("#")[0].strip():
            yield f"{path}, line {number}: ", entry


def _entry(line: str, *, one_item: bool) -> list[Target]:
    counts: dict[bool, int] = {}
    words: list[str] = []
    for word in "=".join(part.strip() for part in line.split("=")).split():
        if found := _SLOTS.fullmatch(word):
            counts[bool(found[1])] = int(found[2])
        elif "=" in word or (one_item and words and not words[-1].endswith(",")):
            raise ValueError(f"did not expect '{word}'; write HOST, or HOST slots=N")
        else:
            words.append(word)
    if not words:
        raise ValueError("the host is missing; write HOST slots=N")
    slots = min(counts.values(), default=None)  # `max_slots` is a limit too.
    return [attrs.evolve(Target.parse(n), slots=slots) for n in expand_hosts(" ".join(words))]


def _merged(earlier: Target, again: Target, hostfile: str | None) -> Target:
    """MPI and PBS name a host once for each of its slots."""
    if not hostfile or again.slots is not None:
        raise ValueError(f"{again} is named twice; remove one")
    return attrs.evolve(earlier, slots=(earlier.slots or 1) + 1)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
