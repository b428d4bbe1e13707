"""gangrun starts a distributed run, keeps it alive, and leaves nothing behind.

`__all__` is the public API. Its names load on first use, since jobs and plugins need few of them.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gangrun import discovery, events
    from gangrun.engine import Engine, JobContext, Program, Role
    from gangrun.errors import NameResolveError, Refusal, SpecError
    from gangrun.hooks import hookimpl
    from gangrun.jobs import Job, JobException, JobInfo, JobState, Node, Request, Shape
    from gangrun.launcher.agent_launcher import AgentLauncher
    from gangrun.launcher.process_stream import ProcessStream
    from gangrun.launcher.shell import RemoteShell
    from gangrun.progress import heartbeat
    from gangrun.protocols import (
        AllocationMode,
        Backend,
        Batch,
        Host,
        Launcher,
        NameResolver,
        Preview,
        Stream,
        Transport,
    )
    from gangrun.record.status import RunState, RunStatus
    from gangrun.run import Run, launch, load
    from gangrun.spec.allocation import Allocation
    from gangrun.spec.hosts import expand_hosts
    from gangrun.spec.model import (
        ClusterSpec,
        Count,
        Duration,
        LiveSpec,
        ReadySpec,
        RestartSpec,
        RoleSpec,
        RunSpec,
        Size,
    )
    from gangrun.spec.values import seconds

__all__ = [
    "AgentLauncher", "Allocation", "AllocationMode", "Backend", "Batch", "ClusterSpec", "Count",
    "Duration", "Engine", "Host", "Job", "JobContext", "JobException", "JobInfo", "JobState",
    "Launcher", "LiveSpec", "NameResolveError", "NameResolver", "Node", "Preview",
    "ProcessStream", "Program", "ReadySpec", "Refusal", "RemoteShell", "Request", "RestartSpec",
    "Role", "RoleSpec", "Run", "RunSpec", "RunState", "RunStatus", "Shape", "Size", "SpecError",
    "Stream", "Transport", "discovery", "events", "expand_hosts", "heartbeat", "hookimpl",
    "launch", "load", "seconds",
]  # fmt: skip

_MODULES = ("discovery", "events")
# The cheapest come first, since a name is looked for in each in turn.
_HOMES = (
    *(
        "errors",
        "progress",
        "jobs",
        "protocols",
        "spec.allocation",
        "spec.model",
        "engine",
        "hooks",
    ),
    *("spec.hosts", "spec.values", "launcher.shell", "record.status"),
    *("launcher.process_stream", "launcher.agent_launcher", "run"),
)


def _resolve(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"gangrun.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'gangrun' has no attribute '{name}'")
    homes = (importlib.import_module(f"gangrun.{home}") for home in _HOMES)
    globals()[name] = found = next(getattr(home, name) for home in homes if hasattr(home, name))
    return found


if not TYPE_CHECKING:  # A type checker would accept any name at all.
    __getattr__ = _resolve


def __dir__() -> list[str]:
    return __all__
