"""Small helpers for the wording of messages."""

import re
from collections.abc import Iterable, Sequence

CUT = " ... "
"""It stands for the middle of a long line."""
_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # Colours and the cursor,
    r"|\x1b[]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links and the clipboard,
    r"|\x1b[()][0-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # and all else, but tabs and line ends.
)


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` is probably a slip for."""
    import difflib

    matches = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown word: the nearest choice, or else all of them."""
    known = sorted(choices)
    if match := closest(word, known):
        return f"did you mean '{match}'?"
    return f"choose from {', '.join(known)}" if known else "none is defined here"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + f" and {len(items) - most} more" * (len(items) > most)


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s".removesuffix(" 0 s")
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")


def without_escapes(text: str) -> str:
    """Text that a terminal only shows: no colours, titles or other control characters."""
    return _ESCAPE.sub("", text)
