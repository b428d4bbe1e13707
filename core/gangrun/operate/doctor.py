"""`launch doctor`: what would go wrong, checked from every node that the run would get."""

import contextlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence

import attrs

from gangrun import events
from gangrun.engine import Role
from gangrun.errors import NameResolveError, Refusal
from gangrun.inline import inline_python
from gangrun.jobs import Job, Node
from gangrun.operate import node_checks
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.place import place
from gangrun.plan.python_command import program_start
from gangrun.plan.request import request_for
from gangrun.plan.secrets import Secrets
from gangrun.plan.slots import Gang, Placement
from gangrun.protocols import Launcher
from gangrun.record.directory import path_for
from gangrun.record.writer import check_free
from gangrun.registry import Warn, installed
from gangrun.spec import references
from gangrun.spec.read import to_document

_PEERS = 3
_MOST_SKEW = 5.0
Finding = tuple[bool, str, str]
"""Whether it is good news, where, and what."""


def examine(blueprint: Blueprint, say: Warn) -> list[Finding]:
    findings = list(_store(blueprint.spec.name_resolve))
    try:
        check_free(path_for("doctor", blueprint.spec))
        for hint in blueprint.review():
            say(hint)
    except Refusal as refusal:
        findings.append((False, "", str(refusal)))
    with contextlib.closing(blueprint.launcher()) as launcher:
        try:
            nodes = launcher.acquire(request_for(blueprint, "doctor"))
        except Refusal as refusal:
            return [*findings, *((False, "", problem) for problem in refusal.problems)]
        gangs: Sequence[Gang] = ()
        try:
            gangs = place(blueprint, nodes).gangs
        except Refusal as refusal:
            findings += ((False, "", problem) for problem in refusal.problems)
        for node in nodes:
            devices = len(node.devices or ())
            findings.append((True, node.name, f"{devices} devices found, {node.python}"))
            findings += _folder(node)
        findings += [
            *_holders(launcher, blueprint, nodes),
            *_health(launcher, blueprint, nodes, say),
        ]
        findings += _check_nodes(launcher, blueprint, Placement(nodes, (), gangs, ()), say)
    (secrets := Secrets()).learn([to_document(blueprint.spec), *(node.env for node in nodes)])
    return [(is_good, where, secrets.clean(text)) for is_good, where, text in findings]


def _folder(node: Node) -> Iterator[Finding]:
    # Where our folder is missing, sshd starts a command in the home, and srun in /tmp.
    if node.folder in ((node.env or {}).get("HOME", ""), "/tmp"):
        remedy = "copy ours there, or set the backend's `sync` or `workdir`"
        yield False, node.name, f"jobs would run in {node.folder}; {remedy}"
    elif node.folder:
        yield True, node.name, f"jobs run in {node.folder}"


def _holders(launcher: Launcher, blueprint: Blueprint, nodes: Sequence[Node]) -> Iterator[Finding]:
    """Who else uses the nodes' devices. That is a problem if the run does not fit beside them."""
    devices = {node.name: node.devices for node in nodes if node.devices and not blueprint.spec.cpu}
    try:
        held = launcher.lease({}, devices) if devices else {}
    except Refusal as refusal:
        yield blueprint.spec.cluster.share_devices, "", str(refusal)
        return
    rest = [attrs.evolve(node, taken=tuple(held.get(node.name, ()))) for node in nodes]
    fits = False
    with contextlib.suppress(Refusal):
        fits = bool(place(blueprint, rest)) and any(r.devices for r in blueprint.roles.values())
    for node, holders in held.items():
        for device, holder in sorted(holders.items()):
            if holder.kind != "fault":
                remedy = "" if fits else "; end it, wait for it, or use other devices"
                yield fits, node, f"{holder.who} holds device {device}{remedy}"


def _health(
    launcher: Launcher, blueprint: Blueprint, nodes: Sequence[Node], say: Warn
) -> Iterator[Finding]:
    """The checks that a run makes before it starts."""
    spec = blueprint.spec
    nodes = [node for node in nodes if node.has_driver or spec.cluster.checks]
    if not (pending := {node.name for node in nodes}):
        return
    for node in nodes:
        devices = () if spec.cpu else node.devices or ()
        if node.has_driver and not node.devices and node.visibility[0] not in (node.env or {}):
            yield (
                False,
                node.name,
                "its driver shows no device; see nvidia-smi there, or pass --cpu",
            )
        launcher.check(
            node.name, devices, (), spec.cluster.check_commands, spec.cluster.check_timeout
        )
    for event in launcher.events():
        match event:
            case events.Checked(name, problem, lines) if problem:
                yield False, name, "; ".join([problem, *lines[-1:]])
            case events.NodeLost(name, reason):
                raise Refusal(f"{name} was lost: {reason}")
            case events.Notice(text):
                say(text)
        if isinstance(event, events.Checked):
            pending.discard(event.node)
        if not pending:
            return


