"""The supervisor's state as JSON, and back. The text holds the run's secrets."""

import functools
import operator
from typing import Any

from cattrs.preconf.json import JsonConverter, make_converter

from gangrun.engine import Engine
from gangrun.policy.state import State
from gangrun.registry import Registry
from gangrun.spec import values
from gangrun.spec.function import Pickled
from gangrun.spec.model import RoleSpec, Value, Word
from gangrun.spec.read import read, to_document


def dumps(state: State, plugins: Registry) -> str:
    """Write the state. An engine is written as the name that it has among the `plugins`."""
    return _converter(plugins).dumps(state)


def loads(text: str, plugins: Registry) -> State:
    return _converter(plugins).loads(text, State)


@functools.cache
def _converter(plugins: Registry) -> JsonConverter:
    converter, engines = make_converter(), plugins.engines
    names = {id(engine): name for name, engine in engines.items()}

    def write_spec(spec: RoleSpec) -> Any:
        return to_document(spec) | {"function": converter.unstructure(spec.function)}

    def read_spec(keys: dict[str, Any], _: object) -> RoleSpec | None:
        function = keys["function"] and converter.structure(keys["function"], Pickled)
        return read(keys | {"function": function}, RoleSpec)[0]

    for kind, write_it, read_it in (
        (Engine, lambda engine: names[id(engine)], lambda name, _: engines[name]),
        (RoleSpec, write_spec, read_spec),
        (Word, to_document, lambda word, _: values.word(word)),
        (Value, to_document, lambda value, _: values.variable(value)),
    ):
        converter.register_unstructure_hook_func(functools.partial(operator.eq, kind), write_it)
        converter.register_structure_hook_func(functools.partial(operator.eq, kind), read_it)
    return converter
