"""Reading single values of a run file, such as durations, sizes and commands."""

import json
import math
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

from gangrun.spec import document, model, shell_line
from gangrun.spec.hosts import expand_hosts
from gangrun.spec.model import Each, Text, Word
from gangrun.wording import did_you_mean

_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_WHOLE = re.compile(r"\s*([0-9]{1,18})(?:\.0)?\s*")
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SPAN = rf"({_NUMBER}) *({'|'.join(sorted(_SECONDS, key=len, reverse=True))}) *"
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_SWITCH = {"true": True, "false": False}
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LONGEST_DURATION = 1e9


def is_null(value: object) -> bool:
    return value is None or value in ("", "~", "null")


def text(value: object) -> str:
    if isinstance(value, Mapping) and list(value.values()) == [""]:
        raise ValueError(f'YAML reads bare braces as keys; write "{{{next(iter(value))}}}"')
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float):
        raise ValueError(f"expected text, not {_shown(value)}; put quotes around it")
    result = str(value)
    try:
        if b"\0" not in os.fsencode(result):
            return result
    except UnicodeError:
        pass
    raise ValueError("it has a NUL, or a character that this locale cannot pass on; remove that")


def flag(value: object) -> bool:
    if str(value).lower() not in _TRUTH:
        raise ValueError(f"expected true or false, not {_shown(value)}")
    return _TRUTH[str(value).lower()]


def one_of(value: object, choices: Sequence[str]) -> str:
    if (typed := text(value)) not in choices:
        raise ValueError(f"'{typed}' is not a choice; {did_you_mean(typed, choices)}")
    return typed


def natural(value: object) -> int:
    if not (found := _WHOLE.fullmatch(str(value))):
        raise _not_a(model.Natural, value)
    return int(found[1])


def count(value: object) -> int:
    if not (found := _WHOLE.fullmatch(str(value))) or not int(found[1]):
        raise _not_a(model.Count, value)
    return int(found[1])


def node_count(value: object) -> int | str:
    low, colon, high = str(value).partition(":")
    try:
        least, most = count(low), count(high if colon else low)
    except ValueError:
        raise _not_a(model.NodeCount, value) from None
    if least > most:
        raise ValueError(f"the least comes first; write {most}:{least}")
    return least if least == most else f"{least}:{most}"


def per_node(value: object) -> int | str:
    try:
        return str(value) if value in ("gpu", "cpu", "auto") else count(value)
    except ValueError:
        raise _not_a(model.PerNode, value) from None


def seconds(value: object) -> float:
    """A duration as a run file writes it, such as `90s` or `1h30m`. Raises `ValueError`."""
    typed = str(value).strip()
    if re.fullmatch(rf"(?:{_SPAN})+", typed):
        total = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, typed))
    elif clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", typed):
        total = float(clock[1]) * 3600 + float(clock[2]) * 60 + float(clock[3])
    else:
        total = float(typed) if re.fullmatch(rf"{_NUMBER}(?:e[-+]?[0-9]+)?", typed) else math.inf
    if total > _LONGEST_DURATION:
        raise _not_a(model.Duration, value)
    return total


def size(value: object) -> int:
    if isinstance(value, int) and value > 0:
        return value
    # A bare number is bytes to some and megabytes to Slurm, so it needs a unit.
    found = re.fullmatch(rf" *({_NUMBER}) *(?:([KMGT])I?B?|B) *", str(value).upper()[:40])
    if not found:
        raise _not_a(model.Size, value)
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


def section(value: object) -> Mapping[Any, Any]:
    if isinstance(value, str) and value.startswith("{"):
        value = document.parse(value)
    if is_null(value):
        return {}
    if not isinstance(value, Mapping):
        raise ValueError(f"expected keys with values, not {_shown(value)}")
    return value


def items(value: object) -> Sequence[Any]:
    if isinstance(value, str) and _is_flow_list(value):
        value = document.parse(value)
    if isinstance(value, str):
        return [value] if value else []
    if not isinstance(value, Sequence):
        raise ValueError(f"expected a list, not {_shown(value)}")
    return value


