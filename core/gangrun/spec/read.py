"""Reading a document into the spec's classes, with all mistakes found at once; and back."""

import functools
import itertools
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn

from gangrun.errors import SpecError
from gangrun.spec import document, values
from gangrun.spec.model import RoleSpec
from gangrun.wording import closest, did_you_mean

_T = TypeVar("_T")
_Hook = Callable[[Any, Any], Any]
Path = tuple[str, ...]
_MOST_PROBLEMS = 100


@attrs.frozen
class Problem:
    """One mistake, with the path of its key."""

    path: Path
    message: str
    meant: Path | None = None
    """The key that a misspelt one probably stands for."""

    def explains(self, other: "Problem") -> bool:
        """`other` may be no more than a result of this one."""
        return any(path and other.path[: len(path)] == path for path in (self.path, self.meant))

    def located(self, source: object) -> str:
        line = document.line_of(source, self.path)
        return f"line {line}: {self}" if line else str(self)

    def __str__(self) -> str:
        return f"{'.'.join(self.path)}: {self.message}" if self.path else self.message


def read(
    data: object, kind: type[_T], at: Path = (), other_keys: Sequence[str] = ()
) -> tuple[_T | None, list[Problem]]:
    """The object and its mistakes. Wrong keys are left out, so that the rest can be checked."""
    problems: list[Problem] = []
    for _ in range(2):
        try:
            return _converter().structure(data, kind), problems
        except Exception as error:
            found = list(itertools.islice(_problems(error, at, other_keys), _MOST_PROBLEMS + 1))
        problems = problems or found
        if len(found) > _MOST_PROBLEMS:
            return None, problems[:_MOST_PROBLEMS]
        for problem in found:
            data = _without(data, problem.path[len(at) :])
    return None, problems


def role_spec(name: str, keys: object) -> RoleSpec:
    """The spec for a role's keys. Raises `SpecError`."""
    spec, problems = read(keys, RoleSpec, at=("roles", name))
    if problems or not spec:
        raise SpecError(*map(str, problems))
    return spec


def to_document(value: object) -> Any:
    """The document for an object. Keys that have their default are left out."""
    if attrs.has(kind := type(value)) and not callable(value):
        fields = {field.name: field.default for field in attrs.fields(kind)}
        given = ((name, getattr(value, name)) for name in fields)
        return {name: to_document(item) for name, item in given if item != fields[name]}
    if isinstance(value, Mapping):
        return {key: to_document(item) for key, item in value.items()}
    return [to_document(item) for item in value] if isinstance(value, list | tuple) else value


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter()

    def record(kind: type) -> _Hook:
        return section(
            lambda: make_dict_structure_fn(kind, converter, _cattrs_forbid_extra_keys=True), kind
        )

    def mapping(kind: Any) -> _Hook:
        return section(lambda: mapping_structure_factory(kind, converter), kind)

    def section(make_hook: Callable[[], _Hook], kind: Any) -> _Hook:
        hook = functools.cache(make_hook)  # Each is compiled, and a run uses few of them.
        return lambda value, _: hook()(values.section(value), kind)

    def sequence(kind: Any) -> _Hook:
        item = get_args(kind)[0]
        hook: _Hook = list_structure_factory(list[item], converter)  # type: ignore[valid-type]
        return lambda value, _: tuple(hook(values.items(value), kind))

    def optional(kind: Any) -> _Hook:
        inner = get_args(kind)[0]
        return lambda value, _: None if values.is_null(value) else converter.structure(value, inner)

    def choice(kind: Any) -> _Hook:
        return lambda value, _: values.one_of(value, get_args(kind))

    def plain(kind: Any) -> _Hook:
        return lambda value, _: values.READERS[kind](value)

    register = converter.register_structure_hook_factory
    register(attrs.has, record)
    register(_of(Mapping, dict), mapping)
    register(_of(Sequence, list, tuple), sequence)
    register(_of(typing.Literal), choice)
    register(_is_optional, optional)
    register(values.READERS.__contains__, plain)
    for kind in (str, int, bool):
        converter.register_structure_hook(kind, plain(kind))
    register(lambda kind: kind is Any, lambda _: lambda value, _: values.anything(value))
    return converter


def _of(*origins: object) -> Callable[[object], bool]:
    return lambda kind: get_origin(kind) in origins


def _is_optional(kind: object) -> bool:
    return get_origin(kind) in (types.UnionType, typing.Union) and type(None) in get_args(kind)


def _problems(error: BaseException, path: Path, other_keys: Sequence[str]) -> Iterator[Problem]:
    if isinstance(error, cattrs.ClassValidationError | cattrs.IterableValidationError):
        noted, rest = error.group_exceptions()
        for inner, note in noted:
            key = note.name if isinstance(note, cattrs.AttributeValidationNote) else note.index
            yield from _problems(inner, (*path, str(key)), ())
        for inner in rest:
            yield from _problems(inner, path, other_keys)
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = [*attrs.fields_dict(error.cl), *other_keys]
        for key in sorted(map(str, error.extra_fields)):
            meant = closest(key, known)
            message = f"unknown key; {did_you_mean(key, known)}"
            yield Problem((*path, key), message, (*path, meant) if meant else None)
    elif isinstance(error, KeyError):
        yield Problem(path, "this key is required")
    else:
        yield Problem(path, str(error))


def _without(data: object, path: Path) -> object:
    if not path or not isinstance(data, Mapping):
        return {}
    rest = {key: value for key, value in data.items() if str(key) != path[0]}
    if len(path) > 1 and isinstance(data.get(path[0]), Mapping | str):
        return {**data, path[0]: _without(data[path[0]], path[1:])}
    return rest
