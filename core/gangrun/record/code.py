"""`snapshot: true`: the copy of a run's code that is kept in its directory."""

import contextlib
import json
import os
import shutil
import stat
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from gangrun.errors import Refusal
from gangrun.record.files import private
from gangrun.wording import listed

LIMIT = 200_000_000


def files_of(copy: str) -> dict[str, list[int]]:
    """The size and the time of each file that was copied. Jobs may have changed or added files."""
    with contextlib.suppress(FileNotFoundError), open(f"{copy}.json") as record:
        return dict(json.load(record))
    return {}


def keep(folder: str, copy: str, earlier: str | None, secret: Collection[str]) -> None:
    """Make or renew the copy of a folder's code, or of an `earlier` copy of it.

    What git ignores, such as data and environments, is linked, so that relative paths still work.
    So are the files that are `secret`.
    """
    from gangrun import code_files

    names, ignored = code_files.listing(folder)
    with code_files.readable():
        sources = _earlier(folder, earlier) if earlier else dict.fromkeys(names, Path(folder))
        ignored += (name for name in secret if sources.pop(name, None) or name in names)
        before, stamps = files_of(copy), {n: _stamp(root / n) for n, root in sources.items()}
        _check_size(stamps)
        Path(copy).mkdir(0o700, exist_ok=True)
        for name in before.keys() - stamps.keys():
            Path(copy, name).unlink(missing_ok=True)
        for name, root in sources.items():
            if before.get(name) != stamps[name]:  # Otherwise, what a job wrote to it stays.
                _copy(root, root / name, _place(Path(copy), name))
        for name in ignored:
            holds_the_copy = Path(copy).is_relative_to(Path(folder, name))
            is_needless = holds_the_copy or name.endswith("__pycache__")
            if not (is_needless or os.path.lexists(Path(copy, name))):
                _place(Path(copy), name).symlink_to(Path(folder, name))
        with open(f"{copy}.json", "w", opener=private) as record:
            json.dump(stamps, record)


def _earlier(folder: str, copy: str) -> dict[str, Path]:
    """Where to take each file of a copy from. The folder may still have one that a job changed."""
    return {
        name: Path(folder if _stamp(Path(folder, name)) == stamp else copy)
        for name, stamp in files_of(copy).items()
    }


def _stamp(path: Path) -> list[int]:
    with contextlib.suppress(FileNotFoundError):
        return [(info := path.lstat()).st_size, info.st_mtime_ns]
    return [0, 0]


def _check_size(stamps: Mapping[str, list[int]]) -> None:
    sizes: Counter[str] = Counter()
    for name, (size, _) in stamps.items():
        sizes[name.partition("/")[0]] += size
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
