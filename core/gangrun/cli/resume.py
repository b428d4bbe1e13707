"""`launch resume`: a new supervisor for a run, which adopts its jobs or starts them again."""

import contextlib
import getpass
import os
import socket
from collections.abc import Sequence

from gangrun.cli import detach, foreground, running
from gangrun.cli.parser import say
from gangrun.cli.signals import supervise
from gangrun.errors import Refusal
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
from gangrun.spec.read import to_document
from gangrun.status import RunState, RunStatus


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


def stop(run: RunClient, *, kill: bool) -> None:
    """Adopt a run in order to stop it, so that its logs and its record are whole.

    One that cannot be adopted is made a lost run, whose leftovers can then be ended.
    """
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
    blueprint = validate(saved["spec"], installed(), say)
    run_file = saved["run_file"] and RunFile(**saved["run_file"])
    return blueprint, takeover.claim_to_adopt(run, blueprint.spec), run_file


def _start_again(run: RunClient, overrides: Sequence[str], *, detached: bool) -> int:
    """Start the unfinished roles again. If that is refused, the record is restored."""
    keys, earlier = rerun.enter_and_read_spec(run), run.manifest
    for assignment in overrides:
        document.override(keys, assignment)
    rerun.unmask(keys, getpass.getpass if os.isatty(0) else None)
    blueprint = running.checked(keys)
    if blueprint.spec.snapshot != bool(earlier["spec"].get("snapshot")) or blueprint.spec.run_dir:
        raise Refusal("`snapshot` and `run_dir` hold for a run's whole life; see launch rerun")
    for hint in blueprint.review():
        say(hint)
    for found in leftovers.end(earlier) if run.may_have_leftovers() else ():
        say(found)
    if run.state().active:
        raise Refusal("another command has just resumed the run; see launch status")
    writer = takeover.claim(run, spec := blueprint.portable_spec, **takeover.progress(run))
    writer.begin(backend=spec.backend, spec=writer.secrets.mask(to_document(spec)))
    with contextlib.suppress(FileNotFoundError):
        os.unlink(os.path.join(run.path, directory.BATCH))
    resumed = event_line("resumed", {"adopted": False})
    writer.append(directory.EVENTS, resumed)
    events = os.path.join(run.path, directory.EVENTS)
    code, size = 2, os.path.getsize(events) - len(resumed)
    try:
        code = _supervise(blueprint, writer, rerun.run_file_of(run), detached=detached)
    finally:
        if code == 2 and read_manifest(run.path)["state"] in ("PENDING", "REFUSED"):
            os.truncate(events, size)
            writer.manifest = {"resumes": writer.supervisor_number}
            writer.finish(RunStatus(state=RunState.LOST), **earlier | writer.manifest)
    return code


def _supervise(
    blueprint: Blueprint, writer: RunWriter, run_file: RunFile | None, *, detached: bool
) -> int:
    if detached:
        print(detach.start(blueprint, run_file, lambda: writer))
        return 0
    return foreground.run(blueprint, writer, run_file)