def anything(value: object) -> object:
    """A value of no stated type. In an override, braces and brackets work as in a file."""
    is_flow = isinstance(value, document.Unquoted) and (value[:1] == "{" or _is_flow_list(value))
    return document.parse(str(value)) if is_flow else value


def names(value: object) -> tuple[str, ...]:
    return tuple(expand_hosts(",".join(map(text, items(value)))))


def command(value: object) -> tuple[Word, ...]:
    return _words(value, is_command=True)


def args(value: object) -> Mapping[str, Any] | tuple[Word, ...]:
    if isinstance(value, Mapping) or (isinstance(value, str) and value.startswith("{")):
        return {text(name): _flag_value(given) for name, given in section(value).items()}
    return _words(value, is_command=False)


def _words(value: object, *, is_command: bool) -> tuple[Word, ...]:
    if isinstance(value, str) and not _is_flow_list(value):
        return tuple(shell_line.split(text(value), is_command=is_command))
    shell_line.check_list(words := tuple(map(word, items(value))))
    return words


def variable(value: object) -> str | Text:
    if isinstance(value, Mapping) and value.keys() == {"text"}:
        return Text(text(value["text"]))
    return text(value)


def function(value: object) -> Callable[[], object]:
    from gangrun.spec.function import Pickled

    if not callable(value):
        raise ValueError("only a Python program can give a function; in a file, use `command`")
    return value if isinstance(value, Pickled) else Pickled.of(value)


def ports(value: object) -> dict[str, int]:
    if isinstance(value, Mapping) or (isinstance(value, str) and value.startswith("{")):
        return {text(name): count(number) for name, number in section(value).items()}
    return dict.fromkeys(names(value), 1)


READERS: Mapping[object, Callable[[object], object]] = {
    str: text,
    bool: flag,
    int: natural,
    model.Count: count,
    model.Natural: natural,
    model.NodeCount: node_count,
    model.PerNode: per_node,
    model.Duration: seconds,
    model.Size: size,
    model.Command: command,
    model.Args: args,
    model.Names: names,
    model.Value: variable,
    model.Ports: ports,
    model.Function: function,
}


def _is_flow_list(value: str) -> bool:
    return value.startswith("[") and value.rstrip().endswith("]")


def word(value: object) -> Word:
    if not isinstance(value, Mapping) or value.keys() == {"text"}:
        return variable(value)
    if value.keys() == {"each", "args"}:
        words = value["args"]
        listed = shlex.split(words) if isinstance(words, str) else items(words)
        return Each(text(value["each"]), tuple(map(text, listed)))
    if list(value.values()) == [""]:
        return text(value)
    forms = "an item is a word, {text: WORD} or {each: ROLE, args: [...]}"
    if "each" in value and (strays := value.keys() - {"each", "args"}):
        stray = min(strays)
        raise ValueError(f"unknown key '{stray}' beside 'each'; {did_you_mean(stray, ['args'])}")
    raise ValueError(f"{forms}; put quotes around a word that has braces or ': '")


def _flag_value(value: object) -> bool | str | list[str] | None:
    if isinstance(value, document.Unquoted):
        return None if is_null(value) else _SWITCH.get(value.lower(), text(value))
    if isinstance(value, list | tuple):
        return list(map(_flag_text, value))
    return value if value is None or isinstance(value, bool) else _flag_text(value)


def _flag_text(value: object) -> str:
    is_section = isinstance(value, Mapping) and list(value.values()) != [""]
    return _json(value) if is_section or isinstance(value, list | tuple) else text(value)


def _json(value: object) -> str:
    """JSON in which numbers keep their spelling."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(text(k))}: {_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, document.Unquoted) and _JSON_SCALAR.fullmatch(value):
        return value
    return json.dumps(value, default=str)


def _not_a(kind: object, value: object) -> ValueError:
    return ValueError(f"expected {get_args(kind)[1]}, not {_shown(value)}")


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        return "keys with values"
    return "a list" if isinstance(value, list | tuple) else repr(value)[:60]
