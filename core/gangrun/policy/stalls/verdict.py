"""Reading the records of a gang's ranks into a verdict on who waits for whom.

A record is what a plugin's watcher says about one process:

- `world`, `rank` and `size`: a name that a gang's ranks share, and this one's place among them.
- `wait`: None, or the call that it is in. That has a `name`, a `group`, a `number` in the group,
  which a message lacks, a `shape` that all must agree on, `where` in words, and its `peers` as
  `[start, stop, step]` ranges.
- `done`: for each group, its last finished calls, each as `[number, name, shape]`.
- `steps`: for each call that recurs once in a step, the step's seconds, some of the call's
  numbers, and when it was entered under those.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from gangrun.wording import counted, listed, span

Process = Mapping[str, Any]
_SETTLED = 2.0
"""A shorter wait may already have been over when another rank answered."""
_MOST_NAMED = 4
_STATES = {"T": "is stopped by a signal", "t": "is stopped by a debugger"}


class Verdict(NamedTuple):
    """Who holds whom up, by job."""

    culprits: list[str]
    waiting: list[str]
    what: str
    seconds: float
    """The longest wait."""
    is_deadlock: bool
    """It is a mismatch or a cycle, which cannot resolve."""


def judge(
    processes: Mapping[str, Sequence[Process]], finished: Collection[str] = ()
) -> Verdict | None:
    """The verdict on a gang, whose jobs are given in order. None if no rank waits for another."""
    worlds: dict[str, dict[int, tuple[str, Process]]] = defaultdict(dict)
    for job, own in processes.items():
        for process in own:
            if "rank" in process:
                ranks, rank = worlds[process["world"]], process["rank"]
                # A rank's helpers, and the launcher above it, may have the same variables.
                if rank not in ranks or _detail(process) > _detail(ranks[rank][1]):
                    ranks[rank] = job, process
    verdicts = (_World(ranks, processes, finished).verdict() for ranks in worlds.values())
    return max(filter(None, verdicts), key=lambda v: (v.is_deadlock, v.seconds), default=None)


def _detail(process: Process) -> tuple[bool, bool]:
    return bool(process.get("wait")), bool(process["done"])


class _Call:
    """One collective, or one rank's wait for messages."""

    def __init__(self, wait: Mapping[str, Any]) -> None:
        self.wait, self.seconds = wait, 0.0
        self.inside: list[int] = []
        self.absent: list[int] = []
        self.forms: dict[tuple[str, str], list[int]] = defaultdict(list)
        """The ranks that have made it, by the name and the shape with which they did."""

    def named(self, name: str = "") -> str:
        wait = self.wait
        number = f" {wait['number']}" if wait["number"] and wait["group"] else ""
        return f"{name or wait['name']}{number}" + f" of {wait['where']}" * bool(wait["where"])


