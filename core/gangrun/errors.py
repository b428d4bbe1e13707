"""The errors that reach users."""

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
