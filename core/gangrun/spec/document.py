"""Run files and `key=value` overrides, as nested dicts and lists in which every scalar is text."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gangrun.errors import SpecError
from gangrun.spec.text import read_text

Document = dict[str, Any]

_JSON_STRING = r'"(?:[^"\\\n]|\\.)*"?'
_JSON_COMMENT = r"//[^\n]*|(?<!\w)#[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_JSON_PIECE = rf"({_JSON_STRING}|true|false|null)|{_JSON_COMMENT}|[\t\xa0]"
_JSON_PAIR = r"(?i)(?<!\\)\\ud[89ab]\w\w\\ud[c-f]\w\w"
"""JSON writes some characters as two escapes, which YAML does not take."""
_JSON_REST = r"[][{}:,\s0-9.eE+-]*"
_BEYOND_UTF8, _BAD_BYTE = re.compile("[\ud800-\udfff]"), "\U0010fffd"
# Unlike YAML's own rule, this leaves out dates, and the `12:00:00` that would become 43200.
_NOT_TEXT = re.compile(r"~?|(?i:null|true|false|yes|no|on|off)|[-+]?[0-9.][\w.+-]*(?<!-\d\d)")
_PASTED_SPACE = "a colon is followed by a non-breaking space; type a plain one, or add quotes"
_MOST_VALUES, _MOST_CHARACTERS, _DEEPEST = 100_000, 16 << 20, 50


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
    """Read a file of YAML, or of JSON that may have comments. Raises `ValueError`."""
    text = read_text(path)
    # Pasted from a page, an indentation may be made of non-breaking spaces.
    text = re.sub(
        r"(?m)^[ \xa0]*\xa0[ \xa0]*(?=[\w-]+:\s|- )", lambda found: " " * len(found[0]), text
    )
    # Only if it is JSON throughout, since in YAML `//` may be part of a value.
    if re.fullmatch(_JSON_REST, re.sub(_JSON_PIECE, "", text)):
        text = re.sub(_JSON_PIECE, lambda found: found[1] or re.sub(".", " ", found[0]), text)
        text = re.sub(_JSON_PAIR, lambda found: json.loads(f'"{found[0]}"'), text)
    try:
        document = parse(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise ValueError(f"{path}: expected keys such as {such_as} at its top")
    return document


def read_yaml(path: str | os.PathLike[str]) -> Document:
    """Read as a run file is read, but with numbers, booleans and nulls. Raises `ValueError`."""
    import yaml

    def typed(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): typed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(typed, value))
        is_typed = isinstance(value, Unquoted) and _NOT_TEXT.fullmatch(value)
        return yaml.safe_load(str(value)) if is_typed else str(value)

    keys: Document = typed(read_keys(path, "'name: value'"))
    return keys


def line_of(document: object, path: Sequence[str]) -> int | None:
    """The line of a key, or of the nearest above it. None if it was not set in a file."""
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
    """Parse YAML, without its guesses at types: they would turn `12:00:00` into 43200."""
    import yaml

    text = _BEYOND_UTF8.sub(_BAD_BYTE, text)  # A comment may have one.
    try:
        return _Builder(yaml.parse(text, Loader=yaml.CBaseLoader)).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if "tab character" in problem or (
            mark and "\t" in text.split("\n")[min(mark.line, text.count("\n"))]
        ):
            problem = "YAML takes no tabs here; use spaces"
        elif ":\xa0" in text:
            problem += f"; {_PASTED_SPACE}"
        elif "nesting depth" in problem:
            problem = f"it is nested over {_DEEPEST} deep; flatten it"
        elif "escape" in problem:
            problem = "an escape names no character; use single quotes"
        elif "did not find expected" in problem and text[mark.index if mark else 0 :]:
            problem += "; check the indentation, and put quotes around a value that has braces"
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise ValueError(where + problem) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ValueError(f"line {line} has a control character; is this a text file?") from None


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
    """Builds dicts and lists from YAML's events, and stops reading as soon as a limit is passed."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = ((type(event).__name__.removesuffix("Event"), event) for event in events)
        self._anchored: dict[str, list[tuple[str, Any]]] = {}
        self._seen: list[tuple[str, Any]] = []
        self._characters = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for kind, event in self._events:
            if (
                kind == "DocumentStart"
                and (found := self._value(*next(self._events), self._events, 0)) != ""
            ):
                if documents:
                    raise _at(event, "a second document starts here; remove it")
                documents.append(found)
        return documents[0] if documents else ""

    def _value(self, kind: str, event: Any, rest: Iterator[tuple[str, Any]], depth: int) -> Any:
        if kind == "Alias":
            if event.anchor not in self._anchored:
                raise _at(event, f"no finished value has the anchor &{event.anchor}; quote a '*'")
            again = iter(self._anchored[event.anchor])
            return self._value(*next(again), again, depth)
        first = self._count(kind, event, depth)
        if kind == "Scalar":
            value: Any = _text(event)
        else:
            items = []
            while not (inner := next(rest))[0].endswith("End"):
                items.append((inner[1], self._value(*inner, rest, depth + 1)))
            self._seen.append(inner)
            value = _section(items) if kind == "MappingStart" else [item for _, item in items]
        if event.anchor and rest is self._events:
            self._anchored[event.anchor] = self._seen[first:]
        return value

    def _count(self, kind: str, event: Any, depth: int) -> int:
        self._seen.append((kind, event))
        self._characters += len(getattr(event, "value", ""))
        if depth > _DEEPEST:
            raise _at(event, f"it is nested over {_DEEPEST} deep; flatten it")
        if len(self._seen) > _MOST_VALUES or self._characters > _MOST_CHARACTERS:
            limits = f"{_MOST_VALUES:,} values or {_MOST_CHARACTERS >> 20} MB"
            raise ValueError(f"with its aliases it has over {limits}; move data out of it")
        return len(self._seen) - 1


def _text(event: Any) -> str:
    if _BAD_BYTE in (text := str(event.value)):
        raise ValueError(f"line {event.start_mark.line + 1} is not UTF-8; save it as such")
    if not event.style and ":\xa0" in text:
        raise _at(event, _PASTED_SPACE)
    return text if event.style or event.tag == "tag:yaml.org,2002:str" else Unquoted(text)


def _section(items: Sequence[tuple[Any, Any]]) -> Document:
    merged: Document = {}
    own: Document = {}
    for (event, name), (_, value) in zip(items[::2], items[1::2], strict=True):
        if not isinstance(name, str):
            raise _at(event, "put quotes around a value that starts with a brace")
        key = Key(name.strip())
        key.line = event.start_mark.line + 1
        if key in own:
            raise _at(event, f"the key '{key}' is given twice; remove one")
        if key != "<<":
            own[key] = value
            continue
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _at(event, "'<<' takes the alias of a section, as in <<: *base")
            merged = source | merged
    return merged | own


def _at(event: Any, message: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1}: {message}")


def merged(defaults: object, given: object) -> Any:
    """`given`, with the keys that it lacks at any depth taken from `defaults`."""
    if not (isinstance(given, Mapping) and isinstance(defaults, Mapping)):
        return given
    return {**defaults, **{key: merged(defaults.get(key), given[key]) for key in given}}
