"""Starting and steering a run from Python."""

import functools
import os
import threading
import warnings
from collections.abc import AsyncIterator, Generator, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

from gangrun.errors import RunError, SpecError
from gangrun.jobs import JobState
from gangrun.names.layout import Server
from gangrun.plan.blueprint import draw
from gangrun.protocols import Launcher
from gangrun.record.console import Console
from gangrun.record.directory import EVENTS
from gangrun.record.ledger import Ledger
from gangrun.record.status import JobStatus, RunStatus
from gangrun.record.stored import parse_events
from gangrun.registry import installed
from gangrun.spec import document
from gangrun.spec.model import RoleSpec, RunSpec
from gangrun.spec.read import read, unread
from gangrun.supervisor import orders
from gangrun.supervisor.desk import Answer
from gangrun.supervisor.driver import Driver


class _Steering:
    """What `Run` and `AsyncRun` share: all but the way in which they wait."""

    def __init__(self, driver: Driver, thread: threading.Thread) -> None:
        self._driver, self._thread, self._desk = driver, thread, driver.desk

    @property
    def id(self) -> str:
        return self._driver.ledger.id

    @property
    def directory(self) -> Path:
        return Path(self._driver.ledger.path)

    def status(self) -> RunStatus:
        """It waits for nothing."""
        return self._driver.status()

    def _order(self, kind: type[orders.Order], *fields: object) -> futures.Future[Answer]:
        return self._desk.order(functools.partial(kind, *fields))  # type: ignore[arg-type]

    def _adding(self, role: str, source: RoleSpec | Mapping[str, Any]) -> futures.Future[Answer]:
        """The spec is read here, so that pickling a function holds up no supervisor."""
        spec, problems = read(unread(source), RoleSpec, at=("roles", role))
        if problems:
            raise SpecError(*map(str, problems))
        return self._order(orders.Add, role, spec)

    def _stopping(self, kill: bool) -> futures.Future[Answer]:
        self._driver.interrupt(orders.Interrupt.asked(kill=kill))
        return self._desk.ending()

    def _done(self, answer: Answer) -> Any:
        if "refusal" in answer:
            raise answer["refusal"]
        if not answer:
            raise RunError(self._final().report)
        return answer["done"]

    def _final(self) -> RunStatus:
        self._thread.join()  # Its last act was to answer us.
        return self.status()

    def _results(self, role: str, answer: Answer, return_exceptions: bool) -> list[Any]:
        from gangrun.call import outcome

        sent, status = self._driver.intake.results, self.status()
        jobs = [job for job in status.jobs if job.role == role]
        if answer or not jobs:
            self._done(answer)
        if not return_exceptions and any(job.state is not JobState.COMPLETED for job in jobs):
            culprit = self._driver.culprit or ""
            raise (culprit in sent and outcome(culprit, sent[culprit])[1]) or RunError(
                status.report
            )

        def result(job: JobStatus) -> Any:
            if job.name not in sent:
                return None if job.state is JobState.COMPLETED else RunError(status.report)
            value, error = outcome(job.name, sent[job.name])
            return value if error is None else error

        return list(map(result, jobs))

    def _event_batches(self) -> Iterator[tuple[list[Any], futures.Future[Answer] | None]]:
        """The events since the last batch, and what to wait for before the next."""
        offset, over = 0, False
        while not over:
            news = self._desk.news()
            over = news.done() and not news.result()
            try:
                with open(self.directory / EVENTS, "rb") as file:
                    file.seek(offset)
                    lines = [line for line in file if line.endswith(b"\n")]
            except FileNotFoundError:
                lines = []
            offset += sum(map(len, lines))
            yield list(parse_events(lines)), None if over else news


