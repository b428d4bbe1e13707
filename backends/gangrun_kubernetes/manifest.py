"""The Job that holds a run's pods. It has no secret and none of the run's commands."""

import hashlib
import math
import re

import yaml

from gangrun import Refusal, Request, Shape
from gangrun_kubernetes import template
from gangrun_kubernetes.options import Options
from gangrun_kubernetes.template import Object

LABEL, RUN_LABEL = "gangrun/job", "gangrun/run"
CONTAINER = "kubectl.kubernetes.io/default-container"
CACHE = "/var/cache"
"""The copy of the code goes below it, since a pod's home may not be writable."""
RELEASE = ("sh", "-c", "kill -USR1 1")
"""It ends a pod for good: the Job replaces only those that fail."""

_USUAL_NODE = 8
_TYPE = "nvidia.com/gpu.product"
_MARGIN, _TIME_TO_FETCH = 15, 300
_MEMORY_PER_GPU = 8 << 30
"""The smallest machines have this. A pod that requests none is the first to be evicted."""
# It gives the pod up if no agent comes within $1 seconds, or none is back within $2.
# Kubernetes signals process 1 alone, and kills all others once that has ended.
_FIRST_PROCESS = """\
trap 'exit 0' USR1
trap 'busy=1' TERM
left=$1
until [ "$busy" ]; do
  for path in /proc/[0-9]*; do
    read -r name <"$path/comm" || continue
    case $name in gangrun-agent | gangrun-keeper) left=$2; break ;; esac
  done
  [ $((left -= 1)) -ge 0 ] || exit 0
  sleep 1 & wait $!
done 2>/dev/null
trap '' USR1
signal=TERM
while [ "$busy" ]; do
  busy=
  for path in /proc/[0-9]*; do
    read -r name <"$path/comm" || continue
    case $name in
      gangrun-agent) busy=1; kill -$signal "${path#/proc/}" ;;
      gangrun-keeper) busy=1 ;;
    esac
  done
  signal=0
  [ -z "$busy" ] || sleep 1
done 2>/dev/null
exit 143
"""


def shape_of(request: Request) -> Shape:
    assert request.shape
    shape = request.shape(_USUAL_NODE if request.gpus_per_node is None else request.gpus_per_node)
    if shape.named:
        remedy = "remove `nodes` and `layout`, and choose machines in kubernetes.pod_template"
        raise Refusal(f"a role names the node {shape.named[0]}, but pods get new names; {remedy}")
    return shape


def job_name(request: Request) -> str:
    """It is short enough for the names of its pods to begin with all of it."""
    words = "-".join(re.findall("[a-z0-9]+", request.name.lower()))[:30].strip("-")
    return f"{words or 'run'}-{digest(f'{request.run_id} {request.supervisor}')[:8]}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def job_of(pod: str) -> str:
    return pod.rsplit("-", 2)[0]


def lease(request: Request, *, is_running: bool) -> float:
    """For how long the Job lasts with no renewal, or a pod of a running one with no agent."""
    return max(request.node_timeout, request.reconnect * is_running) + _MARGIN


def job(options: Options, request: Request, shape: Shape) -> Object:
    try:
        pod = template.read(options.pod_template)
    except ValueError as error:
        raise Refusal(f"kubernetes.pod_template: {error}") from None
    name, metadata, spec = job_name(request), pod.get("metadata", {}), pod["spec"]
    own = {LABEL: name, RUN_LABEL: digest(request.run_id)}
    labels = metadata.get("labels", {}) | own
    # An autoscaler would otherwise move the pods to pack its machines.
    stay = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    stay |= {"karpenter.sh/do-not-disrupt": "true"}
    notes = stay | metadata.get("annotations", {}) | {CONTAINER: spec["containers"][0]["name"]}
    metadata |= {"labels": labels, "annotations": notes}
    patience = lease(request, is_running=True)
    limits = options.pod_timeout + request.start_timeout + patience, patience
    command = ["sh", "-c", _FIRST_PROCESS, "sh", *(str(math.ceil(own)) for own in limits)]
    spec["containers"][0] |= {"image": options.image, "command": command}
    spec["restartPolicy"] = "Never"
    margin = _TIME_TO_FETCH if options.syncs else _MARGIN
    spec["terminationGracePeriodSeconds"] = math.ceil(request.total_grace) + margin
    spec.setdefault("enableServiceLinks", False)  # A Service named vllm would set VLLM_PORT.
    _add_resources(spec, options, request, shape)
    # A container's own 64 MB is too little for NCCL and for data loaders.
    _add_folder(spec, "gangrun-shm", "/dev/shm", medium="Memory")
    if options.syncs:
        _add_folder(spec, "gangrun-code", f"{CACHE}/gangrun")
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {**labels, **options.labels, **own}},
        "spec": {
            "completionMode": "Indexed",
            "completions": len(shape.nodes),
            "parallelism": len(shape.nodes),
            "backoffLimit": 1_000_000,  # Evictions count toward it.
            "activeDeadlineSeconds": math.ceil(lease(request, is_running=False)),
            "ttlSecondsAfterFinished": 0,
            "template": {"metadata": metadata, "spec": spec},
        },
    }


def as_yaml(job: Object) -> str:
    class Dumper(yaml.SafeDumper):
        def choose_scalar_style(self) -> str:
            return (
                "|" if "\n" in getattr(self.event, "value", "") else super().choose_scalar_style()
            )

    return yaml.dump(job, Dumper=Dumper, sort_keys=False)


def _add_resources(spec: Object, options: Options, request: Request, shape: Shape) -> None:
    container, kind = spec["containers"][0], options.gpu_resource
    resources = container.setdefault("resources", {})
    stated = resources.get("requests", {}) | resources.get("limits", {})
    if kind in stated:
        remedy = "remove it, and use --gpus-per-node or the roles' `gpus`"
        raise Refusal(f"kubernetes.pod_template: gangrun asks for {kind} itself; {remedy}")
    memory = shape.memory(options.mem_per_gpu) or shape.memory(_MEMORY_PER_GPU)
    needed = {"cpu": shape.cores(options.cpus_per_gpu)}
    wanted: Object = needed | ({"memory": f"{math.ceil(memory / 2**20)}Mi"} if memory else {})
    for name in wanted.keys() - stated.keys():
        resources.setdefault("requests", {})[name] = wanted[name]
    if not shape.gpus_per_node:  # NVIDIA's images would otherwise see all of a machine's.
        none = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}
        container["env"] = [none, *container.get("env", [])]
        return
    resources.setdefault("limits", {})[kind] = shape.gpus_per_node
    spec.setdefault("tolerations", []).append({"key": kind, "operator": "Exists"})
    selector = spec.setdefault("nodeSelector", {}) if request.gpu_type else None
    if selector is not None and selector.setdefault(_TYPE, request.gpu_type) != request.gpu_type:
        raise Refusal(f"kubernetes.pod_template: its {_TYPE} is not cluster.gpu_type; remove one")


def _add_folder(spec: Object, name: str, path: str, **kind: str) -> None:
    mounts = spec["containers"][0].setdefault("volumeMounts", [])
    if not any(str(mount.get("mountPath")).rstrip("/") == path for mount in mounts):
        mounts.append({"name": name, "mountPath": path})
        spec.setdefault("volumes", []).append({"name": name, "emptyDir": kind})
