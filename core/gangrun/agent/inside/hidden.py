"""Modules that were imported ahead, each kept from the program until it imports them itself.

Only then does an import print, and change the variables and the path, as it would in a new process.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import logging
import os
import random
import sys
import types
import warnings
from collections.abc import Callable, Collection, Iterable
from importlib.machinery import ModuleSpec
from typing import Any

from . import path_entry
from .inspector import leave_note
from .surroundings import changes, is_connected, is_installed, is_standard, set_variables

OnReveal = Callable[[list[str], list[dict[str, Any]]], object]
WSGI = "wsgiref.handlers"
"""It keeps a copy of all variables, so every package with a web server would seem to read them.
That copy is dropped, and taken again when the program comes to the import."""


class Effects(types.SimpleNamespace):
    """What one import has read and done. `Ahead` fills it in."""

    def __init__(self, **fields: object) -> None:
        super().__init__(**fields, stages=[])

    def absorb(self, later: Effects) -> None:
        for name in ("files", "read", "variables"):
            getattr(self, name).update(getattr(later, name))
        for name in ("new_paths", "exit_handlers", "stages", "loggers"):
            getattr(self, name).extend(getattr(later, name))
        self.new_filters[:0] = later.new_filters


class Hidden:
    """Takes the modules out of `sys.modules`, and puts them back as their loader."""

    def __init__(self, effects: list[Effects], first_env: dict[str, str]) -> None:
        self._due, self._env = effects, dict(os.environ)
        self._folder, self._is_child = os.getcwd(), sys.argv[-1] == "--multiprocessing-fork"
        self._is_new = changes(first_env, self._env).keys()
        names = [name for own in effects for name in own.files]
        self._modules = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        self._is_native = any(
            file.endswith(".so") for own in effects for file in own.files.values()
        )
        self._unbound: set[str] = set()
        for own in effects:
            for name in own.files:
                parent, _, child = name.rpartition(".")
                names_there = getattr(self._modules.get(parent), "__dict__", {})
                # Or `from parent import child` would not ask for it.
                if own.name == name and names_there.get(child, 0) is self._modules.get(name):
                    del names_there[child]
                    self._unbound.add(name)

    def spec(self, name: str, on_reveal: OnReveal) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        at = next(n for n, own in enumerate(self._due) if name in own.files)
        if problem := self._difference(self._due[at]):
            note = {"why": f"it starts afresh: {problem}", "import": self._due[at].name}
            leave_note(path_entry.link, f"{os.getpid()}.cold", note)
            self._start_afresh(problem)
            return None
        self._on_reveal = on_reveal
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: types.ModuleType) -> None:
        name = placeholder.__name__
        package = name.partition(".")[0]
        while name in self._modules:
            own = self._due[0]
            if name in own.files and package != own.name.partition(".")[0]:
                # The import that brought this package in is yet to come, and is checked then.
                self._put_back([n for n in own.files if n.partition(".")[0] == package], [])
            else:
                self._reveal(self._due.pop(0))

    def reveal_all(self) -> None:
        self._on_reveal = lambda *_: None
        while self._due:
            self._reveal(self._due.pop(0))

    def _reveal(self, own: Effects) -> None:
        self._put_back(list(own.files), own.stages)
        set_variables(own.variables)
        for path, is_in_front in own.new_paths:
            sys.path.insert(0 if is_in_front else len(sys.path), path)
        warnings.filters[:0] = [f for f in own.new_filters if f not in warnings.filters]  # type: ignore[index]
        warnings._filters_mutated()  # type: ignore[attr-defined]
        if own.random:
            random.setstate(own.random[1])
        for handler, args, keys in own.exit_handlers:
            atexit.register(handler, *args, **keys)
        with open(1, "wb", closefd=False) as output:
            output.write(own.output)
        for name in own.loggers:  # `dictConfig` turns off those that it finds.
            logging.root.manager.loggerDict[name].disabled = False  # type: ignore[union-attr]
        for record in own.records:
            logging.root.callHandlers(record)

    def _put_back(self, names: list[str], stages: list[dict[str, Any]]) -> None:
        found = {name: self._modules.pop(name) for name in names if name in self._modules}
        sys.modules.update(found)
        for name in self._unbound.intersection(found):
            parent, _, child = name.rpartition(".")
            setattr(sys.modules.get(parent) or self._modules[parent], child, found[name])
        if wsgi := found.get(WSGI):
            wsgi.BaseHandler.os_environ.update(wsgi.read_environ())
        self._on_reveal(list(found), stages)

    def _difference(self, own: Effects) -> str:
        """How the program has prepared this import otherwise than in the start that we repeated."""
        now, pending = dict(os.environ), set[str]()
        for earlier in itertools.takewhile(lambda other: other is not own, self._due):
            pending.update(earlier.variables)
        # Those that are new for this start were compared before it, unless the program set them.
        kept = {name for name in self._is_new if now.get(name) == self._env.get(name)}
        differing = changes(own.env_before, now).keys() - kept - pending
        # What a library reads in C is not known. But a child, or a rank, cannot begin again.
        is_native = any(file.endswith(".so") for file in own.files.values())
        if differing and (not is_native or self._is_child or is_connected()):
            differing &= own.read
        if differing:
            return f"{min(differing)} has another value at the import of {own.name}"
        packages = {name.partition(".")[0] for name in own.files}
        if file := shadowed(packages, set(sys.path).difference(own.path)):
            return f"{file} takes the place of an installed module"
        if own.random and own is self._due[0] and own.random[0] != random.getstate():
            return f"`random` is in another state at the import of {own.name}"
        return ""

    def _start_afresh(self, problem: str) -> None:
        """Plain Python can be imported a second time. Otherwise the program must begin again."""
        self._modules, self._due = {}, []
        if not self._is_native:
            return
        print(f"gangrun: starting the program afresh, since {problem}", file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        if self._is_child:  # It has read what its parent had for it.
            os._exit(1)
        os.chdir(self._folder)
        path = path_entry.added_to(self._env.get("PYTHONPATH", ""))
        with open("/proc/self/cmdline", "rb") as file:
            argv = file.read().split(b"\0")[:-1]
        os.execve(sys.executable, argv, self._env | {"GANGRUN_WARM": "record", "PYTHONPATH": path})


def is_to_hide(name: str, file: str) -> bool:
    """Python's other modules leave no trace of when they were imported."""
    return not is_standard(file) or name.partition(".")[0] == "wsgiref"


def shadowed(packages: Collection[str], folders: Iterable[str]) -> str:
    """A module or a package of the user's that has the name of one of these."""
    for folder in (folder or "." for folder in folders if not is_installed(f"{folder}/")):
        with contextlib.suppress(OSError):
            for file in os.listdir(folder):
                is_package = file in packages and os.path.exists(f"{folder}/{file}/__init__.py")
                if is_package or (file.endswith(".py") and file[:-3] in packages):
                    return f"{folder}/{file}"
    return ""
