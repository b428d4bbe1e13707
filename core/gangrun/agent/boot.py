"""The first code that runs on a node: it makes the bundled modules importable, and starts one."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import gc
import marshal
import os
import sys
import zlib
from importlib._bootstrap_external import MAGIC_NUMBER  # importlib.util is slow to import.
from importlib.machinery import ModuleSpec

PACKAGE = "gangrun_agent"
RESUMABLE = "resumable"
"""As the last argument, it asks for an agent that outlives its stream."""


class Bundle:
    """An import hook that loads the agent's modules from memory, where each is compressed."""

    def __init__(self, modules: dict[str, list[bytes]]) -> None:
        self.modules = modules

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name.partition(".")[0] != PACKAGE:
            return None
        return ModuleSpec(name, self, is_package=_key(name) not in self.modules)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        if (name := _key(vars(module)["__name__"])) not in self.modules:
            return  # A package holds no code.
        if (bytecode := self.bytecode(name)).startswith(MAGIC_NUMBER):
            exec(marshal.loads(bytecode[len(MAGIC_NUMBER) :]), vars(module))
        else:
            exec(compile(self.source(name), f"gangrun/agent/{name}.py", "exec"), vars(module))

    def source(self, name: str) -> bytes:
        return zlib.decompress(self.modules[name][0])

    def bytecode(self, name: str) -> bytes:
        return zlib.decompress(self.modules[name][1])


def _key(module: str) -> str:
    """Its file's path within the package, less the extension."""
    return module.partition(".")[2].replace(".", "/")


def _go_on_in_child() -> int:
    """The child has a session of its own. The parent ends when the result is closed.

    This comes before the imports, since a child must copy each page that it writes to.
    """
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    waiting, hold = os.pipe()
    if os.fork():
        for fd in (0, 1, hold):
            os.close(fd)
        os.read(waiting, 1)
        os._exit(0)
    os.setsid()
    return hold


def boot(modules: dict[str, list[bytes]], entry: str) -> None:
    held = [_go_on_in_child()] if sys.argv[-1] == RESUMABLE else []
    sys.meta_path.insert(0, Bundle(modules))
    gc.disable()  # Imports make no garbage.
    program = __import__(f"{PACKAGE}.{entry}", fromlist=["main"])
    gc.enable()
    program.main(*held)
