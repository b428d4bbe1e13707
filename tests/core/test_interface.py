"""What users' programs and stored runs rely on. As a script, this rewrites the snapshot."""

import enum
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import gangrun
from gangrun.cli.arguments import parser
from gangrun.cli.subcommands import SUBCOMMANDS
from gangrun.engine import Member
from gangrun.hooks import Hooks
from gangrun.jobs import Demand, Probe
from gangrun.registry import installed
from gangrun.spec.schema import schema
from gangrun.status import JobStatus

DATA = Path(__file__).parents[1] / "data"
MADE_BY_US = {"Run", "AsyncRun", "Role", "JobContext", "Member", "RunStatus", "JobStatus", "Worker"}
"""Users are given these, and so their constructors are no promise."""
INTERNAL = {
    *("Role.live_is_vital", "Role.references", "Role.takes_the_rest", "Role.after", "Role.engine"),
    *("RunStatus.as_data", "JobState.of_exit", "Workers.attended"),
}
REACHED = [Member, Probe, Demand, JobStatus]
"""Not exported, but handed over as fields of what is."""


def signature(function):
    def bare(parameter):
        default = parameter.default
        if isinstance(default, int | float | str | tuple | None) or default is parameter.empty:
            return parameter.replace(annotation=parameter.empty)
        return parameter.replace(annotation=parameter.empty, default=...)

    parameters = inspect.signature(function).parameters.values()
    text = str(inspect.Signature([bare(p) for p in parameters if p.name != "self"]))
    return re.sub(r"<(\w+\.\w+): \d+>", r"\1", text).replace("Ellipsis", "...")


def described(name, value):
    if inspect.isfunction(value):
        yield f"{'async ' * inspect.iscoroutinefunction(value)}{name}{signature(value)}"
    elif not inspect.isclass(value):
        yield name
    else:
        made = value.__name__ not in MADE_BY_US and inspect.isfunction(value.__init__)
        plain = issubclass(value, enum.Enum) or getattr(value, "_is_protocol", False)
        yield name + (signature(value.__init__) if made and not plain else "")
        own = [kind for kind in value.__mro__ if kind.__module__.startswith("gangrun")]
        members = {key: item for kind in reversed(own) for key, item in vars(kind).items()}
        fields = attrs.fields_dict(value) if made and attrs.has(value) else ()
        for key, item in (members | dict(getattr(value, "__members__", {}))).items():
            hidden = key.startswith(("_", "test_")) or f"{value.__name__}.{key}" in INTERNAL
            if not (hidden or key in fields or "Conformance" in name):
                yield from described(f"{name}.{key}", getattr(item, "__func__", item))


def keys(node, path):
    for option in node.get("anyOf", ()):
        yield from keys(option, path)
    for name, inner in node.get("properties", {}).items():
        yield f"key {path}{name}"
        yield from keys(inner, f"{path}{name}.")
    for part in ("additionalProperties", "items"):
        if isinstance(node.get(part), dict):
            yield from keys(node[part], f"{path}*.")


def interface(help_of):
    for module in (gangrun, gangrun.discovery, gangrun.events, gangrun.testing):
        own = (
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        )
        for name in getattr(module, "__all__", None) or own:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    for kind in REACHED:
        yield from described(kind.__name__, kind)
    for name, hook in vars(Hooks).items():
        if name.startswith("gangrun_"):
            yield f"hook {name}{signature(hook)}"
    yield from (f"flag launch {flag}" for flag in parser()._option_string_actions)
    for command in set(SUBCOMMANDS) - {"doctor"} | {"paddle"}:
        flags = re.findall(r"(?<= )--?[a-z][a-z_]*", help_of(command).partition("options:")[2])
        yield from (f"flag launch {command} {flag}" for flag in flags)
    yield from (f"{kind} {name}" for kind, name, _ in installed().origins)
    yield from keys(schema(installed().backends, installed().sections, []), "")


def snapshot():
    def help_of(command):
        words = [sys.executable, "-m", "gangrun", command, "--help"]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout

    return sorted(set(interface(help_of)))


def test_the_interface_is_that_of_the_snapshot():
    assert snapshot() == (DATA / "interface.txt").read_text().splitlines()


def test_the_manual_names_all_that_is_public():
    manual = "".join(page.read_text() for page in DATA.parents[1].glob("docs/*.md"))
    assert [name for name in gangrun.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []


def test_a_run_directory_of_format_1_opens_whole(harness):
    run = shutil.copytree(DATA / "format-1", harness.folder / "home/stored-20261225-120000-000000")
    assert "FAILED  3" in harness.command("ps")
    status = json.loads(harness.command("status", "stored", "--json"))
    assert [(j["name"], j["state"], j["attempt"], j["exit_code"]) for j in status["jobs"]] == [
        ("server/0", "CANCELLED", 1, 143),
        ("trainer/0", "CANCELLED", 0, 143),
        ("trainer/1", "FAILED", 0, 3),
    ]
    assert (status["goodput"]["training"], len(status["costs"])) == (pytest.approx(2, abs=0.01), 2)
    assert "cause: trainer/1 on localhost exited with code 3" in harness.command("status", run)
    assert harness.command("logs", run, "server/0") == "attempt 0\nattempt 1\n"
    assert "[trainer/1] the loss is nan" in harness.command("logs", run)
    page = Path(harness.command("timeline", run).strip()).read_text()
    assert "server/0 on localhost exited with code 9" in page
    assert "cause: trainer/1" in harness.command("wait", run, code=3)
    assert "recorded by an older gangrun, without its folder" in harness.command(
        "rerun", run, code=2
    )
    assert "the run is FAILED" in harness.command("restart", run, code=2)


def test_a_run_directory_of_release_0_2_opens_whole(harness):
    run = shutil.copytree(DATA / "format-1-by-0.2", harness.folder / "kept")
    status = json.loads(harness.command("status", run, "--json"))
    assert (status["cause"]["job"], status["cause"]["lines"]) == ("trainer/0", ["the loss is nan"])
    assert [failure["job"] for failure in status["failures"]] == ["judge/0"]
    assert status["goodput"]["training"] > sum(status["goodput"].values()) / 2
    attempts = "".join(f"--- attempt {n} ---\nattempt {n}\n" for n in (0, 1))
    assert harness.command("logs", run, "server/0") == attempts
    page = Path(harness.command("timeline", run).strip()).read_text()
    assert "server/0 on localhost exited with code 9" in page
    manifest = json.loads((run / "run.json").read_text()) | {"folder": str(harness.folder)}
    (run / "run.json").write_text(json.dumps(manifest))
    again = ["rerun", run, "env.HF_TOKEN=x", "env.MENDED=1"]
    assert "[trainer/0] the loss is nan" in harness.command(*again)  # From the kept code.


if __name__ == "__main__":
    (DATA / "interface.txt").write_text("\n".join(snapshot()) + "\n")
