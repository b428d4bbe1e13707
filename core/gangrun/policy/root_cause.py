"""Telling the failure that was the cause from those that were its consequences."""

import re
import signal
from collections.abc import Iterable, Mapping, Sequence

import attrs

from gangrun.errors import listed
from gangrun.events import Exited, Stack
from gangrun.jobs import exit_code
from gangrun.policy.evidence import Tails, complaint

PATIENCE = 5.0
"""How long a job that may be the cause gets to finish dying, before we stop it."""
STACK_PATIENCE = 15.0
_MOST_SHOWN = 8
_RECENT = 10.0
"""A job that outlives its traceback by longer has handled the exception."""
_PEER_IS_GONE = re.compile(
    r"connection ?(reset|closed|refused|aborted)|broken ?pipe|remote ?(end closed|disconnected)"
    r"|server ?disconnected|remote process exited|ncclRemoteError|collective operation timeout"
    r"|timed out waiting|DistNetworkError|failed to recv|socket closed|peer closed"
    r"|internal server error|service unavailable",
    re.IGNORECASE,
)
_COLLECTIVE = re.compile(r"c10d|all_reduce|all_gather|barrier|broadcast|_run_backward")
_NEVER_SECONDARY = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


@attrs.frozen(kw_only=True)
class Failure:
    node: str
    job: str | None = None
    what: str
    exit_code: int = 1
    onset: float
    last_words: Sequence[str] = ()
    secondary: bool = False

    def __str__(self) -> str:
        return f"{self.job} on {self.node} {self.what}" if self.job else f"{self.node} {self.what}"


def of_exit(event: Exited, node: str, tails: Tails, now: float) -> Failure:
    if event.code < 0:
        what = f"was killed by {signal_name(-event.code)}"
    else:
        what = f"exited with code {event.code}" + ("" if event.code else " while it was needed")
    last_words = tails.last_words(event.job)
    return Failure(
        node=node,
        job=event.job,
        what=f"{what} ({event.hint})" if event.hint else what,
        exit_code=exit_code(event.code) or 1,
        onset=tails.raised_at(event.job, since=now - _RECENT) or now,
        last_words=last_words,
        secondary=-event.code not in _NEVER_SECONDARY and _blames_a_peer(last_words),
    )


def signal_name(signum: int) -> str:
    return signal.Signals(signum).name if signum in set(signal.Signals) else f"signal {signum}"


class Inquest:
    """Opened by the first failure. The first to exit need not be the first that went wrong."""

    def __init__(
        self, first: Failure, running: Iterable[tuple[str, str]], tails: Tails, now: float
    ) -> None:
        self._leading = first
        self.failures = [first]
        self._stacks: dict[str, Sequence[str] | None] = {}
        self._nodes: Mapping[str, str] = {}
        self._suspects: dict[str, Failure] = {}
        for job, node in running:
            raised = tails.raised_at(job, since=now - _RECENT)
            if raised is not None and raised < first.onset:
                words = tails.last_words(job)
                self._suspects[job] = Failure(
                    node=node,
                    job=job,
                    what=f"raised this before {first.job} failed, though it did not exit",
                    exit_code=first.exit_code,
                    onset=raised,
                    last_words=words,
                    secondary=_blames_a_peer(words),
                )

    @classmethod
    def of_hang(cls, hang: Failure, nodes: Mapping[str, str]) -> "Inquest":
        """It waits for the stacks of the jobs in `nodes`."""
        opened = cls(hang, (), Tails(), hang.onset)
        opened._stacks, opened._nodes = dict.fromkeys(nodes), nodes
        return opened

    def concerns(self, job: str) -> bool:
        return job in self._stacks

    def add_stack(self, stack: Stack) -> None:
        if stack.job in self._stacks:
            self._stacks[stack.job] = tuple(stack.frames)

    def add(self, failure: Failure) -> None:
        self.failures.append(failure)
        if failure.job is None:  # A lost node explains a hang, and all that blames a peer.
            self._leading = failure if self._stacks else self._leading
            self._stacks = {}
        self._leading = min(self._leading, failure, key=_weight)

    def acquit(self, job: str) -> None:
        """The job has exited, so that it is either innocent or added."""
        self._suspects.pop(job, None)
        if job in self._stacks and self._stacks[job] is None:
            del self._stacks[job]

    @property
    def conclusive(self) -> bool:
        if None in self._stacks.values():
            return False
        rivals = (_weight(suspect) for suspect in self._suspects.values())
        return not self._leading.secondary and all(_weight(self._leading) < r for r in rivals)

    @property
    def cause(self) -> Failure:
        if any(self._stacks.values()):
            return _odd_one_out(self._leading, self._stacks, self._nodes)
        # A job that lives on may have handled its exception, so it is the last resort.
        if self._leading.secondary:
            primary = (suspect for suspect in self._suspects.values() if not suspect.secondary)
            return min(primary, key=_weight, default=self._leading)
        return self._leading


def _odd_one_out(
    hang: Failure, stacks: Mapping[str, Sequence[str] | None], nodes: Mapping[str, str]
) -> Failure:
    """Ranks wait in a collective for the one that is somewhere else."""
    groups: dict[Sequence[str], list[str]] = {}
    for job, frames in stacks.items():
        groups.setdefault(frames or ("it gave no stack",), []).append(job)

    def innocence(frames: Sequence[str]) -> tuple[int, bool, bool]:
        has_run = " in " in frames[0]
        return len(groups[frames]), has_run, has_run and any(map(_COLLECTIVE.search, frames))

    ordered = sorted(groups, key=innocence)
    lines = []
    for frames in reversed(ordered[:_MOST_SHOWN]):  # What matters most comes last.
        lines += [f"{listed(groups[frames])}:", *(f"  {f}" for f in reversed(frames[:_MOST_SHOWN]))]
    odd = [job for f in ordered if innocence(f) < innocence(ordered[-1]) for job in groups[f]]
    if not odd:
        return attrs.evolve(hang, last_words=lines, secondary=len(stacks) > 1)
    what = f"{hang.what}; unlike the rest: {listed(odd)}"
    return attrs.evolve(hang, job=odd[0], node=nodes[odd[0]], what=what, last_words=lines)


def _weight(failure: Failure) -> tuple[bool, float]:
    return failure.secondary, failure.onset


def _blames_a_peer(last_words: Sequence[str]) -> bool:
    return bool(_PEER_IS_GONE.search(complaint(last_words)))
