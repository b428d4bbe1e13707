"""The errors that reach users, and small helpers for the wording of messages."""

from collections.abc import Iterable, Sequence

_MOST_SHOWN = 300


class Refusal(Exception):
    """The run cannot start, and nothing was started. Each problem names its cause and remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        listed = [problem.replace("\n", "\n  ") for problem in self.problems[:_MOST_SHOWN]]
        return "\n  ".join([f"{len(self.problems)} problems:", *listed])


class SpecError(Refusal, ValueError):
    """The description of the run is wrong, whatever nodes it would get."""


class RunError(Exception):
    """The run has ended, and so cannot give what was asked of it. The message is its report."""


class NameResolveError(Exception):
    """The name-resolve store cannot be reached, or turned the request down."""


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
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
