"""Checksums of a script and of the user's modules that it imports, to compare between nodes."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Iterable, Iterator

_IMPORT = (
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|(?:\\\n|[^\n;#])*)"
)
_SCRIPT = (
    r"""(?:^|[\s;&|("'=])(?:-m +([A-Za-z_][\w.]*)|([\w./~+@-]+\.(?:py|sh))(?![\w./-]))"""
    r"|^(\./[\w./-]+)"
)
_LARGEST = 16 << 20


def named_in(command: str) -> Iterator[str]:
    """The scripts in a command line. A module stands as all the files that it may be."""
    for module, script, program in re.findall(_SCRIPT, command):
        if module:
            parts = module.split(".")
            packages = ["/".join(parts[: n + 1]) for n in range(len(parts))]
            yield from (f"{packages[-1]}.py", f"{packages[-1]}/__main__.py")
            yield from (f"{package}/__init__.py" for package in packages)
        else:
            yield script or program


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
        elif file.endswith(".sh"):
            pending += map(os.path.normpath, named_in(text.decode(errors="replace")))
    return files


def _candidates(text: str, folder: str, roots: list[str]) -> Iterator[str]:
    imports = re.findall(_IMPORT, text)
    if "import_module" in text or "__import__" in text:  # Any string may name a module.
        imports += (("", "", name) for name in re.findall(r"""["']([A-Za-z_][\w.]*)["']""", text))
    for dots, package, names in imports:
        bases = [os.path.join(folder, *[".."] * (len(dots) - 1))] if dots else {*roots}
        for name in re.findall(r"(?:^|[,(])[\s\\]*([\w.*]+)", re.sub("#.*", "", names)):
            for path in bases:
                for part in filter(None, f"{package}.{name}".split(".")):
                    yield f"{(path := os.path.normpath(os.path.join(path, part)))}.py"
                    if not os.path.isdir(os.path.expanduser(path)):
                        break
                    yield f"{path}/__init__.py"
