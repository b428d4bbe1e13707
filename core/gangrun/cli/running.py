"""`launch` with no subcommand: check a run, and start it."""

import argparse
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from gangrun.cli import arguments, foreground
from gangrun.cli.parser import say
from gangrun.errors import SpecError
from gangrun.plan.blueprint import Blueprint
from gangrun.plan.validation import validate
from gangrun.record.writer import RunWriter
from gangrun.registry import installed


def launch(argv: Sequence[str]) -> int:
    return _start(*prepare(argv))


def rerun(argv: Sequence[str]) -> int:
    import getpass

    from gangrun.operate import rerun
    from gangrun.operate.run_client import RunClient

    options, name = arguments.parse_rerun(argv)
    run = RunClient.find(name)
    options.run_dir = options.run_dir and os.path.abspath(options.run_dir)
    options.hostfile = options.hostfile and os.path.abspath(options.hostfile)
    keys = rerun.enter_and_read_spec(run)
    options.run_file = rerun.run_file_of(run)
    arguments.apply(options, keys)
    rerun.unmask(keys, getpass.getpass if os.isatty(0) else None)
    blueprint = checked(keys)
    has_snapshot = blueprint.spec.snapshot and run.manifest["spec"].get("snapshot")
    if not has_snapshot and (note := rerun.note_on_code(run)):
        say(note)
    earlier = {"directory": run.path, "git": run.manifest.get("git"), "has_snapshot": has_snapshot}
    return _start(options, blueprint, earlier | {"goes_on_from": rerun.goes_on_from(run)})


def prepare(argv: Sequence[str]) -> tuple[argparse.Namespace, Blueprint]:
    for warning in installed().warnings:
        say(warning)
    options, keys = arguments.parse(argv or ["--help"])
    return options, checked(keys)


def checked(keys: Mapping[str, Any]) -> Blueprint:
    blueprint = validate(keys, installed(), say)
    if not blueprint.roles:
        raise SpecError("roles: there is nothing to run; add a role, an allocation or a script")
    return blueprint


def _start(
    options: argparse.Namespace, blueprint: Blueprint, earlier: Mapping[str, Any] | None = None
) -> int:
    for hint in blueprint.review():
        say(hint)
    if options.dry_run:
        from gangrun.cli import dry_run

        dry_run.show(blueprint, as_json=options.json, detached=options.detach)
        return 0
    create = functools.partial(RunWriter.create, blueprint.portable_spec, options.run_file, earlier)
    if options.detach:
        from gangrun.cli import detach

        print(detach.start(blueprint, options.run_file, create))
        return 0
    return foreground.run(blueprint, create(), options.run_file)
