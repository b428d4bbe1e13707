"""Run files and `key=value` overrides, as nested dicts and lists in which every scalar is text."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gangrun.errors import SpecError
from gangrun.spec.text import read_text

if TYPE_CHECKING:
    import yaml

Document = dict[str, Any]

_COMMENT = r"(?://|#)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_STARTS_AS_JSON = re.compile(r"\s*(?:/[/*]|\{\s*[\"/])")
_JSON_PIECE = re.compile(rf'("(?:[^"\\\n]|\\.)*"?)|{_COMMENT}|[\t\xa0]')
_BLANKS = "(?m)^[ \xa0]+|(?<=:)\xa0|(?<![ \t\xa0])[ \t\xa0]+$"
_MOST_VALUES = 1_000_000


class Unquoted(str):
    """Text that was typed without quotes, so that `true` may mean more than four letters."""


class Key(str):
    """A key that remembers where it stood."""

    line: int


def load(path: str | os.PathLike[str]) -> Document:
    try:
        return {"name": stem(path)} | read_keys(path, "'roles:'")
    except ValueError as error:
        raise SpecError(str(error)) from None


def read_keys(path: str | os.PathLike[str], such_as: str) -> Document:
    """A file of YAML, or of JSON that may have comments. Raises `ValueError`."""
    text = read_text(path)
    if _STARTS_AS_JSON.match(text):
        text = _JSON_PIECE.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    # Pasted from a web page, an indentation looks right and is none.
    text = re.sub(_BLANKS, lambda found: " " * len(found[0]), text)
    try:
        document = parse(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise ValueError(f"{path}: expected keys such as {such_as} at its top")
    return document


def line_of(document: object, path: Sequence[str]) -> int | None:
    """Of the key, or else of the nearest above it; None for one that was set by other means."""
    line = None
    for name in path:
        keys = document if isinstance(document, Mapping) else {}
        if (key := next((key for key in keys if key == name), None)) is None:
            break
        line, document = getattr(key, "line", None), keys[key]
    return line


def stem(path: str | os.PathLike[str]) -> str:
    """The name that a run takes from its file."""
    return os.path.splitext(os.path.basename(path))[0]


def parse(text: str) -> Any:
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
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"line {line} has a control character; is this a text file?") from None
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
    document.pop(path[-1], None)  # The key no longer stands for a line of a file.
    document[path[-1]] = value


class _Builder:
    def __init__(self) -> None:
        self._values = 0

    def build(self, node: "yaml.Node") -> Any:
        self._values += 1
        if self._values > _MOST_VALUES:
            raise ValueError(f"its aliases expand to over {_MOST_VALUES:,} values")
        if isinstance(node.value, str):
            if "\ufffd" in node.value:
                raise ValueError(f"line {node.start_mark.line + 1} is not UTF-8; save it as such")
            if not node.style:  # type: ignore[attr-defined]
                return Unquoted(node.value)
            # JSON writes some characters as two escapes.
            return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if node.id == "sequence":  # type: ignore[attr-defined]
            return [self.build(item) for item in node.value]
        merged: Document = {}
        own: Document = {}
        for key_node, value_node in node.value:
            key, value = self.build(key_node), self.build(value_node)
            line = f"line {key_node.start_mark.line + 1}"
            if not isinstance(key, str):
                raise ValueError(f"{line}: put quotes around a value that starts with a brace")
            key = Key(key.strip())
            key.line = key_node.start_mark.line + 1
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
