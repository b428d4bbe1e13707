"""Lists of host names with ranges, such as `gpu[01-16,20],head`."""

import itertools
import math
import re

MOST_HOSTS = 10_000

_LONGEST_NAME = 1000
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")
_BRACKETS = re.compile(r"(\[[^\[\]:]*\])")  # With a colon, they hold an IPv6 address.
_SPAN = re.compile(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*")


def expand_hosts(text: str) -> list[str]:
    """The names, in order. A range keeps the width of its first number. Raises `ValueError`."""
    names: list[str] = []
    for item in _ITEM.findall(text):
        pieces = _BRACKETS.split(item)
        if item.count("[") != item.count("]"):
            raise ValueError(f"'{item[:40]}' has an odd bracket; write a range as in gpu[01-16]")
        if sum(map(len, pieces[::2])) + len(pieces) > _LONGEST_NAME:
            raise ValueError(f"'{item[:40]}...' is too long for a name; check it")
        choices: list[list[str]] = []
        for n, piece in enumerate(pieces):
            choices.append(_numbers(piece) if n % 2 else [piece])
            if len(names) + math.prod(map(len, choices)) > MOST_HOSTS:
                raise _too_many(item)
        names += map("".join, itertools.product(*choices))
    return names


def _numbers(brackets: str) -> list[str]:
    numbers: list[str] = []
    for span in brackets[1:-1].split(","):
        found = _SPAN.fullmatch(span)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise ValueError(
                f"'{brackets[:40]}' is not a range; write it as in [1-4] or [01-16,20]"
            )
        values = range(int(found[1]), int(found[2] or found[1]) + 1)
        if len(numbers) + len(values) > MOST_HOSTS:
            raise _too_many(brackets)
        numbers += (str(value).zfill(len(found[1])) for value in values)
    return numbers


def _too_many(text: str) -> ValueError:
    return ValueError(f"'{text[:40]}' makes over {MOST_HOSTS:,} hosts; check the range")
