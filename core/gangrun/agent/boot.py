"""The first code that runs on a node: it makes the bundled modules importable, and starts one."""

from __future__ import annotations

import gc
import marshal
import sys
from importlib._bootstrap_external import MAGIC_NUMBER  # importlib.util is slow to import.
from importlib.machinery import ModuleSpec

PACKAGE = "gangrun_agent"


class _Bundle:
    """An import hook that loads the agent's modules from memory."""

    def __init__(self, modules: dict[str, tuple[bytes, bytes]]) -> None:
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
        source, bytecode = self.modules[name]
        if bytecode.startswith(MAGIC_NUMBER):
            exec(marshal.loads(bytecode[len(MAGIC_NUMBER) :]), vars(module))
        else:
            exec(compile(source, f"gangrun/agent/{name}.py", "exec"), vars(module))


def _key(module: str) -> str:
    """Its file's path within the package, less the extension."""
    return module.partition(".")[2].replace(".", "/")


def boot(modules: dict[str, tuple[bytes, bytes]], entry: str) -> None:
    sys.meta_path.insert(0, _Bundle(modules))
    gc.disable()  # Imports make no garbage.
    program = __import__(f"{PACKAGE}.{entry}", fromlist=["main"])
    gc.enable()
    program.main()