class _World:
    """The ranks that share one numbering."""

    def __init__(
        self,
        ranks: Mapping[int, tuple[str, Process]],
        processes: Mapping[str, Sequence[Process]],
        finished: Collection[str],
    ) -> None:
        self._records = {rank: process for rank, (_, process) in ranks.items()}
        self._processes, self._finished = processes, finished
        self._job_of = {rank: job for rank, (job, _) in ranks.items()}
        # A rank that has left no record is taken to be where the pattern of the others puts it.
        jobs, size = list(processes), max(process["size"] for process in self._records.values())
        each, odd = divmod(size, len(jobs))
        if not odd and all(r < size and jobs[r // each] == j for r, j in self._job_of.items()):
            self._job_of = {rank: jobs[rank // each] for rank in range(size)}
        self._ranks_in = Counter(self._job_of.values())
        self._call_of: dict[int, _Call] = {}
        calls: dict[object, _Call] = {}
        for rank, process in self._records.items():
            if wait := process.get("wait"):
                is_own = wait["number"] is None
                key = rank if is_own else (wait["group"], wait["number"], str(wait["peers"]))
                call = self._call_of[rank] = calls.get(key) or calls.setdefault(key, _Call(wait))
                call.inside.append(rank)
                call.forms[wait["name"], wait["shape"]].append(rank)
                call.seconds = max(call.seconds, process["idle"])
        self._calls = sorted(calls.values(), key=lambda call: -call.seconds)
        for call in self._calls:
            self._find_absent(call)

    def _find_absent(self, call: _Call) -> None:
        wait = call.wait
        for peer in (peer for bounds in wait["peers"] for peer in range(*bounds)):
            theirs = self._call_of.get(peer)
            done = self._records.get(peer, {}).get("done", {}).get(wait["group"], ())
            if theirs is call:
                continue
            if wait["number"] is None:
                if not (theirs and self._is_counterpart(call, theirs)):
                    call.absent.append(peer)
            elif not done or done[-1][0] < wait["number"]:
                call.absent.append(peer)
            else:  # A broadcast's source, for one, need not wait for the others.
                for _, name, shape in (own for own in done if own[0] == wait["number"]):
                    call.forms[name, shape].append(peer)

    @staticmethod
    def _is_counterpart(call: _Call, theirs: _Call) -> bool:
        """One sends what the other receives, so the message is on its way."""
        names = {call.wait["name"], theirs.wait["name"]}
        is_mutual = any(call.inside[0] in range(*bounds) for bounds in theirs.wait["peers"])
        return names == {"send", "recv"} and is_mutual

    def verdict(self) -> Verdict | None:
        if not self._calls:
            return None
        culprits, what, is_deadlock = (
            self._mismatch() or self._absence() or self._cycle() or self._nobody()
        )
        blamed = self._jobs(culprits)
        waiting = self._jobs(sorted(self._call_of.keys() - set(culprits)))
        is_settled = all(self._records[rank]["idle"] >= _SETTLED for rank in self._call_of)
        return Verdict(blamed, waiting, what, self._calls[0].seconds, is_deadlock and is_settled)

    def _mismatch(self) -> tuple[list[int], str, bool] | None:
        for call in (call for call in self._calls if len(call.forms) > 1):
            # The meetings that make groups are numbered as one, and their names are not known.
            forms = {form: ranks for form, ranks in call.forms.items() if form[0]}
            by_size = len({name for name, _ in forms}) == 1
            if len(forms) < 2 or (by_size and not all(shape for _, shape in forms)):
                continue
            usual, odd, *rest = sorted(forms, key=lambda form: -len(forms[form]))
            is_tie = len(forms[usual]) == len(forms[odd])
            said = [call.named(n) + f" with {shape}" * by_size for n, shape in (odd, usual)]
            others = self._names(forms[usual]) if is_tie else counted(len(forms[usual]), "rank")
            what = f"{self._names(forms[odd])} called {said[0]}, where {others} called {said[1]}"
            culprits = [rank for form in (odd, *rest, *[usual] * is_tie) for rank in forms[form]]
            return sorted(culprits), f"{what}; they have waited for {span(call.seconds)}", True
        return None

    def _absence(self) -> tuple[list[int], str, bool] | None:
        """Chains of waits end at the ranks that wait for nobody."""
        free = {rank for call in self._calls for rank in call.absent} - self._call_of.keys()
        if not free and not any(c.wait["peers"] or c.wait["group"] for c in self._calls):
            free = self._job_of.keys() - self._call_of.keys()  # No peer is known.
            self._calls[0].absent = sorted(free)
        if not free:
            return None
        # A rank that holds the GIL may do so within the collective.
        culprits = sorted({rank for rank in free if not self._holds_gil(rank)} or free)
        blamed = set(culprits)
        call = next(call for call in self._calls if not blamed.isdisjoint(call.absent))
        first = sorted(blamed.intersection(call.absent))
        waited = f"waited for {span(call.seconds)}"
        has_ended = all(self._job_of.get(rank) in self._finished for rank in culprits)
        if has_ended and len(culprits) > len(self._call_of):
            what = f"{self._have(call.inside)} {waited} in {call.named()}, which the other"
            return call.inside, f"{what} {len(culprits)} ranks have finished without", True
        if call.wait["number"] is None:
            what = f"{self._have(call.inside)} {waited} in {call.named()} for {self._names(first)}"
        else:
            count = f"{counted(len(call.inside), 'rank')} {'have' if call.inside[1:] else 'has'}"
            what = f"{self._have(first)} not entered {call.named()}, in which {count} {waited}"
        if state := self._state(first[0]):
            what += f"; {self._names(first[:1])} {state}"
        if others := sorted(blamed.difference(first)):
            what += f"; others wait for {self._names(others)}"
        elif more := len(self._call_of) - len(call.inside):
            what += f"; that holds up {counted(more, 'more rank')}"
        return culprits, what, has_ended

    def _cycle(self) -> tuple[list[int], str, bool] | None:
        """The calls that wait for each other. The ranks in the smallest are the odd ones."""
        awaits = {call: {self._call_of[rank] for rank in call.absent} for call in self._calls}
        for _ in range(2):  # Drop the calls that lead into a cycle, and then those out of one.
            awaits = _reversed(_without_sources(awaits))
        if not awaits:
            return None
        fewest = min(len(call.inside) for call in awaits)
        odd = [call for call in self._calls if call in awaits and len(call.inside) == fewest]
        other = next(call for call in self._calls if call in awaits[odd[0]])
        what = (
            f"{self._have(odd[0].inside)} waited for {span(odd[0].seconds)} in {odd[0].named()},"
            f" and {self._names(other.inside)} in {other.named()}; they wait for each other"
        )
        return sorted(rank for call in odd for rank in call.inside), what, True

    def _nobody(self) -> tuple[list[int], str, bool]:
        call = next(call for call in self._calls if not call.absent)
        what = f"{self._have(call.inside)} been in {call.named()} for {span(call.seconds)}"
        if not call.wait["peers"]:
            return [], f"{what}, for a peer that gangrun cannot see", False
        why = "no rank is missing, so it is slow, or the network or a device is at fault"
        return [], f"{what}; {why}", False

    def _holds_gil(self, rank: int) -> bool:
        record = self._records.get(rank, {})
        return bool(record.get("is_silent")) and record["state"] not in _STATES

    def _state(self, rank: int) -> str:
        job = self._job_of.get(rank, "")
        if job in self._finished:
            return "has exited with code 0"
        own = [self._records[rank]] if rank in self._records else self._processes.get(job, ())
        states = (_STATES.get(process.get("state", "")) for process in own)
        return next(filter(None, states), "holds the GIL" * self._holds_gil(rank))

    def _jobs(self, ranks: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._job_of.get, ranks))))

    def _names(self, ranks: Sequence[int]) -> str:
        def name(rank: int) -> str:
            if not (job := self._job_of.get(rank)):
                return f"rank {rank}"
            return job if self._ranks_in[job] == 1 else f"rank {rank} in {job}"

        return listed(list(map(name, sorted(ranks))), _MOST_NAMED)

    def _have(self, ranks: Sequence[int]) -> str:
        return f"{self._names(ranks)} {'have' if ranks[1:] else 'has'}"


_Graph = dict[_Call, set[_Call]]


def _without_sources(graph: _Graph) -> _Graph:
    """The graph less all nodes that no cycle leads to."""
    incoming = Counter(other for others in graph.values() for other in others)
    sources = [node for node in graph if not incoming[node]]
    for node in sources:
        for other in graph[node]:
            incoming[other] -= 1
            sources += [other] * (not incoming[other])
    return {node: others for node, others in graph.items() if incoming[node]}


def _reversed(graph: _Graph) -> _Graph:
    turned: _Graph = {node: set() for node in graph}
    for node, others in graph.items():
        for other in others:
            turned[other].add(node)
    return turned
