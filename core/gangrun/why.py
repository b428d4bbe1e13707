"""The answer to `launch why`, as data and as a screen of text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gangrun.wording import counted, listed

_MOST_SENTENCES, _MOST_LINES, _LINES_OF_A_STACK = 6, 24, 7


class Stall(NamedTuple):
    """Something that jobs are waiting for."""

    role: str
    """It is empty if the whole run waits."""
    culprits: Sequence[str]
    """The jobs that hold the others up. There are none if the wait is for something outside."""
    waiting: Sequence[str]
    what: str
    stacks: Mapping[str, str]
    """By job, the culprits first."""


class Straggler(NamedTuple):
    """A rank that is steadily slower than its peers."""

    job: str
    slowdown: float
    """How much longer its work takes than theirs: 0.3 is 30%."""
    node: str
    devices: Sequence[str]


class Why(NamedTuple):
    """What a run is waiting for, and who is slow. `str` gives what `launch why` prints."""

    stalls: Sequence[Stall]
    stragglers: Sequence[Straggler] = ()
    stacks: Mapping[str, str] = {}
    """Those of the running jobs that are in no stall, and whose collectives cannot be seen."""
    notes: Sequence[str] = ()
    """What could not be seen, and why."""
    balance: str = ""
    """A sentence, if the trainer has mostly waited for its servers, or they for it."""

    @classmethod
    def of_run(cls, reason: str) -> "Why":
        return cls([Stall("", (), (), reason or "the run waits for its nodes", {})])

    def as_data(self) -> dict[str, Any]:
        lists = {"stalls": self.stalls, "stragglers": self.stragglers}
        return self._asdict() | {key: [one._asdict() for one in own] for key, own in lists.items()}  # type: ignore[attr-defined]

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Why":
        stalls, slow = [Stall(**s) for s in data["stalls"]], data["stragglers"]
        return cls(
            stalls, [Straggler(**s) for s in slow], data["stacks"], data["notes"], data["balance"]
        )

    def __str__(self) -> str:
        sentences = [*(stall.what for stall in self.stalls), *map(_slowness, self.stragglers)]
        sentences += filter(None, [self.balance])
        lines = sentences[:_MOST_SENTENCES] or ["no job is known to wait for another, or to lag"]
        if more := sentences[_MOST_SENTENCES:]:
            lines.append(f"and {len(more)} more; see --json")
        lines += self.notes[:2]
        stacks = {job: text for stall in self.stalls for job, text in stall.stacks.items()}
        shown = distinct(stacks or self.stacks, _MOST_LINES - len(lines) - 1)
        return "\n".join([*lines, *([""] if (rest := list(shown)) else []), *rest])


def distinct(stacks: Mapping[str, str], room: int) -> Iterator[str]:
    """Each distinct stack once, under the jobs that have it, in so many lines at most."""
    jobs: dict[str, list[str]] = {}
    for job, text in stacks.items():
        jobs.setdefault(text, []).append(job)
    for done, (text, names) in enumerate(jobs.items()):
        first, *frames = text.splitlines()
        frames = frames[: room - 2 if len(jobs) == 1 else _LINES_OF_A_STACK]
        if (room := room - len(frames) - 1) < 1:
            yield f"and {counted(len(jobs) - done, 'more stack')}"
            return
        yield from (f"{listed(names, 4)}: {first}", *frames)


def _slowness(slow: Straggler) -> str:
    where = slow.node + f", device {','.join(slow.devices)}," * bool(slow.devices)
    return f"{slow.job} on {where} is steadily {slow.slowdown:.0%} slower than its peers"
