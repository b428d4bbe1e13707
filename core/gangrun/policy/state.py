"""All that the supervisor knows about a run, as one value of plain data.

Times are seconds on the supervisor's clock. A gang is referred to by the name of its first job.
Fields with `init=False` are indexes: they are not saved, and are built again from the rest.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import attrs

from gangrun.engine import MAIN_PORT, Role
from gangrun.events import Evicted
from gangrun.jobs import JobState, Node, address_of
from gangrun.logscan.evidence import Evidence
from gangrun.plan.render import Renderer
from gangrun.plan.slots import Gang, Slot
from gangrun.policy.gangs.lifecycle import IDLE, Phase
from gangrun.policy.nodes.node_life import NodeStatus
from gangrun.policy.nodes.node_table import Departure, NodeEntry, Silence
from gangrun.policy.outcome import Failure, Hold, Outcome
from gangrun.policy.stalls.verdict import Verdict
from gangrun.status import JobStatus
from gangrun.why import Stall, Straggler


class Successor(NamedTuple):
    """The gang that is to serve before another one leaves, which waits until the deadline."""

    gang: str
    deadline: float | None


@attrs.define
class Elastic:
    """The trainer of a run whose number of nodes may change."""

    role: str
    ranks_per_node: int
    slots: tuple[Slot, ...] | None = None
    """Where it is to start next, if that is not where it is."""
    short_since: float | None = None
    """Since when those are too few to start with."""
    joined: str = ""
    joined_at: float = 0.0
    """The latest spare that it has yet to grow onto."""
    vacated: list[str] = attrs.Factory(list)
    """The nodes of ranks that it no longer has. Their files go to rank 0's."""
    doubt: tuple[Failure, Failure] | None = None
    """A cause and its own failure, which spend budget only if each node answers the stop."""


class Lease(NamedTuple):
    """The devices and ports that one start of one job holds, until that start has `Ended`."""

    job: str
    node: str
    devices: tuple[str, ...]
    ports: tuple[int, ...]


class Owner(NamedTuple):
    """The start of a job that has added a role."""

    job: str
    start_id: int


TimerKind = Literal[
    "backoff", "ready", "path", "hang", "drain", "stop", "fence", "hold", "progress", "contact",
    "replacement", "wake", "admission", "stall", "standbys", "grow", "too_few", "surplus",
]  # fmt: skip


class Timer(NamedTuple):
    """Something to do later. `Supervisor` has the handler of each kind."""

    due: float
    id: int
    kind: TimerKind
    subject: str
    """A gang; for `fence` a job, for `progress` a role, for `replacement` and `surplus` a node."""
    stamp: int | None
    """The gang's `stamp`, or the id of a start or a hold. Once that changes, it does nothing."""


@attrs.define(eq=False)
class JobEntry:
    """One job, over all its starts."""

    slot: Slot = attrs.field(init=False)
    gang: "GangEntry" = attrs.field(init=False, repr=False)
    name: str = attrs.field(init=False)
    state: JobState = JobState.PENDING
    start_id: int | None = None
    """The id of its latest start, for as long as that may have a process."""
    pid: int | None = None
    exit_code: int | None = None
    exited_at: float = 0.0
    stopped: bool = False
    """It was told to stop, so its exit is no failure."""
    stop_delay: float = 0.0
    """How long its node waits before stopping it, once the launcher is lost."""
    fenced: bool = False
    """Its node is lost, and a timer says when it must have ended."""
    needs_ports: bool = True
    """Ports are still to be requested for its next start."""
    evidence: Evidence = attrs.Factory(Evidence)
    worker_failure: Failure | None = None
    """The first failure in the roles that this start has added, unless it has added one since."""

    def end_as(self, state: JobState) -> None:
        """Give it this last state, unless it has one already."""
        if self.state.active:
            self.state = state

    def set_evidence(self, evidence: Evidence) -> None:
        latest = max(self.gang.progressed_at, evidence.progressed_at, evidence.heartbeat_at)
        self.evidence, self.gang.progressed_at = evidence, latest


