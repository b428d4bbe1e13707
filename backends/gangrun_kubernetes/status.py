"""What the cluster's objects say about a run, in words. Nothing here contacts it."""

import re
from collections.abc import Collection, Sequence

import attrs

from gangrun import Refusal
from gangrun.events import Evicted, NodeGone, NodeLeaving, NodeLost
from gangrun_kubernetes.manifest import CONTAINER
from gangrun_kubernetes.template import Object

_MOST_FAILURES = 3
"""It stands in for the Job's `backoffLimit`, which would count evictions too."""
_KUBELET_STOPS = ("Evicted", "Preempting", "Killing")
_DELAYS = ("Pulling", "Failed")
_IMAGE = "check kubernetes.image, and `imagePullSecrets` in kubernetes.pod_template"
_TEMPLATE = "check kubernetes.pod_template, and that the image has a shell"
_QUOTA = "ask for less, or try again when other runs have ended"
_RULES = "adapt kubernetes.pod_template to its rules"
_NO_SUCH_IMAGE = re.compile(r"(?i)not ?found|manifest unknown|denied|unauthorized|forbidden")
_REMEDIES = dict.fromkeys(["InvalidImageName", "ErrImageNeverPull"], _IMAGE)
_REMEDIES |= dict.fromkeys(["CreateContainerConfigError", "CreateContainerError"], _TEMPLATE)


class Pod:
    """One pod, as it was when it was listed."""

    def __init__(self, pod: Object) -> None:
        self._status = status = pod["status"]
        self.name: str = pod["metadata"]["name"]
        self.machine: str | None = pod["spec"].get("nodeName")
        name = pod["metadata"]["annotations"][CONTAINER]
        [self.container] = (one for one in pod["spec"]["containers"] if one["name"] == name)
        others = status.get("initContainerStatuses", [])
        own = [one for one in status.get("containerStatuses", []) if one["name"] == name]
        self._states = [container["state"] for container in (*own, *others)]
        self._own: Object = own[0]["state"] if own else {}
        self._conditions = {c["type"]: c for c in status.get("conditions", [])}
        disruption = self._conditions.get("DisruptionTarget", {})
        self._disruption = disruption if disruption.get("status") == "True" else None
        self.is_taken = bool(self._disruption or pod["metadata"].get("deletionTimestamp"))
        self.has_ended = status.get("phase") in ("Failed", "Succeeded") or "terminated" in self._own
        is_failed = status.get("phase") == "Failed" and not self.is_taken
        self.was_rejected = is_failed and status.get("reason", "Evicted") != "Evicted"
        self.has_failed = is_failed and not self.was_rejected
        end = self._own.get("terminated", {})
        self.lacked_memory = end.get("reason") == "OOMKilled"
        self.will_be_replaced = self.is_taken or is_failed or bool(end.get("exitCode"))
        self.is_wanted = not (self.is_taken or self.has_ended)
        self.is_running = self.is_wanted and "running" in self._own

    @property
    def why_ended(self) -> str:
        if self._disruption:
            return f"it was evicted from {self.machine} ({self._disruption.get('message')})"
        if self.is_taken:
            return f"it was deleted from {self.machine}"
        ends = (state["terminated"] for state in self._states if "terminated" in state)
        said = (f"{e.get('reason')}, code {e['exitCode']} {e.get('message', '')}" for e in ends)
        why = self._status.get("message") or next(said, "")
        return f"it ended on {self.machine} ({why.strip()})"

    @property
    def why_unscheduled(self) -> str:
        said = self._conditions.get("PodScheduled", {}).get("message", "no scheduler has answered")
        return str(said).partition(" preemption:")[0]

    def is_stopped_by(self, event: Object) -> bool:
        """Whether the event says that the kubelet stops the jobs' container, and not a sidecar."""
        own = f"spec.containers{{{self.container['name']}}}"
        about = event["involvedObject"].get("fieldPath", own)
        return event["reason"] in _KUBELET_STOPS and about == own

    def check(self, pull_error: str) -> None:
        """Raise `Refusal` if it will never start. A registry that is down may yet come back."""
        for waiting in (state.get("waiting", {}) for state in self._states):
            reason, said = waiting.get("reason"), pull_error or waiting.get("message", "")
            is_missing = reason == "ImagePullBackOff" and _NO_SUCH_IMAGE.search(said)
            if remedy := _IMAGE if is_missing else _REMEDIES.get(reason):
                raise Refusal(f"{self.name} cannot start; {remedy}\n  | {said}")
        if self.has_failed and not self._status.get("reason"):  # Or it was its machine's doing.
            raise Refusal(f"{self.name} cannot start: {self.why_ended}; {_TEMPLATE}")


