"""The third step of planning: making each job's command and variables, at every start."""

import functools
import itertools
import re
import signal
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence

import attrs

from gangrun.containers import Contained
from gangrun.engine import MAIN_PORT, JobContext, Member, Role
from gangrun.errors import Refusal
from gangrun.jobs import Job, Node, Probe, address_of, in_url
from gangrun.plan import container, environment
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.python_command import can_stand_by
from gangrun.plan.roles import replica, stop_waves
from gangrun.plan.slots import Gang, Placement, Slot
from gangrun.protocols import BUILT_IN_STORE
from gangrun.registry import Warn
from gangrun.spec import references
from gangrun.spec.model import Each, LiveSpec, ReadySpec, Text, Value, Word

_LONGEST_STOP_DELAY = 10.0
_WARNINGS = (int(signal.SIGUSR1), int(signal.SIGUSR2))
"""A scheduler sends these to every process. Servers must outlast them, while trainers save."""


class Renderer:
    """Makes the `Job`s of gangs, for one placement in which every slot has its ports."""

    def __init__(
        self, blueprint: Blueprint, placement: Placement, run_id: str, run_dir: str, warn: Warn
    ) -> None:
        self._spec, self._roles = blueprint.spec, blueprint.roles
        self._is_detached, self._plugins = blueprint.is_detached, blueprint.plugins
        self._hooks = blueprint.plugins.implementations("environment")
        self._run_id, self._run_dir, self.warn = run_id, run_dir, warn
        self._nodes = nodes = {node.name: node for node in (*placement.nodes, *placement.spares)}
        # Some clients compare a proxy rule with a bare IPv6 address, and others with its brackets.
        spellings = (
            name for node in nodes.values() for name in (node.address, in_url(node.address))
        )
        self._hosts = ",".join(dict.fromkeys(spellings))
        self._leaked = functools.cache(lambda name: environment.leaked(nodes[name]))
        self._gangs: dict[str, list[Gang]] = {name: [] for name in self._roles}
        for gang in placement.gangs:
            self._gangs[gang.role].append(gang)
        self._addresses: dict[str, str] = {}
        self._for_trainers = ChainMap(
            *(dict(r.engine.for_trainers(r)) for r in self._roles.values())
        )
        self._stop_order = {
            name: n for n, wave in enumerate(stop_waves(self._roles)) for name in wave
        }
        self._stop_delay = functools.cache(self._wait_for_other_nodes)

    def python(self, role: Role, where: str) -> str:
        node = self._nodes[where]
        python = role.spec.python or ("python3" if role.image else node.python)
        at_home = python.startswith("~/") and node.env
        return (node.env or {}).get("HOME", "~") + python[1:] if at_home else python

    def render(self, gang: Gang, attempt: int, only: str | None = None) -> Iterator[Job]:
        role = replica(self._roles[gang.role], gang.index)
        by_node: dict[str, list[int]] = {}
        for rank, slot in enumerate(gang.slots):
            by_node.setdefault(slot.node, []).append(rank)
        shared = {
            node: _interleaved([gang.slots[rank].devices for rank in ranks], role)
            for node, ranks in by_node.items()
        }
        visible = [_visible(role, slot.devices, shared[slot.node]) for slot in gang.slots]
        members = [
            Member(self._node_of(slot), slot.devices, slot.ports, seen)
            for slot, seen in zip(gang.slots, visible, strict=True)
        ]
        for node_rank, ranks in enumerate(by_node.values()):
            for local_rank, rank in enumerate(ranks):
                if only not in (None, (slot := gang.slots[rank]).job):
                    continue
                context = functools.partial(
                    JobContext,
                    run_id=self._run_id,
                    role=role,
                    cpu=self._spec.cpu,
                    gang=gang.index,
                    attempt=attempt,
                    members=members,
                    rank=rank,
                    local_rank=local_rank,
                    local_size=len(ranks),
                    node_rank=node_rank,
                    n_nodes=len(by_node),
                )
                yield self._job(role, slot, attempt, members[rank].visible, context)

    def _node_of(self, slot: Slot) -> Node:
        """A job's node, with the address at which that job listens."""
        node = self._nodes[slot.node]
        return attrs.evolve(node, address=slot.host(node)) if slot.on_loopback else node

    def _job(
        self,
        role: Role,
        slot: Slot,
        attempt: int,
        visible: Sequence[str],
        complete: Callable[..., JobContext],
    ) -> Job:
        node = self._nodes[slot.node]
        identity = self._identity(slot, attempt)
        python = self.python(role, node.name)
        path = environment.path_with_interpreter(
            python if role.spec.python and not role.image else "", node
        )
        fill = functools.partial(self._fill, job=slot, ours=identity | path, own=role.env)
        command = list(self._words(role.spec.command, fill))
        context = complete(
            python=python,
            model=role.model and fill(role.model),
            command=[python, *command[1:]] if role.runs_python else command,
            args=list(self._words(role.args, fill)),
        )
        program = role.engine.render(context)
        inherited = node.env or {}
        pinned = bool(self._spec.cluster.interface)
        agreed = self._for_trainers if role.engine.collective else {}
        defaults = {
            **agreed,
            **program.defaults,
            **environment.for_devices(node, self._roles.values()),
            **environment.defaults(role, node, pinned_interface=pinned),
        }
        env: dict[str, str | None] = {
            **self._leaked(node.name),
            **{name: value for name, value in defaults.items() if name not in inherited},
            **path,
            **{name: fill(value) for name, value in role.cluster_env.items()},
            **program.env,
            **self._from_plugins(context),
            **{name: _variable(name, role.env, fill) for name in role.env},
            **identity,
        }
        env |= environment.visibility(self._spec, node, visible)
        env |= environment.no_proxy_variables(ChainMap(env, inherited), self._hosts)  # type: ignore[arg-type]
        is_attached = slot.job == self._spec.attach
        job = self._contained(Contained(role, node, program.argv, env, bool(visible), is_attached))
        may_stand_by = not (is_attached or job.container)
        return Job(
            name=slot.job,
            node=node.name,
            argv=tuple(map(str, job.argv)),
            env=job.env,
            container=job.container,
            grace=role.grace,
            inspect=role.spec.inspect,
            warm=self._python_words(role, python, program.argv, job.argv) * may_stand_by,
            terminal=is_attached,
            stops_its_children=program.stops_its_children,
            stop_order=self._stop_order[role.name],
            stop_delay=self._stop_delay(role.name, node.name),
            ignored_signals=_WARNINGS if role.server and not role.spec.command else (),
            cores=node.cores_near(slot.devices) if role.spec.bind == "numa" else (),
            ready=_probe(role.ready, context.own) if context.rank == 0 else None,
            metrics=role.engine.metrics(role) if context.rank == 0 else None,
            live=_probe(role.live, context.own) if context.rank == 0 else None,
        )

    def _contained(self, job: Contained) -> Contained:
        if chosen := container.on_node(job.role, job.node, self._plugins):
            job = chosen[0].wrap(chosen[1], job)
        elif job.role.image:  # It must never run outside its image.
            raise Refusal(f"roles.{job.role.name}: {job.node.name} has no runtime for its image")
        timeout = self._spec.cluster.start_timeout
        return job._replace(
            container=job.container and attrs.evolve(job.container, timeout=timeout)
        )

    def _python_words(
        self, role: Role, python: str, own: Sequence[str], whole: Sequence[str]
    ) -> tuple[str, ...]:
        """If a job may start again, and so gets a standby: its command as far as its Python."""
        spec = role.spec
        may_restart = role.restart.max or spec.on_failure == "hold" or self._is_detached
        least, most = self._spec.cluster.node_range
        may_restart = may_restart or (least < most and not role.service)
        if not (spec.warm and spec.inspect and (may_restart or spec.preload)):
            return ()
        is_python = own[0] == python or re.fullmatch(r"(.*/)?python[\d.]*", str(own[0]))
        is_plain = bool(is_python) and can_stand_by(list(map(str, own)))
        return tuple(map(str, whole[: len(whole) - len(own) + 1])) * is_plain

    def _wait_for_other_nodes(self, role: str, node: str) -> float:
        """A node that has lost the launcher cannot learn when a server's clients elsewhere end."""
        earlier = (
            name for name, order in self._stop_order.items() if order < self._stop_order[role]
        )
        graces = (
            self._roles[name].grace
            for name in earlier
            if any(slot.node != node for gang in self._gangs[name] for slot in gang.slots)
        )
        return min(max(graces, default=0), _LONGEST_STOP_DELAY)

    def _from_plugins(self, job: JobContext) -> dict[str, str]:
        found: dict[str, str] = {}
        for hook in self._hooks:
            given = hook(self.warn, job=job) or {}
            if isinstance(given, Mapping):
                found |= {str(name): str(value) for name, value in given.items()}
            else:
                self.warn(f"the plugin {hook.plugin} must give its variables by name")
        return found

    def _identity(self, slot: Slot, attempt: int) -> dict[str, str]:
        node = self._node_of(slot)
        services = {name: self._addrs(name) for name, role in self._roles.items() if role.service}
        return {
            "GANGRUN_RUN_ID": self._run_id,
            "GANGRUN_RUN_DIR": self._run_dir,
            "GANGRUN_ROLE": slot.role,
            "GANGRUN_INDEX": str(slot.index),
            "GANGRUN_ATTEMPT": str(attempt),
            "GANGRUN_HOST": node.address,
            "GANGRUN_PORT": str(slot.ports[MAIN_PORT]),
            "GANGRUN_NAME_RESOLVE": self._spec.name_resolve or BUILT_IN_STORE,
            "GANGRUN_SOCKET": node.socket,
            **{
                environment.addresses_variable(name): addresses
                for name, addresses in services.items()
                if len(addresses) < environment.LONGEST_VALUE
            },
        }

    def _addrs(self, role: str) -> str:
        if role not in self._addresses:
            leaders = (gang.slots[0] for gang in self._gangs[role] if gang.slots[0].ports)
            pairs = ((self._node_of(slot).address, slot.ports[MAIN_PORT]) for slot in leaders)
            self._addresses[role] = ",".join(itertools.starmap(address_of, pairs))
        return self._addresses[role]

    def _words(self, words: Sequence[Word], fill: Callable[..., str]) -> Iterator[str]:
        for word in words:
            if isinstance(word, Each):
                for gang in self._gangs[word.each]:
                    yield from (fill(text, gang.slots[0]) for text in word.args)
            else:
                yield word.text if isinstance(word, Text) else fill(word)

    def _fill(
        self,
        text: str,
        subject: Slot | None = None,
        *,
        job: Slot,
        ours: Mapping[str, str],
        own: Mapping[str, Value],
    ) -> str:
        """Within `each`, `{host}`, `{port}` and `{index}` are the subject's, not the job's."""

        def value(reference: references.Reference) -> object:
            slot = self._gangs[reference.role][0].slots[0] if reference.role else subject or job
            match reference.field:
                case "host":
                    return self._node_of(slot).address
                case "port":
                    return slot.ports[reference.name or MAIN_PORT]
                case "index":
                    return slot.index
                case "count":
                    return self._gangs[slot.role][-1].slots[-1].index + 1
                case "addrs":
                    return self._addrs(slot.role)
            name, inherited = reference.name or "", self._nodes[job.node].env
            if name in own:
                return _variable(name, own, functools.partial(self._fill, job=job, ours=ours))
            unseen = f"<{name} on {job.node}>" if inherited is None else inherited.get(name, "")
            return ours.get(name, unseen)

        return references.fill(text, self._roles, value)