@attrs.define
class Watch:
    """What is known about the progress of one start of a gang."""

    up_at: float = 0.0
    has_stepped: bool = False
    moved_at: float = 0.0
    """When a rank last began or ended a collective, as far as we have asked."""
    waits: dict[str, dict[str, Any]] = attrs.Factory(dict)
    """The records of the ranks that have said that they wait."""
    waited: float = 0.0
    """The longest of the waits that have just ended."""
    check_at: float = 0.0
    verdict: Verdict | None = None
    """By those records alone."""
    notice: str = ""
    """What the user was told, until it moves again."""


@attrs.define
class Survey:
    """A question to all of a gang's jobs about their processes."""

    deadline: float
    awaited: set[str]
    answers: dict[str, list[Mapping[str, Any]]] = attrs.Factory(dict)


@attrs.define
class Question:
    """A `launch why` that waits for some gangs' surveys, and its answer so far."""

    awaited: set[str]
    askers: list[int] = attrs.Factory(list)
    stalls: list[Stall] = attrs.Factory(list)
    stragglers: list[Straggler] = attrs.Factory(list)
    stacks: dict[str, str] = attrs.Factory(dict)
    notes: list[str] = attrs.Factory(list)


@attrs.define(eq=False)
class GangEntry:
    """One gang, over all its starts."""

    role: Role = attrs.field(init=False, repr=False)
    plan: Gang
    jobs: list[JobEntry]
    phase: Phase = Phase.RESERVING
    stamp: int = 0
    """It changes with each transition."""
    attempt: int = 0
    started_as: int | None = None
    """The attempt that was last started."""
    not_before: float = 0.0
    """When its back-off ends."""
    progressed_at: float = 0.0
    """When any of its jobs last made progress. Ranks keep step, and often only one prints."""
    ready_at: float = 0.0
    """When this start passed its readiness probe; until then, when it was submitted."""
    added: bool = False
    """`scale` added it."""
    has_first_place: bool = False
    """It is where the run's first placement put it."""
    completed: bool = False
    removed: bool = False
    """`scale` or `remove` took it away."""
    failure: Failure | None = None
    """The run goes on without it, after this."""
    held: Hold | None = None
    """It rests until it is restarted on request."""
    port_blocks: dict[str, int] = attrs.Factory(dict)
    """The ports that were last requested for each of its jobs."""
    published: bool = False
    is_cut_off: bool = False
    """It is out of discovery only because a node of its own is unreachable."""
    unadmitted: bool = False
    """Discovery lists it as waiting, until a trainer admits it."""
    unreserved: set[str] = attrs.Factory(set)
    """The jobs that still wait for their ports."""
    awaited: int = 0
    """How many `Started` and `Probed` events must still come before the gang is up."""
    unfinished: int = 0
    """How many jobs of this start have yet to succeed."""
    alive: int = 0
    """How many jobs of this start may still have a process."""
    probe_detail: str = ""
    """The latest result of its readiness probe, in words."""
    port_retries: int = 0
    recent_failures: list[tuple[str, float]] = attrs.Factory(list)
    """The node and the time of its latest failures in a row on one node."""
    moved_for: dict[str, str] = attrs.Factory(dict)
    """For each exception that made it move, the node that it left."""
    restart: int = 0
    """The id of its latest restart, which the gangs that start together have in common."""
    outages: list[int] = attrs.Factory(list)
    """The outages that wait for it to be up again."""
    watch: Watch = attrs.Factory(Watch)

    @property
    def name(self) -> str:
        return self.jobs[0].name

    @property
    def wanted(self) -> bool:
        return not (self.completed or self.removed or self.failure)

    @property
    def cause(self) -> Failure | None:
        """The failure for which it is held, or for which the run goes on without it."""
        return self.held.cause if self.held else self.failure

    @property
    def is_late(self) -> bool:
        """It starts after the run did, so it has missed what happened since."""
        return self.attempt > 0 or self.added

    @property
    def waits_for_admission(self) -> bool:
        return self.unadmitted and self.published

    @property
    def all_running(self) -> bool:
        return all(job.state is JobState.RUNNING for job in self.jobs)

    def devices_on(self, node: str) -> set[str]:
        return {device for slot in self.plan.slots if slot.node == node for device in slot.devices}

    def is_on(self, node: str) -> bool:
        return any(slot.node == node for slot in self.plan.slots)


