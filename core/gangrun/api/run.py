"""`launch`, `Run` and `AsyncRun`: starting and controlling a run from Python."""

import atexit
import contextlib
import itertools
import os
import threading
import time
import warnings
from collections.abc import AsyncIterator, Generator, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

from gangrun.errors import Refusal, RunError, SpecError
from gangrun.jobs import JobState, Node
from gangrun.plan.validation import validate
from gangrun.policy import commands
from gangrun.protocols import Launcher
from gangrun.record.console import Console
from gangrun.record.directory import EVENTS
from gangrun.record.reader import log_tail, parse_events
from gangrun.record.writer import RunWriter
from gangrun.registry import installed
from gangrun.runtime.driver import Driver
from gangrun.runtime.replies import RUN_ENDED, Replies
from gangrun.runtime.runtime import Runtime
from gangrun.spec import document
from gangrun.spec.model import RoleSpec, RunSpec
from gangrun.spec.read import to_document
from gangrun.status import JobFailed, RunState, RunStatus
from gangrun.stores.layout import Server
from gangrun.threads import start_thread
from gangrun.why import Why

_Pending = futures.Future[Any]
_NO_TERMINAL = "attach: only the `launch` command passes input to a job; no hang will be noticed"
_LOG_PAUSES = (0.002,) * 10 + (0.05,) * 20


class _RunBase:
    """What `Run` and `AsyncRun` share: all but the way in which they wait."""

    def __init__(self, driver: Driver, thread: threading.Thread) -> None:
        self._driver, self._thread = driver, thread

    @property
    def _is_in_fork(self) -> bool:
        return os.getpid() != self._driver.pid

    @property
    def _runtime(self) -> Runtime:
        if self._is_in_fork:  # It has none of the run's threads, and would wait for ever.
            raise RunError(
                f"only process {self._driver.pid} can control this run, and not its fork"
            )
        return self._driver.runtime

    @property
    def _replies(self) -> Replies:
        return self._runtime.replies

    @property
    def id(self) -> str:
        return self._driver.writer.id

    @property
    def directory(self) -> Path:
        return Path(self._driver.writer.path)

    @property
    def spec(self) -> RunSpec:
        """The spec that the run began with."""
        return self._driver.spec

    def status(self) -> RunStatus:
        """The run's present status. It waits for nothing."""
        return self._driver.status()

    def _send(self, *command: object) -> _Pending:
        return self._runtime.dispatcher.begin(command)

    def _log(self, job: str, lines: int, answer: Any) -> str:
        if answer is RUN_ENDED and isinstance(
            answer := log_tail(str(self.directory), job, lines), Refusal
        ):
            raise answer
        return str(answer)

    def _watched(self, answer: Any) -> None:
        if answer is RUN_ENDED and (final := self._final()).state is not RunState.COMPLETED:
            raise JobFailed(final.cause) if final.cause else RunError(final.report)

    def _send_stop(self, kill: bool) -> _Pending:
        ended = self._replies.run_end()
        self._driver.interrupt(commands.Interrupt(hard=kill))
        return ended

    def _done(self, answer: Any) -> Any:
        if answer is RUN_ENDED:
            raise RunError(f"it is too late: {self._final().report}")
        return answer

    def _final(self) -> RunStatus:
        self._thread.join()  # Its last act was to answer us.
        return self.status()

    def _log_pauses(self) -> Iterator[float]:
        """The pauses to make until the logs are written. They add up to a second at most."""
        return itertools.takewhile(lambda _: not self._driver.runtime.recorder.is_idle, _LOG_PAUSES)

    def _results(self, role: str, answer: Any, return_exceptions: bool) -> list[Any]:
        from gangrun.in_job.function import outcome

        if answer is not RUN_ENDED:
            sent, failures = answer
            ends = {job: outcome(job, result) for job, result in sent.items()}
            errors = {job: ends[job][1] or failed for job, failed in failures.items()}
            if errors and not return_exceptions:
                raise errors[min(errors, key=lambda job: not ends[job][1])]
            return [errors.get(job, value) for job, (value, _) in ends.items()]
        status, results = self._final(), self._driver.runtime.router.results
        jobs = [job for job in status.jobs if job.role == role]
        unfinished = {job.name for job in jobs if job.state is not JobState.COMPLETED}
        if not jobs or (unfinished and not return_exceptions):
            culprit = (status.cause and status.cause.job) or ""
            raise outcome(culprit, results.get(culprit))[1] or RunError(status.report)
        pairs = ((job.name, *outcome(job.name, results.get(job.name))) for job in jobs)
        stopped = unfinished - results.keys()
        stop = RunError(status.report)
        return [error or (stop if name in stopped else value) for name, value, error in pairs]

    def _event_batches(self) -> Iterator[tuple[list[Any], _Pending | None]]:
        """The events since the last batch, and what to wait for before the next."""
        offset, over = 0, False
        while not over:
            news = self._replies.next_event()
            over = news.done() and news.result() is RUN_ENDED
            data = b""
            with (
                contextlib.suppress(FileNotFoundError),
                open(self.directory / EVENTS, "rb") as file,
            ):
                file.seek(offset)
                data = file.read()
            *lines, unfinished = data.split(b"\n")
            offset += len(data) - len(unfinished)
            yield list(parse_events(lines)), None if over else news


