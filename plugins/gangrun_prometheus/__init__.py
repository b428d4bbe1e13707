"""The section `prometheus`: files from which Prometheus gets a run's metrics and its servers."""

import os
from collections.abc import Callable, Mapping

import attrs

from gangrun import Refusal, RunSpec, RunStatus, hookimpl


@attrs.frozen(kw_only=True)
class Options:
    """The `prometheus` section."""

    dir: str | None = None
    """A folder for the run's metrics, and for its servers as targets."""


@hookimpl
def gangrun_sections() -> Mapping[str, type]:
    return {"prometheus": Options}


@hookimpl
def gangrun_review(spec: RunSpec) -> None:
    if (folder := _folder(spec)) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        remedy = "make it, or name node_exporter's --collector.textfile.directory"
        raise Refusal(f"prometheus.dir: {folder} is no folder that you can write; {remedy}")


@hookimpl
def gangrun_status(run_id: str, status: Callable[[], RunStatus], spec: RunSpec) -> None:
    if folder := _folder(spec):
        from gangrun_prometheus import files

        files.update(os.path.join(folder, run_id), {"run": run_id, "run_name": spec.name}, status())


def _folder(spec: RunSpec) -> str:
    typed = (spec.plugin_options.get("prometheus") or {}).get("dir")
    return os.path.expanduser(str(typed)) if typed not in (None, "", "null", "~") else ""
