"""Which files of a folder are its code: all that git does not ignore. It needs no repository."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pathspec

from gangrun.agent.code.manifest import Vanished
from gangrun.errors import Refusal

_Rules = Sequence[tuple[str, pathspec.GitIgnoreSpec]]
"""Each with its folder, which ends with a slash."""
_CREDENTIALS = re.compile(
    r"(^|/)(\.(ssh|aws|kube|gnupg|azure|oci|kaggle|huggingface|password-store|gsutil|mc|modelscope|terraform\.d)"
    r"|[._]netrc|\.(git-credentials|pypirc|npmrc|pgpass|s3cfg|boto|vault-token|databrickscfg)"
    r"|\.(bash|zsh|python)_history|\.docker/config\.json|\.cache/huggingface/(token|stored_tokens)"
    r"|\.dockercfg|\.my\.cnf|\.?kubeconfig|\.cargo/credentials(\.toml)?"
    r"|\.config/(gcloud|gh|rclone|containers/auth\.json)|id_(rsa|dsa|ecdsa|ed25519)(_sk)?)(/|$)"
)


class Listing(NamedTuple):
    """The relative paths of a folder's code, and of the topmost entries that are left out."""

    code: list[str]
    ignored: list[str]
    credentials: list[str]


def of(folder: str) -> Listing:
    root, found = Path(folder), Listing([], [], [])
    with readable():
        entries = dict(_walk(os.path.join(folder, ""), "", _inherited_rules(root)))
        entries |= dict.fromkeys(_tracked(root), True)
    for name, is_code in entries.items():
        kind = found.credentials if _CREDENTIALS.search(name) else found.code
        (kind if is_code else found.ignored).append(name)
    return found


@contextlib.contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except (OSError, Vanished) as error:
        reason = (
            f"{error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.errno
            else error
        )
        raise Refusal(
            f"cannot copy the code: {reason}; mend that, or add it to .gitignore"
        ) from None


def _walk(root: str, below: str, rules: _Rules) -> Iterator[tuple[str, bool]]:
    rules = [*rules, *_rules_in(Path(root + below), ".gitignore")]
    with os.scandir(root + below) as found:
        entries = sorted((entry for entry in found if entry.name != ".git"), key=lambda e: e.name)
    for entry in entries:
        name, is_folder = below + entry.name, entry.is_dir(follow_symlinks=False)
        is_run = not entry.is_file() and _is_run_directory(entry.path)
        if is_run or _is_ignored(entry.path + "/" * is_folder, rules):
            yield name, False
        elif is_folder and not _CREDENTIALS.search(name):
            yield from _walk(root, f"{name}/", rules)
        else:
            yield name, is_folder or entry.is_symlink() or entry.is_file()


def _is_run_directory(path: str) -> bool:
    return os.path.isfile(f"{path}/run.json") and os.path.isdir(f"{path}/logs")


def _tracked(root: Path) -> list[str]:
    """The ignored files that git tracks all the same, since they were added by force."""
    names = _git(root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard").split(b"\0")
    return [name for name in map(os.fsdecode, names) if (root / name).is_file()]


def _is_ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path[len(base) :]) for base, spec in reversed(rules))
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
    return [(os.path.join(folder, ""), spec)]
