"""A JSON Schema of the run file, for editors. It is generated from the classes that read it."""

import ast
import contextlib
import inspect
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

import attrs

from gangrun.spec import model

_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_VERBATIM = {"type": "object", "properties": {"text": _SCALAR}, "additionalProperties": False}
_EACH = {
    "type": "object",
    "properties": {"each": {"type": "string"}, "args": {"type": ["array", "string"]}},
    "required": ["each", "args"],
    "additionalProperties": False,
}
_WORDS = {"type": ["array", "string"], "items": {"anyOf": [_SCALAR, _VERBATIM, _EACH]}}
_KNOWN: Mapping[object, Mapping[str, Any]] = {
    str: _SCALAR,
    bool: {"enum": [True, False, "true", "false", "yes", "no", "on", "off"]},
    int: {"type": "integer"},
    model.Count: {"type": "integer", "minimum": 1},
    model.Natural: {"type": "integer", "minimum": 0},
    model.Duration: {"type": ["number", "string"]},
    model.Size: {"type": "string"},
    model.NodeCount: {"type": ["integer", "string"], "minimum": 1, "pattern": "^[0-9]+(:[0-9]+)?$"},
    model.PerNode: {"anyOf": [{"type": "integer", "minimum": 1}, {"enum": ["gpu", "cpu", "auto"]}]},
    model.Value: {"anyOf": [_SCALAR, _VERBATIM]},
    model.Command: _WORDS,
    model.Args: {"anyOf": [{"type": "object"}, _WORDS]},
    model.Names: {"type": ["array", "string"]},
    model.Ports: {"type": ["array", "object", "string"]},
}


def schema(
    backends: Mapping[str, type], sections: Mapping[str, type], engines: Sequence[str]
) -> dict[str, Any]:
    run = _of(model.RunSpec)
    keys = run["properties"]
    del keys["backend_options"], keys["plugin_options"]
    keys |= {name: _of(options) for name, options in {**backends, **sections}.items()}
    keys["backend"] |= {"enum": sorted(backends)}
    role = keys["roles"]["additionalProperties"]["properties"]
    role["engine"] = {"enum": sorted(engines), **_descriptions(model.RoleSpec).get("engine", {})}
    del role["function"]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "gangrun run file",
        **run,
    }


def _of(kind: Any) -> dict[str, Any]:
    origin, args = get_origin(kind), get_args(kind)
    if kind in _KNOWN:
        return {**_KNOWN[kind], **({"description": args[1]} if args else {})}
    if attrs.has(kind):
        about = _descriptions(kind)
        keys = {
            f.name: _of(f.type) | about.get(f.name, {}) | _default(f) for f in attrs.fields(kind)
        }
        return {"type": ["object", "null"], "properties": keys, "additionalProperties": False}
    if type(None) in args:
        return {"anyOf": [_of(args[0]), {"type": "null"}]}
    by_origin: Mapping[object, Any] = {
        Literal: lambda: {"enum": list(args)},
        Mapping: lambda: {"type": ["object", "null"], "additionalProperties": _of(args[1])},
        Sequence: lambda: {"type": ["array", "string"], "items": _of(args[0])},
    }
    return dict(by_origin.get(origin, dict)())


def _descriptions(kind: type) -> dict[str, dict[str, str]]:
    """Each field's docstring, which only the source has."""
    found = {}
    for base in reversed(kind.__mro__):
        with contextlib.suppress(OSError, TypeError):
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = {"description": " ".join(text.split())}
    return found


def _default(field: "attrs.Attribute[Any]") -> dict[str, object]:
    is_plain = isinstance(field.default, str | float | int) and field.name != "name"
    return {"default": field.default} if is_plain else {}
