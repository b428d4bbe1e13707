"""Making `Node`s of what the agents report, and choosing the address that each advertises."""

import ipaddress
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import attrs

from gangrun.agent import wire
from gangrun.errors import Refusal
from gangrun.jobs import Host, Node

_VIRTUAL = ("docker", "br-", "virbr", "veth", "cni", "flannel", "lxc", "podman", "usb")
_NEAR_PEERS = 100
_HostFacts = Mapping[Host, wire.Message]


@attrs.frozen
class _Address:
    """One address of a node. A higher score means that other nodes more likely reach it."""

    interface: str
    value: ipaddress.IPv4Interface | ipaddress.IPv6Interface
    score: int = 0


def nodes(hosts: _HostFacts, interface: str | None, peers: Collection[str] = ()) -> list[Node]:
    """`peers` are the addresses of the nodes that the run has already."""
    _refuse_duplicates(hosts)
    chosen = _pinned(hosts, interface) if interface else _best(hosts, peers)
    plain = (
        "memory",
        "python",
        "env",
        "cache",
        "scratch",
        "socket",
        "has_driver",
        "limits",
        "model",
        "near",
        "mark",
        "disk",
        "outlives_link",
    )
    return [
        Node(
            name=host.name,
            address=str(chosen[host].value.ip),
            interface=chosen[host].interface,
            devices=tuple(facts["devices"]),
            slots=host.slots,
            can_leave=host.can_leave,
            visibility=tuple(facts["visibility"]),
            cpus=tuple(facts["cpus"]),
            folder=_folder(host, facts),
            missing=frozenset(facts["missing"]),
            differs=facts.get("differs", {}),
            user=tuple(facts["user"]),
            present=tuple(facts["present"]),
            **{key: facts[key] for key in plain},
        )
        for host, facts in hosts.items()
    ]


def _folder(host: Host, facts: wire.Message) -> str | None:
    is_ours = (host.local or facts["folder"] == os.getcwd()) and not facts["is_copy"]
    return None if is_ours else str(facts["folder"])


def _refuse_duplicates(hosts: _HostFacts) -> None:
    owners: dict[tuple[str, str], Host] = {}
    for host, facts in hosts.items():
        for device in facts["devices"]:
            if (first := owners.setdefault((facts["machine"], device), host)) is not host:
                raise Refusal(f"{first.name} and {host.name} are the same machine; remove one")


def _pinned(hosts: _HostFacts, wanted: str) -> dict[Host, _Address]:
    try:
        subnet = ipaddress.ip_network(wanted, strict=False)
    except ValueError:
        subnet = None
    chosen, problems = {}, []
    for host, facts in hosts.items():
        own = list(_addresses(facts))
        if fits := [a for a in own if a.interface == wanted or (subnet and a.value.ip in subnet)]:
            chosen[host] = max(fits, key=lambda address: address.score)
        else:
            has = ", ".join(f"{address.interface} {address.value}" for address in own)
            problems.append(f"cluster.interface: {host.name} has no '{wanted}'; it has {has}")
    if problems:
        raise Refusal(*problems)
    return chosen


def _best(hosts: _HostFacts, peers: Collection[str]) -> dict[Host, _Address]:
    """Choose each node's address. Host names are no help: many resolve to 127.0.1.1."""
    machines = {facts["machine"]: facts for facts in hosts.values()}
    # An address that two machines have, as every docker0 has the same, leads to neither.
    holders = Counter(ip for f in machines.values() for ip in {a.value.ip for a in _addresses(f)})
    options = {
        host: [a for a in _addresses(f) if not a.value.ip.is_loopback and holders[a.value.ip] == 1]
        for host, f in hosts.items()
    }
    is_local = (h.local or _reached_at(f).startswith(("127.", "::1")) for h, f in hosts.items())
    if len(machines) == 1 and (all(is_local) or not all(options.values())):
        return dict.fromkeys(hosts, _Address("lo", ipaddress.ip_interface("127.0.0.1")))
    if unreachable := [host.name for host, addresses in options.items() if not addresses]:
        remedy = "has no address that is its own alone; choose one with cluster.interface"
        raise Refusal(*(f"{name} {remedy}" for name in unreachable))
    shared = set.intersection(*({a.value.network for a in own} for own in options.values()))
    votes: Counter[object] = Counter()
    for address in (a for own in options.values() for a in own if a.value.network in shared):
        has_peer = any(ipaddress.ip_address(peer) in address.value.network for peer in peers)
        votes[address.value.network] += address.score + _NEAR_PEERS * has_peer * (address.score > 0)
    subnet = max(votes, key=votes.__getitem__, default=None)
    return {
        host: max(own, key=lambda a: (a.value.network == subnet and votes[subnet] > 0, a.score))
        for host, own in options.items()
    }


def _addresses(facts: wire.Message) -> Iterator[_Address]:
    for interface, text in facts["addresses"]:
        value = ipaddress.ip_interface(text)
        score = (
            1
            + 8 * (str(value.ip) == _reached_at(facts))
            + 4 * (interface in facts["default_interfaces"])
            + 2 * (value.version == 4)
            - 4 * interface.startswith(_VIRTUAL)
        )
        yield _Address(interface, value, score)


def _reached_at(facts: wire.Message) -> str:
    """The node's end of the connection that its agent came through."""
    return "".join(facts["env"].get("SSH_CONNECTION", "").split()[2:3])
