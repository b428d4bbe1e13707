"""Checksums of a script and of the user's modules that it imports, to compare between nodes."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterable, Iterator

_IMPORT = (
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|(?:\\\n|[^\n;#])*)"
)
_LARGEST = 16 << 20


def checksums(scripts: Iterable[str]) -> dict[str, dict[str, int]]:
    """For each script that is there, its files. It reads the imports, and runs nothing."""
    found = {script: _follow(script) for script in scripts}
    return {script: files for script, files in found.items() if files}


def _follow(script: str) -> dict[str, int]:
    files: dict[str, int] = {}
    pending = [os.path.normpath(script)]
    roots = [os.path.dirname(pending[0]), ""]
    while pending:
        if (file := pending.pop()) in files:
            continue
        try:
            with open(os.path.expanduser(file), "rb") as source:
                text = source.read(_LARGEST)
        except OSError:
            continue
        files[file] = zlib.crc32(text)
        if file.endswith(".py"):
            pending += _candidates(text.decode(errors="replace"), os.path.dirname(file), roots)
    return files


def _candidates(text: str, folder: str, roots: list[str]) -> Iterator[str]:
    for dots, package, names in re.findall(_IMPORT, text):
        bases = [os.path.join(folder, *[".."] * (len(dots) - 1))] if dots else {*roots}
        for name in re.findall(r"(?:^|[,(])[\s\\]*([\w.*]+)", re.sub("#.*", "", names)):
            for path in bases:
                for part in filter(None, f"{package}.{name}".split(".")):
                    yield f"{(path := os.path.normpath(os.path.join(path, part)))}.py"
                    if not os.path.isdir(os.path.expanduser(path)):
                        break
                    yield f"{path}/__init__.py"
