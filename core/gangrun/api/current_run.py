"""`current_run`: a controller's handle on the run that it is a job of."""

import base64
import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

from gangrun.errors import NameResolveError, RunError, SpecError
from gangrun.in_job.agent_socket import request_once
from gangrun.jobs import Node
from gangrun.spec.model import RoleSpec, RunSpec
from gangrun.spec.read import role_spec, to_document
from gangrun.status import RunStatus
from gangrun.stores.layout import Server


class CurrentRun:
    """Those methods of `Run` that a job can use, from any thread or process.

    The roles that it adds are removed when the job ends, before the job is started again.
    """

    def __init__(self) -> None:
        if "GANGRUN_SOCKET" not in os.environ:
            raise RunError("this is not a job of a gangrun run; start a run with gangrun.launch")
        self.id, self._socket = os.environ["GANGRUN_RUN_ID"], os.environ["GANGRUN_SOCKET"]
        self._job = f"{os.environ['GANGRUN_ROLE']}/{os.environ['GANGRUN_INDEX']}"
        self.spec: RunSpec = self._call("spec")

    def status(self) -> RunStatus:
        status: RunStatus = self._call("status")
        return status

    def nodes(self) -> list[Node]:
        return list(self._call("nodes"))

    def add(self, role: str, spec: RoleSpec | Mapping[str, Any]) -> None:
        checked = role_spec(role, to_document(spec))
        if checked.function:
            raise SpecError(f"roles.{role}.function: a job cannot add one; give a `command`")
        self._call("add", role, to_document(checked))

    def remove(self, role: str, *, last: Sequence[str] = ()) -> None:
        self._call("remove", role, last)

    def scale(self, role: str, count: int) -> None:
        self._call("scale", role, count)

    def endpoints(self, role: str, timeout: float | None = None) -> list[Server]:
        return list(self._call("await", role, "up", timeout=timeout, late=f"{role} is not ready"))

    def watch(self, role: str, timeout: float | None = None) -> None:
        self._call("await", role, "failed", timeout=timeout, late=f"{role} runs on")

    def log(self, job: str, lines: int = 100) -> str:
        return str(self._call("log", job, lines))

    def _call(self, *call: object, timeout: float | None = None, late: str = "") -> Any:
        try:
            wait = timeout if timeout is None else max(timeout, 0.001)
            answer = request_once(self._socket, wait, op="run", job=self._job, call=call)
        except TimeoutError:
            raise TimeoutError(f"{late} after {timeout:g} s, in the run {self.id}") from None
        except NameResolveError as error:
            raise RunError(str(error)) from None
        if isinstance(result := pickle.loads(base64.b64decode(answer["result"])), Exception):
            raise result
        return result


def current_run() -> CurrentRun:
    """The run that this process is a job of. Its role must have `controller: true`."""
    return CurrentRun()
