"""The functions that a plugin has given for a module, once the process has imported that."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Watcher:
    """It is true once it is loaded."""

    def __init__(self, link: str) -> None:
        self._folder = f"{link}/watchers"
        self._modules: list[str] | None = None
        self._names: dict[str, Any] = {}

    def __bool__(self) -> bool:
        if self._modules is None:
            self._modules = os.listdir(self._folder)
        for name in () if self._names else self._modules:
            module = sys.modules.get(name)
            if module and not getattr(module.__spec__, "_initializing", False):
                with open(f"{self._folder}/{name}", "rb") as file:
                    exec(compile(file.read(), file.name, "exec"), names := dict[str, object]())
                self._names = names
                break
        return bool(self._names)

    def call(self, function: str, *arguments: object) -> "Any":
        """A function that it lacks gives None."""
        return self._names[function](*arguments) if self and function in self._names else None

    def switch_off(self) -> None:
        self._modules, self._names = [], {}
