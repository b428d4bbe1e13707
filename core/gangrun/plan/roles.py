"""Building complete `Role`s from the allocation, the role specs and the engines' defaults."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from gangrun.engine import Engine, Role
from gangrun.protocols import AllocationMode
from gangrun.spec import references
from gangrun.spec.allocation import Component
from gangrun.spec.constraint import Constraint
from gangrun.spec.model import (
    Each,
    LiveSpec,
    ReadySpec,
    RestartSpec,
    RoleSpec,
    RunSpec,
    Text,
    Value,
    Word,
)
from gangrun.spec.read import Problem
from gangrun.wording import did_you_mean

_CALL = """\
import sys
try:
    from gangrun.in_job.function import main
except ImportError as error:
    sys.exit(f"gangrun: a function needs gangrun in {sys.executable} ({error}); install it there")
main()"""
TRAINER_GRACE, _SERVICE_GRACE = 30.0, 10.0
"""A trainer has as long to save as torchrun gives it."""
FUNCTION_COMMAND = ("python", "-c", Text(_CALL))


def role_names(allocation: AllocationMode) -> list[list[tuple[str, Component]]]:
    """The allocation's groups, with the role that each part becomes."""
    taken = {part.name for part in allocation.components}

    def name(part: Component) -> str:
        if part.name:
            return part.name
        base = chosen = "rollout" if part.inference else "trainer"
        number = 1
        while chosen in taken:
            number += 1
            chosen = f"{base}{number}"
        taken.add(chosen)
        return chosen

    return [[(name(part), part) for part in group] for group in allocation.groups]


def build(
    run: RunSpec,
    parts: Mapping[str, Component],
    engines: Mapping[str, Engine],
    beside: Mapping[str, Role],
) -> tuple[dict[str, Role], list[Problem]]:
    """The roles of `run`, which may name and wait for those that it runs `beside`."""
    names = list(dict.fromkeys([*parts, *run.roles]))
    roles, problems = {}, []
    numbers = itertools.count(
        max((r.server_number + 1 for r in beside.values() if r.server), default=0)
    )
    for name in names:
        spec, part = run.roles.get(name, RoleSpec()), parts.get(name)
        if run.attach:  # Every job waits while a person thinks at a breakpoint.
            spec = attrs.evolve(spec, hang_timeout=None, live=LiveSpec(failures=0))
        if spec.function and not spec.command:
            spec = attrs.evolve(spec, command=FUNCTION_COMMAND)
        engine = spec.engine or _engine_of(part, engines)
        if engine not in engines:
            message = f"no engine '{engine}' is installed; {did_you_mean(engine, engines)}"
            problems.append(Problem(("roles", name, "engine"), message, ("roles", name)))
        role = _role(run, name, spec, part, engine, engines.get(engine, Engine()))
        named = frozenset(_referenced(role, [*beside, *names]))
        number = next(numbers) if role.server else 0
        roles[name] = attrs.evolve(role, references=named, server_number=number)
    everyone = {**beside, **roles}
    ordered = (attrs.evolve(role, after=_after(role, everyone)) for role in roles.values())
    return {role.name: _as_driver(role, everyone) for role in ordered}, problems


def with_program(role: Role, spec: RoleSpec, names: Sequence[str]) -> Role:
    """The role with this spec's `command` and `args`, and with its `env` alone."""
    role = attrs.evolve(role, spec=spec, args=_words(spec.args, role.engine), env=spec.env)
    return attrs.evolve(role, references=frozenset(_referenced(role, names)))


def replica(role: Role, index: int) -> Role:
    """The role as it is for one of its gangs."""
    if not role.spec.per_replica:
        return role
    own = role.spec.per_replica[index]
    keys = {k: v for k, v in attrs.asdict(own, recurse=False).items() if v or v == 0}
    spec = attrs.evolve(role.spec, **keys, per_replica=())
    devices = role.devices if own.gpus is None else (role.size or 1) * own.gpus
    args, env = _words(spec.args, role.engine), _env(role.env, own.env)
    return attrs.evolve(role, spec=spec, args=args, env=env, devices=devices, replicas=1)


def variants(role: Role) -> list[Role]:
    """A role for each entry of `per_replica`, or else the role itself."""
    return [replica(role, index) for index in range(len(role.spec.per_replica) or 1)]


