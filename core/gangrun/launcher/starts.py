"""What a launcher knows about the jobs that it has submitted."""

import time
from typing import Any

import attrs

from gangrun import events
from gangrun.agent import wire
from gangrun.jobs import Job, JobInfo, JobState, exit_code

_KILL_TIMEOUT = 5.0
_SAVED = ("name", "node", "grace", "stop_order", "stop_delay", "start_id")


@attrs.define
class Start:
    """One start of a job."""

    info: JobInfo
    job: Job
    stopped: bool = False
    ended: bool = False

    @classmethod
    def of(cls, job: Job) -> "Start":
        return cls(JobInfo(job.name, JobState.PENDING, job.node, submit_time=time.time()), job)

    def update(self, event: events.Event) -> None:
        match event:
            case events.Started(_, pid):
                now = time.time()
                self.info = attrs.evolve(self.info, state=JobState.RUNNING, pid=pid, start_time=now)
            case events.Exited(_, code):
                state = JobState.of_exit(failed=bool(code), stopped=self.stopped)
                self.info = attrs.evolve(self.info, state=state, exit_code=exit_code(code))
            case events.Ended():
                self.ended = True

    def lose(self) -> None:
        if self.info.state.active:
            self.info = attrs.evolve(self.info, state=JobState.LOST)


@attrs.define
class NodeStarts:
    """The latest start of each job on one agent. A job that cannot be killed stays on its own."""

    by_name: dict[str, Start] = attrs.Factory(dict)
    env: dict[str, str | None] = attrs.Factory(dict)
    """That of the last job."""

    def add(self, job: Job) -> wire.Message:
        """Note a start, and return the fields of its command."""
        self.by_name[job.name] = Start.of(job)
        # A node's jobs differ in few variables, and those that list all servers are long.
        earlier, self.env = self.env, dict(job.env)
        fields = attrs.asdict(attrs.evolve(job, env=wire.changes(earlier, job.env)))
        return {"job": fields.pop("name"), **fields}

    def unended(self) -> list[Job]:
        return [start.job for start in list(self.by_name.values()) if not start.ended]

    def longest_grace(self) -> float:
        return max((job.grace for job in self.unended()), default=0)

    def time_to_stop(self) -> float:
        """The longest that the agent takes to end these jobs by itself."""
        jobs = sorted(self.unended(), key=lambda job: job.grace)
        graces = {job.stop_order: job.grace for job in jobs}
        delay = max((job.stop_delay for job in jobs), default=0)
        return delay + sum(graces.values()) + _KILL_TIMEOUT

    def saved(self) -> dict[str, Any]:
        starts = self.by_name.values()
        return {
            "jobs": [{key: getattr(start.job, key) for key in _SAVED} for start in starts],
            "ended": [start.job.name for start in starts if start.ended],
            "env": self.env,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        for fields in saved["jobs"]:
            self.add(Job(argv=(), **fields))
        for name in saved["ended"]:
            self.by_name[name].ended = True
        self.env = saved["env"]
