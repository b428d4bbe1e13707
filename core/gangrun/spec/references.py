"""References such as `{port}` and `{judge.addrs}`: finding, checking and filling them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

import attrs

from gangrun.jobs import in_url
from gangrun.wording import closest, did_you_mean

OWN = ("host", "port", "index", "count")
RESERVED = (*OWN, "env")
_OF_ROLE = ("host", "port", "addrs")
# After a dollar sign, braces are a shell's.
_BRACES = re.compile(r"(?<!\$)\{([A-Za-z_][\w-]*(?:\.[\w-]+){0,2})\}", re.ASCII)
_TYPO_CUTOFF = 0.75


@attrs.frozen
class Reference:
    """One parsed reference."""

    role: str | None
    """None for the job's own."""
    field: str
    name: str | None = None
    """Of a port or a variable."""


def find(text: str, roles: Collection[str]) -> Iterator[Reference]:
    return filter(None, (_parse(inside, roles) for inside in _BRACES.findall(text)))


def fill(text: str, roles: Collection[str], value: Callable[[Reference], object]) -> str:
    def replace(found: re.Match[str]) -> str:
        reference = _parse(found[1], roles)
        if not reference:
            return found[0]
        is_host = reference.field == "host" or reference.name == "GANGRUN_HOST"
        before, after = text[max(found.start() - 3, 0) : found.start()], text[found.end() :][:2]
        needs_brackets = is_host and (before == "://" or re.fullmatch(r":[{$\d]", after))
        return (in_url if needs_brackets else str)(str(value(reference)))

    return _BRACES.sub(replace, text) if "{" in text else text


def mistakes(text: str, own: str, ports: Mapping[str, Collection[str]]) -> Iterator[str]:
    """The mistakes in a text's references. `ports` has the port names of every role."""
    for inside in _BRACES.findall(text):
        reference = _parse(inside, ports)
        if reference and reference.field == "port" and reference.name:
            role = reference.role or own
            if reference.name not in ports[role]:
                remedy = did_you_mean(reference.name, ports[role])
                yield f"{{{inside}}}: '{reference.name}' is not in roles.{role}.ports; {remedy}"
        elif not reference and (meant := _typo_for(inside, ports)):
            yield (
                f"{{{inside}}} is not a reference; did you mean '{{{meant}}}'?"
                " To keep the braces, write the word as {text: ...}"
            )


def near_misses(text: str) -> Iterator[tuple[str, str]]:
    """Braces such as `{prot}`, each with the job's own reference that it may be a slip for."""
    for inside in _BRACES.findall(text):
        for name in OWN if inside not in OWN else ():
            if sorted(inside.lower().removesuffix("s")) == sorted(name):
                yield inside, name


def _parse(inside: str, roles: Collection[str]) -> Reference | None:
    match inside.split("."):
        case [field] if field in OWN:
            return Reference(None, field)
        case ["port" | "env" as field, name]:
            return Reference(None, field, name)
        case [role, field] if role in roles and field in _OF_ROLE:
            return Reference(role, field)
        case [role, "port", name] if role in roles:
            return Reference(role, "port", name)
    return None


def _typo_for(inside: str, roles: Collection[str]) -> str | None:
    role, *rest = inside.split(".")
    if not rest:
        return None
    if role in roles:
        field = closest(rest[0], _OF_ROLE, _TYPO_CUTOFF)
        guess = ".".join([role, field or "", *rest[1:]])
    else:
        guess = ".".join([closest(role, roles, _TYPO_CUTOFF) or "", *rest])
    return guess if _parse(guess, roles) else None
