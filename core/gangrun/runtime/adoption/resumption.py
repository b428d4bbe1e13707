"""The runtime's part in adoption: what is saved, and going on from it."""

import os
from collections.abc import Mapping
from typing import Any

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.jobs import Request
from gangrun.plan.blueprint import Blueprint
from gangrun.policy import state_json
from gangrun.policy.state import State
from gangrun.protocols import Adoption
from gangrun.record.writer import RunWriter
from gangrun.runtime.adoption.state_saver import StateSaver
from gangrun.runtime.event_router import EventRouter
from gangrun.runtime.preparer import Preparer
from gangrun.spec.changes import RunFile
from gangrun.spec.read import to_document


@attrs.define(eq=False, repr=False)
class Resumption:
    """Saves the state of a run that can be adopted, and restores it in a new supervisor."""

    adoption: Adoption
    saver: StateSaver
    _blueprint: Blueprint
    _request: Request
    _run_file: RunFile | None
    _writer: RunWriter
    _router: EventRouter
    _preparer: Preparer

    def save(self, point: events.SavePoint, state: State | None) -> None:
        self.saver.save(point, (lambda: self._describe(state)) if state else None)

    def restore(self, saved: Mapping[str, Any], roles: dict[str, Role]) -> State:
        """The saved state, with the runtime made ready for what the agents have spooled since."""
        state = state_json.loads(saved["state"], self._blueprint.plugins)
        roles |= state.roles
        state.roles, state.directory = roles, self._writer.path
        self._writer.secrets.learn([to_document(role.env) for role in state.roles.values()])
        self.saver.restore(saved)
        for job in state.jobs.values():
            if job.start_id:
                self._router.go_on_with(job.name, job.start_id, job.evidence)
        self._preparer.take_over(state.own_nodes(), saved["leases"], self._request)
        return state

    def _describe(self, state: State) -> dict[str, Any]:
        spec, run_file = to_document([self._blueprint.portable_spec, self._run_file])
        return {
            "spec": spec,
            "run_file": run_file,
            "is_detached": self._blueprint.is_detached,
            "environment": dict(os.environ),
            "state": state_json.dumps(state, self._blueprint.plugins),
            "clock": state.now,
            "leases": self._preparer.leases.held,
        }