class Run(_Steering):
    """A run, supervised by a thread of this process. It ends when the process does.

    A `timeout` raises `TimeoutError`, and changes nothing. What the run's end has made impossible
    raises `RunError`, and a mistake `Refusal`.
    """

    @property
    def aio(self) -> "AsyncRun":
        return AsyncRun(self._driver, self._thread)

    def wait(self, timeout: float | None = None) -> RunStatus:
        """The final status, once nothing of the run is left."""
        self._answer(self._desk.ending(), timeout, "jobs are still running")
        return self._final()

    def stop(self, *, kill: bool = False) -> RunStatus:
        """End the run, and wait for that. `kill` skips the jobs' grace."""
        self._answer(self._stopping(kill))
        return self._final()

    def endpoints(self, role: str, timeout: float | None = None) -> list[Server]:
        """The address of each of the role's gangs, once all of them are ready."""
        order = self._order(orders.Await, role, "up")
        return list(self._done(self._answer(order, timeout, f"{role} is not ready")))

    def results(
        self, role: str, timeout: float | None = None, *, return_exceptions: bool = False
    ) -> list[Any]:
        """What each job's function has returned, once the role is done and its devices are free.

        If the run fails first, this raises what its cause raised. With `return_exceptions`, each
        job's exception stands in the list instead.
        """
        answer = self._answer(self._order(orders.Await, role, "done"), timeout, f"{role} runs on")
        return self._results(role, answer, return_exceptions)

    def scale(self, role: str, count: int) -> None:
        """Give a service this many gangs. `endpoints` waits for the new ones."""
        self._done(self._answer(self._order(orders.Scale, role, count)))

    def add(self, role: str, spec: RoleSpec | Mapping[str, Any]) -> None:
        """Place a further role on the nodes that the run holds, and have it start."""
        self._done(self._answer(self._adding(role, spec)))

    def remove(self, role: str) -> None:
        """Stop a role, and wait until its name and its devices are free."""
        self._done(self._answer(self._order(orders.Remove, role)))

    def events(self) -> Iterator[dict[str, Any]]:
        """The lines of `events.jsonl`, from the first, until the run has ended."""
        for events, news in self._event_batches():
            yield from events
            if news:
                self._answer(news)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __await__(self) -> Generator[Any, None, RunStatus]:
        return self.aio.wait().__await__()

    async def __aenter__(self) -> "AsyncRun":
        return self.aio

    async def __aexit__(self, *_: object) -> None:
        await self.aio.stop()

    def _answer(
        self, future: futures.Future[Answer], timeout: float | None = None, late: str = ""
    ) -> Answer:
        try:
            return future.result(timeout)
        except futures.TimeoutError:
            raise TimeoutError(f"{late} after {timeout:g} s, in the run {self.id}") from None
        finally:
            future.cancel()


class AsyncRun(_Steering):
    """`Run`, for asyncio. It takes no thread to wait, and cancelling a call only ends the wait."""

    async def wait(self) -> RunStatus:
        await _awaitable(self._desk.ending())
        return self._final()

    async def stop(self, *, kill: bool = False) -> RunStatus:
        await _awaitable(self._stopping(kill))
        return self._final()

    async def endpoints(self, role: str) -> list[Server]:
        return list(self._done(await _awaitable(self._order(orders.Await, role, "up"))))

    async def results(self, role: str, *, return_exceptions: bool = False) -> list[Any]:
        answer = await _awaitable(self._order(orders.Await, role, "done"))
        return self._results(role, answer, return_exceptions)

    async def scale(self, role: str, count: int) -> None:
        self._done(await _awaitable(self._order(orders.Scale, role, count)))

    async def add(self, role: str, spec: RoleSpec | Mapping[str, Any]) -> None:
        self._done(await _awaitable(self._adding(role, spec)))

    async def remove(self, role: str) -> None:
        self._done(await _awaitable(self._order(orders.Remove, role)))

    async def events(self) -> AsyncIterator[dict[str, Any]]:
        for events, news in self._event_batches():
            for event in events:
                yield event
            if news:
                await _awaitable(news)

    def __await__(self) -> Generator[Any, None, RunStatus]:
        return self.wait().__await__()


async def _awaitable(future: futures.Future[Answer]) -> Answer:
    import asyncio

    return await asyncio.wrap_future(future)


def launch(
    spec: RunSpec | Mapping[str, Any], *, console: bool = True, launcher: Launcher | None = None
) -> Run:
    """Start a run, given its spec or the keys of a run file. Mistakes raise `SpecError`.

    It waits for no node. With `console`, jobs' output and gangrun's messages go where the command
    sends them. A `launcher` takes the backend's place.
    """
    plugins = installed()
    for warning in plugins.warnings:
        warnings.warn(warning, stacklevel=2)
    blueprint = draw(spec, plugins)
    hints = blueprint.review()
    ledger = Ledger.create(blueprint.spec)
    screen = Console(blueprint.spec.show) if console else None
    if screen and hints:
        screen.say("\n".join(hints))
    driver = Driver(blueprint, ledger, screen, launcher)
    thread = threading.Thread(target=driver.run, name="gangrun-supervisor", daemon=True)
    thread.start()
    return Run(driver, thread)


def load(path: str | os.PathLike[str], *overrides: str) -> RunSpec:
    """The spec in a run file, after overrides of the form `key=value`."""
    keys = document.load(path)
    for assignment in overrides:
        document.override(keys, assignment)
    return draw(keys, installed()).spec
