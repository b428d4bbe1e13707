"""What several test files share."""

import functools
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gangrun.agent.probes.ports import Ports
from gangrun.jobs import Node
from gangrun.plan.place import place
from gangrun.plan.render import Renderer
from gangrun.plan.validation import validate
from gangrun.registry import installed

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("GANGRUN_CACHE", "~/.cache/gangrun")).expanduser()
SERVERS = CACHE / "servers"

_ports = Ports()


def free_port():
    """Reserved as a job's would be, so that tests in parallel cannot collide."""
    return _ports.reserve(os.urandom(8).hex(), {"port": 1})["port"]


def need_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is missing; `make test` fetches it with apt")


@functools.cache
def _can_unshare():
    return (
        subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode == 0
    )


def need_root():
    if os.geteuid() or not _can_unshare():
        pytest.skip("needs root, with the right to make namespaces")


def isolated(*setup):
    """A prefix that runs a command in a network of its own, which has only loopback."""
    need_root()
    script = "; ".join(["set -e", f"{need_program('ip')} link set lo up", *setup, 'exec "$@"'])
    return ["unshare", "--net", "--mount", "sh", "-c", script, "sh"]


def nodes(*sizes, **facts):
    return [
        Node(name=f"n{i}", address=f"10.0.0.{i}", devices=tuple(map(str, range(size))), **facts)
        for i, size in enumerate(sizes)
    ]


def plan(keys, on):
    """The blueprint, the placement and a renderer, for a run file's keys on some nodes."""
    blueprint = validate(keys, installed())
    placement = place(blueprint, on)
    return blueprint, placement, Renderer(blueprint, placement, "id", "/run", pytest.fail)


def rendered(keys, on=None):
    """The jobs by name. Job n of the run has the ports from 1000 * (n + 1) on."""
    blueprint, placement, renderer = plan(keys, on or nodes(8, env={}))
    for n, slot in enumerate(slot for gang in placement.gangs for slot in gang.slots):
        names = blueprint.roles[slot.role].ports
        slot.ports = {name: 1000 * (n + 1) + 20 * i for i, name in enumerate(names)}
    return {job.name: job for gang in placement.gangs for job in renderer.render(gang, 0)}


def install_plugin(folder, source, name="extra"):
    """As a package would be, for a Python that has `folder` on its path."""
    info = folder / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1")
    (info / "entry_points.txt").write_text(f"[gangrun]\n{name} = {name}")
    (folder / f"{name}.py").write_text("import attrs, gangrun\n" + textwrap.dedent(source))


def python(folder, *words, code=0, env=None, prefix=(), executable=sys.executable):
    """The output of a Python that runs in `folder`."""
    done = subprocess.run(
        [*prefix, executable, *map(str, words)],
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == code, done.stdout
    return done.stdout


def dry_run(harness, *words, **more):
    """The plan's jobs, by name."""
    plan = json.loads(harness.launch("--dry-run", "--json", *words, **more).ends_with(0).stdout)
    return {job["name"]: job for job in plan["jobs"]}


def flag(job, name):
    return job["argv"][job["argv"].index(name) + 1]
