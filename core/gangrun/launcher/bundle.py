"""The agent's source, packed to travel down a stream, and the command that receives it."""

import functools
import json
import os
import zlib

from gangrun import agent

# One line that any Python can parse. A buffer of one byte reads nothing past the bundle.
_RECEIVER = (
    "import io,json,sys,zlib;"
    'sys.version_info<(3,9) and sys.exit("Python 3.9 or newer is needed, not "+sys.version);'
    "f=io.BufferedReader(io.FileIO(0,closefd=False),1);"
    "s=json.loads(zlib.decompress(f.read(int(f.read(8)))));"
    'g={};exec(s["boot"],g);g["boot"](s)'
)

PYTHON_ARGS = ("-I", "-S", "-X", "utf8", "-c", _RECEIVER, "gangrun-agent")
"""Isolated, so that no module of the user's can shadow the standard library or slow the start."""


@functools.cache
def bundle() -> bytes:
    folder = os.path.dirname(agent.__file__)
    sources = {}
    for file in os.listdir(folder):
        if file.endswith(".py"):
            with open(os.path.join(folder, file), encoding="utf-8") as source:
                sources[file.removesuffix(".py")] = source.read()
    packed = zlib.compress(json.dumps(sources).encode(), 1)
    return b"%08d" % len(packed) + packed
