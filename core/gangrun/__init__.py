"""gangrun starts a distributed run, keeps it alive, and leaves nothing behind.

`__all__` is the public API. Its names load on first use, since jobs and plugins need few of them.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gangrun import discovery, events, testing
    from gangrun.api.client import SchedulerClient
    from gangrun.api.current_run import CurrentRun, current_run
    from gangrun.api.run import AsyncRun, Run, launch, load
    from gangrun.code.send import CodeSync
    from gangrun.containers import Contained, ContainerRuntime
    from gangrun.engine import Engine, JobContext, KnownError, Program, Role
    from gangrun.errors import NameResolveError, Refusal, RunError, SpecError
    from gangrun.hooks import hookimpl
    from gangrun.in_job.heartbeat import heartbeat
    from gangrun.inline import inline_python
    from gangrun.jobs import (
        Container,
        Holder,
        Host,
        Job,
        JobException,
        JobInfo,
        JobState,
        Metrics,
        Node,
        Request,
        Shape,
    )
    from gangrun.launcher.agent_launcher import AgentLauncher
    from gangrun.launcher.process_stream import ProcessStream
    from gangrun.launcher.shell import RemoteShell, forwarded_variables
    from gangrun.protocols import (
        AllocationMode,
        Backend,
        Batch,
        Launcher,
        NameResolver,
        Preview,
        Stream,
        Transport,
    )
    from gangrun.registry import name_resolver
    from gangrun.spec.allocation import Allocation, Component
    from gangrun.spec.document import read_yaml
    from gangrun.spec.hosts import expand_hosts
    from gangrun.spec.model import (
        ClusterSpec,
        Count,
        Duration,
        LiveSpec,
        ReadySpec,
        ReplicaSpec,
        RestartSpec,
        RoleSpec,
        RunSpec,
        Size,
    )
    from gangrun.spec.text import read_text
    from gangrun.spec.values import seconds
    from gangrun.status import Cause, JobFailed, RunState, RunStatus
    from gangrun.why import Stall, Straggler, Why

_EXPORTS = {
    "api.client": "SchedulerClient",
    "api.current_run": "CurrentRun current_run",
    "engine": "Engine JobContext KnownError Program Role",
    "errors": "NameResolveError Refusal RunError SpecError",
    "hooks": "hookimpl",
    "inline": "inline_python",
    "containers": "Contained ContainerRuntime",
    "jobs": "Container Holder Host Job JobException JobInfo JobState Metrics Node Request Shape",
    "launcher.agent_launcher": "AgentLauncher",
    "launcher.process_stream": "ProcessStream",
    "launcher.shell": "RemoteShell forwarded_variables",
    "code.send": "CodeSync",
    "in_job.heartbeat": "heartbeat",
    "protocols": "AllocationMode Backend Batch Launcher NameResolver Preview Stream Transport",
    "status": "Cause JobFailed RunState RunStatus",
    "registry": "name_resolver",
    "api.run": "AsyncRun Run launch load",
    "spec.allocation": "Allocation Component",
    "spec.document": "read_yaml",
    "spec.hosts": "expand_hosts",
    "spec.model": "ClusterSpec Count Duration LiveSpec ReadySpec ReplicaSpec RestartSpec RoleSpec"
    " RunSpec Size",
    "spec.text": "read_text",
    "spec.values": "seconds",
    "why": "Stall Straggler Why",
}
_MODULES = ("discovery", "events", "testing")

__all__ = [
    "AgentLauncher", "Allocation", "AllocationMode", "AsyncRun", "Backend", "Batch", "Cause",
    "ClusterSpec", "CodeSync", "Component", "Contained", "Container", "ContainerRuntime",
    "Count", "CurrentRun", "Duration", "Engine", "Holder",
    "Host", "Job", "JobContext", "JobException", "JobFailed", "JobInfo", "JobState", "KnownError",
    "Launcher", "LiveSpec", "Metrics", "NameResolveError", "NameResolver", "Node", "Preview",
    "ProcessStream",
    "Program", "ReadySpec", "Refusal", "RemoteShell", "ReplicaSpec", "Request", "RestartSpec",
    "Role", "RoleSpec", "Run", "RunError", "RunSpec", "RunState", "RunStatus", "SchedulerClient",
    "Shape", "Size", "SpecError", "Stall", "Straggler", "Stream", "Transport", "Why", "current_run",
    "discovery", "events", "expand_hosts", "forwarded_variables", "heartbeat", "hookimpl",
    "inline_python", "launch", "load", "name_resolver", "read_text", "read_yaml", "seconds",
    "testing",
]  # fmt: skip


def _resolve(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"gangrun.{name}")
    for module, names in _EXPORTS.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"gangrun.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'gangrun' has no attribute '{name}'")


if not TYPE_CHECKING:  # A type checker would accept any name at all.
    __getattr__ = _resolve


def __dir__() -> list[str]:
    return __all__
