"""Finding a run by its name, telling whether it still lives, and sending it commands."""

import contextlib
import math
import os
import socket
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from gangrun.agent import wire
from gangrun.errors import NameResolveError, Refusal
from gangrun.in_job.agent_socket import AgentSocket, request_once
from gangrun.jobs import JobState
from gangrun.protocols import Batch
from gangrun.record import directory, process, saved_state
from gangrun.record.reader import read_events, read_manifest
from gangrun.status import RunState, RunStatus
from gangrun.why import Why
from gangrun.wording import did_you_mean, listed, span

_STATUS_TIMEOUT, _COMMAND_TIMEOUT = 5.0, 20.0
_STALE = 90.0
"""A supervisor touches its manifest every few seconds, and NFS shows that within a minute."""


class RunClient:
    """A run that another process supervises, or once did."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)
        self.manifest = read_manifest(self.path)

    @classmethod
    def all(cls) -> list["RunClient"]:
        """All runs of this user, the oldest first."""
        found = []
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(directory.home()):
                with contextlib.suppress(Refusal):
                    if (run := cls(os.path.join(directory.home(), name))).manifest["id"] == name:
                        found.append(run)
        return sorted(found, key=lambda run: run.manifest["created"])

    @classmethod
    def find(cls, wanted: str) -> "RunClient":
        """Find a run by its directory, its id or its name: the active one, or else the latest."""
        for path in (wanted, os.path.join(directory.home(), wanted)):
            if os.path.lexists(os.path.join(path, directory.MANIFEST)):
                return cls(path)
        runs = cls.all()
        named = [run for run in runs if run.manifest["name"] == wanted]
        active = [run for run in named if run._is_unfinished and run.state().active]
        if len(active) > 1:
            ids = listed([run.manifest["id"] for run in active])
            raise Refusal(f"several runs are named '{wanted}'; give an id: {ids}")
        if not named:
            remedy = did_you_mean(wanted, {run.manifest["name"] for run in runs[-20:]})
            raise Refusal(f"there is no run '{wanted}'; {remedy if runs else 'see launch ps'}")
        return (active or named)[-1]

    @property
    def last_seen(self) -> datetime:
        return datetime.fromtimestamp(os.stat(os.path.join(self.path, directory.MANIFEST)).st_mtime)

    def state(self) -> RunState:
        """The recorded state or, if it is unfinished with no supervisor, UNSUPERVISED or LOST."""
        self.manifest = read_manifest(self.path)
        recorded = RunState[self.manifest["state"]]
        if not recorded.active or (presumed := self._state_by_liveness(recorded)).active:
            return recorded
        self.manifest = read_manifest(self.path)  # It may have ended while we asked.
        if not (final := RunState[self.manifest["state"]]).active:
            return final
        if saved_state.time_left(self.path, self.manifest):
            return RunState.UNSUPERVISED
        saved_state.remove(self.path)
        return presumed

    def can_be_adopted(self) -> bool:
        return self.state().active and os.path.exists(os.path.join(self.path, directory.STATE))

    def may_have_leftovers(self) -> bool:
        """Its supervisor was killed, or gave up on a node that goes on waiting for it."""
        if (state := self.state()).active:
            return False
        return state is RunState.LOST or bool(self.manifest.get("leftovers", {}).get("until"))

    def status(self) -> dict[str, Any]:
        state = self.state()
        status = {
            key: value
            for key, value in self.manifest.items()
            if key not in ("spec", "leftovers", "ran_on", "written")
        }
        # The first release recorded none of these.
        status = {"cause": None, "failures": [], "unreachable": {}, "nodes": {}} | status
        seen = f"{self.last_seen:%F %T}"
        status |= {"state": state.name, "directory": self.path}
        batch = self._batch() if state is RunState.RUNNING else None
        in_batch, why = batch[0].state(batch[1]) if batch else (None, "")
        if in_batch is JobState.PENDING:
            status["report"] = why
        elif state is RunState.UNSUPERVISED:
            left = round(saved_state.time_left(self.path, self.manifest))
            status["unreachable"] = {job["node"]: left for job in status["jobs"]}
            status["report"] = f"this is the record of {seen}: {self._without_supervisor()}"
        elif state.active and "supervisor" in status:
            try:
                return status | self.send(_STATUS_TIMEOUT, op="status")
            except Refusal as refusal:
                if not self._is_unfinished:
                    return self.status()
                if state is not RunState.PENDING:
                    status["report"] = f"this is the record of {seen}: {refusal}"
        elif state is RunState.LOST:
            status["report"] = f"its supervisor was last seen at {seen}, and is gone"
        for job in () if state.active else status["jobs"]:
            if JobState[job["state"]].active:
                job |= {"state": JobState.LOST.name, "ready": False}
        if self._is_unfinished or state is RunState.LOST or not status.get("goodput"):
            from gangrun.operate.stored_spans import spans_of
            from gangrun.record.goodput import account

            found = account(spans_of(self.manifest, self.events()), self.ended_at(state))
            data = RunStatus(state=state, **found.as_status()).as_data()
            status |= {key: data[key] for key in found.as_status()}
        return status

    def stop(self, *, kill: bool) -> None:
        """Stop the run, and wait until it has ended."""
        state, batch = self.state(), self._batch()
        in_batch = (
            batch[0].state(batch[1])[0] if batch and self._is_unfinished else JobState.NOT_FOUND
        )
        if batch and in_batch is None and not state.active:
            raise Refusal("neither its supervisor nor the scheduler answers; try again")
        if (
            batch
            and in_batch
            and in_batch.active
            and (in_batch is JobState.PENDING or not state.active)
        ):
            self._cancel(*batch)
        elif state.active:
            try:
                self.send(op="stop", kill=kill)
            except Refusal:
                if self._is_unfinished:
                    raise
            while (state := self.state()).active:
                if state is RunState.UNSUPERVISED:
                    raise Refusal(self._without_supervisor())
                if batch and batch[0].state(batch[1])[0] is JobState.PENDING:  # It was requeued.
                    self._cancel(*batch)
                else:
                    time.sleep(2 if batch else 0.05)

    def _without_supervisor(self) -> str:
        if not (left := saved_state.time_left(self.path, self.manifest)):
            return "its supervisor is gone, and the run with it"
        remedy = f"`launch resume {self.manifest['id']}`, or `launch stop` it"
        return f"its supervisor is gone, and its jobs run on for {span(left)}; {remedy}"

    @property
    def _is_unfinished(self) -> bool:
        return RunState[self.manifest["state"]].active

    def _cancel(self, batch: Batch, handle: str) -> None:
        """Have the scheduler end a run whose supervisor is queued, suspended or gone."""
        from gangrun.record.writer import RunWriter

        has_run = self.manifest["state"] != RunState.PENDING.name
        batch.cancel(handle)
        while has_run and (batch.state(handle)[0] or JobState.RUNNING).active:
            time.sleep(1)
        self.manifest = read_manifest(self.path)
        if self._is_unfinished:
            why = "its supervisor was not running" if has_run else "it waited in the queue"
            final = RunStatus(
                state=RunState.CANCELLED, exit_code=143, report=f"the run was stopped while {why}"
            )
            RunWriter(self.path, self.manifest).finish(final, jobs=self.manifest["jobs"])

    def send(self, timeout: float = _COMMAND_TIMEOUT, **request: Any) -> wire.Message:
        """Send the supervisor a command, and return its answer. Raises `Refusal`."""
        where = self.manifest.get("supervisor")
        if not where or not self._is_unfinished:
            raise self._takes_no_commands()
        try:
            answer = request_once(where["socket"], timeout, **request)
        except TimeoutError:
            raise Refusal(
                f"its supervisor, process {where['pid']}, does not answer; if it is suspended,"
                " resume it, and it will then do as asked"
            ) from None
        except NameResolveError:
            try:
                answer = self._relayed(where, request, timeout)
            except Refusal:
                self.manifest = read_manifest(self.path)  # It may have ended while we asked.
                if self._is_unfinished:
                    raise
                raise self._takes_no_commands() from None
        if "refusal" in answer:
            raise Refusal(answer["refusal"])
        return answer

    def _takes_no_commands(self) -> Refusal:
        return Refusal(f"the run is {self.manifest['state']}, so it takes no commands")

    def command(self, *command: object) -> Any:
        """Have the supervisor do something, and return its answer. Raises `Refusal`."""
        answer = self.send(op="command", command=command)
        while "ticket" in answer:
            answer = self.send(op="result", ticket=answer["ticket"])
        return answer["done"]

    def why(self) -> Why:
        """A run that is queued, suspended or without its supervisor has only its status to give."""
        state, batch = self.state(), self._batch()
        is_queued = batch and state.active and batch[0].state(batch[1])[0] is JobState.PENDING
        if is_queued or state in (RunState.PENDING, RunState.UNSUPERVISED):
            return Why.of_run(self.status()["report"])
        if not state.active:
            raise Refusal(f"the run is {state.name}, and waits for nothing; see launch status")
        return Why.from_data(self.command("why"))

    def wait(self) -> RunState:
        """Wait until the run has ended."""
        pause = 0.05
        while (state := self.state()).active:
            time.sleep(pause := min(pause * 1.2, 10 if self._batch() else 0.5))
        return state

    def events(self) -> Iterator[dict[str, Any]]:
        return read_events(self.path)

    def ended_at(self, state: RunState) -> float:
        """As far as its events do not say. For a run that is active, it is now."""
        if state is not RunState.LOST:
            return time.time() * state.active
        # A copy of the directory has a later time than its supervisor has given it.
        latest: float = self.manifest.get("written", math.inf) + 2 * directory.REWRITE
        return float(self.manifest.get("last_seen") or min(self.last_seen.timestamp(), latest))

    def ran_on(self) -> dict[str, str]:
        """The node on which each job last ran, in this run or in one that it goes on from."""
        starts = (event for event in self.events() if event["event"] == "started")
        return {
            **self.manifest.get("ran_on", {}),
            **{start["job"]: start["node"] for start in starts},
        }

    def _state_by_liveness(self, recorded: RunState) -> RunState:
        where = self.manifest.get("supervisor")
        fresh = time.time() - self.last_seen.timestamp() < _STALE
        if batch := self._batch():
            state, _ = batch[0].state(batch[1])
            if state is JobState.CANCELLED and not where:
                return RunState.CANCELLED
            queued = recorded is RunState.PENDING or state is JobState.PENDING
            is_alive = (state is None or state.active) and (queued or fresh)
            return recorded if is_alive else RunState.LOST
        if where and where["host"] == socket.gethostname():
            if where.get("pids") == process.pid_namespace():
                is_alive = process.start_time(where["pid"]) == where["started"]
                return recorded if is_alive else RunState.LOST
            with contextlib.suppress(NameResolveError), AgentSocket(where["socket"]):
                return recorded
            return RunState.LOST
        return recorded if fresh else RunState.LOST

    def _batch(self) -> tuple[Batch, str] | None:
        try:
            with open(os.path.join(self.path, directory.BATCH)) as file:
                handle = file.read()
        except FileNotFoundError:
            return None
        from gangrun.operate.recorded_backend import recorded_backend

        batch = backend.batch() if (backend := recorded_backend(self.manifest)) else None
        return (batch, handle) if batch else None

    def _relayed(
        self, where: dict[str, Any], request: wire.Message, timeout: float
    ) -> wire.Message:
        if not (batch := self._batch()):
            if where["host"] == socket.gethostname() or self.state() is RunState.UNSUPERVISED:
                raise Refusal(self._without_supervisor())
            raise Refusal(f"its supervisor is on {where['host']}; run the command there")
        from gangrun.bundle import PYTHON_ARGS, RELAY, bundle

        words = where["socket"], wire.encode(request).hex(), str(timeout)
        stream = batch[0].open(batch[1], [*PYTHON_ARGS, *words])
        with contextlib.suppress(OSError):  # Its errors will say why.
            stream.write(bundle(RELAY))
        output = b"".join(iter(stream.read, b""))
        errors = stream.close(_COMMAND_TIMEOUT)
        with contextlib.suppress(ValueError, wire.WireError):
            frame = bytes.fromhex(output.rpartition(b"\0")[2].decode())
            for answer, _ in wire.Decoder().feed(frame):
                return answer
        reason = errors.rpartition("\n")[2] if "Traceback" in errors else errors
        raise Refusal(f"cannot reach its supervisor on {where['host']}: {reason}")
