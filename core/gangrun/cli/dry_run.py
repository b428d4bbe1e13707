"""`--dry-run`: planning a run and printing the plan, with sample ports."""

import contextlib
import functools
import itertools
import json
import os
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from gangrun.cli.parser import say
from gangrun.operate.views import table
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.place import place
from gangrun.plan.render import Renderer
from gangrun.plan.request import request_for
from gangrun.plan.secrets import Secrets
from gangrun.plan.slots import Placement
from gangrun.protocols import Preview
from gangrun.record import directory
from gangrun.spec.read import to_document
from gangrun.wording import counted

_RUN_ID = "<run-id>"
_FIRST_SAMPLE_PORT = 10000
_MOST_ROWS = 16


def show(blueprint: Blueprint, *, as_json: bool, detached: bool) -> None:
    request = request_for(blueprint, _RUN_ID, detached=detached)
    preview = blueprint.backend.preview(request)
    if preview is None:
        with contextlib.closing(blueprint.backend.launcher()) as launcher:
            preview = Preview(launcher.acquire(request))
    placement = place(blueprint, preview.nodes)
    secrets = Secrets()
    for env in (dict(os.environ), *(node.env for node in placement.nodes)):
        secrets.learn(env)
    nodes = [{"name": node.name, "devices": node.devices} for node in placement.nodes]
    plan = {"name": blueprint.spec.name, "backend": blueprint.spec.backend, "nodes": nodes}
    jobs = _jobs(blueprint, placement, in_full=as_json)
    plan |= {"jobs": jobs, "request": preview.text, "notes": placement.notes}
    secrets.learn(to_document(blueprint.spec))
    if as_json:
        print(json.dumps(secrets.mask(plan), indent=2))
    else:
        _print_table(secrets.mask(plan), Counter(s.role for g in placement.gangs for s in g.slots))


def _jobs(blueprint: Blueprint, placement: Placement, *, in_full: bool) -> list[dict[str, Any]]:
    """Unless `in_full`, only those that the table shows."""
    run_dir = directory.path_for(_RUN_ID, blueprint.spec)
    renderer = Renderer(blueprint, placement, _RUN_ID, run_dir, functools.cache(say))
    next_port = {node.name: _FIRST_SAMPLE_PORT for node in placement.nodes}
    slots = {slot.job: slot for gang in placement.gangs for slot in gang.slots}
    for slot in slots.values():
        for name, size in blueprint.roles[slot.role].ports.items():
            slot.ports[name] = next_port[slot.node]
            next_port[slot.node] += size
    return [
        {
            "name": job.name,
            "role": gang.role,
            "engine": blueprint.roles[gang.role].engine_name,
            "gang": gang.index,
            "node": job.node,
            "devices": slots[job.name].devices,
            "argv": job.argv,
            **({"container": [*own.start, "<name>", *own.shell]} if (own := job.container) else {}),
            "env": {name: value for name, value in job.env.items() if value is not None},
        }
        for gang in placement.gangs
        if (room := None if in_full else max(_MOST_ROWS - gang.slots[0].index, 0)) != 0
        for job in itertools.islice(renderer.render(gang, attempt=0), room)
    ]


def _print_table(plan: Mapping[str, Any], sizes: Counter[str]) -> None:
    roles: dict[str, list[Mapping[str, Any]]] = {}
    for job in plan["jobs"]:
        roles.setdefault(job["role"], []).append(job)
    rows: list[Sequence[object]] = []
    for role, jobs in roles.items():
        rows += ((j["name"], j["engine"], j["node"], ",".join(j["devices"])) for j in jobs)
        if more := sizes[role] - len(jobs):
            rows.append((f"and {more} more", " ", " ", " "))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    size = f"{counted(sizes.total(), 'job')} on {counted(len(plan['nodes']), 'node')}"
    print(f"{plan['name']}: {size}, backend {plan['backend']}\n")
    print(*table(("job", "engine", "node", "devices"), rows), sep="\n")
    commands = [
        f"{job['name']}{' is in' * (key != 'argv')}: {shlex.join(job[key])}"
        for job, *_ in roles.values()
        for key in ("argv", "container")
        if key in job
    ]
    ending = [*plan["notes"], "Ports are samples. --json has every job's command and variables."]
    print("", *commands, *filter(None, [plan["request"]]), "", *ending, sep="\n")
