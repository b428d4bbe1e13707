"""The first step of planning: checking a spec, with its cluster file, which gives a `Blueprint`."""

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from gangrun.errors import Refusal, SpecError
from gangrun.plan import checks, roles
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.secrets import Secrets
from gangrun.protocols import Backend
from gangrun.registry import Registry, Warn
from gangrun.spec import cluster_file
from gangrun.spec.document import merged
from gangrun.spec.model import RoleSpec, RunSpec, Text, Word
from gangrun.spec.read import Problem, read, to_document
from gangrun.wording import did_you_mean


def validate(
    source: RunSpec | Mapping[str, Any], registry: Registry, warn: Warn = warnings.warn
) -> Blueprint:
    """Check a spec, or the document for one. Raises a `SpecError` that has all its mistakes."""
    try:
        return _validate(source, registry, warn)
    except Refusal as refusal:  # Its problems may quote values.
        (secrets := Secrets()).learn(to_document(source))
        raise type(refusal)(*map(secrets.hide, refusal.problems)) from None


def _validate(source: RunSpec | Mapping[str, Any], registry: Registry, warn: Warn) -> Blueprint:
    document = to_document(source)
    sections = {name: attrs.fields_dict(kind) for name, kind in registry.backends.items()}  # type: ignore[arg-type]
    site_problems = cluster_file.apply(document, sections)
    spec, problems = _read_spec(document, registry)
    problems += site_problems
    if spec.snapshot:
        spec = attrs.evolve(spec, roles={n: _in_the_copy(role) for n, role in spec.roles.items()})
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
    found += _check_runtimes(spec, registry)
    least, most = spec.cluster.node_range
    if least < most and any(
        group[1:] and not all(p.inference for _, p in group) for group in groups
    ):
        remedy = "an elastic trainer shares no devices; write + for |, or give one number of nodes"
        found.append(Problem(("allocation",), remedy))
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


def _in_the_copy(role: RoleSpec) -> RoleSpec:
    """By its absolute path, a script of the current folder would bypass the snapshot."""

    def relative(word: Word) -> Word:
        name = str(word).removeprefix(os.path.join(os.getcwd(), ""))
        if name == str(word) or not name.endswith((".py", ".sh")):
            return word
        return Text(f"./{name}") if isinstance(word, Text) else f"./{name}"

    return attrs.evolve(role, command=tuple(map(relative, role.command)))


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


def _check_runtimes(spec: RunSpec, registry: Registry) -> Iterator[Problem]:
    for name, role in spec.roles.items():
        if role.container and role.container not in (known := registry.container_runtimes):
            message = f"no plugin has this runtime; {did_you_mean(role.container, known)}"
            yield Problem(("roles", name, "container"), message)


def _check_store(spec: RunSpec, registry: Registry) -> Iterator[Problem]:
    try:
        if spec.name_resolve:
            registry.resolver(spec.name_resolve).close()
    except ValueError as error:
        yield Problem(("name_resolve",), str(error))
