"""The threads and queues around the policy: making them, connecting them, and closing them."""

import collections
import contextlib
import functools
import queue
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.errors import NameResolveError, Refusal
from gangrun.jobs import Request
from gangrun.logscan import known_errors
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.request import request_for
from gangrun.policy import actions, commands
from gangrun.protocols import Adoption, Launcher
from gangrun.record.console import Console
from gangrun.record.writer import RunWriter
from gangrun.runtime.clock import Clock
from gangrun.runtime.commands.dispatcher import Dispatcher
from gangrun.runtime.commands.job_commands import JobCommands
from gangrun.runtime.commands.node_commands import NodeCommands
from gangrun.runtime.device_leases import DeviceLeases
from gangrun.runtime.event_router import EventRouter
from gangrun.runtime.executor import Executor
from gangrun.runtime.guardian import Guardian
from gangrun.runtime.node_files import NodeFiles
from gangrun.runtime.preparer import Preparer
from gangrun.runtime.publisher import Publisher
from gangrun.runtime.recording.balance import Balance
from gangrun.runtime.recording.meter import Meter
from gangrun.runtime.recording.plugin_events import PluginEvents
from gangrun.runtime.recording.recorder import Recorder
from gangrun.runtime.recording.versions import Versions
from gangrun.runtime.replies import Replies
from gangrun.spec.changes import RunFile
from gangrun.status import RunStatus
from gangrun.stores import layout
from gangrun.threads import WorkQueue, in_background

if TYPE_CHECKING:
    from gangrun.policy.state import State
    from gangrun.policy.supervisor import Supervisor
    from gangrun.runtime.adoption.resumption import Resumption


