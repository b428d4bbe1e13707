"""Finding the mistakes in a spec that involve several keys, several roles, or the allocation."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sized

from gangrun.agent.devices import detection
from gangrun.engine import MAIN_PORT, Role
from gangrun.errors import SpecError
from gangrun.plan import environment
from gangrun.plan.python_command import can_stand_by
from gangrun.plan.roles import (
    FUNCTION_COMMAND,
    flag_of,
    repeats,
    texts,
    trainers,
    variants,
    waits_for,
)
from gangrun.spec import references
from gangrun.spec.allocation import Component
from gangrun.spec.hosts import MOST_HOSTS
from gangrun.spec.model import ClusterSpec, Each, RunSpec, Text
from gangrun.spec.read import Problem
from gangrun.wording import closest, counted, did_you_mean

MOST_JOBS, MOST_ROLES = 100_000, 256
_MOST_PORTS, _MOST_DEVICES = 1000, 1024
_LONGEST_WORD = 131_072  # Linux's limit on one argument or variable.
_NAME = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)
_PATH = re.compile(r"/[!-~]*")
_VISIBILITY = {name for names in detection.VARIABLES.values() for name in names}
_CHOOSE_DEVICES = (
    "gangrun sets this for each job. To choose devices, set it for `launch` itself, and over ssh"
    " also name it in ssh.forward"
)

_Found = Iterator[tuple[str, str]]


def check(
    run: RunSpec, roles: Mapping[str, Role], parts: Mapping[str, Component]
) -> Iterator[Problem]:
    yield from (Problem((key,), message) for key, message in _run(run, roles))
    least, most = run.cluster.node_range
    if least < most and (why := _why_not_elastic(roles)):
        yield Problem(("cluster", "n_nodes"), f"{why}; give one number of nodes, or change that")
    yield from check_size(roles)
    for role in roles.values():
        yield from check_role(role, roles, parts.get(role.name))


def check_count(roles: Sized) -> None:
    """Refuse too many roles. This comes first, since each role is checked against every other."""
    if len(roles) > MOST_ROLES:
        remedy = "use `replicas` for like ones"
        raise SpecError(f"roles: a run has at most {MOST_ROLES} roles; {remedy}")


def check_size(roles: Mapping[str, Role]) -> Iterator[Problem]:
    if sum(role.replicas * (role.size or 1) for role in roles.values()) > MOST_JOBS:
        yield Problem(("roles",), f"a run has at most {MOST_JOBS:,} jobs; check the sizes")


def check_role(role: Role, roles: Mapping[str, Role], part: Component | None) -> Iterator[Problem]:
    found = [*_name(role, roles), *_shape(role, part), *_colocate_and_per_replica(role, part)]
    for one in variants(role):
        found += [*_program(one, roles), *_preload(one), *_variables(one.spec.env)]
        found += [*_ports(one), *_probe(one), *_order(one, roles), *_words(one, roles)]
    for key, message in dict.fromkeys([*found, *_recovery(role), *_admission(role, roles)]):
        yield Problem(("roles", role.name, *filter(None, key.split("."))), message)


def _cluster(cluster: ClusterSpec) -> _Found:
    if cluster.node_range[1] > min(cluster.max_nodes or MOST_HOSTS, MOST_HOSTS):
        yield (
            "cluster.n_nodes",
            f"at most {cluster.max_nodes or MOST_HOSTS} nodes can be had; ask for fewer",
        )
    if (cluster.n_gpus_per_node or 0) > _MOST_DEVICES:
        yield "cluster.n_gpus_per_node", f"no node has over {_MOST_DEVICES} devices"
    if cluster.reconnect and cluster.reconnect < cluster.node_timeout:
        least = f"cluster.node_timeout, which is {cluster.node_timeout:g} s"
        yield "cluster.reconnect", f"give it at least as long as {least}"
    for key in ("node_timeout", "start_timeout", "check_timeout"):
        if getattr(cluster, key) < 1:
            yield f"cluster.{key}", "give it at least 1 s"
    if cluster.wait_for_devices and cluster.share_devices:
        remedy = "a run that shares never waits; drop it, or `wait_for_devices`"
        yield "cluster.share_devices", remedy
    if not all(words and all(isinstance(w, str | Text) for w in words) for words in cluster.checks):
        yield "cluster.checks", "each is one command, as in [./check.sh, 'test -d /data']"


def _why_not_elastic(roles: Mapping[str, Role]) -> str | None:
    if len(found := trainers(roles)) != 1:
        return f"one trainer can follow the number of nodes, and the run has {len(found)}"
    name, keys = found[0].name, [*found[0].where.keys, *["replicas"] * (found[0].replicas > 1)]
    if fixed := [key for key in keys if key != "shares_devices"]:
        return f"the places of {name} are fixed by its `{fixed[0]}`"
    if tied := [role.name for role in roles.values() if role.where.neighbour == name]:
        return f"the places of {tied[0]} are tied to those of {name}"
    if any(role.engine.cluster for role in roles.values()):
        return f"{name} drives a cluster, whose size is fixed"
    return None


def _run(run: RunSpec, roles: Mapping[str, Role]) -> _Found:
    if not run.name.strip():
        yield "name", "it is empty; give one, or remove the key"
    yield from _cluster(run.cluster)
    for key, job in [*(("show", job) for job in run.show or ()), ("attach", run.attach)]:
        if job and (name := job.partition("/")[0]) not in roles and (key, job) != ("show", "none"):
            yield key, f"there is no role '{name}'; {did_you_mean(name, roles)}"
    if run.attach and not re.fullmatch(r".+/[0-9]+", run.attach):
        yield "attach", f"name one job, as in {run.attach.partition('/')[0]}/0"
    if 0 < run.metrics_interval < 0.1:
        yield "metrics_interval", "give it at least 0.1 s, or 0 for no metrics"
    if run.model and roles and not any(role.server for role in roles.values()):
        yield "model", "no role is an inference server; add an allocation such as sglang:d1+fsdp:d1"
    yield from _variables(run.env)


def _name(role: Role, roles: Iterable[str]) -> _Found:
    variable = environment.addresses_variable
    twin = next(name for name in roles if variable(name) == variable(role.name))
    if not _NAME.fullmatch(role.name):
        yield "", "a role's name has up to 64 letters, digits, '_' and '-', and no digit first"
    elif role.name in references.RESERVED:
        yield "", f"'{role.name}' has a meaning in references; choose another name"
    elif twin != role.name:
        yield "", f"'{twin}' gives the same name to a variable; choose another name"


def _program(role: Role, roles: Iterable[str]) -> _Found:
    if role.spec.function and (role.args or role.spec.command != FUNCTION_COMMAND):
        yield "function", "it takes no `command` or `args`; bind arguments with functools.partial"
    for key, value in role.spec.args.items() if isinstance(role.spec.args, Mapping) else ():
        if value is False and role.engine.flag_off(flag_of(key, role.engine)) is None:
            choices = f'`{key}: "false"` to pass that word, `no-{key}: true` for a flag of its own'
            yield f"args.{key}", f"programs differ in how they take false; write {choices}, or null"
    try:
        mistakes = list(role.engine.check(role))
    except Exception as error:
        mistakes = [("engine", f"{role.engine_name} has failed on this role: {error!r}")]
    for key, message in mistakes:
        is_bare = key == "command" and not role.spec.command
        meant = is_bare and closest(role.name, set(roles) - {role.name}, cutoff=0.75)
        yield key, f"{message}; or did you mean the role '{meant}'?" if meant else message


def _preload(role: Role) -> _Found:
    for module in role.spec.preload:
        if not all(map(str.isidentifier, module.split("."))):
            yield "preload", f"'{module}' is not a module's name; write them as in [torch, numpy]"
    words = list(map(str, role.spec.command))
    if (
        role.spec.preload
        and words
        and not (role.runs_python and can_stand_by([*words, *role.words]))
    ):
        needed = "a command of `python` and a script, -m or -c, with no -I, -E, -S or --no-python"
        yield "preload", f"it needs {needed}"
    if role.spec.preload and not (role.spec.warm and role.spec.inspect):
        yield "preload", "it takes a standby, which `warm` or `inspect` has turned off; remove one"


def _shape(role: Role, part: Component | None) -> _Found:
    spec = role.spec
    if role.server and spec.nproc_per_node:
        yield "nproc_per_node", "a server has one job on each of its nodes; remove this"
    if spec.mounts and not role.image:
        yield "mounts", "only a container has mounts; add an `image`, or remove this"
    if spec.container and not role.image:
        yield "container", "it says how to run an image; add an `image`, or remove this"
    if spec.module and (spec.command or not role.engine.server):
        yield "module", "it replaces the module of a server's own command; remove this"
    if (spec.layout or spec.shares_devices) and (part or role.server):
        yield "", "a server, or a part of the allocation, has no `layout` and shares by '|'"
    elif spec.layout and (spec.nodes or spec.beside or spec.nproc_per_node):
        yield "layout", "it says where each job runs; remove `nodes`, `beside` and `nproc_per_node`"
    elif spec.layout and len(spec.layout) != role.replicas * (role.size or 1):
        yield "layout", "it needs one entry for each job; check `replicas` and `size`"
    elif spec.shares_devices and spec.gpus is not None:
        yield "gpus", "with `shares_devices`, each job gets one device; remove this"
    if part is None:
        return
    if spec.replicas not in (None, role.replicas):
        yield "replicas", f"the allocation makes it {role.replicas}; change that, or remove this"
    if role.devices and role.devices % (role.size or 1):
        yield "size", f"it must divide the {role.devices} devices that the allocation gives a gang"
    elif spec.gpus not in (None, (role.devices or 0) // (role.size or 1)):
        yield "gpus", f"the allocation ({part}) decides this; change that, or remove this"


def _colocate_and_per_replica(role: Role, part: Component | None) -> _Found:
    spec = role.spec
    is_placed = part or role.server or spec.layout or spec.shares_devices or spec.nproc_per_node
    for key in ("colocate", "per_replica"):
        if getattr(spec, key) and (is_placed or role.devices is None or not role.size):
            yield key, "it is for a role that has only `replicas`, `size` and `gpus` to shape it"
    if spec.colocate and (spec.nodes or spec.beside or any(r.spec.gpus for r in variants(role))):
        yield "colocate", "it says where each job runs; remove `nodes`, `beside` and `gpus`"
    if spec.per_replica and len(spec.per_replica) != role.replicas:
        yield "per_replica", f"it needs one entry for each of the {role.replicas} replicas"


def _variables(env: Iterable[str]) -> _Found:
    for name in env:
        if not name or "=" in name:
            yield "env", f"'{name}' cannot be the name of a variable"
        elif name in _VISIBILITY:
            yield f"env.{name}", _CHOOSE_DEVICES
        elif name in environment.IDENTITY:
            yield f"env.{name}", "gangrun sets this for each job; remove it"


def _ports(role: Role) -> _Found:
    for name in role.spec.ports:
        if not _NAME.fullmatch(name):
            yield "ports", f"'{name}' is not a name; gangrun picks the numbers, so write [metrics]"
        elif name == MAIN_PORT or name in role.engine.ports(role):
            yield "ports", f"every job of this role has a port '{name}'; choose another name"
    if sum(role.spec.ports.values()) > _MOST_PORTS:
        yield "ports", f"a job has at most {_MOST_PORTS} ports"


def _probe(role: Role) -> _Found:
    ready = role.ready
    if ready is None:
        return
    if sum(map(bool, (ready.http, ready.tcp, ready.log))) != 1:
        yield "ready", "give exactly one of http: /PATH, tcp: true and log: REGEX"
    if ready.http and not _PATH.fullmatch(ready.http):
        yield "ready.http", "expected a path on the job's own port, such as /health"
    if not ready.timeout:
        yield "ready.timeout", "no job is ready in no time; give it more than 0 s"
    try:
        re.compile(ready.log or "")
    except (re.error, RecursionError, OverflowError) as error:
        yield "ready.log", f"not a regular expression: {error}"


def _recovery(role: Role) -> _Found:
    live, spec = role.live, role.spec
    if live and spec.live and bool(live.http) == live.tcp:
        yield "live", "give exactly one of http: /PATH and tcp: true"
    elif live and not role.ready:
        yield "live", "it starts once the job is ready; add `ready`"
    if spec.live and spec.live.http and not _PATH.fullmatch(spec.live.http):
        yield "live.http", "expected a path on the job's own port, such as /health"
    if live and min(live.interval, live.timeout) <= 0:
        yield "live", "its interval and its timeout must be more than 0 s"
    if spec.admission == "manual" and not role.service:
        yield "admission", "only a service is in discovery; add `service: true`, or remove this"
    if spec.min_ready and not role.service:
        yield "min_ready", "only a service has it; see `on_failure: continue` for other roles"
    elif (spec.min_ready or 0) > role.replicas:
        yield "min_ready", f"the role has only {counted(role.replicas, 'gang')}; lower it"
    if spec.hold_timeout is not None and (spec.on_failure != "hold" or not spec.hold_timeout):
        yield "hold_timeout", "it takes `on_failure: hold`, and more than 0 s"
    if spec.restart.scope and spec.restart.max is None and not role.restart.max:
        yield "restart", "say how many restarts are allowed, as in {max: 3, scope: gang}"


def stale_weights(role: Role, event: str) -> str | None:
    """Why a server of this role may not do that while a trainer runs on, if it may not."""
    if not (role.server and role.service) or role.spec.admission:
        return None
    return (
        f"a server that {event} while a trainer runs on has its first weights; give {role.name}"
        " `admission: manual` to hold it back until it is updated, or `admission: auto` if its"
        " weights never change"
    )


def _admission(role: Role, roles: Mapping[str, Role]) -> _Found:
    restarts_alone = role.restart.scope != "run" or role.spec.on_failure == "hold"
    may_be_late = (role.spec.min_ready or role.replicas) < role.replicas
    has_trainer = not all(other.service for other in roles.values())
    problem = stale_weights(role, "restarts" if restarts_alone else "comes up late")
    if problem and has_trainer and (restarts_alone or may_be_late):
        yield "admission", problem


def _order(role: Role, roles: Mapping[str, Role]) -> _Found:
    named = [("after", name) for name in role.after]
    named += [(key, repeat.each) for key, repeat in repeats(role)]
    near = "colocate" if role.spec.colocate else "beside"
    named += [(near, name) for name in [role.where.neighbour] if name]
    for key, name in named:
        if name not in roles:
            yield key, f"there is no role '{name}'; {did_you_mean(name, roles)}"
    for name in sorted(role.references.union(name for _, name in named) & roles.keys()):
        if roles[name].spec.placeholder and not role.spec.placeholder:
            yield "", f"it names '{name}', which is a placeholder and does not start"
    if role.spec.after and role.name in waits_for(role, roles):
        yield "after", "it ends up waiting for itself; break the circle with `after: []`"
    finishing = [other for other in roles.values() if not other.service]
    awaited = waits_for(role, roles) if role.service else ()
    if finishing and all(other.name in awaited and not other.ready for other in finishing):
        yield "after", "the run would end before this service starts; remove `after` or `service`"
    other = role
    for _ in roles:
        other = roles.get(other.where.neighbour, other)
        if other.name == role.name and role.where.neighbour in roles:
            yield near, f"it ends up beside itself; remove one `{near}`"
            break


def _words(role: Role, roles: Mapping[str, Role]) -> _Found:
    if re.search(r"\{(index[^}+]|port|host|env\.)", role.spec.log_file or ""):
        yield "log_file", "only {index} and {index+N} are filled in here; remove other references"
    if role.spec.command and (isinstance(role.spec.command[0], Each) or not role.spec.command[0]):
        yield "command", "the first word must be the program"
    ports = {name: other.ports for name, other in roles.items()}
    owned = [(key, text, role.name) for key, text in texts(role)]
    for key, repeat in repeats(role):
        owned += [(key, text, repeat.each) for text in repeat.args if repeat.each in roles]
    for key, text, owner in owned:
        if len(text) >= _LONGEST_WORD:
            yield key, f"Linux passes no word of over {_LONGEST_WORD >> 10} KB; use a file"
        yield from ((key, mistake) for mistake in references.mistakes(text, owner, ports))
