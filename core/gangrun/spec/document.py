"""Run files and `key=value` overrides, as nested dicts and lists in which every scalar is text."""

import os
from typing import TYPE_CHECKING, Any

from gangrun.errors import SpecError

if TYPE_CHECKING:
    import yaml

Document = dict[str, Any]

_MOST_BYTES = 16 << 20
_MOST_VALUES = 1_000_000


class Unquoted(str):
    """Text that was typed without quotes, so that `true` may mean more than four letters."""


def load(path: str | os.PathLike[str]) -> Document:
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise SpecError(f"cannot read the run file {path}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise SpecError(f"{path} is over {_MOST_BYTES >> 20} MB; is it really a run file?")
    try:
        document = parse(content)
    except ValueError as error:
        raise SpecError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise SpecError(f"{path}: expected keys such as 'roles:' at the top of a run file")
    return {"name": stem(path)} | document


def stem(path: str | os.PathLike[str]) -> str:
    """The name that a run takes from its file."""
    return os.path.splitext(os.path.basename(path))[0]


def parse(text: str | bytes) -> Any:
    """YAML, without its guesses at types: they would turn `12:00:00` into 43200."""
    import yaml

    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        return _Builder().build(root) if root else ""
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in problem:
            problem = "YAML takes no tabs here; use spaces"
        elif "got '{'" in problem or "expected <block end>" in problem:
            problem += "; check the indentation, and put quotes around a value that has braces"
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(where + problem) from None
    except yaml.YAMLError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{reason}; save the file as UTF-8") from None
    except RecursionError:
        raise ValueError("it is nested too deeply, or an alias refers to itself") from None


def override(document: Document, assignment: str) -> None:
    key, equals, value = assignment.partition("=")
    if not equals or not all(key.split(".")):
        raise SpecError(f"'{assignment}' is not an override; write key=value, as in env.SEED=1")
    assign(document, key.split("."), Unquoted(value))


def assign(document: Document, path: list[str], value: object) -> None:
    for depth, key in enumerate(path[:-1]):
        section = document.get(key) or {}
        if not isinstance(section, dict):
            whole = ".".join(path[: depth + 1])
            raise SpecError(f"{'.'.join(path)}: {whole} has no keys; set it as a whole")
        document[key] = section
        document = section
    document[path[-1]] = value


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def build(self, node: "yaml.Node") -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise ValueError(f"its aliases expand to over {_MOST_VALUES:,} values")
        if isinstance(node.value, str):
            return node.value if node.style else Unquoted(node.value)  # type: ignore[attr-defined]
        if node.id == "sequence":  # type: ignore[attr-defined]
            return [self.build(item) for item in node.value]
        merged: Document = {}
        own: Document = {}
        for key_node, value_node in node.value:
            key, value = self.build(key_node), self.build(value_node)
            line = f"line {key_node.start_mark.line + 1}"
            if not isinstance(key, str):
                raise ValueError(f"{line}: put quotes around a value that starts with a brace")
            if key in own:
                raise ValueError(f"{line}: the key '{key}' is given twice; remove one")
            if key != "<<":
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise ValueError(f"{line}: '<<' takes the alias of a section, as in <<: *base")
                merged = source | merged
        return merged | own
