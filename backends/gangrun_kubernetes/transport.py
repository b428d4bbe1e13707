"""The Kubernetes `Transport`: each pod is a host, and its stream is `kubectl exec`."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Sequence

import attrs

import gangrun
from gangrun import CodeSync, Host, Refusal, RemoteShell, Request, Stream, Transport
from gangrun.events import Event, Evicted, HostAdded, NodeLeaving, NodeLost, Notice, Waiting
from gangrun_kubernetes import manifest
from gangrun_kubernetes.job import RENEWAL_INTERVAL, Job
from gangrun_kubernetes.kubectl import Kubectl
from gangrun_kubernetes.options import Options
from gangrun_kubernetes.status import Pod, Status

_QUIET_WAIT, _LONG_WAIT = 4.0, 60.0


class KubernetesTransport(Transport):
    """Creates the run's Job, waits for its pods, and announces those that replace others."""

    def __init__(self, options: Options) -> None:
        self._options, self._kubectl = options, Kubectl(options)
        self._job: Job | None = None
        self._notify: Callable[[Event], None] = lambda event: None
        self._known: set[str] = set()
        self._told: set[Notice] = set()
        self._lock = threading.Lock()
        self._closed, self._wake = threading.Event(), threading.Event()

    def obtain(self, request: Request, notify: Callable[[Event], None]) -> Sequence[Host]:
        self._notify, self._request, self._shape = notify, request, manifest.shape_of(request)
        if self._options.syncs:
            self.code = CodeSync(request)
        if request.adopted:
            self._job, pods = Job(self._kubectl, manifest.job_of(request.adopted[0])), []
        else:
            pods = self._await_pods(self._create())
            self._tell(f"syncing {self.code}" if self.code else "")
        self._known = {*request.adopted, *(pod.name for pod in pods)}
        threading.Thread(target=self._watch, args=[self._job], daemon=True).start()
        return list(map(self._host, pods))

    def open(self, host: Host, python_args: Sequence[str]) -> Stream:
        options, python = self._options, functools.partial(self._kubectl.python, host.name)
        shell = RemoteShell(
            python=options.python, setup=options.setup, keeps_path=True, keeps_folder=True
        )
        folder = options.workdir
        if self.code:
            receiver = attrs.evolve(shell, env={"XDG_CACHE_HOME": manifest.CACHE})
            folder = self.code.folder_on(host.name, functools.partial(python, receiver))
        env = gangrun.forwarded_variables(options.forward)
        return python(attrs.evolve(shell, folder=folder, env=env, keeps_env=True), python_args)

    def explain(self, host: Host) -> Evicted | NodeLost | None:
        assert self._job
        wait = self._options.pod_timeout
        self._wake.set()
        with contextlib.suppress(Refusal):
            status = self._status(self._job)
            if found := status.ending() or status.loss(host.name, wait):
                return found
            # A kubelet that evicts a pod says so in the pod's status only afterwards.
            [pod] = (pod for pod in status.pods if pod.name == host.name)
            for event in self._job.events(host.name):
                if pod.is_stopped_by(event):
                    reason = f"its kubelet is stopping it ({event.get('message')})"
                    return NodeLeaving(host.name, reason, replaced_within=wait)
        return None

    def hosts_named(self, names: Sequence[str]) -> Sequence[Host]:
        raise Refusal("Kubernetes names its pods itself; ask for a number of them, as in +2")

    def request_hosts(self, count: int) -> None:
        assert self._job
        self._job.add_pods(count)
        self._wake.set()

    def give_up(self, host: Host) -> bool:
        """If this fails, the pod ends by itself, since it has no agent."""
        with contextlib.suppress(Refusal):
            self._kubectl.run("exec", host.name, "--", *manifest.RELEASE)
        return False

    def release(self, run_id: str) -> None:
        own = f"--selector={manifest.RUN_LABEL}={manifest.digest(run_id)}"
        self._kubectl.run("delete", "jobs.batch", own, "--wait=false")
        deadline = time.monotonic() + self._options.pod_timeout
        while left := [p.name for p in map(Pod, self._kubectl.get("pods", own)) if not p.has_ended]:
            if time.monotonic() > deadline:
                raise Refusal(f"{left[0]} does not end; see `kubectl describe pod {left[0]}`")
            time.sleep(0.5)

    def detach(self) -> None:
        with self._lock:
            self._closed.set()
        self._wake.set()
        if self.code:
            self.code.close()

    def close(self) -> None:
        self.detach()
        try:
            if self._job and not self._holds_outputs(self._job):
                self._job.delete()
        except Refusal as refusal:
            self._tell(f"the Job will end by itself, since {refusal}")

    def _holds_outputs(self, job: Job) -> bool:
        """Whether a pod has files that could not be fetched. The user is then told how to."""
        unfetched = self.code.unfetched if self.code else {}
        pods = (
            [pod.name for pod in job.status().running if pod.name in unfetched] if unfetched else []
        )
        for pod in pods:
            left = (
                f"the Job {job.name} stays for {manifest.lease(self._request, is_running=True):g} s"
            )
            self._tell(f"{left}; save its files with `kubectl cp {pod}:{unfetched[pod]} {pod}`")
        return bool(pods)

    def _create(self) -> Job:
        wanted = manifest.job(self._options, self._request, self._shape)
        self._kubectl.check_rights()
        with self._lock:
            if self._closed.is_set():
                raise Refusal("the run was stopped")
            self._kubectl.run("create", "--filename=-", input=wanted)
            self._job = Job(self._kubectl, wanted["metadata"]["name"])
        return self._job

    def _await_pods(self, job: Job) -> list[Pod]:
        """Pods that wait for the rest hold devices, and two such runs may wait for each other."""
        began = idle_at = short_at = grew_at = time.monotonic()
        most, running, reason = len(self._shape.nodes), 0, ""
        count = self._request.min_nodes or most
        while not self._closed.wait(min(0.2 + (time.monotonic() - began) / 20, 3)):
            if not (status := self._renewed(job, is_running=False)):
                continue
            if not status.is_suspended and (ending := status.ending()):
                self._notify(ending)
                raise Refusal(ending.reason)
            grew_at = time.monotonic() if len(pods := status.running) > running else grew_at
            is_settled = (
                running := len(pods)
            ) >= count and time.monotonic() > grew_at + _QUIET_WAIT
            if running >= most or is_settled:
                self._renewed(job, is_running=True)
                return sorted(pods, key=lambda pod: int(pod.name.split("-")[-2]))
            if running >= count:
                continue
            placed = sum(bool(pod.machine and pod.is_wanted) for pod in status.pods)
            if (waited := time.monotonic() - began) > min(_QUIET_WAIT, self._options.pod_timeout):
                reason = self._why_waiting(job, status, is_vital=placed < count or count == most)
                is_queued = status.is_suspended or (placed < count and bool(status.pods))
                self._tell(reason, Waiting if is_queued or waited > _LONG_WAIT else Notice)
            idle_at = idle_at if placed else time.monotonic()
            short_at = short_at if placed >= count else time.monotonic()
            key, limit, since = "kubernetes.pod_timeout", self._options.pod_timeout, idle_at
            if placed >= count:
                key, limit, since = "cluster.start_timeout", self._request.start_timeout, short_at
            if time.monotonic() > since + limit:
                raise Refusal(
                    f"only {len(pods)} of {count} pods ran after {limit:g} s, so all were given up;"
                    f" try again later, or raise {key}\n  | {reason}"
                )
        raise Refusal("the run was stopped")

    def _watch(self, job: Job) -> None:
        pause = 1.0
        while not self._closed.is_set():
            self._wake.clear()
            status = self._renewed(job, is_running=True)
            if status and (ending := status.ending()):
                self._notify(ending)
                return
            for pod in status.running if status else ():
                if pod.name not in self._known:
                    self._known.add(pod.name)
                    self._notify(HostAdded(self._host(pod)))
            if is_short := status and len(status.running) < status.size:
                self._tell(self._why_waiting(job, status, is_vital=False))
            self._closed.wait(1)
            is_woken = self._wake.wait(pause if is_short else RENEWAL_INTERVAL - 1)
            pause = 1 if is_woken or not is_short else min(pause * 1.05, RENEWAL_INTERVAL)

    def _status(self, job: Job) -> Status:
        status = job.status()
        if self._closed.is_set():  # Our own deletion of the Job must not pass for the cause.
            raise Refusal("the run was stopped")
        return status

    def _renewed(self, job: Job, *, is_running: bool) -> Status | None:
        try:
            status = self._status(job)
            if is_running:
                job.drop_deadline(status)
            else:
                job.renew(status, manifest.lease(self._request, is_running=False))
        except Refusal as refusal:
            if not self._closed.is_set():
                self._tell(f"still trying to reach the cluster: {refusal}")
            return None
        return status

    def _why_waiting(self, job: Job, status: Status, *, is_vital: bool) -> str:
        """If the run needs the pod, one that will never come raises `Refusal`."""
        pods, events = [pod for pod in status.pods if pod.is_wanted], []
        late = [pod.name for pod in pods if not pod.is_running]
        with contextlib.suppress(Refusal):
            events = job.events(late[0] if late and len(pods) >= status.size else job.name)
        try:
            return status.why_waiting(events, self._known)
        except Refusal as refusal:
            if is_vital:
                raise
            return str(refusal)

    def _host(self, pod: Pod) -> Host:
        slots, has_code = self._shape.gpus_per_node, bool(self.code)
        return Host(
            pod.name,
            slots=slots,
            has_code=has_code,
            is_temporary=has_code,
            if_abandoned=manifest.RELEASE,
            can_leave=True,
        )

    def _tell(self, text: str, kind: type[Notice] = Notice) -> None:
        if text and (notice := kind(text)) not in self._told:
            self._told.add(notice)
            self._notify(notice)
