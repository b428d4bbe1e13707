"""Reading the user's own files, with none run: what they patch, and how they were edited."""

from __future__ import annotations

import ast
import re
from collections.abc import Container

from .surroundings import is_installed

_SETTING = re.compile(rb"environ|putenv|dotenv|sys\.(path|modules)|chdir|warnings")
_SEEDING = re.compile(rb"(?!\s)[^#]*?(seed\w*|random\.\w+)\(")
_IMPORT = re.compile(rb"\bimport\b")


class UserCode:
    """The files that the job had begun to run, up to the import at hand."""

    def __init__(self) -> None:
        self._lines: dict[str, list[bytes]] = {}
        self._patches: list[tuple[str, int, str, str]] = []
        """The file and the line of each, the package that it changes, and the name in there."""

    def add(self, file: str) -> None:
        if file.endswith(".py") and not is_installed(file) and file not in self._lines:
            self._lines[file] = (text := _read(file)).splitlines()
            self._patches += ((file, *patch) for patch in _patches(ast.parse(text)))

    def patched(self, lines: dict[str, int], packages: Container[str]) -> set[str]:
        """The names that it has assigned within these packages, when it stands at these lines."""
        done = (patch for patch in self._patches if patch[1] < lines.get(patch[0], patch[1] + 1))
        return {name for _, _, package, name in done if package in packages}

    def may_have_seeded(self, lines: dict[str, int]) -> bool:
        """Unless it is still among its first imports, a library may have done that for it."""
        for file, own in self._lines.items():
            done = own[: lines.get(file)]
            if file in lines and not _IMPORT.search(b"".join(done[-1:])):
                return True
            if any(_SEEDING.match(line) and not line.startswith(b"def ") for line in done):
                return True
        return False

    def edit(self) -> str:
        """A file in which an import has gone, or a line has changed that may bear on one."""
        for file, old in self._lines.items():
            if (new := _read(file).splitlines()) != old:
                settings = [[line for line in own if _SETTING.search(line)] for own in (old, new)]
                rest = iter(new)
                has_imports = all(line in rest for line in old if _IMPORT.search(line))
                if settings[0] != settings[1] or not has_imports:
                    return file
        return ""


def _read(file: str) -> bytes:
    try:
        with open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""


def _patches(tree: ast.AST) -> list[tuple[int, str, str]]:
    packages, targets = {}, []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                packages[alias.asname or top] = top
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            packages |= {a.asname or a.name: node.module.partition(".")[0] for a in node.names}
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            targets.append((node.lineno, node.value, node.attr))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "setattr":
            owner, name, *_ = *node.args, None, None
            targets += [(node.lineno, owner, getattr(name, "value", ""))] if owner else []
    found = []
    for line, owner, name in targets:
        while isinstance(owner, ast.Attribute):
            owner = owner.value
        if package := packages.get(getattr(owner, "id", "")):
            found.append((line, package, name))
    return found