class Run(_RunBase):
    """A run, supervised by a thread of this process. It is stopped when the program ends.

    A `timeout` raises `TimeoutError`, and changes nothing. What the run's end has made impossible
    raises `RunError`, and a mistake `Refusal`.
    """

    @property
    def aio(self) -> "AsyncRun":
        return AsyncRun(self._driver, self._thread)

    def wait(self, timeout: float | None = None) -> RunStatus:
        """The final status, once nothing of the run is left."""
        self._answer(self._replies.run_end(), timeout, "jobs are still running")
        return self._final()

    def stop(self, *, kill: bool = False) -> RunStatus:
        """End the run, and wait for that. `kill` skips the jobs' grace."""
        self._answer(self._send_stop(kill))
        return self._final()

    def endpoints(self, role: str, timeout: float | None = None) -> list[Server]:
        """The address of each of the role's gangs, once all of them are ready."""
        sent = self._send("await", role, "up")
        return list(self._done(self._answer(sent, timeout, f"{role} is not ready")))

    def results(
        self, role: str, timeout: float | None = None, *, return_exceptions: bool = False
    ) -> list[Any]:
        """What each job's function has returned, once the role is done and its devices are free.

        If the run fails first, this raises what its cause raised. With `return_exceptions`, each
        job's exception stands in the list instead.
        """
        answer = self._answer(self._send("await", role, "done"), timeout, f"{role} runs on")
        for pause in self._log_pauses():
            time.sleep(pause)
        return self._results(role, answer, return_exceptions)

    def scale(self, role: str, count: int) -> None:
        """Give a service this many gangs. `endpoints` waits for the new ones."""
        self._done(self._answer(self._send("scale", role, count)))

    def join(self, *hosts: str) -> None:
        """As `launch join`: add these hosts, or with "+2" ask the scheduler for two more nodes."""
        self._done(self._answer(self._send("join", *hosts)))

    def drain(self, *nodes: str) -> None:
        """As `launch drain`: empty these nodes in order, and wait until they are given up."""
        self._done(self._answer(self._send("drain", *nodes)))

    def admit(self, job: str) -> None:
        """As `launch admit`: offer a job's waiting server, or all those of a role."""
        self._done(self._answer(self._send("admit", job)))

    def restart(self, target: str | None = None, *overrides: str) -> None:
        """As `launch restart`. It returns once the old jobs have been told to stop."""
        self._done(self._answer(self._send("restart", target, *overrides)))

    def add(self, role: str, spec: RoleSpec | Mapping[str, Any]) -> None:
        """Place a further role on the nodes that the run holds, and have it start."""
        self._done(self._answer(self._send("add", role, spec)))

    def remove(self, role: str, *, last: Sequence[str] = ()) -> None:
        """Stop a role, the jobs in `last` after the others, and wait until nothing is left."""
        self._done(self._answer(self._send("remove", role, last)))

    def why(self) -> Why:
        """As `launch why`: what the run is waiting for, and who is slow."""
        answer: Why = self._done(self._answer(self._send("why")))
        return answer

    def nodes(self) -> list[Node]:
        """The nodes that the run holds, once it does. `add` can use their `free_devices`."""
        return list(self._done(self._answer(self._send("nodes"))))

    def watch(self, role: str, timeout: float | None = None) -> None:
        """Wait until a role has finished or is removed. Its first failure raises `JobFailed`."""
        sent = self._send("await", role, "failed")
        self._watched(self._answer(sent, timeout, f"{role} runs on"))

    def log(self, job: str, lines: int = 100) -> str:
        """The last lines that a job has printed."""
        return self._log(job, lines, self._answer(self._send("log", job, lines)))

    def events(self) -> Iterator[dict[str, Any]]:
        """The lines of `events.jsonl`, from the first, until the run has ended."""
        for events, news in self._event_batches():
            yield from events
            if news:
                self._answer(news)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_in_fork:
            self.stop()

    def __await__(self) -> Generator[Any, None, RunStatus]:
        return self.aio.wait().__await__()

    async def __aenter__(self) -> "AsyncRun":
        return self.aio

    async def __aexit__(self, *_: object) -> None:
        if not self._is_in_fork:
            await self.aio.stop()

    def _answer(self, future: _Pending, timeout: float | None = None, late: str = "") -> Any:
        try:
            return future.result(timeout)
        except futures.TimeoutError:
            raise TimeoutError(f"{late} after {timeout:g} s, in the run {self.id}") from None
        finally:
            future.cancel()


