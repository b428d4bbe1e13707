"""`launch resume` and `launch stop`: taking a run over, in order to go on with it or to end it."""

import contextlib
import getpass
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from gangrun.cli import detach, foreground, running
from gangrun.cli.parser import say
from gangrun.cli.signals import supervise
from gangrun.errors import NameResolveError, Refusal
from gangrun.operate import leftovers, rerun, takeover
from gangrun.operate.run_client import RunClient
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.validation import validate
from gangrun.policy.commands import Interrupt
from gangrun.record import directory, saved_state
from gangrun.record.console import Console
from gangrun.record.reader import read_manifest
from gangrun.record.writer import RunWriter, event_line
from gangrun.registry import installed
from gangrun.runtime.driver import Driver
from gangrun.spec import document
from gangrun.spec.changes import RunFile
from gangrun.spec.model import RunSpec
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus
from gangrun.stores import layout
from gangrun.wording import listed, span

_LONGEST_WAIT, _SLOW_DISK = 180.0, 10.0


def resume(run: RunClient, overrides: Sequence[str], *, detached: bool) -> int:
    state, name = run.state(), run.manifest["id"]
    if run.can_be_adopted() and overrides:
        raise Refusal("its jobs still run as they were; resume it, and then use launch restart")
    if run.can_be_adopted():
        _check_machine(run)
        return _supervise(*_claim_to_adopt(run), detached=detached)
    if state.active:
        raise Refusal(f"the run is {state.name} under its supervisor; see launch status {name}")
    if state is RunState.COMPLETED:
        raise Refusal(f"the run has completed; start a new one with launch rerun {name}")
    return _start_again(run, overrides, detached=detached)


def stop(run: RunClient, *, kill: bool) -> bool:
    """End a run that has no supervisor. False if a node may still have its jobs."""
    if run.can_be_adopted():
        _adopt_to_stop(run, kill=kill)
    deadline = time.monotonic() + _SLOW_DISK
    while (state := run.state()).active:
        if time.monotonic() > deadline:  # Its disk has stalled, or another command has taken over.
            say(f"the run is still recorded as {state.name}; stop it again")
            return False
        time.sleep(0.1)
    if not run.may_have_leftovers():
        return True
    with _claimed(run, None) as (_, record):
        until = _end_leftovers(record)
        _clear_store(record)
    if until:
        say(f"{_may_run(until)}; stop it again once that is back")
    return not until


@contextlib.contextmanager
def _claimed(run: RunClient, spec: RunSpec | None) -> Iterator[tuple[RunWriter, dict[str, Any]]]:
    """Hold a run that has ended, and then restore its record, unless that has been emptied."""
    if (state := run.state()).active:
        raise Refusal("another command has just taken the run over; see launch status")
    record: dict[str, Any] = run.manifest | {"state": state.name}
    if state is RunState.LOST:
        record["last_seen"] = run.ended_at(state)
        until = leftovers.deadlines(record, run.last_seen.timestamp())
        record["leftovers"] = record.get("leftovers", {}) | {"until": until}
    writer = takeover.claim(run, spec)
    try:
        yield writer, record
    finally:
        if record:
            writer.manifest = {}
            writer.finish(RunStatus(state=state), **record | {"resumes": writer.supervisor_number})


def _end_leftovers(record: dict[str, Any]) -> dict[str, float]:
    left = record["leftovers"]
    left["until"] = until = leftovers.end(record, left["until"], say)
    return until


def _may_run(until: Mapping[str, float]) -> str:
    left = span(max(until.values()) - time.time())
    return (
        f"{listed(sorted(until))} cannot be reached, so the run's jobs may go on there for {left}"
    )


def _clear_store(record: Mapping[str, Any]) -> None:
    """The entries of a run that could be adopted outlast its supervisor."""
    if record.get("reconnect") and (url := record["spec"].get("name_resolve")):
        try:
            with contextlib.closing(installed().resolver(url)) as store:
                for key in store.subtree(layout.run_root(record["id"])):
                    store.delete(key)
        except (NameResolveError, ValueError) as error:
            raise Refusal(f"its jobs have ended, but its entries are left: {error}") from None


