"""The first step of planning: validating a spec, which gives a `Blueprint`."""

import functools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import attrs

from gangrun.engine import Role
from gangrun.errors import Refusal, SpecError, did_you_mean
from gangrun.plan import checks, roles
from gangrun.protocols import Backend
from gangrun.registry import Registry, Warn
from gangrun.spec import cluster_file
from gangrun.spec.document import merged
from gangrun.spec.model import RoleSpec, RunSpec, Text
from gangrun.spec.read import Problem, read, to_document


@attrs.frozen(slots=False)
class Blueprint:
    """A valid spec, with its backend and its complete roles."""

    spec: RunSpec
    backend: Backend
    roles: Mapping[str, Role]
    groups: Sequence[Sequence[Role]]
    """The roles, grouped by the devices that they share."""
    plugins: Registry

    @property
    def first_roles(self) -> dict[str, Role]:
        """Those that start with the run."""
        return {name: role for name, role in self.roles.items() if not role.spec.placeholder}

    @functools.cached_property
    def trainers(self) -> set[str]:
        """The collective roles that finish, or else all roles that finish."""
        finishing = {name for name, role in self.first_roles.items() if not role.service}
        return {name for name in finishing if self.roles[name].engine.collective} or finishing

    @property
    def reconnect(self) -> float:
        return self.spec.cluster.reconnect or 0.0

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


def validate(
    source: RunSpec | Mapping[str, Any], registry: Registry, warn: Warn = warnings.warn
) -> Blueprint:
    """Check a spec, or the document for one. Raises a `SpecError` that has all its mistakes."""
    document = to_document(source)
    sections = {name: attrs.fields_dict(kind) for name, kind in registry.backends.items()}  # type: ignore[arg-type]
    site_problems = cluster_file.apply(document, sections)
    spec, problems = _read_spec(document, registry)
    problems += site_problems
    backends = _read_backends(spec, registry, problems)
    problems += _check_sections(spec, registry)
    try:
        text = spec.allocation
        groups = roles.role_names(registry.allocation(text, warn)) if text else []
    except Refusal as error:
        groups = []
        problems.append(Problem(("allocation",), str(error), ("roles",)))
        spec = attrs.evolve(spec, model=None)
    parts = {name: part for group in groups for name, part in group}
    checks.check_count({*parts, *spec.roles})
    built, unknown_engines = roles.build(spec, parts, registry.engines, {})
    found = [*unknown_engines, *checks.check(spec, built, parts), *_check_store(spec, registry)]
    causes = [*problems, *unknown_engines]
    problems += (new for new in found if not any(_hides(cause, new) for cause in causes))
    if problems:
        raise SpecError(*dict.fromkeys(problem.located(source) for problem in problems))
    shared = [[built[name] for name, _ in group] for group in groups]
    alone = [[role] for name, role in built.items() if name not in parts]
    backend = backends[spec.backend].resolved()
    if spec.cluster.reconnect is None and backend.default_reconnect:
        reconnect = max(backend.default_reconnect, spec.cluster.node_timeout)
        spec = attrs.evolve(spec, cluster=attrs.evolve(spec.cluster, reconnect=reconnect))
    return Blueprint(spec, backend, built, shared + alone, registry)


def _hides(cause: Problem, problem: Problem) -> bool:
    """Whether `problem` may only follow from leaving out the wrong value that `cause` reports."""
    return cause is not problem and (
        cause.explains(problem)
        or (problem.path[-1] in ("ready", "live", "restart") and problem.explains(cause))
    )


def _read_spec(document: dict[str, Any], registry: Registry) -> tuple[RunSpec, list[Problem]]:
    of_backends, of_plugins = (
        {name: document.pop(name) for name in names if name in document}
        for names in (registry.backends, registry.sections)
    )
    spec, problems = read(document, RunSpec, other_keys=[*registry.backends, *registry.sections])
    if spec is None:
        raise SpecError(*map(str, problems))
    return attrs.evolve(
        spec,
        backend_options=merged(spec.backend_options, of_backends),
        plugin_options=merged(spec.plugin_options, of_plugins),
    ), problems


def _check_sections(spec: RunSpec, registry: Registry) -> Iterator[Problem]:
    for name, section in spec.plugin_options.items():
        if name in registry.sections:
            yield from read(section, registry.sections[name], at=(name,))[1]
        else:
            yield Problem((name,), f"no plugin has this; {did_you_mean(name, registry.sections)}")


def _read_backends(
    spec: RunSpec, registry: Registry, problems: list[Problem]
) -> dict[str, Backend]:
    backends = {}
    for name, section in {spec.backend: {}, **spec.backend_options}.items():
        if name not in registry.backends:
            message = f"no backend '{name}' is installed; {did_you_mean(name, registry.backends)}"
            problems.append(Problem(("backend",), message))
            continue
        backend, mistakes = read(section, registry.backends[name], at=(name,))
        problems += mistakes
        if backend is not None:
            backends[name] = backend
        if backend is not None and name == spec.backend and not mistakes:
            problems += (Problem((name, key), message) for key, message in backend.check())
            if spec.cluster.reconnect and backend.cannot_reconnect:
                remedy = f"remove it, since {backend.cannot_reconnect}"
                problems.append(Problem(("cluster", "reconnect"), remedy))
    return backends


def _check_store(spec: RunSpec, registry: Registry) -> Iterator[Problem]:
    try:
        if spec.name_resolve:
            registry.resolver(spec.name_resolve).close()
    except ValueError as error:
        yield Problem(("name_resolve",), str(error))
