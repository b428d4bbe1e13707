"""Reading a command that starts with Python."""

import re
from collections.abc import Sequence

_SWITCHES = re.compile(r"-[bBdEIOPqsSuv]+|-[WX].+")
_ISOLATING = re.compile(r"-[bBdOPqsuv]*[EIS]")


def program_start(words: Sequence[str]) -> int | None:
    """Where the script, `-m` or `-c` stands, after the interpreter and its options."""
    at = 1
    while at < len(words) and words[at].startswith("-"):
        if words[at] in ("-m", "-c"):
            return at if at + 1 < len(words) else None
        if words[at] not in ("-W", "-X") and not _SWITCHES.fullmatch(words[at]):
            return None
        at += 2 if words[at] in ("-W", "-X") else 1
    return at if at < len(words) else None


def can_stand_by(words: Sequence[str]) -> bool:
    """Whether it runs a program, in a Python that reads PYTHONPATH and imports `site`."""
    at = program_start(words)
    return at is not None and not any(map(_ISOLATING.match, words[1:at]))