@attrs.frozen
class Status:
    """A run's Job, if it still exists, and its pods."""

    name: str
    job: Object | None
    pods: Sequence[Pod]

    @property
    def running(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.is_running]

    @property
    def size(self) -> int:
        """How many pods it is to have. One that the run has given up counts as a completion."""
        job = self.job or {"spec": {"completions": 0}, "status": {}}
        done = sum(pod.has_ended and not pod.will_be_replaced for pod in self.pods)
        return int(job["spec"]["completions"] - max(job["status"].get("succeeded", 0), done))

    @property
    def is_suspended(self) -> bool:
        return bool(self.job and self.job["spec"].get("suspend"))

    def ending(self) -> Evicted | None:
        """Why the whole Job is over, if it is."""
        if not self.job or self.job["metadata"].get("deletionTimestamp"):
            return Evicted(f"the Job {self.name} was deleted", cancelled=True)
        if self.is_suspended:
            return Evicted(f"the Job {self.name} was suspended, as a queue does to preempt it")
        for found in self.job["status"].get("conditions", []):
            if found["type"] in ("Failed", "FailureTarget") and found["status"] == "True":
                return Evicted(f"the Job {self.name} has failed: {found.get('message')}")
        failed = [pod for pod in self.pods if pod.has_failed and not pod.lacked_memory]
        if len(failed) >= _MOST_FAILURES:
            return Evicted(
                f"{len(failed)} pods have failed, such as this one: {failed[0].why_ended}"
            )
        return None

    def loss(self, name: str, wait: float) -> NodeLost | None:
        """What has become of a pod that has run. One that failed by itself costs a restart."""
        pod = next((pod for pod in self.pods if pod.name == name), None)
        if not pod:
            return NodeGone(name, "it was deleted", replaced_within=wait)
        kind = NodeGone if pod.has_ended else NodeLeaving
        wait, is_own = wait * pod.will_be_replaced, not (pod.is_taken or pod.was_rejected)
        found = kind(name, pod.why_ended, replaced_within=wait, spends_budget=is_own)
        return None if pod.is_wanted else found

    def why_waiting(self, events: Sequence[Object], used: Collection[str]) -> str:
        """Why some pod, not yet `used`, is not running. Raises `Refusal` if it never will be."""
        if self.is_suspended:
            return f"the Job {self.name} waits to be admitted by its queue"
        said = {(e["involvedObject"]["name"], e["reason"]): e.get("message", "") for e in events}
        pulls = (e for e in events if e.get("message", "").startswith("Failed to pull image"))
        pull_errors = {e["involvedObject"]["name"]: e["message"] for e in pulls}
        for pod in (pod for pod in self.pods if pod.name not in used):
            pod.check(pull_errors.get(pod.name, ""))
        refused: str = said.get((self.name, "FailedCreate"), "")
        if "forbidden" in refused and "status unknown" not in refused:
            rule = refused.partition("forbidden: ")[2] or refused  # Each try has a new pod's name.
            remedy = _QUOTA if "exceeded quota" in refused else _RULES
            raise Refusal(f"the namespace refuses the run's pods; {remedy}\n  | {rule}")
        for pod in (pod for pod in self.pods if pod.is_wanted and not pod.is_running):
            if not pod.machine:
                asked = pod.container["resources"].get("requests", {})
                size = ", ".join(f"{amount} {kind}" for kind, amount in asked.items())
                return f"waiting for a machine with {size}: {pod.why_unscheduled}"
            own = [t for (n, why), t in said.items() if n == pod.name and why.startswith(_DELAYS)]
            if pod.name in pull_errors:
                own = [f"{pull_errors[pod.name]}; if that lasts, {_IMAGE}"]
            return ": ".join([f"waiting for {pod.name} to start on {pod.machine}", *own[-1:]])
        if rejected := [pod for pod in self.pods if pod.was_rejected]:
            return f"waiting for a pod in place of {rejected[-1].name}: {rejected[-1].why_ended}"
        return ": ".join(filter(None, [f"waiting for the Job {self.name} to create pods", refused]))
