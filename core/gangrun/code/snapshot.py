"""`snapshot: true`: the copy of a run's code that is kept in its directory."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from gangrun.agent.code.manifest import Copy, Offer, Stamp, folders_of, offer_of, reader_of
from gangrun.code import listing
from gangrun.errors import Refusal
from gangrun.wording import listed

LIMIT = 200_000_000


def renew(folder: str, copy: str, secret: Collection[str]) -> list[str]:
    """Make or renew the copy of a folder's code. Returns what the user should know.

    What git ignores, such as data and environments, is linked, so that relative paths still work.
    So are credentials, and the files that are `secret`.
    """
    found, own = listing.of(folder), Copy(copy)
    is_first = not own.entries
    with listing.readable():
        code = offer_of(folder, (name for name in found.code if name not in secret))
        _check_size(code)
        linked = [*found.ignored, *found.credentials, *filter(found.code.__contains__, secret)]
        wanted = {name: _kept(folder, name, stamp) for name, stamp in code.items()}
        conflicts = own.update(wanted | _links(folder, copy, linked, wanted), reader_of(folder))
    notes = on_conflicts(conflicts, copy)
    if found.credentials and is_first:
        notes.append(f"these hold credentials, and are not copied: {listed(found.credentials)}")
    return notes


def take_over(earlier: str, folder: str, copy: str) -> None:
    """Begin with an earlier run's code, and with all that its jobs wrote beside that."""
    with listing.readable():
        unneeded = shutil.ignore_patterns("__pycache__")
        shutil.copytree(earlier, copy, symlinks=True, ignore=unneeded, copy_function=_copy_file)
        shutil.copy(f"{earlier}.json", f"{copy}.json")
        own = Copy(copy)
        kept = {name: entry[0] for name, entry in own.entries.items() if entry[0]}
        own.update(kept | _links(folder, copy, listing.of(folder).ignored, kept), reader_of(folder))


def offer(copy: str, folder: str) -> Offer:
    """What a host needs of the copy: all but its links into the user's folder."""
    own = Copy(copy)
    found = offer_of(copy, [*own.entries, *own.outputs()])
    return {name: stamp for name, stamp in found.items() if stamp != os.path.join(folder, name)}


def on_conflicts(names: Sequence[str], copy: str) -> list[str]:
    remedy = "to use yours, remove it there, and restart"
    text = f"both you and a job have changed {listed(names)}; the job's stays in {copy}; {remedy}"
    return [text] if names else []


def _kept(folder: str, name: str, stamp: Stamp) -> Stamp:
    """A file is for the owner alone, and a link that leads out of the folder must still do so."""
    if not isinstance(stamp, str):
        return [*stamp[:2], stamp[2] & 0o700]
    target = Path(folder, name).resolve()
    return stamp if target.is_relative_to(Path(folder).resolve()) else str(target)


def _links(folder: str, copy: str, names: Sequence[str], code: Offer) -> dict[str, Stamp]:
    links: dict[str, Stamp] = {}
    pending, with_code = list(names), folders_of(code)
    for name in pending:
        path = os.path.join(folder, name)
        if name in with_code:  # It is ignored, but git tracks a file in it.
            pending += (f"{name}/{inner}" for inner in os.listdir(path))
        elif not (name in code or name.endswith("__pycache__") or Path(copy).is_relative_to(path)):
            links[name] = path
    return links


def _copy_file(source: str, target: str) -> None:
    if os.path.isfile(source):  # A job may have left a socket.
        shutil.copy2(source, target)


def _check_size(code: Offer) -> None:
    sizes: Counter[str] = Counter()
    for name, stamp in code.items():
        sizes[name.partition("/")[0]] += 0 if isinstance(stamp, str) else stamp[0]
    if sizes.total() > LIMIT:
        largest = listed([f"{name} ({size // 10**6} MB)" for name, size in sizes.most_common(3)])
        limit = f"the code is over {LIMIT // 10**6} MB, with {largest}"
        raise Refusal(f"snapshot: {limit}; add data to .gitignore, and jobs will still find it")