class Runtime:
    """All of a run's runtime but its main loop. Its threads start at the outset."""

    def __init__(
        self,
        blueprint: Blueprint,
        writer: RunWriter,
        console: Console | None,
        launcher: Launcher,
        run_file: RunFile | None,
        clock: Clock,
        status: Callable[[], RunStatus],
        paused: Callable[[], contextlib.AbstractContextManager["Supervisor"]],
    ) -> None:
        spec, plugins, run_id, say = blueprint.spec, blueprint.plugins, writer.id, self.say
        self.request = _request(blueprint, writer, say)
        adoption = launcher.adoption(self.request) if blueprint.is_adoptable else None
        if spec.cluster.reconnect and not adoption:  # Before any thread.
            raise Refusal("cluster.reconnect: this backend's jobs end with its launcher; remove it")
        store = plugins.resolver(spec.name_resolve) if spec.name_resolve else None
        self._guardian = None if adoption else Guardian(blueprint, writer)
        self._blueprint, self._console, self._paused = blueprint, console, paused
        self.launcher, self.writer = launcher, writer
        self.inbox: queue.SimpleQueue[commands.Input | Exception] = queue.SimpleQueue()
        self.roles: dict[str, Role] = {}
        """The supervisor's own table, which the runtime only reads."""
        self.replies = replies = Replies(
            self.inbox.put, lambda command: self.prepare(self.preparer.carry_out, command)
        )
        self.hooks = PluginEvents(plugins, run_id, spec, say)
        writer.note(trainers=sorted(blueprint.trainers))
        self.recorder = recorder = Recorder(writer, launcher, self.hooks, replies)
        self.meter = Meter(launcher, recorder.sample, Balance(blueprint.trainers))
        known = known_errors.of_engines(plugins.engines.values())
        nodes = NodeCommands(launcher, replies, status)
        given = status, replies, recorder, nodes, writer.secrets
        self.dispatcher = Dispatcher(blueprint.portable_spec, *given)
        jobs = JobCommands(self.roles, self.dispatcher)
        self.router = router = EventRouter(
            self.roles, jobs, known, recorder, console, self.meter, replies, clock, say
        )
        self.publisher = Publisher(
            store or router.store,
            say,
            lambda: self.inbox.put(None),
            lambda: writer.is_superseded_if_resumable,
        )
        hooks = plugins.implementations("restart")
        self.executor = Executor(
            run_id,
            launcher,
            router,
            self.publisher,
            recorder,
            self.meter.balance,
            replies,
            hooks,
            say,
            self._carry_out,
            self.inbox.put,
        )
        leases = DeviceLeases(blueprint, launcher, say)
        self.preparer = Preparer(
            blueprint,
            writer,
            run_file,
            launcher,
            leases,
            replies,
            paused,
            self._note,
            self._guardian,
            nodes,
        )
        self.files = NodeFiles(launcher, writer.path, say)
        self.resumption = self._resumable(adoption, run_file) if adoption else None
        self._view: dict[str, str] = {}
        self._shared_changes, self._share_at = 0, 0.0
        self._acquirer, self._reader, self._closer = map(WorkQueue, ("acquire", "events", "close"))
        self.versions = Versions(writer, launcher, self._note)
        self._reader.put(self._read_events)

    def say(self, text: str) -> None:
        if self._console:
            self._console.say(self.writer.secrets.clean(text))

    def prepare(self, work: Callable[..., None], *args: object) -> None:
        """Queue work that waits for nodes."""
        self._acquirer.put(self.errors_to_inbox()(functools.partial(work, *args)))

    def share_view(self) -> None:
        """Pass the built-in store's changes on to the nodes, in a tenth of our time at most."""
        store, began = self.router.store, time.monotonic()
        has_changed = store.changes != self._shared_changes
        # Now and then even with no change, since some nodes may be new.
        if self.request.reconnect and began >= self._share_at + (0 if has_changed else 1):
            if has_changed:
                self._shared_changes, self._view = store.changes, store.entries()
            self.launcher.share(self._view)
            self._share_at = began + 10 * (time.monotonic() - began)

    def trim_leases(self) -> None:
        if self.preparer.leases.holds_any and not self._acquirer.backlog:
            self.prepare(self.preparer.trim_leases)

    @contextlib.contextmanager
    def errors_to_inbox(self) -> Iterator[None]:
        """An error on another thread ends the run, as one on this thread does."""
        try:
            yield
        except NameResolveError as error:
            self.inbox.put(Refusal(f"name_resolve: {error}"))
        except SystemExit as error:
            self.inbox.put(Refusal(f"the backend gave up: {error}"))
        except Exception as error:
            self.inbox.put(error)

    def keep_files(
        self, state: "State", has_failed: bool, give_up: Callable[[float], bool]
    ) -> None:
        self._closer.put(lambda: self.files.keep(state, has_failed))
        self._closer.wait(float("inf"), give_up)

    def release_nodes(self, is_hurried: Callable[[float], bool], *, leaves_jobs: bool) -> None:
        """Close the launcher and read its last events, or leave its jobs to another supervisor."""

        def close() -> None:
            try:
                if leaves_jobs and self.resumption:
                    self.resumption.adoption.let_go()
                else:
                    self.launcher.close()
                if self._guardian:
                    self._guardian.dismiss()
            except Exception as error:
                self.say(f"the backend could not clean up: {error!r}")

        self._closer.put(close)
        for worker in (self._closer,) if leaves_jobs else (self._closer, self._reader):
            worker.wait(float("inf"), is_hurried)
            worker.close()
        self._acquirer.close()
        # Those of an earlier supervisor would stay for as long as its jobs might have.
        inherited = layout.run_root(self.writer.id) if self.writer.supervisor_number else None
        self.publisher.close(keep_entries=leaves_jobs, also=inherited)

    def _resumable(self, adoption: Adoption, run_file: RunFile | None) -> "Resumption":
        from gangrun.runtime.adoption.resumption import Resumption
        from gangrun.runtime.adoption.state_saver import StateSaver

        self.writer.allow_adoption(self.request.reconnect)
        try:
            if (store := self.publisher.store) is not self.router.store:
                store.keep_for(self.request.reconnect)
        except NotImplementedError:
            self.say("this store's entries will expire while the run has no supervisor")
        saver = StateSaver(adoption, self.writer, self.recorder, self.router.store, self.inbox.put)
        given = self._blueprint, self.request, run_file, self.writer, self.router, self.preparer
        return Resumption(adoption, saver, *given)

    def _note(self, **fields: object) -> None:
        self.recorder.queue.put(lambda: self.writer.note(**fields))

    def _carry_out(self, action: actions.ForRuntime) -> None:
        cluster = self._blueprint.spec.cluster
        match action:
            case actions.Check():
                self.launcher.check(*action, cluster.check_commands, cluster.check_timeout)
            case actions.Inspect(role, job) if role in self.roles:
                self.versions.inspect(self.roles[role], job)
            case actions.Carry():
                in_background(self._carry, action)
            case actions.Join(joined):
                self.launcher.join(joined.name)
                self._note_nodes(joined.name)
            case actions.GiveUp(node, is_idle):
                self.launcher.give_up(node, is_idle=is_idle)
                self._note_nodes()

    def _note_nodes(self, joined: str | None = None) -> None:
        with self._paused() as supervisor:
            nodes = supervisor.state.own_nodes()
        leases = {node.name: node.free_devices for node in nodes if node.name == joined}
        self.prepare(self.preparer.take_over, nodes, leases, self.request)

    def _carry(self, action: actions.Carry) -> None:
        with self.errors_to_inbox():
            self.files.carry(*action)
            self.inbox.put(commands.Carried(action.old, action.new.name))

    def _read_events(self) -> None:
        with self.errors_to_inbox():
            for event in filter(None, map(self.router.route, self.launcher.events())):
                if self.resumption and isinstance(event, events.SavePoint):
                    self.resumption.saver.note_logs()
                self.inbox.put(event)


def _request(blueprint: Blueprint, writer: RunWriter, say: Callable[[str], None]) -> Request:
    cluster, earlier = blueprint.spec.cluster, writer.manifest.get("earlier", {})
    may_restart = blueprint.elastic or any(role.restart.max for role in blueprint.roles.values())
    request, has_image = (
        request_for(blueprint, writer.id),
        any(r.image for r in blueprint.roles.values()),
    )
    return attrs.evolve(
        request,
        files=request.files | {writer.path} if has_image else request.files,  # To be mounted.
        snapshot=writer.code_folder if blueprint.spec.snapshot else None,
        directory=writer.path,
        earlier_id=earlier.get("id", ""),
        earlier_directory=earlier.get("directory", ""),
        say=say,
        watchers=dict(collections.ChainMap(*blueprint.plugins.ask("watchers", say))),
        reconnect=blueprint.reconnect,
        is_adoptable=blueprint.is_adoptable,
        takes_hosts_back=bool(may_restart or cluster.reconnect or cluster.spare_nodes),
        supervisor=writer.supervisor_number,
    )
