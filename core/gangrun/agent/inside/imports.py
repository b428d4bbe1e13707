"""Recording the imports that a job makes, each with its surroundings, for its standby to repeat."""

import os
import sys
from time import monotonic

from . import surroundings
from .surroundings import file_of, is_installed, is_standard
from .watcher import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .hidden import Hidden

_MAIN = ("__main__", "__mp_main__")
_SETTLED, _MOST = 2.5, 2000
_IMPORTER = "_find_and_load_unlocked"
"""The function of importlib's that asks the finders, if it means to import what they find."""


class Recorder:
    """A finder that finds nothing, but for the modules that were imported ahead.

    It notes each import that is not part of an installed module's own.
    """

    def __init__(self, watcher: Watcher, hidden: "Hidden | None", *, is_child: bool) -> None:
        self._born = monotonic() if is_child else 0.0
        self._watcher, self._hidden, self._pid = watcher, hidden, os.getpid()
        self._env, self._modules, self._sought = dict(os.environ), len(sys.modules), set[str]()
        self._stages: list[dict[str, Any]] = []
        self._stubs: list[str] = []
        self._noted_at, self._told = monotonic(), 0
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        frame = sys._getframe(1).f_back
        if not frame or frame.f_code.co_name != _IMPORTER:
            return None
        self._sought.add(name)
        try:
            if len(self._stages) < _MOST and os.getpid() == self._pid:
                self._note(name, frame)
        except Exception:
            self._pid = 0  # A record with a gap must not grow.
        return self._hidden.spec(name, self._on_reveal) if self._hidden else None

    def news(self) -> "dict[str, Any] | None":
        """The record, whenever it has grown and then been still for a while."""
        if self._told == len(self._stages) or monotonic() < self._noted_at + _SETTLED:
            return None
        self._told, stages, last = len(self._stages), [], None
        for stage in self._stages[: self._told]:
            file = stage.get("file") or file_of(sys.modules.get(stage["name"]))
            if file and not is_standard(file):
                around = {} if stage["around"] == last else {"around": stage["around"]}
                stages.append({key: stage[key] for key in ("name", "is_lazy", "lines")} | around)
                stages[-1]["file"], last = file, stage["around"]
        script = file_of(sys.modules["__main__"])
        is_of_use = any(is_installed(stage["file"]) for stage in stages)
        return (
            {"stages": stages, "script": script, "env": self._env, "born": self._born}
            if is_of_use
            else None
        )

    def _note(self, name: str, frame: "Any") -> None:
        callers, lines = [], dict[str, int]()
        while frame:
            file, is_top = frame.f_code.co_filename, frame.f_code.co_name == "<module>"
            is_library = is_installed(file) and frame.f_globals.get("__name__") not in _MAIN
            if is_top and is_library:
                return
            if file[0] != "<" and (is_top or not is_library):
                scope = file if is_top else f"{file}:{frame.f_code.co_name}"
                lines.setdefault(scope, frame.f_lineno)
            if not is_standard(file):
                callers.append(is_library)
            frame = frame.f_back
        around = self._around(is_lazy := any(callers[:1]))
        self._stages.append({"name": name, "is_lazy": is_lazy, "lines": lines, "around": around})
        self._noted_at = monotonic()

    def _around(self, is_lazy: bool) -> "dict[str, Any]":
        new = list(sys.modules)[self._modules :]
        self._modules += len(new)
        self._stubs += (name for name in new if name not in self._sought and _may_be_stub(name))
        return {
            "env": surroundings.changes(self._env, dict(os.environ)),
            "path": [path for path in sys.path if isinstance(path, str)],
            "is_late": surroundings.is_connected() or (is_lazy and bool(self._born)),
            "program": sys.argv[0],
            "stubs": [*self._stubs],
            "filters": surroundings.filters(),
            "logger": surroundings.root_logger(),
            "hooks": surroundings.hooks(),
            "place": surroundings.place(),
            "settings": self._watcher.call("settings"),
        }

    def _on_reveal(self, names: "list[str]", stages: "list[dict[str, Any]]") -> None:
        """The imports that were made ahead will not be seen, so their record is passed on."""
        self._sought.update(names)
        last = self._stages[-1] if self._stages else {}
        self._stages += ({**last, **stage} for stage in stages if last)


def _may_be_stub(name: str) -> bool:
    """Whether the program may have put it there. Libraries make hundreds of their own."""
    if name.startswith("_") or not (module := sys.modules.get(name)):
        return not name.startswith("_")
    parent, _, child = name.rpartition(".")
    return not (parent and getattr(sys.modules.get(parent), "__dict__", {}).get(child) is module)
