"""The program of a detached run: its supervisor, which is restarted if it crashes."""

import base64
import json
import os
import signal
import sys
import zlib
from collections.abc import Callable

import attrs

from gangrun.cli.parser import say
from gangrun.cli.signals import STOPPING, supervise
from gangrun.errors import Refusal
from gangrun.jobs import exit_code
from gangrun.operate import takeover
from gangrun.operate.run_client import RunClient
from gangrun.plan.validation import validate
from gangrun.record import saved_state
from gangrun.record.console import Console
from gangrun.record.reader import read_manifest
from gangrun.record.writer import RunWriter
from gangrun.registry import installed
from gangrun.runtime.driver import Driver
from gangrun.spec.changes import RunFile

SPEC = "GANGRUN_DETACHED_SPEC"
"""The spec travels in a variable, since the record must not hold its secrets."""
_MOST_CRASHES = 5


def main(path: str) -> int:
    """Be the detached supervisor of the run in this directory."""
    packed_spec = os.environ.pop(SPEC)
    keys, file = json.loads(zlib.decompress(base64.b64decode(packed_spec)))
    if (manifest := read_manifest(path))["state"] in ("COMPLETED", "CANCELLED"):
        return 0  # It was requeued just as it ended.
    blueprint = attrs.evolve(validate(keys, installed(), say), is_detached=True)

    def run() -> int:
        writer = RunWriter(path, read_manifest(path) | {"detached": True}, blueprint.spec)
        saved = saved_state.read(path)
        keys = saved["run_file"] if saved else file
        console, run_file = Console(show=()), keys and RunFile(**keys)
        return supervise(Driver(blueprint, writer, console, None, run_file, saved))

    if not blueprint.is_adoptable:
        return run()
    first = manifest.get("resumes", 0)
    for crashes in range(_MOST_CRASHES):
        code = _in_child(run)
        if not (client := RunClient(path)).can_be_adopted():
            return code
        try:
            takeover.claim(client, blueprint.spec, first + crashes + 1)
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
