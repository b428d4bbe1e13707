"""AReaL's `Scheduler`, on a gangrun run."""

import asyncio
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import attrs
from areal import api
from areal.api.cli_args import SchedulingSpec
from areal.infra.rpc.serialization import deserialize_value, serialize_value
from areal.infra.scheduler import exceptions as errors
from areal.infra.utils.concurrent import run_async_task
from areal.utils import name_resolve, names

import gangrun
from gangrun_areal import rpc
from gangrun_areal.worker_spec import Task, role_for
from gangrun_areal.workers import shares_through_awex

_SETUP_TIMEOUT, _CALL_TIMEOUT = 300.0, 7200.0
_NEWS_TIMEOUT = 10.0
"""How long word of a worker's death may take, once its connection has broken."""


@attrs.define
class _Role:
    """The workers of one role."""

    tasks: Sequence[Task]
    workers: dict[str, api.Worker] = attrs.Factory(dict)
    failure: Future[Exception] = attrs.Factory(Future)
    dead: set[str] = attrs.Factory(set)
    on_death: set[Callable[[], object]] = attrs.Factory(set)
    """These wake the calls that are under way."""


class Scheduler(api.Scheduler):  # type: ignore[misc]
    """Makes each set of workers a role of `run`, and calls their engines over HTTP.

    Without a `run`, it uses the one that the script is the controller of, or else starts one on
    this machine. `on_failure(role, error)` is called on a thread of its own.
    """

    def __init__(
        self,
        exp_config: Any,
        run: gangrun.Run | gangrun.CurrentRun | None = None,
        *,
        on_failure: Callable[[str, Exception], None] = lambda role, error: None,
    ) -> None:
        self.exp_config, self._on_failure = exp_config, on_failure
        self._roles: dict[str, _Role] = {}
        self._aliases: dict[str, str] = {}
        """Roles whose engines live in another role's processes."""
        with contextlib.suppress(gangrun.RunError, gangrun.Refusal):
            run = run or gangrun.current_run()
        self.run = run or gangrun.launch({"name": exp_config.experiment_name})
        name_resolve.reconfigure(exp_config.cluster.name_resolve)
        trial = names.trial_root(exp_config.experiment_name, exp_config.trial_name)
        name_resolve.clear_subtree(trial)

    @property
    def n_gpus_per_node(self) -> int:
        devices = max((len(node.devices or ()) for node in self.run.nodes()), default=0)
        return devices or int(self.exp_config.cluster.n_gpus_per_node)

    def failure(self, role: str) -> Exception | None:
        """The first failure among a role's workers, until the role is deleted."""
        found = self._roles.get(role)
        return found.failure.result() if found and found.failure.done() else None

    def create_workers(self, job: api.Job, *_: Any, **__: Any) -> list[str]:
        specs = list(job.tasks) or [SchedulingSpec()]
        specs *= job.replicas if len(specs) == 1 else 1
        if not job.replicas or len(specs) != job.replicas:
            reason = (
                f"{job.replicas} replicas need one spec, or one each, but have {len(job.tasks)}"
            )
            raise errors.WorkerCreationError(job.role, reason)
        strategy = job.scheduling_strategy
        if strategy.type == "separation":
            is_shared = job.role == "rollout" and shares_through_awex(self._actor())
            near = "actor" if is_shared else None
            return self._create(job.role, [Task.of(spec, {}) for spec in specs], near)
        target, beside = self._find(strategy.target)
        if len(beside.tasks) != job.replicas:
            if strategy.fork:  # They divide its devices.
                return self._create(job.role, [Task.of(spec, {}) for spec in specs], target)
            reason = f"it has {job.replicas} replicas, but {target} has {len(beside.tasks)}"
            raise errors.WorkerCreationError(job.role, reason)
        if not strategy.fork:
            self._aliases[job.role] = target
            return list(beside.workers)
        pairs = zip(specs, beside.tasks, strict=True)
        return self._create(job.role, [Task.of(own, theirs.env) for own, theirs in pairs], target)

    def _actor(self) -> dict[str, Any]:
        actor = getattr(self.exp_config, "actor", None)
        return dataclasses.asdict(actor) if actor else {}

    def fork_workers(self, role: str, target_role: str, command: str | None = None) -> list[str]:
        target, beside = self._find(target_role)
        line = f"python -m {command or 'areal.infra.rpc.rpc_server'}"
        return self._create(role, [task._replace(command=line) for task in beside.tasks], target)

    def get_workers(self, role: str, timeout: float | None = None) -> list[api.Worker]:
        """It waits for nothing, since workers are ready once they have been created."""
        name, found = self._find(role)
        if failure := self.failure(name):
            raise failure
        return list(found.workers.values())

    def delete_workers(self, role: str | None = None, reverse_order: bool = False) -> None:
        for name in [role] if role else [*self._aliases, *reversed(self._roles)]:
            self._aliases.pop(name, None)
            if self._roles.pop(name, None):
                with contextlib.suppress(gangrun.RunError):  # The run's end has removed them.
                    self.run.remove(name, last=[f"{name}/0"] * reverse_order)

    async def set_worker_env(self, worker_id: str, env: Mapping[str, str]) -> None:
        try:
            await self._post(worker_id, "/set_env", {"env": env}, _SETUP_TIMEOUT)
        except rpc.Rejected as error:
            raise errors.WorkerConfigurationError(worker_id, str(error)) from None

    async def create_engine(
        self, worker_id: str, engine: str, engine_name: str | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        request = {"engine": engine, "engine_name": engine_name or worker_id}
        request |= serialize_value({"init_args": list(args), "init_kwargs": kwargs})
        try:
            return await self._post(worker_id, "/create_engine", request, _SETUP_TIMEOUT)
        except rpc.Rejected as error:
            if "Failed to import" in str(error):
                raise errors.EngineImportError(engine, str(error)) from None
            raise errors.EngineCreationError(worker_id, str(error)) from None

    def call_engine(self, *args: Any, **kwargs: Any) -> Any:
        return run_async_task(lambda: self.async_call_engine(*args, **kwargs))

    async def async_call_engine(
        self,
        worker_id: str,
        method: str,
        engine_name: str | None = None,
        *args: Any,
        rpc_meta: Mapping[str, Any] | None = None,
        http_timeout: float = _CALL_TIMEOUT,
        max_retries: int = 3,
        retry_delay: float = 1.0,
        **kwargs: Any,
    ) -> Any:
        request = {"method": method, "engine_name": engine_name or worker_id, "rpc_meta": rpc_meta}
        request |= serialize_value({"args": list(args), "kwargs": kwargs})
        pauses = [retry_delay * 2**number for number in range(max_retries - 1)]
        try:
            result = await self._post(worker_id, "/call", request, http_timeout, pauses)
        except rpc.Rejected as error:
            raise errors.EngineCallError(worker_id, method, str(error)) from None
        return deserialize_value(result)

    def _find(self, role: str) -> tuple[str, _Role]:
        if (name := self._aliases.get(role, role)) not in self._roles:
            raise errors.WorkerNotFoundError(role)
        return name, self._roles[name]

    def _create(self, name: str, tasks: Sequence[Task], target: str | None) -> list[str]:
        try:
            self.run.add(name, role_for(name, tasks, target, self.exp_config, self.run.spec))
        except gangrun.Refusal as refusal:
            raise errors.WorkerCreationError(name, str(refusal)) from None
        role = self._roles[name] = _Role(tasks)
        threading.Thread(target=self._watch, args=(name, role), daemon=True).start()
        try:
            with contextlib.suppress(gangrun.JobFailed):
                servers = self.run.endpoints(name)
                role.workers = {f"{name}/{s.index}": _worker(s, tasks[s.index]) for s in servers}
            if len(role.workers) < len(tasks):
                raise role.failure.result()
            run_async_task(self._configure, name, list(role.workers))
        except Exception:
            self.delete_workers(name)
            raise
        return list(role.workers)

    async def _configure(self, role: str, workers: Sequence[str]) -> None:
        async def configure(rank: int, worker: str) -> None:
            request = serialize_value({"config": self.exp_config, "role": role, "rank": rank})
            try:
                await self._post(worker, "/configure", request, _SETUP_TIMEOUT)
            except rpc.Rejected as error:
                raise errors.WorkerConfigurationError(worker, str(error)) from None

        await asyncio.gather(*map(configure, range(len(workers)), workers))

    def _watch(self, name: str, role: _Role) -> None:
        try:
            self.run.watch(name)
            return
        except gangrun.JobFailed as failed:
            cause, jobs = failed.cause, self.run.status().jobs
            here = [job.name for job in jobs if job.role == name and job.node == cause.node]
            role.dead.update([cause.job] if cause.job else here)
            who = cause.job or (here or [name])[0]
            error = errors.WorkerFailedError(who, cause.exit_code, str(failed))
        except (gangrun.RunError, gangrun.Refusal) as ended:
            role.dead.update(role.workers)
            error = errors.SchedulerError(str(ended))
        role.failure.set_result(error)
        for wake in list(role.on_death):
            wake()
        self._on_failure(name, error)

    async def _post(
        self, worker_id: str, path: str, body: object, timeout: float, pauses: Sequence[float] = ()
    ) -> Any:
        """A call that fails after a death in its role raises that, since it is the likely cause."""
        role = self._roles.get(worker_id.partition("/")[0])
        if not (role and (worker := role.workers.get(worker_id))):
            raise errors.WorkerNotFoundError(worker_id)
        loop, port = asyncio.get_running_loop(), int(worker.worker_ports[0])
        call = loop.create_task(rpc.post(worker.ip, port, path, body, timeout, pauses))
        has_failed = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has just been closed.
                loop.call_soon_threadsafe(has_failed.set)
                if worker_id in role.dead:  # On a lost node, no connection ever breaks.
                    loop.call_soon_threadsafe(call.cancel)

        role.on_death.add(wake)
        try:
            if role.failure.done():
                wake()
            await asyncio.wait([call])
            error = call.cancelled() or call.exception()
            if error and not isinstance(error, rpc.Rejected):
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(has_failed.wait(), _NEWS_TIMEOUT)
        finally:
            role.on_death.remove(wake)
            call.cancel()
        if error and role.failure.done():
            raise role.failure.result()
        if isinstance(error, rpc.Unreachable):
            raise errors.RPCConnectionError(worker_id, worker.ip, port, str(error))
        return call.result()


def _worker(server: gangrun.discovery.Server, task: Task) -> api.Worker:
    more = (server.ports["more"] + number for number in range(task.ports - 1))
    ports = [str(port) for port in (server.port, *more)]
    return api.Worker(id=f"{server.role}/{server.index}", ip=server.host, worker_ports=ports)
