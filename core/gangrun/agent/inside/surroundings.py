"""What a program may have changed in its process before an import, as plain data."""

import _signal  # type: ignore[import-not-found]
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STANDARD = os.path.join(os.path.dirname(os.__file__), "")
_SIGNALS = [getattr(_signal, f"SIG{name}") for name in ("INT", "TERM", "USR1", "USR2", "ALRM")]
own_sockets: "set[str]" = set()


def is_standard(file: str) -> bool:
    return file.startswith((_STANDARD, "<frozen ")) and "-packages" not in file


def is_installed(file: str) -> bool:
    """An editable install is not: its files are the user's own."""
    return "/site-packages/" in file or "/dist-packages/" in file or is_standard(file)


def file_of(module: object) -> str:
    """For a namespace package, a path within it. It wakes no lazy module."""
    try:
        names = object.__getattribute__(module, "__dict__")
        return str(names.get("__file__") or f"{next(iter(names['__path__']))}/")
    except Exception:
        return ""


def changes(old: "dict[str, str]", new: "dict[str, str]") -> "dict[str, str | None]":
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}


def set_variables(changed: "dict[str, str | None]") -> None:
    for name, value in changed.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def open_files() -> "list[str]":
    files = []
    for fd in os.listdir("/proc/self/fd"):
        try:  # noqa: SIM105
            files.append(os.readlink(f"/proc/self/fd/{fd}"))
        except OSError:
            pass
    return files


def is_connected() -> bool:
    """It may have met its peers, so that it could no longer begin again by itself."""
    return any(file.startswith("socket:") and file not in own_sockets for file in open_files())


def filters() -> "list[list[Any]] | None":
    """The filters for warnings, by name, unless they are still Python's own."""
    found = getattr(sys.modules.get("warnings"), "filters", None)
    return found and [
        [action, _text(message), category.__module__, category.__name__, _text(module), line]
        for action, message, category, module, line in found
    ]


def root_logger() -> "list[int]":
    """Its level, and its number of handlers."""
    root = getattr(sys.modules.get("logging"), "root", None)
    return [root.level, len(root.handlers)] if root else [30, 0]


def hooks() -> "dict[str, str]":
    """Settings of which there is only one, so that the order of two changes matters."""
    handlers = map(_signal.getsignal, _SIGNALS)
    return {
        "the signal handlers": str([getattr(own, "__qualname__", "") for own in handlers]),
        "sys.excepthook": getattr(sys.excepthook, "__module__", None) or "",
    }


def place() -> "dict[str, str]":
    """Settings that an import may take for its own, with no trace."""
    streams = sys.stdout is sys.__stdout__, sys.stderr is sys.__stderr__
    return {"the folder": os.getcwd(), "sys.stdout or sys.stderr": str(streams)}


def _text(pattern: object) -> object:
    return getattr(pattern, "pattern", pattern)
