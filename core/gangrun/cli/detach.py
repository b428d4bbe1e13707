"""`--detach`: a supervisor that outlives the command, here or in a scheduler's job."""

import base64
import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator

from gangrun.cli import detached_supervisor
from gangrun.cli.parser import say
from gangrun.errors import Refusal
from gangrun.jobs import JobState
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.request import request_for
from gangrun.record.debug_log import debug_log
from gangrun.record.directory import BATCH, DEBUG, MESSAGES
from gangrun.record.files import private
from gangrun.record.reader import read_manifest
from gangrun.record.writer import RunWriter
from gangrun.spec.changes import RunFile
from gangrun.spec.read import to_document
from gangrun.status import RunState

# Unlike -m, this keeps the user's own modules from shadowing the standard library.
_PROGRAM = (
    "import sys; del sys.path[0];"
    f" import {detached_supervisor.__name__} as m; sys.exit(m.main(sys.argv[1]))"
)
_LONGEST_SPEC = 130_000
_QUEUE_TIMEOUT = 10.0


def start(blueprint: Blueprint, run_file: RunFile | None, claim: Callable[[], RunWriter]) -> str:
    """Start a detached run, and return its id once it has its nodes or a place in a queue."""
    if blueprint.spec.attach:
        raise Refusal("a detached run has no terminal to give; drop --attach or --detach")
    text = json.dumps(to_document([blueprint.portable_spec, run_file]))
    packed = base64.b64encode(zlib.compress(text.encode())).decode()
    if len(packed) > _LONGEST_SPEC:
        raise Refusal("the spec is too large to detach; move its long values into files")
    for signum in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda received, _: sys.exit(128 + received))
    writer = claim()
    for note in writer.notes:
        say(note)
    argv = [sys.executable, "-c", _PROGRAM, writer.path]
    env = {**os.environ, detached_supervisor.SPEC: packed}
    spec = blueprint.spec
    debug = debug_log(spec.debug, writer, functools.partial(writer.append, DEBUG))
    request = request_for(blueprint, writer.id, detached=True)
    try:
        with open(os.path.join(writer.path, MESSAGES), "ab", opener=private) as messages, debug:
            batch = blueprint.backend.batch()
            if batch and (handle := batch.submit(request, argv, env, writer.path)):
                # In a file of its own, since the supervisor may already be writing `run.json`.
                writer.append(BATCH, handle)
                with _undone_by(lambda: batch.cancel(handle)):
                    _await_start(writer.path, lambda: batch.state(handle))
                say(f"it is the {spec.backend} job {handle}")
            else:
                process = subprocess.Popen(
                    argv,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=messages,
                    stderr=messages,
                    start_new_session=True,
                )
                with _undone_by(lambda: (process.terminate(), process.wait())):  # type: ignore[func-returns-value]
                    _await_start(writer.path, lambda: _state_of(process))
    except Refusal:
        writer.discard()
        raise
    say(f"logs in {writer.path}")
    return writer.id


def _state_of(process: subprocess.Popen[bytes]) -> tuple[JobState, str]:
    return JobState.RUNNING if process.poll() is None else JobState.FAILED, ""


@contextlib.contextmanager
def _undone_by(undo: Callable[[], object]) -> Iterator[None]:
    """Call `undo` on any error, since a run whose id was never printed must not go on."""
    try:
        yield
    except BaseException:
        undo()
        raise


def _await_start(path: str, ask: Callable[[], tuple[JobState | None, str]]) -> None:
    began, next_question = time.monotonic(), 0.25
    state: JobState | None = JobState.RUNNING
    reason = ""
    while (manifest := read_manifest(path))["state"] == RunState.PENDING.name:
        waited = time.monotonic() - began
        if manifest["report"]:  # It waits for nodes, or for other runs' devices.
            say(manifest["report"])
            return
        if state and not state.active:
            with open(os.path.join(path, MESSAGES), errors="replace") as messages:
                said = messages.read()[-2000:].strip()
            raise Refusal("\n".join(filter(None, ["the supervisor did not start", reason, said])))
        if state is not JobState.RUNNING and (reason or waited > _QUEUE_TIMEOUT):
            say(reason or "the run waits in the queue")
            return
        if waited > next_question:
            (state, reason), next_question = ask(), waited * 2
        else:
            time.sleep(0.02)
    if manifest["state"] == RunState.REFUSED.name:
        raise Refusal(manifest["report"])
