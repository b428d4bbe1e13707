"""Choosing the address that each node advertises."""

import ipaddress
from collections.abc import Mapping, Sequence

from gangrun.agent import wire
from gangrun.errors import Refusal


def choose(nodes: Mapping[str, wire.Message], wanted: str | None) -> dict[str, tuple[str, str]]:
    """The interface and the address of each node, from what their agents found."""
    if wanted is None:
        return dict.fromkeys(nodes, ("lo", "127.0.0.1"))
    chosen, problems = {}, []
    for name, facts in nodes.items():
        if match := _matching(facts["addresses"], wanted):
            chosen[name] = match
        else:
            has = ", ".join(f"{interface} {address}" for interface, address in facts["addresses"])
            problems.append(
                f"cluster.interface: nothing on {name} matches '{wanted}'; it has {has}"
            )
    if problems:
        raise Refusal(*problems)
    return chosen


def _matching(addresses: Sequence[Sequence[str]], wanted: str) -> tuple[str, str] | None:
    try:
        subnet = ipaddress.ip_network(wanted, strict=False)
    except ValueError:
        subnet = None
    for interface, text in addresses:
        address = ipaddress.ip_interface(text).ip
        if interface == wanted or (subnet is not None and address in subnet):
            return interface, str(address)
    return None
