"""What `launch restart` changes of a role: its `command`, `args` and `env`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from gangrun.errors import SpecError
from gangrun.spec import document
from gangrun.spec.document import Document
from gangrun.spec.model import RoleSpec, RunSpec
from gangrun.spec.read import Path, read, role_spec, to_document
from gangrun.wording import listed

KEYS = ("command", "args", "env")


@attrs.define
class RunFile:
    """The file that a run was started from, with its keys at that time."""

    path: str
    keys: Document
    applied: dict[str, Document] = attrs.Factory(dict)
    """Its keys at each role's latest restart."""

    def load(self) -> Document:
        """Its keys now. A mistake that it did not have raises `SpecError`."""
        keys = document.load(self.path)
        known = read(self.keys, RunSpec)[1]  # To this reader, a backend's section is one.
        if new := [problem for problem in read(keys, RunSpec)[1] if problem not in known]:
            raise SpecError(*(f"{self.path}: {problem.located(keys)}" for problem in new))
        return keys


def edited(spec: RoleSpec, role: str, old: Document, new: Document) -> tuple[Document, list[str]]:
    """A role's `KEYS` with the edits between two versions of a run file, and the edited paths."""
    keys = {key: to_document(getattr(spec, key)) for key in KEYS}
    before, after = dict(_values(old, role)), dict(_values(new, role))
    for *section, key in (gone := sorted(before.keys() - after.keys())):
        _section(keys.get(section[0]) if section else keys).pop(key, None)
    for path in (changed := [path for path in after if before.get(path) != after[path]]):
        if len(path) > 1 and not isinstance(keys[path[0]], dict):  # An override made it a list.
            keys[path[0]] = {}
        document.assign(keys, list(path), after[path])
    return keys, [*map(".".join, changed), *(f"no {'.'.join(path)}" for path in gone)]


def differs_elsewhere(old: Document, new: Document) -> bool:
    """Whether two versions of a run file differ in more than a restart can take up."""

    def rest(keys: Document) -> Document:
        roles = _section(keys.get("roles"))
        others = {name: {**_section(own), **dict.fromkeys(KEYS)} for name, own in roles.items()}
        return {**keys, "env": None, "roles": others}

    return rest(old) != rest(new)


def override(roles: Mapping[str, Document], assignment: str) -> None:
    """Apply `key=value` or `roles.NAME.key=value` to the `KEYS` of the roles that restart."""
    path = assignment.partition("=")[0].split(".")
    named, own = (path[1:2], path[2:]) if path[0] == "roles" else (list(roles), path)
    document.override({}, assignment)  # It explains one that has the wrong form.
    if not own or own[0] not in KEYS:
        remedy = "a restart changes only a role's `command`, `args` and `env`; see launch rerun"
        raise SpecError(f"{'.'.join(path)}: {remedy}")
    if named[0] not in roles:
        problem = f"that role is not restarted, but {listed(list(roles))}"
        raise SpecError(f"{'.'.join(path)}: {problem}; restart it, or remove this")
    if len(named) > 1 and own[0] != "env":
        raise SpecError(f"{'.'.join(path)}: name its role, as in roles.{named[0]}.{own[0]}")
    for name in named:
        document.override(roles[name], f"{'.'.join(own)}={assignment.partition('=')[2]}")


def applied(spec: RoleSpec, role: str, keys: Document) -> RoleSpec:
    given = role_spec(role, keys)
    return attrs.evolve(spec, **{key: getattr(given, key) for key in KEYS})


def _values(keys: Document, role: str) -> Iterator[tuple[Path, Any]]:
    own = _section(_section(keys.get("roles")).get(role))
    for name, value in {**_section(keys.get("env")), **_section(own.get("env"))}.items():
        yield ("env", name), value
    for key in own.keys() & {"command", "args"}:
        parts: Sequence[tuple[Path, Any]] = [((key,), own[key])]
        if isinstance(own[key], dict):
            parts = [((key, name), value) for name, value in own[key].items()]
        yield from parts


def _section(value: object) -> Document:
    return value if isinstance(value, dict) else {}
