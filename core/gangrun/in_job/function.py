"""The program of a job whose role has a `function`: it calls that, and sends the result back."""

import base64
import contextlib
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from gangrun.agent.wire import MOST_PICKLED
from gangrun.errors import RunError
from gangrun.in_job.agent_socket import request_once


def main() -> None:
    role = os.environ["GANGRUN_ROLE"]
    socket_name = os.environ["GANGRUN_SOCKET"]
    function = _unpacked(request_once(socket_name, op="function", role=role))
    pid = os.getpid()
    result: dict[str, Any]
    try:
        value = function()
        if isinstance(value, Coroutine):
            import asyncio

            value = asyncio.run(value)
        result = {"value": _packed(value)}
    except Exception as error:
        below_us = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(None, error, below_us))
        print(text, end="", file=sys.stderr, flush=True)
        result = {"traceback": text[-MOST_PICKLED // 32 :]}
        with contextlib.suppress(ValueError):
            result["value"] = _packed(error)
    if os.getpid() == pid:  # A child that it forked may have got here too.
        job = f"{role}/{os.environ['GANGRUN_INDEX']}"
        request_once(socket_name, op="result", job=job, **result)
    sys.exit(int("traceback" in result))


def outcome(job: str, result: Mapping[str, Any] | None) -> tuple[Any, BaseException | None]:
    """What the job returned, or else what it raised, with the remote traceback as its cause."""
    if result is None:
        return None, None
    if "traceback" not in result:
        return pickle.loads(base64.b64decode(result["value"])), None
    remote = RunError(f"{job} raised this:\n{result['traceback'].rstrip()}")
    try:
        error = pickle.loads(base64.b64decode(result["value"]))
    except Exception:  # Its class is missing here, or cannot be built from its `args`.
        return None, remote
    error.__cause__ = remote
    return None, error


def _unpacked(payload: Mapping[str, Any]) -> Callable[[], object]:
    name, ours = payload["name"], "{}.{}".format(*sys.version_info)
    if ours != payload["python"]:
        sys.exit(
            f"gangrun: {name} comes from Python {payload['python']}, but {sys.executable} is"
            f" {ours}; set the role's `python` to one of the same minor version"
        )
    # The caller's own folders come first, as they do for the caller. Its libraries come last.
    own = [folder for folder in payload["path"][:1] if folder not in sys.path]
    sys.path[:] = dict.fromkeys([*own, *sys.path, *payload["path"]])
    try:
        function: Callable[[], object] = pickle.loads(base64.b64decode(payload["function"]))
    except (ImportError, AttributeError) as error:
        sys.exit(
            f"gangrun: {name} needs the caller's code on this node: {error};"
            " install the same version here, or put it at the same path"
        )
    return function


def _packed(value: object) -> str:
    import cloudpickle

    try:
        data = cloudpickle.dumps(value)
    except Exception as error:
        raise ValueError(f"the result cannot be sent back: {error}; return plain data") from None
    if len(data) > MOST_PICKLED:
        raise ValueError(f"the result is over {MOST_PICKLED >> 20} MB; write it to a file")
    return base64.b64encode(data).decode()
