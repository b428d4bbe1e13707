"""The one place where a command to a run is checked and begun, whoever has given it.

A command is a list, such as `["scale", "rollout", 4]`. The control socket, `Run` and a job's
socket only carry it and its reply.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from gangrun.errors import Refusal, SpecError
from gangrun.plan.secrets import Secrets
from gangrun.policy import commands
from gangrun.runtime.commands.node_commands import NodeCommands
from gangrun.runtime.recording.recorder import Recorder
from gangrun.runtime.replies import Replies
from gangrun.spec.model import RunSpec
from gangrun.spec.read import role_spec, to_document
from gangrun.status import RunState, RunStatus
from gangrun.threads import start_thread
from gangrun.why import Why

if TYPE_CHECKING:
    from concurrent.futures import Future


@attrs.define(eq=False, repr=False)
class Dispatcher:
    """Any thread may use it. A mistake raises `SpecError` here, or it would end the run."""

    _spec: RunSpec
    _status: Callable[[], RunStatus]
    _replies: Replies
    _recorder: Recorder
    _nodes: NodeCommands
    _secrets: Secrets

    def begin(self, command: Sequence[Any], owner: str | None = None) -> Future[Any]:
        """`owner` is the job that gives it, if one does."""
        send = self._replies.send
        match command:
            case ["spec"]:
                return self._replies.done(self._spec)
            case ["status"]:
                return self._replies.done(self._status())
            case ["why"] if (status := self._status()).state is RunState.PENDING:
                return self._replies.done(Why.of_run(status.report))
            case ["why"]:
                return send(commands.Explain)
            case ["nodes"]:
                return send(commands.Nodes)
            case ["log", str(job), int(lines)]:
                return self._recorder.read_log(job, lines)
            case ["await", str(role), "up" | "done" | "failed" as until]:
                return send(commands.Await, role, until)
            case ["add", str(role), keys]:  # On the caller's thread, since pickling may be slow.
                return send(commands.Add, role, role_spec(role, to_document(keys)), owner)
            case ["remove", str(role), last] if not isinstance(last, str):
                return send(commands.Remove, role, list(map(str, last)))
            case ["scale", str(role), int(count)]:
                return send(commands.Scale, role, count)
            case ["join" | "drain" as verb, *names] if names and _are_text(names):
                work = self._nodes.join if verb == "join" else self._nodes.drain
                return self._in_background(work, names)
            case ["admit", str(job)]:
                return send(commands.AdmitByHand, job)
            case ["restart", str() | None as target, *overrides] if _are_text(overrides):
                is_key = target and "=" in target
                return send(
                    commands.Restart, *(None, command[1:]) if is_key else (target, overrides)
                )
        raise SpecError(_mistake(command))

    def _in_background(self, work: Callable[[Any], object], words: Sequence[str]) -> Future[Any]:
        def result() -> object:
            try:
                return work(words)
            except Refusal as refusal:
                return Refusal(*map(self._secrets.clean, refusal.problems))
            except Exception as error:  # The run goes on.
                return Refusal(self._secrets.clean(f"the backend has failed: {error!r}"))

        return self._replies.compute(lambda task: start_thread("command", task), result)


def _are_text(words: Sequence[object]) -> bool:
    return all(isinstance(word, str) for word in words)


def _mistake(command: Sequence[Any]) -> str:
    match command:
        case ["restart", *_]:
            return 'give a role and overrides as text, as in restart("t", "env.SEED=2")'
        case ["join" | "drain", *_]:
            return 'name each node by a string, as in "gpu5"; `join` also takes "+2"'
        case [_, role, *_] if not isinstance(role, str):
            return f"a role is named by a string, not by {role!r}"
        case ["remove", _, last]:
            return f"last: give a list of jobs, as in [{last!r}]"
        case ["scale" | "log", _, count]:
            return f"a count is a whole number, not {count!r}"
    return f"the run has no command {command!r}"
