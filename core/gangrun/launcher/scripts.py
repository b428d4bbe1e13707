"""Seeing to it that hosts run the scripts and the modules that were launched."""

import os
import sys
from collections.abc import Collection, Mapping

from gangrun.agent import wire
from gangrun.jobs import MISSING, Host


def import_path() -> list[str]:
    """The folders of our Python's path that are part of the code, as editable installs are."""
    here = os.path.join(os.getcwd(), "")
    inside = (os.path.join(path, "") for path in sys.path[1:] if "-packages" not in path)
    return [
        path
        for path in inside
        if path.startswith(here) and not path.startswith(sys.base_prefix + "/lib")
    ]


def to_compare(host: Host, scripts: Collection[str], has_snapshot: bool) -> list[str]:
    """A copy of ours needs no comparison, and neither does our own machine."""
    is_copy = host.has_code or has_snapshot
    return [s for s in sorted(scripts) if not host.local and (s[0] in "/~" or not is_copy)]


def differences(
    asked: Mapping[str, Collection[str]], answers: Mapping[str, wire.Message]
) -> dict[str, dict[str, str]]:
    """By host and script, the difference in words.

    A host that was given a folder of its own is compared with other hosts, and any other with us.
    """
    if not (scripts := {script for own in asked.values() for script in own}):
        return {}
    from gangrun.agent.sources import checksums

    ours, first = checksums(scripts), dict[str, str]()
    found: dict[str, dict[str, str]] = {host: {} for host in answers}
    for host, answer in answers.items():
        is_like_us = answer["is_astray"] or answer["folder"] == os.getcwd()
        for script in asked[host]:
            own = answer["checksums"].get(script, {})
            if is_like_us and script in ours:
                model, whose = ours[script], "the one that you launched"
            elif own:
                other = first.setdefault(script, host)
                model, whose = answers[other]["checksums"][script], f"{other}'s"
            else:
                continue
            if file := next((f for f in (*model, *own) if own.get(f) != model.get(f)), None):
                how = f"differs from {whose}" if file in own else MISSING
                how = "is not in the folder where jobs would run" if answer["is_astray"] else how
                found[host][script] = f"{file} {how}"
    return found
