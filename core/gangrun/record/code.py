"""`snapshot: true`: the copy of a run's code that is kept in its directory."""

import contextlib
import json
import os
import shutil
import stat
from collections import Counter
from pathlib import Path

from gangrun.errors import Refusal, listed
from gangrun.record.files import private

LIMIT = 200_000_000


def files_of(copy: str) -> list[str]:
    """The paths that were copied. Jobs may have added others."""
    with contextlib.suppress(FileNotFoundError), open(f"{copy}.json") as record:
        return list(json.load(record))
    return []


def keep(folder: str, copy: str, earlier: str | None = None) -> None:
    """Make or renew the copy of a folder's code, or of an `earlier` copy of it.

    What git ignores, such as data and environments, is linked, so that relative paths still work.
    """
    from gangrun import code_files

    files, ignored = code_files.listing(folder)
    source, files = (Path(earlier), files_of(earlier)) if earlier else (Path(folder), files)
    with code_files.readable():
        _check_size(source, files)
        Path(copy).mkdir(0o700, exist_ok=True)
        for name in set(files_of(copy)) - set(files):
            Path(copy, name).unlink(missing_ok=True)
        for name in files:
            _copy(source, source / name, _place(Path(copy), name))
        for name in ignored:
            is_needless = name.endswith("__pycache__") or Path(copy).is_relative_to(
                Path(folder, name)
            )
            if not (is_needless or os.path.lexists(Path(copy, name))):
                _place(Path(copy), name).symlink_to(Path(folder, name))
        with open(f"{copy}.json", "w", opener=private) as record:
            json.dump(files, record)


def _check_size(source: Path, files: list[str]) -> None:
    sizes: Counter[str] = Counter()
    for name in files:
        sizes[name.partition("/")[0]] += (source / name).lstat().st_size
    if sizes.total() > LIMIT:
        largest = listed([f"{name} ({size // 10**6} MB)" for name, size in sizes.most_common(3)])
        limit = f"the code is over {LIMIT // 10**6} MB, with {largest}"
        raise Refusal(f"snapshot: {limit}; add data to .gitignore, and jobs will still find it")


def _place(copy: Path, name: str) -> Path:
    """A path within the copy, with real folders above it."""
    for parent in reversed(Path(name).parents[:-1]):
        if (copy / parent).is_symlink():  # It was ignored before, and leads to the user's own.
            (copy / parent).unlink()
        (copy / parent).mkdir(0o700, exist_ok=True)
    return copy / name


def _copy(root: Path, source: Path, target: Path) -> None:
    """By a rename, since a job may be reading the old file."""
    draft = target.with_name(f".gangrun-{os.urandom(4).hex()}")
    if source.is_symlink():
        leads_out = not source.resolve().is_relative_to(root.resolve())
        draft.symlink_to(source.resolve() if leads_out else source.readlink())
    else:
        shutil.copy2(source, draft)
        draft.chmod(source.stat().st_mode & stat.S_IRWXU)
    draft.replace(target)
