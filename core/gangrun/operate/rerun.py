"""The keys for `launch rerun`: an earlier run's spec, with its masked secrets given again."""

import contextlib
import os
from collections.abc import Callable, Container, Iterator
from typing import Any

from gangrun.errors import Refusal
from gangrun.operate.run_client import RunClient
from gangrun.plan.secrets import MASK
from gangrun.record import directory, origin
from gangrun.spec import document
from gangrun.spec.changes import RunFile
from gangrun.spec.document import Document
from gangrun.spec.read import Path, to_document


class _Masked(str):
    """A text of the record that has had a secret in it."""


def enter_and_read_spec(run: RunClient) -> Document:
    """The run's spec. This process moves to the run's folder, since paths are relative to that."""
    manifest = run.manifest
    if "folder" not in manifest:
        old = f"{manifest['id']} was recorded by an older gangrun, without its folder"
        raise Refusal(f"{old}; start it as you did then, with the `spec` in its run.json")
    keys: Document = _marked(manifest["spec"], manifest.get("not_secret", ()))
    roles = keys.get("roles", {}).values()
    if not (roles or "allocation" in keys) or any("function" in role for role in roles):
        raise Refusal("its roles were made by a Python program; run that again")
    kept = os.path.join(run.path, directory.CODE) if keys.get("snapshot") else None
    if kept and not os.path.exists(f"{kept}.json"):
        raise Refusal(f"its snapshot in {kept} is gone; start it anew from {manifest['folder']}")
    try:
        os.chdir(manifest["folder"] if os.path.isdir(manifest["folder"]) or not kept else kept)
    except OSError as error:
        problem = f"cannot enter its folder {error.filename}: {error.strerror}"
        raise Refusal(f"{problem}; run this on a machine that sees it") from None
    keys.pop("run_dir", None)
    keys |= keys.pop("backend_options", {})
    return keys


def run_file_of(run: RunClient) -> RunFile | None:
    """The run's file as it is now, so that a restart of the new run takes up later edits."""
    with contextlib.suppress(Refusal):
        if path := run.manifest["run_file"]:
            return RunFile(path, to_document(document.load(path)))
    return None


def unmask(keys: Document, ask: Callable[[str], str] | None) -> None:
    """Fill in each secret that no override has replaced: from the environment, or by asking."""
    lacking = []
    for section, key, path in list(_masked(keys, ())):
        name, value = ".".join(path), section[key]
        *above, last = _settable(path)
        if above[-1:] == ["env"] and last in os.environ:
            section[key] = os.environ[last]
        elif ask:
            first, *rest = value.split(MASK)
            question = f"{name}: " if value == MASK else f"{name}, for *** in {value}: "
            section[key] = first + "".join(ask(question) + piece for piece in rest)
        else:
            is_part = len(above) + 1 < len(path) and path[len(above) + 1] != "text"
            lacking.append(".".join([*above, last]) + ("=THE_WHOLE_LIST" if is_part else "=..."))
    if lacking:
        given = " ".join(dict.fromkeys(lacking))
        raise Refusal(f"secrets are not recorded; add {given}, or run this on a terminal")


def goes_on_from(run: RunClient) -> dict[str, Any]:
    """What a new run must record, to find the files that this one's jobs have written."""
    has_run = any(event["event"] == "started" for event in run.events())
    own = {"id": run.manifest["id"], "directory": run.path}
    return {"earlier": own if has_run else run.manifest.get("earlier", own), "ran_on": run.ran_on()}


def note_on_code(run: RunClient) -> str | None:
    """What to say if the run's code was not kept, and is not known to be the same."""
    then, now = run.manifest.get("git"), origin.git_state(os.getcwd())
    if then and then == now and then["commit"] and not then["dirty"]:
        return None
    had = f"; it had the commit {then['commit']}{', with edits' * then['dirty']}" if then else ""
    return f"this runs today's code in {os.getcwd()}, since no snapshot is used{had}"


def _marked(value: Any, literal: Container[str]) -> Any:
    if isinstance(value, dict):
        return {key: _marked(item, literal) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, literal) for item in value]
    is_masked = isinstance(value, str) and MASK in value and value not in literal
    return _Masked(value) if is_masked else value


def _masked(section: Any, path: Path) -> Iterator[tuple[Any, Any, Path]]:
    for key, value in section.items() if isinstance(section, dict) else enumerate(section):
        if isinstance(value, _Masked):
            yield section, key, (*path, str(key))
        elif isinstance(value, dict | list):
            yield from _masked(value, (*path, str(key)))


def _settable(path: Path) -> Iterator[str]:
    """An override replaces a list as a whole."""
    for key in path:
        if key.isdecimal() or key == "text":
            return
        yield key
