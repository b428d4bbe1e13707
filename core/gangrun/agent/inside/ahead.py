"""Making a job's imports ahead, each in the surroundings that the job had given it."""

from __future__ import annotations

import contextlib
import fcntl
import logging
import os
import random
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from . import surroundings
from .guard import Guard, Unsafe
from .hidden import WSGI, Effects, Hidden, is_to_hide, shadowed
from .surroundings import changes, file_of, is_installed, is_standard, set_variables
from .user_code import UserCode
from .watcher import Watcher

_F_SETPIPE_SZ, _PIPE_SIZE = 1031, 1 << 20
_UNIQUE = re.compile(r"\d{6}|[0-9a-f]{12}|/tmp/tmp")
"""A time or a random name."""
_STANDARD_SETTING = re.compile(
    r"sys\.(argv|set\w+)|(logging)\.(?:config|disable|setLogger|getLogger\.set)"
    r"|(multiprocessing)\.set_|(locale)\.set|(decimal)\."
)
"""Settings in Python's own modules that a standby does not repeat, by the name that uses each."""
_Data = dict[str, Any]


class Ahead:
    """Imports stage by stage, and keeps what each has done, to do it again when its time comes."""

    def __init__(self, watcher: Watcher, first_modules: set[str]) -> None:
        self._watcher, self._first_modules = watcher, first_modules
        self._env, self._path = dict(os.environ), sys.path[:]
        self._filters, self._random = list(warnings.filters), random.getstate()
        self._guard, self.code = Guard(), UserCode()
        self._around: _Data = {}
        self._effects: list[Effects] = []
        self._set_by_last: dict[str, str | None] = {}
        self._unchecked, self.set_by_program = set[str](), set[str]()
        self._stats: dict[str, object] = {}
        self._paths: set[str] = set()
        with contextlib.suppress(OSError):
            fcntl.fcntl(1, _F_SETPIPE_SZ, _PIPE_SIZE)
        # Nobody else reads our output yet. A library may keep a copy of that descriptor.
        self._output = os.open("/proc/self/fd/1", os.O_RDONLY | os.O_NONBLOCK)

    def make(self, stage: _Data) -> str:
        """Returns what has kept it from beginning. After `Unsafe`, this process is of no use."""
        name, earlier = stage["name"], self._around
        around = self._around = stage.get("around", earlier)
        self._reproduce(earlier, around)
        if "file" in stage and not is_installed(stage["file"]):
            self.code.add(stage["file"])
            return ""
        if name in sys.modules:
            return ""
        if not stage.get("is_lazy") and self.code.is_conditional(stage.get("lines", {})):
            return "stands under a condition"
        self._guard_settings(stage.get("lines", {}), bool(stage.get("is_lazy")))
        if change := self._unrepeated(around):
            return f"comes after the program has {change}"
        is_part = name.partition(".")[0] in sys.modules or stage.get("is_lazy")
        new = self._import(name, around)
        is_late = around.get("is_late")
        if new.random and (is_late or self.code.may_have_seeded(stage.get("lines", {}))):
            raise Unsafe("uses the generator of `random`, which the program may have seeded")
        is_late = is_late or sys.argv[-1] == "--multiprocessing-fork"
        if is_late and (unsure := new.read & self._unchecked):
            raise Unsafe(f"reads {min(unsure)}, which the program sets too late to begin again")
        new.stages.append(stage | {"around": around} if around else {"name": name})
        if names := [n for n in new.read & self.set_by_program if _UNIQUE.search(os.getenv(n, ""))]:
            raise Unsafe(f"reads {names[0]}, which seems to be new in each start")
        if not is_late:  # Their values are then checked while there is still time.
            self._unchecked -= new.read
        last = self._effects[-1] if self._effects else None
        reads_news = last and new.read.intersection(changes(last.env_after, new.env_before))
        # What a library imports for itself, and with no trace, needs no time of its own.
        if last and is_part and not (new.output or new.records or new.random or reads_news):
            last.absorb(new)
        else:
            self._effects.append(new)
        return ""

    def staleness(self, env: dict[str, str], has_new_arguments: bool) -> str:
        """Why a new process would not come to the same, if it might not."""
        read = {name for effects in self._effects for name in effects.read}
        if names := sorted(read.intersection(changes(self._env, env))):
            return f"its imports read {names[0]}, which has changed"
        if has_new_arguments and self._guard.has_read_arguments:
            return "its imports read its arguments, which have changed"
        if file := next((f for f, stat in self._stats.items() if _stat(f) != stat), None):
            return f"{file} has changed"
        loaded = {name.partition(".")[0] for name in sys.modules.keys() - self._first_modules}
        if file := shadowed(loaded, self._paths):
            return f"{file} now takes the place of an installed module"
        return (file := self.code.edit()) and f"{file} was edited where it bears on its imports"

    def hide(self, env: dict[str, str]) -> Hidden:
        """Put the process back as Python had started it, but for its new variables."""
        os.close(self._output)
        self._watcher.call("before_start")
        set_variables(changes(dict(os.environ), env))
        sys.path[:], warnings.filters[:] = self._path, self._filters  # type: ignore[index]
        warnings._filters_mutated()  # type: ignore[attr-defined]
        random.setstate(self._random)
        self._guard.arguments[:] = sys.argv
        return Hidden(self._effects, self._env)

    def _reproduce(self, earlier: _Data, around: _Data) -> None:
        """Do what the program did since the last import."""
        if around is earlier:
            return
        then, now = (self.with_changes(own.get("env", {})) for own in (earlier, around))
        # A library's own value may differ from one process to the next.
        own = {k: v for k, v in changes(then, now).items() if k not in self._set_by_last}
        set_variables(own)
        self._set_by_last = {}
        self._unchecked.update(own)
        self.set_by_program.update(own)
        of_imports = (path for effects in self._effects for path, _ in effects.new_paths)
        sys.path[:] = dict.fromkeys([*around["path"], *of_imports])
        self._paths.update(around["path"])
        if around["filters"] is not None:
            warnings.filters[:] = filter(None, map(_filter, around["filters"]))  # type: ignore[index]
            warnings._filters_mutated()  # type: ignore[attr-defined]

    def with_changes(self, changed: dict[str, str | None]) -> dict[str, str]:
        return {
            name: value for name, value in {**self._env, **changed}.items() if value is not None
        }

    def _guard_settings(self, lines: dict[str, int], is_lazy: bool) -> None:
        """What the program has set up in a package would be missing when an import used that."""
        self._guard.patched, self._guard.changed = self.code.patched(lines, sys.modules), set()
        if is_lazy:
            return
        for name in self.code.changed(lines):
            package = name.partition(".")[0]
            file = file_of(sys.modules.get(package))
            if setting := _STANDARD_SETTING.match(name):
                self._guard.patched.add(setting[setting.lastindex or 0])
            elif is_installed(file) and not is_standard(file):
                self._guard.changed.add(package)

    def _unrepeated(self, around: _Data) -> str:
        """Something that the program has done, and that a standby cannot do for it."""
        # Libraries make such submodules too, so those count only if an import names them.
        self._guard.patched.update(stubs := set(around.get("stubs", ())) - sys.modules.keys())
        if packages := sorted(name for name in stubs if "." not in name):
            return f"put {packages[0]} into sys.modules"
        for what, value in surroundings.place().items():
            if around and around["place"][what] != value:
                return f"changed {what}"
        what = self._watcher.call("difference", around.get("settings"))
        return f"changed {what}" if what else ""

    def _import(self, name: str, around: _Data) -> Effects:
        modules, env, path = set(sys.modules), dict(os.environ), sys.path[:]
        filters, seed, records = list(warnings.filters), random.getstate(), list[object]()
        loggers = set(logging.root.manager.loggerDict)
        with (
            self._undisturbed(around, records),
            self._guard.watching(around.get("program", sys.argv[0])),
        ):
            try:
                __import__(name)
            except Unsafe:
                raise
            except BaseException as error:
                raise Unsafe(f"fails with {error!r}") from None
            if WSGI in sys.modules:
                sys.modules[WSGI].BaseHandler.os_environ.clear()
        new = {n: file_of(module) for n, module in list(sys.modules.items()) if n not in modules}
        for file in {*new.values(), *self._guard.files, *sys.path} - self._stats.keys():
            if (
                file
                and not is_standard(file)
                and (file not in sys.path or is_installed(f"{file}/"))
            ):
                self._stats[file] = _stat(file)
        self._set_by_last = changes(env, dict(os.environ))
        return Effects(
            name=name,
            files={n: file for n, file in new.items() if file and is_to_hide(n, file)},
            output=self._printed(),
            records=records,
            loggers=[name for name in logging.root.manager.loggerDict if name not in loggers],
            read=self._guard.variables,
            env_before=env,
            env_after=dict(os.environ),
            variables=dict(self._set_by_last),
            path=path,
            new_paths=[(p, p is not sys.path[-1]) for p in sys.path if p not in path],
            new_filters=[own for own in warnings.filters if own not in filters],
            random=(seed, random.getstate()) * (seed != random.getstate()),
            exit_handlers=self._guard.exit_handlers,
        )

    @contextlib.contextmanager
    def _undisturbed(self, around: _Data, records: list[object]) -> Iterator[None]:
        """An import and the program must not both change one thing, since their order is lost."""
        hooks, logger, root = surroundings.hooks(), surroundings.root_logger(), logging.root
        level, handlers = wanted = around.get("logger", logger)
        listener = logging.Handler()
        listener.emit = records.append  # type: ignore[assignment, method-assign]
        if wanted != logger:
            root.setLevel(level)
            root.handlers += [listener] * (handlers > logger[1])
        arranged, numpy = surroundings.root_logger(), _numpy_state()
        check = self._watcher.call("before_import", around.get("settings"))
        yield
        if problem := check and check():
            raise Unsafe(problem)
        if numpy and numpy != _numpy_state():
            raise Unsafe("uses or seeds NumPy's random generator")
        for what, value in surroundings.hooks().items():
            if around and value != hooks[what] != around["hooks"][what]:
                raise Unsafe(f"changes {what}, as the program has")
        if wanted != logger:
            if surroundings.root_logger() != arranged:
                raise Unsafe("sets the root logger up, as the program has")
            root.setLevel(logger[0])
            root.removeHandler(listener)

    def _printed(self) -> bytes:
        sys.stdout.flush()
        sys.stderr.flush()
        with contextlib.suppress(BlockingIOError):
            if b"/_gangrun/" in (output := os.read(self._output, _PIPE_SIZE)):
                raise Unsafe("prints the place from which it is imported")
            return output
        return b""


def _numpy_state() -> object:
    numpy = sys.modules.get("numpy.random")
    return numpy and [bytes(own) if n == 1 else own for n, own in enumerate(numpy.get_state())]


def _filter(named: list[Any]) -> tuple[object, ...] | None:
    action, message, home, category, module, line = named
    kind = getattr(sys.modules.get(home), category, None)
    return kind and (
        action,
        message and re.compile(message, re.I),
        kind,
        module and re.compile(module),
        line,
    )


def _stat(file: str) -> object:
    with contextlib.suppress(OSError):
        return (found := os.stat(file)).st_mtime_ns, found.st_size, found.st_ino
    return None
