"""The Slurm `Transport`. A job cannot grow, so nodes that join come in jobs of their own."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import attrs

from gangrun import Host, Refusal, Request, Stream, Transport
from gangrun.events import (
    Event,
    Evicted,
    HostAdded,
    NodeLeaving,
    NodeLost,
    NodesDenied,
    Notice,
)
from gangrun_slurm import flags
from gangrun_slurm.commands import JobId
from gangrun_slurm.job_transport import JobTransport, surrounding_job
from gangrun_slurm.options import Options


class SlurmTransport(Transport):
    """The end of the run's first job ends the run. That of any other only takes its nodes away."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._first = JobTransport(options, surrounding_job(), is_first=True)
        self._jobs = [self._first]
        self._job_of: dict[str, JobTransport] = {}
        """For each node that the run holds."""
        self._emptied: dict[str, Host] = {}
        """Those that could not be given up, and so may join again by name."""
        self._lock, self._closed = threading.RLock(), False

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        self._request, self._notify = request, notify
        hosts = self._first.obtain(request, notify)
        self._job_of = {host.name: self._first for host in hosts}
        return hosts

    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        return self._job_of.get(host.name, self._first).open(host, python_args)

    def explain(self, host: Host) -> Evicted | NodeLost | Notice | None:
        if not (job := self._job_of.get(host.name)):
            return None
        found = job.explain(host)
        if job is self._first:
            return found
        return NodeLeaving(host.name, found.reason) if isinstance(found, Evicted) else None

    def hosts_named(self, names: Sequence[str]) -> Sequence[Host]:
        if not self._emptied.keys() >= set(names):
            raise Refusal("Slurm chooses the nodes; ask for a number of them, as in +2")
        return [self._emptied[name] for name in dict.fromkeys(names)]

    def request_hosts(self, count: int) -> None:
        given = flags.chosen(self._options, detached=self._request.detached)
        if given.get("gpus"):
            raise Refusal("--gpus counts for one job; start the run with --gpus-per-node instead")
        with self._lock:
            if self._closed:
                raise Refusal("the run was stopped")
            excluded = ",".join(filter(None, [str(given.get("exclude") or ""), *self._job_of]))
            own = given | {"nodes": count, "nodelist": None, "exclude": excluded}
            options = attrs.evolve(self._options, args=own, signal=None, requeue=None)
            self._jobs.append(job := JobTransport(options, JobId(""), is_first=False))
        answer: Future[None] = Future()
        threading.Thread(target=self._obtain_more, args=[job, count, answer], daemon=True).start()
        while not (job.is_queued.wait(0.02) or answer.done()):
            pass
        if not job.is_queued.is_set():
            answer.result()

    def give_up(self, host: Host) -> bool:
        with self._lock:
            if job := self._job_of.get(host.name):
                is_last = job.is_in_foreground and [*self._job_of.values()].count(job) == 1
                self._emptied[host.name] = host
                job.close(quietly=True) if is_last else job.give_up(host)
                del self._job_of[host.name], self._emptied[host.name]
        return False

    def release(self, run_id: str) -> None:
        self._first.release(run_id)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for job in reversed(self._jobs):
            job.close(quietly=job is not self._first)

    def _obtain_more(self, job: JobTransport, count: int, answer: "Future[None]") -> None:
        def notify(event: Event) -> None:
            if isinstance(event, Notice):
                self._notify(event)
            for node in [node for node, own in list(self._job_of.items()) if own is job]:
                if isinstance(event, Evicted):
                    self._notify(NodeLeaving(node, event.reason))

        try:
            hosts = job.obtain(attrs.evolve(self._request, min_nodes=None, n_nodes=count), notify)
        except Refusal as refusal:
            job.close(quietly=True)
            answer.set_exception(refusal)
            if job.is_queued.is_set() and not self._closed:
                self._notify(NodesDenied(count, str(refusal)))
            return
        answer.set_result(None)
        with self._lock:
            new = [host for host in hosts if self._job_of.setdefault(host.name, job) is job]
        for host in new:
            self._notify(HostAdded(host))
        if twice := [host for host in hosts if host not in new]:  # Two jobs waited for one node.
            for host in twice if new else ():
                with contextlib.suppress(Refusal):
                    job.give_up(host)
            if not new:
                job.close(quietly=True)
            try:
                self.request_hosts(len(twice))
            except Refusal as refusal:
                self._notify(NodesDenied(len(twice), str(refusal)))
