"""Reading the user's `pod_template`."""

from collections.abc import Mapping
from typing import Any

from gangrun import read_yaml

Object = dict[str, Any]
"""Part of a Kubernetes object, as JSON has it."""

_OURS = {
    "image": "set kubernetes.image",
    "command": "gangrun starts the roles' commands; see kubernetes.setup",
    "args": "gangrun starts the roles' commands; see kubernetes.setup",
    "terminationGracePeriodSeconds": "it follows from the roles' `grace`",
    "hostPID": "gangrun needs a process table of its own",
    "shareProcessNamespace": "gangrun needs a process table of its own",
}
_MAPS = ("metadata", "labels", "annotations", "spec", "nodeSelector", "resources", "limits")
_LISTS = ("containers", "env", "volumes", "volumeMounts", "tolerations")


def read(path: str | None) -> Object:
    """A pod whose `spec` has a named container, with no key left empty. Raises `ValueError`."""
    pod: Object = _checked(read_yaml(path) if path else {}, "spec")
    if pod.get("kind", "Pod") != "Pod" or pod.keys() - {"apiVersion", "kind", "metadata", "spec"}:
        raise ValueError(f"{path} must describe a pod, with `spec:` and `metadata:` at its top")
    if pod.get("metadata", {}).get("namespace"):
        raise ValueError(f"remove `namespace` from {path}: set kubernetes.namespace")
    spec = pod.setdefault("spec", {})
    spec["containers"] = spec.get("containers") or [{}]
    spec["containers"][0].setdefault("name", "gangrun")
    for key, why in _OURS.items():
        if spec.get(key) or spec["containers"][0].get(key):
            raise ValueError(f"remove `{key}` from {path}: {why}")
    if spec.get("restartPolicy", "Never") != "Never":
        raise ValueError(f"remove `restartPolicy` from {path}: a run's own `restart` decides that")
    return pod


def _checked(value: Any, key: str) -> Any:
    """Check the shape of the parts that we add to. The cluster checks the rest."""
    if key in _LISTS:
        if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
            raise ValueError(f"`{key}` must be a list, with keys after each dash")
        return [_checked(item, "spec") for item in value]
    if key not in (*_MAPS, "requests"):
        return value
    if not isinstance(value, Mapping):
        raise ValueError(f"expected keys under `{key}`, as in a pod's manifest")
    if key in ("labels", "annotations", "nodeSelector"):  # Their keys are the user's own.
        return value
    return {name: _checked(item, name) for name, item in value.items() if item is not None}
