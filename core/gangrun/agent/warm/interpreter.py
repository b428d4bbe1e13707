"""Running a program in this process, as `python` would in a new one.

Python's C interface does it, since that reports errors and shuts down just as `python` does, and
never returns into the frames of the keeper that this process was forked from.
"""

from __future__ import annotations

import ctypes
import os
import pkgutil
import signal
import sys
import types
from collections.abc import Sequence
from typing import NoReturn

_SAFE_PATH = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
_FOLDER = os.getcwd()  # An import may change it.
_IMPORT = """\
try:
    __import__({0!r})
except SystemExit:
    raise ImportError("{0} exits when it is imported")
"""


def prepare(words: Sequence[str]) -> None:
    """Have imports find what they would under a script, `-m MODULE` or `-c CODE`."""
    # Our own frames hold the old one's names, which would then never be finalised.
    usual = {k: v for k, v in vars(sys.modules["__main__"]).items() if k.startswith("__")}
    sys.modules["__main__"] = types.ModuleType("__main__")
    vars(sys.modules["__main__"]).update(usual)
    first = _set_arguments(words)
    if _is_package(first):
        sys.path.insert(0, os.path.join(_FOLDER, first))
    elif not _SAFE_PATH:
        folder = os.path.dirname(os.path.realpath(first))
        sys.path.insert(0, {"-c": "", "-m": _FOLDER}.get(first, folder))


def load(module: str) -> bool:
    """Import a module. If that fails, print the traceback and return False."""
    return not _run_code(_IMPORT.format(module))


def run(argv: Sequence[str], place: int) -> NoReturn:
    """Run the program that stands at `place` in the whole command `argv`, and exit as it does."""
    vars(sys)["orig_argv"] = list(argv)
    first = _set_arguments(argv[place:])
    if first == "-c":
        failed = _run_code(argv[place + 1])
    elif first == "-m" or _is_package(first):
        module = (argv[place + 1], True) if first == "-m" else ("__main__", False)
        failed = _run_code(f"__import__('runpy')._run_module_as_main{module!r}")
    else:
        failed = _run_script(first)
    interrupted = failed and getattr(sys, "last_type", None) is KeyboardInterrupt
    _exit(128 + signal.SIGINT if interrupted else int(failed))


def _set_arguments(words: Sequence[str]) -> str:
    first, *rest = words
    sys.argv[:] = [first, *rest[first in ("-c", "-m") :]]
    return first


def _is_package(first: str) -> bool:
    """Whether the program is a folder or a zip file, with a `__main__.py`."""
    return first[0] != "-" and pkgutil.get_importer(os.path.join(_FOLDER, first)) is not None


def _run_code(code: str) -> bool:
    return bool(ctypes.pythonapi.PyRun_SimpleStringFlags(os.fsencode(code), None))


def _run_script(script: str) -> bool:
    path = os.fsencode(os.path.join(_FOLDER, script))
    fopen = ctypes.CDLL(None, use_errno=True).fopen
    fopen.restype = ctypes.c_void_p
    if not (file := fopen(path, b"rb")):
        print(f"gangrun: cannot open {script}: {os.strerror(ctypes.get_errno())}", file=sys.stderr)
        _exit(2)
    return bool(ctypes.pythonapi.PyRun_SimpleFileExFlags(ctypes.c_void_p(file), path, 1, None))


def _exit(code: int) -> NoReturn:
    ctypes.pythonapi.Py_Exit(code)
    os._exit(code)
