"""The cluster file: what an administrator says once, as defaults for every run."""

import os
from collections.abc import Container, Mapping, Sequence

import attrs

from gangrun.spec import document
from gangrun.spec.document import Document
from gangrun.spec.model import Count, Natural
from gangrun.spec.read import Problem, read

_VARIABLE = "CLUSTER_SPEC_PATH"
_HOST_KEYS = {"hosts", "hostfile"}
_PASSED_ON = ("fileroot", "gpu_type", "gpu_image", "gpu_infer_image", "cpu_image", "default_mount")


@attrs.frozen(kw_only=True)
class _Site:
    """The keys of a cluster file."""

    cluster_name: str
    fileroot: str
    cluster_type: str | None = None
    n_nodes: Count = 32
    n_gpus_per_node: Natural | None = None
    node_name_prefix: str = "slurmd-"
    gpu_type: str | None = None
    gpu_image: str | None = None
    gpu_infer_image: str | None = None
    cpu_image: str | None = None
    default_mount: Sequence[str] = ()
    env: Mapping[str, str] = attrs.field(factory=dict)


def backend(run: Document) -> object:
    try:
        return _load(path).get("cluster_type") if (path := _path(run)) else None
    except ValueError:
        return None  # `apply` reports it.


def apply(run: Document, backends: Mapping[str, Container[str]]) -> list[Problem]:
    """Fill in what `run` leaves open. `backends` has the keys of each backend's section."""
    if not (path := _path(run)):
        return []
    # A spec that was written out lacks the keys that have their default, but has chosen those too.
    earlier, _, source = str(_cluster(run).get("defaults_from")).partition(":")
    if source == path and run.setdefault("backend", earlier) == earlier:
        return []
    try:
        content = _load(path)
    except ValueError as error:
        return [Problem(("cluster", "config_path"), str(error))]
    sections = {name: content.pop(name) for name in backends if name in content}
    site, problems = read(content, _Site, other_keys=list(backends))
    if site is None or problems:
        where = "cluster", "config_path"
        return [Problem(where, f"{path}: {problem.located(content)}") for problem in problems]
    chosen = str(run.setdefault("backend", site.cluster_type or "local"))
    cluster = {key: getattr(site, key) for key in _PASSED_ON} | {"max_nodes": site.n_nodes}
    own = {**(run.get("backend_options") or {}), **run}.get(chosen) or ()
    has_hosts = "hosts" in backends.get(chosen, ())
    # A scheduler takes the size as a limit, and grants less; to other backends it is a declaration.
    if has_hosts or (chosen == "local" and site.cluster_type in (None, "local")):
        cluster["n_gpus_per_node"] = site.n_gpus_per_node
    if chosen != "local":
        cluster["max_gpus_per_node"] = 8 if site.n_gpus_per_node is None else site.n_gpus_per_node
    if has_hosts and isinstance(section := sections.setdefault(chosen, {}), dict):
        first = "1".zfill(len(str(site.n_nodes)))
        if any(key in own for key in _HOST_KEYS):
            sections[chosen] = {key: section[key] for key in section if key not in _HOST_KEYS}
        elif not section.keys() & _HOST_KEYS:
            section["hosts"] = f"{site.node_name_prefix}[{first}-{site.n_nodes}]"
    for name, defaults in {**sections, "cluster": cluster, "env": dict(site.env)}.items():
        holder = run["backend_options"] if name in (run.get("backend_options") or ()) else run
        holder[name] = document.merged(defaults, holder.get(name) or {})
    if isinstance(run["cluster"], dict):
        run["cluster"]["defaults_from"] = f"{chosen}:{path}"
    return []


def _cluster(run: Document) -> Mapping[str, object]:
    return cluster if isinstance(cluster := run.get("cluster"), Mapping) else {}


def _path(run: Document) -> str | None:
    given = _cluster(run).get("config_path")
    return os.path.expanduser(str(given or os.environ.get(_VARIABLE) or "")) or None


def _load(path: str) -> Document:
    content = document.read_keys(path, "cluster_name and fileroot")
    return {key: text.strip() if isinstance(text, str) else text for key, text in content.items()}
