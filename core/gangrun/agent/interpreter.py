"""Running a program in this process, as `python` would in a new one.

Python's C interface does it, since that reports errors and shuts down just as `python` does, and
never returns into the frames of the keeper that this process was forked from.
"""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import types
from collections.abc import Sequence
from typing import NoReturn

_SAFE_PATH = sys.flags.isolated or getattr(sys.flags, "safe_path", False)


def prepare(first_word: str) -> None:
    """Have imports find what they will for a script, for `-m` or for `-c`."""
    # Our own frames hold the old one's names, which would then never be finalised.
    usual = {k: v for k, v in vars(sys.modules["__main__"]).items() if k.startswith("__")}
    sys.modules["__main__"] = types.ModuleType("__main__")
    vars(sys.modules["__main__"]).update(usual)
    sys.argv[:] = [first_word]
    if not _SAFE_PATH:
        folder = os.path.dirname(os.path.realpath(first_word))
        sys.path.insert(0, {"-c": "", "-m": os.getcwd()}.get(first_word, folder))


def load(module: str) -> None:
    if _run_code(f"__import__({module!r})"):
        sys.exit(1)


def run(words: Sequence[str]) -> NoReturn:
    """A script, `-m MODULE` or `-c CODE`, and its arguments."""
    first, *rest = words
    sys.argv[:] = [first, *rest[first in ("-c", "-m") :]]
    if first == "-m":
        failed = _run_code(f"__import__('runpy')._run_module_as_main({rest[0]!r})")
    else:
        failed = _run_code(rest[0]) if first == "-c" else _run_script(first)
    interrupted = failed and getattr(sys, "last_type", None) is KeyboardInterrupt
    _exit(128 + signal.SIGINT if interrupted else int(failed))


def _run_code(code: str) -> bool:
    return bool(ctypes.pythonapi.PyRun_SimpleStringFlags(os.fsencode(code), None))


def _run_script(script: str) -> bool:
    path, fopen = os.fsencode(os.path.abspath(script)), ctypes.CDLL(None, use_errno=True).fopen
    fopen.restype = ctypes.c_void_p
    if not (file := fopen(path, b"rb")):
        print(f"gangrun: cannot open {script}: {os.strerror(ctypes.get_errno())}", file=sys.stderr)
        _exit(2)
    return bool(ctypes.pythonapi.PyRun_SimpleFileExFlags(ctypes.c_void_p(file), path, 1, None))


def _exit(code: int) -> NoReturn:
    ctypes.pythonapi.Py_Exit(code)
    os._exit(code)