def texts(role: Role) -> Iterator[tuple[str, str]]:
    """Every text in which references are filled in, with its key."""
    for key, words in (("command", role.spec.command), ("args", role.args)):
        yield from ((key, word) for word in words if isinstance(word, str))
    yield from ((f"env.{name}", text) for name, text in role.env.items() if isinstance(text, str))
    if role.model:
        yield "model", role.model


def repeats(role: Role) -> Iterator[tuple[str, Each]]:
    for key, words in (("command", role.spec.command), ("args", role.args)):
        yield from ((key, word) for word in words if isinstance(word, Each))


def waits_for(role: Role, roles: Mapping[str, Role]) -> set[str]:
    """All that must start before `role`, however indirectly."""
    found: set[str] = set()
    pending = list(role.after)
    while pending:
        name = pending.pop()
        if name in roles and name not in found:
            found.add(name)
            pending += roles[name].after
    return found


def waits_only_for_services(role: Role, roles: Mapping[str, Role]) -> bool:
    """Whether no role that finishes comes before this one, and so none can build its program."""
    return all(roles[name].service for name in waits_for(role, roles))


def _engine_of(part: Component | None, engines: Mapping[str, Engine]) -> str:
    if part is None:
        return "command"
    if part.inference or part.engine in engines:
        return part.engine
    # A part with no devices, such as `cpu`, runs as the usual trainer does.
    name = part.engine if part.world_size else "fsdp"
    return next((own for own, engine in engines.items() if name in engine.aliases), name)


