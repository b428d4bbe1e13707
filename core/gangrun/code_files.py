"""Which files of a folder are its code: all that git does not ignore. It needs no repository."""

import contextlib
import os
import stat
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pathspec

from gangrun.errors import Refusal

_Rules = Sequence[tuple[Path, pathspec.GitIgnoreSpec]]


def listing(folder: str) -> tuple[list[str], list[str]]:
    """The relative paths of the code, and of the topmost entries that are left out."""
    root = Path(folder)
    with readable():
        entries = dict(_walk(root, _inherited_rules(root)))
        entries |= dict.fromkeys(_tracked(root), True)
    code, rest = (
        [str(path.relative_to(root)) for path, is_code in entries.items() if is_code is wanted]
        for wanted in (True, False)
    )
    return code, rest


@contextlib.contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}"
        raise Refusal(
            f"cannot copy the code: {reason}; mend that, or add it to .gitignore"
        ) from None


def _walk(folder: Path, rules: _Rules) -> Iterator[tuple[Path, bool]]:
    rules = [*rules, *_rules_in(folder, ".gitignore")]
    for path in sorted(folder.iterdir()):
        mode = path.lstat().st_mode
        if path.name == ".git":
            continue
        if _is_ignored(path, "/" * stat.S_ISDIR(mode), rules) or _is_run_directory(path):
            yield path, False
        elif stat.S_ISDIR(mode):
            yield from _walk(path, rules)
        else:
            yield path, stat.S_ISREG(mode) or stat.S_ISLNK(mode)


def _is_run_directory(path: Path) -> bool:
    return os.path.isfile(path / "run.json") and os.path.isdir(path / "logs")


def _tracked(root: Path) -> list[Path]:
    """The ignored files that git tracks all the same, since they were added by force."""
    names = _git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard").split(b"\0")
    return [path for name in names if (path := root / os.fsdecode(name)).is_file()]


def _is_ignored(path: Path, suffix: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(f"{path.relative_to(base)}{suffix}") for base, spec in rules[::-1])
    return next((verdict.include for verdict in verdicts if verdict.include is not None), False)


def _inherited_rules(root: Path) -> _Rules:
    """The ignore rules of the repository, down to the folder above `root`."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    ignores = (rule for folder in above for rule in _rules_in(folder, ".gitignore"))
    return [
        *_rules_in(top, _users_ignore_file(root)),
        *_rules_in(top, ".git/info/exclude"),
        *ignores,
    ]


def _users_ignore_file(root: Path) -> str:
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    named = _git(root, "config", "--path", "core.excludesFile").strip()
    return os.path.expanduser(os.fsdecode(named) or usual)


def _git(root: Path, *words: str) -> bytes:
    with contextlib.suppress(OSError):
        return subprocess.run(["git", "-C", root, *words], capture_output=True).stdout
    return b""


def _rules_in(folder: Path, name: str) -> _Rules:
    if not (folder / name).is_file():
        return []
    spec = pathspec.GitIgnoreSpec([])
    for line in (folder / name).read_text("utf-8-sig", errors="replace").splitlines():
        with contextlib.suppress(ValueError):  # git, too, passes over what is no pattern.
            spec += pathspec.GitIgnoreSpec.from_lines([line])
    return [(folder, spec)]