def _store(url: str | None) -> Iterator[Finding]:
    if not url:
        return
    try:
        with contextlib.closing(installed().resolver(url)) as store:
            store.put("gangrun/v1/doctor", "")
    except NameResolveError as error:
        yield False, "", f"name_resolve: {error}"


def _check_nodes(
    launcher: Launcher, blueprint: Blueprint, plan: Placement, say: Warn
) -> Iterator[Finding]:
    """Run `node_checks.py` as a job on each node, named after that node, and give its findings."""
    pending = {node.name for node in plan.nodes}
    ports: dict[str, int] = {}
    output = dict.fromkeys(pending, b"")
    for name in pending:
        launcher.reserve(name, name, {"port": 1})
    for event in launcher.events():
        match event:
            case events.Reserved(name, reserved):
                ports[name] = reserved["port"]
                for node in plan.nodes if len(ports) == len(plan.nodes) else ():
                    launcher.submit(_job(blueprint, plan, node, ports))
            case events.Output(name, data):
                *lines, output[name] = (output[name] + data).split(b"\n")
                for line in lines:
                    yield from _read(name, line.decode(errors="replace"), pending)
            case events.Exited(name, code) if name in pending:
                pending.remove(name)
                yield False, name, f"the checks exited with code {code}; does its Python work?"
            case events.NodeLost(name, reason):
                yield False, name, f"it was lost: {reason}"
                return
            case events.Notice(text):
                say(text)
        if not pending:
            return


def _read(node: str, line: str, pending: set[str]) -> Iterator[Finding]:
    report = json.loads(line.partition(node_checks.MARKER)[2] or "{}")
    if "time" in report and abs(skew := report["time"] - time.time()) > _MOST_SKEW:
        yield False, node, f"its clock is {skew:+.0f} s from ours; run NTP on both"
    if "findings" in report:
        pending.discard(node)
        yield from ((good, node, text) for good, text in report["findings"])


def _job(blueprint: Blueprint, plan: Placement, node: Node, ports: Mapping[str, int]) -> Job:
    slots = [slot for gang in plan.gangs for slot in gang.slots if slot.node == node.name]
    roles = [blueprint.roles[name] for name in dict.fromkeys(slot.role for slot in slots)]
    at = plan.nodes.index(node)
    peers = [*plan.nodes[at + 1 :], *plan.nodes[:at]][:_PEERS]
    firewall = "open the firewall between the nodes, or set cluster.interface"
    targets = [[peer.name, peer.address, ports[peer.name], firewall] for peer in peers]
    if url := blueprint.spec.name_resolve:
        scheme = url.partition(":")[0]
        with contextlib.closing(blueprint.plugins.resolver(url)) as store:
            for host, port in store.endpoints:
                targets.append([scheme, host, port, "give an address that nodes reach"])
    task = {
        "address": node.address,
        "port": ports[node.name],
        "cache": node.cache,
        "devices": sorted({device for slot in slots for device in slot.devices}),
        "targets": targets,
        "models": [[role.name, role.model] for role in roles if _is_path(role)],
        "modules": [
            [role.name, role.spec.python or node.python, module, _python_path(role, node)]
            for role in roles
            if (module := _module(role))
        ],
        "programs": [
            [role.name, role.spec.python or node.python, role.engine.package]
            for role in roles
            if role.engine.package
            and not role.image
            and (role.runs_python if role.engine.collective else not role.spec.command)
        ],
    }
    start, source = inline_python(node_checks.__file__)
    argv = node.python, "-I", "-S", *start, json.dumps(task)
    return Job(name=node.name, node=node.name, argv=argv, env=source, grace=1)


def _is_path(role: Role) -> bool:
    """Whether its model is a folder on the node. `org/name` may be one on a hub."""
    model = "" if role.image or "{" in (role.model or "") else role.model or ""
    return "://" not in model and (model.startswith(("/", ".", "~")) or model.count("/") > 1)


def _module(role: Role) -> str | None:
    """What the role runs with `python -m`."""
    words = list(map(str, role.spec.command))
    at = program_start(words) if role.runs_python else None
    named = words[at + 1] if at and words[at] == "-m" else role.spec.module
    return None if role.image or role.spec.function else named


def _python_path(role: Role, node: Node) -> str:
    inherited = node.env or {}
    typed = role.variable("PYTHONPATH") or "{env.PYTHONPATH}"
    return references.fill(typed, (), lambda found: inherited.get(found.name or "", ""))