class AsyncRun(_RunBase):
    """`Run`, for asyncio. It takes no thread to wait, and cancelling a call only ends the wait."""

    async def wait(self) -> RunStatus:
        await _awaitable(self._replies.run_end())
        return self._final()

    async def stop(self, *, kill: bool = False) -> RunStatus:
        await _awaitable(self._send_stop(kill))
        return self._final()

    async def endpoints(self, role: str) -> list[Server]:
        return list(self._done(await _awaitable(self._send("await", role, "up"))))

    async def results(self, role: str, *, return_exceptions: bool = False) -> list[Any]:
        import asyncio

        answer = await _awaitable(self._send("await", role, "done"))
        for pause in self._log_pauses():
            await asyncio.sleep(pause)
        return self._results(role, answer, return_exceptions)

    async def scale(self, role: str, count: int) -> None:
        self._done(await _awaitable(self._send("scale", role, count)))

    async def join(self, *hosts: str) -> None:
        self._done(await _awaitable(self._send("join", *hosts)))

    async def drain(self, *nodes: str) -> None:
        self._done(await _awaitable(self._send("drain", *nodes)))

    async def admit(self, job: str) -> None:
        self._done(await _awaitable(self._send("admit", job)))

    async def restart(self, target: str | None = None, *overrides: str) -> None:
        self._done(await _awaitable(self._send("restart", target, *overrides)))

    async def add(self, role: str, spec: RoleSpec | Mapping[str, Any]) -> None:
        self._done(await _awaitable(self._send("add", role, spec)))

    async def remove(self, role: str, *, last: Sequence[str] = ()) -> None:
        self._done(await _awaitable(self._send("remove", role, last)))

    async def why(self) -> Why:
        answer: Why = self._done(await _awaitable(self._send("why")))
        return answer

    async def nodes(self) -> list[Node]:
        return list(self._done(await _awaitable(self._send("nodes"))))

    async def watch(self, role: str) -> None:
        self._watched(await _awaitable(self._send("await", role, "failed")))

    async def log(self, job: str, lines: int = 100) -> str:
        return self._log(job, lines, await _awaitable(self._send("log", job, lines)))

    async def events(self) -> AsyncIterator[dict[str, Any]]:
        for events, news in self._event_batches():
            for event in events:
                yield event
            if news:
                await _awaitable(news)

    def __await__(self) -> Generator[Any, None, RunStatus]:
        return self.wait().__await__()


async def _awaitable(future: _Pending) -> Any:
    import asyncio

    return await asyncio.wrap_future(future)


def launch(
    spec: RunSpec | Mapping[str, Any], *, console: bool = True, launcher: Launcher | None = None
) -> Run:
    """Start a run, given its spec or the keys of a run file. Mistakes raise `SpecError`.

    It waits for no node. With `console`, jobs' output and gangrun's messages go where the command
    sends them. A `launcher` takes the backend's place.
    """
    if not isinstance(spec, RunSpec | Mapping):
        raise SpecError("give a RunSpec or its keys; for a run file, gangrun.load(path) has that")
    if launcher is not None and not isinstance(launcher, Launcher):
        kind = "an instance of a subclass of gangrun.Launcher"
        raise SpecError(f"`launcher` takes {kind}; name a backend in the spec")
    plugins = installed()
    for warning in plugins.warnings:
        warnings.warn(warning, stacklevel=2)
    blueprint = validate(spec, plugins)
    hints = blueprint.review()
    if blueprint.spec.attach:
        warnings.warn(_NO_TERMINAL, stacklevel=2)
    # First, since a refusal must leave no console's thread behind.
    writer = RunWriter.create(blueprint.portable_spec)
    screen = Console(blueprint.spec.show) if console else None
    if screen and hints:
        screen.say("\n".join(hints))
    driver = Driver(blueprint, writer, screen, launcher)

    def supervise() -> None:
        try:
            driver.run()
        finally:
            atexit.unregister(stop_at_exit)

    def stop_at_exit() -> None:
        if os.getpid() == driver.pid:
            driver.interrupt(commands.Interrupt("its program has ended"))
            thread.join()

    # This comes after the backend's imports, so it runs before their libraries' own clean-up.
    atexit.register(stop_at_exit)
    thread = start_thread("supervisor", supervise)
    return Run(driver, thread)


def load(source: str | os.PathLike[str] | Mapping[str, Any], *overrides: str) -> RunSpec:
    """The checked spec for a run file, or for its keys, after overrides of the form `key=value`."""
    keys = to_document(source) if isinstance(source, Mapping) else document.load(source)
    for assignment in overrides:
        document.override(keys, assignment)
    return validate(keys, installed()).spec