def _adopt_to_stop(run: RunClient, *, kill: bool) -> None:
    """So its logs and its record are whole. One that cannot be adopted is made a lost run."""
    _check_machine(run)
    try:
        blueprint, writer, run_file = _claim_to_adopt(run)
    except Refusal as refusal:
        if run.state() is not RunState.UNSUPERVISED:
            raise
        say(f"it cannot be adopted, so its record will be incomplete: {refusal}")
        saved_state.remove(run.path)
        return
    driver = Driver(blueprint, writer, Console(show=()), None, run_file, saved_state.read(run.path))
    driver.interrupt(Interrupt(hard=kill))
    supervise(driver)


def _check_machine(run: RunClient) -> None:
    """Jobs on the supervisor's own machine can be reached from no other."""
    if (own := run.manifest.get("local_to")) not in (None, socket.gethostname()):
        raise Refusal(f"its jobs are on {own}; run the command there")


def _claim_to_adopt(run: RunClient) -> tuple[Blueprint, RunWriter, RunFile | None]:
    if not (saved := saved_state.read(run.path)):
        raise Refusal("the run has just ended; see launch status")
    if any("function" in role for role in saved["spec"].get("roles", {}).values()):
        raise Refusal("its roles are a Python program's functions; stop it, and run that again")
    takeover.enter(run, saved["environment"])
    blueprint = attrs.evolve(
        validate(saved["spec"], installed(), say), is_detached=saved["is_detached"]
    )
    run_file = saved["run_file"] and RunFile(**saved["run_file"])
    return blueprint, takeover.claim(run, blueprint.spec), run_file


def _start_again(run: RunClient, overrides: Sequence[str], *, detached: bool) -> int:
    """Start the unfinished roles again, once nothing of the last attempt can be left."""
    keys = rerun.enter_and_read_spec(run)
    for assignment in overrides:
        document.override(keys, assignment)
    rerun.unmask(keys, getpass.getpass if os.isatty(0) else None)
    blueprint = running.checked(keys)
    spec = blueprint.portable_spec
    if spec.snapshot != bool(run.manifest["spec"].get("snapshot")) or spec.run_dir:
        raise Refusal("`snapshot` and `run_dir` hold for a run's whole life; see launch rerun")
    for hint in blueprint.review():
        say(hint)
    has_leftovers = run.may_have_leftovers()
    fields = {"adopted": False, "last_seen": round(run.ended_at(run.state()), 3)}
    with _claimed(run, spec) as (writer, record):
        if has_leftovers and (until := _end_leftovers(record)):
            if (wait := max(until.values()) - time.time()) > _LONGEST_WAIT:
                raise Refusal(f"{_may_run(until)}; resume it then, or when that is back")
            say(f"{_may_run(until)}; waiting for that")
            time.sleep(max(wait, 0))
        for key in ("supervisor", "reconnect", "leftovers", "last_seen"):
            writer.manifest.pop(key, None)
        masked = writer.secrets.mask(to_document(spec))
        writer.begin(backend=spec.backend, spec=masked, **takeover.progress(run))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(run.path, directory.BATCH))
        writer.append(directory.EVENTS, resumed := event_line("resumed", fields))
        events = os.path.join(run.path, directory.EVENTS)
        code, size = 2, os.path.getsize(events) - len(resumed)
        try:
            code = _supervise(blueprint, writer, rerun.run_file_of(run), detached=detached)
        finally:
            if code == 2 and read_manifest(run.path)["state"] in ("PENDING", "REFUSED"):
                os.truncate(events, size)
            else:
                record.clear()
        return code


def _supervise(
    blueprint: Blueprint, writer: RunWriter, run_file: RunFile | None, *, detached: bool
) -> int:
    if detached:
        print(detach.start(blueprint, run_file, lambda: writer))
        return 0
    return foreground.run(blueprint, writer, run_file)
