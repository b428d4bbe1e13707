"""The live state of every role, gang and job, indexed so that no event costs a scan."""

import enum
from collections.abc import Iterator, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.jobs import JobState
from gangrun.plan.place import Gang, Slot
from gangrun.status import JobStatus


class Phase(enum.Enum):
    """A gang's life: the order below, with STOPPING leading back to the top for a restart."""

    RESERVING = enum.auto()
    RESTING = enum.auto()
    """It has failed repeatedly, and sits out a pause."""
    WAITING = enum.auto()
    """It has its ports, and waits for the roles that come before it."""
    STARTING = enum.auto()
    UP = enum.auto()
    DRAINING = enum.auto()
    """It was scaled away, and finishes the requests that it has."""
    STOPPING = enum.auto()
    ENDED = enum.auto()

    __hash__ = object.__hash__  # Enum's own is slow, and every event looks phases up.


IDLE = (Phase.RESERVING, Phase.RESTING, Phase.WAITING)
LIVE = (Phase.STARTING, Phase.UP)


@attrs.define(eq=False)
class LiveJob:
    slot: Slot
    gang: "LiveGang" = attrs.field(repr=False)
    state: JobState = JobState.PENDING
    address: str | None = None
    pid: int | None = None
    exit_code: int | None = None
    stopped: bool = False
    needs_ports: bool = True
    left_behind: str | None = None
    """The node that it is moving from, while its processes are still there."""

    @property
    def name(self) -> str:
        return self.slot.job


@attrs.define(eq=False)
class LiveGang:
    plan: Gang
    role: Role = attrs.field(repr=False)
    jobs: list[LiveJob] = attrs.field(factory=list)
    phase: Phase = Phase.RESERVING
    attempt: int = 0
    starts: int = 0
    port_retries: int = 0
    started_as: int | None = None
    """The attempt that was last started."""
    not_before: float = 0.0
    strikes: list[tuple[str, float]] = attrs.field(factory=list)
    """Its latest failures on one node: where, and when."""
    completed: bool = False
    removed: bool = False
    added: bool = False
    published: bool = False
    unadmitted: bool = False
    unreserved: set[LiveJob] = attrs.field(factory=set)
    probe_says: str = ""
    awaited: int = 0
    """Starts and the probe, as far as they are still due."""
    unfinished: int = 0
    """Jobs of this start that have yet to succeed."""
    alive: set[LiveJob] = attrs.field(factory=set)
    """Jobs that may still have a process."""

    @property
    def name(self) -> str:
        return self.jobs[0].name

    @property
    def wanted(self) -> bool:
        return not (self.completed or self.removed)

    @property
    def is_late(self) -> bool:
        """It starts after the run did, so it has missed what happened since."""
        return self.attempt > 0 or self.added

    @property
    def whole(self) -> bool:
        return all(job.state is JobState.RUNNING for job in self.jobs)

    def is_on(self, node: str) -> bool:
        return any(slot.node == node for slot in self.plan.slots)

    def relocate(self, plan: Gang) -> None:
        self.plan, self.strikes = plan, []
        for job, slot in zip(self.jobs, plan.slots, strict=True):
            if job.slot != slot:
                job.left_behind = job.left_behind or (job.slot.node if job in self.alive else None)
                job.slot, job.needs_ports = slot, True


_NOBODY: Mapping[Phase, Mapping[LiveGang, None]] = {phase: {} for phase in Phase}


