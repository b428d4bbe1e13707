"""The hooks that a plugin may implement.

A plugin is a module in the entry-point group `gangrun`, whose functions are marked with
`@gangrun.hookimpl`, and may leave out parameters that they do not need. It is imported at every
start, so it must import its libraries only when used.

A hook may raise `Refusal` where that is said. Any other exception costs a warning.

Hooks marked `tryfirst` are called first, and those marked `trylast` last. Where one answer is
needed, the first counts. Where variables are merged, the last does.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

import pluggy

from gangrun.containers import ContainerRuntime
from gangrun.engine import Engine, JobContext
from gangrun.protocols import AllocationMode, Backend, NameResolver
from gangrun.spec.model import RunSpec
from gangrun.status import RunStatus

hookspec = pluggy.HookspecMarker("gangrun")
hookimpl = pluggy.HookimplMarker("gangrun")


class Hooks(Protocol):
    """The specification of each hook."""

    @hookspec
    def gangrun_backends(self) -> Mapping[str, type[Backend]]:
        """Backends, by the name that `backend:` takes. Each owns the section of that name."""

    @hookspec
    def gangrun_engines(self) -> Mapping[str, Engine]:
        """Engines, by the name that a role's `engine:` takes."""

    @hookspec
    def gangrun_container_runtimes(self) -> Mapping[str, ContainerRuntime]:
        """Container runtimes, by the name that a role's `container:` takes, the preferred first."""

    @hookspec
    def gangrun_sections(self) -> Mapping[str, type]:
        """Top-level sections of the run file, each with the attrs class that checks it.

        A spec has them, as they were typed, in `plugin_options`.
        """

    @hookspec
    def gangrun_name_resolvers(self) -> Mapping[str, Callable[[str], NameResolver]]:
        """For each URL scheme, a function from a URL to a resolver.

        The function contacts nothing, and raises `ValueError` for a URL that it cannot use.
        """

    @hookspec
    def gangrun_commands(self) -> Mapping[str, Callable[[Sequence[str]], int]]:
        """Subcommands of `launch`, each from its arguments to its exit code or a `Refusal`."""

    @hookspec
    def gangrun_allocation(self, text: str) -> AllocationMode | None:
        """The allocation, if `text` is in the plugin's syntax. It may raise `Refusal`."""

    @hookspec
    def gangrun_option(
        self, argv: Sequence[str], say: Callable[[str], None]
    ) -> Sequence[str] | None:
        """`argv` starts with an option. It may raise `Refusal`.

        If that is a foreign one, the plugin returns `argv` with some of `launch`'s in its place.
        """

    @hookspec
    def gangrun_config(
        self, argv: Sequence[str], given: Mapping[str, Any], say: Callable[[str], None]
    ) -> Mapping[str, Any] | None:
        """A run file's keys, if the command line is in the plugin's format. It may raise `Refusal`.

        `argv` is all that follows `launch`'s options. `given` has the keys that those set, which
        will override the result. It may exit, after printing its help.
        """

    @hookspec
    def gangrun_defaults(
        self,
        flags: Mapping[str, str],
        argv: Sequence[str],
        given: Mapping[str, Any],
        say: Callable[[str], None],
    ) -> Sequence[str] | None:
        """Options that another launcher would take from its surroundings. It may raise `Refusal`.

        They go before those that were typed. `flags` has the names of those, with dashes, both as
        typed and as translated, each with the word after it. `given` has the keys that they set.
        `argv` is the script with its arguments, and is empty if a run file or a plugin says what
        to run.
        """

    @hookspec
    def gangrun_review(self, spec: RunSpec) -> Iterable[str] | None:
        """Hints about a run that is about to start, on any backend. It may raise `Refusal`."""

    @hookspec
    def gangrun_environment(self, job: JobContext) -> Mapping[str, str] | None:
        """More variables for a job, at each start and in a dry run. The user's `env` still wins.

        The supervisor waits for this, so it must do no I/O.
        """

    @hookspec
    def gangrun_watchers(self) -> Mapping[str, str]:
        """For a module's name, the source that tells `launch why` of that module's collectives.

        It runs in a job's Python, once that has imported the module, and may use only that and the
        standard library. All but the first two of its functions are optional:

        - `progress(frame)`, each second, with the main thread's frame: a name for the rank, a value
          that changes whenever it moves, and whether it may be waiting.
        - `describe(frame, in_full)`: the record that `policy/stalls/verdict.py` reads, or `{}`, or
          `{"note": ...}` to say why there is none.
        - `since_first_step()`: seconds, or None.
        - `has_joined()`: whether the process is a rank, so that a fork of it is none.
        - `settings()`: plain data on what the program has set in the library, at each import.
        - `difference(settings)`, in a standby: which of these it lacks, if any. It then stops.
        - `before_import(settings)`, in a standby: a function that says afterwards why the import
          was not safe to make ahead, if so.
        - `before_start()`: a standby is about to become the job.
        """

    @hookspec
    def gangrun_restart(
        self, run_id: str, roles: Sequence[str], whole_run: bool, store: NameResolver
    ) -> None:
        """Gangs of these roles restart: their old jobs are gone, and the new ones have not started.

        This is the moment to clear what the old jobs left in the run's `store`. The new jobs wait
        up to 2 s for it. If it raises `NameResolveError`, it is called again.
        """

    @hookspec
    def gangrun_event(
        self, run_id: str, event: Mapping[str, Any], spec: RunSpec, say: Callable[[str], None]
    ) -> None:
        """Each line of `events.jsonl`, in order, on a thread that only this plugin can hold up.

        At the run's end, it gets 5 s to catch up, and 5 s for a call that begins in that time.
        """

    @hookspec
    def gangrun_status(
        self,
        run_id: str,
        status: Callable[[], RunStatus],
        spec: RunSpec,
        say: Callable[[str], None],
    ) -> None:
        """`status()` has news: within 2 s of an event or a sample, every 15 s, and at the end.

        It has the jobs' latest use. The call comes on the same thread as `gangrun_event`.
        """