def _visible(role: Role, own: Sequence[str], of_gang: Sequence[str]) -> Sequence[str]:
    if own and own[0].startswith("MIG-") and role.engine.collective and not role.engine.cluster:
        return own[:1]  # A process sees one MIG instance, whatever its mask lists.
    return of_gang if role.engine.collective else own


def _interleaved(devices: Sequence[Sequence[str]], role: Role) -> list[str]:
    """A node's devices of one gang, in the order that `LOCAL_RANK` indexes."""
    if not role.takes_the_rest or role.engine.divides_evenly:
        return list(dict.fromkeys(device for own in devices for device in own))
    turns = range(max(map(len, devices)))
    return [own[turn] for turn in turns for own in devices if turn < len(own)]


def _variable(name: str, env: Mapping[str, Value], fill: Callable[..., str]) -> str:
    """A value of `env`. Within it, its own name stands for the node's variable."""
    if isinstance(typed := env[name], Text):
        return typed.text
    if "{" not in typed:
        return typed
    own, filled = f"{{env.{name}}}", fill(typed, own=environment.without(env, name))
    # The colon beside an unset path is dropped, since an empty entry means the current folder.
    if typed.endswith(f":{own}"):
        return filled.removesuffix(":")
    return filled.removeprefix(":") if typed.startswith(f"{own}:") else filled


def _probe(spec: ReadySpec | LiveSpec | None, member: Member) -> Probe | None:
    if spec is None:
        return None
    host, port = member.node.address, member.ports[MAIN_PORT]
    probe = Probe(host=host, port=port, http=spec.http, tcp=spec.tcp)
    if isinstance(spec, ReadySpec):
        return attrs.evolve(probe, log=spec.log)
    return attrs.evolve(probe, interval=spec.interval, timeout=spec.timeout, failures=spec.failures)
