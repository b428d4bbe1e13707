"""Runs first on a node, from the bundle: makes the agent's modules importable, and starts it."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
from types import ModuleType

PACKAGE = "gangrun_agent"


class _Bundle:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != PACKAGE:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.partition(".")[2] or "__init__"
        exec(compile(self._sources[name], f"<agent>/{name}.py", "exec"), vars(module))


def boot(sources: dict[str, str]) -> None:
    sys.meta_path.insert(0, _Bundle(sources))
    importlib.import_module(f"{PACKAGE}.main").main()
