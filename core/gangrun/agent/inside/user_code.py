"""Reading the user's own files, with none run: what they change, and how they were edited."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from .surroundings import is_installed

_SETTING = re.compile(rb"environ|putenv|dotenv|sys\.(path|modules)|chdir|warnings")
_SEEDING = re.compile(rb"(?!\s)[^#]*?(seed\w*|random\.\w+)\(")
_IMPORT = re.compile(rb"\bimport\b")
_Lines = dict[str, int]
"""Where the job stood: a line for each file, and for each `file:function`, that was running."""


class Step(NamedTuple):
    """One thing that the user's code does."""

    scope: str
    line: int
    kind: str
    """It may `assign` a name, `change` something by a call or an item, `call`, or `import`."""
    name: str
    """In full, as in `jax.config.update`. For an import, the condition under which it stands."""


class UserCode:
    """The files that the job had begun to run, up to the import at hand."""

    def __init__(self) -> None:
        self._texts: dict[str, bytes] = {}
        self._steps: list[Step] = []

    def add(self, file: str) -> None:
        if file.endswith(".py") and not is_installed(file) and file not in self._texts:
            self._texts[file] = _read(file)
            self._steps += _steps(file, self._texts[file])

    def patched(self, lines: _Lines, packages: Container[str]) -> set[str]:
        """The names that it has assigned within these packages."""
        names = (step.name.split(".") for step in self._done(lines) if step.kind == "assign")
        return {name[-1] for name in names if name[0] in packages}

    def changed(self, lines: _Lines) -> set[str]:
        """What it has called for an effect, or put an item into."""
        return {step.name for step in self._done(lines) if step.kind == "change"}

    def is_conditional(self, lines: _Lines) -> bool:
        """Whether the next start may leave out the import at hand."""
        here = (step for step in self._steps if lines.get(step.scope) == step.line)
        return any(step.kind == "import" and step.name for step in here)

    def may_have_seeded(self, lines: _Lines) -> bool:
        """Unless it is still among its first imports, a library may have done that for it."""
        for file, text in self._texts.items():
            done = text.splitlines()[: lines.get(file)]
            if file in lines and not _IMPORT.search(b"".join(done[-1:])):
                return True
            if any(_SEEDING.match(line) and not line.startswith(b"def ") for line in done):
                return True
        return False

    def edit(self) -> str:
        """A file in which an import has gone, or a line has changed that may bear on one."""
        for file, old in self._texts.items():
            if (new := _read(file)) != old:
                rest = iter(new.splitlines())
                has_imports = all(line in rest for line in old.splitlines() if _IMPORT.search(line))
                if not has_imports or _preparations(file, old) != _preparations(file, new):
                    return file
        return ""

    def _done(self, lines: _Lines) -> list[Step]:
        """The steps before these lines, with those of the functions that they have called."""
        done, rest = list[Step](), list[Step]()
        for step in self._steps:
            has_run = step.scope in lines or step.scope in self._texts
            is_done = has_run and step.line < lines.get(step.scope, step.line + 1)
            (done if is_done else rest).append(step)
        functions: dict[str, list[Step]] = {}
        for step in rest:
            functions.setdefault(step.scope.rpartition(":")[2], []).append(step)
        for step in done:
            done += functions.pop(step.name.rpartition(".")[2], ())
        return done


def _read(file: str) -> bytes:
    try:
        with open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""


def _preparations(file: str, text: bytes) -> list[object]:
    """The lines that set something, and all that the file changes before an import."""
    steps = _steps(file, text)
    last = {step.scope: step.line for step in steps if step.kind == "import"}
    early = (s for s in steps if s.line < last.get(s.scope, 0) and "." in s.name)
    names = [step.name for step in early if step.kind in ("assign", "change")]
    return [*names, *filter(_SETTING.search, text.splitlines())]


def _aliases(tree: ast.AST) -> dict[str, str]:
    found: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {a.asname: a.name for a in node.names if a.asname}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            found |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return found


def _steps(file: str, text: bytes) -> list[Step]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):  # The job itself will say so.
        return []
    modules = _aliases(tree)

    def name_of(node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{name_of(node.value)}.{node.attr}"
        inner = getattr(node, "func", None) or getattr(node, "value", None)
        own = getattr(node, "id", "")
        return name_of(inner) if isinstance(inner, ast.AST) else modules.get(own, own)

    def visit(node: ast.AST, scope: str, condition: str) -> Iterator[Step]:
        line, is_stored = getattr(node, "lineno", 0), type(getattr(node, "ctx", 0)) is ast.Store
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            scope, condition = f"{file}:{node.name}", ""
        elif isinstance(node, ast.If) and "__name__" not in (test := ast.unparse(node.test)):
            condition = test
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            yield Step(scope, line, "import", condition)
        elif isinstance(node, ast.Attribute) and is_stored:
            yield Step(scope, line, "assign", name_of(node))
        elif isinstance(node, ast.Call) and name_of(node) == "setattr" and node.args[1:]:
            owner, name = name_of(node.args[0]), getattr(node.args[1], "value", "")
            yield Step(scope, line, "assign", f"{owner}.{name}")
        elif isinstance(node, ast.Call):
            yield Step(scope, line, "call", name_of(node))
        elif isinstance(node, ast.Expr) or (isinstance(node, ast.Subscript) and is_stored):
            yield Step(scope, line, "change", name_of(node))
        for child in ast.iter_child_nodes(node):
            yield from visit(child, scope, condition)

    return list(visit(tree, file, ""))
