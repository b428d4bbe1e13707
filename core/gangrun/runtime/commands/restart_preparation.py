"""Getting ready for a restart that was asked for: the new specs, and today's code."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence

import attrs

from gangrun.engine import Role
from gangrun.jobs import Node
from gangrun.plan import capacity
from gangrun.plan.blueprint import Blueprint, beside_python
from gangrun.protocols import Launcher
from gangrun.record import origin
from gangrun.record.writer import RunWriter
from gangrun.spec import changes, document
from gangrun.spec.changes import RunFile
from gangrun.spec.model import RoleSpec
from gangrun.spec.read import to_document
from gangrun.wording import listed


@attrs.define
class RestartPreparation:
    """One restart's preparation. Until `record`, a `Refusal` has changed no job and no spec."""

    _blueprint: Blueprint
    _writer: RunWriter
    _file: RunFile | None
    _roles: Mapping[str, Role]
    """All of the run's."""
    _places: Mapping[str, Sequence[Node]]
    """The nodes of each role that is to restart."""
    specs: dict[str, RoleSpec] = attrs.Factory(dict)
    notes: list[str] = attrs.Factory(list)
    _file_keys: document.Document = attrs.Factory(dict)
    _git: object = None

    def prepare(self, overrides: Sequence[str], launcher: Launcher) -> None:
        blueprint, roles = self._blueprint, self._roles
        keys = self._from_file()
        for assignment in overrides:
            changes.override(keys, assignment)
        self._writer.secrets.learn(keys)
        self.specs = {name: changes.applied(roles[name].spec, name, keys[name]) for name in keys}
        changed = {n: blueprint.changed(roles[n], spec, roles) for n, spec in self.specs.items()}
        self._check_needs(attrs.evolve(blueprint, roles={**roles, **changed}), launcher)
        if blueprint.spec.snapshot:
            self.notes += self._writer.renew_code()
        self.notes += launcher.renew_code()
        self._git = origin.git_state(self._writer.manifest["folder"])

    def record(self, note: Callable[..., None]) -> None:
        """Note what now runs, once the supervisor has taken it up."""
        keys, shared = copy.deepcopy(self._writer.manifest["spec"]), self._blueprint.spec.env
        for name in self.specs.keys() & self._blueprint.roles.keys():
            spec, before = self.specs[name], self._roles[name]
            own = {variable: v for variable, v in spec.env.items() if shared.get(variable) != v}
            old = {"command": before.spec.command, "args": before.spec.args, "env": before.env}
            new = {"command": spec.command, "args": spec.args, "env": own}
            altered = {key: new[key] for key in old if old[key] != getattr(spec, key)}
            section = keys.setdefault("roles", {}).setdefault(name, {})
            section |= self._writer.secrets.mask(to_document(altered))
        if self._file:
            self._file.applied |= dict.fromkeys(self.specs, self._file_keys)
        note(spec=keys, git=self._git)

    def _from_file(self) -> dict[str, document.Document]:
        """Each role's present keys, with what has been edited in the run file."""
        file, keys = self._file or RunFile("", {}), {}
        self._file_keys = file.keys
        if os.path.exists(file.path):
            self._file_keys = file.load()
        elif file.path:
            self.notes.append(f"{file.path} is gone, so no edit is taken from it")
        for name in self._places:
            role, old = self._roles[name], file.applied.get(name, file.keys)
            spec = attrs.evolve(role.spec, env=role.env)
            keys[name], edits = changes.edited(spec, name, old, self._file_keys)
            self.notes += [f"{name} takes {listed(edits)} from {file.path}"] if edits else []
        if changes.differs_elsewhere(file.keys, self._file_keys):
            self.notes.append(
                f"edits of {file.path} beyond `command`, `args` and `env` need a new run"
            )
        return keys

    def _check_needs(self, blueprint: Blueprint, launcher: Launcher) -> None:
        roles, places = blueprint.roles, self._places
        named = ((roles[name], file) for name in places for file in blueprint.files(roles[name]))
        files = {path for role, file in named for path in (file, beside_python(role, file))}
        scripts = {script for name in places for script in blueprint.scripts(roles[name])}
        missing, differs = launcher.missing_files(files), launcher.compare_scripts(scripts)
        nodes = [
            attrs.evolve(
                node, missing=missing.get(name, frozenset()), differs=differs.get(name, {})
            )
            for name, node in {node.name: node for own in places.values() for node in own}.items()
        ]
        used = [(name, node.name) for name, own in places.items() for node in own]
        capacity.check_needs(blueprint, nodes, used)
