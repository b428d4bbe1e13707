"""A run's Job in the cluster: creating it, keeping it alive, and deleting it."""

import json
import math
import threading
import time
from datetime import datetime

from gangrun import Refusal
from gangrun_kubernetes.kubectl import Kubectl
from gangrun_kubernetes.manifest import LABEL
from gangrun_kubernetes.status import Pod, Status
from gangrun_kubernetes.template import Object

RENEWAL_INTERVAL = 10.0


class Job:
    """A run's Job. Any thread may use it. It raises `Refusal` if the cluster does not answer."""

    def __init__(self, kubectl: Kubectl, name: str) -> None:
        self._kubectl, self.name = kubectl, name
        self._lock, self._resizing = threading.Lock(), threading.Lock()
        self._latest: Status | Refusal | None = None
        self._asked_at = self._renewed_at = -math.inf
        self._first_seen: dict[str, float] = {}

    def status(self) -> Status:
        """Callers that come together, as all do after an outage, share one question."""
        called_at = time.monotonic()
        with self._lock:
            if self._asked_at < called_at:
                self._asked_at = time.monotonic()
                try:
                    found = self._kubectl.get("jobs.batch,pods", f"--selector={LABEL}={self.name}")
                    job = next((item for item in found if item["kind"] == "Job"), None)
                    pods = [Pod(item) for item in found if item["kind"] == "Pod"]
                    self._latest = Status(self.name, job, pods)
                except Refusal as refusal:
                    self._latest = refusal
            if not isinstance(self._latest, Status):
                raise Refusal(str(self._latest))
            return self._latest

    def events(self, about: str) -> list[Object]:
        found = self._kubectl.get("events", f"--field-selector=involvedObject.name={about}")
        return sorted(found, key=lambda event: event.get("lastTimestamp") or "")

    def renew(self, status: Status, lease: float) -> None:
        """Move the Job's deadline on. Once nobody does that, Kubernetes ends and removes it."""
        now, start = time.monotonic(), status.job and status.job["status"].get("startTime")
        if not start or now < self._renewed_at + RENEWAL_INTERVAL:
            return
        # Our clock may be behind the cluster's.
        by_clock = time.time() - datetime.fromisoformat(start.replace("Z", "+00:00")).timestamp()
        age = max(by_clock, now - self._first_seen.setdefault(start, now))
        self._patch(activeDeadlineSeconds=math.ceil(age + lease))
        self._renewed_at = now

    def drop_deadline(self, status: Status) -> None:
        """A run may outlast the user's login, so running pods give themselves up instead."""
        if status.job and status.job["spec"].get("activeDeadlineSeconds"):
            self._patch(activeDeadlineSeconds=None)

    def add_pods(self, count: int) -> None:
        with self._resizing:
            if job := self.status().job:
                size = job["spec"]["completions"] + count
                self._patch(completions=size, parallelism=size)

    def delete(self) -> None:
        self._kubectl.run("delete", "jobs.batch", self.name, "--ignore-not-found", "--wait=false")

    def _patch(self, **spec: object) -> None:
        patch = json.dumps({"spec": spec})
        self._kubectl.run("patch", "jobs.batch", self.name, "--type=merge", f"--patch={patch}")