class Roster:
    def __init__(self, roles: Mapping[str, Role], gangs: Sequence[Gang], attempt: int = 0) -> None:
        self.roles: dict[str, Role] = {}
        self.stop_order: list[list[str]] = []
        self.unfinished: dict[str, int] = {}
        """The roles that are still to finish, each with how many of its gangs are."""
        self.gangs: list[LiveGang] = []
        self.jobs: dict[str, LiveJob] = {}
        self._by_index: dict[tuple[str, int], LiveGang] = {}
        self._by_phase: dict[str, dict[Phase, dict[LiveGang, None]]] = {}
        self.add_roles(*roles.values())
        for plan in gangs:
            self._enrol(LiveGang(plan, roles[plan.role], attempt=attempt))

    def add_roles(self, *roles: Role) -> None:
        for role in roles:
            self.roles[role.name] = role
            self._by_phase[role.name] = {phase: {} for phase in Phase}
        self.stop_order = _stop_order(self.roles)

    def forget(self, role: str) -> None:
        """None of its processes is left."""
        for gang in self.of(role, *Phase):
            del self._by_index[role, gang.plan.index]
            for job in gang.jobs:
                del self.jobs[job.name]
        self.gangs = [gang for gang in self.gangs if gang.role.name != role]
        del self.roles[role], self._by_phase[role]
        self.unfinished.pop(role, None)
        self.stop_order = _stop_order(self.roles)

    def complete(self, gang: LiveGang) -> None:
        gang.completed = True
        self.unfinished[gang.role.name] -= 1
        if not self.unfinished[gang.role.name]:
            del self.unfinished[gang.role.name]

    def add(self, plan: Gang, *, late: bool) -> LiveGang:
        """If it takes the name of one that was scaled away, it goes on from that one's attempt."""
        gang = LiveGang(plan, self.roles[plan.role], added=late)
        if earlier := self.gang(plan.role, plan.index):
            gang.attempt = earlier.attempt + 1
            self.gangs.remove(earlier)
            del self._by_phase[plan.role][earlier.phase][earlier]
        self._enrol(gang)
        return gang

    def _enrol(self, gang: LiveGang) -> None:
        plan = gang.plan
        gang.jobs = [LiveJob(slot, gang) for slot in plan.slots]
        self.gangs.append(gang)
        self._by_index[plan.role, plan.index] = gang
        self.jobs |= {job.name: job for job in gang.jobs}
        self._by_phase[plan.role][gang.phase][gang] = None
        if not gang.role.service:
            self.unfinished[plan.role] = self.unfinished.get(plan.role, 0) + 1

    def move(self, gang: LiveGang, phase: Phase) -> None:
        index = self._by_phase[gang.role.name]
        del index[gang.phase][gang]
        gang.phase = phase
        index[phase][gang] = None

    def gang(self, role: str, index: int) -> LiveGang | None:
        return self._by_index.get((role, index))

    def of(self, role: str, *phases: Phase) -> list[LiveGang]:
        index = self._by_phase.get(role, _NOBODY)
        return [gang for phase in phases for gang in index[phase]]

    def count(self, role: str, *phases: Phase) -> int:
        index = self._by_phase.get(role, _NOBODY)
        return sum(map(len, map(index.__getitem__, phases)))

    def any_in(self, *phases: Phase) -> bool:
        return any(self.count(role, *phases) for role in self.roles)

    def all_in(self, role: str, *phases: Phase) -> bool:
        return self.count(role, *phases) == sum(
            map(len, self._by_phase.get(role, _NOBODY).values())
        )

    def statuses(self) -> Iterator[JobStatus]:
        order = {name: place for place, name in enumerate(self.roles)}
        for job in sorted(
            self.jobs.values(), key=lambda job: (order[job.slot.role], job.slot.index)
        ):
            yield JobStatus(
                name=job.name,
                role=job.slot.role,
                state=job.state,
                ready=job.gang.phase is Phase.UP and job.state is JobState.RUNNING,
                node=job.slot.node,
                devices=job.slot.devices,
                pid=job.pid,
                attempt=job.gang.attempt,
                address=job.address,
                exit_code=job.exit_code,
                removed=job.gang.removed,
            )


def _stop_order(roles: Mapping[str, Role]) -> list[list[str]]:
    """Waves of roles: first those that finish, then each service after all that wait for it."""
    waves = [[name for name, role in roles.items() if not role.service]]
    rest = [role for role in roles.values() if role.service]
    while rest:
        needed = {name for role in rest for name in role.after}
        waves.append([role.name for role in rest if role.name not in needed])
        rest = [role for role in rest if role.name in needed]
    return waves
