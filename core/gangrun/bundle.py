"""How gangrun's own programs reach a node: packed, down the standard input of a bare Python."""

import functools
import importlib.machinery
import importlib.util
import marshal
import os
import threading
import zlib

from gangrun import agent
from gangrun.agent import wire

# One line that any Python can parse. A buffer of one byte reads nothing past the bundle.
_RECEIVER = (
    "import io,marshal,sys,zlib;"
    'sys.version_info<(3,9) and sys.exit("gangrun: its Python is too old: "+sys.version.split()[0]'
    '+"; name one of 3.9 or newer with the key python");'
    "f=io.BufferedReader(io.FileIO(0,closefd=False),1);"
    "e,b=marshal.loads(f.read(int(f.read(8))));"
    'g={};exec(zlib.decompress(b["boot"][0]),g);g["boot"](b,e)'
)

PYTHON_ARGS = ("-I", "-S", "-X", "utf8", "-c", _RECEIVER, "gangrun")
"""Isolated, so that no module of the user's can shadow the standard library or slow the start."""
AGENT, COPIER, RELAY = "main", "code.receive", "relay"
"""The programs, by their modules in `gangrun.agent`."""
_packing = threading.Lock()


def bundle(program: str, *, compress: bool = True) -> bytes:
    """What to write first to a Python that was started with `PYTHON_ARGS`."""
    with _packing:  # Or the thread of each host would pack its own.
        return _pack(program, compress)


@functools.cache
def _pack(program: str, compress: bool) -> bytes:
    """Pack each module as source, and as bytecode, which starts a third sooner on our Python.

    Each is compressed by itself, since a node needs only a third of them.
    """
    folder = os.path.dirname(agent.__file__)
    modules, level = {}, 6 if compress else 0
    for top, folders, files in os.walk(folder):
        folders[:] = set(folders) - {"__pycache__"}
        for path in (f"{top}/{file}" for file in files if file[0] != "_" and file.endswith(".py")):
            if (name := path[len(folder) + 1 : -len(".py")]) == "boot" or _owner(name) == program:
                loader = importlib.machinery.SourceFileLoader(name, path)
                bytecode = importlib.util.MAGIC_NUMBER + marshal.dumps(loader.get_code(name))
                modules[name] = [
                    zlib.compress(own, level) for own in (loader.get_data(path), bytecode)
                ]
    packed = marshal.dumps((program, modules), wire.MARSHAL)
    return b"%08d" % len(packed) + packed


def _owner(module: str) -> str:
    return COPIER if module.startswith("code/") else RELAY if module == RELAY else AGENT
