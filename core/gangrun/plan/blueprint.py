"""`Blueprint`: a valid spec, with its backend and its complete roles."""

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import attrs

from gangrun.agent import sources
from gangrun.engine import Role
from gangrun.errors import SpecError
from gangrun.plan import checks, roles
from gangrun.protocols import Backend, Launcher, checked
from gangrun.registry import Registry
from gangrun.spec.model import RoleSpec, RunSpec, Text
from gangrun.spec.read import to_document

_MOST_SCRIPTS = 64
_DETACHED_RECONNECT = 600.0


@attrs.frozen(slots=False)
class Blueprint:
    """A valid spec, with its backend and its complete roles."""

    spec: RunSpec
    backend: Backend
    roles: Mapping[str, Role]
    groups: Sequence[Sequence[Role]]
    """The roles, grouped by the devices that they share."""
    plugins: Registry
    is_detached: bool = False

    @property
    def first_roles(self) -> dict[str, Role]:
        """Those that start with the run."""
        return {name: role for name, role in self.roles.items() if not role.spec.placeholder}

    @functools.cached_property
    def trainers(self) -> set[str]:
        return {role.name for role in roles.trainers(self.roles)}

    @functools.cached_property
    def elastic(self) -> Role | None:
        """The trainer, if its size follows the number of nodes."""
        least, most = self.spec.cluster.node_range
        return self.roles[min(self.trainers)] if least < most else None

    def with_role(self, role: Role) -> "Blueprint":
        """The same run, with this in place of the role of its name."""
        own = {**self.roles, role.name: role}
        groups = [[own[member.name] for member in group] for group in self.groups]
        return attrs.evolve(self, roles=own, groups=groups)

    @property
    def reconnect(self) -> float:
        """How long jobs run on once their link has broken. With 0, it is not opened again."""
        cluster = self.spec.cluster
        if cluster.reconnect is not None or self.backend.cannot_reconnect:
            return cluster.reconnect or 0.0
        waits_long = self.is_detached and not (cluster.spare_nodes or self.elastic)
        return max(cluster.node_timeout, _DETACHED_RECONNECT * waits_long)

    @property
    def is_adoptable(self) -> bool:
        """Its state is saved, and its jobs wait for a new supervisor."""
        return bool(self.reconnect) and (self.is_detached or bool(self.spec.cluster.reconnect))

    def launcher(self) -> Launcher:
        return checked(self.backend.launcher(), Launcher, f"the launcher of {self.spec.backend}")

    @property
    def portable_spec(self) -> RunSpec:
        """The spec with its backend's section read, so that it means the same after JSON."""
        section = {self.spec.backend: to_document(self.backend)}
        return attrs.evolve(self.spec, backend_options={k: v for k, v in section.items() if v})

    def role(self, name: str, spec: RoleSpec, beside: Mapping[str, Role]) -> Role:
        """Check a further role, for a run that has those `beside` it. Raises `SpecError`."""
        checks.check_count([*beside, name])
        if spec.placeholder:
            raise SpecError(f"roles.{name}.placeholder: a role that is added starts; remove this")
        run = attrs.evolve(self.spec, roles={name: spec})
        built, problems = roles.build(run, {}, self.plugins.engines, beside)
        everyone = {**beside, **built}
        found = chain(checks.check_size(everyone), checks.check_role(built[name], everyone, None))
        if problems := problems or list(found):
            raise SpecError(*map(str, problems))
        return built[name]

    def changed(self, role: Role, spec: RoleSpec, beside: Mapping[str, Role]) -> Role:
        """Check a running role with another `command`, `args` or `env`. Raises `SpecError`."""
        for key in ("command", "args"):
            is_replaced = any(getattr(own, key) for own in spec.per_replica)
            if is_replaced and getattr(spec, key) != getattr(role.spec, key):
                raise SpecError(
                    f"roles.{role.name}.{key}: `per_replica` replaces it; see launch rerun"
                )
        role = roles.with_program(role, spec, list(beside))
        if problems := list(checks.check_role(role, {**beside, role.name: role}, None)):
            raise SpecError(*map(str, problems))
        return role

    def review(self) -> list[str]:
        """What plugins have to say before the run starts. They may raise `Refusal`."""
        hints: list[str] = []
        for more in self.plugins.ask("review", hints.append, spec=self.spec):
            hints += [more] if isinstance(more, str) else more
        return hints

    def files(self, role: Role) -> Iterator[str]:
        """The program and the script that `role` needs, where that is plain from the start."""
        if role.image:  # Its program is in there.
            yield from [role.image] if role.image.startswith(("/", "./")) else ()
        elif roles.waits_only_for_services(role, self.roles):
            yield from dict.fromkeys(chain(*map(_program_files, roles.variants(role))))

    def scripts(self, role: Role) -> list[str]:
        """The user's own files in which `role` begins, and which all its nodes must agree on."""
        found = (s for one in roles.variants(role) for s in sources.named_in(_command_line(one)))
        return [] if role.image else list(dict.fromkeys(found))[:_MOST_SCRIPTS]


def _command_line(role: Role) -> str:
    if not role.spec.command:
        return f"-m {role.spec.module or ''}"
    return " ".join([*map(str, role.spec.command), *role.words])


def beside_python(role: Role, program: str) -> str:
    """Where else a program may be that is not on a node's own PATH."""
    folder = "" if "/" in program else os.path.dirname(role.spec.python or "")
    return os.path.join(folder, program)


def _program_files(role: Role) -> list[str]:
    words = [word.text if isinstance(word, Text) else word for word in role.spec.command]
    program, script, *_ = (word if isinstance(word, str) else "" for word in [*words, "", ""])
    wanted = [role.spec.python or ""]
    if not role.runs_python:
        wanted.append(program if "/" in program or "PATH" not in role.env else "")
    elif script and not script.startswith("-"):
        wanted.append(script if "/" in script else f"./{script}")
    return [file for file in wanted if file and "{" not in file]
