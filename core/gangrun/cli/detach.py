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

from gangrun.cli.parser import say
from gangrun.cli.signals import STOPPING, supervise
from gangrun.errors import Refusal
from gangrun.jobs import JobState, exit_code
from gangrun.operate import takeover
from gangrun.operate.run_client import RunClient
from gangrun.plan.blueprint import Blueprint, validate
from gangrun.plan.request import request_for
from gangrun.record import saved_state
from gangrun.record.console import Console
from gangrun.record.debug_log import debug_log
from gangrun.record.directory import BATCH, DEBUG, MESSAGES
from gangrun.record.files import private
from gangrun.record.reader import read_manifest
from gangrun.record.writer import RunWriter
from gangrun.registry import installed
from gangrun.runtime.driver import Driver
from gangrun.spec.changes import RunFile
from gangrun.spec.read import to_document
from gangrun.status import RunState

# The spec travels in a variable, since the record must not hold its secrets.
_SPEC = "GANGRUN_DETACHED_SPEC"
# Unlike -m, this keeps the user's own modules from shadowing the standard library.
_PROGRAM = f"import sys; del sys.path[0]; import {__name__} as m; sys.exit(m.resume(sys.argv[1]))"
_LONGEST_SPEC = 130_000
_QUEUE_TIMEOUT = 10.0
_MOST_CRASHES = 5
_RECONNECT_HINT = "with cluster.reconnect=30m, a run outlives a failure of this machine or its link"


def start(blueprint: Blueprint, run_file: RunFile | None, claim: Callable[[], RunWriter]) -> str:
    """Start a detached run, and return its id once it has its nodes or a place in a queue."""
    text = json.dumps(to_document([blueprint.portable_spec, run_file]))
    packed = base64.b64encode(zlib.compress(text.encode())).decode()
    if len(packed) > _LONGEST_SPEC:
        raise Refusal("the spec is too large to detach; move its long values into files")
    for signum in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, lambda received, _: sys.exit(128 + received))
    writer = claim()
    argv = [sys.executable, "-c", _PROGRAM, writer.path]
    env = {**os.environ, _SPEC: packed}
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
                if not (batch or spec.backend == "local" or spec.cluster.reconnect):
                    say(_RECONNECT_HINT)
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


def resume(path: str) -> int:
    """Be the detached supervisor of the run in this directory. Queued batch scripts call this."""
    keys, file = json.loads(zlib.decompress(base64.b64decode(os.environ.pop(_SPEC))))
    if (manifest := read_manifest(path))["state"] in ("COMPLETED", "CANCELLED"):
        return 0  # It was requeued just as it ended.
    blueprint = validate(keys, installed(), say)

    def run() -> int:
        writer = RunWriter(path, read_manifest(path) | {"detached": True}, blueprint.spec)
        saved = saved_state.read(path)
        keys = saved["run_file"] if saved else file
        console, run_file = Console(show=()), keys and RunFile(**keys)
        return supervise(Driver(blueprint, writer, console, None, run_file, saved))

    if not blueprint.spec.cluster.reconnect:
        return run()
    first = manifest.get("resumes", 0)
    for crashes in range(_MOST_CRASHES):
        code = _in_child(run)
        if not (client := RunClient(path)).can_be_adopted():
            return code
        try:
            takeover.claim_to_adopt(client, blueprint.spec, first + crashes + 1)
        except Refusal:  # Somebody else has resumed it.
            return code
        say(f"the supervisor ended with code {code}; resuming ({crashes + 1} of {_MOST_CRASHES})")
    return run()


def _in_child(work: Callable[[], int]) -> int:
    if not (pid := os.fork()):
        sys.exit(work())
    passed_on = (*STOPPING, signal.SIGUSR1, signal.SIGUSR2)
    usual = {n: signal.signal(n, lambda received, _: os.kill(pid, received)) for n in passed_on}
    status = os.waitpid(pid, 0)[1]
    for signum, handler in usual.items():
        signal.signal(signum, handler)
    return exit_code(os.waitstatus_to_exitcode(status))
