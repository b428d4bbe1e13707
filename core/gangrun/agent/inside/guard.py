"""Watching one import that is made ahead: what it reads, and what it must not do."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, SupportsIndex

from .surroundings import is_installed, is_standard, open_files

_MASKS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_DEVICE = re.compile(r"/dev/(nvidia-uvm|kfd|dri/|davinci|xpu)")
_NOT_INITIALIZED = 3
_REMOVALS = ("os.remove", "os.rmdir", "os.rename", "os.truncate", "shutil.rmtree")
_NO_FILES = ("/proc/", "/sys/", "/dev/")


class Unsafe(BaseException):
    """An import cannot be made ahead. It is no `Exception`, so that no library catches it."""


class _Value(str):
    """Unlike a plain text, it can be referred to weakly."""


class Guard:
    """While it is entered, it notes the variables and the files that are read."""

    def __init__(self) -> None:
        self.variables: set[str] = set()
        self.files: set[str] = set()
        self.exit_handlers: list[tuple[Any, ...]] = []
        self.patched: set[str] = set()
        """Names that the program has assigned in other modules, and that no import may use."""
        self.changed: set[str] = set()
        """The same for packages in which it has set something."""
        self.problem, self.has_read_arguments = "", False
        self._copied: weakref.WeakValueDictionary[str, _Value] = weakref.WeakValueDictionary()
        self._written: set[str] = set()
        self._is_on, self._register = False, atexit.register
        guard = self

        class Environment(type(os.environ)):  # type: ignore[misc]
            copier: object = None

            def keys(self) -> Any:
                Environment.copier = (frame := sys._getframe(1)).f_code, frame.f_lasti
                return super().keys()

            def __getitem__(self, name: str) -> Any:
                code, at = sys._getframe(1).f_code, sys._getframe(1).f_lasti
                if code.co_name != "__iter__" and (code, at) != self.copier:
                    guard.variables.add(name)
                    return super().__getitem__(name)
                # Of a copy of all of them, only what is kept counts as read.
                guard._copied[name] = value = _Value(super().__getitem__(name))
                return value

        class Arguments(list[str]):
            def __getitem__(self, index: SupportsIndex | slice) -> Any:
                guard.has_read_arguments |= index != 0
                return super().__getitem__(index)

            def __iter__(self) -> Iterator[str]:
                guard.has_read_arguments = True
                return super().__iter__()

        self._environment, self.arguments = Environment, Arguments(sys.argv)
        sys.addaudithook(lambda event, facts: self._audit(event, facts) if self._is_on else None)

    @contextlib.contextmanager
    def watching(self, program: str) -> Iterator[None]:
        """Raises `Unsafe` at the end, even if the import has caught that."""
        self.variables, self.exit_handlers, threads = set(), [], threading.active_count()
        usual, argv, masks = type(os.environ), sys.argv, {n: os.getenv(n) for n in _MASKS}
        for name in masks:  # Python still shows the job's own, but no driver finds a device.
            os.putenv(name, "")
        self.arguments[0], self._is_on = program, True
        os.environ.__class__, sys.argv = self._environment, self.arguments
        atexit.register = self._defer  # type: ignore[assignment]
        try:
            yield
        finally:
            self._is_on = False
            if self._copied:
                gc.collect()
            self.variables.update(self._copied)
            self._copied.clear()
            os.environ.__class__, sys.argv, atexit.register = usual, argv, self._register
            for name in masks:
                os.putenv(name, os.environ[name]) if name in os.environ else os.unsetenv(name)
            if threading.active_count() > threads:  # It would work on beside the running job.
                self.problem = self.problem or "starts a thread"
            if problem := self.problem or "touches a device" * _has_touched_a_device():
                raise Unsafe(problem)

    def _defer(self, handler: Callable[..., object], /, *args: object, **keys: object) -> object:
        """Handlers run in reverse order, so the program's own must be able to come before it."""
        if not self._is_on or is_standard(sys._getframe(1).f_code.co_filename):
            return self._register(handler, *args, **keys)
        self.exit_handlers.append((handler, args, keys))
        return handler

    def _audit(self, event: str, facts: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(facts[0], int):
            self._on_open(_path(facts[0]), facts[2])
        elif event == "exec" and getattr(facts[0], "co_name", "") == "<module>":
            file = facts[0].co_filename
            if file.startswith("/") and not is_installed(file) and file not in self._written:
                self._refuse(f"runs {file}, which is not installed")
            if used := self.patched.intersection(facts[0].co_names):
                self._refuse(f"uses `{min(used)}`, which the program has replaced")
            if self.changed:
                parts = (*facts[0].co_names, file.partition("-packages/")[2])
                if used := self.changed.intersection(re.split(r"[./]", n)[0] for n in parts):
                    self._refuse(f"uses {min(used)}, in which the program has set something")
        elif event == "os.mkdir" and not os.path.exists(path := _path(facts[0])):
            self._written.add(path)
        elif event in _REMOVALS and not isinstance(facts[0], int):
            self._on_removal(event, facts)
        elif event == "socket.connect" or (event == "socket.bind" and facts[1][1]):
            self._refuse(f"uses the address {facts[1]}")
        elif event == "os.fork":
            self._refuse("forks")

    def _on_open(self, path: str, flags: int) -> None:
        if path.startswith(_NO_FILES) or "/__pycache__/" in path or path in self._written:
            return
        if not flags & (os.O_WRONLY | os.O_RDWR):
            self.files.add(path)
        elif os.path.isfile(path) and not path.endswith(".lock"):
            self._refuse(f"writes to {path}, which the running job may be using")
        else:
            self._written.add(path)

    def _on_removal(self, event: str, facts: tuple[Any, ...]) -> None:
        if event in ("os.remove", "os.rmdir") and facts[1] != -1:  # A part of `rmtree`.
            return
        for path in map(_path, facts[: 1 + (event == "os.rename")]):
            is_own = "/__pycache__/" in path or {path, os.path.dirname(path)} & self._written
            if os.path.exists(path) and not (is_own or path.endswith(".lock")):
                self._refuse(f"removes {path}, which the running job may be using")

    def _refuse(self, problem: str) -> None:
        self.problem = self.problem or problem
        raise Unsafe(problem)


def _path(given: Any) -> str:
    return os.path.abspath(os.fsdecode(given))


def _has_touched_a_device() -> bool:
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        if driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALIZED:
            return True
    return any(map(_DEVICE.match, open_files()))
