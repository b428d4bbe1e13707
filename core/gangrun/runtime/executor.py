"""Carrying out the supervisor's actions, none of which waits for a disk, a store or a plugin."""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence

import attrs

from gangrun import events
from gangrun.errors import NameResolveError
from gangrun.policy import actions
from gangrun.policy.outcome import Failure
from gangrun.protocols import Launcher
from gangrun.registry import Implementation
from gangrun.runtime.event_router import EventRouter
from gangrun.runtime.publisher import Publisher
from gangrun.runtime.recording.balance import Balance
from gangrun.runtime.recording.recorder import Recorder
from gangrun.runtime.replies import Replies
from gangrun.status import JobFailed
from gangrun.stores import layout
from gangrun.why import Why


@attrs.define(eq=False, repr=False)
class Executor:
    """Hands each action to the part of the runtime that does it.

    A trainer must find the servers that it waited for, and no client may be sent to a server that
    is stopping. So `Ordered` actions are held while the store catches up, for 2 s at most.
    """

    _run_id: str
    _launcher: Launcher
    _router: EventRouter
    _publisher: Publisher
    _recorder: Recorder
    _balance: Balance
    _replies: Replies
    _restart_hooks: Sequence[Implementation]
    _say: Callable[[str], None]
    _hand_back: Callable[[actions.ForRuntime], None]
    _deliver: Callable[[events.Event], None]
    held: collections.deque[actions.Ordered] = attrs.Factory(collections.deque)
    has_submitted: bool = False

    def perform(self, todo: Iterable[actions.Action]) -> None:
        """Carry out new actions, and those that were held and need wait no longer."""
        for action in todo:
            if isinstance(action, actions.Ordered):
                self.held.append(action)
            else:
                self._perform_now(action)
        while self.held and not self._publisher.is_catching_up:
            self._perform_in_order(self.held.popleft())

    def _perform_now(self, action: actions.Action) -> None:
        run_id, publisher = self._run_id, self._publisher
        match action:
            case actions.Record(event, fields):
                self._recorder.event(event, fields)
                if event == "stepping":
                    self._balance.note_step()
            case actions.Ask(job, start_id):
                if self._launcher.can_dump:
                    self._launcher.dump(job)
                else:
                    self._deliver(events.Inspected(job, (), start_id=start_id))
            case actions.SaveStack(job, text):
                self._recorder.stack(job, text)
            case actions.Say(text):
                self._say(text)
            case actions.Publish(server, waiting):
                key = layout.server_key(run_id, server.role, server.index, waiting=waiting)
                self._set(key, layout.encode(server))
            case actions.Withdraw(role, index, waiting):
                self._set(layout.server_key(run_id, role, index, waiting=waiting), None)
            case actions.Announce(name, value):
                self._set(*layout.about_entry(run_id, name, value))
            case actions.NotifyRestart(roles, whole_run):
                facts = {"run_id": run_id, "store": publisher.store, **action._asdict()}
                for hook in self._restart_hooks:
                    call = functools.partial(hook, self._say, NameResolveError, **facts)
                    publisher.call((hook, whole_run, *roles), call)

    def _set(self, key: str, value: str | None) -> None:
        """Jobs can ask their agent for the servers, whichever store the run has."""
        own = self._router.store
        own.delete(key) if value is None else own.put(key, value)
        if own is not self._publisher.store:
            self._publisher.set(key, value)

    def _perform_in_order(self, action: actions.Ordered) -> None:
        match action:
            case actions.Reserve(name, node, blocks):
                self._launcher.reserve(name, node, blocks)
            case actions.Release(name, node):
                self._router.forget(name)
                self._launcher.reserve(name, node, {})
            case actions.Submit(job):
                self.has_submitted = True
                self._router.expect(job)
                self._launcher.submit(job)
            case actions.StandBy(job, imports, is_spare):
                self._launcher.stand_by(job, imports, is_spare=is_spare)
            case actions.StandDown(name, node):
                self._launcher.stand_down(name, node)
            case actions.Stop(name, grace):
                self._launcher.stop(name, grace)
            case actions.Warn(name, signum):
                self._launcher.warn(name, signum)
            case _ if isinstance(action, actions.ForRuntime):
                self._hand_back(action)
            case actions.Reply(to, Why() as why):
                data = why._replace(balance=self._balance.verdict()).as_data()
                self._replies.settle(to, Why.from_data(self._recorder.clean(data)))
            case actions.Reply(to, Failure() as failure):
                self._replies.settle(to, JobFailed(self._recorder.masked(failure)))
            case actions.Reply(to, result):
                self._replies.settle(to, result)
            case actions.ReplyResults(to, jobs, failures):
                results = {name: self._router.results.get(name) for name in jobs}
                errors = {job: JobFailed(self._recorder.masked(f)) for job, f in failures.items()}
                self._replies.settle(to, (results, errors))