def _role(
    run: RunSpec, name: str, spec: RoleSpec, part: Component | None, kind: str, engine: Engine
) -> Role:
    server = engine.server or bool(part and part.inference)
    replicas, size, tp, pp = spec.replicas or len(spec.per_replica) or 1, spec.size, 1, 1
    devices: int | None
    if (where := Constraint.of(spec)).pins and not part:
        size = size or max(len(where.pins) // replicas, 1)
    if part and part.inference:
        replicas, devices, tp, pp = part.dp, part.tp * part.pp, part.tp, part.pp
    elif part:
        size, devices, tp, pp = size or part.world_size or 1, part.world_size, part.tp, part.pp
    elif server:
        devices = (size or 1) * (1 if spec.gpus is None else spec.gpus)
        tp = max(devices, 1)
    else:
        if size is None and spec.nproc_per_node is None and not engine.collective:
            size = 1
        takes_all = (
            spec.gpus is None and engine.collective and (engine.cluster or not run.allocation)
        )
        devices = None if takes_all or (spec.gpus and not size) else (size or 0) * (spec.gpus or 0)
        if where.borrows or any(pin.devices is not None for pin in where.pins):
            devices = 0  # It is placed by other rules, and adds nothing to what the run needs.
    borrows = where.borrows or where.needs_whole_nodes
    has_devices = devices != 0 or borrows or any(own.gpus for own in spec.per_replica)
    service = server or engine.router or engine.cluster if spec.service is None else spec.service
    if spec.grace is None:
        spec = attrs.evolve(spec, grace=_SERVICE_GRACE if service else TRAINER_GRACE)
    return Role(
        name=name,
        spec=spec,
        engine=engine,
        engine_name=kind,
        args=_words(spec.args, engine),
        env=_env(run.env, spec.env),
        model=spec.model or (run.model if server else None),
        image=_image(run, spec, server=server, on_cpu=run.cpu or not has_devices),
        mounts=run.cluster.default_mount if spec.mounts is None else spec.mounts,
        server=server,
        service=service,
        ready=(ready := _ready(spec.ready, engine.ready)),
        live=_live(spec.live or engine.live, engine.live, ready, service=service),
        live_is_vital=bool(spec.live or engine.live),
        restart=_restart(spec.restart, run.restart),
        replicas=replicas,
        size=size,
        devices=devices,
        tp=tp,
        pp=pp,
        model_size=_model_size(part, size) if part and size and not server else 1,
        after=spec.after or (),
        cluster_env=engine.cluster_env(name),
    )


def _model_size(part: Component, size: int) -> int:
    devices = part.pp * math.lcm(part.tp * part.cp, part.ep * (part.expert_tp or 1))
    return math.gcd(size, math.ceil(devices * size / (part.world_size or size)))


def _image(run: RunSpec, spec: RoleSpec, *, server: bool, on_cpu: bool) -> str | None:
    cluster = run.cluster
    image = spec.image or (
        (on_cpu and cluster.cpu_image) or (server and cluster.gpu_infer_image) or cluster.gpu_image
    )
    return None if image == "none" else image


def _ready(given: ReadySpec | None, default: ReadySpec | None) -> ReadySpec | None:
    if given and default and not (given.http or given.tcp or given.log):
        return attrs.evolve(default, timeout=given.timeout)
    return given or default


def _live(
    given: LiveSpec | None, engines: LiveSpec | None, ready: ReadySpec | None, *, service: bool
) -> LiveSpec | None:
    """The role's liveness probe. With no target, it takes the engine's or else that of `ready`."""
    live = given or LiveSpec()
    target = next((p for p in (live, engines, ready) if p and (p.http or p.tcp)), None)
    if not live.failures or not (given or (target and service)):
        return None
    return attrs.evolve(live, http=target.http, tcp=target.tcp) if target else live


def _restart(own: RestartSpec, usual: RestartSpec) -> RestartSpec:
    return RestartSpec(
        max=(usual.max or 0) if own.max is None else own.max,
        scope=own.scope or usual.scope or "run",
        window=own.window or usual.window,
    )


def _after(role: Role, roles: Mapping[str, Role]) -> Sequence[str]:
    roles = {name: other for name, other in roles.items() if not other.spec.placeholder}
    if role.spec.after is None and role.engine.router:
        return tuple(other.name for other in roles.values() if other.server and other.service)
    if role.spec.after is not None or role.service:
        return role.after
    services = (other for other in roles.values() if other.service)
    return tuple(other.name for other in services if role.name not in waits_for(other, roles))


def _as_driver(role: Role, roles: Mapping[str, Role]) -> Role:
    """A role that waits for a cluster drives it. One plain job does so from the cluster's head."""
    clusters = (roles[name] for name in role.after if name in roles and roles[name].engine.cluster)
    if role.engine.cluster or not (cluster := next(clusters, None)):
        return role
    spec, references = role.spec, role.references | {cluster.name}
    if not role.where.keys and (role.replicas, role.size, role.devices, spec.gpus) == (
        1,
        1,
        0,
        None,
    ):
        spec = attrs.evolve(spec, colocate=f"{cluster.name}/0")
    image = role.image if spec.image else cluster.image
    if not (spec.image or spec.container):
        spec = attrs.evolve(spec, container=cluster.spec.container)
    return attrs.evolve(
        role, spec=spec, image=image, references=references, cluster_env=cluster.cluster_env
    )


def _referenced(role: Role, names: Sequence[str]) -> Iterator[str]:
    found = [text for one in variants(role) for _, text in texts(one)]
    found += () if role.engine.cluster else role.cluster_env.values()
    for _, repeat in (pair for one in variants(role) for pair in repeats(one)):
        yield repeat.each
        found += repeat.args
    for text in found:
        yield from (ref.role for ref in references.find(text, names) if ref.role)


def _words(args: Mapping[str, Any] | Sequence[Word], engine: Engine) -> Sequence[Word]:
    if not isinstance(args, Mapping):
        return args
    words: list[Word] = []
    for key, value in args.items():
        flag = flag_of(key, engine)
        if value is False:
            words += engine.flag_off(flag) or ()
        elif value is not None:
            words += [
                flag,
                *(() if value is True else [value] if isinstance(value, str) else value),
            ]
    return tuple(words)


def flag_of(key: str, engine: Engine) -> str:
    """The flag that a key of `args` stands for."""
    dashes = engine.server or engine.router or engine.cluster
    return key if key.startswith("-") else "--" + (key.replace("_", "-") if dashes else key)


def _env(shared: Mapping[str, Value], own: Mapping[str, Value]) -> dict[str, Value]:
    """A variable that refers to itself extends what the run, or the role, has set it to."""
    env = {**shared, **own}
    for name in shared.keys() & own.keys():
        if isinstance(value := own[name], str):
            env[name] = value.replace(f"{{env.{name}}}", str(shared[name]))
    return env


def trainers(roles: Mapping[str, Role]) -> list[Role]:
    """The collective roles that start with the run and finish, or else all that do."""
    finishing = [role for role in roles.values() if not (role.service or role.spec.placeholder)]
    return [role for role in finishing if role.engine.collective] or finishing


def stop_waves(roles: Mapping[str, Role]) -> Iterator[list[str]]:
    """The order of stopping: roles that finish, then each service after all that wait for it."""
    yield [name for name, role in roles.items() if not role.service]
    rest = [role for role in roles.values() if role.service]
    while rest:
        needed = {name for role in rest for name in role.after}
        yield [role.name for role in rest if role.name not in needed]
        rest = [role for role in rest if role.name in needed]