@attrs.define
class Investigation:
    """The failures seen so far, while the supervisor waits to learn which was the cause."""

    deadline: float
    leading: Failure
    """The likeliest cause so far."""
    failures: list[Failure]
    dying: dict[str, float] = attrs.Factory(dict)
    """Jobs that printed an error just before the first failure and have not exited, and when."""
    not_before: float = 0.0
    is_hang: bool = False
    """Its cause is known, and nothing more is waited for."""


@attrs.define
class Restart:
    """Gangs that restart together. None starts until all of them are gone."""

    roles: list[str]
    stopping: list[str]
    nodes: list[str]
    new_attempt: bool
    whole_run: bool


@attrs.define
class Outage:
    """The time from a failure until all gangs that it restarted are up again."""

    cause: Failure
    what: str
    gangs_down: int


@attrs.define(eq=False)
class State:
    """One run. `state_json` writes it as JSON, and reads it back."""

    run_id: str
    directory: str
    began: float
    now: float
    first_attempt: int = 0
    """It is above 0 in a run that was requeued, or resumed with nothing left."""
    finished_before: list[str] = attrs.Factory(list)
    """The jobs that had succeeded by then."""
    last_id: int = 0

    nodes: dict[str, NodeEntry] = attrs.Factory(dict)
    roles: dict[str, Role] = attrs.Factory(dict)
    gangs: dict[str, list[GangEntry]] = attrs.Factory(dict)
    """By role and index."""
    leases: dict[int, Lease] = attrs.Factory(dict)
    """By start id."""
    timers: list[Timer] = attrs.Factory(list)
    """A heap."""

    arrivals: dict[str, float | None] = attrs.Factory(dict)
    """New spares, until they are checked and empty, each with how long it is kept if unneeded."""
    nodes_coming: int = 0
    nodes_invited: int = 0
    """How many were requested and have yet to join, and how many of those by `launch join`."""
    departures: dict[str, Departure] = attrs.Factory(dict)
    successors: dict[str, Successor] = attrs.Factory(dict)
    """By the gang that is to leave."""
    growing: dict[str, int] = attrs.Factory(dict)
    """The services that wait for nodes, each with the number of gangs that it is to have."""
    elastic: Elastic | None = None

    reserving: dict[str, str] = attrs.Factory(dict)
    """For each job whose request for ports has no answer yet, the node that was asked."""
    ran_on: dict[str, str] = attrs.Factory(dict)
    """For each job that has run, the node that has the files which it wrote."""
    carrying: set[tuple[str, str]] = attrs.Factory(set)
    """The pairs of nodes between which such files are on their way."""
    standbys: dict[str, dict[str, bool]] = attrs.Factory(dict)
    """For each job, the nodes on which a standby was ordered, and whether that is ready."""
    imports: dict[str, dict[str, Any]] = attrs.Factory(dict)
    """For each role, what one of its jobs has imported, for spares that come later."""
    loading_since: dict[str, float] = attrs.Factory(dict)
    """When each role that is not yet ready was started."""
    stop_queue: dict[str, list[str]] = attrs.Factory(dict)
    """By role, the gangs that wait for their turn to be stopped."""
    removing: dict[str, list[int]] = attrs.Factory(dict)
    """Roles that are being removed, each with the commands that wait for that."""
    removed_last: dict[str, list[str]] = attrs.Factory(dict)
    """For some of those roles, the gangs that wait until the others have gone."""
    owners: dict[str, Owner] = attrs.Factory(dict)
    """By role."""
    placeholder_devices: dict[str, dict[str, list[str]]] = attrs.Factory(dict)
    """For each placeholder, its devices by node."""
    waiters: dict[str, list[int]] = attrs.Factory(dict)
    """The ids of the `Await` commands that have no answer yet, under "UNTIL ROLE"."""
    with_errors: set[str] = attrs.Factory(set)
    """The jobs that have printed an error."""
    output_blocked_at: float = 0.0
    """When jobs were last held up because their logs could not be written."""
    inspected: set[str] = attrs.Factory(set)
    """The roles whose versions were asked for."""
    warnings_shown: set[str] = attrs.Factory(set)

    surveys: dict[str, Survey] = attrs.Factory(dict)
    """By gang."""
    question: Question | None = None
    longest_waits: dict[str, float] = attrs.Factory(dict)
    """For each role, the longest wait of a rank for its peers that has ended well."""
    investigation: Investigation | None = None
    latest_cause: Failure | None = None
    recovered_at: float = 0.0
    """When an outage last ended."""
    budgets_spent: dict[str, list[float]] = attrs.Factory(dict)
    """The times of each role's restarts. The run's own stand under ""."""
    repeats: dict[str, tuple[int, float]] = attrs.Factory(dict)
    """For each gang, role or the run (named ""): its restarts in a row, and the last one's time."""
    restarts: dict[int, Restart] = attrs.Factory(dict)
    outages: dict[int, Outage] = attrs.Factory(dict)
    killed: list[str] = attrs.Factory(list)
    """The jobs that have needed SIGKILL, in any attempt."""
    restart_count: int = 0
    whole_restart_count: int = 0

    eviction: Evicted | None = None
    """The scheduler is taking the nodes away, or has said that it will."""
    possible_catchers: int = 0
    """How many of the jobs that were last warned may have a handler for that signal."""
    is_suspended: bool = False
    outcome: Outcome | None = None
    """It is set as soon as the run begins to end."""
    interrupted_at: float | None = None
    killing: bool = False
    """Jobs get no grace any more."""

    jobs: dict[str, JobEntry] = attrs.field(init=False, factory=dict)
    unfinished: Counter[str] = attrs.field(init=False, factory=Counter)
    """For each role that is to finish, how many of its gangs have yet to."""
    unreachable: dict[str, Silence] = attrs.field(init=False, factory=dict)
    vacancies: dict[str, Failure] = attrs.field(init=False, factory=dict)
    renderer: Renderer | None = attrs.field(init=False, default=None)
    """It is kept from step to step. Whoever changes a slot, or removes a gang, sets it to None."""
    by_phase: defaultdict[Phase, dict[str, set[int]]] = attrs.field(init=False)
    """The indexes of the gangs in each phase, by role. No set is empty."""

    def __attrs_post_init__(self) -> None:
        self.by_phase = defaultdict(dict)
        for name, entry in self.nodes.items():
            self.set_silence(name, entry.silence)
            self.set_vacancy(name, entry.vacancy)
        for gangs in self.gangs.values():
            for gang in gangs:
                self._link(gang)

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def set_timer(self, kind: TimerKind, delay: float, subject: str, stamp: int | None) -> None:
        heapq.heappush(self.timers, Timer(self.now + delay, self.new_id(), kind, subject, stamp))

    def set_silence(self, node: str, silence: Silence | None) -> None:
        self.nodes[node].silence = silence
        self.unreachable.update({node: silence}) if silence else self.unreachable.pop(node, None)

    def set_vacancy(self, node: str, loss: Failure | None) -> None:
        self.nodes[node].vacancy = loss
        self.vacancies.update({node: loss}) if loss else self.vacancies.pop(node, None)

    def own_nodes(self) -> list[Node]:
        """Those that may have a process of the run, now or later."""
        gone = {name for name, departure in self.departures.items() if departure.is_ordered}
        entries = (entry for entry in self.nodes.values() if entry.status is not NodeStatus.LEFT)
        return [entry.node for entry in entries if entry.node.name not in gone]

    def silent_nodes_of(self, gang: GangEntry) -> set[str]:
        """The unreachable nodes on which the gang may have a process."""
        leases = (self.leases.get(job.start_id or 0) for job in gang.jobs if self.unreachable)
        return {lease.node for lease in leases if lease and lease.node in self.unreachable}

    def add_gang(self, plan: Gang, *, added: bool = False) -> GangEntry:
        """Add a gang. One that replaces a removed gang goes on from that one's attempt."""
        gang = GangEntry(plan, [JobEntry() for _ in plan.slots], added=added)
        gang.restart = self.new_id() if added else 0
        gangs = self.gangs.setdefault(plan.role, [])
        for earlier in gangs[plan.index : plan.index + 1]:
            gang.attempt = earlier.attempt + 1
            self._unindex(earlier)
        gangs[plan.index : plan.index + 1] = [gang]
        self._link(gang)
        return gang

    def resize(self, gang: GangEntry, slots: tuple[Slot, ...]) -> None:
        """Give other jobs to a gang that has no process."""
        for job in gang.jobs:
            del self.jobs[job.name]
        gang.plan, gang.jobs = attrs.evolve(gang.plan, slots=slots), [JobEntry() for _ in slots]
        gang.unreserved, gang.has_first_place, self.renderer = set(), False, None
        self._link_jobs(gang)

    def trainer(self) -> GangEntry | None:
        """The elastic trainer's gang, for as long as it is to run."""
        gangs = self.gangs.get(self.elastic.role, ()) if self.elastic else ()
        return next((gang for gang in gangs if gang.wanted), None)

    def is_successor(self, gang: GangEntry) -> bool:
        return any(successor.gang == gang.name for successor in self.successors.values())

    def next_slots(self, gang: GangEntry) -> tuple[Slot, ...]:
        own = self.elastic
        is_changing = own and own.role == gang.plan.role and own.slots is not None
        return own.slots or () if own and is_changing else gang.plan.slots

    def remove_role(self, name: str) -> None:
        """Forget a role that has no process left, so that its name can be used afresh."""
        for gang in self.gangs.pop(name):
            self._unindex(gang)
            self.repeats.pop(gang.name, None)
            for job in gang.jobs:
                del self.jobs[job.name]
                self.ran_on.pop(job.name, None)
        for table in (self.roles, self.unfinished, self.budgets_spent, self.repeats):
            table.pop(name, None)
        for other in (self.owners, self.imports, self.growing):
            other.pop(name, None)
        if self.elastic and self.elastic.role == name:
            self.elastic = None
        self.inspected.discard(name)
        self.renderer = None

    def complete(self, gang: GangEntry) -> None:
        gang.completed = True
        self.unfinished[gang.plan.role] -= 1

    def give_up(self, gang: GangEntry, failure: Failure) -> None:
        gang.failure, gang.held, self.renderer = failure, None, None
        if not gang.role.service:
            self.unfinished[gang.plan.role] -= 1
        if (owner := self.owners.get(gang.plan.role)) and (job := self.jobs.get(owner.job)):
            job.worker_failure = job.worker_failure or failure

    def orphans(self) -> dict[str, Owner]:
        """The roles whose owner has ended."""
        return {role: own for role, own in self.owners.items() if own.start_id not in self.leases}

    def reopen(self, gang: GangEntry) -> None:
        """Have a gang run again that was held, or had ended for good."""
        if not (gang.wanted or gang.role.service):
            self.unfinished[gang.plan.role] += 1
        gang.completed, gang.failure, gang.held, self.renderer = False, None, None, None

    def first_hold(self) -> Hold | None:
        idle = (g for role in self.roles for g in self.gangs_in(role, *IDLE, Phase.STOPPING))
        return min(filter(None, (gang.held for gang in idle if gang.wanted)), default=None)

    def failures(self) -> list[Failure]:
        """The failures for which the run holds a gang, or goes on without one."""
        return list(dict.fromkeys(filter(None, (gang.cause for gang in self.all_gangs()))))

    def set_phase(self, gang: GangEntry, phase: Phase) -> None:
        self._unindex(gang)
        gang.phase, gang.stamp = gang.phase.to(phase), self.new_id()
        self.by_phase[phase].setdefault(gang.plan.role, set()).add(gang.plan.index)

    def all_gangs(self) -> Iterator[GangEntry]:
        return (gang for role in self.roles for gang in self.gangs[role])

    def all_jobs(self) -> Iterator[JobEntry]:
        """The jobs of all roles, in an order that saving keeps, unlike that of `jobs`."""
        return (job for gang in self.all_gangs() for job in gang.jobs)

    def jobs_on(self, node: str) -> list[JobEntry]:
        """The jobs whose latest start is on this node, and may have a process."""
        here = ((key, own.job) for key, own in self.leases.items() if own.node == node)
        return [job for key, name in here if (job := self.jobs.get(name)) and job.start_id == key]

    def services(self) -> list[str]:
        return [name for name, role in self.roles.items() if role.service]

    def gangs_in(self, role: str, *phases: Phase) -> list[GangEntry]:
        indexes = (index for phase in phases for index in self.by_phase[phase].get(role, ()))
        return [self.gangs[role][index] for index in sorted(indexes)]

    def count(self, role: str, *phases: Phase) -> int:
        return sum([len(self.by_phase[phase].get(role, ())) for phase in phases])

    def all_in(self, role: str, *phases: Phase) -> bool:
        return self.count(role, *phases) == len(self.gangs.get(role, ()))

    def address(self, job: JobEntry) -> str | None:
        port = job.slot.ports.get(MAIN_PORT)
        return address_of(job.slot.host(self.nodes[job.slot.node].node), port) if port else None

    def job_statuses(self) -> Iterator[JobStatus]:
        by_role = {name: role.engine.metrics(role) for name, role in self.roles.items()}
        for job in self.all_jobs():
            metrics = by_role[job.slot.role]
            yield JobStatus(
                name=job.name,
                role=job.slot.role,
                state=job.state,
                ready=job.gang.phase is Phase.UP and job.state is JobState.RUNNING,
                node=job.slot.node,
                devices=job.slot.devices,
                pid=job.pid,
                attempt=job.gang.attempt,
                address=self.address(job),
                exit_code=job.exit_code,
                removed=job.gang.removed,
                metrics_path=metrics.path if metrics and job is job.gang.jobs[0] else None,
                warm=self.standbys.get(job.name, {}).get(job.slot.node, False),
                waits_for_admission=job.gang.waits_for_admission,
            )

    def _link_jobs(self, gang: GangEntry) -> None:
        for job, slot in zip(gang.jobs, gang.plan.slots, strict=True):
            job.slot, job.gang, job.name = slot, gang, slot.job
            self.jobs[job.name] = job

    def _link(self, gang: GangEntry) -> None:
        gang.role = role = self.roles[gang.plan.role]
        self._link_jobs(gang)
        self.by_phase[gang.phase].setdefault(gang.plan.role, set()).add(gang.plan.index)
        if not (role.service or gang.completed or gang.failure):
            self.unfinished[role.name] += 1

    def _unindex(self, gang: GangEntry) -> None:
        roles = self.by_phase[gang.phase]
        roles[gang.plan.role].remove(gang.plan.index)
        if not roles[gang.plan.role]:
            del roles[gang.plan.role]
